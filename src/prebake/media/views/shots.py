"""What every layout's files come down to."""

from collections.abc import Iterator
from typing import NamedTuple

from prebake.errors import Reject, TerminalError
from prebake.media.payload import Payload
from prebake.media.resize import Pixels
from prebake.media.views.cameras import MAX_CAMERA_BYTES, Floats
from prebake.text import decode_text


class Shot(NamedTuple):
    pixels: Pixels
    intrinsics: Floats  # [4], in those pixels


class Shots(NamedTuple):
    poses: Floats  # [F, 4, 4]
    shots: Iterator[Shot]  # as many of the first as were asked for; running it out checks the rest


def read_whole(payload: Payload, what: str, most: int = MAX_CAMERA_BYTES) -> bytes:
    if payload.size > most:
        raise Reject("too_large", f"{what} is over {most >> 20} MB")
    with payload.open() as file:
        return file.read()


def camera_text(data: bytes) -> str:
    try:
        return decode_text(data, "")
    except TerminalError:
        raise Reject("bad_camera", "the camera file is not text in a known encoding") from None


def check_count(frames: int, others: int, what: str) -> None:
    if frames != others:
        raise Reject("count_mismatch", f"there are {frames:,} frames and {others:,} {what}")
