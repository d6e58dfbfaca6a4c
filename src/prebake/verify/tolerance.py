"""How far two computations of a row may be apart, in each precision."""

from typing import NamedTuple

from prebake.features import Feature


class Tolerance(NamedTuple):
    tokens: float  # the share that must be equal
    words: float  # rounding can tip one choice of a decoder, and the words after it
    of_a_row: float  # of its tokens or words, so that a large sample cannot hide a wrong row
    cosine: float  # of each frame
    norm_change: float  # a cosine is blind to scale
    change_in_bounds: float  # of the distance between them: 0.004 is 0.02 of a score from 0 to 5


FLOAT32 = Tolerance(tokens=0.999, words=0.98, of_a_row=0.5, cosine=0.999, norm_change=0.02, change_in_bounds=0.004)
# A residual codec's later tokens follow its earlier ones, so one near tie that tips costs the rest of its frame.
TOLERANCES = {
    "float32": FLOAT32,
    "tf32": Tolerance(tokens=0.85, words=0.95, of_a_row=0.5, cosine=0.99, norm_change=0.05, change_in_bounds=0.02),
    "bfloat16": Tolerance(tokens=0.4, words=0.9, of_a_row=0.2, cosine=0.9, norm_change=0.25, change_in_bounds=0.1),
}


def tolerance_of(feature: Feature) -> Tolerance:
    """Another package's `precision` may mean anything."""
    is_ours = feature.__module__.startswith("prebake.")
    return TOLERANCES[getattr(feature, "precision", "float32")] if is_ours else FLOAT32
