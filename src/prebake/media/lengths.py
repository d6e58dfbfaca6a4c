"""About how long a video plays, by its header. No decoder runs, because download has no defence against one."""

import os
import struct
from contextlib import suppress
from typing import BinaryIO

from prebake.media.image import is_image
from prebake.media.payload import Seconds
from prebake.media.timeline import MAX_VIDEO_SECONDS

_HEAD_BYTES = 8192
_MOST_BOXES = 64
_USUAL_BYTES_PER_SECOND = 250_000  # 2 Mbit/s


def estimate_video_seconds(file: BinaryIO) -> Seconds:
    """0 for an image, and only for an image. Good for planning, never for results."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    head = file.read(_HEAD_BYTES)
    if is_image(head):
        return 0
    seconds = 0.0
    with suppress(struct.error, ValueError, ZeroDivisionError, KeyError, IndexError):
        if head.startswith(b"RIFF"):
            microseconds, frames = struct.unpack_from("<I12xI", head, head.index(b"avih") + 8)
            seconds = frames * microseconds / 1e6
        else:
            seconds = _matroska(head) if head.startswith(b"\x1aE\xdf\xa3") else _mp4(file, size)
    return seconds if 0 < seconds <= MAX_VIDEO_SECONDS else min((size + 1) / _USUAL_BYTES_PER_SECOND, MAX_VIDEO_SECONDS)


def _matroska(head: bytes) -> Seconds:
    scale = head.index(b"\x2a\xd7\xb1") + 4
    nanoseconds = int.from_bytes(head[scale : scale + (head[scale - 1] & 0x7F)])
    duration = head.index(b"\x44\x89", scale) + 3
    ticks: float = struct.unpack_from({0x84: ">f", 0x88: ">d"}[head[duration - 1]], head, duration)[0]
    return ticks * nanoseconds / 1e9


def _mp4(file: BinaryIO, size: int) -> Seconds:
    position = 0
    for _ in range(_MOST_BOXES):
        file.seek(min(position, size))
        length, kind, long_length = struct.unpack_from(">I4sQ", box := file.read(40))
        if kind == b"mvhd":
            scale, ticks = struct.unpack_from(">IQ", box, 28) if box[8] else struct.unpack_from(">II", box, 20)
            return float(ticks / scale)
        position += 8 if kind == b"moov" else long_length if length == 1 else length
    return 0
