"""Where a shard's time went: to the model, to padding, or to waiting for input."""

import time
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from prebake.media.payload import Seconds
from prebake.store.run import Run, ShardResult, ShardTiming

TELLING_SECONDS = 10  # in less, the one last commit would pass for a model that is starved

T = TypeVar("T")


class Stopwatch:
    def __init__(self, pads: bool, waits: bool = True) -> None:
        """`pads` if a batch is as long as its longest clip. Pictures are batched by equal shapes.

        `waits` if there is a model to wait for its input. With none, preparing the input is the work.
        """
        self._pads, self.waits = pads, waits
        self._started = time.monotonic()
        self._busy = self._media = self._padding = 0.0
        self._lead_in: Seconds | None = None

    def busy(self, batches: Iterator[T]) -> Generator[T, None, None]:
        """Only the time that it takes to give each batch is the model's. Storing the results is not."""
        asked = time.monotonic()
        for batch in batches:
            if self._lead_in is None:
                self._lead_in = asked - self._started
            self._busy += time.monotonic() - asked
            yield batch
            asked = time.monotonic()

    def add_batch(self, lengths: Sequence[Seconds]) -> None:
        self._media += sum(lengths)
        if self._pads:
            longest = max(lengths)
            self._padding += sum(longest - length for length in lengths)

    def read(self, device: str, start_up: Seconds) -> ShardTiming:
        encoding = time.monotonic() - self._started
        waiting = encoding - self._busy if self.waits else 0.0
        return ShardTiming(
            device=device,
            start_up=start_up,
            encoding=encoding,
            waiting=waiting,
            media=self._media,
            padding=self._padding,
            lead_in=waiting if self._lead_in is None else min(self._lead_in, waiting),
        )


def describe(timing: ShardTiming) -> str:
    padding = f"{_shares(timing)['padding_waste']:.1%} padding"
    if timing.encoding - timing.lead_in < TELLING_SECONDS:
        return padding
    return f"{padding}; the model waited for {timing.device_wait:.1%} of the time"


def timing_summary(run_folder: Path, numbers: Sequence[int] = ()) -> list[dict[str, Any]]:
    """For each of these finished shards, or all."""
    run = Run(run_folder)
    timings = {
        number: ShardResult.read(run.shard_result_file(number)).timing for number in numbers or range(len(run.shards))
    }
    return [{"shard": number, "device": each.device} | _shares(each) for number, each in timings.items() if each]


def _shares(timing: ShardTiming) -> dict[str, float]:
    return {"padding_waste": round(timing.padding_waste, 4), "device_wait": round(timing.device_wait, 4)}
