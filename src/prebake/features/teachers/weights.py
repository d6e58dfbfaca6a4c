"""Both libraries only warn when weights do not fit, and then compute with random ones."""

import errno
import pickle
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from prebake.errors import TerminalError


@contextmanager
def reading_weights(path: Path, *format_errors: type[Exception]) -> Iterator[None]:
    errors: tuple[type[Exception], ...] = (pickle.UnpicklingError, EOFError, LookupError, RuntimeError, OSError)
    try:
        yield
    except errors + format_errors as error:
        # torch answers a cut-off archive by seeking to before its start.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        raise TerminalError(
            f"The weights in {path} are damaged, or hold objects that only running their code would restore "
            f"({type(error).__name__}). Fetch them again, or save the state dict alone."
        ) from None


def check_fit(path: Path, *, missing: Iterable[str], misshapen: Iterable[str], unexpected: Iterable[str]) -> None:
    faults = {"missing": sorted(missing), "of another shape": sorted(misshapen), "unexpected": sorted(unexpected)}
    if found := [f"{len(keys)} {fault}, such as {keys[0]}" for fault, keys in faults.items() if keys]:
        raise TerminalError(
            f"The weights in {path} do not fit the model's config and labels: {'; '.join(found)}. "
            "Fetch all of the model's files again, from one revision."
        )
