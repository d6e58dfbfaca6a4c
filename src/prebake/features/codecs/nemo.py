"""NeMo's AudioCodecModel: NanoCodec and its relatives."""

import io
import pickle
import tarfile
from functools import partial
from typing import Any

import torch
from hydra.errors import HydraException
from nemo.collections.tts.models import AudioCodecModel
from nemo.collections.tts.modules.audio_codec_modules import CausalHiFiGANEncoder, HiFiGANEncoder
from nemo.utils import logging
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from prebake.errors import TerminalError
from prebake.features.codecs.config import CodecConfig, read_nemo_member
from prebake.features.codecs.padding import ClipPadding
from prebake.features.tuning import tuning_is_off

# Training aids, some of which fetch other models as they are built.
_FOR_ENCODING = {"use_scl_loss": False, "use_slm_loss": False, "discriminator": None}
_DATASETS = ("train_ds", "validation_ds", "test_ds")
_ENCODING_WEIGHTS = ("audio_encoder.", "vector_quantizer.", "semantic_codec.audio_encoder.")
_UNFIT = (
    *(LookupError, ValueError, RuntimeError, EOFError),
    *(tarfile.TarError, pickle.UnpicklingError, HydraException, OmegaConfBaseException),
)


class NemoCodec:
    def __init__(self, config: CodecConfig, codebooks: int, device: torch.device) -> None:
        self._model = _restore(config).to(device)
        self._hop = config.hop
        self._padding = ClipPadding()
        self.codebooks: int = self._model.num_codebooks
        self.codebook_size: int = self._model.codebook_size
        self.context: tuple[int, int] | None = None
        encoder = self._model.audio_encoder
        if tuning_is_off():
            return
        if type(encoder) in (HiFiGANEncoder, CausalHiFiGANEncoder) and self._model.semantic_codec is None:
            for layer in encoder.modules():
                if isinstance(layer, torch.nn.Conv1d) and layer.padding != (0,):
                    layer.forward = partial(self._convolve, layer)  # type: ignore[method-assign]
            reach = _reach_in_frames(encoder)
            self.context = (reach, reach)

    def encode(self, audio: torch.Tensor, lengths: list[int]) -> tuple[torch.Tensor, list[int]]:
        samples = torch.tensor(lengths, device=audio.device)
        # The library first pads a lone clip with zeros to whole frames, so that is where it ends.
        self._padding.begin(-(-samples // self._hop) * self._hop, audio.shape[1])
        codes, frames = self._model.encode(audio=audio, audio_len=samples)
        return codes, frames.tolist()

    def _convolve(self, layer: Any, x: torch.Tensor) -> torch.Tensor:
        padded = self._padding(x, layer.padding[0], layer.padding[0], layer.padding_mode)
        return torch.conv1d(padded, layer.weight, layer.bias, layer.stride, 0, layer.dilation, layer.groups)


def _reach_in_frames(encoder: Any) -> int:
    """An upper bound on how far a frame sees to either side: every kernel's whole span, end to end."""

    def span(module: Any) -> int:
        layers = (layer for layer in module.modules() if isinstance(layer, torch.nn.Conv1d))
        return sum((layer.kernel_size[0] - 1) * layer.dilation[0] for layer in layers)

    reach: float = span(encoder.pre_conv)
    for residual, down, rate in zip(
        encoder.res_layers, encoder.down_sample_conv_layers, encoder.down_sample_rates, strict=True
    ):
        reach = (reach + max(map(span, residual.res_blocks)) + span(down)) / rate
    return int(reach) + 1 + span(encoder.post_conv)


def _restore(config: CodecConfig) -> Any:
    """Not `restore_from`, which accepts a checkpoint with no encoder, and needs a later Python than Debian 12's."""
    logging.setLevel(logging.ERROR)
    try:
        settings = OmegaConf.create(read_nemo_member(config.path, "model_config.yaml").decode())
        settings = settings.get("model", settings)
        for codec in filter(None, (settings, settings.get("semantic_codec"))):
            codec.update(_FOR_ENCODING | {key: None for key in _DATASETS if key in codec})
        model = AudioCodecModel(settings)
        checkpoint = io.BytesIO(read_nemo_member(config.path, "model_weights.ckpt"))
        weights = torch.load(checkpoint, map_location="cpu", weights_only=True)
        # AudioCodecModel's own loader keeps quiet about missing keys.
        missing = torch.nn.Module.load_state_dict(model, weights, strict=False).missing_keys
        if needed := [key for key in missing if key.startswith(_ENCODING_WEIGHTS)]:
            raise LookupError(f"{len(needed)} of the encoder's weights are missing, such as {needed[0]}")
    except _UNFIT as error:
        raise TerminalError(
            f"{config.path} does not load as a NeMo codec: {str(error)[:300]}. Fetch it again, or correct `model:`."
        ) from None
    return model.float().eval()
