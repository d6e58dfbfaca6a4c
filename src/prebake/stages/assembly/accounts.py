"""Joins the manifest's keys to the cache's, so that every sample ends as a row or as a named reject."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from prebake.errors import CacheLost, Reject, TerminalError
from prebake.store.digests import Digest
from prebake.store.release import REJECTS, SourceRecord
from prebake.store.run import Run, ShardResult
from prebake.store.workspace import Workspace


@dataclass(frozen=True)
class Accounts:
    """`samples`, `metadata` and each of `entries` have one row for each row of the release."""

    samples: pa.Table
    metadata: pa.Table
    entries: list[pa.Table]  # for each feature, the place in its cache
    rejects: pa.Table  # one for each sample with no row: the first that befell it
    sources: list[SourceRecord]
    computed: int


def settle_accounts(run: Run, lost: Mapping[str, Reject] | None = None) -> Accounts:
    """`lost` has, by id, the samples whose media merge could not keep."""
    unused = ["seconds"] if run.plan.keep_media else ["seconds", "location"]
    samples = run.read(run.manifest_file).drop_columns(unused)
    passing = _shard_rejects(run)
    whole = pc.is_null(samples["reason"]).to_numpy().copy()
    rejects = samples.filter(~whole).select(["id", "reason", "detail"]).to_pylist()
    entries, computed = [], {}
    for feature in (planned.record for planned in run.plan.features):
        cache = Workspace.of(run).cache(feature.fingerprint)
        index = cache.index()
        places = pc.index_in(samples["digest"], index["_digest"].combine_chunks())
        absent = whole & pc.is_null(places).to_numpy()
        causes = cache.rejects() | run.plan.earlier_rejects | passing.get(feature.fingerprint, {})
        for sample in samples.filter(absent).select(["id", "digest"]).to_pylist():
            if (cause := causes.get(sample["digest"])) is None:
                raise CacheLost(
                    f"{sample['id']} has neither a result nor a reject for {feature.name} in {cache.folder}. "
                    "Start a new run, which computes what the cache has lost."
                )
            rejects.append({"id": sample["id"], "feature": feature.name, **vars(cause)})
        whole &= ~absent
        entries.append(index.drop_columns("_digest").take(places))
        written = index["_digest"].filter(pc.match_substring(index["segment"], run.plan.stamp))
        computed[feature.fingerprint] = len(written.unique())

    if lost:
        rejects += [{"id": name, **vars(cause)} for name, cause in lost.items()]
        whole &= ~pc.is_in(samples["id"], pa.array(list(lost))).to_numpy()
    samples = _only(samples, whole)
    entries = [_only(each, whole).append_column("_digest", samples["digest"]) for each in entries]
    seconds = np.max([each["_seconds"].to_numpy() for each in entries], axis=0)
    return Accounts(
        samples=samples,
        metadata=_only(run.read(run.metadata_file), whole),
        entries=entries,
        rejects=pa.Table.from_pylist(rejects, REJECTS).sort_by("id"),
        sources=[
            source.model_copy(update={"rows": int(own.sum()), "seconds": round(float(seconds[own].sum()), 3)})
            for source in run.plan.sources
            for own in [pc.equal(samples["source"], source.name).to_numpy()]
        ],
        computed=sum(computed.values()),
    )


def _only(table: pa.Table, rows: NDArray[np.bool_]) -> pa.Table:
    """In one chunk, since each part's `take` would join them anew."""
    return (table if rows.all() else table.filter(rows)).combine_chunks()


def _shard_rejects(run: Run) -> dict[Digest, dict[Digest, Reject]]:
    """By fingerprint, then by digest."""
    rejects: dict[Digest, dict[Digest, Reject]] = {}
    for shard in run.plan.shards:
        if not (path := run.shard_result_file(shard.number)).exists():
            raise TerminalError(
                f"Shard {shard.number} has not finished. Run `prebake precompute {run.folder}`, then merge again."
            )
        fingerprint = run.plan.features[shard.feature].record.fingerprint
        rejects.setdefault(fingerprint, {}).update(ShardResult.read(path).rejects)
    return rejects
