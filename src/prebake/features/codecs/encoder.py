"""Audio in, each clip's own tokens out, for any codec."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from prebake.errors import Reject, TerminalError
from prebake.features.base import Encoder
from prebake.features.codecs.config import CodecConfig
from prebake.features.codecs.decoder import decode_tokens
from prebake.features.compute import Compute
from prebake.features.device import computing_in, inference, stack_on, warn_if_unsuited
from prebake.features.tuning import tuning_is_off
from prebake.features.tuning.choice import Tunable, tune
from prebake.features.tuning.patches import Outputs, is_same, probe_clip
from prebake.media.audio import Audio, Samples
from prebake.media.payload import Seconds
from prebake.media.resample import Resampler, resample
from prebake.store.cache import Row

TILE_SECONDS = 60.0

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
class Waveform:
    samples: Samples  # at the model's rate
    seconds: Seconds  # at the source's


class TokenEncoder(Encoder[Waveform]):
    device: torch.device

    def __init__(self, config: CodecConfig, layers: list[str], compute: Compute, resampler: Resampler) -> None:
        self._config, self._layers, self._resampler = config, layers, resampler
        self.device, self._precision = torch.device(compute.device), compute.precision
        warn_if_unsuited(self.device, self._precision)
        self._codec = _load_codec(config, len(layers), self.device)
        if self._codec.codebooks != config.codebooks:
            raise TerminalError(
                f"{config.path} gives {self._codec.codebooks} codebooks, and its config says {config.codebooks}. "
                "Use another `model:`."
            )
        self._tile_frames = round(TILE_SECONDS * config.sample_rate / config.hop)
        self.batch_seconds, self.lanes = tune(self._codec, self._probe, config.sample_rate, self.device, compute)

    def prepare(self, audio: Audio) -> Waveform:
        samples = resample(audio, self._config.sample_rate, self._resampler)
        if len(samples) < self._config.hop:
            frame = self._config.hop / self._config.sample_rate
            raise Reject("too_short", f"{audio.seconds:.4f} s is less than one frame of {frame:.4f} s")
        return Waveform(samples, audio.seconds)

    def encode(self, batch: Sequence[Waveform]) -> list[Row | Reject]:
        clips = [clip.samples for clip in batch]
        alone = any(map(self._needs_tiles, clips))
        codes = [self._codes([clip])[0] for clip in clips] if alone else self._codes(clips)
        return [self._row(clip, tokens) for clip, tokens in zip(batch, codes, strict=True)]

    def reconstruct(self, row: Row, seconds: Seconds) -> Audio:
        return decode_tokens(self._config, self._codec.model, row, seconds)

    def _codes(self, clips: list[Samples]) -> list[Codes]:
        with inference():
            with computing_in(self._precision, self.device):
                latents, frames = self._latents(clips)
            tiles = [self._codec.quantise(tile.float()) for tile in latents.split(self._tile_frames, dim=2)]
            tokens = torch.cat(tiles, dim=2)[:, : len(self._layers)].to("cpu", torch.int32).numpy()
        return [each[:, :count].copy() for each, count in zip(tokens, frames, strict=True)]

    def _latents(self, clips: Sequence[Samples]) -> tuple[torch.Tensor, list[int]]:
        lengths, hop = [len(clip) for clip in clips], self._config.hop
        audio = stack_on(self.device, clips, lengths[0] if len(clips) == 1 else -(-max(lengths) // hop) * hop)
        if self._needs_tiles(clips[0]):
            latents = self._codec.latents_in_tiles(audio, self._tile_frames)
            return latents, [latents.shape[2]]
        return self._codec.latents(audio, lengths)

    def _needs_tiles(self, clip: Samples) -> bool:
        return len(clip) > self._tile_frames * self._config.hop and self._tiles_are_exact

    @cached_property
    def _tiles_are_exact(self) -> bool:
        """Checked at the first long clip, because the probe must outlast all that a frame can see."""
        if self._codec.batch_exactly is None or tuning_is_off():  # tiles need a known reach, as batches do
            return False
        length, frames = self._tile_frames * self._config.hop // 4, max(self._tile_frames // 16, 1)
        with inference():
            audio = stack_on(self.device, [probe_clip(length)], length)
            whole, _ = self._codec.latents(audio, [length])
            fallback = "long clips are encoded whole, which takes more memory"
            return is_same("the tiles", lambda: [self._codec.latents_in_tiles(audio, frames)], [whole], fallback)

    def _probe(self, clips: Sequence[Samples]) -> list[Outputs]:
        latents, frames = self._latents(clips)
        codes = self._codec.quantise(latents)
        return [(latents[n, :, :count], codes[n, :, :count]) for n, count in enumerate(frames)]

    def _row(self, clip: Waveform, codes: Codes) -> Row | Reject:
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
