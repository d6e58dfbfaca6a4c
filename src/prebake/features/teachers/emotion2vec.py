"""emotion2vec, through FunASR's class. AutoModel is left out: it checks for updates, and forgives wrong keys."""

import threading
import zipfile
from functools import partial
from pathlib import Path
from typing import Any

import torch
import yaml
from funasr.models.emotion2vec.model import Emotion2vec
from funasr.models.emotion2vec.modules import AltAttention
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from prebake.features.loading import check_fit, reading_config, reading_weights
from prebake.features.teachers.config import TeacherConfig
from prebake.features.teachers.front_end import tile_front_end
from prebake.features.teachers.padding import ClipEnds
from prebake.features.tuning.layers import speed_up_layers
from prebake.features.tuning.patches import Patches

_WRAPPERS = ("state_dict", "model_state_dict", "model")
_PRETRAINING_ONLY = ("modality_encoders.AUDIO.decoder.", "_ema")


class Emotion2vecTeacher:
    def __init__(self, config: TeacherConfig, layer: int, device: torch.device) -> None:
        self._model = _load(config).to(device)
        audio = self._model.modality_encoders["AUDIO"]
        self._ends = ClipEnds(config, audio.local_encoder, audio.relative_positional_encoder)
        self._extra_tokens: int = audio.modality_cfg.num_extra_tokens
        self.batch_exactly = self._ends.show
        self._tapped = threading.local()
        if layer < config.depth:
            following = [*audio.context_encoder.blocks, *self._model.blocks][layer]
            following.register_forward_pre_hook(lambda _, inputs: setattr(self._tapped, "states", inputs[0]))

    def __call__(self, audio: torch.Tensor, lengths: list[int]) -> tuple[torch.Tensor, torch.Tensor | None]:
        try:
            last = self._model.extract_features(audio, padding_mask=self._ends.begin(audio, lengths))["x"]
            tapped = vars(self._tapped).get("states")
            states = last if tapped is None else tapped[:, self._extra_tokens :]
            return states, None if self._model.proj is None else self._model.proj(last)
        finally:
            vars(self._tapped).clear()
            # This cache would grow to the most clips ever batched times the longest ever seen, squared.
            self._model.alibi_biases.clear()

    def speed_up(self, patches: Patches) -> None:
        speed_up_layers(patches, self._model)
        for layer in self._model.modules():
            if isinstance(layer, AltAttention) and not layer.cosine_attention:
                patches.set(layer, forward=partial(_attend, layer))
        tile_front_end(patches, self._model.modality_encoders["AUDIO"].local_encoder)


def _attend(layer: Any, x: torch.Tensor, padding_mask: None, alibi_bias: torch.Tensor | None) -> Any:
    """torch's fused attention, which never holds all the scores at once."""
    query, key, value = layer.qkv(x).unflatten(2, (3, layer.num_heads, -1)).permute(2, 0, 3, 1, 4)
    mixed = torch.nn.functional.scaled_dot_product_attention(query, key, value, alibi_bias, scale=layer.scale)
    return layer.proj(mixed.transpose(1, 2).flatten(2))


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
