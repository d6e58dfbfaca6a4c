"""Transcripts that are not `a.txt` beside `a.wav`: in a tree of their own (VCTK), or in JSON (Emilia)."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

from prebake.errors import TerminalError
from prebake.media.kinds import without_media_suffix
from prebake.sources.columns import TEXT_NAMES, Columns, plain_name
from prebake.sources.layouts.transcripts import SIDECAR_SUFFIXES, is_json, read_transcript, rows_beside
from prebake.sources.rows import Layout, ListedRow, Untyped
from prebake.sources.tables.limits import storable
from prebake.sources.tree import Tree

_TEXT_FOLDER = re.compile(
    r"(txt|text|lab|trans(cript(ion)?)?|caption|prompt|sub(title)?|srt|vtt|textgrid)s?([_-].*)?", re.I
)
_MICROPHONE = re.compile(r"_mic\d$")
_OF_SPEAKER = re.compile(r"(?:^|/)(\w+)/\1_\d+(?:_mic\d)?\.\w+$")
_JSONS_TRIED = 8


class Partners:
    """Finds the media that a text is of: of its name, beside it, or in a neighbouring folder or the one above."""

    def __init__(self, media: Iterable[str]) -> None:
        self._beside, self._across = defaultdict(list), defaultdict(list)
        for name in media:
            for stem in (name, without_media_suffix(name)):
                self._beside[stem].append(name)
            for _, place in _without_each_folder(_MICROPHONE.sub("", without_media_suffix(name))):
                self._across[place].append(name)

    def of(self, stem: str) -> list[str]:
        places = [place for folder, place in _without_each_folder(stem) if _TEXT_FOLDER.fullmatch(folder)]
        above = (self._beside.get(place.replace("//", "/").lstrip("/")) for place in places)
        return next(filter(None, [self._beside.get(stem), *map(self._across.get, places), *above]), [])


def _without_each_folder(path: str) -> Iterator[tuple[str, str]]:
    parts = path.split("/")
    for depth, folder in enumerate(parts[:-1]):
        yield folder, "/".join([*parts[:depth], "", *parts[depth + 1 :]])


def _keys_in(tree: Tree, name: str) -> list[str]:
    with suppress(TerminalError):  # it may be no transcript at all
        return [key for key, value in read_transcript(tree, name).items() if key != "text" or isinstance(value, str)]
    return []


def paired_layout(tree: Tree, columns: Columns, whole: bool) -> Layout | None:
    files = [name for name in tree.names if name.lower().endswith((*SIDECAR_SUFFIXES, ".json"))]
    partners, pairs = Partners(tree.distinct_media if files else []), dict[str, str]()
    for text in sorted(files, key=is_json):
        for name in partners.of(text.rpartition(".")[0]):
            pairs.setdefault(name, text)
    words = {plain_name(columns.text or "text")}.union(*TEXT_NAMES)
    jsons = [text for text in pairs.values() if is_json(text)]
    keys = {plain_name(key) for text in jsons[:_JSONS_TRIED] for key in _keys_in(tree, text)}
    if not keys & words or ("segments" in keys and tree.reading.told.cues is False):
        pairs = {name: text for name, text in pairs.items() if not is_json(text)}
    if not pairs:
        return None
    taken = [name for name in tree.distinct_media if name in pairs or not tree.media.is_sound]

    def rows() -> Iterator[ListedRow]:
        tree.fetch(list(pairs.values()) if whole else [])
        for name in taken:
            for row in rows_beside(tree, name, [pairs[name]] if name in pairs else [], columns):
                if speaker := _OF_SPEAKER.search(name):
                    row.metadata.setdefault("speaker", Untyped(speaker[1]))
                yield row

    name = "JSON beside each file" if all(map(is_json, pairs.values())) else f"a folder of {tree.media.text_word}s"
    return Layout(name, rows(), tree.unused({*taken, *pairs.values()}), settle=storable)
