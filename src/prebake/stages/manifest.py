"""The manifest: every sample of every source, as two tables with the same rows."""

from dataclasses import dataclass
from itertools import islice, zip_longest
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from prebake.console import count, log
from prebake.errors import Reject
from prebake.media.kinds import AUDIO, Media
from prebake.sources import Source
from prebake.sources.base import Listing, Sample
from prebake.stages.metadata import merge_metadata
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


def build_manifest(sources: list[Source], workspace: Workspace, limit: int | None, media: Media = AUDIO) -> Manifest:
    listings = {source.label: source.scan(workspace, limit, media) for source in sources}
    chosen = _share_out(limit, {name: listing.samples for name, listing in listings.items()})
    records = [_record(name, listing, len(chosen[name])) for name, listing in listings.items()]
    metadata = merge_metadata(chosen)
    samples = pa.Table.from_pylist([_entry(name, sample) for name, each in chosen.items() for sample in each], SAMPLES)
    _report_leaks(samples)
    return Manifest(samples, metadata, records)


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


def _report_leaks(samples: pa.Table) -> None:
    """Media that is both trained on and tested on flatters a model."""
    spread = samples.filter(pc.is_valid(samples["digest"]))
    splits = spread.group_by("digest", use_threads=False).aggregate([("split", "count_distinct")])
    leaked = splits.filter(pc.greater(splits["split_count_distinct"], 1))["digest"]
    if len(leaked):
        copies = spread.filter(pc.equal(spread["digest"], leaked[0])).to_pylist()
        examples = " and ".join({copy["split"]: f"{copy['id']} ({copy['split']})" for copy in copies}.values())
        log.warning("Identical media is in more than one split: %s, such as %s.", count(len(leaked), "case"), examples)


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
