"""Content digests, and the memory that spares a quiet night from reading any media."""

import errno
import hashlib
import json
import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from io import BufferedIOBase
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, cast

import pyarrow as pa

from prebake.console import count, progress
from prebake.errors import Reject
from prebake.store.formats import cut_by_size, read_table, unless_lost, write_table

Digest = str  # SHA-256, in hexadecimal

# A file can change again within one tick of its file system's clock, and keep all its times.
SETTLED_AFTER_NS = 2_000_000_000
SAVE_EVERY_SECONDS = 300
_SCHEMA = pa.schema({"path": pa.binary(), "stamp": pa.string(), "digest": pa.string(), "seconds": pa.float64()})


class FileFacts(NamedTuple):
    digest: Digest
    seconds: float


def digest_of(data: bytes | memoryview) -> Digest:
    return hashlib.sha256(data).hexdigest()


def digest_of_values(*values: Any) -> Digest:
    return digest_of(json.dumps(values, sort_keys=True, default=repr).encode())


def digest_of_file(path: Path) -> Digest:
    with path.open("rb") as file:
        return digest_of_stream(file)


def digest_of_stream(file: BinaryIO) -> Digest:
    return hashlib.file_digest(cast(BufferedIOBase, file), "sha256").hexdigest()


def stamp_of(status: os.stat_result) -> str | None:
    """What stays the same while a file's bytes do; None if the file is too recent to trust."""
    if time.time_ns() - status.st_ctime_ns < SETTLED_AFTER_NS:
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
    unknown: list[tuple[str, str | None, int]] = []
    for path in dict.fromkeys(paths):
        try:
            status = os.stat(path)
        except OSError as error:
            found[path] = _reject(error)
            continue
        stamp = stamp_by(status)
        if path in known and known[path][0] == stamp:
            found[path] = known[path][1]
        else:
            unknown.append((path, stamp, status.st_size))
    if not unknown:
        return found

    saved = time.monotonic()
    megabytes = sum(size for _, _, size in unknown) / 1e6
    with (
        ThreadPoolExecutor() as pool,
        progress(f"Hashing {count(len(unknown), what)}", megabytes, "MB") as advance,
    ):
        for chunk in (unknown[rows] for rows in cut_by_size([1] * len(unknown), 512)):
            results = pool.map(lambda file: _inspect(file[0], measure), chunk)
            for (path, stamp, size), facts in zip(chunk, results, strict=True):
                found[path] = facts
                if stamp and isinstance(facts, FileFacts):
                    known[path] = (stamp, facts)
                advance(size / 1e6)
            if time.monotonic() - saved > SAVE_EVERY_SECONDS:
                _remember(memory, known)
                saved = time.monotonic()
    _remember(memory, known)
    return found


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
            return FileFacts(digest_of_stream(file), measure(file))
    except OSError as error:
        return _reject(error)


def _recall(memory: Path) -> dict[str, tuple[str, FileFacts]]:
    with unless_lost():
        columns = read_table(memory).to_pydict().values()
        return {os.fsdecode(path): (stamp, FileFacts(*facts)) for path, stamp, *facts in zip(*columns, strict=True)}
    return {}


def _remember(memory: Path, known: dict[str, tuple[str, FileFacts]]) -> None:
    rows = [(os.fsencode(path), stamp, *facts) for path, (stamp, facts) in known.items()]
    if rows:
        write_table(memory, pa.table(list(zip(*rows, strict=True)), schema=_SCHEMA))
