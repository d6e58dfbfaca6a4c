"""Audio of any length, a block at a time."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from prebake.media.audio import Samples, estimate_seconds
from prebake.media.payload import Payload, Seconds
from prebake.media.resample import no_samples, resample_blocks
from prebake.media.sound.mono import mono_blocks
from prebake.media.sound.spans import open_sound
from prebake.media.sound.track import STREAMED


class Recording:
    """It holds no samples and no open file until `blocks` is read."""

    def __init__(self, payload: Payload, rate: int | None = None) -> None:
        self._payload = payload
        with open_sound(payload, STREAMED) as track:
            self.rate = rate or track.rate
        offset, duration = payload.span or (0, None)
        with payload.open() as file:
            self._seconds = duration or max(estimate_seconds(file) - offset, 0)

    @property
    def seconds(self) -> Seconds:
        """Exact once `blocks` has ended, and until then an estimate."""
        return self._seconds

    def blocks(self) -> Iterator[Samples]:
        """Mono, at `rate`, in order. A fault in the file raises `Reject` where it is met."""
        # A thread decodes the next block meanwhile. It also keeps a signal's exception out of libsndfile's
        # callbacks, which would swallow it and take the file for cut off.
        decoded = self._decode()
        with ThreadPoolExecutor(1, "recording") as pool:
            ahead = pool.submit(next, decoded, None)
            while (block := ahead.result()) is not None:
                ahead = pool.submit(next, decoded, None)
                yield block

    def _decode(self) -> Iterator[Samples]:
        frames = 0

        def counted(blocks: Iterator[Samples]) -> Iterator[Samples]:
            nonlocal frames
            for block in blocks:
                frames += len(block)
                yield block

        with open_sound(self._payload, STREAMED) as track:
            blocks = resample_blocks(counted(mono_blocks(track.blocks)), track.rate, self.rate)
            if (first := next(blocks, None)) is None:
                raise no_samples(self.rate)
            yield first
            yield from blocks
        self._seconds = frames / track.rate
