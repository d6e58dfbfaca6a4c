"""Audio of any length in, each clip's own transcript out."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
import torch

from prebake.console import count, log
from prebake.errors import Reject
from prebake.features.base import Encoder
from prebake.features.compute import Compute
from prebake.features.device import computing_in, inference, warn_if_unsuited
from prebake.features.speech.line import Line
from prebake.features.speech.pauses import halves_of, is_steady, is_voiced, windows_of
from prebake.features.speech.whisper import Whisper
from prebake.features.speech.whisper_config import RATE, WINDOW_SECONDS
from prebake.features.tuning.choice import tune
from prebake.features.tuning.patches import Outputs
from prebake.media.audio import Audio, Samples
from prebake.media.payload import Seconds
from prebake.media.resample import resample
from prebake.store.cache import Row

GPU_BATCH_SECONDS = 16 * WINDOW_SECONDS
LOWEST_PEAK = 0.01  # far below this, Whisper takes speech for silence
SHORTEST_TO_HALVE = 6 * RATE
NO_SPEECH = 0.5  # above this probability a line is taken as invented,
SURE = 0.5  # unless its confidence is this high
STOCK_PHRASE_TOKENS = 12
PROBE_TOKENS = 3
UNSPACED = {"bo", "ja", "km", "lo", "my", "th", "yue", "zh"}


@dataclass(frozen=True)
class SoundingWindows:
    sounding: list[Samples]  # those of a clip that may hold speech
    seconds: Seconds


class _Hearing:
    """One clip on its way. Its first window with speech settles its language."""

    def __init__(self, clip: SoundingWindows, language: str | None) -> None:
        self.language = language
        self.waiting: deque[tuple[tuple[int, ...], Samples]] = deque()
        self.waiting.extend(((number,), window) for number, window in enumerate(clip.sounding))
        self.lines: dict[tuple[int, ...], Line] = {}  # by place in the clip

    def take(self, most: int) -> list[tuple[tuple[int, ...], Samples]]:
        return [self.waiting.popleft() for _ in range(min(most, len(self.waiting) if self.language else 1))]

    def add(self, place: tuple[int, ...], window: Samples, line: Line) -> None:
        if _is_invented(line, window):
            return
        self.language = line.language
        if line.is_whole or len(window) < SHORTEST_TO_HALVE:
            self.lines[place] = line
        else:  # it looped, or has more tokens than the decoder has room for
            halves = enumerate(halves_of(window))
            self.waiting.extend(((*place, number), half) for number, half in halves if not is_steady(half))


class Transcriber(Encoder[SoundingWindows]):
    device: torch.device
    batch_seconds: Seconds

    def __init__(self, whisper: Whisper, language: str | None, compute: Compute) -> None:
        self._whisper, self._language = whisper, language
        self.device, self._precision = torch.device(compute.device), compute.precision
        warn_if_unsuited(self.device, self._precision)
        if compute.batch_seconds is None and self.device.type == "cuda":
            compute = compute._replace(batch_seconds=GPU_BATCH_SECONDS)
        self.batch_seconds, self.lanes = tune(whisper, self._probe, RATE, self.device, compute)
        self._at_once = max(int(self.batch_seconds // WINDOW_SECONDS), 1)  # the shortest clip fills a window too

    def prepare(self, audio: Audio) -> SoundingWindows:
        sounding = [window for window in windows_of(resample(audio, RATE)) if not is_steady(window)]
        return SoundingWindows(sounding, audio.seconds)

    def encode(self, batch: Sequence[SoundingWindows]) -> list[Row | Reject]:
        hearings = [_Hearing(clip, self._language) for clip in batch]
        try:
            while any(hearing.waiting for hearing in hearings):
                self._hear_some(hearings)
        except MemoryError:
            if self._at_once == 1:
                raise
            self._at_once //= 2  # a smaller batch would not help a long clip
            log.warning("Out of memory; Whisper now hears %s at once.", count(self._at_once, "window"))
        else:
            return [self._row(hearing) for hearing in hearings]
        return self.encode(batch)

    def _hear_some(self, hearings: list[_Hearing]) -> None:
        taken: list[tuple[_Hearing, tuple[int, ...], Samples]] = []
        for hearing in (each for each in hearings if each.waiting):
            taken += [(hearing, place, window) for place, window in hearing.take(self._at_once - len(taken))]
        with inference(), computing_in(self._precision, self.device):
            states = self._whisper.encode([_audible(window) for *_, window in taken])
            lines = self._whisper.decode(states, [hearing.language for hearing, *_ in taken])
        for (hearing, place, window), line in zip(taken, lines, strict=True):
            hearing.add(place, window, line)

    def _row(self, hearing: _Hearing) -> Row | Reject:
        lines = [line for _, line in sorted(hearing.lines.items())]
        if not all(math.isfinite(sum(line.scores)) for line in lines):
            return Reject("non_finite", "the model overflowed on this audio")
        heard = ("" if hearing.language in UNSPACED else " ").join(filter(None, map(self._whisper.text_of, lines)))
        if not any(map(str.isalnum, heard)):
            return {"heard": "", "heard_language": "", "heard_confidence": 0.0}
        is_whole = all(line.is_whole for line in lines)
        confidence = _confidence(lines) if is_whole else 0.0
        return {"heard": heard, "heard_language": hearing.language, "heard_confidence": confidence}

    def _probe(self, clips: Sequence[Samples]) -> list[Outputs]:
        states = self._whisper.encode(clips)
        lines = self._whisper.decode(states, [self._language] * len(clips), PROBE_TOKENS)
        return [
            (each, torch.tensor(line.tokens), torch.tensor([line.no_speech, *line.scores]))
            for each, line in zip(states, lines, strict=True)
        ]


def _is_invented(line: Line, window: Samples) -> bool:
    if line.no_speech > NO_SPEECH and (not line.is_whole or _confidence([line]) < SURE):
        return True
    # large-v3-turbo gives room noise a no-speech of 1e-10, and a sure "Thank you." A longer line may be whispered.
    return len(line.tokens) <= STOCK_PHRASE_TOKENS and not is_voiced(window)


def _audible(window: Samples) -> Samples:
    peak = np.abs(window).max()
    return window if peak >= LOWEST_PEAK else window / peak * np.float32(LOWEST_PEAK)


def _confidence(lines: list[Line]) -> float:
    return math.exp(fmean(score for line in lines for score in line.scores))
