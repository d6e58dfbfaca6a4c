"""A dataset repo on the Hugging Face Hub, which moves from release to release in one commit."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from prebake.console import count, log
from prebake.destinations.base import Decide, Destination
from prebake.destinations.hub_commit import upload
from prebake.destinations.hub_state import RepoState, read_repo
from prebake.errors import TerminalError, TransientError
from prebake.hub import DatasetId, call_hub, has_token, look_up_account
from prebake.store.release import Release

if TYPE_CHECKING:
    from huggingface_hub import HfApi

T = TypeVar("T")


class HubDestination(Destination):
    hub: DatasetId
    private: bool = True

    @property
    def location(self) -> str:
        return self.hub

    def current(self) -> Release | None:
        state = self._ask(self._read)
        return state.release if state else None

    def check_writable(self) -> None:
        if not has_token():
            raise TerminalError(
                f"Publishing to the Hub dataset {self.hub} needs a token with write access. Set HF_TOKEN or run "
                "`hf auth login`; in Airflow, make it the password of the connection `huggingface`."
            )
        if self._ask(self._exists):
            self._ask(lambda api: api.auth_check(self.hub, repo_type="dataset", write=True), "writing to")
        elif not (account := look_up_account()).may_write_under(self.hub.partition("/")[0]):
            raise TerminalError(
                f"Cannot create the Hub dataset {self.hub} with {account}. "
                "Correct the owner in `hub:`, or use a token that may write there."
            )

    def prepare(self) -> None:
        # Only the attempt shows for sure that a fine-grained token may create a repo.
        if not self._ask(self._exists):
            self._ask(self._create, "creating")

    def switch(self, folder: Path, release: Release, decide: Decide) -> bool:
        sent = False

        def attempt(api: HfApi) -> bool:
            nonlocal sent
            state = self._read(api) or self._create(api)
            if sent and state.release and state.release.id == release.id and state.intact:
                return True  # the commit landed, and its reply was lost
            if not decide(state.release, state.intact):
                return False
            if state.private and not self.private:
                log.warning("%s stays private: `private: false` applies when prebake creates a dataset.", self.hub)
            operations = upload(api, self.hub, state, folder, release)
            sent = True
            message = f"Release {release.id}: {count(release.rows, 'row')}"
            api.create_commit(
                self.hub, operations, repo_type="dataset", commit_message=message, parent_commit=state.head
            )
            return True

        return self._ask(attempt, "writing to")

    def _ask(self, action: Callable[[HfApi], T], doing: str = "") -> T:
        return call_hub(action, f"{doing} the dataset {self.hub}".lstrip(), "Check `hub:` under `publish`.")

    def _exists(self, api: HfApi) -> bool:
        return api.repo_exists(self.hub, repo_type="dataset")

    def _read(self, api: HfApi) -> RepoState | None:
        state = read_repo(api, self.hub)
        if state and self.private and not state.private:
            raise TerminalError(
                f"The Hub dataset {self.hub} is public, and a recipe publishes privately unless it says otherwise. "
                "Add `private: false` beside `hub:`, or make the dataset private in its settings on the Hub."
            )
        return state

    def _create(self, api: HfApi) -> RepoState:
        api.create_repo(self.hub, repo_type="dataset", private=self.private, exist_ok=True)
        log.info("Created the %s Hub dataset %s", "private" if self.private else "public", self.hub)
        if state := self._read(api):
            return state
        raise TransientError(f"The Hub does not show the new dataset {self.hub} yet. Try again.")
