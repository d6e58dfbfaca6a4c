"""`prebake gc`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from prebake.cli.reporting import reporting
from prebake.console import log
from prebake.recipe import load_recipe
from prebake.store.workspace import workspace_for
from prebake.upkeep.gc import collect_garbage
from prebake.upkeep.gc.sweep import Policy

PATHS_SHOWN = 50


def gc(
    recipe: Annotated[
        Path | None,
        typer.Argument(metavar="RECIPE", help="Retire only this recipe's runs and releases. Default: every recipe's."),
    ] = None,
    workspace: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Default: $PREBAKE_WORKSPACE, else .prebake beside the recipe, or here."),
    ] = None,
    keep: Annotated[int, typer.Option(min=1, metavar="N", help="Keep each recipe's newest N releases.")] = Policy.keep,
    grace_days: Annotated[
        float, typer.Option(min=0, metavar="DAYS", help="Keep whatever was in use this recently.")
    ] = Policy.grace_days,
    prune_cache: Annotated[
        bool, typer.Option("--prune-cache", help="Also remove computed rows that no kept run needs.")
    ] = False,
    abandoned: Annotated[
        bool, typer.Option("--abandoned", help="Also remove unfinished runs that a later run has overtaken.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would go, and remove nothing.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the summary as one JSON object.")] = False,
) -> None:
    """Free disk space. Keeps the newest releases, what they need and all unfinished runs; safe beside a live run."""
    policy = Policy(keep, grace_days, prune_cache, abandoned, dry_run)
    with reporting(as_json=as_json):
        only = load_recipe(recipe).name if recipe else None
        sweep = collect_garbage(workspace_for(recipe or Path("recipe"), workspace), policy, only)
    for path in sweep.paths[:PATHS_SHOWN]:
        log.info("  %s", path)
    if (more := len(sweep.paths) - PATHS_SHOWN) > 0:
        log.info("  and %s more", f"{more:,}")
    summary = {"removed": sweep.removed, "freed_bytes": sweep.freed, "joined": sweep.joined, "notes": sweep.notes}
    if as_json:
        log.info("%s", sweep)
    print(json.dumps({"dry_run": dry_run, **summary}) if as_json else sweep)


COMMANDS = [gc]
