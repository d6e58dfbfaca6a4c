"""A payload's sound: all of its file, or the very samples that its span has in a whole decode."""

from collections.abc import Iterator
from contextlib import contextmanager

from prebake.errors import Reject
from prebake.media.payload import Payload, Span
from prebake.media.sound.cursor import Cursor
from prebake.media.sound.opening import open_part, open_track
from prebake.media.sound.track import BLOCK_VALUES, NO_LIMIT, Channels, Limit, Track

SPAN_SLACK = 0.1  # seconds; manifests round their times
_BLOCKS_AT_ONCE = 4  # most spans take one turn at the cursor
_ENDLESS = 1 << 62


@contextmanager
def open_sound(payload: Payload, limit: Limit) -> Iterator[Track]:
    if payload.span is None:
        with open_track(payload, limit) as track:
            yield track
    else:
        with payload.open():  # the cursor's file stays open, so only this would notice that it has changed
            cursor: Cursor = payload.decoded.get(lambda: Cursor(payload))
            yield Track(cursor.rate, cursor.channels, 0, _span(payload, payload.span, cursor, limit))


def _span(payload: Payload, span: Span, cursor: Cursor, limit: Limit) -> Iterator[Channels]:
    start = position = round(span.offset * cursor.rate)
    stop = _ENDLESS if span.duration is None else start + round(span.duration * cursor.rate)
    if cursor.seeks:  # so it has one part
        with open_part(payload, NO_LIMIT) as track:
            _check_reach(start, stop, track.frames, track.rate)
            end = min(stop, track.frames)
            limit.check(end - start, track.channels, track.rate)
            for block in track.between(start, end) if track.between else ():
                position += len(block)
                yield block
        if position == end:
            return
    while True:
        wanted = max(min(stop - position, _BLOCKS_AT_ONCE * BLOCK_VALUES // cursor.channels), 1)
        block = cursor.read(position, position + wanted)
        if ended := len(block) < wanted:
            _check_reach(start, stop, cursor.frames or 0, cursor.rate)
        block = block[: stop - position]
        position += len(block)
        limit.check(position - start, cursor.channels, cursor.rate)
        if len(block):
            yield block
        if ended or position == stop:
            return


def _check_reach(start: int, stop: int, frames: int, rate: int) -> None:
    if start >= frames or frames + SPAN_SLACK * rate < stop < _ENDLESS:
        raise Reject("bad_span", f"the span runs past the end of the audio, at {frames / rate:.2f} s")
