"""Mimi, through transformers."""

from functools import partial
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import MimiModel
from transformers.models.mimi.modeling_mimi import MimiConv1d
from transformers.utils import logging

from prebake.errors import TerminalError
from prebake.features.codecs.config import CodecConfig
from prebake.features.codecs.padding import ClipPadding
from prebake.features.tuning import tuning_is_off


class Mimi:
    def __init__(self, config: CodecConfig, codebooks: int, device: torch.device) -> None:
        self._model = _load(config).to(device)
        self._wanted = codebooks
        self._padding = ClipPadding()
        settings = self._model.encoder.config
        self.codebooks: int = self._model.config.num_quantizers
        self.codebook_size: int = self._model.config.codebook_size
        self.context: tuple[int, int] | None = None
        if tuning_is_off():
            return
        if settings.use_causal_conv and settings.pad_mode != "reflect" and settings.sliding_window:
            # Each attention layer looks one window back, at two steps a frame; convolutions add under 16 frames.
            self.context = (settings.num_hidden_layers * settings.sliding_window // 2 + 16, 0)
            for layer in self._model.encoder.modules():
                if isinstance(layer, MimiConv1d):
                    layer.forward = partial(self._convolve, layer, int(layer.padding_total))

    def encode(self, audio: torch.Tensor, lengths: list[int]) -> tuple[torch.Tensor, list[int]]:
        samples = torch.tensor(lengths, device=audio.device)
        self._padding.begin(samples, audio.shape[1])
        if self.context is None:  # a lone clip, in the library's own hands
            audio = audio[:, : lengths[0]]
        codebooks = max(self._wanted, self._model.config.num_semantic_quantizers)
        codes = self._model.encode(audio[:, None], num_quantizers=codebooks).audio_codes
        return codes, self._model.get_encoded_length(samples).tolist()

    def _convolve(self, layer: MimiConv1d, left: int, x: torch.Tensor, padding_cache: None = None) -> Any:
        # The library pads on the right only to complete a stride.
        return layer.conv(self._padding(x, left, layer.conv.stride[0] - 1, layer.pad_mode))


def _load(config: CodecConfig) -> Any:
    logging.disable_progress_bar()
    try:
        model, report = MimiModel.from_pretrained(
            config.path,
            dtype=torch.float32,
            local_files_only=True,
            output_loading_info=True,
            ignore_mismatched_sizes=True,
        )
    except SafetensorError as error:
        raise TerminalError(f"The weights in {config.path} are damaged ({error}). Fetch them again.") from None
    unloaded = [*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])]
    if needed := sorted(key for key in unloaded if not key.startswith("decoder")):
        raise TerminalError(
            f"The weights in {config.path} do not fit their config: {len(needed)} are missing or misshapen, "
            f"such as {needed[0]}. Fetch the model again."
        )
    return model.eval()
