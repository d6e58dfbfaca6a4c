"""Gathers views into scenes, parts training from evaluation, and finds the scenes that cannot be used."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from prebake.console import count
from prebake.errors import TerminalError
from prebake.options import suggest
from prebake.read.multiview.latents import LYRA_FACTOR, STATISTICS_FILE, Statistics
from prebake.read.multiview.options import MultiviewOptions
from prebake.read.multiview.sampling import Rig, Unfit, check_length, rig_of
from prebake.read.multiview.views import StoredView

_NUMBER = re.compile(r"([0-9]{1,18})")


@dataclass(frozen=True)
class Scene:
    source: str
    name: str
    views: dict[int, StoredView]  # by camera

    def __str__(self) -> str:
        return f"{self.source}/{self.name}"

    @property
    def views_in_source(self) -> int:
        return max(view.scene_views for view in self.views.values())


@dataclass(frozen=True)
class Usable:
    """A scene, and what the options make of it."""

    scene: Scene
    rig: Rig
    frames: int  # of its shortest view


def gather(views: Iterable[StoredView], source: str | None) -> list[Scene]:
    """In order of source and name."""
    grouped = defaultdict(list)
    for view in views:
        grouped[view.source, view.scene].append(view)
    if source is not None and source not in (sources := {each for each, _ in grouped}):
        raise TerminalError(f"The split has no scene of the source {source!r}. {suggest(source, sources)}")
    return [Scene(*key, _by_camera(grouped[key])) for key in sorted(grouped) if source in (None, key[0])]


def hold_out(scenes: list[Scene], options: MultiviewOptions, training: bool) -> list[Scene]:
    """The last scenes are for evaluation, and only those before them for training."""
    first_held = max(len(scenes) - options.num_test_scenes, 0)
    if chosen := scenes[:first_held] if training else scenes[first_held:]:
        return chosen
    raise TerminalError(
        f"Of {count(len(scenes), 'scene')}, num_test_scenes={options.num_test_scenes} leaves none for "
        f"{'training' if training else 'evaluation'}. Change it, or set subsample_data_train_val=False to use all."
    )


def fit(
    scene: Scene, options: MultiviewOptions, training: bool, facts: dict[str, Any], statistics: Statistics | None
) -> Usable:
    """Raises `Unfit` for all that can be known without reading the scene."""
    rig = rig_of(scene.views, options, training)
    inputs, targets = ([scene.views[camera] for camera in cameras] for cameras in (rig.inputs, rig.targets))
    sizes = {(view.height, view.width) for view in inputs + targets}
    if len(sizes) > 1 or options.img_size not in (None, *sizes):
        raise Unfit(
            f"has frames of (height, width) {' and '.join(map(str, sorted(sizes)))}, and needs "
            f"{options.img_size or 'one size'}. The recipe's `height` and `width` set that"
        )
    frames = min(view.num_frames for view in inputs + targets)
    check_length(frames, options, training)
    if options.use_depth and (lacking := [view.view for view in targets if not view.has_depth]):
        raise Unfit(f"has no depth in view {lacking[0]}. Set use_depth=False")
    if options.load_latents:
        for view in inputs:
            _check_latents(view, frames, options.num_input_views, facts, statistics)
    return Usable(scene, rig, frames)


def _by_camera(views: list[StoredView]) -> dict[int, StoredView]:
    """A view's name is its camera's number, if all are numbers. If not, its place among the names is."""
    numbered = {int(view.view): view for view in views if _NUMBER.fullmatch(view.view)}
    if len(numbered) == len(views):
        return dict(sorted(numbered.items()))
    return dict(enumerate(sorted(views, key=lambda view: (_naturally(view.view), view.view))))


def _naturally(name: str) -> list[str | int]:
    return [int(piece) if place % 2 else piece for place, piece in enumerate(_NUMBER.split(name))]


def _check_latents(
    view: StoredView, frames: int, inputs: int, facts: dict[str, Any], statistics: Statistics | None
) -> None:
    """Latents stand for a whole clip, so they go only with that clip's own cameras."""
    if not view.latent_shape:
        raise Unfit(f"has no latents in view {view.view}. Set load_latents=False")
    if not view.num_frames == frames == inputs:
        raise Unfit(
            f"has latents of all {view.num_frames} frames of view {view.view}, and an item would show "
            f"{min(frames, inputs)} in {inputs} inputs. Match num_input_views to every view, or set load_latents=False"
        )
    channels, steps, height, width = view.latent_shape
    time, space = (facts.get(name) or LYRA_FACTOR for name in ("time_factor", "space_factor"))
    if ((steps - 1) * time + 1, height * space, width * space) != (frames, view.height, view.width):
        raise Unfit(
            f"has latents {view.latent_shape} in view {view.view}, which are not of its {frames} frames of "
            f"{view.width}×{view.height}. Give the recipe a `model`, or set load_latents=False"
        )
    if view.latents_normalised and statistics is None:
        raise Unfit(f"has normalised latents. Set vae_path to their VAE's {STATISTICS_FILE}, or load_latents=False")
    if view.latents_normalised and statistics and not statistics.cover(channels, steps):
        raise Unfit(f"has latents {view.latent_shape}, which {len(statistics.mean)} means do not cover. Check vae_path")
