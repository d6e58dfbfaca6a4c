"""`prebake check`: all that download would look at, with no run, no pin, and no stop at the first problem."""

import os
import shutil
from collections import Counter
from pathlib import Path

import pyarrow.compute as pc
from rich.filesize import decimal

from prebake.console import count
from prebake.errors import Reject
from prebake.features.base import Spec
from prebake.features.models import model_path
from prebake.hub import has_token, look_up_account
from prebake.plan.manifest import Manifest, build_manifest
from prebake.plan.pins import pin_feature, remembered_pins
from prebake.preflight.findings import Findings
from prebake.preflight.forecast import Forecast, forecast
from prebake.preflight.survey import (
    Probe,
    amount,
    describe_duplicates,
    describe_source,
    name_columns,
    probe,
    tally,
    total_seconds,
)
from prebake.recipe import Recipe, load_recipe
from prebake.sources import Source, stocked
from prebake.sources.hub.stock import HubStock
from prebake.stages.columns import check_columns
from prebake.stages.guards import check_owner, check_shrink
from prebake.stages.waves import at_hand
from prebake.stages.worker import WORKER_PYTHON
from prebake.store.release import Release, SourceRecord
from prebake.store.run import PlannedFeature
from prebake.store.workspace import Workspace

REJECTS_SHOWN = 3


def check_recipe(recipe_file: Path, workspace_folder: Path, limit: int | None = None) -> Findings:
    check = _Check(load_recipe(recipe_file), Workspace.open(workspace_folder))
    recipe = check.recipe
    with HubStock.open(check.workspace) as stock:
        manifest = check.sources(stock, limit)
    previous = check.destinations()
    check.token()
    features = check.features(remembered_pins(check.workspace, recipe, previous))
    with check.trying():
        columns = manifest.metadata.column_names if manifest else ["id"]
        check_columns(recipe_file, columns, [planned for planned, _ in features], recipe)
    if manifest:
        sources = check.work(manifest, features)
        # A part of the samples says nothing about shrinking.
        if not limit and len(sources) == len(recipe.sources):
            for destination, current in zip(recipe.publish, previous, strict=True):
                with check.trying():
                    check_shrink(recipe, sources, destination, current)
    return check.findings


class _Check:
    def __init__(self, recipe: Recipe, workspace: Workspace) -> None:
        self.recipe, self.workspace = recipe, workspace
        self.findings = Findings()
        self.note, self.trying = self.findings.note, self.findings.trying
        self.probes: dict[str, Probe] = {}

    def sources(self, stock: HubStock, limit: int | None) -> Manifest | None:
        """Of the sources that can be read."""
        sources = self.recipe.sources if self.recipe.keep_media else stocked(self.recipe.sources, stock)
        manifest = self._manifest(sources, limit)
        if manifest is None and len(sources) > 1:
            readable = [source for source in sources if self._manifest([source], limit)]
            manifest = self._manifest(readable, limit) if readable else None
        if manifest is None:
            return None
        for source in manifest.sources:
            samples = at_hand(stock, manifest.samples.filter(pc.field("source") == source.name))
            self.probes[source.name] = probe(samples, self.recipe.media)
            self.note(f"Source {source.name}", *describe_source(manifest, source, self.probes[source.name]))
        return manifest

    def _manifest(self, sources: list[Source], limit: int | None) -> Manifest | None:
        with self.trying():
            return build_manifest(sources, self.workspace, limit, self.recipe.media)
        return None

    def destinations(self) -> list[Release | None]:
        previous: list[Release | None] = []
        for destination in self.recipe.publish:
            previous.append(None)
            with self.trying():
                current = destination.current()
                check_owner(self.recipe, destination, current)
                previous[-1] = current
                destination.check_writable()
                holds = f"release {current.id}, {count(current.rows, 'row')}" if current else "no release yet"
                self.note(f"Destination {destination.location}", f"Writable; it holds {holds}")
        return previous

    def features(self, pins: dict[str, str]) -> list[tuple[PlannedFeature, Spec]]:
        features = []
        for feature in self.recipe.features:
            with self.trying():
                planned = pin_feature(feature, self.workspace, pins)
                spec, record = feature.describe(model_path(feature, planned.model)), planned.record
                features.append((planned, spec))
                section = f"Feature {feature.label}"
                if record.model:
                    revision = f", at revision {record.revision}" if record.revision else ""
                    self.note(section, f"Model: {record.model}{revision}")
                self.note(section, f"Columns: {name_columns(record.columns)}")
                missing = spec.missing_modules
                if missing and not os.environ.get(WORKER_PYTHON):  # no problem where containers compute
                    install = f"{spec.how_to_install}, or set ${WORKER_PYTHON}"
                    self.note(section, f"This Python lacks {' and '.join(missing)}. Outside Docker, {install}")
        return features

    def token(self) -> None:
        if (
            any(not source.local_paths for source in self.recipe.sources)
            or any(not destination.local_paths for destination in self.recipe.publish)
            or any(feature.model and not feature.local_model for feature in self.recipe.features)
        ):
            with self.trying():
                self.note("Hub token", f"Accepted: {look_up_account()}" if has_token() else "None is set")

    def work(self, manifest: Manifest, features: list[tuple[PlannedFeature, Spec]]) -> list[SourceRecord]:
        """Return the sources, each with the most rows that it can give."""
        forecasts = {}
        remembered: dict[str, Reject] = {}
        for planned, spec in features:
            cache = self.workspace.cache(planned.record.fingerprint)
            coming = forecasts[cache.folder] = forecast(manifest.samples, cache, spec, self.recipe.media)
            cached = set(cache.index()["_digest"].to_pylist())
            remembered |= {digest: reject for digest, reject in cache.rejects().items() if digest not in cached}
            self.note(
                f"Feature {planned.record.name}",
                f"Cached: {coming.clips - coming.to_compute:,} of {count(coming.clips, 'distinct clip')}",
                f"To compute: {amount(coming.to_compute, coming.seconds_to_compute)}",
            )
        samples = f"Samples: {amount(len(manifest.samples), total_seconds(manifest.samples))}"
        self.note("In all", samples, describe_duplicates(manifest.samples))
        self._disk(manifest, list(forecasts.values()))
        return [self._rejects(manifest, source, remembered) for source in manifest.sources]

    def _rejects(self, manifest: Manifest, source: SourceRecord, remembered: dict[str, Reject]) -> SourceRecord:
        rejects = dict(self.probes[source.name].rejects)
        samples = manifest.samples.filter(pc.field("source") == source.name)
        for sample in samples.select(["id", "digest", "reason", "detail"]).to_pylist():
            if sample["reason"] or sample["digest"] in remembered:
                rejects[sample["id"]] = remembered.get(sample["digest"]) or Reject(sample["reason"], sample["detail"])
        if rejects:
            shown = [f"  {name}: {each.detail}" for name, each in list(rejects.items())[:REJECTS_SHOWN]]
            reasons = tally(Counter(each.reason for each in rejects.values()))
            self.note(f"Source {source.name}", f"Rejects so far: {reasons}", *shown)
        if len(rejects) > self.recipe.max_rejected * source.samples:
            self.findings.problems.append(
                f"At least {len(rejects):,} of the {count(source.samples, 'sample')} of the source {source.name!r} "
                f"would be rejected, and `max_rejected` is {self.recipe.max_rejected}. Mend them, or raise it."
            )
        return source.model_copy(update={"rows": source.samples - len(rejects)})

    def _disk(self, manifest: Manifest, forecasts: list[Forecast]) -> None:
        free = shutil.disk_usage(self.workspace.root).free
        if not forecasts or not all(each.bytes_in_all for each in forecasts):
            self.note("In all", f"Disk: {decimal(free)} free; the need shows once `prebake run --limit 10` has run")
            return
        cache = sum(each.bytes_to_compute for each in forecasts)
        release = manifest.metadata.nbytes + sum(each.bytes_in_all for each in forecasts)
        if self.recipe.keep_media:
            release += sum(probed.kept_bytes for probed in self.probes.values())
        need = f"{decimal(round(cache))} more cache and up to {decimal(round(release))} for the release"
        self.note("In all", f"Disk: {need}, before compression; {decimal(free)} free")
        # Only what is sure to be new: a release shares its unchanged parts with the last one.
        share = max(each.to_compute / max(each.clips, 1) for each in forecasts)
        if cache + release * share > free:
            self.findings.problems.append(
                f"The workspace {self.workspace.root} has {decimal(free)} free, and a run needs about {need}. "
                "Free some space, or name another disk with --workspace."
            )
