"""The elementary draws. Each is a pure function of its arguments and its generator."""

import hashlib
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from prebake.read.multiview.options import Bias

Member = TypeVar("Member")


def generator_for(seed: int, epoch: int, scene: str, repeat: int) -> Generator:
    """Keyed by the scene's name and not its position, so that other scenes may come and go."""
    key = hashlib.sha256(f"{seed}/{epoch}/{repeat}/{scene}".encode()).digest()
    return np.random.default_rng(int.from_bytes(key))


def pick(count: int, members: Sequence[Member], random: Generator) -> list[Member]:
    """In random order, and distinct if there are enough. If not, all appear about equally often."""
    places = random.permutation(max(count, len(members)))[:count]
    return [members[place % len(members)] for place in places]


def window_span(gap: int, frames: int, inputs: int) -> int:
    """How many frames a window covers, in a clip that has more than `inputs`."""
    return max(min(gap, frames - 1), inputs) + 1


def spread(window: range, count: int, random: Generator) -> list[int]:
    """Both ends, and distinct frames between them, in order."""
    if count == 1:
        return [window[0]]
    return [window[0], *sorted(pick(count - 2, window[1:-1], random)), window[-1]]


def mirror(frames: int, count: int, start: int = 0) -> list[int]:
    """Play a clip back and forth, without repeating the frames at which it turns."""
    period = max(2 * (frames - 1), 1)
    return [min(step % period, -step % period) for step in range(start, start + count)]


def mirror_starts(frames: int, count: int) -> int:
    """How many starts keep `count` frames within the fewest whole passes that exceed them."""
    if frames == 1:
        return 1
    length = frames + (frames - 1) * (max((count - frames) // (frames - 1), 0) + 1)
    return length - count + 1


def probabilities(size: int, bias: Bias) -> NDArray[np.float64]:
    along = np.linspace(0, 1, size)
    weights = {"uniform": np.ones(size), "linear": along, "squared": along**2, "exponential": np.exp(3 * along)}[bias]
    return np.asarray(weights / (weights.sum() or 1))


def weighted_sample(count: int, pool: Sequence[int], bias: Bias, random: Generator) -> list[int]:
    """Distinct places of the pool, unsorted."""
    places = random.choice(len(pool), count, replace=False, p=probabilities(len(pool), bias))
    return [pool[place] for place in places]
