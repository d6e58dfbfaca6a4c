"""Tokens back to sound, to hear what a codec keeps."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from prebake.errors import TerminalError
from prebake.features.codecs.config import CodecConfig, read_codec_config
from prebake.features.device import inference
from prebake.media.audio import Audio
from prebake.store.cache import Row
from prebake.store.run import ModelFiles


def load_decoder(model: ModelFiles) -> Callable[[Row], Audio]:
    """On the CPU. It takes a row of a release that has one codec."""
    config = read_codec_config(model)
    if config.family == "nemo":
        from prebake.features.codecs.nemo import load_nemo as load
    else:
        from prebake.features.codecs.mimi import load_mimi as load
    return partial(decode_tokens, config, load(config))


def decode_tokens(config: CodecConfig, model: Any, row: Row, seconds: float | None = None) -> Audio:
    """The row's first `seconds`, or all of it. `model` is the library's own."""
    layers = {int(found[1]): row[name] for name in row if (found := re.search(r"layer_(\d+)$", name))}
    if config.family == "nemo" and len(layers) < config.codebooks:
        raise TerminalError(f"A NeMo codec decodes from all its {config.codebooks} codebooks. Take out `codebooks:`.")
    frames = None if seconds is None else round(seconds * config.sample_rate / config.hop)
    codes = np.array([layers[number][:frames] for number in sorted(layers)], np.int64)
    tokens = torch.from_numpy(codes)[None].to(model.device)  # [1, K, T]
    with inference():
        if config.family == "nemo":
            sound, _ = model.decode(tokens=tokens, tokens_len=tokens.new_tensor([tokens.shape[2]]))
        else:
            sound = model.decode(tokens).audio_values
    return Audio(sound.flatten().float().cpu().numpy(), config.sample_rate)
