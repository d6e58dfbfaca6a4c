"""Subtracts the cache from the manifest, and cuts the rest into shards of equal cost."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prebake.features import Feature
from prebake.sources.location import Location
from prebake.store.cache import Cache
from prebake.store.digests import Digest
from prebake.store.formats import cut_by_size, write_table
from prebake.store.run import PlannedFeature, Run, RunOptions, Shard
from prebake.store.workspace import Workspace

SHARD_SECONDS = 10 * 3600
MAX_SHARDS = 1024  # Airflow's limit on the tasks of one mapping


def plan_shards(
    run: Run, samples: pa.Table, features: list[Feature], planned: list[PlannedFeature], options: RunOptions
) -> list[Shard]:
    shards: list[Shard] = []
    fingerprints = [each.record.fingerprint for each in planned]
    for position, fingerprint in enumerate(fingerprints):
        if fingerprint in fingerprints[:position]:  # the same work under another prefix
            continue
        work = uncached(samples, Workspace.of(run).cache(fingerprint), options.retry_rejects)
        costs = [features[position].estimate(seconds).cost for seconds in work["seconds"].to_pylist()]
        units = [Location.loads(text).unit for text in work["location"].to_pylist()]
        wanted = options.shards or math.ceil(sum(costs) / SHARD_SECONDS)
        for rows in balance(costs, units, min(wanted, MAX_SHARDS // len(features))):
            table = work.take(rows)
            write_table(run.shard_file(len(shards)), table)
            seconds = pc.sum(table["seconds"]).as_py()
            shards.append(Shard(number=len(shards), feature=position, samples=len(rows), seconds=seconds))
    return shards


def uncached(samples: pa.Table, cache: Cache, retry_rejects: bool) -> pa.Table:
    """One sample for each digest that the cache has no answer for, in the manifest's order."""
    work = without(samples, cache.index(), [] if retry_rejects else cache.rejects())
    ends = [("id", "first"), ("seconds", "first"), ("location", "first"), ("location", "last"), ("place", "first")]
    work = work.append_column("place", pa.array(np.arange(len(work))))
    work = work.group_by("digest", use_threads=False).aggregate(ends).sort_by("place_first")
    columns = ["id_first", "digest", "seconds_first", "location_first", "location_last"]
    # A duplicate's place is the spare, should the first copy go before it is read.
    return work.select(columns).rename_columns(["id", "digest", "seconds", "location", "spare"])


def without(samples: pa.Table, index: pa.Table, rejected: Iterable[Digest]) -> pa.Table:
    known = pa.concat_arrays([index["_digest"].combine_chunks(), pa.array(list(rejected), pa.string())])
    return samples.filter(pc.and_(pc.is_valid(samples["digest"]), pc.invert(pc.is_in(samples["digest"], known))))


def balance(costs: Sequence[float], units: Sequence[str], shards: int) -> list[list[int]]:
    """Deal positions into at most `shards` lists of about equal cost: the dearest first, to the lightest."""
    if not costs:
        return []
    by_unit = defaultdict(list)
    for position, unit in enumerate(units):
        by_unit[unit].append(position)
    # A unit stays together, unless it is so large that it would tip the balance.
    largest = sum(costs) / shards / 16
    pieces = [
        (sum(costs[position] for position in positions[piece]), positions[piece])
        for positions in by_unit.values()
        for piece in cut_by_size([costs[position] for position in positions], largest)
    ]
    dealt: list[list[int]] = [[] for _ in range(shards)]
    loads = [(0.0, number) for number in range(shards)]
    for cost, positions in sorted(pieces, key=lambda piece: -piece[0]):
        load, number = loads[0]
        heapq.heapreplace(loads, (load + cost, number))
        dealt[number] += positions
    return [sorted(positions) for positions in dealt if positions]
