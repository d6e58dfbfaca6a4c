"""Whisper's encoder, through transformers."""

from typing import Any

import torch
from transformers import WhisperForAudioClassification, WhisperModel

from prebake.features.pretrained import load_pretrained
from prebake.features.speech.whisper import LogMel
from prebake.features.teachers.config import TeacherConfig
from prebake.features.teachers.head import classify_frames, mixes_layers
from prebake.features.tuning.layers import speed_up_layers
from prebake.features.tuning.patches import Patches

CLIPS_AT_ONCE = 8  # batches are sized by their clips' lengths, and the shortest fills a window too


class WhisperTeacher:
    def __init__(self, config: TeacherConfig, layer: int, device: torch.device) -> None:
        self._config, self._layer = config, layer if layer < config.depth else None
        self._model = _load(config)
        if not config.head:
            del self._model.decoder, self._model.encoder.layers[layer + 1 :]  # one spare, for the final norm
        self._log_mel = LogMel(self._model.to(device))

    def __call__(self, audio: torch.Tensor, lengths: list[int]) -> tuple[torch.Tensor, torch.Tensor | None]:
        frames = self._config.frames(max(lengths))
        states, logits = [], []
        for clips in audio.cpu().split(CLIPS_AT_ONCE):
            wants_layers = self._layer is not None or mixes_layers(self._model)
            output = self._model.encoder(self._log_mel(list(clips.numpy())), output_hidden_states=wants_layers)
            chosen = output.last_hidden_state if self._layer is None else output.hidden_states[self._layer]
            states.append(chosen[:, :frames].clone())
            if self._config.head:
                logits.append(classify_frames(self._model, output)[:, :frames])
        return torch.cat(states), torch.cat(logits) if logits else None

    def speed_up(self, patches: Patches) -> None:
        speed_up_layers(patches, self._model.encoder)

    def batch_exactly(self, patches: Patches) -> None:
        """It is exact as it is: a lone clip is padded with the same zeros."""


def _load(config: TeacherConfig) -> Any:
    return load_pretrained(
        WhisperForAudioClassification if config.head else WhisperModel,
        config.path,
        is_used=lambda key: not key.startswith("decoder."),
        is_foreign=lambda key: key.startswith("encoder."),
    )
