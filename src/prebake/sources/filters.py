"""`where` and `fields`: conditions on metadata, and metadata from file names. Nothing is evaluated."""

import re
import unicodedata
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any

from pydantic import AfterValidator

from prebake.errors import TerminalError
from prebake.media.kinds import without_media_suffix
from prebake.options import suggest

Lookup = Callable[[str], Any]  # a row's value in a column

_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-][0-9]{2})?")
_FIELD = re.compile(r"\{([^{}]*)\}")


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
    """Conditions that must all hold: a value, a list of values, or a range with its ends included."""

    def __init__(self, conditions: dict[str, Any]) -> None:
        self.tests = {column: _test(column, condition) for column, condition in conditions.items()}
        self.ranges = [column for column, condition in conditions.items() if isinstance(condition, dict)]

    def holds(self, lookup: Lookup, place: str) -> bool:
        values = {column: comparable(lookup(column)) for column in self.tests}
        for column in self.ranges:
            if isinstance(value := values[column], str) and re.search(
                r"\d", value
            ):  # such as `1,5`; `n/a` is no number
                raise TerminalError(
                    f"{place}: {column!r} is {value!r}, which a range cannot judge. Write numbers as 1234.5, "
                    "or give a list of values in place of `min` and `max`."
                )
        return all(test(values[column]) for column, test in self.tests.items())


def _test(column: str, condition: Any) -> Callable[[Hashable], bool]:
    if isinstance(condition, dict) and condition:
        for end in condition.keys() - {"min", "max"}:
            raise ValueError(f"{column}: unknown key {end!r}. {suggest(str(end), ['min', 'max'])}")
        low, high = (
            comparable(condition.get(end, float(default))) for end, default in (("min", "-inf"), ("max", "inf"))
        )
        if not (isinstance(low, Decimal) and isinstance(high, Decimal) and low <= high):
            raise ValueError(f"{column}: `min` and `max` must be numbers, with `min` the lower.")
        return lambda value: isinstance(value, Decimal) and low <= value <= high
    options = condition if isinstance(condition, list) else [condition]
    if not options or any(isinstance(option, list | dict) for option in options):
        raise ValueError(f"{column}: give a value, a list of values, or a range such as {{min: 1, max: 18}}.")
    return set(map(comparable, options)).__contains__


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
