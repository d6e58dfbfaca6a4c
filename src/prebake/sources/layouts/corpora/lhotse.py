"""Lhotse's manifests: cuts, or supervisions with their recordings. A supervision is a sample."""

import gzip
import posixpath
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from prebake.errors import TerminalError
from prebake.guesses import Guess, shown
from prebake.sources.reading import Reading
from prebake.sources.splits import USUAL_SPLITS
from prebake.sources.tables.records import Table, TableRecord, json_records, read_text
from prebake.sources.tree import Tree

_MANIFEST = re.compile(r"(.*?)(cuts|supervisions|recordings)(.*\.jsonl?(?:\.gz)?)")
_SPLIT = re.compile(rf"(?<![a-z])(?:{'|'.join(USUAL_SPLITS)})(?:-(?:clean|other)(?:-\d+)?)?(?![a-z])")
_CUT = re.compile(rb'(?s)\A(?=.*"supervisions")(?=.*"(?:recording|recording_id|tracks)")')
_CARRIED = ("id", "text", "speaker", "language", "gender")
_ROUNDING = 0.001  # seconds

Entry = dict[str, Any]


def lhotse_manifests(tree: Tree) -> list[str]:
    """Cuts are made of the other two, so they are read only where those are not."""
    names = [
        name for name in tree.names if ".json" in name and not tree.is_linked_again(name) and is_lhotses(tree, name)
    ]
    pairs, cuts = ([name for name in names if _kind(name) == kind] for kind in ("supervisions", "cuts"))
    return pairs or cuts


def is_lhotses(tree: Tree, name: str) -> bool:
    if (kind := _kind(name)) == "cuts":
        return _has_cuts(tree, name)
    return bool(kind) and all(tree.has_file(_sibling(name, each)) for each in ("recordings", "supervisions"))


def _has_cuts(tree: Tree, name: str) -> bool:
    with (
        suppress(OSError, EOFError, zlib.error),
        (gzip.open if name.endswith(".gz") else open)(tree.fetch_one(name), "rb") as file,
    ):
        return bool(_CUT.search(file.read(4096)))
    return "cuts" in posixpath.basename(name)  # reading it will say what is wrong


def read_lhotse(tree: Tree, name: str, reading: Reading) -> Table | None:
    """None for another table with such a name."""
    if _kind(name) == "recordings" or not is_lhotses(tree, name):
        return None
    entries, partner, is_pair = _entries(tree, name, reading), _sibling(name, "recordings"), _kind(name) != "cuts"
    recordings = {str(each.get("id")): each for _, each in _entries(tree, partner, reading)} if is_pair else {}
    records: list[TableRecord] = []
    for place, entry in entries:
        try:
            if is_pair:
                records.append((place, _row(recordings[entry["recording_id"]], 0, entry, place, reading)))
            else:
                records += ((place, row) for row in _of_cut(entry, place, reading))
        except (LookupError, TypeError, AttributeError) as error:
            raise TerminalError(
                f"{place} is not a Lhotse supervision or cut of one recording ({error!r}). Correct or delete it."
            ) from None
    if split := _SPLIT.search(posixpath.basename(name).lower()):
        records = [(place, row | {"split": USUAL_SPLITS.get(split[0], split[0])}) for place, row in records]
    return Table(records, may_not_fit=True, kind="Lhotse", has_spans=True, also_read=(partner,) * is_pair)


def _of_cut(cut: Entry, place: str, reading: Reading) -> Iterator[Entry]:
    for part in cut.get("supervisions") or [cut | {"start": 0}]:
        yield _row(cut["recording"], cut["start"], part, place, reading)


def _row(recording: Entry, start: float, part: Entry, place: str, reading: Reading) -> Entry:
    channels = set(_as_list(part.get("channel", 0)))
    sources = [each for each in recording["sources"] if channels & set(each["channels"])]
    if len(sources) != 1 or sources[0]["type"] != "file" or recording.get("transforms"):
        raise TerminalError(
            f"{place}: the recording {shown(recording['id'])} is a command, an address, several files or a "
            "transform, and prebake reads only a file as it is. Save the audio first, as `CutSet.save_audios` does."
        )
    if set(sources[0]["channels"]) - channels:
        taken = f"it is of channel {min(channels)}, and its sample is the average of all the file's channels"
        reading.guess(Guess(place, taken, {}, "To keep them apart, save a file for each."), "channels")
    row = {"file_name": sources[0]["source"]} | {name: part[name] for name in _CARRIED if name in part}
    row |= {name: value for name, value in (part.get("custom") or {}).items() if name not in {*row, "start", "end"}}
    start = round(start + part["start"], 6)
    if start or abs(part["duration"] - recording["duration"]) > _ROUNDING:
        row |= {"start": start, "end": round(start + part["duration"], 6)}
    return row


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _entries(tree: Tree, name: str, reading: Reading) -> list[TableRecord]:
    return list(json_records(read_text(tree, name, reading), tree.describe(name)))


def _kind(name: str) -> str | None:
    """JSON lines of any other name may be cuts."""
    match = _MANIFEST.fullmatch(posixpath.basename(name))
    return match[2] if match else "cuts" if name.endswith((".jsonl", ".jsonl.gz")) else None


def _sibling(name: str, kind: str) -> str:
    return posixpath.join(posixpath.dirname(name), _MANIFEST.sub(rf"\1{kind}\3", posixpath.basename(name)))
