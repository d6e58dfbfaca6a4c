"""What every layout's files come down to."""

from collections.abc import Iterator
from typing import NamedTuple

from prebake.errors import Reject
from prebake.media.resize import Pixels
from prebake.media.views.cameras import Floats


class Photo(NamedTuple):
    pixels: Pixels
    intrinsics: Floats  # [4], in those pixels


class Shots(NamedTuple):
    poses: Floats  # [F, 4, 4]
    shots: Iterator[Photo]  # as many of the first as were asked for; running it out checks the rest


def check_count(frames: int, others: int, what: str) -> None:
    if frames != others:
        raise Reject("count_mismatch", f"there are {frames:,} frames and {others:,} {what}")
