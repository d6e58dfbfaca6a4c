"""Long recordings of real speech, in which the time and the text of every clip are known."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from support.speech import read_at

ROOM_TONE = 1e-4  # no microphone gives digital silence


class Utterance(NamedTuple):
    path: Path
    text: str


class Spoken(NamedTuple):
    """One clip's place in a recording."""

    start: float
    end: float
    text: str
    noisy: bool


def ljspeech(shared_data):
    """29 clips of one reader, of 1.8 to 10 s."""
    folder = shared_data / "speech" / "ljspeech"
    lines = (line.split("|") for line in (folder / "metadata.csv").read_text().splitlines())
    return [Utterance(folder / "wavs" / f"{name}.wav", text) for name, _, text in lines]


def librispeech(shared_data):
    """11 clips of 5 readers. The texts are in capitals."""
    return [
        Utterance(table.with_name(f"{name}.flac"), text)
        for table in sorted((shared_data / "speech" / "librispeech").rglob("*.trans.txt"))
        for name, text in (line.split(" ", 1) for line in table.read_text().splitlines())
    ]


def with_noise(samples, snr=0.0, seed=0):
    """White noise, `snr` decibels below the clip's level."""
    level = np.sqrt(np.mean(samples**2)) * 10 ** (-snr / 20)
    return (samples + np.random.default_rng(seed).normal(0, level, len(samples))).astype(np.float32)


def join(utterances, rate=16_000, pause=1.5, noisy=(), snr=0.0):
    """The samples, and a `Spoken` for each clip. A pause comes before each and after the last.

    `noisy` has the positions of the clips that get noise.
    """
    random = np.random.default_rng(0)
    pieces, spoken, at = [], [], 0
    gap = round(pause * rate)
    for position, (path, text) in enumerate(utterances):
        clip = read_at(path, rate)
        pieces += [random.normal(0, ROOM_TONE, gap), with_noise(clip, snr, position) if position in noisy else clip]
        spoken.append(Spoken((at + gap) / rate, (at + gap + len(clip)) / rate, text, position in noisy))
        at += gap + len(clip)
    samples = np.concatenate([*pieces, random.normal(0, ROOM_TONE, gap)], dtype=np.float32)
    return samples.clip(-1, 1), spoken


def write_recording(path, utterances, rate=16_000, **options):
    """In the format that the suffix names. Takes `join`'s options, and returns its `Spoken`s."""
    samples, spoken = join(utterances, rate, **options)
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate)
    return spoken
