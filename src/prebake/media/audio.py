"""Bytes to mono samples, or a reject that says why not."""

import io
import math
import os
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import BinaryIO

import av
import numpy as np
import soundfile
from av.container import InputContainer
from numpy.typing import NDArray

from prebake.errors import Reject
from prebake.media.headers import has_cut_container, is_cut_off, mp3_states_its_length
from prebake.media.payload import Payload, Seconds, Span

AUDIO_SUFFIXES = frozenset(
    {".wav", ".wave", ".rf64", ".w64", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".m4a", ".aac"}
    | {".aif", ".aiff", ".aifc", ".au", ".caf", ".sph", ".wma"}
)
MAX_SECONDS = 6 * 3600
MAX_VALUES = 1 << 31  # samples × channels: those hours in stereo at 48 kHz, and 8 GB as float32
MAX_PEAK = 1000.0  # full scale is 1; past this, the file holds integers saved as floats, or garbage
CANCELLED_BELOW = 0.1  # the average's level, as a share of its channels'
SPAN_SLACK = 0.1  # seconds; manifests round their times
_PROBE_BYTES = 64 << 20
_UNCOUNTED_VALUES = 1 << 24  # a stream that states no length is measured once it has given this many
_NO_LENGTH = 1 << 62
# Only these of FFmpeg's demuxers: others, such as playlists, would open further files or addresses.
_CONTAINERS = {"format_whitelist": "wav,w64,aiff,au,caf,nistsphere,flac,mp3,ogg,mov,aac,asf,matroska"}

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
    channels, rate = _read_span(payload, payload.span) if payload.span else _read(payload.data, MAX_SECONDS)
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
        seconds = _seconds_by_ffmpeg(file)
    return seconds if 0 < seconds <= MAX_SECONDS else min(size / 16_000, MAX_SECONDS)  # 128 kbit/s


def _seconds_by_ffmpeg(file: BinaryIO) -> Seconds:
    file.seek(0)
    try:  # from memory, where a damaged file cannot make a seek fail as if the disk had
        with _open_with_ffmpeg(file.read(_PROBE_BYTES)) as opened:
            return (opened.duration or 0) / av.time_base
    except (av.FFmpegError, ValueError):
        return 0


def _open_with_ffmpeg(data: bytes) -> InputContainer:
    return av.open(io.BytesIO(data), "r", container_options=_CONTAINERS, metadata_errors="ignore")


def _from_disk(payload: Payload) -> Payload:
    """The header comes first, so that a file past the limits is never held."""
    with payload.open() as file:
        with suppress(soundfile.LibsndfileError), soundfile.SoundFile(file) as sound:
            if not payload.span and sound.frames < _NO_LENGTH:
                _check_size(sound.frames, sound.channels, sound.samplerate, MAX_SECONDS)
        file.seek(0)
        return replace(payload, data=file.read(payload.size), extent=None)


def _read(data: bytes, longest: Seconds) -> tuple[Samples, int]:
    # soundfile first: FFmpeg silently misreads some big-endian WAVs.
    return _read_with_soundfile(data, longest) or _read_with_ffmpeg(data, longest)


def _read_span(payload: Payload, span: Span) -> tuple[Samples, int]:
    """Seek where that is exact. A lossy decoder has memory, so such a file is decoded whole, once."""
    with suppress(soundfile.LibsndfileError), soundfile.SoundFile(io.BytesIO(payload.data)) as sound:
        exact = sound.subtype.startswith(("PCM", "FLOAT", "DOUBLE", "ULAW", "ALAW"))
        if exact and 0 < sound.frames < _NO_LENGTH and not is_cut_off(sound, payload.data):
            start, stop = _bounds(span, sound.frames, sound.samplerate, sound.channels)
            sound.seek(start)
            if len(channels := sound.read(stop - start, dtype="float32", always_2d=True)) == stop - start:
                return channels, sound.samplerate
    whole, rate = payload.decoded.get(lambda: _read(payload.data, math.inf))
    start, stop = _bounds(span, len(whole), rate, whole.shape[1])
    return whole[start:stop].copy(), rate


def _bounds(span: Span, frames: int, rate: int, channels: int) -> tuple[int, int]:
    start = round(span.offset * rate)
    stop = frames if span.duration is None else start + round(span.duration * rate)
    if start >= frames or stop > frames + SPAN_SLACK * rate:
        raise Reject("bad_span", f"the span runs past the end of the audio, at {frames / rate:.2f} s")
    _check_size(stop - start, channels, rate, MAX_SECONDS)
    return start, min(stop, frames)


def _read_with_soundfile(data: bytes, longest: Seconds) -> tuple[Samples, int] | None:
    """[N, C] samples and their rate, or None to let FFmpeg try."""
    try:
        sound = soundfile.SoundFile(io.BytesIO(data))
    except soundfile.LibsndfileError:
        return None
    with sound:
        if is_cut_off(sound, data):
            raise Reject("truncated", "the file is shorter than its header says")
        if not 0 < sound.frames < _NO_LENGTH:  # written as a stream, so the header has no length
            return None
        _check_size(sound.frames, sound.channels, sound.samplerate, longest)
        try:
            channels = sound.read(dtype="float32", always_2d=True)
        except soundfile.LibsndfileError as error:
            raise Reject("truncated", f"the audio breaks off before its end: {error.error_string}") from None
        if sound.format == "MP3" and not mp3_states_its_length(data):
            # libsndfile guessed the length from the first frame's bit rate, and reads no further.
            return (channels, sound.samplerate) if len(channels) < sound.frames else None
        _check_whole(len(channels) / sound.samplerate, sound.frames / sound.samplerate, slack=0.03)
        return channels, sound.samplerate


def _read_with_ffmpeg(data: bytes, longest: Seconds) -> tuple[Samples, int]:
    blocks: list[Samples] = []
    frames = 0
    try:
        with _open_with_ffmpeg(data) as file:
            if not file.streams.audio:
                raise Reject("not_audio", "the file has no audio stream")
            stream = file.streams.audio[0]
            to_float = av.AudioResampler(format="flt")
            for frame in file.decode(stream):
                for block in to_float.resample(frame):
                    rate, width = block.sample_rate, block.layout.nb_channels
                    if frames * width < _UNCOUNTED_VALUES <= (frames + block.samples) * width:
                        _check_packets(data, width, rate, longest)
                    frames += block.samples
                    _check_size(frames, width, rate, longest)
                    blocks.append(block.to_ndarray().reshape(-1, width).astype(np.float32, copy=False))
            # Only MP4 states a length; for the others FFmpeg estimates one.
            if "mp4" in file.format.name and stream.duration and stream.time_base:
                stated = float(stream.duration * stream.time_base)
                _check_whole(frames / rate if blocks else 0, stated, slack=0.15)
    except MemoryError:
        raise
    except (av.FFmpegError, ValueError):
        if blocks:
            raise Reject("truncated", f"the audio breaks off after {frames / rate:.2f} s") from None
        raise Reject("not_audio", "neither libsndfile nor FFmpeg can read the file as audio") from None
    return (np.concatenate(blocks), rate) if blocks else (np.empty((0, 1), np.float32), 1)


def _check_packets(data: bytes, channels: int, rate: int, longest: Seconds) -> None:
    """Silence packs so well that a small file could fill the memory before the decoder reached the limit."""
    ticks = 0
    with suppress(av.FFmpegError), _open_with_ffmpeg(data) as file:
        tick = float((stream := file.streams.audio[0]).time_base or 0)
        for packet in file.demux(stream):
            ticks += packet.duration or 0
            _check_size(int(ticks * tick * rate), channels, rate, longest)


def _check_size(frames: int, channels: int, rate: int, longest: Seconds) -> None:
    if frames > longest * rate or frames * channels > MAX_VALUES:
        raise Reject("too_long", f"over {MAX_SECONDS // 3600} hours, or {MAX_VALUES:,} samples in all channels")


def _check_whole(decoded: Seconds, stated: Seconds, slack: Seconds) -> None:
    """`slack` allows for the padding that lossy encoders count and decoders drop."""
    if decoded < stated - slack:
        raise Reject("truncated", f"the header says {stated:.2f} s, and the file holds {decoded:.2f} s")


def _to_mono(channels: Samples) -> Samples:
    if channels.shape[1] == 1:
        return channels[:, 0]
    mono: Samples = channels.mean(axis=1, dtype=np.float32)
    level = np.sqrt(np.vdot(channels, channels) / channels.size)
    if level > 1e-4 and np.sqrt(np.vdot(mono, mono) / mono.size) < CANCELLED_BELOW * level:
        raise Reject("channels_cancel", "the channels are in opposite phase, so their average is nearly silent")
    return mono
