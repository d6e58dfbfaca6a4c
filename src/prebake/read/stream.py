"""One pass over a split in long reads, shared out among ranks and DataLoader workers."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import torch
from torch.utils.data import IterableDataset, get_worker_info

from prebake.read.layout import layout_of, select
from prebake.read.pinned import ReleaseAddress, pin
from prebake.read.ranks import find_rank, share
from prebake.read.rows import Rows, TensorRow, tensor_bytes

RUN_BYTES = 4 << 20
RUN_ROWS = 512
RUNS_MIXED = 16  # held at once, and shuffled together
MIXED_BYTES = 512 << 20  # unless their tensors pass this, as video does
FEWEST_RUNS = 64  # so that a small split also mixes well


class ReleaseStream(IterableDataset[TensorRow]):
    """Every row once in each epoch, over all ranks and workers. Nothing from the Hub is kept on disk.

    Ranks get counts that differ by one at most. With `drop_last` they get the same, and up to
    `world_size - 1` rows sit the epoch out.
    """

    def __init__(
        self,
        location: ReleaseAddress,
        split: str = "train",
        *,
        revision: str | None = None,
        columns: Sequence[str] | None = None,
        shuffle: bool = False,
        seed: int = 0,
        drop_last: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        rank, world_size = find_rank(rank, world_size)
        pinned = pin(location, revision)
        self.revision = pinned.revision
        self.facts = pinned.facts
        self._parts = pinned.open(split)
        self._rows = Rows(self._parts, select(layout_of(pinned.release, self._parts.schema()), columns))
        self._shuffle, self._seed = shuffle, seed
        spare = self._parts.rows % world_size if drop_last else 0
        self._turns = share(range(self._parts.rows - spare), rank, world_size)  # places in the epoch's order
        self._epoch = torch.zeros((), dtype=torch.int64).share_memory_()  # so that persistent workers see it change

    def __repr__(self) -> str:
        return f"<ReleaseStream of {len(self):,} rows at {self.revision}: {', '.join(self._rows.layout)}>"

    def __len__(self) -> int:
        """This rank's rows."""
        return len(self._turns)

    def set_epoch(self, epoch: int) -> None:
        """Call it on every rank before each epoch, for a new order."""
        self._epoch.fill_(epoch)

    def __iter__(self) -> Iterator[TensorRow]:
        worker = get_worker_info()
        turns = share(self._turns, worker.id, worker.num_workers) if worker else self._turns
        return self._stream(turns, int(self._epoch))

    def _stream(self, turns: range, epoch: int) -> Iterator[TensorRow]:
        runs = self._runs(turns, epoch)
        random = np.random.default_rng([self._seed, epoch, turns.start + 1])
        while mixed := list(islice(runs, RUNS_MIXED)):
            rows = (row for run in mixed for row in self._rows.of(run))
            yield from _shuffled(rows, random) if self._shuffle else rows

    def _runs(self, turns: range, epoch: int) -> Iterator[range]:
        """The positions that fall on some turns. Every process works out the same order, and takes its own piece."""
        most_rows = min(RUN_ROWS, self._parts.rows // FEWEST_RUNS) if self._shuffle else RUN_ROWS
        runs = list(self._parts.runs(RUN_BYTES, most_rows))
        if self._shuffle:
            runs = [runs[number] for number in np.random.default_rng([self._seed, epoch]).permutation(len(runs))]
        passed = 0
        for run in runs:
            if own := run[max(turns.start - passed, 0) : max(turns.stop - passed, 0)]:
                yield own
            passed += len(run)


def _shuffled(rows: Iterator[TensorRow], random: np.random.Generator) -> Iterator[TensorRow]:
    while held := list(_until_full(rows)):
        held = [held[number] for number in random.permutation(len(held))]
        while held:
            yield held.pop()  # so that a row is freed once it is used


def _until_full(rows: Iterator[TensorRow]) -> Iterator[TensorRow]:
    room = MIXED_BYTES
    while room > 0 and (row := next(rows, None)):
        room -= tensor_bytes(row)
        yield row
