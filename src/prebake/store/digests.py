"""Content digests, and the memory that spares a quiet night from reading any media."""

import errno
import hashlib
import json
import os
import resource
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from io import BufferedIOBase, BytesIO
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, cast

import pyarrow as pa
import pyarrow.compute as pc

from prebake.console import count, progress
from prebake.cores import usable_cores
from prebake.errors import Reject
from prebake.store.formats import read_table, unless_lost, write_table

Digest = str  # SHA-256, in hexadecimal

# A file can change again within one tick of its file system's clock, and keep all its times.
SETTLED_AFTER_NS = 2_000_000_000
SAVE_EVERY_SECONDS = 300
SMALL_FILE_BYTES = 4 << 20  # read once, into memory
TINY_FILE_BYTES = 256 << 10
FILES_AT_ONCE = 2048
_JSON = json.JSONEncoder(sort_keys=True, default=repr)
_SCHEMA = pa.schema({"path": pa.binary(), "stamp": pa.string(), "digest": pa.string(), "seconds": pa.float64()})


class FileFacts(NamedTuple):
    digest: Digest
    seconds: float


class _File(NamedTuple):
    path: str
    stamp: str | None
    size: int


def digest_of(data: bytes | memoryview) -> Digest:
    return hashlib.sha256(data).hexdigest()


def digest_of_values(*values: Any) -> Digest:
    return digest_of(_JSON.encode(values).encode())


def digest_of_file(path: Path) -> Digest:
    with path.open("rb") as file:
        return digest_of_stream(file)


def digest_of_stream(file: BinaryIO) -> Digest:
    return hashlib.file_digest(cast(BufferedIOBase, file), "sha256").hexdigest()


def stamp_of(status: os.stat_result, now_ns: int | None = None) -> str | None:
    """What stays the same while a file's bytes do; None if the file is too recent to trust."""
    if (now_ns or time.time_ns()) - status.st_ctime_ns < SETTLED_AFTER_NS:
        return None
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


def inspect_files(
    paths: Sequence[str],
    memory: Path,
    measure: Callable[[BinaryIO], float] = lambda _: 0.0,
    what: str = "file",
    stamp_by: Callable[[os.stat_result], str | None] = stamp_of,
) -> dict[str, FileFacts | Reject]:
    """Each file's digest and length, reading only the files that `memory` does not know as they are now."""
    known = _recall(memory)
    found: dict[str, FileFacts | Reject] = {}
    unknown: list[_File] = []
    for path, stamp, digest, seconds in _as_remembered(list(dict.fromkeys(paths)), known):
        try:
            status = os.stat(path)
        except OSError as error:
            found[path] = _reject(error)
            continue
        if (current := stamp_by(status)) and current == stamp:
            found[path] = FileFacts(digest, seconds)
        else:
            unknown.append(_File(path, current, status.st_size))
    if not unknown:
        return found

    saved = time.monotonic()
    learned: list[pa.Table] = []
    with progress(f"Hashing {count(len(unknown), what)}", sum(file.size for file in unknown) / 1e6, "MB") as advance:
        while files := unknown[:FILES_AT_ONCE]:
            del unknown[:FILES_AT_ONCE]
            rows = []
            for file, facts in zip(files, _inspect_all(files, measure), strict=True):
                found[file.path] = facts
                advance(file.size / 1e6)
                if file.stamp and isinstance(facts, FileFacts):
                    rows.append((os.fsencode(file.path), file.stamp, *facts))
            learned += [pa.table(list(zip(*rows, strict=True)), schema=_SCHEMA)] if rows else []
            if learned and (not unknown or time.monotonic() - saved > SAVE_EVERY_SECONDS):
                _remember(memory, known, pa.concat_tables(learned))
                saved = time.monotonic()
    return found


def _inspect_all(files: list[_File], measure: Callable[[BinaryIO], float]) -> Iterator[FileFacts | Reject]:
    """Threads hash large files side by side, and hide a disk's latency. With neither, they take thrice the time."""
    done, waits = 0, _waits()
    while done < len(files) and files[done].size < TINY_FILE_BYTES and _waits() - waits < 8 + done // 8:
        yield _inspect(files[done].path, measure)
        done += 1
    with ThreadPoolExecutor(min(usable_cores() + 4, 32)) as pool:
        yield from pool.map(lambda file: _inspect(file.path, measure), files[done:])


def _waits() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw


def _reject(error: OSError) -> Reject:
    """For trouble with one file. Any other error is trouble with the disk, and fails the stage."""
    if isinstance(error, PermissionError):
        return Reject("permission_denied", "the user who runs prebake may not read the file")
    if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.ELOOP):
        return Reject("missing_file", "there is no such file, or it is a link that leads nowhere")
    raise error


def _inspect(path: str, measure: Callable[[BinaryIO], float]) -> FileFacts | Reject:
    try:
        with open(path, "rb") as file:
            if os.fstat(file.fileno()).st_size > SMALL_FILE_BYTES:
                return FileFacts(digest_of_stream(file), measure(file))
            return FileFacts(digest_of(data := file.read()), measure(BytesIO(data)))
    except OSError as error:
        return _reject(error)


def _recall(memory: Path) -> pa.Table:
    with unless_lost():
        return read_table(memory)
    return _SCHEMA.empty_table()


def _as_remembered(paths: list[str], known: pa.Table) -> Iterator[tuple[str, str | None, Digest, float]]:
    """Each path with its stamp, digest and length; a path that is not known has no stamp."""
    places = pc.index_in(pa.array(map(os.fsencode, paths), pa.binary()), known["path"])
    facts = known.drop_columns("path").combine_chunks()
    for start in range(0, len(paths), FILES_AT_ONCE):
        rows = slice(start, start + FILES_AT_ONCE)
        yield from zip(paths[rows], *facts.take(places[rows]).to_pydict().values(), strict=True)


def _remember(memory: Path, known: pa.Table, learned: pa.Table) -> None:
    others = known.filter(pc.invert(pc.is_in(known["path"], learned["path"]))) if len(known) else known
    write_table(memory, pa.concat_tables([others, learned]))
