"""Joins the manifest's keys to the cache's, so that every sample ends as a row, a named reject or a named drop."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from prebake.errors import Reject
from prebake.plan.known import Known
from prebake.plan.ledger import Mask, mask_of
from prebake.store.digests import Digest, digest_of_values
from prebake.store.keys import KEY_BYTES, KeyIndex, short_keys
from prebake.store.manifest import Manifest, Partition, conform, keys_of
from prebake.store.release import DROPPED, REJECTS

KEYS_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class SettledRows:
    """Some of the release's."""

    partition: Partition
    entries: list[pa.Table]  # for each feature, their places in its cache

    def __getitem__(self, some: slice) -> "SettledRows":
        return SettledRows(self.partition[some], [each[some] for each in self.entries])

    @classmethod
    def joined(cls, some: Sequence["SettledRows"]) -> "SettledRows":
        entries = [pa.concat_tables(each) for each in zip(*(rows.entries for rows in some), strict=True)]
        return cls(Partition.joined([rows.partition for rows in some]), entries)

    @property
    def sizes(self) -> NDArray[np.int64]:
        """In bytes, before compression."""
        metadata_bytes = self.partition.metadata.nbytes // len(self.partition)
        return np.asarray(metadata_bytes + sum(each["_bytes"].to_numpy() for each in self.entries))


class Accounts:
    """It holds some tens of bytes for each row, and reads the rest a partition at a time."""

    def __init__(self, manifest: Manifest, known: Known, features: int, lost: Mapping[str, Reject]) -> None:
        """`lost` has, by id, the samples whose media merge could not keep."""
        self.manifest, self.known, self._features, self._lost = manifest, known, range(features), lost
        self.rejected_early: Counter[str] = Counter()  # by source: before `keep_if` had its last word
        self.splits: dict[str, int] = {}  # each one's number in `split_of_row`
        self._is_row: list[Mask] = []
        rejects, dropped, keys, splits = [REJECTS.empty_table()], [DROPPED.empty_table()], [], []
        rows, seconds = Counter[str](), Counter[str]()
        for samples in manifest.samples():
            whole = self._settle(samples, rejects)
            self._is_row.append(whole)
            left_out = samples.select(["id", "dropped_by", "dropped_value"]).filter(samples["dropped_by"].is_valid())
            dropped.append(left_out.rename_columns(DROPPED.names))
            own = samples.filter(whole)
            keys.append(short_keys(own["row_key"]))
            names = own["split"].combine_chunks().dictionary_encode()
            numbers = [self.splits.setdefault(name, len(self.splits)) for name in names.dictionary.to_pylist()]
            splits.append(np.array(numbers, np.int32)[names.indices.to_numpy()])
            lengths = np.max([each["_seconds"].to_numpy() for each in self._entries(own)], axis=0)
            for source in own["source"].unique().to_pylist():
                of_source = mask_of(pc.equal(own["source"], source))
                rows[source] += int(of_source.sum())
                seconds[source] += lengths[of_source].sum()

        self.rejects, self.dropped = (pa.concat_tables(each).sort_by("id") for each in (rejects, dropped))
        self.row_keys = KeyIndex(np.concatenate([np.empty(0, f"S{KEY_BYTES}"), *keys]))
        self.split_of_row = np.concatenate([np.empty(0, np.int32), *splits])
        self.sources = [
            source.model_copy(update={"rows": rows[source.name], "seconds": round(float(seconds[source.name]), 3)})
            for source in manifest.sources
        ]

    def __len__(self) -> int:
        return len(self.split_of_row)

    def rows(self, wanted: Mask | None = None) -> Iterator[SettledRows]:
        """In the manifest's order. `wanted` has a flag for each row of the release."""
        start = 0
        for number, is_row in enumerate(self._is_row):
            chosen = is_row.copy()
            if wanted is not None:
                chosen[is_row] = wanted[start : (start := start + int(is_row.sum()))]
            if chosen.any():
                partition = self.manifest.partition(number).filter(chosen)
                yield SettledRows(partition, self._entries(partition.samples))

    def content(self, shape: Digest) -> Digest:
        """`digest_of_values(shape, the sorted row keys, the rejects)`, without a list of the keys."""
        digest = hashlib.sha256(f'["{shape}", ['.encode())
        for start in range(0, len(self), KEYS_AT_ONCE):
            keys = self.row_keys.sorted[start : start + KEYS_AT_ONCE].tobytes().hex(" ", KEY_BYTES).split()
            digest.update((", " * bool(start) + json.dumps(keys)[1:-1]).encode())
        digest.update(f"], {json.dumps(self.rejects.to_pydict(), sort_keys=True)}]".encode())
        drops = (digest_of_values(some.to_pydict()) for some in self.dropped.combine_chunks().to_batches(KEYS_AT_ONCE))
        return digest_of_values(digest.hexdigest(), *drops) if len(self.dropped) else digest.hexdigest()

    def _settle(self, samples: pa.Table, rejects: list[pa.Table]) -> Mask:
        """Which of them are rows. Each reject is the first that befell its sample."""
        early = samples.filter(samples["reason"].is_valid())
        rejects.append(conform(early, REJECTS))
        self.rejected_early.update(early["source"].to_pylist())
        whole = mask_of(pc.and_(samples["reason"].is_null(), samples["dropped_by"].is_null()))
        for feature in self._features:
            keys, name = keys_of(samples, feature), self.known.records[feature].name
            if (absent := whole & (self.known.lookup(feature).find(keys) < 0)).any():
                causes, found = self.known.rejects(feature), []
                for sample, key in zip(
                    *(each.filter(absent).to_pylist() for each in (samples["id"], keys)), strict=True
                ):
                    if key not in causes:
                        raise self.known.lost(feature, sample)
                    found.append({"id": sample, "feature": name, **vars(causes[key])})
                rejects.append(pa.Table.from_pylist(found, REJECTS))
                whole &= ~absent
        unkept = whole & mask_of(pc.is_in(samples["id"], pa.array(list(self._lost), pa.string())))
        found = [{"id": name, **vars(self._lost[name])} for name in samples["id"].filter(unkept).to_pylist()]
        rejects.append(pa.Table.from_pylist(found, REJECTS))
        return whole & ~unkept

    def _entries(self, samples: pa.Table) -> list[pa.Table]:
        return [self.known.entries(feature, keys_of(samples, feature)) for feature in self._features]
