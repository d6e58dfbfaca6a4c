"""What the run computed, what it found in the cache, and how long each shard took."""

from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from prebake.report.subject import Subject
from prebake.store.run import Run, Shard, ShardResult


class Work(NamedTuple):
    """Of one feature. A row is computed or is a hit, and a duplicate of a computed row is a hit."""

    feature: str
    computed: int
    hits: int
    shards: list[tuple[Shard, ShardResult]]  # the slowest first


def work_done(subject: Subject, run: Run) -> Iterator[Work]:
    for position, feature in enumerate(subject.release.features):
        own = [shard for shard in run.shards if shard.feature == position]
        shards = [(shard, ShardResult.read(run.shard_result_file(shard.number))) for shard in own]
        shards.sort(key=lambda each: -(timing.start_up + timing.encoding if (timing := each[1].timing) else 0))
        computed = max(_rows_among(subject, run, own) - sum(result.found for _, result in shards), 0)
        yield Work(feature.name, computed, subject.release.rows - computed, shards)


def _rows_among(subject: Subject, run: Run, shards: list[Shard]) -> int:
    """Not the shards' own counts, which leave out what an attempt committed before it died."""
    if not shards:
        return 0
    planned = pa.chunked_array(
        chunk for shard in shards for chunk in run.read(run.shard_file(shard.number))["digest"].chunks
    )
    return int(pc.sum(pc.is_in(planned, subject.rows["digest"])).as_py())
