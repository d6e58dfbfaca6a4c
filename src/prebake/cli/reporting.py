"""Turns errors into messages and exit statuses, and keeps stdout for the result."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

import typer

from prebake.console import escaped
from prebake.errors import EXIT_TERMINAL, EXIT_TRANSIENT, TerminalError, TransientError
from prebake.stages.worker import has_parent


@contextmanager
def reporting(*, as_json: bool = False) -> Iterator[None]:
    """With `as_json`, a failure is also `{"error": ...}` on stdout, for the program that called."""
    try:
        with redirect_stdout(sys.stderr):  # some model libraries log to stdout
            yield
    except (TerminalError, TransientError, OSError) as error:
        message = escaped(error)
        if isinstance(error, OSError):
            message += ". What was computed is kept: mend the cause, then run the same command again."
        if not (as_json and has_parent()):  # the parent shows it
            print(f"Error: {message}", file=sys.stderr)
        if as_json:
            print(json.dumps({"error": message}))
        raise typer.Exit(EXIT_TERMINAL if isinstance(error, TerminalError) else EXIT_TRANSIENT) from None
