"""Measures a device's peak memory, and makes it run out."""

import gc
import resource
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch

PROBED_CLIPS = 2  # the self-check's batch, which must pass


def forget_peak(device: str) -> None:
    gc.collect()  # a patched model refers to itself
    if device == "cuda":
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    else:
        with suppress(OSError):
            Path("/proc/self/clear_refs").write_text("5")


def peak_bytes(device: str) -> int:
    """Of the GPU's tensors, or of the whole process."""
    if device == "cuda":
        return torch.cuda.max_memory_allocated()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


@contextmanager
def running_out(device: str, room: int) -> Iterator[None]:
    """The first real batch asks torch's allocator for more than any device has. A GPU also has only `room` bytes."""

    def overreach(layer: torch.nn.Module, inputs: tuple[Any, ...]) -> None:
        if isinstance(layer, torch.nn.Conv1d | torch.nn.Conv2d) and len(inputs[0]) > PROBED_CLIPS:
            hook.remove()
            torch.empty(1 << 55, device=device)

    if device == "cuda":
        torch.cuda.set_per_process_memory_fraction(min(room / torch.cuda.mem_get_info()[1], 1.0))
    try:
        with torch.nn.modules.module.register_module_forward_pre_hook(overreach) as hook:
            yield
    finally:
        if device == "cuda":
            torch.cuda.set_per_process_memory_fraction(1.0)
