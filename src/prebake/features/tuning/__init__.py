"""Transformations that make a library's own module faster, and leave its numbers as they are."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

TUNING = "PREBAKE_TUNING"


def tuning_is_off() -> bool:
    """Then a model runs as its library built it, on one whole clip at a time."""
    return os.environ.get(TUNING) == "off"


@contextmanager
def tuning_off() -> Iterator[None]:
    before = os.environ.get(TUNING)
    os.environ[TUNING] = "off"
    try:
        yield
    finally:
        del os.environ[TUNING]
        os.environ.update({} if before is None else {TUNING: before})
