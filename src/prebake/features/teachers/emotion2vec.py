"""emotion2vec, through FunASR's class. AutoModel is left out: it checks for updates, and forgives wrong keys."""

import zipfile
from pathlib import Path
from typing import Any

import torch
import yaml
from funasr.models.emotion2vec.model import Emotion2vec
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from prebake.features.teachers.config import TeacherConfig, reading_config
from prebake.features.teachers.padding import ClipEnds
from prebake.features.teachers.weights import check_fit, reading_weights

_WRAPPERS = ("state_dict", "model_state_dict", "model")
_PRETRAINING_ONLY = ("modality_encoders.AUDIO.decoder.", "_ema")


class Emotion2vecTeacher:
    def __init__(self, config: TeacherConfig, layer: int, device: torch.device) -> None:
        self._model = _load(config).to(device)
        audio = self._model.modality_encoders["AUDIO"]
        self._ends = ClipEnds(config, audio.local_encoder, audio.relative_positional_encoder)
        self._extra_tokens: int = audio.modality_cfg.num_extra_tokens
        self._tapped: list[torch.Tensor] = []
        if layer < config.depth:
            following = [*audio.context_encoder.blocks, *self._model.blocks][layer]
            following.register_forward_pre_hook(lambda _, inputs: self._tapped.append(inputs[0]))

    def __call__(self, audio: torch.Tensor, lengths: list[int]) -> tuple[torch.Tensor, torch.Tensor | None]:
        try:
            last = self._model.extract_features(audio, padding_mask=self._ends.begin(audio, lengths))["x"]
            states = self._tapped[0][:, self._extra_tokens :] if self._tapped else last
            return states, None if self._model.proj is None else self._model.proj(last)
        finally:
            self._tapped.clear()
            # This cache would grow to the most clips ever batched times the longest ever seen, squared.
            self._model.alibi_biases.clear()


def _load(config: TeacherConfig) -> Any:
    model, weights = _build(config), _read_checkpoint(config.path)
    shapes = {key: value.shape for key, value in model.state_dict().items()}
    check_fit(
        config.path,
        missing=shapes.keys() - weights.keys(),
        misshapen=(key for key in shapes.keys() & weights.keys() if getattr(weights[key], "shape", 0) != shapes[key]),
        unexpected=weights.keys() - shapes.keys(),
    )
    model.load_state_dict(weights)
    return model.eval()


def _build(config: TeacherConfig) -> Any:
    path = config.path.with_name("config.yaml")
    with reading_config(path, yaml.YAMLError, OmegaConfBaseException):
        network = OmegaConf.load(path).model_conf
        # FunASR passes this text to eval(), so it gets our reading of it, never the file's own.
        network.modalities.audio.feature_encoder_spec = repr([tuple(each) for each in config.convolutions])
        network.modalities.audio.decoder = None  # published checkpoints leave it out
        return Emotion2vec(model_conf=network, vocab_size=len(config.classes))


def _read_checkpoint(path: Path) -> dict[str, Any]:
    with reading_weights(path, TypeError, AttributeError):
        # Mapped, so that an optimiser's state in the same file is never read.
        saved = torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
        for wrapper in _WRAPPERS:
            saved = saved.get(wrapper, saved)
        # Shortest first: where a key comes both ways, FunASR takes the one with the prefix.
        weights = {key.removeprefix("module.").removeprefix("d2v_model."): saved[key] for key in sorted(saved, key=len)}
    return {key: value for key, value in weights.items() if not key.startswith(_PRETRAINING_ONLY)}
