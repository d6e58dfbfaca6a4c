"""What an audio header promises. libsndfile forgives a cut-off file and only notes it in its log."""

import os
import re
from typing import BinaryIO

import soundfile

from prebake.media import containers

# The audio chunk of WAV, AIFF and AU, and the whole of RF64 and W64.
_SIZE_MISMATCH = re.compile(r"^\s*(?:data|SSND|Data Size|Riff size|riff)\s*: (\d+) \(should be (\d+)\)", re.M)
_SPHERE_LENGTH = re.compile(rb"sample_count -i (\d+)")


def has_cut_container(file: BinaryIO) -> bool:
    """For the formats of which libsndfile says nothing, or that it leaves to FFmpeg when they are cut."""
    head, end = peek(file, 0, 12), file.seek(0, os.SEEK_END)
    position = 8
    while head.startswith(b"caff") and position < end:
        chunk = peek(file, position, 12)
        size = int.from_bytes(chunk[4:], signed=True)
        if chunk[:4] == b"data" or size < 0:  # a size of -1 runs to the end
            return position + 12 + size > end
        position += 12 + size
    return (head.startswith(b"OggS") or head[8:] == b"AVI ") and containers.is_cut_off(file)


def is_cut_off(sound: soundfile.SoundFile, file: BinaryIO) -> bool:
    if sound.format == "NIST":
        stated = _SPHERE_LENGTH.search(peek(file, 0, 1024))
        return bool(stated and int(stated[1]) > sound.frames)
    return any(
        int(stated) > int(actual) + 1 and not _is_placeholder(int(stated))  # + 1: a missing pad byte
        for stated, actual in _SIZE_MISMATCH.findall(sound.extra_info)
    )


def _is_placeholder(size: int) -> bool:
    """A program that writes to a pipe cannot go back, so it states a size at a signed or unsigned limit."""
    return any(limit - 0x2000 <= size <= limit + 0x100 for limit in (0x7F000000, 1 << 31, 1 << 32, 1 << 63))


def mp3_states_its_length(file: BinaryIO) -> bool:
    head = peek(file, after_id3(file, 0), 64)
    return b"Xing" in head or b"Info" in head


def has_foreign_tag(file: BinaryIO) -> bool:
    """An MP3's tag, before something else."""
    return (start := after_id3(file, 0)) > 0 and peek(file, start, 1) != b"\xff"


def after_id3(file: BinaryIO, start: int) -> int:
    while (head := peek(file, start, 10)).startswith(b"ID3"):
        start += 10 + sum(byte << shift for byte, shift in zip(head[6:10], (21, 14, 7, 0), strict=False))
    return start


def peek(file: BinaryIO, start: int, size: int) -> bytes:
    """libsndfile may have the file open, and expects it to stay where it was."""
    position = file.tell()
    file.seek(start)
    data = file.read(size)
    file.seek(position)
    return data
