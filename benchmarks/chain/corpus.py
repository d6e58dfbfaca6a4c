"""Recordings of real speech: whole utterances with pauses between them, and noise on every fifth."""

from itertools import cycle
from pathlib import Path

import numpy as np
import soundfile
from benchmarks.models.corpus import RATE, read_at

PAUSES = (0.8, 2.0)
NOISY_EVERY = 5
NOISE_LEVEL = 0.3  # of the speech's: about 10 dB below it
ROOM_TONE = 1e-4  # it also makes an utterance new each time round, so that no cache can answer for it


def write_recordings(folder: Path, sources: list[Path], count: int, seconds: float) -> float:
    """Each ends with the utterance that takes it past `seconds`. Return their length in all."""
    paths = sorted(path for source in sources for path in source.rglob("*") if path.suffix in (".wav", ".flac"))
    if not paths:
        raise SystemExit(f"There are no WAV or FLAC files in {sources[0]}. Give --speech a folder of speech.")
    random, total = np.random.default_rng(0), 0
    utterances = enumerate(cycle(random.permutation(paths)), 1)
    folder.mkdir()
    for number in range(count):
        pieces: list[np.ndarray] = []
        while sum(map(len, pieces)) < seconds * RATE:
            position, path = next(utterances)
            clip = read_at(path, RATE)
            noise = 0 if position % NOISY_EVERY else random.normal(0, NOISE_LEVEL * clip.std(), len(clip))
            pieces += [clip + noise, np.zeros(round(random.uniform(*PAUSES) * RATE))]
        samples = np.concatenate(pieces)
        samples += random.normal(0, ROOM_TONE, len(samples))
        soundfile.write(folder / f"{number:03d}.wav", samples.clip(-1, 1), RATE, "PCM_16")
        total += len(samples)
    return total / RATE
