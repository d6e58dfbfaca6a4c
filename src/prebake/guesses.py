"""The one way to say what was taken where no strict rule decides.

A guess is a warning, so the log shows it and a quiet night repeats it. `check` lists it, and `init` writes it down.
"""

import logging
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import yaml

from prebake.console import log

SHOWN_LETTERS = 80
_OPENING = "A guess about "


@dataclass(frozen=True)
class Guess:
    where: str
    taken: str  # a clause, with an example
    setting: dict[str, Any] = field(default_factory=dict)  # the source's keys that would say the same
    otherwise: str = ""  # a sentence on how to get another reading, if changing those is not plain enough

    def __str__(self) -> str:
        advice = f"To confirm or change that, give the source `{as_typed(self.setting)}`." if self.setting else ""
        return " ".join(filter(None, [f"{_OPENING}{self.where}: {self.taken}.", advice, self.otherwise]))

    def say(self) -> None:
        log.warning("%s", self, extra={"guess": self})


def as_typed(setting: dict[str, Any]) -> str:
    """On one line of a recipe."""
    return yaml.safe_dump(setting, default_flow_style=True, sort_keys=False, allow_unicode=True, width=math.inf)[1:-2]


def as_source_keys(guesses: Iterable[Guess]) -> str:
    """Lines for a source's entry in a recipe. A key on which the guesses disagree is left to them."""
    values: dict[str, list[Any]] = defaultdict(list)
    lines = []
    for guess in guesses:
        lines.append("# A guess: " + "".join(each if each.isprintable() else " " for each in guess.taken))
        for key, value in guess.setting.items():
            values[key].append(value)
    for key, given in values.items():
        pairs = [pair for value in given for pair in (value.items() if isinstance(value, dict) else [(key, value)])]
        agreed = dict(pairs)
        if all(agreed[name] == value for name, value in pairs):
            lines.append(as_typed({key: agreed if isinstance(given[0], dict) else given[0]}))
    return "".join(f"\n    {line}" for line in lines)


def shown(value: object) -> str:
    """As an example: short, and on one line."""
    text = str(value)
    return repr(text if len(text) <= SHOWN_LETTERS else text[: SHOWN_LETTERS - 1] + "…")


@contextmanager
def noting_guesses() -> Iterator[dict[str, Guess | None]]:
    """By their messages. One that a quiet night repeats is a message alone."""
    guesses: dict[str, Guess | None] = {}

    def note(record: logging.LogRecord) -> bool:
        if (message := record.getMessage()).startswith(_OPENING):
            guesses[message] = getattr(record, "guess", None)
        return True

    log.addFilter(note)
    try:
        yield guesses
    finally:
        log.removeFilter(note)
