"""All that a feature may read of a sample."""

import io
import threading
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, BinaryIO, Generic, NamedTuple, TypeVar

from prebake.errors import Reject
from prebake.media.extent import Extent

Seconds = float
Value = TypeVar("Value")


class Span(NamedTuple):
    offset: Seconds
    duration: Seconds | None  # None runs to the end


class Once(Generic[Value]):
    """A result, or a reject, that the first thread to ask works out while the others wait."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._outcome: Value | Reject | None = None

    def get(self, make: Callable[[], Value]) -> Value:
        with self._lock:
            if self._outcome is None:
                try:
                    self._outcome = make()
                except Reject as reject:
                    self._outcome = reject.plain()
        if isinstance(self._outcome, Reject):
            raise self._outcome.plain()
        return self._outcome


@dataclass(frozen=True, slots=True)
class Payload:
    data: bytes
    span: Span | None = None
    decoded: Once[Any] = field(default_factory=Once, compare=False)  # shared by the spans of one file
    extent: Extent | None = None  # in place of `data`, for a large file
    companions: Mapping[str, "Payload"] = field(default_factory=dict)  # by role, for a sample of several files

    @property
    def size(self) -> int:
        return self.extent.size if self.extent else len(self.data)

    def open(self) -> AbstractContextManager[BinaryIO]:
        return self.extent.open() if self.extent else io.BytesIO(self.data)

    def part(self, start: int, stop: int) -> "Payload":
        if not self.extent:
            return Payload(self.data[start:stop])
        return Payload(b"", extent=self.extent._replace(offset=self.extent.offset + start, size=stop - start))

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process shares no `decoded`."""
        return partial(Payload, extent=self.extent, companions=self.companions), (self.data, self.span)
