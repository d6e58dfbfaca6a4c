"""Chosen items of a dataset, by random access or in one pass."""

import copy
import operator
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any, SupportsIndex

from torch.utils.data import IterableDataset

from prebake.read.dataset import ReleaseDataset

SampleId = int | str


def is_stream(dataset: Any) -> bool:
    return isinstance(dataset, IterableDataset) or not hasattr(dataset, "__getitem__")


def checked_ids(dataset: Any, sample_ids: Iterable[SupportsIndex | str]) -> list[SampleId]:
    """Refuses what can be known to fail without reading an item, so that no evaluation dies half way."""
    if is_stream(dataset) and not _restarts(dataset):
        raise TypeError(
            f"A {type(dataset).__name__} cannot be indexed, or iterated once for each mode. Give a dataset."
        )
    if isinstance(sample_ids, str) or not isinstance(sample_ids, Iterable):
        raise TypeError(f"Give sample_ids as a list, such as [{sample_ids!r}].")
    return [_checked_id(dataset, each) for each in sample_ids]


def pick(dataset: Any, sample_ids: Sequence[SampleId]) -> Iterator[tuple[SampleId, Any]]:
    """A stream gives its ids in ascending order, and only those that it reaches."""
    if not is_stream(dataset):
        yield from ((each, dataset[each]) for each in sample_ids)
    elif sample_ids:
        wanted = Counter(sample_ids)
        for position, item in zip(range(int(max(wanted)) + 1), _restart(dataset), strict=False):
            for repeats_left in reversed(range(wanted[position])):
                yield position, copy.deepcopy(item) if repeats_left else item  # a transform may work in place


def _restarts(dataset: Any) -> bool:
    return isinstance(dataset, IterableDataset) or (isinstance(dataset, Iterable) and not isinstance(dataset, Iterator))


def _restart(stream: Any) -> Any:
    """From the inner dataset, if there is one: a wrapper may shuffle, shard or batch it."""
    inner: Any = getattr(stream, "dataset", None)
    if is_stream(inner):
        return inner if _restarts(inner) else stream
    if hasattr(inner, "__len__") and not isinstance(inner, str | Mapping):
        return (inner[position] for position in range(len(inner)))
    return stream


def _checked_id(dataset: Any, sample_id: SupportsIndex | str) -> SampleId:
    if isinstance(sample_id, str) and isinstance(dataset, ReleaseDataset | Mapping):
        if sample_id not in dataset:
            raise KeyError(f"The dataset has no sample {sample_id!r}. A release's ids are <source name>/<key>.")
        return sample_id
    if isinstance(sample_id, bool | str) or not isinstance(sample_id, SupportsIndex):
        raise TypeError(f"{sample_id!r} is not a position. Only a ReleaseDataset or a mapping takes ids that are text.")
    position = operator.index(sample_id)
    if position < 0:
        raise ValueError(f"Sample ids count from 0; got {position}.")
    if (
        isinstance(dataset, Sized)
        and not (is_stream(dataset) or isinstance(dataset, Mapping))
        and position >= len(dataset)
    ):
        raise IndexError(f"There is no sample {position} in a dataset of {len(dataset):,}.")
    return position
