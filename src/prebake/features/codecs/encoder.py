"""Audio in, each clip's own tokens out, for any codec."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from prebake.errors import Reject, TerminalError
from prebake.features.codecs.config import CodecConfig
from prebake.features.codecs.decoder import decode_tokens
from prebake.features.compute import Compute
from prebake.features.device import choose_device, computing_in, inference, stack_on, warn_if_unsuited
from prebake.features.tuning import tuning_is_off
from prebake.features.tuning.choice import Tunable, tune
from prebake.features.tuning.patches import Outputs
from prebake.media.audio import Audio, Samples, decode_audio
from prebake.media.payload import Payload, Seconds
from prebake.media.resample import Resampler, resample
from prebake.store.cache import Row

TILE_FRAMES = 750  # a minute, at 12.5 frames a second

Codes = NDArray[np.int32]  # [K, T]


class Codec(Tunable, Protocol):
    model: Any  # the library's own
    codebooks: int
    codebook_size: int

    def latents(self, audio: torch.Tensor, lengths: list[int]) -> tuple[torch.Tensor, list[int]]:
        """[B, N] to [B, D, T], and each clip's frame count. For several clips, N is a whole number of frames."""

    def latents_in_tiles(self, audio: torch.Tensor, frames: int) -> torch.Tensor:
        """The same for one long clip, in the memory that so many frames take."""

    def quantise(self, latents: torch.Tensor) -> torch.Tensor:
        """To codes [B, K, T]."""


@dataclass(frozen=True)
class Clip:
    samples: Samples  # at the model's rate
    seconds: Seconds  # at the source's


class TokenEncoder:
    def __init__(self, config: CodecConfig, layers: list[str], compute: Compute, resampler: Resampler) -> None:
        self._config, self._layers, self._resampler = config, layers, resampler
        self.device, self._precision = choose_device(compute.device), compute.precision
        warn_if_unsuited(self.device, self._precision)
        self._codec = _load_codec(config, len(layers), self.device)
        if self._codec.codebooks != config.codebooks:
            raise TerminalError(
                f"{config.path} gives {self._codec.codebooks} codebooks, and its config says {config.codebooks}. "
                "Use another `model:`."
            )
        self._tiles = self._codec.batch_exactly is not None and not tuning_is_off()  # both need a known reach
        self.batch_seconds, self.lanes = tune(self._codec, self._probe, config.sample_rate, self.device, compute)

    def prepare(self, payload: Payload) -> Clip:
        audio = decode_audio(payload)
        samples = resample(audio, self._config.sample_rate, self._resampler)
        if len(samples) < self._config.hop:
            frame = self._config.hop / self._config.sample_rate
            raise Reject("too_short", f"{audio.seconds:.4f} s is less than one frame of {frame:.4f} s")
        return Clip(samples, audio.seconds)

    def encode(self, batch: Sequence[Clip]) -> list[Row | Reject]:
        clips = [clip.samples for clip in batch]
        if self.batch_seconds and not any(map(self._is_long, clips)):
            codes = self._codes(clips)
        else:
            codes = [self._codes([clip])[0] for clip in clips]
        return [self._row(clip, tokens) for clip, tokens in zip(batch, codes, strict=True)]

    def reconstruct(self, row: Row, seconds: Seconds) -> Audio:
        """For the report's previews."""
        return decode_tokens(self._config, self._codec.model, row, seconds)

    def _codes(self, clips: list[Samples]) -> list[Codes]:
        with inference():
            with computing_in(self._precision, self.device):
                latents, frames = self._latents(clips)
            tiles = [self._codec.quantise(tile.float()) for tile in latents.split(TILE_FRAMES, dim=2)]
            tokens = torch.cat(tiles, dim=2)[:, : len(self._layers)].to("cpu", torch.int32).numpy()
        return [each[:, :count].copy() for each, count in zip(tokens, frames, strict=True)]

    def _latents(self, clips: Sequence[Samples]) -> tuple[torch.Tensor, list[int]]:
        lengths, hop = [len(clip) for clip in clips], self._config.hop
        audio = stack_on(self.device, clips, lengths[0] if len(clips) == 1 else -(-max(lengths) // hop) * hop)
        if self._is_long(clips[0]):
            latents = self._codec.latents_in_tiles(audio, TILE_FRAMES)
            return latents, [latents.shape[2]]
        return self._codec.latents(audio, lengths)

    def _is_long(self, clip: Samples) -> bool:
        return len(clip) > TILE_FRAMES * self._config.hop and self._tiles

    def _probe(self, clips: Sequence[Samples]) -> list[Outputs]:
        latents, frames = self._latents(clips)
        codes = self._codec.quantise(latents)
        return [(latents[n, :, :count], codes[n, :, :count]) for n, count in enumerate(frames)]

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
