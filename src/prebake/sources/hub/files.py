"""A Hub repo's files at one commit, and their copies in the workspace."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, NamedTuple

from prebake.console import count, progress
from prebake.errors import Reject, TransientError
from prebake.hub import call_hub
from prebake.media.kinds import Media
from prebake.sources.hub.memory import recall_facts, remember_facts
from prebake.sources.hub.stock import HubStock
from prebake.sources.location import Location
from prebake.sources.rows import Content
from prebake.sources.splits import split_by_table
from prebake.sources.tree import Tree
from prebake.store import atomic
from prebake.store.workspace import Workspace

if TYPE_CHECKING:
    from huggingface_hub import HfApi

DOWNLOADS = 8
QUIET_BELOW_BYTES = 1 << 20  # a card or a table is not worth a progress bar
_HASH = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_ADVICE = "Correct the source's `hub`."
_LATER = Reject("later_wave", "the disk budget leaves the file for a later wave")  # only ever in a partial plan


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

    snapshot = call_hub(look, f"the dataset {repo}", _ADVICE)
    if not all(_HASH.fullmatch(file.hash) for file in snapshot.files.values()):
        raise TransientError(f"The Hub lists the files of {repo} without their hashes. Try again later.")
    return snapshot


@dataclass
class HubTree(Tree):
    snapshot: Snapshot
    workspace: Workspace
    media: Media
    stock: HubStock | None = None  # with none, all that a scan lists is fetched
    visible: Sequence[str] = ()
    splits: dict[str, str | None] = field(default_factory=dict)
    fetched: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.root = f"/{self.snapshot.repo}"

    def _list(self) -> Iterator[str]:
        return iter(self.visible)

    def describe(self, name: str = "") -> str:
        return f"{self.snapshot.repo}/{name}".rstrip("/")

    def stamp(self, status: os.stat_result) -> str:
        return str(status.st_size)  # a copy is named by its hash, and never changes

    def split_of(self, name: str) -> str | None:
        return self.splits.get(name)

    def split_of_table(self, name: str) -> str | None:
        return self.splits.get(name, split_by_table(name))  # `test.csv` above `test/` is in no split's files

    def copy_of(self, name: str) -> Path:
        """Named by the file's hash, so no name in a repo is ever a path on this machine."""
        return self.workspace.hub_file(self.snapshot.files[name].hash)

    def inspect(self, names: Sequence[str]) -> list[Content | Reject]:
        if self.stock is None:
            return super().inspect(names)
        memory = self.workspace.listing_memory(self.root, self.media.name)
        facts = recall_facts(memory)
        hashes = {name: self.snapshot.files[name].hash for name in names}
        found: dict[str, Content | Reject] = {
            name: Content(Location(str(self.copy_of(name))), *facts[each])
            for name, each in hashes.items()
            if each in facts
        }
        in_layout = [name for name in names if name in self.fetched]  # every scan reads these, so they stay
        wanted = self.stock.admit(self, [name for name in names if name not in self.fetched], known=found)
        if wanted := wanted + [name for name in in_layout if name not in found]:
            found |= (read := dict(zip(wanted, super().inspect(wanted), strict=True)))
            sound = {name: each for name, each in read.items() if isinstance(each, Content)}
            remember_facts(memory, {hashes[name]: (each.digest, each.seconds) for name, each in sound.items()})
        return [found.get(name, _LATER) for name in names]

    def fetch(self, names: Sequence[str]) -> list[Path]:
        files = [self.snapshot.files[name] for name in names]
        paths = list(map(self.copy_of, names))
        self.fetched.update(names)
        if self.stock:
            self.stock.claim.add(map(str, paths))
        absent = {file: name for name, file, path in zip(names, files, paths, strict=True) if not _is_there(path, file)}
        if absent:
            self._download(absent)
        return paths

    def _download(self, absent: dict[RemoteFile, str]) -> None:
        size = sum(file.size for file in absent)
        title = f"Fetching {count(len(absent), 'file')} of {self.snapshot.repo}"
        stop = Event()
        with progress(title, size / 1e6, "MB") if size >= QUIET_BELOW_BYTES else nullcontext(float) as advance:

            def report(done: int) -> None:
                if stop.is_set():
                    raise InterruptedError
                advance(done / 1e6)

            def fetch(name: str) -> None:
                subject = f"{name} of the dataset {self.snapshot.repo}"
                call_hub(lambda api: _resume(api, self.snapshot, name, self.copy_of(name), report), subject, _ADVICE)

            pool = ThreadPoolExecutor(DOWNLOADS, "fetch")
            try:
                list(pool.map(fetch, absent.values()))
            finally:
                stop.set()
                pool.shutdown(cancel_futures=True)


def _is_there(path: Path, file: RemoteFile) -> bool:
    return path.is_file() and path.stat().st_size == file.size


def _resume(api: HfApi, snapshot: Snapshot, name: str, path: Path, report: Callable[[int], None]) -> None:
    """huggingface_hub starts a file afresh in each process, so a retried task would lose what it had."""
    from huggingface_hub import get_session, hf_hub_url, hf_raise_for_status
    from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

    file, partial = snapshot.files[name], path.with_suffix(".partial")
    with atomic.locked(partial):
        if _is_there(path, file):  # another run was fetching it
            return
        with partial.open("ab") as sink:
            if (start := sink.tell()) < file.size:
                url = hf_hub_url(
                    snapshot.repo, name, repo_type="dataset", revision=snapshot.commit, endpoint=api.endpoint
                )
                rest = {"Range": f"bytes={start}-", "Accept-Encoding": "identity"} if start else {}
                with get_session().stream("GET", url, headers=build_hf_headers(token=api.token) | rest) as response:
                    hf_raise_for_status(response)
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
