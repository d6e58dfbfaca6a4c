"""A whole audio file's channels, through libsndfile or FFmpeg."""

import io
from contextlib import suppress
from typing import BinaryIO

import av
import numpy as np
import soundfile
from av.container import InputContainer
from numpy.typing import NDArray

from prebake.errors import Reject
from prebake.media.headers import is_cut_off, mp3_states_its_length
from prebake.media.payload import Seconds

MAX_VALUES = 1 << 31  # samples × channels: 6 hours in stereo at 48 kHz, and 8 GB as float32
_PROBE_BYTES = 64 << 20
_UNCOUNTED_VALUES = 1 << 24  # a stream that states no length is measured once it has given this many
NO_LENGTH = 1 << 62
# Only these of FFmpeg's demuxers: others, such as playlists, would open further files or addresses.
_CONTAINERS = {"format_whitelist": "wav,w64,aiff,au,caf,nistsphere,flac,mp3,ogg,mov,aac,asf,matroska"}

Channels = NDArray[np.float32]  # [N, C]


def read_channels(data: bytes, longest: Seconds) -> tuple[Channels, int]:
    # soundfile first: FFmpeg silently misreads some big-endian WAVs.
    return _read_with_soundfile(data, longest) or _read_with_ffmpeg(data, longest)


def seconds_by_ffmpeg(file: BinaryIO) -> Seconds:
    file.seek(0)
    try:  # from memory, where a damaged file cannot make a seek fail as if the disk had
        with _open_with_ffmpeg(file.read(_PROBE_BYTES)) as opened:
            return (opened.duration or 0) / av.time_base
    except (av.FFmpegError, ValueError):
        return 0


def _open_with_ffmpeg(data: bytes) -> InputContainer:
    return av.open(io.BytesIO(data), "r", container_options=_CONTAINERS, metadata_errors="ignore")


def _read_with_soundfile(data: bytes, longest: Seconds) -> tuple[Channels, int] | None:
    """The channels and their rate, or None to let FFmpeg try."""
    try:
        sound = soundfile.SoundFile(io.BytesIO(data))
    except soundfile.LibsndfileError:
        return None
    with sound:
        if is_cut_off(sound, data):
            raise Reject("truncated", "the file is shorter than its header says")
        if not 0 < sound.frames < NO_LENGTH:  # written as a stream, so the header has no length
            return None
        check_size(sound.frames, sound.channels, sound.samplerate, longest)
        try:
            channels = sound.read(dtype="float32", always_2d=True)
        except soundfile.LibsndfileError as error:
            raise Reject("truncated", f"the audio breaks off before its end: {error.error_string}") from None
        if sound.format == "MP3" and not mp3_states_its_length(data):
            # libsndfile guessed the length from the first frame's bit rate, and reads no further.
            return (channels, sound.samplerate) if len(channels) < sound.frames else None
        _check_whole(len(channels) / sound.samplerate, sound.frames / sound.samplerate, slack=0.03)
        return channels, sound.samplerate


def _read_with_ffmpeg(data: bytes, longest: Seconds) -> tuple[Channels, int]:
    blocks: list[Channels] = []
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
                    check_size(frames, width, rate, longest)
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
            check_size(int(ticks * tick * rate), channels, rate, longest)


def check_size(frames: int, channels: int, rate: int, longest: Seconds) -> None:
    if frames > longest * rate:
        raise Reject("too_long", f"over {longest / 3600:g} hours")
    if frames * channels > MAX_VALUES:
        raise Reject("too_long", f"over {MAX_VALUES:,} samples in all channels")


def _check_whole(decoded: Seconds, stated: Seconds, slack: Seconds) -> None:
    """`slack` allows for the padding that lossy encoders count and decoders drop."""
    if decoded < stated - slack:
        raise Reject("truncated", f"the header says {stated:.2f} s, and the file holds {decoded:.2f} s")
