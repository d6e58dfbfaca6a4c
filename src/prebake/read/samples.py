"""Evaluation samples: chosen items of any torch dataset, once in each mode, as arguments and a batch of one."""

import json
import operator
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, SupportsIndex

import numpy as np
from pydantic import BaseModel, Field, StrictStr, ValidationError, field_validator
from torch.utils.data import default_collate

from prebake.errors import TerminalError
from prebake.media.sizes import SIZES, Size, tier_name, tier_of
from prebake.options import suggest
from prebake.read.dataset import ReleaseDataset
from prebake.read.nested import nested_datasets, set_mode
from prebake.read.picking import SampleId, checked_ids, pick
from prebake.read.stream import ReleaseStream

JOINT_MODES = ("forward_dynamics", "inverse_dynamics", "policy")
CAPTION = "ai_caption"
IDS_NAMED = 20

Item = dict[str, Any]


class SampleIterator:
    """Yields `(arguments, batch)` for each mode and, within it, each id. An item is read when its turn comes.

    `transform(item, resolution)` returns the item to use. A stream that ends before some ids gives a warning,
    and an error after the last mode unless `allow_missing`.
    """

    def __init__(
        self,
        dataset: Any,
        modes: str | Iterable[str],
        sample_ids: Iterable[SupportsIndex | str],
        *,
        name: str | None = None,
        transform: Callable[[Item, str | None], Mapping[str, Any]] | None = None,
        resolution: str | int | None = None,
        overrides: Mapping[str, Any] | None = None,
        allow_missing: bool = False,
    ) -> None:
        self._dataset, self._name, self._transform, self._allow_missing = dataset, name, transform, allow_missing
        self._modes = _expand(modes)
        self._ids = checked_ids(dataset, sample_ids)
        self._resolution = _checked_tier(resolution)
        self._overrides = _checked_overrides(overrides or {})
        self._of_release = any(isinstance(each, ReleaseDataset | ReleaseStream) for each in nested_datasets(dataset))

    def __len__(self) -> int:
        return len(self._modes) * len(self._ids)

    def __iter__(self) -> Iterator[tuple[dict[str, Any], Item]]:
        shortfalls = []
        for mode in self._modes:
            set_mode(self._dataset, mode)
            missing = set(self._ids)
            for sample_id, item in pick(self._dataset, self._ids):
                missing.discard(sample_id)
                yield self._sample("/".join(filter(None, (self._name, mode, str(sample_id)))), item)
            if missing:
                shortfalls.append(f"In mode {mode}, {self._name or 'the stream'} ended before ids {_listed(missing)}.")
                warnings.warn(shortfalls[-1], stacklevel=2)
        if shortfalls and not self._allow_missing:
            raise TerminalError(f"{' '.join(shortfalls)} Leave those out, or pass allow_missing=True.")

    def _sample(self, name: str, found: Any) -> tuple[dict[str, Any], Item]:
        item = _own_copy(found, f"The sample {name}")
        resolution = self._resolution or self._infer_resolution(name, item)
        if self._transform:
            item = _own_copy(self._transform(item, resolution), f"What the transform returned for {name}")
        prompt = self._normalize_caption(name, item)
        action_dim = item.get("raw_action_dim")
        arguments = {
            "name": name,
            "prompt": prompt,
            "resolution": resolution,
            "raw_action_dim": None if action_dim is None else operator.index(action_dim),
        }
        return arguments | self._overrides, {key: _batch_of_one(value) for key, value in item.items()}

    def _infer_resolution(self, name: str, item: Item) -> str | None:
        pixels = item.get("frames" if self._of_release and "frames" in item else "video")
        if pixels is not None and getattr(pixels, "ndim", 0) >= 2:
            height, width = pixels.shape[-2:]
        elif self._of_release and (encoded := item.get("latent_input")):
            height, width = encoded["height"], encoded["width"]
        else:
            return None
        try:
            return tier_of(Size(width, height))
        except ValueError as error:
            raise ValueError(f"The sample {name}: {error}") from None

    def _normalize_caption(self, name: str, item: Item) -> str:
        if self._of_release and item.get(CAPTION) is None:  # a table cannot tell a null from an absent value
            return str(item.get("text") or "")
        caption = item.get(CAPTION, "")
        if isinstance(caption, Mapping):
            caption = item[CAPTION] = json.dumps(dict(caption))
        if not isinstance(caption, str):
            raise TypeError(f"The {CAPTION} of {name} is a {type(caption).__name__}. Make it a string or a mapping.")
        return caption


class _Overrides(BaseModel):
    prompt: StrictStr = ""
    resolution: str | None = None
    raw_action_dim: int | None = Field(default=None, ge=1, strict=True)

    @field_validator("resolution", mode="before")
    @classmethod
    def _is_a_tier(cls, resolution: Any) -> str | None:
        return _checked_tier(resolution)


def _checked_overrides(overrides: Mapping[str, Any]) -> dict[str, Any]:
    for key in overrides:
        if key == "name":
            raise ValueError("An override of `name` would give every sample the same one. Pass `name=` for a prefix.")
        if key not in _Overrides.model_fields:
            raise ValueError(f"There is no argument {key!r} to override. {suggest(str(key), _Overrides.model_fields)}")
    try:
        return _Overrides(**overrides).model_dump(exclude_unset=True)
    except ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"].removeprefix("Value error, ")
        raise ValueError(f"Cannot override {first['loc'][0]} with {first['input']!r}: {cause}") from None


def _checked_tier(resolution: str | int | None) -> str | None:
    if resolution is not None and tier_name(resolution) not in SIZES:
        raise ValueError(f"{resolution!r} is not a resolution tier. Use one of: {', '.join(SIZES)}.")
    return None if resolution is None else tier_name(resolution)


def _expand(modes: str | Iterable[str]) -> list[str]:
    requested = [modes] if isinstance(modes, str) else list(modes)
    if not all(isinstance(mode, str) and mode for mode in requested):
        raise TypeError(f"Each mode must be a name, such as 'image2video'; got {requested}.")
    return [each for mode in requested for each in (JOINT_MODES if mode == "joint" else [mode])]


def _own_copy(item: Any, what: str) -> Item:
    if not isinstance(item, Mapping):
        raise TypeError(f"{what} is a {type(item).__name__}, not a mapping of names to values.")
    return dict(item)


def _batch_of_one(value: Any) -> Any:
    try:
        return default_collate([value.copy() if isinstance(value, np.ndarray) else value])  # it may be a flipped view
    except (TypeError, ValueError):
        return [value]


def _listed(sample_ids: set[SampleId]) -> str:
    more = len(sample_ids) - IDS_NAMED
    return ", ".join(map(str, sorted(sample_ids)[:IDS_NAMED])) + (f" and {more:,} more" if more > 0 else "")
