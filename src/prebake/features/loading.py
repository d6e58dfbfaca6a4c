"""Refuses a model whose files are damaged. Left alone, the libraries only warn, and compute with random weights."""

import errno
import pickle
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from prebake.errors import TerminalError

CPU_OUT_OF_MEMORY = "can't allocate memory"  # torch's allocator for the CPU has no error class of its own


@contextmanager
def reading_config(path: Path, *format_errors: type[Exception]) -> Iterator[None]:
    errors: tuple[type[Exception], ...] = (ValueError, LookupError, TypeError, AttributeError, AssertionError)
    try:
        yield
    except errors + format_errors as error:
        raise TerminalError(
            f"{path} is damaged, or is not a model that this feature serves ({_cause(error)}). "
            "Fetch it again, or correct `model:`."
        ) from None


@contextmanager
def reading_weights(path: Path, *format_errors: type[Exception]) -> Iterator[None]:
    errors: tuple[type[Exception], ...] = (pickle.UnpicklingError, EOFError, LookupError, RuntimeError, OSError)
    try:
        yield
    except errors + format_errors as error:
        # The machine's faults are retried. But torch answers a cut-off archive by seeking to before its start.
        if getattr(error, "errno", None) not in (None, errno.EINVAL) or CPU_OUT_OF_MEMORY in str(error):
            raise
        # torch's own words for a pickle that it will not run advise running it.
        cause = type(error).__name__ if isinstance(error, pickle.UnpicklingError) else _cause(error)
        raise TerminalError(
            f"The weights in {path} are damaged, or hold objects that only running their code would restore "
            f"({cause}). Fetch them again, or save the state dict alone."
        ) from None


def check_fit(
    path: Path, *, missing: Iterable[str], misshapen: Iterable[str] = (), unexpected: Iterable[str] = ()
) -> None:
    faults = {"missing": sorted(missing), "of another shape": sorted(misshapen), "unexpected": sorted(unexpected)}
    if found := [f"{len(keys)} {fault}, such as {keys[0]}" for fault, keys in faults.items() if keys]:
        raise TerminalError(
            f"The weights in {path} do not fit the model's config: {'; '.join(found)}. "
            "Fetch all of the model's files again, from one revision."
        )


def _cause(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
