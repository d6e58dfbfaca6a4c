"""Download: pin the models, list the samples, and plan what the cache lacks."""

import secrets
from functools import partial
from pathlib import Path

import pyarrow as pa

from prebake.console import count, duration, log
from prebake.errors import Reject, TerminalError
from prebake.features import Feature
from prebake.features.models import find_model
from prebake.recipe import Recipe, load_recipe
from prebake.sources import stocked
from prebake.sources.hub import HubSource
from prebake.sources.hub_stock import HubStock
from prebake.stages.frozen import freeze_recipe
from prebake.stages.guards import check_owner
from prebake.stages.kept_media import kept_columns
from prebake.stages.manifest import build_manifest
from prebake.stages.shards import plan_shards
from prebake.stages.waves import earlier_rejects, fetch_wave
from prebake.store.digests import Digest, inspect_files
from prebake.store.formats import write_table
from prebake.store.release import FeatureRecord, Release
from prebake.store.run import ModelFiles, Plan, PlannedFeature, Run, RunOptions
from prebake.store.workspace import Workspace


def download(recipe_file: Path, workspace_folder: Path, options: RunOptions) -> Run:
    recipe = load_recipe(recipe_file)
    budget = None if options.limit else options.disk_budget  # a preview fetches only what it shows
    if budget and recipe.keep_media and any(isinstance(source, HubSource) for source in recipe.sources):
        raise TerminalError(
            f"{recipe_file}: `keep_media` puts all the media in the release, so none can be dropped. "
            "Take it out, or run with no disk budget."
        )
    workspace = Workspace.open(workspace_folder)
    previous = [] if options.limit else _look_at_destinations(recipe, to_write=not options.no_publish)
    with workspace.planning(), HubStock.open(workspace, budget) as stock:
        run = workspace.start_run(recipe.name, above=max((each.sequence for each in previous if each), default=0))
        freeze_recipe(run, recipe)

        list_samples = partial(build_manifest, stocked(recipe.sources, stock), workspace, options.limit, recipe.media)
        manifest = list_samples()
        pins = {} if options.update_models else remembered_pins(workspace, recipe, previous)
        features = [pin_feature(feature, workspace, pins) for feature in recipe.features]
        tried = earlier_rejects(workspace, recipe.name, features) if budget else {}
        while (wave := fetch_wave(stock, manifest.samples, features, options.retry_rejects, tried)) is None:
            manifest = list_samples()
        if recipe.keep_media:
            stock.bring([list(stock.media)])
        check_columns(recipe_file, manifest.metadata.column_names, features, recipe)
        for destination in [] if options.limit or options.no_publish else recipe.publish:
            destination.prepare()

        write_table(run.manifest_file, manifest.samples)
        write_table(run.metadata_file, manifest.metadata)
        if wave.copies:
            write_table(run.copies_file, pa.table({"path": wave.copies}))
        Plan(
            stamp=secrets.token_hex(6),
            options=options,
            pins=pins,
            sources=manifest.sources,
            features=features,
            shards=plan_shards(run, wave.samples, recipe.features, features, options),
            previous=previous,
            keep_media=recipe.keep_media,
            partial=wave.partial,
            earlier_rejects=tried,
        ).write(run.plan_file)
    _announce(run)
    return run


def _announce(run: Run) -> None:
    shards = run.plan.shards
    work = f"{count(sum(shard.samples for shard in shards), 'sample')} to compute"
    length = f", {duration(seconds)}" if (seconds := sum(shard.seconds for shard in shards)) else ""
    log.info(
        "Run %s: %s", run.name, f"{work}{length} in {count(len(shards), 'shard')}" if shards else "nothing to compute"
    )


def _look_at_destinations(recipe: Recipe, to_write: bool) -> list[Release | None]:
    releases = []
    for destination in recipe.publish:
        releases.append(destination.current())
        check_owner(recipe, destination, releases[-1])
        if to_write:
            destination.check_writable()
    return releases


def remembered_pins(workspace: Workspace, recipe: Recipe, previous: list[Release | None]) -> dict[str, str]:
    """The newest word on each model. The destinations count too, so that a pin outlives its workspace."""
    history = [
        (release.sequence, {each.pin: each.revision for each in release.features if each.pin and each.revision})
        for release in filter(None, previous)
    ]
    planned = (run for run in workspace.runs(recipe.name) if run.plan_file.exists())
    if last := next((run for run in planned if not run.plan.options.limit), None):  # a preview moves no pin
        history.append((last.sequence, last.plan.pins))
    return {pin: commit for _, pins in sorted(history, key=lambda each: each[0]) for pin, commit in pins.items()}


def pin_feature(feature: Feature, workspace: Workspace, pins: dict[str, str]) -> PlannedFeature:
    """Fetch the feature's model at its pinned commit. A model with no pin yet is added to `pins`."""
    pin = f"{feature.model}@{feature.revision or 'main'}"
    model = find_model(feature, workspace, pins.get(pin, feature.revision))
    if model and model.revision:
        pins[pin] = model.revision
    spec = feature.describe(model)
    record = FeatureRecord(
        name=feature.label,
        kind=feature.kind,
        prefix=feature.prefix,
        fingerprint=feature.fingerprint(spec, _model_digests(model, workspace)),
        model=model.name if model else None,
        revision=model.revision if model else None,
        pin=pin if model and model.revision else None,
        columns={feature.prefix + column.name: column.meaning for column in spec.columns},
        facts=spec.settings | spec.facts,
    )
    return PlannedFeature(record=record, model=model, family=spec.family)


def _model_digests(model: ModelFiles | None, workspace: Workspace) -> dict[str, Digest]:
    if model is None:
        return {}
    digests = {}
    paths = [str(model.folder / name) for name in model.files]
    for path, facts in inspect_files(paths, workspace.digest_memory(model.folder), what="model file").items():
        if isinstance(facts, Reject):
            raise TerminalError(f"Cannot read the model's {path}: {facts.detail}. Correct that, or `model:`.")
        digests[path] = facts.digest
    return digests


def check_columns(recipe_file: Path, metadata: list[str], features: list[PlannedFeature], recipe: Recipe) -> None:
    owners = dict.fromkeys(metadata, "a source")
    for column in kept_columns(recipe.media) if recipe.keep_media else []:
        if owners.setdefault(column, "`keep_media`") != "`keep_media`":
            raise TerminalError(
                f"{recipe_file}: a source and `keep_media` both give the column {column!r}. Rename the source's."
            )
    for position, feature in enumerate(features):
        owner = f"features[{position}] ({feature.record.kind})"
        for column in feature.record.columns:
            if owners.setdefault(column, owner) != owner:
                raise TerminalError(
                    f"{recipe_file}: {owners[column]} and {owner} both give the column {column!r}. "
                    "Give the feature a `prefix:`."
                )
