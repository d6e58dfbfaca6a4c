"""The manifest: every sample of every source, as two tables with the same rows."""

from dataclasses import dataclass
from itertools import islice, zip_longest
from typing import Any

import pyarrow as pa

from prebake.console import count, log
from prebake.errors import Reject, TerminalError
from prebake.sources import Source
from prebake.sources.base import Listing, Sample
from prebake.store.digests import digest_of_values
from prebake.store.release import SourceRecord
from prebake.store.workspace import Workspace

SAMPLES = pa.schema(
    {
        "id": pa.string(),
        "source": pa.string(),
        "split": pa.string(),
        "row_key": pa.string(),  # changes whenever the sample's row would
        "digest": pa.string(),
        "seconds": pa.float64(),
        "location": pa.string(),
        "reason": pa.string(),  # set, with `detail`, for a sample that its source rejected
        "detail": pa.string(),
    }
)


@dataclass(frozen=True)
class Manifest:
    samples: pa.Table
    metadata: pa.Table  # the release's own columns: `id`, then what the sources carry along
    sources: list[SourceRecord]


def build_manifest(sources: list[Source], workspace: Workspace, limit: int | None) -> Manifest:
    listings = {source.label: source.scan(workspace, limit) for source in sources}
    chosen = _share_out(limit, {name: listing.samples for name, listing in listings.items()})
    entries = [_entry(name, sample) for name, samples in chosen.items() for sample in samples]
    return Manifest(
        samples=pa.Table.from_pylist(entries, SAMPLES),
        metadata=_one_schema({name: _metadata(name, samples) for name, samples in chosen.items() if samples}),
        sources=[_record(name, listing, len(chosen[name])) for name, listing in listings.items()],
    )


def _share_out(limit: int | None, samples: dict[str, list[Sample]]) -> dict[str, list[Sample]]:
    """A preview takes from the sources in turn, so that it shows them all."""
    if limit is None:
        return samples
    turns = zip_longest(*([name] * len(each) for name, each in samples.items()))
    taken = list(islice((name for turn in turns for name in turn if name), limit))
    return {name: each[: taken.count(name)] for name, each in samples.items()}


def _entry(source: str, sample: Sample) -> dict[str, Any]:
    entry = {"id": f"{source}/{sample.key}", "source": source, "split": sample.split}
    content = sample.content
    if isinstance(content, Reject):
        return {**entry, "reason": content.reason, "detail": content.detail}
    return {
        **entry,
        "row_key": digest_of_values(entry, content.digest, sample.metadata)[:32],
        "digest": content.digest,
        "seconds": content.seconds,
        "location": content.location.dumps(),
    }


def _metadata(source: str, samples: list[Sample]) -> pa.Table:
    columns = {"id": pa.array([f"{source}/{sample.key}" for sample in samples])}
    names = dict.fromkeys(name for sample in samples for name in sample.metadata)
    for name in sorted(names, key=lambda name: name != "text"):
        try:
            values = pa.array([sample.metadata.get(name) for sample in samples])
        except (pa.ArrowException, OverflowError) as error:
            raise TerminalError(
                f"The column {name!r} of the source {source!r} mixes types ({error}). Make them the same."
            ) from None
        columns["source_id" if name == "id" else name] = values
    return pa.table(columns)


def _one_schema(tables: dict[str, pa.Table]) -> pa.Table:
    first_seen: dict[str, tuple[str, pa.Field]] = {}
    for source, table in tables.items():
        for field in (field for field in table.schema if field.type != pa.null()):
            other_source, other = first_seen.setdefault(field.name, (source, field))
            try:
                pa.unify_schemas([pa.schema([other]), pa.schema([field])], promote_options="permissive")
            except pa.ArrowException:
                raise TerminalError(
                    f"The column {field.name!r} is {other.type} in the source {other_source!r} and {field.type} "
                    f"in {source!r}. Rename one of them, or make the types the same."
                ) from None
    return pa.concat_tables(tables.values(), promote_options="permissive")


def _record(name: str, listing: Listing, samples: int) -> SourceRecord:
    skipped = "".join(f", {number:,} skipped ({cause})" for cause, number in listing.skipped.items())
    log.info("Source %s: %s, %s%s", name, listing.layout, count(samples, "sample"), skipped)
    return SourceRecord(
        name=name,
        origin=listing.origin,
        revision=listing.revision,
        layout=listing.layout,
        samples=samples,
        skipped=dict(listing.skipped),
    )
