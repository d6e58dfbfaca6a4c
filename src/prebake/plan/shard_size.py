"""How many shards some work is worth: one for each slot, or as many waves as leave start-up a small share of each."""

from collections.abc import Iterator
from contextlib import suppress
from statistics import median
from typing import NamedTuple

from prebake.errors import TerminalError
from prebake.features import Feature
from prebake.features.inputs import FromMedia
from prebake.store.digests import Digest
from prebake.store.run import Run, ShardResult, ShardTiming
from prebake.store.workspace import Workspace

START_UP_SHARE = 0.04  # to stay under 5%, though shards are not quite equal
LEAST_START_UPS = 0.5  # of work, for which a slot is taken that would otherwise stand idle
TASK_SECONDS = 5  # for the scheduler, the container and Python, which no shard can time
LEAST_COST = 600  # of a shard, however slow the model
ENOUGH_SECONDS = 20  # a shorter spell of encoding is mostly warm-up
RUNS_CONSULTED = 50


class Pace(NamedTuple):
    start_up: float  # in seconds
    speed: float  # cost for each second; for audio, about the multiple of real time


# Until a fingerprint has been timed, that of a fast GPU: too many shards would waste one, and too few waste nothing.
ASSUMED = Pace(start_up=25, speed=1000)
ASSUMED_FOR_PICTURES = Pace(start_up=25, speed=70)  # a VAE: 81 frames at 480p in 2.5 s


def shards_worth(
    cost: float, workspace: Workspace, feature: Feature, fingerprint: Digest, slots: int, most: int
) -> int:
    """More than `slots` are whole waves, so each feature keeps every slot busy, however wrong its speed is."""
    if cost < 2 * LEAST_COST:
        return 1
    pace = measured_pace(workspace, feature, fingerprint) or _assumed_pace(feature)

    def lasting(start_ups: float) -> int:
        return min(int(cost / max(start_ups * (pace.start_up + TASK_SECONDS) * pace.speed, LEAST_COST)), most)

    waves = lasting(1 / START_UP_SHARE - 1) // slots
    return waves * slots or max(min(lasting(LEAST_START_UPS), slots), 1)


def _assumed_pace(feature: Feature) -> Pace:
    reads_pictures = isinstance(feature.reads, FromMedia) and not feature.reads.media.is_sound
    return ASSUMED_FOR_PICTURES if reads_pictures else ASSUMED


def measured_pace(workspace: Workspace, feature: Feature, fingerprint: Digest) -> Pace | None:
    """From the latest shards that add up to enough time on one kind of device."""
    timings: list[ShardTiming] = []
    cost = seconds = 0.0
    for computed, timing in _history(workspace, fingerprint):
        if timings and timing.device.partition(":")[0] != timings[0].device.partition(":")[0]:
            continue
        timings.append(timing)
        cost += computed * feature.estimate(timing.media / computed).cost
        seconds += timing.encoding
        # A process that serves several shards loads the model for the first alone.
        if seconds >= ENOUGH_SECONDS and (start_ups := [each.start_up for each in timings if each.start_up]):
            return Pace(median(start_ups), cost / seconds)
    return None


def _history(workspace: Workspace, fingerprint: Digest) -> Iterator[tuple[int, ShardTiming]]:
    """Each shard's count and timing, from the newest run of any recipe back."""
    runs = [run for recipe in workspace.recipes() for run in workspace.runs(recipe)]
    for run in sorted(runs, key=_last_shard_time, reverse=True)[:RUNS_CONSULTED]:
        with suppress(TerminalError, FileNotFoundError):  # it has no plan yet, or gc has taken it
            for shard in run.shards:
                path = run.shard_result_file(shard.number)
                if run.plan.features[shard.feature].record.fingerprint == fingerprint and path.exists():
                    result = ShardResult.read(path)
                    if result.timing and result.computed:
                        yield result.computed, result.timing


def _last_shard_time(run: Run) -> tuple[int, int]:
    with suppress(FileNotFoundError):
        return run.shard_file(0).parent.stat().st_mtime_ns, run.sequence
    return 0, 0
