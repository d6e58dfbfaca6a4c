"""Transformations that make a library's own module faster, and leave its numbers as they are."""

import os

TUNING = "PREBAKE_TUNING"


def tuning_is_off() -> bool:
    """Then a model runs as its library built it, on one whole clip at a time."""
    return os.environ.get(TUNING) == "off"
