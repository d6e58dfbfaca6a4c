"""wav2vec2 and its relatives HuBERT and WavLM, through transformers."""

import warnings
from typing import Any

import torch
import transformers

from prebake.console import log
from prebake.features.pretrained import load_pretrained
from prebake.features.teachers.config import PREPROCESSOR_FILES, TeacherConfig
from prebake.features.teachers.front_end import tile_front_end
from prebake.features.teachers.head import classify_frames, mixes_layers
from prebake.features.teachers.padding import ClipEnds
from prebake.features.tuning.layers import speed_up_layers
from prebake.features.tuning.patches import Patches

_AUTO_CLASSES = {
    None: "AutoModel",
    "ForSequenceClassification": "AutoModelForAudioClassification",
    "ForAudioFrameClassification": "AutoModelForAudioFrameClassification",
}
_ENCODER_WEIGHTS = ("feature_extractor.", "feature_projection.", "encoder.")


class Wav2Vec2Teacher:
    def __init__(self, config: TeacherConfig, layer: int, device: torch.device) -> None:
        self._model = _load(config).to(device)
        self._base = self._model.base_model
        self._ends = ClipEnds(config, self._base.feature_extractor, self._base.encoder.pos_conv_embed)
        self.batch_exactly = self._ends.show
        warnings.filterwarnings("ignore", "Support for mismatched key_padding_mask")  # WavLM's own masks
        self._layer = layer if layer < config.depth else None
        self._has_head = config.head is not None
        if not self._has_head:
            del self._base.encoder.layers[layer + 1 :]  # one spare, so that no final norm touches ours

    def __call__(self, audio: torch.Tensor, lengths: list[int]) -> tuple[torch.Tensor, torch.Tensor | None]:
        padding = self._ends.begin(audio, lengths)
        output = self._base(
            audio,
            attention_mask=None if padding is None else ~padding,
            output_hidden_states=mixes_layers(self._model) or self._layer is not None,
            return_dict=True,
        )
        states = output.last_hidden_state if self._layer is None else output.hidden_states[self._layer]
        return states, classify_frames(self._model, output) if self._has_head else None

    def speed_up(self, patches: Patches) -> None:
        speed_up_layers(patches, self._base)
        tile_front_end(patches, self._base.feature_extractor)


def _load(config: TeacherConfig) -> Any:
    if not any((config.path / name).is_file() for name in PREPROCESSOR_FILES):
        log.warning("%s has no preprocessor_config.json, so clips are taken at 16 kHz and standardised.", config.path)
    return load_pretrained(
        getattr(transformers, _AUTO_CLASSES[config.head]),
        config.path,
        is_used=lambda key: not key.endswith("masked_spec_embed"),  # only training uses it
        is_foreign=lambda key: key.startswith(_ENCODER_WEIGHTS),  # a spare CTC or pretraining head is no fault
    )
