"""Splits that only a loose reading of a name gives: `val2017`, `test_set`, `ljs_val_filelist.txt`."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache

from prebake.guesses import Guess
from prebake.media.kinds import suffix_of
from prebake.sources.reading import Reading
from prebake.sources.splits import DEFAULT_SPLIT, SHARD, USUAL_SPLITS, split_by_folder, split_by_table
from prebake.text import printable

MOST_SAID = 8  # names for each split
_SAYS_NOTHING = re.compile(
    r"(set|split|list|file|filelist|data|dataset|metadata|manifest|label|annotation|caption|transcript|transcription"
    r"|text|audio|wav|clip|image|img|video|shard|part)s?"
)
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_RUN_TOGETHER = re.compile(rf"({'|'.join(USUAL_SPLITS)})(?={_SAYS_NOTHING.pattern}(?![a-z]))")


class SplitNames:
    def __init__(self, reading: Reading, entries: Callable[[str], Iterable[str]], describe: Callable[[str], str]):
        """`entries` gives the names of the files and folders in a folder."""
        self._reading, self._describe = reading, describe
        self._told = reading.told.as_split if isinstance(reading.told.as_split, dict) else {}
        self._worded = cache(lambda folder: _splits_by_word(entries(folder)))
        self._prefixes = cache(lambda folder: set(filter(None, map(_prefix, entries(folder)))))
        self._said: dict[str | None, set[str]] = defaultdict(set)
        self._of_folder = cache(self._within)

    def of_file(self, name: str) -> str | None:
        return split_by_folder(name) or self._of_folder(posixpath.dirname(name))

    def of_table(self, name: str) -> str | None:
        if (strict := split_by_table(name)) and (not _prefix(name) or _parsed(strict)[0]):
            return strict
        if prefix := _prefix(name):
            return self._of_shard(name, prefix) or self.of_file(name)
        return split_by_folder(name) or self._aloud(name, self.guessed(name)) or self.of_file(name)

    def guessed(self, path: str) -> str | None:
        """A split's word among words that say nothing, or beside a name that shares a word and has another split's."""
        folder, name = posixpath.split(path)
        split, words, suffix = _parsed(name)
        if told := self._told.get(printable(name)):
            return told
        if not split or all(map(_SAYS_NOTHING.fullmatch, words)):
            return split
        words |= set() if suffix else {""}  # a folder needs only a plain `train` beside it
        return split if any(self._worded(folder)[word, suffix] - {split} for word in words) else None

    def says_a_split(self, table: str) -> str | None:
        return split_by_table(table) or self.guessed(table)

    def is_held_out(self, table: str) -> bool:
        """Such as `val_list.txt`, which may name a few files and leave the rest to other tables, or to none."""
        return not split_by_table(table) and self.guessed(table) not in (None, DEFAULT_SPLIT)

    def _within(self, folder: str) -> str | None:
        if not folder or folder.startswith(("..", "/")):
            return None
        parts = folder.split("/")[:64]
        paths = ("/".join(parts[: depth + 1]) for depth in range(len(parts)))
        return next(filter(None, (self._aloud(path, self.guessed(path)) for path in paths)), None)

    def _of_shard(self, name: str, prefix: str) -> str | None:
        """`datasets` names shards for their split, in `data/`. Other tools name them for the corpus."""
        if prefix in self._told or prefix == self._reading.told.split:
            return prefix
        if (folder := posixpath.dirname(name)) == "data" or len(self._prefixes(folder)) > 1:
            return self._aloud(posixpath.join(folder, prefix), prefix)
        return None

    def _aloud(self, path: str, split: str | None) -> str | None:
        name, taken = printable(posixpath.basename(path)), split or DEFAULT_SPLIT
        is_told = name in self._told or isinstance(self._reading.told.as_split, str)
        if not is_told and {taken, _parsed(name)[0]} - {DEFAULT_SPLIT, None} and len(self._said[split]) < MOST_SAID:
            self._said[split].add(name)
            words = f"by its name, it is {'' if split else 'not a split, so it is in '}the split {taken!r}"
            self._reading.guess(Guess(self._describe(path), words, {"as_split": {name: taken}}))
        return split


def _splits_by_word(names: Iterable[str]) -> dict[tuple[str, str], set[str]]:
    found = defaultdict(set)
    for split, words, suffix in map(_parsed, names):
        for word in (words or [""]) if split else ():
            found[word, suffix].add(str(split))
    return found


def _prefix(name: str) -> str | None:
    return split_by_table(name) if SHARD.fullmatch(posixpath.basename(name)) else None


def _parsed(name: str) -> tuple[str | None, set[str], str]:
    """The one split that it names, its other words, and its extension."""
    suffix = suffix_of(name) if re.search(r"\.(txt|list|[ctp]sv|(nd)?jsonl?|parquet|tar)$", name.lower()) else ""
    stem = _HUMP.sub(" ", name).lower().removesuffix(suffix)
    words = re.findall(r"[^\W\d_]+", _RUN_TOGETHER.sub(r"\1 ", stem))
    splits = {USUAL_SPLITS[word] for word in words if word in USUAL_SPLITS}
    return splits.pop() if len(splits) == 1 else None, set(words) - USUAL_SPLITS.keys(), suffix
