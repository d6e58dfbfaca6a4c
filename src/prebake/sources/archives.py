"""Unpacks a zip or a tar into the workspace. Members are stored by number, so no name is ever a path."""

import json
import lzma
import os
import posixpath
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from prebake.console import log
from prebake.errors import TerminalError
from prebake.sources.layouts.webdataset import BoundedHeader
from prebake.sources.tree import is_hidden
from prebake.store import atomic

ARCHIVE_SUFFIXES = (".zip", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
MAX_MEMBERS = 5_000_000
MAX_UNPACKED_BYTES = 1 << 40
MAX_RATIO, ANY_RATIO_BYTES = 100, 1 << 30  # media hardly packs at all
_INDEX = "index.json"
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, ValueError, RuntimeError)
_UTF8_FLAG = 0x800
_MOST_PADDING = 16 << 20


class _Member(NamedTuple):
    name: str
    content: IO[bytes] | str  # or the name of an earlier member that it is a link to


def is_archive(name: str) -> bool:
    return name.lower().endswith(ARCHIVE_SUFFIXES)


def members_of(folder: Path) -> dict[str, Path] | None:
    """The files of an archive, by name, if `unpack` has made this folder."""
    with suppress(FileNotFoundError, ValueError):
        numbers = json.loads((folder / _INDEX).read_bytes())
        if set(os.listdir(folder)).issuperset(numbers.values()):
            return {name: folder / number for name, number in numbers.items()}
    return None


def unpack(path: Path, folder: Path, where: str) -> dict[str, Path]:
    log.info("Unpacking %s", where)
    atomic.remove(folder)
    numbers: dict[str, str] = {}
    with atomic.building(folder) as draft:
        try:
            members = (_of_zip if where.lower().endswith(".zip") else _of_tar)(path, _Budget(path, where))
            for number, (written, content) in enumerate(members):
                if is_hidden(name := _within(written)) or not name:
                    continue
                if isinstance(content, str):
                    numbers |= {name: numbers[_within(content)]} if _within(content) in numbers else {}
                    continue
                with (draft / str(number)).open("wb") as file:
                    shutil.copyfileobj(content, file)
                    file.flush()
                    os.fsync(file.fileno())
                numbers[name] = str(number)
        except (*_DAMAGE, OSError) as error:
            if isinstance(error, OSError) and error.errno:  # the disk's, and not gzip's or bz2's
                raise
            cause = "it needs a password" if "password" in str(error) else str(error).partition("\n")[0]
            raise TerminalError(
                f"{where} cannot be unpacked ({cause}). Copy it again, or unpack it and give the folder as `path`."
            ) from None
        atomic.write_bytes(draft / _INDEX, json.dumps(numbers).encode())
    return {name: folder / number for name, number in numbers.items()}


class _Budget:
    """Each member is counted by its header, before a byte of it is written."""

    def __init__(self, path: Path, where: str) -> None:
        self._most = min(max(MAX_RATIO * path.stat().st_size, ANY_RATIO_BYTES), MAX_UNPACKED_BYTES)
        self._where, self._members, self._bytes = where, 0, 0

    def spend(self, size: int) -> None:
        self._members, self._bytes = self._members + 1, self._bytes + max(size, 0)
        if self._members > MAX_MEMBERS or self._bytes > self._most:
            past = f"{self._most / (1 << 30):,.0f} GB" if self._bytes > self._most else f"{MAX_MEMBERS:,} files"
            raise TerminalError(
                f"{self._where} unpacks to over {past}, the limit for this archive. "
                "If that is right, unpack it and give the folder as `path`."
            )


def _of_zip(path: Path, budget: _Budget) -> Iterator[_Member]:
    with zipfile.ZipFile(path) as archive:
        for info in archive.infolist():
            budget.spend(info.file_size)
        for info in archive.infolist():
            name = info.filename
            if not info.flag_bits & _UTF8_FLAG:  # many programs write UTF-8 without saying so
                with suppress(UnicodeError):
                    name = name.encode("cp437").decode()
            if not (name.endswith(("/", "\\")) or stat.S_ISLNK(info.external_attr >> 16)):
                with archive.open(info) as content:
                    yield _Member(name.replace("\\", "/"), content)


def _of_tar(path: Path, budget: _Budget) -> Iterator[_Member]:
    with tarfile.open(path, tarinfo=BoundedHeader) as archive:
        for info in archive:
            budget.spend(info.size + info.offset_data - info.offset)
            if info.islnk() or info.issym():
                base = posixpath.dirname(info.name) if info.issym() else ""
                yield _Member(info.name, posixpath.join(base, info.linkname))
            elif info.isreg() and (content := archive.extractfile(info)):
                yield _Member(info.name, content)
        # tarfile takes a bad header for the end, and only the last bytes hold the checksum.
        if archive.fileobj and archive.fileobj.read(_MOST_PADDING).strip(b"\0"):
            raise tarfile.ReadError("it breaks off before its end")


def _within(name: str) -> str:
    return posixpath.normpath(f"/{name}").lstrip("/")
