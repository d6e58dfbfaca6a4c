"""Files that were joined end to end. Each part has a header of its own, and libsndfile stops at the second."""

import os
import re
from collections.abc import Iterator
from typing import BinaryIO

from prebake.media.sound.headers import after_id3, peek

_SEARCHED_BYTES = 1 << 16
_LONGEST_FRAME = 2048  # of an MP3. Some encoders leave one out of their count
_BEGINS_STREAM = 2
_ID3 = re.compile(rb"ID3[\x02-\x04]\0")
_ID3_OR_FRAME = re.compile(_ID3.pattern + rb"|\xff(?=[\xe2\xe3\xf2\xf3\xfa\xfb])")
_FLAC = re.compile(rb"fLaC[\0\x80]\0\0\x22")


def part_starts(file: BinaryIO) -> list[int]:
    """Of Ogg, MP3, FLAC or WAV. A file that was not joined has one part."""
    position = file.tell()
    size, starts = file.seek(0, os.SEEK_END), [0]
    file.seek(position)
    find_next = {b"OggS": _next_ogg, b"RIFF": _next_wav, b"fLaC": _next_flac}.get(peek(file, 0, 4), _next_mp3)
    while (start := find_next(file, starts[-1], size)) and starts[-1] < start < size:
        starts.append(start)
    return starts


def _next_ogg(file: BinaryIO, position: int, size: int) -> int | None:
    """Streams that play together all begin before any of them goes on."""
    has_gone_on = False
    while len(page := peek(file, position, 27 + 255)) > 27 and page.startswith(b"OggS"):
        if page[5] & _BEGINS_STREAM and has_gone_on:
            return position
        has_gone_on = not page[5] & _BEGINS_STREAM
        position += 27 + page[26] + sum(page[27 : 27 + page[26]])
    return None


def _next_wav(file: BinaryIO, start: int, size: int) -> int | None:
    end = start + 8 + int.from_bytes(peek(file, start + 4, 4), "little")
    heads = ((place, peek(file, place, 12)) for place in (end, end + 1) if place < size)  # + 1: a pad byte
    return next((place for place, head in heads if head[:4] == b"RIFF" and head[8:] == b"WAVE"), None)


def _next_flac(file: BinaryIO, start: int, size: int) -> int | None:
    """Nothing states where one ends."""
    return next(_places(_FLAC, file, start + 1, size), None)


def _next_mp3(file: BinaryIO, start: int, size: int) -> int | None:
    """Parts that neither state their length nor have a tag are one stream, which the decoder reads to its end."""
    if not _is_frame(head := peek(file, end := after_id3(file, start), 64)):
        return None
    if (tag := _length_tag(head)) < 0 or head[tag + 7] & 3 != 3:  # the flags of its counts, of frames and of bytes
        tags = _places(_ID3, file, end, size)
        return next((place for place in tags if _is_frame(peek(file, after_id3(file, place), 4))), None)
    end += int.from_bytes(head[tag + 12 : tag + 16])
    end += 128 * (peek(file, end, 3) == b"TAG")
    if size - end > _LONGEST_FRAME and _is_frame(peek(file, end, 4)):
        return end
    for place in _places(_ID3_OR_FRAME, file, end, min(size, end + _SEARCHED_BYTES)):  # past other tags
        head = peek(file, first := after_id3(file, place), 64)
        if _is_frame(head) and (first > place or _length_tag(head) >= 0):
            return place
    return None


def _places(pattern: re.Pattern[bytes], file: BinaryIO, start: int, stop: int) -> Iterator[int]:
    for position in range(start, stop, _SEARCHED_BYTES):
        yield from (position + each.start() for each in pattern.finditer(peek(file, position, _SEARCHED_BYTES + 8)))


def _is_frame(head: bytes) -> bool:
    return len(head) >= 4 and head[0] == 0xFF and head[1] & 0xE6 == 0xE2 and head[2] < 0xF0


def _length_tag(head: bytes) -> int:
    return max(head.find(b"Xing", 0, len(head) - 12), head.find(b"Info", 0, len(head) - 12))
