"""`where`, `keep_if` and `fields`: conditions on values, and metadata from file names. Nothing is evaluated."""

import re
import unicodedata
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from decimal import Context, Decimal
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pydantic import AfterValidator

from prebake.errors import TerminalError
from prebake.media.kinds import without_media_suffix
from prebake.options import suggest

Lookup = Callable[[str], Any]  # a row's value in a column

_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-][0-9]{2})?")
_FIELD = re.compile(r"\{([^{}]*)\}")


class Key(str):
    """A row's key, which a filter may also give as an id."""

    spellings: list[str]


def comparable(value: Any) -> Hashable:
    """One form for what a person takes to be one value: 1, 1.0 and "01"; true and "True"."""
    if value is None or value != value:
        return None
    if isinstance(value, int | float) and not isinstance(value, bool):
        return Decimal(repr(value))
    text = unicodedata.normalize("NFC", str(value).strip())
    if _NUMBER.fullmatch(text):
        return Decimal(text)
    return text.lower() if text.lower() in ("true", "false") else text or None


class Filter:
    """Conditions that must all hold: a value, a list of values, a range with its ends included, or `not` one."""

    def __init__(self, conditions: dict[str, Any]) -> None:
        self.conditions = {column: _Condition.parse(column, condition) for column, condition in conditions.items()}

    def holds(self, lookup: Lookup, place: str) -> bool:
        verdicts = [each.holds(each.meant(lookup(column)), place) for column, each in self.conditions.items()]
        return all(verdicts)

    def holds_for_each(self, column: str, values: pa.Array | pa.ChunkedArray, place: str) -> NDArray[np.bool_]:
        condition = self.conditions[column]
        if pa.types.is_floating(values.type):
            return condition.holds_for_numbers(values.to_numpy(zero_copy_only=False))
        distinct = values.unique()
        verdicts = np.array([condition.holds(comparable(value), place) for value in distinct.to_pylist()], bool)
        return np.asarray(verdicts[pc.index_in(values, distinct).to_numpy()])

    def as_named(self, column: str, spellings: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray:
        """For each row, the first of its spellings that the condition names, or else the first."""
        named = pa.array(map(str, self.conditions[column].named), pa.string())
        chosen = (pc.if_else(pc.is_in(pc.utf8_normalize(each, "NFC"), named), each, None) for each in spellings)
        return pc.coalesce(*chosen, spellings[0])

    def check_type(self, column: str, kind: pa.DataType, place: str) -> None:
        if pa.types.is_nested(kind):
            raise TerminalError(f"{place} names {column!r}, which holds {kind} and not single values. Take it out.")
        words = sorted(each for each in self.conditions[column].named if isinstance(each, str))
        if words and (pa.types.is_integer(kind) or pa.types.is_floating(kind)):
            raise TerminalError(
                f"{place} compares {column!r}, which holds numbers, with {words[0]!r}. "
                "Write a number such as 3.5, or a range such as {min: 3.5}."
            )


@dataclass(frozen=True)
class _Condition:
    column: str
    options: frozenset[Hashable] | None = None
    ends: tuple[Decimal, Decimal] | None = None
    opposite: "_Condition | None" = None

    @classmethod
    def parse(cls, column: str, condition: Any) -> "_Condition":
        if not (isinstance(condition, dict) and condition):
            options = condition if isinstance(condition, list) else [condition]
            if not options or any(isinstance(option, list | dict) for option in options):
                raise ValueError(f"{column}: give a value, a list of values, or a range such as {{min: 1, max: 18}}.")
            return cls(column, frozenset(map(comparable, options)))
        for key in condition.keys() - {"min", "max", "not"}:
            raise ValueError(f"{column}: unknown key {key!r}. {suggest(str(key), ['min', 'max', 'not'])}")
        low, high = _end(condition.get("min", "-inf")), _end(condition.get("max", "inf"))
        if low.is_nan() or high.is_nan() or low > high:
            raise ValueError(f"{column}: `min` and `max` must be numbers, with `min` the lower.")
        opposite = cls.parse(column, condition["not"]) if "not" in condition else None
        return cls(column, ends=(low, high) if condition.keys() - {"not"} else None, opposite=opposite)

    @property
    def named(self) -> frozenset[Hashable]:
        return (self.options or frozenset()) | (self.opposite.named if self.opposite else frozenset())

    def meant(self, value: Any) -> Hashable:
        """Of a key's spellings, the one that this names."""
        if not isinstance(value, Key):
            return comparable(value)
        named = self.named
        return next((each for each in map(comparable, value.spellings) if each in named), comparable(value))

    def holds(self, value: Hashable, place: str) -> bool:
        if self.ends and isinstance(value, str) and re.search(r"\d", value):  # such as `1,5`; `n/a` is no number
            raise TerminalError(
                f"{place}: {self.column!r} is {value!r}, which a range cannot judge. Write numbers as 1234.5, "
                "or give a list of values in place of `min` and `max`."
            )
        return (
            (self.options is None or value in self.options)
            and (not self.ends or (isinstance(value, Decimal) and self.ends[0] <= value <= self.ends[1]))
            and not (self.opposite and self.opposite.holds(value, place))
        )

    def holds_for_numbers(self, numbers: NDArray[Any]) -> NDArray[np.bool_]:
        """In their own precision, so that a float32 that prints as 3.1 meets `min: 3.1`. A null is NaN."""
        holding = np.ones(len(numbers), bool)
        if self.options is not None:
            options = np.array([each for each in self.options if isinstance(each, Decimal)], numbers.dtype)
            holding &= np.isin(numbers, options) | (np.isnan(numbers) & (None in self.options))
        if self.ends:
            holding &= (numbers >= float(self.ends[0])) & (numbers <= float(self.ends[1]))
        return holding & ~self.opposite.holds_for_numbers(numbers) if self.opposite else holding


def _end(value: Any) -> Decimal:
    """Of a range, where `1e3` and YAML's `.inf` can only be numbers. NaN, if it is none."""
    return Decimal(str(value).lower().replace(".inf", "inf"), Context(traps=[]))


@dataclass(frozen=True)
class Pattern:
    """`{speaker}/{}-{take}` against the end of a file's path. Each field runs to the text that follows it."""

    names: list[str]
    regex: re.Pattern[str]
    depth: int

    @classmethod
    def parse(cls, pattern: str) -> "Pattern":
        first, *rest = _FIELD.split(without_media_suffix(pattern.replace("\\", "/")))
        names, literals = [name.strip() for name in rest[::2]], rest[1::2]
        named = [name for name in names if name]
        if not named or set("{}") & set("".join([first, *literals])) or not all(literals[:-1]):
            raise ValueError("write names in braces with some text between them, such as '{speaker}-{take}'.")
        if len(set(named)) < len(named) or "id" in named or not all(re.fullmatch(r"\w+", name) for name in named):
            raise ValueError("each field needs a name of its own, of letters, digits and '_', other than 'id'.")
        # Atomic groups, so that no name can make the match slow.
        regex = "".join(f"(?>([^/]+?){re.escape(literal)})" for literal in literals[:-1])
        regex = f"{re.escape(first)}{regex}([^/]+){re.escape(literals[-1])}"
        return cls(names, re.compile(regex), "".join([first, *literals]).count("/") + 1)

    def fields(self, name: str) -> dict[str, str] | None:
        match = self.regex.fullmatch("/".join(without_media_suffix(name).split("/")[-self.depth :]))
        return match and {name: value for name, value in zip(self.names, match.groups(), strict=True) if name}


def checked_by(parse: Callable[[Any], object]) -> AfterValidator:
    """Keep a setting as it was written, so that a frozen recipe reads back the same."""
    return AfterValidator(lambda value: (parse(value), value)[1])


Where = Annotated[dict[str, Any], checked_by(Filter)]
Fields = Annotated[str, checked_by(Pattern.parse)]
