"""Subtracts the cache from the manifest, and cuts the rest into shards of equal cost."""

import heapq
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prebake.features import Feature
from prebake.plan.shard_size import shards_worth
from prebake.sources.location import Location
from prebake.store.cache import Cache
from prebake.store.digests import Digest
from prebake.store.formats import write_table
from prebake.store.run import PlannedFeature, Run, RunOptions, Shard
from prebake.store.workspace import Workspace

MAX_SHARDS = 1024  # Airflow's limit on the tasks of one mapping


def plan_shards(
    run: Run, samples: pa.Table, features: list[Feature], planned: list[PlannedFeature], options: RunOptions
) -> list[Shard]:
    shards: list[Shard] = []
    workspace = Workspace.of(run)
    fingerprints = [each.record.fingerprint for each in planned]
    for position, fingerprint in enumerate(fingerprints):
        if fingerprint in fingerprints[:position]:  # the same work under another prefix
            continue
        work = uncached(samples, workspace.cache(fingerprint), options.retry_rejects)
        costs = [features[position].estimate(seconds).cost for seconds in work["seconds"].to_pylist()]
        wanted = options.shards or shards_worth(sum(costs), workspace, features[position], fingerprint)
        for rows in balance(costs, _units(work), min(wanted, MAX_SHARDS // len(features))):
            table = work.take(rows)
            write_table(run.shard_file(len(shards)), table)
            seconds = pc.sum(table["seconds"]).as_py()
            shards.append(Shard(number=len(shards), feature=position, samples=len(rows), seconds=seconds))
    return shards


def uncached(samples: pa.Table, cache: Cache, retry_rejects: bool) -> pa.Table:
    """One sample for each digest that the cache has no answer for, in the manifest's order."""
    needed = samples.select(["id", "digest", "seconds", "location"])
    work = without(needed, cache.index(), [] if retry_rejects else cache.rejects())
    digests = work["digest"].combine_chunks()
    firsts = pc.index_in(digests, digests).to_numpy()
    places, lasts = np.arange(len(work)), np.zeros(len(work), np.intp)
    np.maximum.at(lasts, firsts, places)
    if (is_first := firsts == places).all():
        return work.append_column("spare", work["location"])
    # A duplicate's place is the spare, should the first copy go before it is read.
    return work.filter(is_first).append_column("spare", work["location"].take(lasts[is_first]))


def _units(work: pa.Table) -> Iterator[str]:
    batches = work.select(["location"]).to_batches(8192)
    return (Location.loads(text).unit for batch in batches for text in batch["location"].to_pylist())


def without(samples: pa.Table, index: pa.Table, rejected: Iterable[Digest]) -> pa.Table:
    known = pa.concat_arrays([index["_digest"].combine_chunks(), pa.array(list(rejected), pa.string())])
    wanted = pc.and_(pc.is_valid(samples["digest"]), pc.invert(pc.is_in(samples["digest"], known)))
    return samples.filter(wanted).combine_chunks()  # or each shard's `take` would join the chunks anew


def balance(costs: Sequence[float], units: Iterable[str], shards: int) -> list[list[int]]:
    """Deal positions into at most `shards` lists of about equal cost: the dearest first, to the lightest."""
    if not costs:
        return []
    if shards == 1:
        return [list(range(len(costs)))]
    pieces, piece_costs = _pieces(costs, units, shards)
    owners = np.zeros(len(piece_costs), np.intp)
    loads = [(0.0, number) for number in range(shards)]
    for piece in np.argsort(-np.array(piece_costs), kind="stable"):
        load, number = loads[0]
        owners[piece] = number
        heapq.heapreplace(loads, (load + piece_costs[piece], number))
    dealt = owners[pieces]
    return [np.flatnonzero(dealt == number).tolist() for number in np.unique(dealt)]


def _pieces(costs: Sequence[float], units: Iterable[str], shards: int) -> tuple[list[int], list[float]]:
    """Each position's piece, and each piece's cost.

    A unit stays together, unless it would tip the balance. So do a few neighbours, which merge then finds in one
    cache segment.
    """
    largest, neighbours = sum(costs) / shards / 16, len(costs) // (shards * 256)
    pieces, piece_costs = [], list[float]()
    start, last_unit = 0, None
    for position, (cost, unit) in enumerate(zip(costs, units, strict=True)):
        if piece_costs and (unit == last_unit or position - start < neighbours) and piece_costs[-1] + cost <= largest:
            piece_costs[-1] += cost
        else:
            piece_costs.append(cost)
            start = position
        pieces.append(len(piece_costs) - 1)
        last_unit = unit
    return pieces, piece_costs
