"""A recipe's `audio:`: what is done to a clip before a codec or a teacher hears it."""

from typing import Any

import numpy as np
from pydantic import Field

from prebake.errors import Reject
from prebake.media.audio import Audio, held_whole
from prebake.media.loudness import SILENCE, loudness_of
from prebake.media.resample import resample
from prebake.options import Options

FRAME_SECONDS = 0.02
QUIET_DB = 40  # below the loudest frame
SILENT_DB = 80  # below full scale; the dither of 16 bits is quieter
MARGIN_SECONDS = 0.05  # kept on both sides, for a soft first or last sound
CEILING = 10 ** (-1 / 20)
_MODEL_RATES = (8000, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000)
_MOST_OVERSHOOT = 3  # no resampler raises a peak by this factor


class Treatment(Options):
    loudness: float | None = Field(default=None, ge=-70, le=0)  # in LUFS
    trim: bool = False

    @property
    def settings(self) -> dict[str, Any]:
        """For fingerprints. Empty if the clip stays as it is."""
        return self.model_dump(exclude_defaults=True)

    def apply(self, audio: Audio) -> Audio:
        with held_whole(lambda: len(audio.samples)):
            kept = _trimmed(audio) if self.trim else audio
            return kept if self.loudness is None else _levelled(kept, self.loudness)


UNTREATED = Treatment()


def _trimmed(audio: Audio) -> Audio:
    hop, margin = max(round(FRAME_SECONDS * audio.rate), 1), round(MARGIN_SECONDS * audio.rate)
    frames = np.pad(audio.samples, (0, -len(audio.samples) % hop), "edge").reshape(-1, hop)
    levels = frames.std(axis=1)  # a constant offset is no sound
    if levels.max() < 10 ** (-SILENT_DB / 20):
        raise Reject("silent", "the clip is silence from end to end, so `trim` leaves nothing")
    first, last = np.flatnonzero(levels >= levels.max() * 10 ** (-QUIET_DB / 20))[[0, -1]]
    return Audio(audio.samples[max(first * hop - margin, 0) : (last + 1) * hop + margin].copy(), audio.rate)


def _levelled(audio: Audio, target: float) -> Audio:
    if (loudness := loudness_of(audio)) <= SILENCE:
        return audio
    gain = 10 ** ((target - loudness) / 20)
    if gain * (peak := _peak(audio, audio.rate)) * _MOST_OVERSHOOT > CEILING:
        # Resampling follows, and its filter rings. One gain serves every rate, so that all features hear one clip.
        gain = min(gain, CEILING / max(peak, *(_peak(audio, rate) for rate in _MODEL_RATES)))
    return Audio(audio.samples * np.float32(gain), audio.rate)


def _peak(audio: Audio, rate: int) -> float:
    return float(np.abs(resample(audio, rate)).max(initial=0))
