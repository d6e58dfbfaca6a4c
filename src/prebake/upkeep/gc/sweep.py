"""What gc may remove, and the account of what it did."""

import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from rich.filesize import decimal

from prebake.console import as_lines, count
from prebake.store import atomic

DAY = 86_400  # a draft or a run that was written to within this many seconds may be live, whatever the grace


@dataclass(frozen=True)
class Policy:
    keep: int = 3
    grace_days: float = 14
    prune_cache: bool = False
    abandoned: bool = False
    dry_run: bool = False

    @property
    def grace_seconds(self) -> float:
        return self.grace_days * DAY


@dataclass
class Sweep:
    policy: Policy
    removed: Counter[str] = field(default_factory=Counter)  # by noun
    paths: list[Path] = field(default_factory=list)
    freed: int = 0
    joined: int = 0
    notes: list[str] = field(default_factory=list)  # what was left, and why
    _links_left: dict[tuple[int, int], int] = field(default_factory=dict)

    def remove(self, noun: str, path: Path) -> None:
        self.record(noun, path)
        if not self.policy.dry_run:
            atomic.remove(path)

    def record(self, noun: str, path: Path) -> None:
        """Before `path` goes. A file frees its bytes with its last hard link."""
        self.removed[noun] += 1
        self.paths.append(path)
        for status in _statuses(path):
            inode = status.st_dev, status.st_ino
            if left := self._links_left.pop(inode, status.st_nlink) - 1:
                self._links_left[inode] = left
            else:
                self.freed += status.st_size

    def is_old(self, path: Path) -> bool:
        return _untouched_seconds(path) >= self.policy.grace_seconds

    def remove_leftovers(self, paths: Iterable[Path]) -> None:
        """Those of `paths` that a killed process left, or that were set aside."""
        waits = {"removed": 0, "tmp": DAY, "damaged": self.policy.grace_seconds}
        gone = set(self.paths)  # in a dry run they are still there
        for path in paths:
            match = atomic.LEFTOVER.fullmatch(path.name)
            if match and gone.isdisjoint(path.parents) and _untouched_seconds(path) >= waits[match["kind"]]:
                self.remove("damaged file" if match["kind"] == "damaged" else "dead draft", path)

    def __str__(self) -> str:
        remove, join = ("Would remove", "Would join") if self.policy.dry_run else ("Removed", "Joined")
        removed = ", ".join(count(number, noun) for noun, number in self.removed.items())
        lines = [f"{remove} {removed}: {decimal(self.freed)}." if removed else "Nothing to remove."]
        if self.joined:
            lines.append(f"{join} {count(self.joined, 'small cache segment')}.")
        return as_lines(*lines, *self.notes)


def hidden_in(folder: Path) -> Iterator[Path]:
    """At any depth, but not within one another."""
    for parent, folders, files in os.walk(folder):
        yield from (Path(parent, name) for name in [*folders, *files] if name.startswith("."))
        folders[:] = [name for name in folders if not name.startswith(".")]


def _untouched_seconds(path: Path) -> float:
    """By ctime, which a link or a copy does not bring along from an older file."""
    times = [status.st_ctime for status in _statuses(path)]
    with suppress(FileNotFoundError):
        return time.time() - max([path.lstat().st_ctime, *times])
    return -1  # its writer has just moved it into place


def _statuses(path: Path) -> Iterator[os.stat_result]:
    """Of a file, or of a folder's files. No link is followed."""
    inside = (Path(parent, name) for parent, _, files in os.walk(path) for name in files)
    for file in inside if path.is_dir() and not path.is_symlink() else [path]:
        with suppress(FileNotFoundError):
            yield file.lstat()
