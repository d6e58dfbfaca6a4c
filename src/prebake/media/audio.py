"""Bytes to mono samples, or a reject that says why not."""

import io
import math
import os
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import BinaryIO

import numpy as np
import soundfile
from numpy.typing import NDArray

from prebake.errors import Reject
from prebake.media.audio_readers import NO_LENGTH, check_size, read_channels, seconds_by_ffmpeg
from prebake.media.headers import has_cut_container, is_cut_off
from prebake.media.payload import Payload, Seconds, Span

AUDIO_SUFFIXES = frozenset(
    {".wav", ".wave", ".rf64", ".w64", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".m4a", ".aac"}
    | {".aif", ".aiff", ".aifc", ".au", ".caf", ".sph", ".wma"}
)
MAX_SECONDS = 6 * 3600
MAX_PEAK = 1000.0  # full scale is 1; past this, the file holds integers saved as floats, or garbage
CANCELLED_BELOW = 0.1  # the average's level, as a share of its channels'
SPAN_SLACK = 0.1  # seconds; manifests round their times

Samples = NDArray[np.float32]


@dataclass(frozen=True)
class Audio:
    samples: Samples  # [N], mono
    rate: int

    @property
    def seconds(self) -> Seconds:
        return len(self.samples) / self.rate


def decode_audio(payload: Payload) -> Audio:
    if payload.extent:
        payload = _from_disk(payload)
    if not payload.data:
        raise Reject("empty", "the file has no bytes")
    if has_cut_container(payload.data):
        raise Reject("truncated", "the file is shorter than its header says")
    channels, rate = _read_span(payload, payload.span) if payload.span else read_channels(payload.data, MAX_SECONDS)
    if not len(channels):
        raise Reject("empty", "the file has a header and no samples")
    peak = np.maximum(channels.max(), -channels.min())
    if not np.isfinite(peak):
        raise Reject("non_finite", "the audio holds NaN or infinite samples")
    if peak > MAX_PEAK:
        raise Reject("out_of_range", f"samples reach {peak:.3g}, and full scale is 1")
    return Audio(_to_mono(channels), rate)


def estimate_seconds(file: BinaryIO) -> Seconds:
    """The length by the header, or else by the size. Good for planning, never for results."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    try:
        with soundfile.SoundFile(file) as sound:
            seconds: Seconds = sound.frames / sound.samplerate
    except soundfile.LibsndfileError:
        seconds = seconds_by_ffmpeg(file)
    return seconds if 0 < seconds <= MAX_SECONDS else min(size / 16_000, MAX_SECONDS)  # 128 kbit/s


def _from_disk(payload: Payload) -> Payload:
    """The header comes first, so that a file past the limits is never held."""
    with payload.open() as file:
        with suppress(soundfile.LibsndfileError), soundfile.SoundFile(file) as sound:
            if not payload.span and sound.frames < NO_LENGTH:
                check_size(sound.frames, sound.channels, sound.samplerate, MAX_SECONDS)
        file.seek(0)
        return replace(payload, data=file.read(payload.size), extent=None)


def _read_span(payload: Payload, span: Span) -> tuple[Samples, int]:
    """Seek where that is exact. A lossy decoder has memory, so such a file is decoded whole, once."""
    with suppress(soundfile.LibsndfileError), soundfile.SoundFile(io.BytesIO(payload.data)) as sound:
        exact = sound.subtype.startswith(("PCM", "FLOAT", "DOUBLE", "ULAW", "ALAW"))
        if exact and 0 < sound.frames < NO_LENGTH and not is_cut_off(sound, payload.data):
            start, stop = _bounds(span, sound.frames, sound.samplerate, sound.channels)
            sound.seek(start)
            if len(channels := sound.read(stop - start, dtype="float32", always_2d=True)) == stop - start:
                return channels, sound.samplerate
    whole, rate = payload.decoded.get(lambda: read_channels(payload.data, math.inf))
    start, stop = _bounds(span, len(whole), rate, whole.shape[1])
    return whole[start:stop].copy(), rate


def _bounds(span: Span, frames: int, rate: int, channels: int) -> tuple[int, int]:
    start = round(span.offset * rate)
    stop = frames if span.duration is None else start + round(span.duration * rate)
    if start >= frames or stop > frames + SPAN_SLACK * rate:
        raise Reject("bad_span", f"the span runs past the end of the audio, at {frames / rate:.2f} s")
    check_size(stop - start, channels, rate, MAX_SECONDS)
    return start, min(stop, frames)


def _to_mono(channels: Samples) -> Samples:
    if channels.shape[1] == 1:
        return channels[:, 0]
    mono: Samples = channels.mean(axis=1, dtype=np.float32)
    level = np.sqrt(np.vdot(channels, channels) / channels.size)
    if level > 1e-4 and np.sqrt(np.vdot(mono, mono) / mono.size) < CANCELLED_BELOW * level:
        raise Reject("channels_cancel", "the channels are in opposite phase, so their average is nearly silent")
    return mono
