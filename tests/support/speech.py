"""Speech to encode, and the measure of how well two encodings agree."""

import numpy as np
import soundfile
import soxr

from support.project import ROOT

DEMO = ROOT / "recipes" / "demo"
DEMO_CLIPS = sorted(path for path in DEMO.iterdir() if path.stem.isdecimal())


def read_at(path, rate):
    """A file as a careful script would read it, with none of prebake's code."""
    channels, own_rate = soundfile.read(path, dtype="float32", always_2d=True)
    mono = channels.mean(axis=1)
    return mono if own_rate == rate else soxr.resample(mono, own_rate, rate)


def demo_speech(rate):
    """About 22 s."""
    return np.concatenate([read_at(path, rate) for path in DEMO_CLIPS])


def write_cuts(folder, rate, lengths):
    """One float WAV for each length, each starting at another place in a word."""
    folder.mkdir(exist_ok=True)
    speech = demo_speech(rate)
    loud = np.flatnonzero(np.abs(speech) > 0.15)
    for number, length in enumerate(lengths):
        start = loud[number * 997 % (len(loud) // 2)]
        soundfile.write(folder / f"{length:07d}.wav", speech[start : start + length], rate, "FLOAT")
    return sorted(folder.glob("*.wav"))


def tokens_of(row, prefix=""):
    """[K, T]."""
    return np.array(
        [value for name, value in row.items() if name.startswith((f"{prefix}layer", f"{prefix}nano_layer"))]
    )


def agreement(ours, theirs, frames=slice(None)):
    """The share of equal tokens in two lists of [K, T] arrays, whose shapes must be the same."""
    assert [each.shape for each in ours] == [each.shape for each in theirs]
    return np.concatenate([(a == b)[:, frames].ravel() for a, b in zip(ours, theirs, strict=True)]).mean()
