"""Tells people of a failed run, through the Airflow notifier that `$PREBAKE_NOTIFIER` names."""

import os
from collections.abc import Callable
from copy import copy
from pkgutil import resolve_name

from airflow.sdk import Context

from prebake.errors import TerminalError


def notify_failure(context: Context) -> None:
    """Once for a run, however many of its shards failed."""
    for notifier in load_notifiers():
        copy(notifier)(context)  # a notifier fills in its templates for good


def load_notifiers() -> list[Callable[[Context], None]]:
    if not (name := os.environ.get("PREBAKE_NOTIFIER")):
        return []
    advice = "Set it to `module:name`, where the module is beside the DAG files and the name is a notifier in it."
    try:
        found = resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise TerminalError(f"$PREBAKE_NOTIFIER is {name!r}, which cannot be loaded: {error}. {advice}") from None
    notifiers = found if isinstance(found, list) else [found]
    if not all(callable(each) and not isinstance(each, type) for each in notifiers):
        raise TerminalError(f"$PREBAKE_NOTIFIER is {name!r}, which is not a notifier. {advice}")
    return notifiers
