"""Finds the class behind a recipe's `kind:`. Each is an entry point, of prebake or of any other package."""

from collections import defaultdict
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from pydantic import ValidationInfo

from prebake.features.feature import Feature
from prebake.options import suggest


def parse_feature(entry: Any, info: ValidationInfo) -> Feature:
    if not isinstance(entry, dict) or "kind" not in entry:
        raise ValueError(f"a feature needs a `kind:`, one of: {', '.join(sorted(_entry_points()))}.")
    return _class_of(str(entry["kind"])).model_validate(entry, context=info.context)


@cache
def _entry_points() -> dict[str, set[EntryPoint]]:
    by_kind = defaultdict(set)
    for point in entry_points(group="prebake.features"):
        by_kind[point.name].add(point)
    return dict(by_kind)


def _class_of(kind: str) -> type[Feature]:
    if kind not in _entry_points():
        raise ValueError(
            f"unknown kind {kind!r}. {suggest(kind, _entry_points())} "
            "A kind of your own must be installed here; PREBAKE_KINDS puts it in the images."
        )
    point, *others = _entry_points()[kind]
    if others:  # they would share a cache
        owners = " and ".join(sorted(each.value for each in (point, *others)))
        raise ValueError(f"the kind {kind!r} is claimed by {owners}. Rename one, or uninstall it.")
    try:
        found = point.load()
    except ImportError as error:
        raise ValueError(f"cannot load {point.value}: {error}. Import libraries in `compute` or `load`.") from None
    except Exception as error:  # noqa: BLE001 - another package's code
        raise ValueError(f"cannot load {point.value}: {type(error).__name__}: {error}") from None
    if not (isinstance(found, type) and issubclass(found, Feature)):
        raise ValueError(f"{point.value} is not a subclass of prebake.features.Feature. Correct the entry point.")
    return found
