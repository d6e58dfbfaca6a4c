"""A Hub repo as a tree, whose files are copies in the workspace."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from threading import Event

from prebake.console import count, progress
from prebake.errors import Reject
from prebake.hub import call_hub
from prebake.media.kinds import Medium, suffix_of
from prebake.sources.hub.memory import recall_facts, remember_facts
from prebake.sources.hub.remote import ADVICE, RemoteFile, Snapshot, is_there, resume
from prebake.sources.hub.stock import HubStock
from prebake.sources.location import Location
from prebake.sources.reading import Reading
from prebake.sources.rows import Content
from prebake.sources.splits import DEFAULT_SPLIT, split_by_table
from prebake.sources.tree import Tree
from prebake.store.workspace import Workspace

DOWNLOADS = 8
QUIET_BELOW_BYTES = 1 << 20  # a card or a table is not worth a progress bar
_LATER = Reject("later_wave", "the disk budget leaves the file for a later wave")  # only ever in a partial plan


@dataclass
class HubTree(Tree):
    snapshot: Snapshot
    workspace: Workspace
    media: Medium
    stock: HubStock | None = None  # with none, all that a scan lists is fetched
    reading: Reading = field(default_factory=Reading)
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

    @cached_property
    def is_one_split(self) -> bool:
        return set(self.splits.values()) == {DEFAULT_SPLIT}

    def split_of(self, name: str) -> str | None:
        return self.splits.get(name)

    def split_of_table(self, name: str) -> str | None:
        if suffix_of(name) in (".txt", ".list") and self.is_one_split:  # `datasets` reads no such lists
            return super().split_of_table(name) or self.splits.get(name)
        return self.splits.get(name, split_by_table(name))  # `test.csv` above `test/` is in no split's files

    def copy_of(self, name: str) -> Path:
        """Named by the file's hash, so no name in a repo is ever a path on this machine."""
        return self.workspace.hub_file(self.snapshot.files[name].hash)

    def inspect(self, names: Sequence[str]) -> list[Content | Reject]:
        if self.stock is None:
            return super().inspect(names)
        memory = self.listings.path(self.root, self.media.name)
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
        absent = {file: name for name, file, path in zip(names, files, paths, strict=True) if not is_there(path, file)}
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
                call_hub(lambda api: resume(api, self.snapshot, name, self.copy_of(name), report), subject, ADVICE)

            pool = ThreadPoolExecutor(DOWNLOADS, "fetch")
            try:
                list(pool.map(fetch, absent.values()))
            finally:
                stop.set()
                pool.shutdown(cancel_futures=True)
