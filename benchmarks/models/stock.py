"""Each model as its library's manual runs it, with none of prebake's code."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence


class Stock(NamedTuple):
    rate: int
    encode: Callable[[list[np.ndarray]], list[np.ndarray]]  # clips to tokens [T, K] or states [T, D]


def load(name: str, path: str, device: str) -> Stock:
    torch.backends.cudnn.allow_tf32 = False  # so that all compute in float32
    rate, forward = {"mimi": _mimi, "nanocodec": _nanocodec, "emotion2vec": _emotion2vec}[name](path, device)

    @torch.inference_mode()
    def encode(clips: list[np.ndarray]) -> list[np.ndarray]:
        audio = pad_sequence([torch.from_numpy(clip) for clip in clips], batch_first=True).to(device)
        outputs, frames = forward(audio, torch.tensor([len(clip) for clip in clips], device=device))
        return [each[:count] for each, count in zip(outputs.cpu().numpy(), frames.tolist(), strict=True)]

    return Stock(rate, encode)


def _mimi(path: str, device: str) -> tuple[int, Callable]:
    from transformers import MimiModel

    model = MimiModel.from_pretrained(path).to(device).eval()

    def forward(audio: torch.Tensor, lengths: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return model.encode(audio[:, None]).audio_codes.mT, model.get_encoded_length(lengths)

    return model.config.sampling_rate, forward


def _nanocodec(path: str, device: str) -> tuple[int, Callable]:
    from nemo.collections.tts.models import AudioCodecModel

    model = AudioCodecModel.restore_from(path, map_location=device).eval()

    def forward(audio: torch.Tensor, lengths: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        tokens, frames = model.encode(audio=audio, audio_len=lengths)
        return tokens.mT, frames

    return model.sample_rate, forward


def _emotion2vec(path: str, device: str) -> tuple[int, Callable]:
    from funasr import AutoModel

    model = AutoModel(model=path, device=device, disable_update=True, ncpu=torch.get_num_threads()).model.eval()

    def forward(audio: torch.Tensor, lengths: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        for row, length in zip(audio, lengths.tolist(), strict=True):
            row[:length] = torch.layer_norm(row[:length] / row.abs().max().clamp(min=1e-4), [length])
        padding = torch.arange(audio.shape[1], device=device) >= lengths[:, None] if len(audio) > 1 else None
        return model.extract_features(audio, padding_mask=padding)["x"].half(), (lengths - 80) // 320

    return 16_000, forward
