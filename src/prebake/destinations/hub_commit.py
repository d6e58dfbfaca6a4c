"""The commits that take a dataset repo from the release that it holds to a new one. Readers notice only one of them.

The Hub advises 50 to 100 files in a commit, and gives up on one after a minute. So in a large change, parts are staged
before that commit, and cleared away after it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from prebake.console import count
from prebake.destinations.base import summary_of
from prebake.destinations.hub_card import NO_RELEASE
from prebake.destinations.hub_state import RepoState
from prebake.errors import TerminalError
from prebake.store.digests import digest_of
from prebake.store.release import CARD_FILE, RELEASE_FILE, Release, StoredFile
from prebake.store.staged import STAGED_FILE, Staged

if TYPE_CHECKING:
    from huggingface_hub import CommitOperation, HfApi

MAX_PARTS = 10_000  # the Hub's limit on the files in a folder
COMMIT_PARTS = 90  # added or removed; the card, the records and the lists of ids come on top

# Has the Hub hold some of the release's files, and gives the operations that put them into a commit.
Supply = Callable[[list[StoredFile]], Iterable["CommitOperation"]]


@dataclass
class Commits:
    """A chain of them from the state that was read, each pinned to the one before."""

    api: HfApi
    repo: str
    state: RepoState
    _head: str | None = None

    def show(self, release: Release, card_text: str, supply: Supply) -> bool:
        """True if parts are left over for `clear`."""
        state, missing = self.state, self.state.lacks(release)
        _check(self.repo, state, release, missing)
        staged = state.staged or Staged()
        sequence = max(staged.sequence, release.sequence)
        # No reader sees a new name. A file that takes the place of another must wait for the switch.
        shown = {file.path: file.sha256 for file in state.own_files}
        early = [file for file in missing if _is_part(file.path) and shown.get(file.path, file.sha256) == file.sha256]
        ours = {*state.spare, *(file.path for file in early)}
        while len(early) > COMMIT_PARTS:
            batch, early = early[:COMMIT_PARTS], early[COMMIT_PARTS:]
            missing = [file for file in missing if file not in batch]
            # Without a card, `datasets` would serve whatever parts it finds.
            card = {} if CARD_FILE in state.files or self._head else {CARD_FILE: state.card.around(NO_RELEASE)}
            title = f"Stage {count(len(batch), 'part')} for release {release.id}"
            self._commit(title, card | self._record(sequence, ours), supply(batch))

        stale = {*state.spare, *(file.path for file in state.own_files if state.holds(file))}
        stale -= {file.path for file in release.files}
        # A later run may be staging now, and would have to send its parts again.
        fits = len(early) + len(stale) <= COMMIT_PARTS and sequence == release.sequence
        left = set() if fits else set(filter(_is_part, stale))
        changes = _switch_over(state, release, card_text) | dict.fromkeys(stale - left) | self._record(sequence, left)
        self._commit(f"Release {release.id}: {summary_of(release)}", changes, supply(missing))
        return bool(left)

    def clear(self, sequence: int) -> None:
        """Remove the parts beside the release, unless a run after that one staged some."""
        if not (self.state.release and self.state.staged and self.state.staged.sequence <= sequence):
            return
        spare = self.state.spare
        for start in range(0, len(spare) or 1, COMMIT_PARTS):
            batch, left = spare[start : start + COMMIT_PARTS], set(spare[start + COMMIT_PARTS :])
            title = f"Remove {count(len(batch), 'unused part')}"
            self._commit(title, dict.fromkeys(batch) | self._record(sequence, left))

    def _record(self, sequence: int, paths: set[str]) -> dict[str, bytes | None]:
        if paths:
            return {STAGED_FILE: Staged(sequence=sequence, paths=sorted(paths)).model_dump_json().encode()}
        return {STAGED_FILE: None} if self.state.staged or self._head else {}

    def _commit(self, title: str, changes: dict[str, bytes | None], files: Iterable[CommitOperation] = ()) -> None:
        """In `changes`, None removes a file."""
        from huggingface_hub import CommitOperationAdd, CommitOperationDelete

        operations: list[CommitOperation] = [
            CommitOperationDelete(path) if data is None else CommitOperationAdd(path, data)
            for path, data in changes.items()
        ]
        parent = self._head or self.state.head
        self._head = self.api.create_commit(
            self.repo, [*files, *operations], repo_type="dataset", commit_message=title, parent_commit=parent
        ).oid


def _is_part(path: str) -> bool:
    return path.startswith("data/")


def _switch_over(state: RepoState, release: Release, card_text: str) -> dict[str, bytes | None]:
    card = state.card.around(card_text)
    listed = [
        StoredFile(path=CARD_FILE, size=len(card), sha256=digest_of(card)) if file.path == CARD_FILE else file
        for file in release.other_files
    ]
    record = release.model_copy(update={"other_files": listed}).model_dump_json(indent=2) + "\n"
    return {CARD_FILE: card, RELEASE_FILE: record.encode()}


def _check(repo: str, state: RepoState, release: Release, missing: list[StoredFile]) -> None:
    if len(release.parts) > MAX_PARTS:
        raise TerminalError(
            f"The release has {len(release.parts):,} parts, and the Hub holds {MAX_PARTS:,} files in a folder. "
            "Share the sources out among several recipes, or publish to a `path`."
        )
    if (both := sum(map(_is_part, {*state.files, *(file.path for file in missing)}))) > MAX_PARTS:
        raise TerminalError(
            f"Until the switch, {repo} would hold {both:,} old and new parts, and the Hub holds {MAX_PARTS:,} files "
            "in a folder. Give `hub:` a new name, or publish to a `path`."
        )
    own = {*state.spare, *(file.path for file in state.own_files)}
    for file in missing:
        if file.path in state.files and file.path not in own:
            raise TerminalError(
                f"The Hub dataset {repo} has a {file.path} that prebake did not write. Rename or remove it."
            )
