"""A seeded NanoCodec that suits the demo's speech, and what NeMo gives for one clip."""

import torch

from prebake.doctor.seeded.nano import RATE, nano_codec
from support.speech import demo_speech


def seeded_codec(**encoder):
    return nano_codec(demo_speech(RATE), **encoder)


@torch.inference_mode()
def library_tokens(model, samples):
    """[K, T], by the library's plain path."""
    tokens, _ = model.encode(audio=torch.from_numpy(samples)[None], audio_len=torch.tensor([len(samples)]))
    return tokens[0].numpy()
