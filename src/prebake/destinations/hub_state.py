"""What a dataset repo holds at one commit, and which of it is prebake's to change."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING

from prebake.destinations.hub_card import HubCard
from prebake.errors import Damaged, TerminalError
from prebake.hub import read_dataset_file
from prebake.store.release import CARD_FILE, RELEASE_FILE, Release, StoredFile
from prebake.store.staged import STAGED_FILE, Staged

if TYPE_CHECKING:
    from huggingface_hub import HfApi, RepoFile


_OWN_TITLE = re.compile(r"Release \d+-[0-9a-f]+: |Stage [\d,]+ parts? for release |Remove [\d,]+ unused parts?$")


class _Foreign(TerminalError):
    """Files that no record lists."""


@dataclass(frozen=True)
class RepoState:
    head: str
    private: bool
    files: dict[str, RepoFile]
    release: Release | None
    card: HubCard
    staged: Staged | None
    is_recorded: bool  # if not, a record is damaged or lost, and those two are from prebake's last commit

    def holds(self, file: StoredFile) -> bool:
        """A listing has the SHA-256 of large files only; for the others the size must do."""
        found = self.files.get(file.path)
        return found is not None and found.size == file.size and (not found.lfs or found.lfs.sha256 == file.sha256)

    def lacks(self, release: Release) -> list[StoredFile]:
        return [file for file in release.files if file.path != CARD_FILE and not self.holds(file)]

    @property
    def spare(self) -> list[str]:
        """Parts of ours that are there, and that the release does not use."""
        staged = set(self.staged.paths if self.staged else []) - {file.path for file in self.own_files}
        return sorted(path for path in staged if path in self.files and path.startswith("data/"))

    @property
    def own_files(self) -> list[StoredFile]:
        """The release's parts and rejects. Its card is apart, because people may edit that."""
        return [file for file in self.release.files if file.path != CARD_FILE] if self.release else []

    @property
    def intact(self) -> bool:
        parts = sorted(part.path for part in self.release.parts) if self.release else None
        is_listed = self.is_recorded and parts == sorted(map(str, self.card.part_paths))
        return is_listed and all(map(self.holds, self.own_files))


def read_repo(api: HfApi, repo: str, revision: str | None = None) -> RepoState | None:
    """None if there is no such repo, or none that this token may see. Refuses one that is someone else's work."""
    from huggingface_hub import RepoFile
    from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

    try:
        info = api.dataset_info(repo, revision=revision)
    except RepositoryNotFoundError as error:
        if isinstance(error, GatedRepoError):
            raise
        return None
    head = str(info.sha)
    listing = api.list_repo_tree(repo, repo_type="dataset", revision=head, recursive=True)
    files = {file.path: file for file in listing if isinstance(file, RepoFile)}
    try:
        (release, staged), is_recorded = _read_records(api, repo, head, files), True
    except (Damaged, _Foreign) as error:  # the next run or rollback writes them again
        if not (commit := _last_of_ours(api, repo, head)):
            raise
        then = api.list_repo_files(repo, repo_type="dataset", revision=commit)
        (release, staged), is_recorded = _read_records(api, repo, commit, then), False
        if isinstance(error, _Foreign) and not (release and any(part.path in files for part in release.parts)):
            raise
        staged = (staged or Staged()) if STAGED_FILE in files else None
    card = _read_card(api, repo, head) if CARD_FILE in files else HubCard({})
    return RepoState(head, bool(info.private), files, release, card, staged, is_recorded)


def _read_records(api: HfApi, repo: str, commit: str, paths: Collection[str]) -> tuple[Release | None, Staged | None]:
    staged = _read_staged(api, repo, commit) if STAGED_FILE in paths else None
    release = _read_release(api, repo, commit) if RELEASE_FILE in paths else None
    if not release:
        ours = {CARD_FILE, *staged.paths} if staged else set()
        _check_unused(repo, [path for path in paths if path not in ours])
    return release, staged


def _last_of_ours(api: HfApi, repo: str, head: str) -> str | None:
    commits = api.list_repo_commits(repo, repo_type="dataset", revision=head)
    return next((commit.commit_id for commit in commits if _OWN_TITLE.match(commit.title)), None)


def _check_unused(repo: str, paths: list[str]) -> None:
    """A first release would replace a card that is there, or hide the data that a repo without one serves."""
    if found := [path for path in paths if not path.upper().startswith((".", "LICENSE"))]:
        shown = ", ".join(found[:3]) + (f" and {len(found) - 3:,} more" if len(found) > 3 else "")
        raise _Foreign(
            f"The Hub dataset {repo} holds files that prebake did not write: {shown}. "
            "Give `hub:` a new name, which prebake creates, or remove them."
        )


def _read_release(api: HfApi, repo: str, head: str) -> Release:
    data = read_dataset_file(api, repo, RELEASE_FILE, head)
    return Release.parse(data, f"{RELEASE_FILE} in the Hub dataset {repo}")


def _read_staged(api: HfApi, repo: str, head: str) -> Staged:
    return Staged.parse(read_dataset_file(api, repo, STAGED_FILE, head), f"{STAGED_FILE} in the Hub dataset {repo}")


def _read_card(api: HfApi, repo: str, head: str) -> HubCard:
    if card := HubCard.parse(read_dataset_file(api, repo, CARD_FILE, head)):
        return card
    raise TerminalError(
        f"{CARD_FILE} in the Hub dataset {repo} has lost prebake's two marks, or its header is not YAML, so "
        "rewriting it could lose someone's text. Restore them from its history, or rename the file."
    )
