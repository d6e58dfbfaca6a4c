"""How a recipe asks for its model to be run."""

from typing import Literal, NamedTuple

from prebake.media.payload import Seconds

Precision = Literal["float32", "tf32", "bfloat16"]


class Compute(NamedTuple):
    device: str  # cpu or cuda
    precision: Precision
    batch_seconds: Seconds | None  # None for what suits the device
