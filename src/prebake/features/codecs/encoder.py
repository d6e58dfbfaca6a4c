"""Audio in, each clip's own tokens out, for any codec."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from prebake.errors import Reject, TerminalError
from prebake.features.codecs.config import CodecConfig
from prebake.features.device import batch_seconds_for, choose_device, inference, stack_on
from prebake.media.audio import Samples, decode_audio
from prebake.media.payload import Payload, Seconds
from prebake.media.resample import Resampler, resample
from prebake.store.cache import Row

TILE_FRAMES = 750  # a minute, at 12.5 frames a second

Codes = NDArray[np.int32]  # [K, T]


class Codec(Protocol):
    codebooks: int
    codebook_size: int
    # How many frames back and ahead a frame can see. None for an architecture that we cannot batch
    # or tile exactly, which gets one whole clip at a time.
    context: tuple[int, int] | None

    def encode(self, audio: torch.Tensor, lengths: list[int]) -> tuple[torch.Tensor, list[int]]:
        """[B, whole frames of samples] to codes [B, K, T], and each clip's frame count."""


@dataclass(frozen=True)
class Clip:
    samples: Samples  # at the model's rate
    seconds: Seconds  # at the source's


class TokenEncoder:
    def __init__(self, config: CodecConfig, layers: list[str], device: str, resampler: Resampler) -> None:
        self._config, self._layers, self._resampler = config, layers, resampler
        self._device = choose_device(device)
        self._codec = _load_codec(config, len(layers), self._device)
        self.batch_seconds = batch_seconds_for(self._device)
        if self._codec.codebooks != config.codebooks:
            raise TerminalError(
                f"{config.path} gives {self._codec.codebooks} codebooks, and its config says {config.codebooks}. "
                "Use another `model:`."
            )

    def prepare(self, payload: Payload) -> Clip:
        audio = decode_audio(payload)
        samples = resample(audio, self._config.sample_rate, self._resampler)
        if len(samples) < self._config.hop:
            frame = self._config.hop / self._config.sample_rate
            raise Reject("too_short", f"{audio.seconds:.4f} s is less than one frame of {frame:.4f} s")
        return Clip(samples, audio.seconds)

    def encode(self, batch: Sequence[Clip]) -> list[Row | Reject]:
        clips = [clip.samples for clip in batch]
        context = self._codec.context
        if context is None:
            codes = [self._encode_whole([clip])[0] for clip in clips]
        elif max(map(len, clips)) > (TILE_FRAMES + sum(context)) * self._config.hop:
            codes = [self._encode_in_tiles(clip, *context) for clip in clips]
        else:
            codes = self._encode_whole(clips)
        return [self._row(clip, tokens) for clip, tokens in zip(batch, codes, strict=True)]

    def _encode_whole(self, clips: list[Samples]) -> list[Codes]:
        lengths = [len(clip) for clip in clips]
        width = self._frames(max(lengths)) * self._config.hop
        with inference():
            codes, frames = self._codec.encode(stack_on(self._device, clips, width), lengths)
            tokens = codes[:, : len(self._layers)].to("cpu", torch.int32).numpy()
        return [each[:, :count].copy() for each, count in zip(tokens, frames, strict=True)]

    def _encode_in_tiles(self, clip: Samples, back: int, ahead: int) -> Codes:
        """Memory stays that of one tile. Each is given all that its frames can see, so tokens are the same."""
        hop, tiles = self._config.hop, []
        for start in range(0, self._frames(len(clip)), TILE_FRAMES):
            first = max(start - back, 0)
            [codes] = self._encode_whole([clip[first * hop : (start + TILE_FRAMES + ahead) * hop]])
            tiles.append(codes[:, start - first :][:, :TILE_FRAMES])
        return np.concatenate(tiles, axis=1)

    def _frames(self, samples: int) -> int:
        return -(-samples // self._config.hop)

    def _row(self, clip: Clip, codes: Codes) -> Row | Reject:
        frames = codes.shape[1]
        expected = clip.seconds * self._config.sample_rate / self._config.hop
        if not -0.01 < frames - expected < 1.01:
            raise TerminalError(
                f"{self._config.path} gave {frames} frames for {clip.seconds:.3f} s, and its config promises "
                f"{expected:.1f}. Its sample rate or frame size is wrong; use another `model:`."
            )
        if codes.min() < 0 or codes.max() >= self._codec.codebook_size:
            return Reject("non_finite", "the model overflowed on this audio, and gave tokens out of range")
        return {**dict(zip(self._layers, codes, strict=True)), "encoded_len": frames}


def _load_codec(config: CodecConfig, codebooks: int, device: torch.device) -> Codec:
    if config.family == "nemo":
        from prebake.features.codecs.nemo import NemoCodec

        return NemoCodec(config, codebooks, device)
    from prebake.features.codecs.mimi import Mimi

    return Mimi(config, codebooks, device)
