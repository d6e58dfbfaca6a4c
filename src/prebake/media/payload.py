"""All that a feature may read of a sample."""

from dataclasses import dataclass
from typing import NamedTuple

Seconds = float


class Span(NamedTuple):
    offset: Seconds
    duration: Seconds | None  # None runs to the end


@dataclass(frozen=True, slots=True)
class Payload:
    data: bytes
    span: Span | None = None
