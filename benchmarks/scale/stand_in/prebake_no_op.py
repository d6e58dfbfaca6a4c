"""`no_op`: a codec's or a teacher's columns, cut from a pool of random numbers, so that only prebake takes time."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from prebake.features import Audio, Column, Encoder, Feature, Spec
from prebake.media.resample import resample

CODEBOOKS = 4
TOKENS_PER_SECOND = 12.5
STATES_PER_SECOND = 50
STATE_WIDTH = 768


class Length(NamedTuple):
    seconds: float


class NoOp(Feature):
    states: bool = False  # a teacher's, in place of tokens
    rate: int | None = None  # resample to this
    pretend_seconds: float | None = None  # decode nothing, and give the output of a clip this long

    def describe(self, model):
        if self.states:
            columns = [Column("states", pa.list_(pa.list_(pa.float16(), STATE_WIDTH)), "Noise")]
        else:
            columns = [Column(f"layer_{n + 1}", pa.list_(pa.int32()), "Noise") for n in range(CODEBOOKS)]
        return Spec(columns, self.settings)

    def load(self, model, device):
        return NoOpEncoder(self)


class NoOpEncoder(Encoder):
    batch_seconds = 300.0

    def __init__(self, options):
        self.options = options
        self.random = np.random.default_rng(0)
        shape = (4096, STATE_WIDTH) if options.states else (1 << 16,)
        self.pool = self.random.integers(0, 4032, shape).astype(np.float16 if options.states else np.int32)
        if options.pretend_seconds:
            self.decode = lambda _: Length(options.pretend_seconds)

    def prepare(self, clip):
        return Audio(resample(clip, rate), rate) if (rate := self.options.rate) else clip

    def encode(self, batch):
        starts = self.random.integers(len(self.pool) // 2, size=(len(batch), CODEBOOKS)).tolist()
        return [self._row(clip.seconds, each) for clip, each in zip(batch, starts, strict=True)]

    def _row(self, seconds, starts):
        if self.options.states:
            return {"states": self.pool[starts[0] :][: round(seconds * STATES_PER_SECOND)]}
        frames = round(seconds * TOKENS_PER_SECOND)
        return {f"layer_{n + 1}": self.pool[start : start + frames] for n, start in enumerate(starts)}
