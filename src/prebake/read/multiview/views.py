"""Reads a release's camera views: a catalogue of them all, and chosen frames of one."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

from prebake.errors import TerminalError
from prebake.options import suggest
from prebake.read.layout import Depths, Images, layout_of
from prebake.read.lengths import read_lengths
from prebake.read.pinned import Pinned
from prebake.read.rows import Rows
from prebake.store.release import FeatureRecord

KIND = "multiview"
_LISTED = ("scene", "view", "scene_views", "num_frames", "height", "width", "latent_shape", "latents_normalised")


@dataclass(frozen=True, slots=True)
class StoredView:
    position: int  # of its row
    source: str
    scene: str
    view: str
    scene_views: int  # in the source, where none had been rejected yet
    num_frames: int
    height: int
    width: int
    latent_shape: list[int]
    latents_normalised: bool
    has_depth: bool


def choose_feature(pinned: Pinned, name: str | None) -> FeatureRecord:
    features = {feature.name: feature for feature in pinned.release.features if feature.kind == KIND}
    if not features:
        raise TerminalError(f"{pinned.origin} has no `{KIND}` feature. Add one to its recipe, or use ReleaseDataset.")
    if name is None and len(features) > 1:
        raise TerminalError(f"{pinned.origin} holds {', '.join(features)}. Choose one with `feature=`.")
    if name is not None and name not in features:
        raise TerminalError(f"{pinned.origin} has no feature {name!r} of that kind. {suggest(name, features)}")
    return features[name or next(iter(features))]


class Views:
    def __init__(self, pinned: Pinned, split: str, feature: FeatureRecord) -> None:
        self._parts = pinned.open(split, on_disk=True)
        self._sources = sorted((source.name for source in pinned.release.sources), key=len, reverse=True)
        layout = layout_of(pinned.release, self._parts.schema())
        self._layout = layout | {column.removeprefix(feature.prefix): layout[column] for column in feature.columns}

    def catalogue(self) -> Iterator[StoredView]:
        """Reads no frame, and no depth but that of small rows."""
        depths = self._layout["depths"]
        assert isinstance(depths, Depths)
        with_depth = (read_lengths(self._parts, depths) > 0).tolist()
        columns = [self._layout[name].columns[0] for name in _LISTED]
        for start, stop in pairwise(self._parts.starts):
            for position, row in enumerate(self._parts.read(range(start, stop), ["id", *columns]).to_pylist(), start):
                values = {name: row[column] for name, column in zip(_LISTED, columns, strict=True)}
                source = next(name for name in self._sources if row["id"].startswith(f"{name}/"))
                yield StoredView(position, source, **values, has_depth=with_depth[position])

    def whole(self, view: StoredView, *names: str) -> dict[str, Tensor]:
        """The row's cameras or latents."""
        return Rows(self._parts, {name: self._layout[name] for name in names}).at(view.position)

    def pictures(self, view: StoredView, name: str, frames: Collection[int]) -> dict[int, Tensor]:
        """Some of the row's `frames`, as uint8 [3, H, W], or of its `depths`, as float32 [H, W]."""
        entry = self._layout[name]
        assert isinstance(entry, Images | Depths)
        table = self._parts.read(range(view.position, view.position + 1), entry.columns)
        return {frame: torch.from_numpy(entry.frame(table, 0, frame)) for frame in frames}
