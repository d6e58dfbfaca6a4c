"""Functions from a sample's media to columns. A kind is one module and one entry point."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from pydantic import ValidationInfo

from prebake.features.base import Feature
from prebake.options import suggest

__all__ = ["Feature", "parse_feature"]


@cache
def _kinds() -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group="prebake.features")}


def parse_feature(entry: Any, info: ValidationInfo) -> Feature:
    if not isinstance(entry, dict) or "kind" not in entry:
        raise ValueError(f"a feature needs a `kind:`, one of: {', '.join(sorted(_kinds()))}.")
    kind = str(entry["kind"])
    if kind not in _kinds():
        raise ValueError(f"unknown kind {kind!r}. {suggest(kind, _kinds())}")
    feature: type[Feature] = _kinds()[kind].load()
    return feature.model_validate(entry, context=info.context)
