"""Real speech, cut to lengths that never repeat: a kernel that is compiled for each shape gets no second use."""

from pathlib import Path

import numpy as np
import soundfile
import soxr

RATE = 22_050
POOL_SECONDS = 600


def read_at(path: Path, rate: int) -> np.ndarray:
    channels, own_rate = soundfile.read(path, dtype="float32", always_2d=True)
    return resampled(channels.mean(axis=1), own_rate, rate)


def resampled(samples: np.ndarray, own_rate: int, rate: int) -> np.ndarray:
    return samples if own_rate == rate else soxr.resample(samples, own_rate, rate)


def read_speech(folder: Path) -> np.ndarray:
    pool: list[np.ndarray] = []
    for path in sorted(path for path in folder.rglob("*") if path.suffix in (".wav", ".flac")):
        if sum(map(len, pool)) < POOL_SECONDS * RATE:
            pool.append(read_at(path, RATE))
    if not pool:
        raise SystemExit(f"{folder} holds no WAV or FLAC files. Give --speech a folder of speech.")
    return np.concatenate(pool)


def write_clips(folder: Path, speech: np.ndarray, count: int, shortest: float, longest: float) -> float:
    """Return their seconds. Fewer clips are the first of more."""
    folder.mkdir(parents=True)
    random = np.random.default_rng(0)
    lengths = random.permutation(np.arange(round(shortest * RATE), round(longest * RATE) + 1))[:count]
    for number, length in enumerate(lengths):
        clip = np.resize(np.roll(speech, -random.integers(len(speech))), length)
        soundfile.write(folder / f"{number:06d}.wav", clip, RATE, "PCM_16")
    return lengths.sum() / RATE
