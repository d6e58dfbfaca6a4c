"""A clip for each core. That scales better than all cores on each layer, and threads share one copy of the weights."""

import ctypes
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

import torch

MAX_LANES = 8  # more would queue for the interpreter's lock, so further cores share a lane

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3

Item = TypeVar("Item")
Result = TypeVar("Result")


class CoreLanes:
    def __init__(self) -> None:
        self._cores = torch.get_num_threads()
        self._cores_each = math.ceil(self._cores / MAX_LANES)
        self.count = self._cores // self._cores_each

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        if min(self.count, len(items)) < 2:
            yield from map(function, items)
            return
        pool = ThreadPoolExecutor(self.count, "lane", self._take_cores)
        try:
            yield from pool.map(function, items)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)  # a stopped shard commits first
            torch.set_num_threads(self._cores)

    def _take_cores(self) -> None:
        torch.get_num_threads()  # a thread's first call takes the process's setting, and would undo its own
        torch.set_num_threads(self._cores_each)


def keep_freed_memory() -> None:
    """glibc hands a large tensor's pages back as it is freed, and the next layer faults them in again."""
    with suppress(AttributeError):  # another C library
        set_option = ctypes.CDLL(None).mallopt
        set_option(_M_MMAP_THRESHOLD, 32 << 20)
        set_option(_M_TOP_PAD, 64 << 20)
        set_option(_M_TRIM_THRESHOLD, 256 << 20)
