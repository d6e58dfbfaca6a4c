"""Listens to several files at once. Each must be heard in order, so one file is one core's work."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from prebake.features.base import Encoder
from prebake.media.payload import Seconds
from prebake.media.recording import Recording
from prebake.store.cache import Row


class Heard(NamedTuple):
    row: Row
    seconds: Seconds


class WholeFiles(Encoder[Heard]):
    """All the work is in `prepare`, which prebake runs in a thread for each core."""

    device = "cpu"
    batch_seconds = 0.0

    def __init__(self, listen: Callable[[Recording], Row]) -> None:
        self._listen = listen

    def prepare(self, recording: Recording, /) -> Heard:
        row = self._listen(recording)
        return Heard(row, recording.seconds)

    def encode(self, batch: Sequence[Heard]) -> list[Row]:
        return [each.row for each in batch]
