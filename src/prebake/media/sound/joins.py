"""Files that were joined end to end. Each part has a header of its own, and libsndfile stops at the second."""

import os
import re
from typing import BinaryIO

from prebake.media.sound.headers import after_id3, peek

_SEARCHED_BYTES = 1 << 16
_LONGEST_FRAME = 2048  # of an MP3. Some encoders leave one out of their count
_BEGINS_STREAM = 2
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
    for position in range(start + 1, size, _SEARCHED_BYTES):
        if found := _FLAC.search(peek(file, position, _SEARCHED_BYTES + 7)):
            return position + found.start()
    return None


def _next_mp3(file: BinaryIO, start: int, size: int) -> int | None:
    """One that does not state its length is read to the end of the file anyway."""
    head = peek(file, first := after_id3(file, start), 64)
    if not _is_frame(head) or (tag := _length_tag(head)) < 0 or head[tag + 7] & 3 != 3:  # counts of frames and bytes
        return None
    if (end := first + int.from_bytes(head[tag + 12 : tag + 16])) >= size:
        return None
    rest = peek(file, end, _SEARCHED_BYTES)
    skipped = 128 * rest.startswith(b"TAG")
    if _is_frame(rest[skipped:]) and size - end > _LONGEST_FRAME:
        return end + skipped
    for place, byte in enumerate(rest):
        if byte == 0xFF and _is_frame(frame := rest[place : place + 64]) and _length_tag(frame) >= 0:
            return end + place
        if (
            byte == ord("I")
            and rest[place : place + 3] == b"ID3"
            and _is_frame(peek(file, after_id3(file, end + place), 4))
        ):
            return end + place
    return None


def _is_frame(head: bytes) -> bool:
    return len(head) >= 4 and head[0] == 0xFF and head[1] & 0xE6 == 0xE2 and head[2] < 0xF0


def _length_tag(head: bytes) -> int:
    return max(head.find(b"Xing", 0, len(head) - 12), head.find(b"Info", 0, len(head) - 12))
