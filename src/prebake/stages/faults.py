"""What a feature's code raised on some samples. Whether they are to blame is for their trial to find."""

import errno
import textwrap
import traceback
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from prebake.errors import Reject, Stopped, TerminalError, TransientError

OUT_OF_MEMORY = "out_of_memory"
REASONS = frozenset({OUT_OF_MEMORY, "feature_failed", "feature_crashed", "feature_timeout"})
_OF_THE_MACHINE = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EIO, errno.ESTALE, errno.EMFILE, errno.ENFILE)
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
    except (Reject, Stopped, KeyboardInterrupt):
        raise
    except BaseException as error:  # `sys.exit` and a panic in Rust are no `Exception`
        number = error.errno if isinstance(error, OSError) else None
        if isinstance(error, MemoryError) or number == errno.ENOMEM:
            return Fault(OUT_OF_MEMORY, "ran out of memory")
        if isinstance(error, TerminalError | TransientError) or number in _OF_THE_MACHINE:
            error.add_note(f"It was encoding {listed(names)}.")
            raise
        words = textwrap.shorten(f"{type(error).__name__}: {error}", 300).encode(errors="replace").decode()
        return Fault("feature_failed", f"raised {words.removesuffix(':')}", traceback.format_exc())


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more
