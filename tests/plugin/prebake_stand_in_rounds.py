"""A cutter, and a kind for each input, with no model. They are for recordings of steady bursts between silences."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prebake.features import Column, Cutter, Feature, FromAudio, FromFeature, FromText, NotInFingerprint, Reject


class Bursts(Cutter):
    columns = [Column("sounding", pa.list_(pa.int8()), "For each 10 ms")]
    sample_rate = 8000

    margin: NotInFingerprint[float] = 0.0  # taken off each burst's end

    def compute(self, recording):
        samples = np.concatenate(list(recording.blocks()))
        return {"sounding": (abs(samples[: len(samples) // 80 * 80]).reshape(-1, 80).min(axis=1) > 0).astype(np.int8)}

    def spans(self, row, seconds):
        edges = np.flatnonzero(np.diff(row["sounding"], prepend=0, append=0)) / 100
        return [(start, end - self.margin) for start, end in edges.reshape(-1, 2)]


class Level(Feature):
    reads = FromAudio(untouched=True)
    columns = [Column("level", pa.float32(), "The peak")]

    def compute(self, audio):
        if (peak := round(float(abs(audio.samples).max()), 2)) > 0.95:
            raise Reject("too_loud", "it clips")
        return {"level": peak}


class Hearing(Feature):
    reads = FromAudio(untouched=True)
    columns = [
        Column("heard", pa.string(), "The peak, in words", fills_text=True),
        Column("agrees", pa.bool_(), "With the text", derive=lambda row: pc.equal(row["text"], row["heard"])),
    ]

    def compute(self, audio):
        return {"heard": f"level {abs(audio.samples).max():.1f}"}


class Letters(Feature):
    reads = FromText()
    columns = [Column("letters", pa.list_(pa.int32()), "Code points"), Column("count", pa.int32(), "Of letters")]

    def compute(self, text):
        return {"letters": np.array(list(map(ord, text)), np.int32), "count": len(text)}


class Doubled(Feature):
    columns = [Column("letters", pa.list_(pa.int32()), "Twice the earlier feature's")]

    of: str = "letters"

    @property
    def reads(self):
        return FromFeature(self.of)

    def compute(self, row):
        return {"letters": 2 * row["letters"]}
