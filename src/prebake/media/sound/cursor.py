"""One pass through a file that cannot seek exactly, shared by the threads that want its spans."""

import math
import threading
from collections import deque
from collections.abc import Iterator

import numpy as np

from prebake.errors import PassingReject, Reject
from prebake.media.payload import Payload
from prebake.media.sound.by_ffmpeg import packet_ends
from prebake.media.sound.opening import open_track
from prebake.media.sound.track import NO_LIMIT, Channels

HELD_VALUES = 1 << 24  # 64 MB: a span may start three minutes of stereo behind the furthest, and cost no second pass
SHORT_BYTES = 1 << 20  # decoding such a file costs little more than counting its packets


class Cursor:
    """What a span gives follows from the file alone, whichever others were asked for, and in whatever order.

    A short file with a fault has no good span. Nor has one that lacks some of its stated length, since a hole shifts
    all that follows it. Any other fault costs the spans that reach it, and those after it.
    """

    def __init__(self, payload: Payload) -> None:
        self._payload = Payload(payload.data, extent=payload.extent)  # with no way back here, so that both are freed
        with open_track(payload, NO_LIMIT) as track:
            self.rate, self.channels, self.seeks = track.rate, track.channels, bool(track.between)
            self._stated = track.frames / track.rate
        self.frames: int | None = None  # once its end, or its fault, has been met
        self._fault: Reject | None = None
        self._is_whole: bool | None = None
        self._turn = threading.Condition()
        self._asked: list[int] = []
        self._held: deque[Channels] = deque()
        self._rewind()

    def read(self, start: int, stop: int) -> Channels:
        """Fewer frames if the file ends first."""
        self._asked.append(start)  # before the lock, so that the thread that holds it stops short of this span
        with self._turn:
            try:
                self._vet()
                while self._turn.wait_for(lambda: start == min(self._asked)):
                    if start < self._start:
                        self._rewind()
                    if self._stop >= stop or self._stop == self.frames:
                        break
                    self._advance(keep=start)
                if self._fault and stop > self._stop:
                    raise self._fault.plain()
                return self._slice(start, stop)
            finally:
                self._asked.remove(start)
                self._turn.notify_all()

    def _vet(self) -> None:
        if self._is_whole is None:
            doubtful = self._payload.size <= SHORT_BYTES or self._lacks_packets()
            while doubtful and self.frames is None:
                self._advance(keep=math.inf)
            self._is_whole = not self._fault
        if self._fault and not self._is_whole:
            raise self._fault.plain()

    def _lacks_packets(self) -> bool:
        return bool(self._stated) and max(packet_ends(self._payload), default=0) < self._stated

    def _rewind(self) -> None:
        self._blocks, self._start, self._stop = _blocks_of(self._payload), 0, 0
        self._held.clear()

    def _advance(self, keep: float) -> None:
        try:
            self._held.append(next(self._blocks))
            self._stop += len(self._held[-1])
        except StopIteration:
            self.frames = self._stop
        except BaseException as error:
            if isinstance(error, PassingReject) or not isinstance(error, Reject):
                self._rewind()  # it says nothing of the bytes, and the next span must not take it for their end
                raise
            self.frames, self._fault = self._stop, error.plain()
        while (self._stop - self._start) * self.channels > HELD_VALUES and self._start + len(self._held[0]) <= keep:
            self._start += len(self._held.popleft())

    def _slice(self, start: int, stop: int) -> Channels:
        parts, position = [np.empty((0, self.channels), np.float32)], self._start
        for block in self._held:
            parts.append(block[max(start - position, 0) : max(stop - position, 0)])
            position += len(block)
        return np.concatenate(parts)


def _blocks_of(payload: Payload) -> Iterator[Channels]:
    with open_track(payload, NO_LIMIT) as track:
        yield from track.blocks
