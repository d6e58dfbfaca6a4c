"""Splits: those that a source has, and those that a recipe assigns."""

import hashlib
import posixpath
import re
import unicodedata
from collections.abc import Iterable, Mapping
from decimal import Decimal
from functools import lru_cache
from typing import Annotated, Any

from prebake.console import count, log
from prebake.errors import TerminalError
from prebake.guesses import as_typed
from prebake.options import suggest
from prebake.sources.filters import Filter, Lookup, checked_by, comparable

DEFAULT_SPLIT = "train"

USUAL_SPLITS = (
    dict.fromkeys(["train", "training"], "train")
    | dict.fromkeys(["validation", "valid", "val", "dev"], "validation")
    | dict.fromkeys(["test", "testing", "eval", "evaluation"], "test")
)
SHARD = re.compile(r"(.+?)-\d{5}-of-\d{5}.*")
_TABLE = re.compile(r"(?:(?:manifest|metadata|transforms)[_-])?([a-z]+)(?:[_-](?:manifest|metadata|\d+))?")
_SUBSET = re.compile(r"(?:dev|validation|test)[.-](?:clean|other)|train[.-](?:clean|other)[.-]\d+")  # LibriSpeech's


def split_by_folder(name: str) -> str | None:
    """Only a folder called exactly `train`, `test` or the like. A clip's own name decides nothing."""
    return None if name.startswith("..") else _split_within(name.rpartition("/")[0])


@lru_cache(256)
def _split_within(folder: str) -> str | None:
    return next(filter(None, map(_split_called, folder.lower().split("/"))), None)


def is_subset(split: str) -> bool:
    return bool(_SUBSET.fullmatch(split))


def _split_called(name: str) -> str | None:
    return name if _SUBSET.fullmatch(name) else USUAL_SPLITS.get(name)


def split_by_table(name: str) -> str | None:
    stem = posixpath.basename(name).rpartition(".")[0]
    if shard := SHARD.fullmatch(stem):
        return None if shard[1] in ("data", "shard", "part") else shard[1]
    table = _TABLE.fullmatch(stem.lower())
    return _split_called(table[1] if table else stem.lower().replace("_", "-"))


@lru_cache(256)
def loadable_name(split: str) -> str:
    """`datasets` takes only word characters joined by dots, and keeps `all` for itself."""
    if not re.fullmatch(r"\w+(\.\w+)*", split):
        marks = "".join(each for each in unicodedata.normalize("NFC", split) if unicodedata.category(each)[0] == "M")
        tag = hashlib.sha256(split.strip().encode(errors="replace")).hexdigest()[:6]  # vowel signs are no word's
        split = re.sub(r"\W+", "_", split.strip().replace("+", "_plus_"))
        split = f"{split[:50]}_{tag}" if marks else split
    if split.lower() in USUAL_SPLITS:  # `Train` and `train` are one
        return split.lower()
    return f"{split}_" if split.lower() == "all" else split[:60].rstrip(".")


@lru_cache(256)
def is_same_split(one: str, other: str) -> bool:
    first, second = (loadable_name(name).lower() for name in (one, other))
    return USUAL_SPLITS.get(first, first) == USUAL_SPLITS.get(second, second)


def no_such_split(where: str, wanted: str, splits: Iterable[str]) -> TerminalError:
    return TerminalError(
        f"{where} has no split {wanted!r}, which `split:` names. {suggest(wanted, set(splits))} "
        f"To put all its rows in that split, write `as_split: {wanted}` instead."
    )


def check_distinct(splits: Iterable[str], where: str) -> None:
    """`dev-clean` and `dev_clean` are one split, but `snr<5` and `snr>5` must not become one."""
    firsts: dict[str, str] = {}
    for split in splits:
        first = firsts.setdefault(name := loadable_name(split), split)
        if len({re.sub(r"[\s_-]+", "_", each.strip().lower()) for each in (first, split)}) > 1:
            setting = as_typed({"as_split": {split: f"{name[:50]}_2"}})
            raise TerminalError(
                f"{where}: the splits {first!r} and {split!r} would both be called {name!r}, because `datasets` takes "
                f"only letters, digits and '_'. Rename one, such as with `{setting}`."
            )


class Splitter:
    """A recipe's `splits`: a filter for each split, or `by` a column with a share for each."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self.by = settings.get("by")
        self.filters: dict[str, Filter] = {}
        self.shares: dict[str, float] = {}
        for split, rule in settings.items():
            if split == "by" and isinstance(rule, str):
                continue
            if not split.strip() or split == "by":
                raise ValueError("`by` takes one column's name, and each split needs a name.")
            if self.by and isinstance(share := comparable(rule), Decimal) and 0 <= share <= 1:
                self.shares[split] = float(share)
            elif not self.by and isinstance(rule, dict) and rule:
                self.filters[split] = Filter(rule)
            else:
                raise ValueError(
                    f"{split}: give each split a filter, as in {{test: {{speaker: [ann, bo]}}}}; or give `by` and "
                    "shares from 0 to 1, as in {by: speaker, validation: 0.02}."
                )
        names = {loadable_name(split) for split in {*self.shares, *self.filters}}
        if len(names) < len(self.shares) + len(self.filters):
            raise ValueError("two of these would get one name in `datasets`. Use only letters, digits and '_'.")
        total = sum(self.shares.values())
        if self.by and (not self.shares or total > 1 + 1e-9 or (DEFAULT_SPLIT in self.shares and total < 1 - 1e-9)):
            raise ValueError("give shares that add up to 1, or leave out `train`, which takes the rest.")

    def assign(self, lookup: Lookup, kept: str, place: str) -> str | None:
        """None leaves the row out: `train` has a filter too, and the row passes none."""
        if self.by:
            return self._by_hash(comparable(lookup(self.by)))
        passed = [split for split, condition in self.filters.items() if condition.holds(lookup, place)]
        if len(passed) > 1:
            raise TerminalError(f"{place} fits the splits {' and '.join(passed)}. Make their filters disjoint.")
        return passed[0] if passed else None if DEFAULT_SPLIT in self.filters else kept

    def warn_of_surprises(self, moves: Mapping[str, Mapping[str, int]], where: str) -> None:
        """`moves` counts rows by their own split, and then by the one that they were given."""
        given = {split for each in moves.values() for split in each}
        for split in sorted({*self.filters, *(name for name, share in self.shares.items() if share)} - given):
            cause = (
                f"shares are of the values of {self.by!r}, which may be few" if self.by else "none passes its filter"
            )
            advice = f"Name some in a filter, as in `splits: {{{split}: {{{self.by}: [...]}}}}`." if self.by else ""
            log.warning("%s: `splits` puts no row in %r: %s. %s", where, split, cause, advice)
        for own, each in moves.items():
            if self.by and not is_same_split(own.partition("-")[0], DEFAULT_SPLIT) and DEFAULT_SPLIT in each:
                advice = "To keep its own splits, give the source `splits: {}`."
                moved = count(each[DEFAULT_SPLIT], "row")
                log.warning("%s: `splits` moves %s of its own split %r into train. %s", where, moved, own, advice)

    def _by_hash(self, group: object) -> str:
        """Of the group alone, so that neither other rows nor the source can move it."""
        if group is None:
            return DEFAULT_SPLIT
        text = str(group) if not isinstance(group, Decimal) else _shortest(group)
        point = int.from_bytes(hashlib.sha256(text.encode(errors="replace")).digest()[:8]) / 2**64
        for split in sorted(self.shares.keys() - {DEFAULT_SPLIT}):
            if (point := point - self.shares[split]) < 0:
                return split
        return DEFAULT_SPLIT


def _shortest(number: Decimal) -> str:
    digits = f"{number:f}"
    return digits.rstrip("0").rstrip(".") if "." in digits else digits


Splits = Annotated[dict[str, Any], checked_by(Splitter)]
