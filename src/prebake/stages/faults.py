"""What a feature's code raised on some samples. Whether they are to blame is for their trial to find."""

import errno
import textwrap
import traceback
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from prebake.errors import Reject, Stopped, TerminalError, TransientError

OUT_OF_MEMORY = "out_of_memory"
_OF_ONE_FILE = (None, errno.ENOENT, errno.EINVAL)  # any other OSError is the machine's
_NAMES_SHOWN = 20

Result = TypeVar("Result")


class Fault(NamedTuple):
    """A plain value, because a traceback holds the batch's memory."""

    reason: str
    detail: str  # what the feature did
    trace: str = ""


def attempt(names: Sequence[str], action: Callable[[], Result]) -> Result | Fault:
    """What says itself whose fault it is, such as a full disk or a `TerminalError`, is raised with the names."""
    try:
        return action()
    except (Reject, Stopped):
        raise
    except MemoryError:
        return Fault(OUT_OF_MEMORY, "ran out of memory")
    except (Exception, SystemExit) as error:
        if isinstance(error, TerminalError | TransientError) or (
            isinstance(error, OSError) and error.errno not in _OF_ONE_FILE
        ):
            error.add_note(f"It was encoding {listed(names)}.")
            raise
        words = textwrap.shorten(f"{type(error).__name__}: {error}", 300).encode(errors="replace").decode()
        return Fault("feature_failed", f"raised {words.removesuffix(':')}", traceback.format_exc())


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more
