"""Datasets inside other datasets, in the shapes that training code wraps them."""

from collections.abc import Iterator, Mapping
from typing import Any


def nested_datasets(dataset: Any) -> Iterator[Any]:
    """The dataset and every one that it wraps, each once."""
    seen, waiting = {}, [dataset]
    while waiting:
        if (each := waiting.pop()) is not None and id(each) not in seen:
            seen[id(each)] = each  # held, so that its id is not used again
            yield each
            waiting += _wrapped(each)


def set_mode(dataset: Any, mode: str) -> None:
    """Overwrite each `mode` and `_mode` that exists. None is added."""
    for each in nested_datasets(dataset):
        for name in ("mode", "_mode"):
            declared = getattr(type(each), name, None)
            read_only = isinstance(declared, property) and declared.fset is None
            if hasattr(each, name) and not read_only and not callable(getattr(each, name)):
                setattr(each, name, mode)


def _wrapped(dataset: Any) -> Iterator[Any]:
    yield getattr(dataset, "dataset", None)
    for name in ("datasets", "_datasets"):
        entries = getattr(dataset, name, None)
        if isinstance(entries, Mapping | list | tuple):
            yield from map(_dataset_in, entries.values() if isinstance(entries, Mapping) else entries)


def _dataset_in(entry: Any) -> Any:
    """An entry is a dataset, `{"dataset": dataset}` or `(name, dataset, ...)`."""
    if hasattr(entry, "mode") or hasattr(entry, "_mode"):
        return entry
    if isinstance(entry, Mapping):
        return entry.get("dataset")
    return entry[1] if isinstance(entry, list | tuple) and len(entry) > 1 else entry
