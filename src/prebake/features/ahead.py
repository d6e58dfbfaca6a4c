"""For a kind in which one sample is one core's work, such as a file that must be heard in order."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from prebake.features.base import Encoder
from prebake.media.payload import Payload, Seconds
from prebake.store.cache import Row


class Finished(NamedTuple):
    row: Row
    seconds: Seconds


class AllAhead(Encoder[Finished]):
    """All the work is in `prepare`, which prebake runs in a thread for each core. So no model waits for it."""

    device = "cpu"
    batch_seconds = 0.0

    def __init__(self, compute: Callable[[Any], Row], decode: Callable[[Payload], Any] | None = None) -> None:
        self._compute, self.decode = compute, decode

    def prepare(self, clip: Any, /) -> Finished:
        row = self._compute(clip)
        return Finished(row, clip.seconds)

    def encode(self, batch: Sequence[Finished]) -> list[Row]:
        return [each.row for each in batch]
