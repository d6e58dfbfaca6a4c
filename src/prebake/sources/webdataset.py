"""WebDataset tars: the members that share a name, up to its extension, make one sample."""

import io
import json
import posixpath
import tarfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa

from prebake.errors import TerminalError
from prebake.media.kinds import Media, is_media, suffix_of
from prebake.sources.columns import Columns, ambiguous
from prebake.sources.location import Location, Member
from prebake.sources.packed import Entry, Format
from prebake.sources.tables import parse_json
from prebake.sources.tree import is_hidden, printable
from prebake.store.digests import digest_of
from prebake.text import decode_text

BATCH_SAMPLES = 16
TEXT_SUFFIXES = (".txt", ".text", ".transcript", ".cls", ".json")

Members = dict[str, Member]  # by what follows the sample's key, such as `flac`


def _list(path: Path, where: str, columns: Columns, kind: Media) -> Iterator[pa.Table]:
    with path.open("rb") as file:
        samples = list(_group(_members(file, where), kind).items())
        for start in range(0, len(samples), BATCH_SAMPLES):
            batch = samples[start : start + BATCH_SAMPLES]
            yield pa.table({"sample": [_describe(file, key, parts, where, columns, kind) for (key, _), parts in batch]})


def _members(file: BinaryIO, where: str) -> list[tuple[str, Member]]:
    """Nothing is unpacked, so no name or link can reach outside the tar."""
    members, known = [], {}
    try:
        with tarfile.open(fileobj=file, mode="r:") as tar:
            for info in tar:
                if info.isreg() and not info.issparse():
                    known[info.name] = Member(info.offset_data, info.size)
                member = known.get(info.linkname if info.islnk() else info.name)
                name = printable(posixpath.normpath("/" + info.name)).lstrip("/")
                if member and not is_hidden(name) and (is_media(name) or suffix_of(name) in TEXT_SUFFIXES):
                    members.append((name, member))
            file.seek(tar.offset)
            if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):  # tarfile takes a bad header for the end
                raise tarfile.ReadError("it breaks off before its end")
    except tarfile.TarError as error:
        raise TerminalError(
            f"{where} cannot be read as a plain tar ({error}). Copy it again or, if it is compressed, decompress it."
        ) from None
    return members


def _group(members: list[tuple[str, Member]], kind: Media) -> dict[tuple[str, int], Members]:
    """WebDataset's key ends at the first dot, but `take.1.wav` and `take.2.wav` are not one sample."""
    media_stems = {name.rpartition(".")[0] for name, _ in members if kind.holds(name)}
    text_stems = {name.rpartition(".")[0] for name, _ in members if not is_media(name)}
    samples: dict[tuple[str, int], Members] = defaultdict(dict)
    seen: Counter[str] = Counter()
    for name, member in members:
        folder, base = posixpath.split(name)
        stem, short = name.rpartition(".")[0], posixpath.join(folder, base.partition(".")[0])
        alone = stem in media_stems and (stem in text_stems or short not in text_stems)
        key = stem if alone else short
        samples[key, seen[name]][name[len(key) + 1 :].lower()] = member
        seen[name] += 1
    return samples


def _describe(file: BinaryIO, key: str, parts: Members, where: str, columns: Columns, kind: Media) -> str:
    def read(member: Member) -> bytes:
        file.seek(member.offset)
        return file.read(member.size)

    values: dict[str, Any] = {"__key__": key} if columns.id == "__key__" else {}
    media = [field for field in parts if kind.holds(f"{key}.{field}")]
    if not media and (other := next(filter(is_media, (f"{key}.{field}" for field in parts)), None)):
        return json.dumps([other, None, None, 0, {}])
    for field in (field for field in parts if not is_media(f"{key}.{field}")):
        place = f"{where}: {key}.{field}"
        text = decode_text(read(parts[field]), place)
        value = parse_json(text, place) if field.endswith("json") else text.strip("\n")
        values |= value if isinstance(value, dict) else {field: value}
    if columns.media:
        media = [field for field in media if field == columns.media.lower().lstrip(".")]
    if len(media) > 1:
        raise ambiguous("media", media, f"{where}: {key}")
    if not media:
        return json.dumps([key, None, None, 0, values])
    data = read(parts[media[0]])
    return json.dumps([f"{key}.{media[0]}", parts[media[0]], digest_of(data), kind.measure(io.BytesIO(data)), values])


def _entry(path: Path, listed: dict[str, Any]) -> Entry:
    name, member, digest, seconds, values = json.loads(listed["sample"])
    return Entry(name, Location(str(path), member=member and Member(*member)), digest, seconds, values)


WEBDATASET = Format("WebDataset", _list, _entry)
