"""Keeps a model fed: decoding runs ahead of it, and batches hold clips of like length."""

import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from prebake.console import log
from prebake.cores import usable_cores
from prebake.errors import Reject
from prebake.features.loaded import LoadedFeature, Ready
from prebake.media.payload import Seconds
from prebake.stages.faults import OUT_OF_MEMORY, Fault, attempt
from prebake.store.cache import Row
from prebake.store.formats import cut_by_size

# Sorting this many batches' worth at once keeps padding to a few percent.
BATCHES_PER_WINDOW = 32
MIN_WINDOW_SECONDS = 60
MAX_WINDOW_SECONDS = 2 * 3600
WINDOW_BYTES = 256 << 20
MOST_DECODERS = 16  # they share one interpreter, and a host's cores serve all its GPUs
LANE_SECONDS = 8  # a lane's share of a batch, in sizing a window; lanes idle only at a window's end
LONGEST_IN_A_LANE = 60  # a longer clip gets all the cores, which bounds memory
SHORTEST_SECONDS = 0.04  # what an image counts for in a batch

Task = TypeVar("Task")
Result = TypeVar("Result")
Inputs = Sequence[tuple[str, Ready]]  # each with its name
Results = list[tuple[int, Row | Reject | Fault]]  # each with its position among the inputs
Holding = Callable[[list[int]], AbstractContextManager[Any]]


def decode_ahead(
    tasks: Sequence[Task],
    seconds: Sequence[Seconds],
    decode: Callable[[Task], Result],
    budget: Seconds,
    held_bytes: Sequence[int] = (),
) -> Generator[list[tuple[Task, Result]], None, None]:
    """Yield windows of decoded tasks. The next window is decoded while the caller works on this one.

    Windows are cut by `held_bytes` where that is known, and else by `seconds`. A sample that overfills its window
    may have to wait its turn: two windows' worth is all that is held at once.
    """
    size = min(max(BATCHES_PER_WINDOW * budget, MIN_WINDOW_SECONDS), MAX_WINDOW_SECONDS)
    windows = cut_by_size(held_bytes, WINDOW_BYTES) if any(held_bytes) else cut_by_size(seconds, size)
    pool = ThreadPoolExecutor(min(usable_cores(), MOST_DECODERS), "decode")
    ready: list[tuple[Task, Future[Result]]] = []
    held = 0
    try:
        for window in [*windows, slice(0)]:
            held_before, held = held, sum(held_bytes[window])
            if held_before + held > 2 * WINDOW_BYTES:
                yield [(task, future.result()) for task, future in ready]
                ready = []
            ahead = [(task, pool.submit(decode, task)) for task in tasks[window]]
            yield [(task, future.result()) for task, future in ready]
            ready = ahead
    finally:
        pool.shutdown(cancel_futures=True)


def in_background(results: Iterator[Result]) -> Generator[Result, None, None]:
    """Keeps a GPU at work while the caller stores what it gave."""
    ready: SimpleQueue[Result | None] = SimpleQueue()
    abandoned = threading.Event()

    def compute() -> None:
        try:
            while not abandoned.is_set() and (result := next(results, None)) is not None:
                ready.put(result)
        finally:
            ready.put(None)

    with ThreadPoolExecutor(1, "device") as pool:
        job = pool.submit(compute)
        try:
            while (result := ready.get()) is not None:
                yield result
        finally:
            abandoned.set()
        job.result()


class Batcher:
    """Encodes under a budget of padded seconds, which it lowers for good when memory runs out."""

    def __init__(self, encoder: LoadedFeature) -> None:
        self.encoder, self.device = encoder, str(encoder.device)
        self.budget, self._lanes = encoder.batch_seconds, encoder.lanes

    @property
    def seconds_at_once(self) -> Seconds:
        return self._lanes.count * LANE_SECONDS if self._lanes else self.budget

    def encode(self, inputs: Inputs, holding: Holding = nullcontext) -> Generator[Results, None, None]:
        """Yield each batch's results. `holding` is entered around the model's work on one."""
        # Longest first, so that a budget that is too high shows at once.
        waiting = sorted(range(len(inputs)), key=lambda position: -inputs[position][1].seconds)
        while waiting:
            seconds = inputs[waiting[0]][1].seconds or SHORTEST_SECONDS
            if self._lanes and seconds <= LONGEST_IN_A_LANE:
                yield from self._lanes.map(partial(self._encode, inputs, holding), [[each] for each in waiting])
                return
            batch = waiting[: max(int(self.budget / seconds + 1e-9), 1)]
            results = self._encode(inputs, holding, batch)
            if len(batch) > 1 and isinstance(fault := results[0][1], Fault) and fault.reason == OUT_OF_MEMORY:
                self.budget = len(batch) // 2 * seconds
                log.warning("Out of memory on %d clips; batches now hold %.0f s.", len(batch), self.budget)
                continue
            del waiting[: len(batch)]
            yield results

    def _encode(self, inputs: Inputs, holding: Holding, batch: list[int]) -> Results:
        names, clips = zip(*(inputs[position] for position in batch), strict=True)
        with holding(batch):
            rows = attempt(names, lambda: self.encoder.encode(clips))
        return [(each, rows) for each in batch] if isinstance(rows, Fault) else list(zip(batch, rows, strict=True))
