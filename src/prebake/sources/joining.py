"""With `cut`, a recording's cues are joined up to its lengths, and no cutter listens to that recording."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby

from prebake.features import Cutter
from prebake.media.payload import Seconds, Span
from prebake.sources.reading import Reading
from prebake.sources.rows import ListedRow

LONGEST_PAUSE = 2.0  # seconds, within a sample, for a cutter that has no `join_seconds`

Piece = tuple[Seconds, Seconds, ListedRow]  # a cue, with its start and end


def lengths_of(cutter: Cutter) -> tuple[Seconds, Seconds, Seconds]:
    """The shortest sample, the longest, and the longest pause within one."""
    longest = getattr(cutter, "max_seconds", None) or getattr(cutter, "seconds", None) or math.inf
    return getattr(cutter, "min_seconds", None) or 0, longest, getattr(cutter, "join_seconds", LONGEST_PAUSE)


def joined(rows: Iterable[ListedRow], cutter: Cutter, reading: Reading, skipped: Counter[str]) -> Iterator[ListedRow]:
    """A cue's text cannot be divided, so one that no joining brings within the lengths is skipped."""
    shortest, longest, pause = lengths_of(cutter)
    for (_, are_cues), own in groupby(rows, lambda row: (row.name, row.is_cue)):
        if not are_cues:
            yield from own
            continue
        cues = list(own)
        yield from (row for row in cues if not row.span)
        pieces = [(span.offset, span.offset + (span.duration or 0), row) for row in cues if (span := row.span)]
        for turn in _turns(sorted(pieces, key=lambda piece: piece[:2]), pause):
            for group in _groups(turn, shortest, longest):
                row = _as_one(group)
                if shortest <= (seconds := _length(group)) <= longest:
                    yield row
                else:
                    skipped.update(reading.skip("cue_length", [f"{row.name}#{group[0][0]}-{seconds}"]))


def _turns(pieces: list[Piece], pause: Seconds) -> Iterator[list[Piece]]:
    """One speaker's cues, up to a long pause."""
    turn: list[Piece] = []
    for start, end, row in pieces:
        if turn and (round(start - turn[-1][1], 3) > pause or _speaker(row) != _speaker(turn[-1][2])):
            yield turn
            turn = []
        turn.append((start, end, row))
    yield from filter(None, [turn])


def _groups(turn: list[Piece], shortest: Seconds, longest: Seconds) -> list[list[Piece]]:
    groups = [turn[:1]]
    for piece in turn[1:]:
        if round(piece[1] - groups[-1][0][0], 3) <= longest:
            groups[-1].append(piece)
        else:
            groups.append([piece])
    if len(groups) > 1 and _length(groups[-1]) < shortest:  # the last would be lost, unless it borrows
        both = groups[-2] + groups[-1]
        for place in range(len(groups[-2]) - 1, 0, -1):
            if _length(both[place:]) >= shortest:
                if _length(both[place:]) <= longest and _length(both[:place]) >= shortest:
                    groups[-2:] = both[:place], both[place:]
                break
    return groups


def _as_one(group: list[Piece]) -> ListedRow:
    """Planning gives it `offset` and `duration`, as it does any cut."""
    start, _, first = group[0]
    metadata = {name: value for name, value in first.metadata.items() if name not in ("offset", "duration")}
    metadata["text"] = " ".join(filter(None, (row.metadata.get("text") for *_, row in group)))
    span = Span(round(start, 3), _length(group))
    return replace(first, metadata=metadata, span=span, content=None)


def _length(group: list[Piece]) -> Seconds:
    return round(max(end for _, end, _ in group) - round(group[0][0], 3), 3)


def _speaker(row: ListedRow) -> object:
    return row.metadata.get("speaker")
