"""Which frames of which cameras make an item. Nothing here reads a release or touches a pose."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from prebake.read.multiview import draws
from prebake.read.multiview.options import MultiviewOptions, count_targets


class Unfit(Exception):
    """A scene cannot give what the options ask for. The message follows the scene's name."""


class CameraFrames(NamedTuple):
    camera: int
    frames: list[int]


@dataclass(frozen=True)
class ViewChoice:
    inputs: list[CameraFrames]
    targets: list[CameraFrames]
    target_times: list[int]  # the label of each target shot's frames


@dataclass(frozen=True)
class Rig:
    """The cameras that items may use."""

    inputs: list[int]
    targets: list[int]


def rig_of(cameras: Collection[int], options: MultiviewOptions, training: bool) -> Rig:
    first, last = options.start_view_target_idx, options.end_view_target_idx
    extra = range(0) if first is None or last is None else range(first, last + 1)
    if _is_fixed(options, training):
        fixed = _present(options.static_view_indices_fixed, cameras, "static_view_indices_fixed")
        return Rig(fixed, fixed)
    if options.end_view_idx is None:
        inputs = [camera for camera in sorted(cameras) if camera >= options.start_view_idx and camera not in extra]
    else:
        inputs = _present(range(options.start_view_idx, options.end_view_idx + 1), cameras, "end_view_idx")
    if not inputs:
        raise Unfit("has no input camera. Lower start_view_idx, or narrow the target cameras")
    if options.is_static and options.static_view_indices_sampling == "random_bucket" and options.sampling_buckets:
        members = sorted(camera for bucket in options.sampling_buckets for camera in bucket)
        if members != inputs:
            raise Unfit(f"has the input cameras {inputs}, and sampling_buckets hold {members}. Put each in a bucket")
    if options.is_static or options.select_target_views_input_dynamic:
        return Rig(inputs, inputs)
    return Rig(inputs, sorted({*inputs, *_present(extra, cameras, "end_view_target_idx")}))


def check_length(frames: int, options: MultiviewOptions, training: bool) -> None:
    """Against the least lucky draw, so that no scene fails in the middle of training."""
    inputs = options.num_input_views
    switch = "mirror_static" if options.is_static else "mirror_dynamic"
    if frames < inputs and not getattr(options, switch):
        raise Unfit(f"has {frames} frames, and num_input_views is {inputs}. Lower that, or turn on {switch}")
    if training and options.is_static:
        pool = draws.window_span(options.min_gap, frames, inputs) if frames > inputs else inputs
        likely = np.count_nonzero(draws.probabilities(pool, options.static_frame_sampling))
        if likely < (targets := count_targets(options)):
            raise Unfit(f"may offer only {likely} frames for {targets} targets. Lower num_views, or raise min_gap")
    manual = options.target_index_manual
    if not training and not options.set_manual_time_idx and manual is not None and manual >= frames:
        raise Unfit(f"has frames 0 to {frames - 1}, and target_index_manual is {manual}. Lower it")


def plan_item(frames: int, rig: Rig, options: MultiviewOptions, training: bool, random: Generator) -> ViewChoice:
    """For a scene that has passed `check_length`."""
    cameras = target_cameras = _input_cameras(rig, options, training, random)
    if options.is_static and training:
        shots, times = _static_training(frames, cameras, options, random)
    elif options.is_static:
        shots, times = _static_evaluation(frames, cameras, options)
    else:
        played, times = _dynamic_frames(frames, options, training, random)
        shots = [CameraFrames(camera, played) for camera in cameras]
        target_cameras = _dynamic_target_cameras(cameras, rig, options, training, random)
    shown = times
    if not training and options.target_index_manual is not None:
        times = [options.target_index_manual] * len(times)
        shown = shown if options.set_manual_time_idx else times
    return ViewChoice(shots, [CameraFrames(camera, shown) for camera in target_cameras], times)


def _is_fixed(options: MultiviewOptions, training: bool) -> bool:
    return options.static_view_indices_sampling == "fixed" and (options.is_static or not training)


def _present(wanted: Collection[int], cameras: Collection[int], option: str) -> list[int]:
    for camera in wanted:
        if camera not in cameras:
            raise Unfit(f"has the cameras {sorted(cameras)}, and {option} needs camera {camera}. Change that option")
    return list(wanted)


def _input_cameras(rig: Rig, options: MultiviewOptions, training: bool, random: Generator) -> list[int]:
    how = options.static_view_indices_sampling if options.is_static else "random"
    if how == "empty" or _is_fixed(options, training):
        return rig.inputs
    count = options.num_input_multi_views
    if training and options.sample_num_input_multi_views:
        count = int(random.integers(1, count + 1))
    count = min(count, len(rig.inputs))
    if how == "random_bucket" and options.sampling_buckets:
        return [draws.pick(1, bucket, random)[0] for bucket in draws.pick(count, options.sampling_buckets, random)]
    cameras = draws.pick(count, rig.inputs, random)
    return cameras if training or options.is_static else sorted(cameras)


def _window(frames: int, options: MultiviewOptions, training: bool, random: Generator) -> range:
    gap = int(random.integers(options.min_gap, options.max_gap + 1))
    span = draws.window_span(gap, frames, options.num_input_views)
    start = int(random.integers(frames - span + 1)) if training else 0
    return range(start, start + span)


def _static_training(
    frames: int, cameras: list[int], options: MultiviewOptions, random: Generator
) -> tuple[list[CameraFrames], list[int]]:
    inputs = options.num_input_views
    if frames > inputs:
        window = _window(frames, options, True, random)
        shots, pool = [CameraFrames(camera, draws.spread(window, inputs, random)) for camera in cameras], list(window)
    else:
        starts = draws.mirror_starts(frames, inputs) if frames < inputs else 1
        shots = [CameraFrames(camera, draws.mirror(frames, inputs, int(random.integers(starts)))) for camera in cameras]
        pool = shots[0].frames
    return shots, draws.weighted_sample(count_targets(options), pool, options.static_frame_sampling, random)


def _static_evaluation(
    frames: int, cameras: list[int], options: MultiviewOptions
) -> tuple[list[CameraFrames], list[int]]:
    played = draws.mirror(frames, options.num_input_views)
    return [CameraFrames(camera, played) for camera in cameras], played[:: options.target_index_subsample]


def _dynamic_frames(
    frames: int, options: MultiviewOptions, training: bool, random: Generator
) -> tuple[list[int], list[int]]:
    """What every input camera plays, and the target times."""
    if frames > options.num_input_views:
        window = _window(frames, options, training, random)
        played, pool = draws.spread(window, options.num_input_views, random), list(window)
    else:
        played = pool = draws.mirror(frames, options.num_input_views)
    if options.set_manual_time_idx and not training:
        return played, played[:: options.target_index_subsample]
    return played, draws.pick(1, pool if options.use_interp_target else played, random)


def _dynamic_target_cameras(
    inputs: list[int], rig: Rig, options: MultiviewOptions, training: bool, random: Generator
) -> list[int]:
    if _is_fixed(options, training):
        return inputs
    among = inputs if options.select_target_views_input_dynamic else rig.targets
    cameras = draws.pick(count_targets(options), among, random)
    return cameras if training else sorted(cameras)
