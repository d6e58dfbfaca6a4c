"""The one commit that takes a dataset repo from the release that it holds to a new one."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from rich.filesize import decimal

from prebake.console import count, log
from prebake.destinations.hub_state import RepoState
from prebake.errors import TerminalError
from prebake.store.digests import digest_of
from prebake.store.release import CARD_FILE, RELEASE_FILE, Release, StoredFile, load_line, require_undamaged

if TYPE_CHECKING:
    from huggingface_hub import CommitOperation, HfApi

MAX_PARTS = 10_000  # the Hub's limit on the files in a folder


def upload(api: HfApi, repo: str, state: RepoState, folder: Path, release: Release) -> list[CommitOperation]:
    """Send the files that the repo lacks, which no reader sees yet. Return what the commit must do."""
    from huggingface_hub import CommitOperationAdd

    missing = [file for file in release.files if file.path != CARD_FILE and not state.holds(file)]
    _check(repo, state, release, missing)
    for file in missing:
        require_undamaged(folder, file)
    log.info("Uploading %s, %s", count(len(missing), "file"), decimal(sum(file.size for file in missing)))
    additions = [CommitOperationAdd(file.path, folder / file.path) for file in missing]
    api.preupload_lfs_files(repo, additions, repo_type="dataset")

    text = (folder / CARD_FILE).read_text(encoding="utf-8").replace(load_line(), load_line(repo))
    return [*additions, *_switch_over(state, release, text)]


def copy_back(repo: str, state: RepoState, earlier: RepoState, release: Release) -> list[CommitOperation]:
    """What a commit must do to show the files of an earlier one. The Hub copies them itself."""
    from huggingface_hub import CommitOperationCopy

    _check(repo, state, release, [file for file in earlier.own_files if not state.holds(file)])
    copies = [CommitOperationCopy(file.path, file.path, earlier.head) for file in earlier.own_files]
    return [*copies, *_switch_over(state, release, earlier.card.own_text)]


def _switch_over(state: RepoState, release: Release, card_text: str) -> list[CommitOperation]:
    from huggingface_hub import CommitOperationAdd, CommitOperationDelete

    card = state.card.around(card_text)
    listed = [
        StoredFile(path=CARD_FILE, size=len(card), sha256=digest_of(card)) if file.path == CARD_FILE else file
        for file in release.other_files
    ]
    record = release.model_copy(update={"other_files": listed}).model_dump_json(indent=2) + "\n"
    wanted = {file.path for file in release.files}
    stale = [file for file in state.own_files if file.path not in wanted and state.holds(file)]
    return [
        CommitOperationAdd(CARD_FILE, card),
        CommitOperationAdd(RELEASE_FILE, record.encode()),
        *(CommitOperationDelete(file.path) for file in stale),
    ]


def _check(repo: str, state: RepoState, release: Release, missing: list[StoredFile]) -> None:
    if len(release.parts) > MAX_PARTS:
        raise TerminalError(
            f"The release has {len(release.parts):,} parts, and the Hub holds {MAX_PARTS:,} files in a folder. "
            "Share the sources out among several recipes, or publish to a `path`."
        )
    own = {file.path for file in state.own_files}
    for file in missing:
        if file.path in state.files and file.path not in own:
            raise TerminalError(
                f"The Hub dataset {repo} has a {file.path} that prebake did not write. Rename or remove it."
            )
