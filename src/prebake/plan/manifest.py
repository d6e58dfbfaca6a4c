"""The listing: every sample of every source, before anything is cut or dropped."""

from collections.abc import Iterable, Iterator
from itertools import accumulate, islice, pairwise, zip_longest
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from prebake.console import count, log
from prebake.errors import Reject
from prebake.media.kinds import AUDIO, Medium
from prebake.plan.manifest_memory import ManifestMemory, overhearing
from prebake.plan.metadata import merge_metadata
from prebake.sources import Source
from prebake.sources.base import Listing, Sample
from prebake.store.digests import digest_of_values
from prebake.store.manifest import SAMPLES, Manifest, Partition
from prebake.store.release import SourceRecord
from prebake.store.workspace import Workspace

SAMPLES_AT_ONCE = 8192


def build_manifest(sources: list[Source], workspace: Workspace, limit: int | None, media: Medium = AUDIO) -> Manifest:
    memory = ManifestMemory.of(sources, workspace, media)
    if not (recalled := memory.recall() if limit is None else None):
        with overhearing() as warnings:
            listings = {
                source.label: source.scan(workspace, limit, media.for_cutting if source.cut else media)
                for source in sources
            }
            recalled = _tabulate(listings, limit)
            _report_leaks(recalled[0].samples)
        memory.keep(*recalled, [listing.evidence for listing in listings.values()], warnings)
    whole, records = recalled
    for source in records:
        skipped = "".join(f", {number:,} skipped ({cause})" for cause, number in source.skipped.items())
        log.info("Source %s: %s, %s%s", source.name, source.layout, count(source.samples, "sample"), skipped)
    ends = accumulate((source.samples for source in records), initial=0)
    return Manifest(records, whole.metadata.schema, [whole[start:end] for start, end in pairwise(ends)])


def _tabulate(listings: dict[str, Listing], limit: int | None) -> tuple[Partition, list[SourceRecord]]:
    chosen = _share_out(limit, {name: listing.samples for name, listing in listings.items()})
    batches, carried = [], dict[str, list[dict[str, Any]]]()
    for name, samples in chosen.items():
        carried[name] = []
        while some := list(islice(samples, SAMPLES_AT_ONCE)):
            batches.append(pa.RecordBatch.from_pylist([_entry(name, sample) for sample in some], SAMPLES))
            # A reject has no row, so it has no say in the schema: it may be a spreadsheet's line of totals.
            carried[name] += ({} if isinstance(sample.content, Reject) else sample.metadata for sample in some)
    table = pa.Table.from_batches(batches, SAMPLES)
    records = [_record(name, listing, len(carried[name])) for name, listing in listings.items()]
    return Partition(table, merge_metadata(table["id"], carried)), records


def _share_out(limit: int | None, offered: dict[str, Iterable[Sample]]) -> dict[str, Iterator[Sample]]:
    """A preview takes from the sources in turn, so that it shows them all."""
    if limit is None:
        return {name: iter(each) for name, each in offered.items()}
    samples = {name: list(each) for name, each in offered.items()}
    turns = zip_longest(*([name] * len(each) for name, each in samples.items()))
    taken = list(islice((name for turn in turns for name in turn if name), limit))
    return {name: islice(each, taken.count(name)) for name, each in samples.items()}


def _entry(source: str, sample: Sample) -> dict[str, Any]:
    entry = {"id": f"{source}/{sample.key}", "source": source, "split": sample.split}
    content = sample.content
    if isinstance(content, Reject):
        return {**entry, "reason": content.reason, "detail": content.detail}
    return {
        **entry,
        "row_key": digest_of_values(entry, content.digest, sample.metadata)[:32],
        "digest": content.digest,
        "file_digest": content.file_digest,
        "seconds": content.seconds,
        "location": content.location.dumps(),
    }


def _report_leaks(samples: pa.Table) -> None:
    """Media that is both trained on and tested on flatters a model."""
    if len(samples["split"].unique()) < 2:
        return
    spread = samples.select(["id", "split", "digest"]).filter(pc.is_valid(samples["digest"]))
    splits = spread.group_by("digest", use_threads=False).aggregate([("split", "count_distinct")])
    leaked = splits.filter(pc.greater(splits["split_count_distinct"], 1))["digest"]
    if len(leaked):
        copies = spread.filter(pc.equal(spread["digest"], leaked[0])).to_pylist()
        examples = " and ".join({copy["split"]: f"{copy['id']} ({copy['split']})" for copy in copies}.values())
        log.warning("Identical media is in more than one split: %s, such as %s.", count(len(leaked), "case"), examples)


def _record(name: str, listing: Listing, samples: int) -> SourceRecord:
    return SourceRecord(
        name=name,
        origin=listing.origin,
        revision=listing.revision,
        layout=listing.layout,
        samples=samples,
        skipped=dict(listing.skipped),
    )
