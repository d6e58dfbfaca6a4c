"""Bytes that stay on disk, because hours of media are too much to hold for the sake of a few seconds."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple

from prebake.errors import PassingReject

_BUFFER_BYTES = 1 << 16


class Extent(NamedTuple):
    path: str
    offset: int
    size: int
    version: tuple[int, ...]

    @classmethod
    def of(cls, path: str, offset: int = 0, size: int | None = None) -> "Extent":
        status = os.stat(path)
        return cls(path, offset, status.st_size if size is None else size, _version(status))

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """Whatever came of the reading, it is void if the file is no longer the one that `of` saw."""
        changed = PassingReject("source_changed", "the file changed after the run was planned")
        try:
            descriptor = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK)  # it may be a FIFO by now
        except (FileNotFoundError, NotADirectoryError):
            raise changed from None
        window, abandoned = _Window(descriptor, self.offset, self.size), False
        try:
            yield io.BufferedReader(window, _BUFFER_BYTES)
        except GeneratorExit:
            abandoned = True
            raise
        finally:
            version = _version(os.fstat(descriptor))
            os.close(descriptor)
            if window.failure and not abandoned:  # libsndfile takes it for the end of the file
                raise window.failure
            if version != self.version and not abandoned:
                raise changed


def _version(status: os.stat_result) -> tuple[int, ...]:
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


class _Window(io.RawIOBase):
    def __init__(self, descriptor: int, offset: int, size: int) -> None:
        self._descriptor, self._offset, self._size, self._position = descriptor, offset, size, 0
        self.failure: OSError | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if (position := offset + (0, self._position, self._size)[whence]) < 0:
            raise ValueError("a negative position")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        room = memoryview(buffer)[: self._size - self._position]
        try:
            count = 0 if self.failure else os.preadv(self._descriptor, [room], self._offset + self._position)
        except OSError as error:
            self.failure = error
            raise
        self._position += count
        return count
