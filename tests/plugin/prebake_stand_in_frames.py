"""Features with a teacher's and a codec's columns and no model: their numbers are the clip's own samples."""

import numpy as np
import pyarrow as pa

from prebake.features.base import Column, Feature, Spec
from prebake.media.audio import decode_audio

LABELS = ["calm", "cross", "glad"]
CODEBOOKS = 11  # so that layer_10 comes after layer_9, not before layer_2


class PlainStates(Feature):
    code_version = 1

    width: int = 8
    head: bool = True

    def describe(self, model):
        widths = {"states": self.width} | ({"probs": len(LABELS), "inten": 1} if self.head else {})
        columns = [Column(name, pa.list_(pa.list_(pa.float16(), width)), name) for name, width in widths.items()]
        return Spec(family="base", modules=(), columns=columns, settings=widths, facts={"labels": LABELS})

    def load(self, model, device):
        widths = self.describe(model).settings
        return Encoder(
            lambda samples: {
                name: np.resize(samples, (len(samples) // 320, width)).astype(np.float16)
                for name, width in widths.items()
            }
        )


class PlainCodes(Feature):
    code_version = 1

    def describe(self, model):
        layers = [Column(f"nano_layer_{n + 1}", pa.list_(pa.int32()), "Tokens") for n in range(CODEBOOKS)]
        columns = [*layers, Column("encoded_len", pa.int32(), "Frames")]
        return Spec(family="base", modules=(), columns=columns, settings={})

    def load(self, model, device):
        def encode(samples):
            codes = (np.resize(abs(samples), (CODEBOOKS, len(samples) // 1280)) * 4000).astype(np.int32)
            return {f"nano_layer_{n + 1}": layer for n, layer in enumerate(codes)} | {"encoded_len": codes.shape[1]}

        return Encoder(encode)


class Encoder:
    batch_seconds = 0.0
    prepare = staticmethod(decode_audio)

    def __init__(self, function):
        self.function = function

    def encode(self, batch):
        return [self.function(audio.samples) for audio in batch]
