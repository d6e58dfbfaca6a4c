"""Cuts a round's work into shards of equal cost."""

import heapq
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prebake.features import Feature
from prebake.plan.shard_size import shards_worth
from prebake.store.digests import Digest
from prebake.store.formats import write_table
from prebake.store.keys import KeyIndex, short_keys
from prebake.store.run import Run, RunOptions, Shard
from prebake.store.workspace import Workspace

MAX_SHARDS = 1024  # Airflow's limit on the tasks of one mapping


def plan_shards(
    run: Run,
    steps: Sequence[tuple[int, Feature, Digest]],
    work: Mapping[int, list[pa.Table]],
    options: RunOptions,
    first: int = 0,
    on_gpu: Container[int] = (),
) -> list[Shard]:
    """`steps` has each one's position and fingerprint, and `work` what it lacks in each partition.

    The steps `on_gpu` are spread over the slots. One shard of any other keeps all of a host's cores busy.
    """
    alike = defaultdict(list)  # the same work under another prefix, or with other lengths
    for step, feature, fingerprint in steps:
        alike[fingerprint].append((step, feature))
    shards: list[Shard] = []
    for fingerprint, [(step, feature), *_] in alike.items():
        if not (tables := [table for each, _ in alike[fingerprint] for table in work.get(each, []) if len(table)]):
            continue
        samples = distinct(pa.concat_tables(tables))
        lengths, places = np.unique(samples["seconds"].to_numpy(), return_inverse=True)
        costs = np.array([feature.estimate(seconds).cost for seconds in lengths.tolist()])[places].tolist()
        slots, most = (step in on_gpu and options.slots) or 1, MAX_SHARDS // len(steps)
        wanted = options.shards or shards_worth(sum(costs), Workspace.of(run), feature, fingerprint, slots, most)
        for rows in balance(costs, _units(samples["location"]), min(wanted, most)):
            table, number = samples.take(rows), first + len(shards)
            write_table(run.shard_file(number), table)
            seconds = pc.sum(table["seconds"]).as_py()
            shards.append(Shard(number=number, feature=step, samples=len(rows), seconds=seconds))
    return shards


def distinct(work: pa.Table) -> pa.Table:
    """One sample for each key, in order, and in one chunk, which each shard's `take` would otherwise make anew."""
    work, keys = work.combine_chunks(), short_keys(work["digest"])
    firsts = KeyIndex(keys).find(keys)
    places, lasts = np.arange(len(work)), np.zeros(len(work), np.intp)
    np.maximum.at(lasts, firsts, places)
    if (is_first := firsts == places).all():
        return work.append_column("spare", work["location"])
    # A duplicate's place is the spare, should the first copy go before it is read.
    return work.filter(is_first).append_column("spare", work["location"].take(lasts[is_first]))


def _units(locations: pa.ChunkedArray) -> list[int]:
    """A number for each run of samples in one file or row group, which are cheapest to read together."""
    parts = (pc.struct_field(locations, name) for name in ("path", "column", "group"))
    moves = (pc.not_equal(part[1:], part[:-1]).fill_null(False).to_numpy() for part in parts)
    return [0, *np.cumsum(np.logical_or.reduce(list(moves))).tolist()]


def without(samples: pa.Table, index: pa.Table, rejected: Iterable[Digest]) -> pa.Table:
    known = pa.concat_arrays([index["_digest"].combine_chunks(), pa.array(list(rejected), pa.string())])
    return samples.filter(pc.invert(pc.is_in(samples["digest"], known)))


def balance(costs: Sequence[float], units: Iterable[object], shards: int) -> list[list[int]]:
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


def _pieces(costs: Sequence[float], units: Iterable[object], shards: int) -> tuple[list[int], list[float]]:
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
