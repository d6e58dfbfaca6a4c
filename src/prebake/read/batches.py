"""Batches of rows of unequal length: which rows go together, and how they are padded."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch.utils.data import Dataset, Sampler

from prebake.read.layout import CODES
from prebake.read.ranks import find_rank

POOL_BATCHES = 50  # rows for this many batches are sorted together: more pads less, and mixes less

Positions = NDArray[np.intp]


def collate(rows: Sequence[Mapping[str, Any]], padding: Mapping[str, float] | None = None) -> dict[str, Any]:
    """Pad each tensor along time, and add `<name>_lengths`. Other values become lists.

    `padding` gives a tensor's filler by name; the default is 0.
    """
    batch: dict[str, Any] = {name: [row[name] for row in rows] for name in rows[0]}
    tensors = [name for name, value in rows[0].items() if isinstance(value, torch.Tensor)]
    if unknown := sorted(set(padding or {}) - set(tensors)):
        raise ValueError(f"`padding` names {', '.join(unknown)}, but the rows' tensors are: {', '.join(tensors)}.")
    for name in tensors:
        values = batch[name]
        if values[0].ndim == 0:
            batch[name] = torch.stack(values)
            continue
        if f"{name}_lengths" in batch:
            raise ValueError(f"The rows' own {name}_lengths would be overwritten. Leave it out with `columns=`.")
        time_axis = -1 if name.endswith(CODES) else 0
        batch[name] = _pad(values, time_axis, (padding or {}).get(name, 0))
        batch[f"{name}_lengths"] = torch.tensor([value.shape[time_axis] for value in values])
    return batch


def _pad(tensors: list[torch.Tensor], axis: int, filler: float) -> torch.Tensor:
    longest = max(tensors, key=lambda tensor: tensor.shape[axis])
    padded = longest.new_full((len(tensors), *longest.shape), filler)
    for slot, tensor in zip(padded, tensors, strict=True):
        slot.narrow(axis, 0, tensor.shape[axis]).copy_(tensor)
    return padded


class BucketSampler(Sampler[list[int]]):
    """A DataLoader's `batch_sampler`: rows of similar length together, and every row once in each epoch.

    A batch has at most `batch_size` rows and `max_frames` frames, padding included; a longer row goes alone.
    A few batches are halved so that every rank gets the same number.
    """

    def __init__(
        self,
        lengths: ArrayLike,
        batch_size: int | None = None,
        *,
        max_frames: float | None = None,
        shuffle: bool = True,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        limits = [limit for limit in (batch_size, max_frames) if limit is not None]
        if not limits or min(limits) < 1:
            raise ValueError("Give batch_size, max_frames or both, each 1 or more.")
        if isinstance(lengths, Dataset) or np.ndim(lengths) != 1:
            raise ValueError("Give one length for each row, such as dataset.lengths().")
        self._lengths = np.asarray(lengths)
        self._batch_size = batch_size or max(len(self._lengths), 1)
        self._max_frames = None if max_frames is None else int(max_frames)  # seconds × frame rate is a float
        self._shuffle, self._seed = shuffle, seed
        self._rank, self._world_size = find_rank(rank, world_size)
        self._batches = self._plan(0)

    def set_epoch(self, epoch: int) -> None:
        """Call it on every rank before each epoch, for new batches."""
        self._batches = self._plan(epoch)

    def __len__(self) -> int:
        return len(self._batches)

    def __iter__(self) -> Iterator[list[int]]:
        return (batch.tolist() for batch in self._batches)

    def _plan(self, epoch: int) -> list[Positions]:
        random = np.random.default_rng([self._seed, epoch])
        batches = [batch for pool in self._pools(random) for batch in self._cut(pool)]
        while len(batches) % self._world_size and len(batches) < len(self._lengths):
            largest = max(range(len(batches)), key=lambda number: len(batches[number]))
            batches[largest : largest + 1] = np.array_split(batches[largest], 2)
        if len(batches) % self._world_size:
            warnings.warn(
                f"{len(batches)} batches of one row do not divide among {self._world_size} ranks, so ranks that step "
                "together would hang. Allow larger batches, or use DistributedDataParallel's join().",
                stacklevel=3,
            )
        if self._shuffle:
            batches = [batches[number] for number in random.permutation(len(batches))]
        return batches[self._rank :: self._world_size]

    def _pools(self, random: np.random.Generator) -> list[Positions]:
        rows = len(self._lengths)
        if not (self._shuffle and rows):
            return [np.arange(rows)]
        size = POOL_BATCHES * self._rows_that_fit(int(self._lengths.mean()))
        return np.split(random.permutation(rows), range(size, rows, size))

    def _cut(self, pool: Positions) -> Iterator[Positions]:
        pool = pool[np.argsort(self._lengths[pool], kind="stable")[::-1]]
        while len(pool):
            size = self._rows_that_fit(int(self._lengths[pool[0]]))
            yield pool[:size]
            pool = pool[size:]

    def _rows_that_fit(self, longest: int) -> int:
        if self._max_frames is None:
            return self._batch_size
        return min(self._batch_size, max(self._max_frames // max(longest, 1), 1))
