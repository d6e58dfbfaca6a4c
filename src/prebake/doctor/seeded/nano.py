"""NeMo's real AudioCodecModel with NanoCodec's encoder and seeded weights."""

import math
from pathlib import Path
from typing import Any

import torch
from nemo.collections.tts.models import AudioCodecModel
from omegaconf import OmegaConf

from prebake.doctor.samples import voice
from prebake.doctor.seeded.weights import SEED
from prebake.media.audio import Samples

MODULES = "nemo.collections.tts.modules.audio_codec_modules"
LOSSES = "nemo.collections.tts.losses.audio_codec_loss"
RATE, HOP = 22_050, 1764


def nano_codec(sound: Samples, **encoder: Any) -> Any:
    """Its tokens vary on audio like `sound`. The decoder, which encoding never runs, is made tiny."""
    torch.manual_seed(SEED)
    nano_encoder = {"down_sample_rates": [2, 3, 6, 7, 7], "base_channels": 24, "pad_mode": "replicate"}
    config = {
        "sample_rate": RATE,
        "samples_per_frame": HOP,
        "commit_loss_scale": 0.0,
        "loss_resolutions": [[512, 128, 512]],
        "mel_loss_dims": [40],
        "audio_encoder": {"_target_": f"{MODULES}.HiFiGANEncoder", "encoded_dim": 16, **nano_encoder, **encoder},
        "vector_quantizer": {
            "_target_": f"{MODULES}.GroupFiniteScalarQuantizer",
            "num_groups": 4,
            "num_levels_per_group": [9, 8, 8, 7],
        },
        "audio_decoder": {
            "_target_": f"{MODULES}.CausalHiFiGANDecoder",
            "input_dim": 16,
            "up_sample_rates": [7, 7, 6, 3, 2],
            "base_channels": 32,
        },
        "generator_loss": {"_target_": f"{LOSSES}.GeneratorSquaredLoss"},
        "discriminator_loss": {"_target_": f"{LOSSES}.DiscriminatorSquaredLoss"},
    }
    model = AudioCodecModel(OmegaConf.create(config)).eval()
    _make_tokens_vary(model, sound)
    return model


def save_nano_codec(path: Path, **encoder: Any) -> Path:
    nano_codec(voice(), **encoder).save_to(str(path))
    return path


@torch.no_grad()
def _make_tokens_vary(model: Any, sound: Samples) -> None:
    """As initialised, biases drown the signal and every frame gets one token, so no comparison could fail."""
    encoder = model.audio_encoder

    def gain(layer: Any) -> Any:
        return layer.conv.parametrizations.weight.original0

    for name, parameter in encoder.named_parameters():
        if name.endswith("bias"):
            parameter *= 0.02
    for layer in (encoder.pre_conv, *encoder.down_sample_conv_layers, encoder.post_conv):
        gain(layer).mul_(math.sqrt(6))
    gain(encoder.pre_conv).mul_(10)
    audio = torch.from_numpy(sound[: 50 * HOP])[None]
    [encoded], _ = model.encode_audio(audio=audio, audio_len=torch.tensor([audio.shape[1]]))
    scale = 0.8 / encoded.std(dim=1)
    gain(encoder.post_conv).mul_(scale[:, None, None])
    encoder.post_conv.conv.bias.sub_(encoded.mean(dim=1)).mul_(scale)
