"""Computes a sample of a release's rows again, by each library's plain path, one clip at a time."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from prebake.console import progress
from prebake.errors import PassingReject, Reject, TerminalError
from prebake.features import Feature
from prebake.features.tuning import TUNING
from prebake.media.payload import Payload
from prebake.recipe import Recipe
from prebake.sources.location import PayloadReader
from prebake.stages.download import pin_feature
from prebake.stages.verify.agreement import Agreement
from prebake.stages.verify.draw import Draw, Drawn
from prebake.store.cache import cell_of
from prebake.store.release import FeatureRecord, Release
from prebake.store.run import PlannedFeature
from prebake.store.workspace import Workspace

PROBABLY_CHANGED = "differs, and its file is newer than the release, so it has probably changed"


def match_feature(
    recipe: Recipe, record: FeatureRecord, release: Release, workspace: Workspace
) -> tuple[Feature, PlannedFeature]:
    """The recipe's feature that gave `record`, with its model at the release's commit."""
    advice = "Give --recipe the recipe as it was then."
    if not (feature := next((each for each in recipe.features if each.label == record.name), None)):
        raise TerminalError(f"Release {release.id} has {record.name}, which the recipe lacks. {advice}")
    if record.revision and feature.model == record.model:
        feature = feature.model_copy(update={"revision": record.revision})
    planned = pin_feature(feature, workspace, {})
    if planned.record.fingerprint != record.fingerprint:
        now = planned.record.facts
        changes = [
            f"{key} was {was!r}, and is {now[key]!r}" for key, was in record.facts.items() if now.get(key, was) != was
        ]
        cause = "; ".join(changes) or "its model, its options or its code have changed"
        raise TerminalError(
            f"The recipe's {record.name} is not the one that built release {release.id}: {cause}. {advice}"
        )
    # REQUIRE
    return feature, planned


def recompute(feature: Feature, planned: PlannedFeature, draw: Draw, device: str) -> Agreement:
    """A sample that turns out to have changed goes to `draw.changed`."""
    agreement, schema = Agreement(feature.label), feature.describe(planned.model).schema
    with _tuning_off():
        encoder = feature.load(planned.model, device)
        for sample, payload in read_media(f"Recomputing {feature.label}", feature, draw):
            try:
                [result] = encoder.encode([encoder.prepare(payload)])
            except PassingReject as reject:
                draw.changed[sample.id] = f"could not be computed this time ({reject.detail})"
                continue
            except Reject as reject:
                result = reject
            except MemoryError:
                draw.changed[sample.id] = "is too long for the plain path to fit in memory"
                continue
            if isinstance(result, Reject):
                found = Agreement.of_reject(feature.label, sample.id, result)
            else:
                stored = sample.row.read(list(planned.record.columns))
                pairs = {
                    column.name: (stored[feature.prefix + column.name], cell_of(result[column.name], column.type))
                    for column in schema
                }
                found = Agreement.of_row(feature.label, sample.id, pairs)
            if sample.may_have_changed and not found.agrees:
                draw.changed[sample.id] = PROBABLY_CHANGED
            else:
                agreement.include(found)
    return agreement


def read_media(title: str, feature: Feature, draw: Draw) -> Iterator[tuple[Drawn, Payload]]:
    reader = PayloadReader(feature.reads)
    samples = [sample for sample in draw.samples if sample.id not in draw.changed]
    with progress(title, len(samples), "rows") as advance:
        for sample in samples:
            try:
                payload = reader.read(sample.location, sample.digest)
            except Reject:
                draw.changed[sample.id] = "changed during the check"
            else:
                yield sample, payload
            advance(1)


@contextmanager
def _tuning_off() -> Iterator[None]:
    before = os.environ.get(TUNING)
    os.environ[TUNING] = "off"
    try:
        yield
    finally:
        del os.environ[TUNING]
        os.environ.update({} if before is None else {TUNING: before})
