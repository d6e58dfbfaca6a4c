"""Audio of any length, a block at a time."""

from collections.abc import Iterator

from prebake.media.audio import Samples, decode_audio
from prebake.media.payload import Payload, Seconds
from prebake.media.resample import resample


class Recording:
    def __init__(self, payload: Payload, rate: int | None = None) -> None:
        self._audio = decode_audio(payload)
        self.rate = rate or self._audio.rate

    @property
    def seconds(self) -> Seconds:
        """Exact once `blocks` has ended, and until then an estimate."""
        return self._audio.seconds

    def blocks(self) -> Iterator[Samples]:
        """Mono, at `rate`, in order. A fault in the file raises `Reject` where it is met."""
        yield resample(self._audio, self.rate)
