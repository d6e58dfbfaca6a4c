"""What a Hub repo holds at one commit, and the transfer of one of its files."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from prebake.errors import TransientError
from prebake.hub import call_hub, open_dataset_file
from prebake.store import atomic

if TYPE_CHECKING:
    from huggingface_hub import HfApi

_HASH = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
ADVICE = "Correct the source's `hub`."


class RemoteFile(NamedTuple):
    hash: str  # SHA-256 of a large file; git's SHA-1 of a small one
    size: int


@dataclass(frozen=True)
class Snapshot:
    repo: str
    commit: str
    files: dict[str, RemoteFile]


def take_snapshot(repo: str, revision: str | None) -> Snapshot:
    def look(api: HfApi) -> Snapshot:
        from huggingface_hub import RepoFile

        api.auth_check(repo, repo_type="dataset")  # a gated repo lists its files to anyone
        commit = api.dataset_info(repo, revision=revision, expand=["sha"]).sha or ""
        entries = api.list_repo_tree(repo, repo_type="dataset", revision=commit, recursive=True)
        files = {
            entry.path: RemoteFile(entry.lfs.sha256 if entry.lfs else entry.blob_id, entry.size)
            for entry in entries
            if isinstance(entry, RepoFile) and not {"", ".", ".."} & set(entry.path.split("/"))
        }
        return Snapshot(repo, commit, files)

    snapshot = call_hub(look, f"the dataset {repo}", ADVICE)
    if not all(_HASH.fullmatch(file.hash) for file in snapshot.files.values()):
        raise TransientError(f"The Hub lists the files of {repo} without their hashes. Try again later.")
    return snapshot


def is_there(path: Path, file: RemoteFile) -> bool:
    return path.is_file() and path.stat().st_size == file.size


def resume(api: HfApi, snapshot: Snapshot, name: str, path: Path, report: Callable[[int], None]) -> None:
    """huggingface_hub starts a file afresh in each process, so a retried task would lose what it had."""
    file, partial = snapshot.files[name], path.with_suffix(".partial")
    with atomic.locked(partial), atomic.naming(partial):
        if is_there(path, file):  # another run was fetching it
            return
        with partial.open("ab") as sink:
            if (start := sink.tell()) < file.size:
                with open_dataset_file(api, snapshot.repo, name, snapshot.commit, start) as response:
                    if response.status_code != 206:
                        sink.truncate(0)
                    for chunk in response.iter_bytes():
                        report(sink.write(chunk))
        whole = _hash_like(file, partial) == file.hash
        if whole:
            atomic.link_or_copy(partial, path)
        partial.unlink()
    if not whole:
        raise RuntimeError("its bytes do not match its hash")  # which call_hub takes for a transfer to try again


def _hash_like(file: RemoteFile, path: Path) -> str:
    hasher = hashlib.sha256() if len(file.hash) == 64 else hashlib.sha1(b"blob %d\0" % file.size, usedforsecurity=False)
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, lambda: hasher).hexdigest()
