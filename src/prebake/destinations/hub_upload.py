"""Sends a release's files to the Hub's storage, where no reader sees them until a commit names them."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from rich.filesize import decimal

from prebake.console import count, log
from prebake.store.formats import cut_by_size
from prebake.store.release import StoredFile, require_undamaged

if TYPE_CHECKING:
    from huggingface_hub import CommitOperationAdd, HfApi

# With Xet, a call that fails keeps nothing. So a part has a call to itself, and small ones share one block's worth.
CALL_BYTES = 64 << 20


@dataclass
class Uploads:
    repo: str
    folder: Path
    done: dict[str, CommitOperationAdd] = field(default_factory=dict)  # by path; it outlasts a failed attempt

    def send(self, api: HfApi, files: list[StoredFile]) -> list[CommitOperationAdd]:
        from huggingface_hub import CommitOperationAdd

        unsent = [file for file in files if file.path not in self.done]
        sizes = [file.size for file in unsent]
        log.info("Uploading %s, %s", count(len(unsent), "file"), decimal(sum(sizes)))
        for together in cut_by_size(sizes, CALL_BYTES):
            for file in unsent[together]:
                require_undamaged(self.folder, file)
            additions = {file.path: CommitOperationAdd(file.path, self.folder / file.path) for file in unsent[together]}
            api.preupload_lfs_files(self.repo, additions.values(), repo_type="dataset", free_memory=False)
            self.done |= additions
        return [copy(self.done[file.path]) for file in files]  # a commit uses its operations up


@contextmanager
def uploads_remembered_in(folder: Path) -> Iterator[None]:
    """Xet sends no block that its cache lists. By default that is in a home, which a task's next try may not have."""
    if "HF_XET_CACHE" in os.environ:
        yield
        return
    os.environ["HF_XET_CACHE"] = str(folder)
    try:
        yield
    finally:
        del os.environ["HF_XET_CACHE"]
