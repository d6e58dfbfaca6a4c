"""Download: pin the models, list the samples, and plan what the cache lacks."""

import secrets
from functools import partial
from pathlib import Path

import pyarrow as pa

from prebake.console import count, duration, log
from prebake.errors import TerminalError
from prebake.plan.manifest import build_manifest
from prebake.plan.pins import pin_feature, remembered_pins
from prebake.plan.shards import plan_shards
from prebake.recipe import Recipe, load_recipe
from prebake.sources import stocked
from prebake.sources.hub.source import HubSource
from prebake.sources.hub.stock import HubStock
from prebake.stages.columns import check_columns
from prebake.stages.frozen import freeze_recipe
from prebake.stages.guards import check_owner
from prebake.stages.waves import dropped_if_refused, earlier_rejects, fetch_wave
from prebake.store.formats import write_table
from prebake.store.release import Release
from prebake.store.run import Plan, Run, RunOptions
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
    with workspace.planning(), HubStock.open(workspace, budget) as stock, dropped_if_refused(stock):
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
