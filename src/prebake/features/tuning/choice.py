"""Chooses how a model runs: tuned for lone clips on a CPU, in exact batches, or as its library built it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import torch

from prebake.console import log
from prebake.features.compute import Compute
from prebake.features.device import batch_seconds_for, inference
from prebake.features.tuning import onednn, tuning_is_off
from prebake.features.tuning.lanes import CoreLanes, keep_freed_memory
from prebake.features.tuning.patches import Outputs, Patches, keep_if_same, probe_clip
from prebake.media.audio import Samples
from prebake.media.payload import Seconds

PROBE_SECONDS = (0.7, 0.45)  # the first spans several tiles; the second is its batch-mate


class Tunable(Protocol):
    """Each is None for an architecture that it is not known to suit."""

    @property
    def speed_up(self) -> Callable[[Patches], None] | None:
        """For one clip in each call, and calls from several threads."""

    @property
    def batch_exactly(self) -> Callable[[Patches], None] | None: ...


class Choice(NamedTuple):
    batch_seconds: Seconds = 0.0  # 0 if the model must get one clip at a time
    lanes: CoreLanes | None = None


def tune(
    model: Tunable, run: Callable[[Sequence[Samples]], list[Outputs]], rate: int, device: torch.device, compute: Compute
) -> Choice:
    """`run` gives each clip's own outputs."""

    def passes(name: str, change: Callable[[Patches], None], clips: int) -> bool:
        probes = [probe_clip(round(seconds * rate)) for seconds in PROBE_SECONDS[:clips]]
        with inference():
            expected = [output for clip in probes for output in run([clip])[0]]
            return keep_if_same(name, change, lambda: [output for clip in run(probes) for output in clip], expected)

    budget = batch_seconds_for(device) if compute.batch_seconds is None else compute.batch_seconds
    if tuning_is_off():
        return Choice()
    if budget:
        return Choice(budget if model.batch_exactly and passes("batching", model.batch_exactly, 2) else 0.0)
    if device.type != "cpu" or compute.precision == "bfloat16" or not model.speed_up:
        return Choice()
    if not onednn.suits_this_cpu():
        log.info("The tuned layers need an x86 CPU with AVX2, so the library's own layers are used.")
        return Choice()
    keep_freed_memory()
    return Choice(lanes=CoreLanes() if passes("the tuned layers", model.speed_up, 1) else None)
