"""How a caller reads a stage command: its exit status, and the one JSON object that it prints."""

import json
from collections.abc import Sequence
from typing import Any

from prebake.console import as_lines
from prebake.errors import EXIT_TERMINAL, TerminalError, TransientError


def read_outcome(status: int, lines: Sequence[str]) -> dict[str, Any]:
    """Return the stage's result, or raise its error. `lines` may have stderr mixed in."""
    result = next(filter(None, map(_parse, reversed(lines))), None)
    if status == 0 and result:
        return result
    message = (result or {}).get("error") or f"The stage ended with status {status} and no result. See its log."
    # The stage has escaped it, so the line breaks that are left are its own.
    raise (TerminalError if status == EXIT_TERMINAL else TransientError)(as_lines(*message.split("\n")))


def _parse(line: str) -> dict[str, Any] | None:
    try:
        # An engine can put a line of stderr between the object and its line end.
        return dict(json.JSONDecoder().raw_decode(line)[0]) if line.startswith('{"') else None
    except ValueError:
        return None
