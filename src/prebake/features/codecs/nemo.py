"""NeMo's AudioCodecModel: NanoCodec and its relatives."""

import io
import tarfile
from functools import partial
from typing import Any

import torch
from hydra.errors import HydraException
from nemo.collections.tts.models import AudioCodecModel
from nemo.collections.tts.modules.audio_codec_modules import CausalHiFiGANEncoder, Conv1dNorm, HiFiGANEncoder
from nemo.utils import logging
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from prebake.features.codecs.config import CodecConfig, read_nemo_member
from prebake.features.codecs.padding import ClipPadding
from prebake.features.loading import check_fit, reading_config, reading_weights
from prebake.features.tuning.layers import speed_up_layers
from prebake.features.tuning.patches import Patches
from prebake.features.tuning.tiles import Reach, in_tiles, span_of

# A residual layer's tensors for so many steps stay in the CPU's cache.
CACHED_STEPS, CACHED_NARROW_STEPS, NARROW_CHANNELS = 4096, 16_384, 32

# Training aids, some of which fetch other models as they are built.
_FOR_ENCODING = {"use_scl_loss": False, "use_slm_loss": False, "discriminator": None}
_DATASETS = ("train_ds", "validation_ds", "test_ds")
_ENCODING_WEIGHTS = ("audio_encoder.", "vector_quantizer.", "semantic_codec.audio_encoder.")


class NemoCodec:
    def __init__(self, config: CodecConfig, codebooks: int, device: torch.device) -> None:
        self.model = load_nemo(config).to(device)
        self.codebooks: int = self.model.num_codebooks
        self.codebook_size: int = self.model.codebook_size
        self._encoder, self._hop, self._padding = self.model.audio_encoder, config.hop, ClipPadding()
        kind = type(self._encoder) if self.model.semantic_codec is None else None
        self.speed_up = self._speed_up if kind is HiFiGANEncoder else None
        self.batch_exactly = self._batch_exactly if kind in (HiFiGANEncoder, CausalHiFiGANEncoder) else None

    def latents(self, audio: torch.Tensor, lengths: list[int]) -> tuple[torch.Tensor, list[int]]:
        samples = torch.tensor(lengths, device=audio.device)
        # The library first pads a lone clip with zeros to whole frames, so that is where it ends.
        self._padding.begin(-(-samples // self._hop) * self._hop, -(-audio.shape[1] // self._hop) * self._hop)
        latents, frames = self.model.encode_audio(audio=audio, audio_len=samples)
        return latents, frames.tolist()

    def latents_in_tiles(self, audio: torch.Tensor, frames: int) -> torch.Tensor:
        reach = _reach_in_frames(self._encoder)
        return in_tiles(lambda x: self.latents(x, [x.shape[1]])[0], audio, Reach(self._hop, reach, reach), frames)

    def quantise(self, latents: torch.Tensor) -> torch.Tensor:
        frames = torch.full([len(latents)], latents.shape[2], device=latents.device)
        codes: torch.Tensor = self.model.quantize(encoded=latents, encoded_len=frames)
        return codes

    def _batch_exactly(self, patches: Patches) -> None:
        def convolve(layer: Any, x: torch.Tensor) -> torch.Tensor:
            padded = self._padding(x, layer.padding[0], layer.padding[0], layer.padding_mode)
            return torch.conv1d(padded, layer.weight, layer.bias, layer.stride, 0, layer.dilation, layer.groups)

        for layer in self._encoder.modules():
            if isinstance(layer, torch.nn.Conv1d) and layer.padding != (0,):
                patches.set(layer, forward=partial(convolve, layer))

    def _speed_up(self, patches: Patches) -> None:
        def unmasked(layer: Any, inputs: torch.Tensor, input_len: torch.Tensor) -> Any:
            return layer.activation(layer.conv(inputs))  # a lone clip has no filler to mask

        def tiled(forward: Any, reach: Reach, inputs: torch.Tensor, input_len: torch.Tensor) -> torch.Tensor:
            steps = CACHED_NARROW_STEPS if inputs.shape[1] <= NARROW_CHANNELS else CACHED_STEPS
            return in_tiles(lambda x: forward(inputs=x, input_len=input_len), inputs, reach, steps)

        speed_up_layers(patches, self._encoder)
        for layer in self._encoder.modules():
            if isinstance(layer, Conv1dNorm):
                patches.set(layer, forward=partial(unmasked, layer))
        for layer in self._encoder.res_layers:
            each_way = -(-_widest_branch(layer) // 2)
            patches.set(layer, forward=partial(tiled, layer.forward, Reach(1, each_way, each_way)))


def _widest_branch(residual_layer: Any) -> int:
    return max(span_of(branch)[1] for branch in residual_layer.res_blocks)


def _reach_in_frames(encoder: Any) -> int:
    """An upper bound on how far a frame sees to either side: every kernel's whole span, end to end."""
    reach: float = span_of(encoder.pre_conv)[1]
    for residual, down in zip(encoder.res_layers, encoder.down_sample_conv_layers, strict=True):
        rate, span = span_of(down)
        reach = (reach + _widest_branch(residual)) / rate + span
    return int(reach) + 1 + span_of(encoder.post_conv)[1]


def load_nemo(config: CodecConfig) -> Any:
    """Not `restore_from`, which accepts a checkpoint with no encoder, and needs a later Python than Debian 12's."""
    logging.setLevel(logging.ERROR)
    with reading_config(config.path, HydraException, OmegaConfBaseException):
        settings = OmegaConf.create(read_nemo_member(config.path, "model_config.yaml").decode())
        settings = settings.get("model", settings)
        for codec in filter(None, (settings, settings.get("semantic_codec"))):
            codec.update(_FOR_ENCODING | {key: None for key in _DATASETS if key in codec})
        model = AudioCodecModel(settings)
    with reading_weights(config.path, ValueError, tarfile.TarError):
        checkpoint = io.BytesIO(read_nemo_member(config.path, "model_weights.ckpt"))
        weights = torch.load(checkpoint, map_location="cpu", weights_only=True)
        # AudioCodecModel's own loader keeps quiet about missing keys.
        missing = torch.nn.Module.load_state_dict(model, weights, strict=False).missing_keys
    check_fit(config.path, missing=(key for key in missing if key.startswith(_ENCODING_WEIGHTS)))
    return model.float().eval()
