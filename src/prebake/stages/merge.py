"""Merge: account for every sample, apply the guards, and build the release."""

from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

from prebake.console import count, log
from prebake.errors import Reject, TerminalError
from prebake.media.kinds import SCENES
from prebake.recipe import Recipe
from prebake.stages.assembly.accounts import Accounts, settle_accounts
from prebake.stages.assembly.card import render_card
from prebake.stages.assembly.kept_media import MediaLost
from prebake.stages.assembly.parts import shape_key, write_parts
from prebake.stages.frozen import open_run
from prebake.stages.guards import check_rejected, check_shrink
from prebake.store import atomic
from prebake.store.compaction import compact_after
from prebake.store.digests import digest_of_file, digest_of_values
from prebake.store.formats import open_table, write_table
from prebake.store.release import CARD_FILE, REJECTS_FILE, RELEASE_FILE, Release, StoredFile, read_release
from prebake.store.run import Merged, Run

REJECTS_SHOWN = 10


def merge(run_folder: Path) -> Release:
    run, recipe = open_run(run_folder)
    run.require_whole()
    lost: dict[str, Reject] = {}
    while not run.merged_file.exists():
        accounts = settle_accounts(run, lost)
        _report_rejects(run, accounts)
        if recipe.media is SCENES and len(accounts.rejects) and len(accounts.samples):
            _report_partial_scenes(accounts)
        _apply_guards(run, recipe, accounts)
        try:
            with atomic.building(run.release_folder) as draft:
                _build_release(run, recipe, accounts, draft)
        except MediaLost as loss:
            lost |= loss.rejects
        else:
            Merged(computed=accounts.computed).write(run.merged_file)
            del accounts
            compact_after(run)
    return read_release(run.release_folder)


def _report_rejects(run: Run, accounts: Accounts) -> None:
    write_table(run.rejects_file, accounts.rejects)
    if total := len(accounts.rejects):
        lines = [
            f"  {each['id']}: {each['reason']} ({each['detail']})"
            for each in accounts.rejects[:REJECTS_SHOWN].to_pylist()
        ]
        more = [f"  and {total - REJECTS_SHOWN:,} more, in {run.rejects_file}"] if total > REJECTS_SHOWN else []
        log.warning("%s", "\n".join([f"{count(total, 'sample')} rejected:", *lines, *more]))


def _report_partial_scenes(accounts: Accounts) -> None:
    columns = accounts.samples["source"], accounts.metadata["scene"], accounts.metadata["scene_views"]
    views = Counter(zip(*(column.to_pylist() for column in columns), strict=True))
    partial = [f"{source}/{scene} ({has} of {owed})" for (source, scene, owed), has in views.items() if has < owed]
    if partial:
        shown = ", ".join(partial[:REJECTS_SHOWN]) + ", and more" * (len(partial) > REJECTS_SHOWN)
        log.warning("%s lost views, and will not be sampled as whole: %s.", count(len(partial), "scene"), shown)


def _apply_guards(run: Run, recipe: Recipe, accounts: Accounts) -> None:
    if not len(accounts.samples):
        raise TerminalError(
            f"Every sample was rejected, so there is no dataset. Mend the files listed in {run.rejects_file}."
        )
    if run.plan.options.limit:  # a preview replaces nothing
        return
    check_rejected(recipe, accounts.sources, run.rejects_file)
    if not run.plan.options.allow_shrink:
        for destination, previous in zip(recipe.publish, run.plan.previous, strict=True):
            check_shrink(recipe, accounts.sources, destination, previous)


def _build_release(run: Run, recipe: Recipe, accounts: Accounts, folder: Path) -> None:
    row_keys = accounts.samples["row_key"].sort()
    content = digest_of_values(shape_key(run, accounts), row_keys.to_pylist(), accounts.rejects.to_pydict())
    release = Release(
        id=f"{run.sequence:06d}-{content[:12]}",
        recipe=recipe.name,
        sequence=run.sequence,
        content=content,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        preview=bool(run.plan.options.limit),
        sources=accounts.sources,
        features=[feature.record for feature in run.plan.features],
        reject_reasons=dict(Counter(accounts.rejects["reason"].to_pylist()).most_common()),
        parts=write_parts(run, accounts, folder, recipe.media),
        other_files=[],
    )
    atomic.link_or_copy(run.rejects_file, folder / REJECTS_FILE)
    with open_table(folder / release.parts[0].path) as part:
        atomic.write_bytes(folder / CARD_FILE, render_card(release, part.schema_arrow, recipe.media).encode())
    other_files = [
        StoredFile(path=name, size=(folder / name).stat().st_size, sha256=digest_of_file(folder / name))
        for name in (CARD_FILE, REJECTS_FILE)
    ]
    release.model_copy(update={"other_files": other_files}).write(folder / RELEASE_FILE)
