"""Opens a file's sound. libsndfile comes first, because FFmpeg silently misreads some big-endian WAVs."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice, pairwise
from typing import BinaryIO

import soundfile

from prebake.console import count
from prebake.errors import Reject
from prebake.media.payload import Payload
from prebake.media.sound.by_ffmpeg import open_with_ffmpeg
from prebake.media.sound.headers import has_cut_container, has_foreign_tag, is_cut_off, mp3_states_its_length
from prebake.media.sound.joins import part_starts
from prebake.media.sound.track import BLOCK_VALUES, Channels, Limit, Track, check_whole

_NO_LENGTH = 1 << 62
_SEEKS_EXACTLY = ("PCM", "FLOAT", "DOUBLE", "ULAW", "ALAW")  # a lossy decoder has memory
_BLOCKS_HELD = 8


class _Forward(soundfile.SoundFile):
    """soundfile seeks after every read if it may, and that changes an MP3's next samples."""

    def seekable(self) -> bool:
        return False

    def until(self, start: int, stop: int) -> Iterator[Channels]:
        while wanted := min(stop - start, BLOCK_VALUES // self.channels):
            if len(block := self.read(wanted, dtype="float32", always_2d=True)):
                yield block
            if len(block) < wanted:
                return
            start += wanted

    def between(self, start: int, stop: int) -> Iterator[Channels]:
        with suppress(soundfile.LibsndfileError):
            self.seek(start)
            yield from self.until(start, stop)

    def whole(self) -> Iterator[Channels]:
        frames = 0
        try:
            for block in self.until(0, self.frames):
                frames += len(block)
                yield block
            if super().seekable():
                self.seek(frames)  # it fails in a FLAC that lacks its last frame
        except soundfile.LibsndfileError as error:
            raise Reject("truncated", f"the audio breaks off before its end: {error.error_string}") from None


@contextmanager
def open_track(payload: Payload, limit: Limit) -> Iterator[Track]:
    """A file past the limit is refused as soon as that shows."""
    with payload.open() as file:
        starts = part_starts(file)
    if not starts[1:]:
        with open_part(payload, limit) as track:
            yield track
        return
    with open_part(payload.part(0, starts[1]), limit) as first:
        parts = (payload.part(*ends) for ends in pairwise([*starts[1:], payload.size]))
        yield Track(first.rate, first.channels, 0, _end_to_end(first, parts, limit))


def _end_to_end(first: Track, others: Iterator[Payload], limit: Limit) -> Iterator[Channels]:
    def blocks() -> Iterator[Channels]:
        yield from first.blocks
        for part in others:
            with open_part(part, limit) as track:
                if (track.rate, track.channels) != (first.rate, first.channels):
                    forms = (f"{each.rate} Hz in {count(each.channels, 'channel')}" for each in (first, track))
                    raise Reject("mixed_parts", f"the file is joined from parts of {' and of '.join(forms)}")
                yield from track.blocks

    frames = 0
    for block in blocks():
        limit.check(frames := frames + len(block), first.channels, first.rate)
        yield block


@contextmanager
def open_part(payload: Payload, limit: Limit) -> Iterator[Track]:
    with payload.open() as file:
        if not payload.size:
            raise Reject("empty", "the file has no bytes")
        if has_cut_container(file):
            raise _cut_off()
        with _open(file) as sound:
            if sound is not None and is_cut_off(sound, file):
                raise _cut_off()
            if sound is not None and 0 < sound.frames < _NO_LENGTH:  # else it was written as a stream
                limit.check(sound.frames, sound.channels, sound.samplerate)
                track = partial(Track, sound.samplerate, sound.channels)
                if sound.subtype.startswith("MPEG") and not mp3_states_its_length(file):
                    yield track(0, _of_unknown_length(sound, payload, limit))
                else:
                    seeks = sound.subtype.startswith(_SEEKS_EXACTLY)
                    yield track(sound.frames, _of_stated_length(sound), sound.between if seeks else None)
                return
    with open_with_ffmpeg(payload, limit) as other:
        yield other


@contextmanager
def _open(file: BinaryIO) -> Iterator[_Forward | None]:
    file.seek(0)
    try:
        sound = _Forward(_as_descriptor(file))
    except soundfile.LibsndfileError:
        yield None
    else:
        with sound:
            yield sound


def _as_descriptor(file: BinaryIO) -> BinaryIO | int:
    """Of a copy, which libsndfile closes. From Python's file it takes the interpreter's lock for each read, twice in
    each frame of an MP3, and so would wait for the other decoders and for the model's thread."""
    # By a descriptor, it takes a WAV behind a tag to be whole, however it is cut.
    if isinstance(file, io.BytesIO) and hasattr(os, "memfd_create") and not has_foreign_tag(file):
        with suppress(OSError), open(os.memfd_create("sound"), "w+b") as copy:
            copy.write(file.getvalue())
            copy.seek(0)
            return os.dup(copy.fileno())
    return file


def _of_stated_length(sound: _Forward) -> Iterator[Channels]:
    frames = 0
    for block in sound.whole():
        frames += len(block)
        yield block
    check_whole(frames / sound.samplerate, sound.frames / sound.samplerate, slack=0.03)


def _of_unknown_length(sound: _Forward, payload: Payload, limit: Limit) -> Iterator[Channels]:
    """libsndfile guesses an MP3's length from its first frame, and reads no further. Only its end shows if that did."""
    blocks = sound.whole()
    held = list(islice(blocks, _BLOCKS_HELD))
    unheld = sum(map(len, blocks))
    if sum(map(len, held)) + unheld >= sound.frames:
        held.clear()
        with open_with_ffmpeg(payload, limit) as track:
            yield from track.blocks
    elif unheld:
        held.clear()
        with payload.open() as file, _Forward(file) as again:
            yield from again.whole()
    else:
        yield from held


def _cut_off() -> Reject:
    return Reject("truncated", "the file is shorter than its header says")
