"""Mimi, through transformers."""

from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from transformers import MimiModel
from transformers.models.mimi.modeling_mimi import MimiConv1d, MimiEuclideanCodebook

from prebake.features.codecs.config import CodecConfig
from prebake.features.codecs.padding import ClipPadding
from prebake.features.pretrained import load_pretrained
from prebake.features.tuning.layers import NearestCode, speed_up_layers
from prebake.features.tuning.patches import Patches
from prebake.features.tuning.tiles import Reach, in_tiles, span_of

CACHED_SAMPLES = 15_360  # the first layers' tensors for so many stay in the CPU's cache
ATTENTION_STEPS = 250


class Mimi:
    def __init__(self, config: CodecConfig, codebooks: int, device: torch.device) -> None:
        self.model = load_mimi(config).to(device)
        self.codebooks: int = self.model.config.num_quantizers
        self.codebook_size: int = self.model.config.codebook_size
        self._wanted = max(codebooks, self.model.config.num_semantic_quantizers)
        self._encoder = self.model.encoder if hasattr(self.model.encoder, "downsample") else _EarlierEncoder(self.model)
        self._hop, self._padding = config.hop, ClipPadding()
        self._convolutions = [layer for layer in self._encoder.modules() if isinstance(layer, MimiConv1d)]
        settings = self._encoder.config
        is_known = settings.use_causal_conv and settings.pad_mode != "reflect" and settings.sliding_window
        self.speed_up = self._speed_up if is_known else None
        self.batch_exactly = self._batch_exactly if is_known else None

    def latents(self, audio: torch.Tensor, lengths: list[int]) -> tuple[torch.Tensor, list[int]]:
        if len(lengths) == 1:
            latents = self._encoder(audio[:, None]).latents
            return latents, [latents.shape[2]]
        self._padding.begin(torch.tensor(lengths, device=audio.device), audio.shape[1])
        # The library's own count of frames would copy to a GPU for each layer.
        return self._encoder(audio[:, None]).latents, [-(-length // self._hop) for length in lengths]

    def latents_in_tiles(self, audio: torch.Tensor, frames: int) -> torch.Tensor:
        """Attention sees 80 s back through all its layers, so it carries the library's cache from tile to tile."""
        seanet, cache = self._encoder.encoder_seanet, None
        keyword = "past_key_values" if isinstance(self._encoder, _EarlierEncoder) else "cache"
        steps = in_tiles(seanet, audio[:, None], Reach(*span_of(seanet), 0), frames).mT
        for tile in steps.split(min(frames, ATTENTION_STEPS), dim=1):
            output = self._encoder.encoder_transformer(tile, use_cache=True, **{keyword: cache})
            tile.copy_(output.last_hidden_state)
            cache = output[keyword]
        downsample = self._encoder.downsample
        return in_tiles(downsample, steps.mT, Reach(*span_of(downsample), 0), frames)

    def quantise(self, latents: torch.Tensor) -> torch.Tensor:
        codes: torch.Tensor = self.model.quantizer.encode(latents, self._wanted).transpose(0, 1)
        return codes

    def _batch_exactly(self, patches: Patches) -> None:
        def convolve(layer: Any, alone: Any, left: int, x: torch.Tensor, padding_cache: None = None) -> Any:
            # The library pads on the right only to complete a stride.
            right = layer.conv.stride[0] - 1
            return alone(x) if len(x) == 1 else layer.conv(self._padding(x, left, right, layer.pad_mode))

        for layer in self._convolutions:
            patches.set(layer, forward=partial(convolve, layer, layer.forward, int(layer.padding_total)))

    def _speed_up(self, patches: Patches) -> None:
        def convolve(layer: Any, left: int, x: torch.Tensor, padding_cache: None = None) -> Any:
            return layer.conv.forward.padded(x, left, -x.shape[2] % layer.conv.stride[0], layer.pad_mode)

        speed_up_layers(patches, self._encoder)
        for layer in self._convolutions:
            patches.set(layer, forward=partial(convolve, layer, int(layer.padding_total)))
        for book in self.model.quantizer.modules():
            if isinstance(book, MimiEuclideanCodebook):
                patches.set(book, quantize=NearestCode(book.embed))
        seanet = self._encoder.encoder_seanet
        split = 1 + 2 * (self._encoder.config.num_residual_layers + 2)  # after the second stride
        first, rest = torch.nn.Sequential(*seanet.layers[:split]), torch.nn.Sequential(*seanet.layers[split:])
        reach = Reach(*span_of(first), 0)
        patches.set(seanet, forward=lambda x, **_: rest(in_tiles(first, x, reach, CACHED_SAMPLES // reach.hop)))


class _EarlierEncoder(torch.nn.Module):
    """transformers 5.17, which a GPU host may come with, keeps these three parts on the model itself."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.config, self.encoder_seanet = model.config, model.encoder
        self.encoder_transformer, self.downsample = model.encoder_transformer, model.downsample

    def forward(self, audio: torch.Tensor) -> SimpleNamespace:
        steps = self.encoder_transformer(self.encoder_seanet(audio).mT, use_cache=False).last_hidden_state
        return SimpleNamespace(latents=self.downsample(steps.mT))


def load_mimi(config: CodecConfig) -> Any:
    return load_pretrained(MimiModel, config.path, is_used=lambda key: not key.startswith("decoder"))
