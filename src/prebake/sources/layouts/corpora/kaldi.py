"""Kaldi's folders, and transcripts in its form: an id, a space and the text."""

import posixpath
import re
from collections.abc import Iterator

from prebake.errors import TerminalError
from prebake.guesses import Guess, shown
from prebake.sources.columns import Columns
from prebake.sources.layouts.finder import Finder
from prebake.sources.reading import Reading
from prebake.sources.rows import Untyped
from prebake.sources.tables.delimited import HEAD_LINES
from prebake.sources.tables.headerless import weight_as_text
from prebake.sources.tables.records import Table, TableRecord, read_text
from prebake.sources.tree import Tree

KALDI_FILE = "wav.scp"
_COLUMNS = {"text": "text", "utt2spk": "speaker", "utt2lang": "language"}
_NOT_A_FILE = re.compile(r"\|$|\.ark:\d+$|^-$")
_CAPTION_NUMBER = re.compile(r"#\d+$")  # as in Flickr8k
_OTHER_FORMS = re.compile(r'^\( *(\S+) +"(.*)" *\)$|^([\w.-]{2,}):')  # Festival's, and JSUT's `id:text`


def read_kaldi(tree: Tree, name: str, reading: Reading) -> Table:
    beside = {base: posixpath.join(posixpath.dirname(name), base) for base in ("segments", "spk2gender", *_COLUMNS)}
    beside = {base: file for base, file in beside.items() if tree.has_file(file)}
    files = _by_id(tree, name, reading)
    said = {base: _by_id(tree, file, reading) for base, file in beside.items()}
    for place, file in files.values():
        if _NOT_A_FILE.search(file):
            raise TerminalError(
                f"{place}: {shown(file)} is a command or a place in an archive, and prebake runs no command from a "
                "source. Write the audio file's path in its place; SPHERE, FLAC and MP3 are read as they are."
            )
    records: list[TableRecord] = []
    for utterance, (place, rest) in said.get("segments", files).items():
        values: dict[str, str | None] = {"id": utterance, "file_name": rest}
        if "segments" in said:
            if len(cells := rest.split()) != 3 or cells[0] not in files:
                raise TerminalError(
                    f"{place} is not an id, a recording of {KALDI_FILE}, a start and an end. Correct it."
                )
            end = None if cells[2] in ("-1", "-1.0") else Untyped(cells[2])
            values |= {"file_name": files[cells[0]][1], "start": Untyped(cells[1]), "end": end}
        for base in _COLUMNS.keys() & said.keys():
            values[_COLUMNS[base]] = said[base].pop(utterance, (place, None))[1]
        if gender := said.get("spk2gender", {}).get(values.get("speaker") or ""):
            values["gender"] = gender[1]
        records.append((place, {column: values[column] for column in sorted(values)}))
    records += [(place, {"id": each, "text": text}) for each, (place, text) in said.get("text", {}).items()]  # no audio
    return Table(records, kind="Kaldi", has_spans=True, also_read=tuple(beside.values()))


def read_spaced(text: str, where: str, finder: Finder, columns: Columns, reading: Reading) -> Table | None:
    """None if a comma, a tab or a pipe sets off the names as well."""
    head = [line for line in text.split("\n", HEAD_LINES)[:HEAD_LINES] if line.strip()]
    spaced = [cells for line in head if len(cells := _spaced(line, 2)) > 1 and finder.has(cells[0])]
    if len(spaced) <= sum(any(finder.has(cell.strip('" ')) for cell in re.split(r"[\t|;,]", line)) for line in head):
        return None
    weight = weight_as_text([rest for _, rest in spaced])
    names = columns.names or ["file_name", columns.text or ("text" if weight else "column_2")]
    if weight < 2 and not (columns.names or columns.text):
        taken = f"it has no header, and {shown(spaced[0][1])} is {'the' if weight else 'not'} text"
        reading.guess(Guess(where, taken, {"columns": {"names": names}}))
    lines = ((number, _spaced(line, len(names))) for number, line in enumerate(text.split("\n"), 1) if line.strip())
    return Table(
        [(f"{where}, line {n}", dict(zip(names, map(Untyped, [*cells, ""]), strict=False))) for n, cells in lines]
    )


def _spaced(line: str, columns: int) -> list[str]:
    key, *rest = _OTHER_FORMS.sub(r"\1\3 \2", line.strip()).split(maxsplit=columns - 1) or [""]
    return [_CAPTION_NUMBER.sub("", key), *rest]


def _by_id(tree: Tree, name: str, reading: Reading) -> dict[str, tuple[str, str]]:
    """The place and the rest of each line."""
    found: dict[str, tuple[str, str]] = {}
    for place, key, rest in _lines(read_text(tree, name, reading), tree.describe(name)):
        if (first := found.setdefault(key, (place, rest)))[1] != rest:
            raise TerminalError(f"{first[0]} and {place} differ, and both have the id {shown(key)}. Delete one.")
    return found


def _lines(text: str, where: str) -> Iterator[tuple[str, str, str]]:
    for number, line in enumerate(text.split("\n"), 1):
        if cells := line.strip().split(maxsplit=1):
            yield f"{where}, line {number}", cells[0], "".join(cells[1:])
