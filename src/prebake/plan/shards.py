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
    dropped: Sequence[pa.Table] = (),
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
        samples = distinct(pa.concat_tables(tables), dropped)
        lengths, places = np.unique(samples["seconds"].to_numpy(), return_inverse=True)
        costs = np.array([feature.estimate(seconds).cost for seconds in lengths.tolist()])[places].tolist()
        slots, most = (step in on_gpu and options.slots) or 1, MAX_SHARDS // len(steps)
        wanted = options.shards or shards_worth(sum(costs), Workspace.of(run), feature, fingerprint, slots, most)
        if pc.struct_field(samples["location"], "offset").null_count < len(samples):
            dealt = in_order(costs, min(wanted, most))
        else:
            dealt = balance(costs, _units(samples["location"]), min(wanted, most))
        for rows in dealt:
            table, number = samples.take(rows), first + len(shards)
            write_table(run.shard_file(number), table)
            seconds = pc.sum(table["seconds"]).as_py()
            shards.append(Shard(number=number, feature=step, samples=len(rows), seconds=seconds))
    return shards


def distinct(work: pa.Table, dropped: Sequence[pa.Table] = ()) -> pa.Table:
    """One sample for each key, in order, and in one chunk, which each shard's `take` would otherwise make anew.

    Its `spares` are the places of its duplicates, should it go before it is read. Those that were `dropped` count too:
    of a Hub source, download fetched one copy, which may be such a one.
    """
    work = work.combine_chunks()
    copies = pa.concat_tables(each.select(["digest", "location"]) for each in (work, *dropped))
    keys = short_keys(copies["digest"])
    firsts = KeyIndex(keys[: len(work)]).find(keys)
    is_first = firsts == np.arange(len(keys))
    others = np.flatnonzero(~is_first & (firsts >= 0))
    others = others[np.argsort(firsts[others], kind="stable")]
    ends = np.searchsorted(firsts[others], np.flatnonzero(is_first), "right")
    spares = pa.ListArray.from_arrays(np.append(0, ends), copies["location"].take(others).combine_chunks())
    return work.filter(is_first[: len(work)]).append_column("spares", spares)


def _units(locations: pa.ChunkedArray) -> list[int]:
    """A number for each run of samples in one file or row group, which are cheapest to read together."""
    parts = (pc.struct_field(locations, name) for name in ("path", "column", "group"))
    moves = (pc.not_equal(part[1:], part[:-1]).fill_null(False).to_numpy() for part in parts)
    return [0, *np.cumsum(np.logical_or.reduce(list(moves))).tolist()]


def without(samples: pa.Table, index: pa.Table, rejected: Iterable[Digest]) -> pa.Table:
    known = pa.concat_arrays([index["_digest"].combine_chunks(), pa.array(list(rejected), pa.string())])
    return samples.filter(pc.invert(pc.is_in(samples["digest"], known)))


def in_order(costs: Sequence[float], shards: int) -> list[list[int]]:
    """For spans. A compressed recording is decoded from its start, so as few shards as can be should open it."""
    ends = np.cumsum(costs)
    owners = ((ends - np.divide(costs, 2)) / (ends[-1] or 1) * shards).astype(np.intp)
    return [each.tolist() for each in np.split(np.arange(len(costs)), np.flatnonzero(np.diff(owners)) + 1)]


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
