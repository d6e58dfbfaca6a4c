"""From a layout's rows to a source's listing: selection, and only then hashing, and then partitions."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from prebake.errors import Reject
from prebake.sources.base import Listing, Sample, Source
from prebake.sources.joining import joined
from prebake.sources.location import digest_of_files, digest_of_span, renewed
from prebake.sources.partitions import in_runs, tabulate
from prebake.sources.rows import Content, Layout, ListedRow, Section, drained
from prebake.sources.selection import Selector, Sightings, key_of
from prebake.sources.splits import DEFAULT_SPLIT
from prebake.sources.tree import Tree
from prebake.text import printable


def select(source: Source, tree: Tree, layout: Layout, limit: int | None, origin: str) -> Listing:
    selector, seen = Selector(source, tree.describe()), Sightings(layout.skipped)
    parts, preview = [], []
    if layout.sections and limit is None:
        for section in layout.sections(source.settings(tree.media)):
            parts += _parts_of(section, selector, tree, seen)
        selector.check(seen)
    else:
        listed = joined(layout.rows, source.cut, tree.reading, seen.skipped) if source.cut else layout.rows
        rows = list(islice(layout.settle(selector.chosen(listed, seen)), limit))
        selector.forget_keys()
        selector.check(seen)
        if limit is None:
            parts = _stored(source, _hashed(rows, tree, selector), tree)
        else:
            preview = list(_hashed(rows, tree, selector))
    if limit is None:
        selector.splitter.warn_of_surprises(seen.moves, selector.where)
    name, used = printable(layout.name), tree.listings.used
    return Listing(origin, name, seen.samples, parts, preview, +seen.skipped, tree.reading.examples, remembered=used)


def _parts_of(section: Section, selector: Selector, tree: Tree, seen: Sightings) -> list[Path]:
    if section.recalled and (parts := tree.listings.stored(section.recalled["parts"])) is not None:
        seen.add(Sightings(**section.recalled["seen"]))
        return parts
    own = Sightings(section.skipped)
    samples = (
        _sample(row, row.content or _content(row, {}, tree), selector) for row in selector.chosen(section.rows, own)
    )
    parts = _stored(selector.source, samples, tree)
    section.keep({"parts": [path.name for path in parts], "seen": vars(own)})
    seen.add(own)
    return parts


def _stored(source: Source, samples: Iterable[Sample], tree: Tree) -> list[Path]:
    label = source.label
    return [tree.listings.store(tabulate(label, run)) for run in in_runs(samples)]


def _hashed(rows: list[ListedRow], tree: Tree, selector: Selector) -> Iterator[Sample]:
    for row in rows:
        row.place = ""  # no message needs it now, and hashing needs the memory
    files = list(dict.fromkeys(name for row in rows if row.content is None for name in row.files))
    hashed = dict(zip(files, tree.inspect(files), strict=True))
    if any(row.span for row in rows):  # a file's spans go together and in order, so that one pass reads them
        order = {name: position for position, name in enumerate(files)}
        rows.sort(key=lambda row: (order.get(row.name, len(order)), row.span.offset if row.span else 0))
    return (_sample(row, row.content or _content(row, hashed, tree), selector) for row in drained(rows))


def _content(row: ListedRow, hashed: dict[str, Content | Reject], tree: Tree) -> Content | Reject:
    if not row.companions:
        return hashed[row.name]
    found = {}
    for name in row.files:
        if isinstance(content := hashed[name], Reject):
            return Reject(content.reason, f"{printable(name)}: {content.detail}")
        found[name] = content
    own, others = found[row.name], {role: found[name] for role, name in row.companions.items()}
    return Content(
        replace(own.location, companions={role: each.location.path for role, each in others.items()}),
        digest_of_files(own.digest, {role: each.digest for role, each in others.items()}),
        max((each.seconds for name, each in found.items() if tree.media.holds(name)), default=0),
    )


def _sample(row: ListedRow, content: Content | Reject, selector: Selector) -> Sample:
    if isinstance(content, Content):
        if selector.recompute and printable(row.key or row.name) in selector.recompute:
            content = replace(content, digest=renewed(content.digest))
        if row.measured:
            row.measured(row, content.seconds)
        if span := row.span:
            seconds = span.duration or max(content.seconds - span.offset, 0)
            digest = digest_of_span(content.digest, span)
            content = Content(replace(content.location, span=span), digest, seconds, content.digest)
    return Sample(key_of(row), content, row.metadata, row.split or DEFAULT_SPLIT, row.is_cue)
