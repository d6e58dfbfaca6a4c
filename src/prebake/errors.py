"""The three ways that things go wrong: one needs a person, one needs a retry, one costs a sample."""

from dataclasses import dataclass

EXIT_TERMINAL = 65
EXIT_TRANSIENT = 75
NEW_RUN = "`prebake run RECIPE`, or Trigger on its DAG in Airflow (clearing a task does not)"


class TerminalError(Exception):
    """The recipe or the data needs a person. The message names the file, the cause and the next step."""


class CacheLost(TerminalError):
    """Rows that a run counted on are damaged or gone. No retry of its merge helps; a new run computes them again."""

    def __init__(self, what: str) -> None:
        super().__init__(f"{what} Start a new run, which computes them again: {NEW_RUN}.")
        self.what = what


class Damaged(TerminalError):
    """A stored file cannot be read. One of a newer format is not damaged, and must never be replaced."""


class TransientError(Exception):
    """The same command may work later."""


class Stopped(SystemExit):
    """By a signal. Any other `SystemExit` within a stage is a mistake in a kind's code."""


@dataclass
class Reject(Exception):
    """Why one sample has no row. Raised where it is found, and a plain value from there on.

    `reason` is a stable code. One raised by a feature is cached with the bytes that caused it,
    so its `detail` must not name a file.
    """

    reason: str
    detail: str

    def __str__(self) -> str:
        return f"{self.reason}: {self.detail}"

    def plain(self) -> "Reject":
        """Without its traceback, which holds the media."""
        return (PassingReject if isinstance(self, PassingReject) else Reject)(str(self.reason), str(self.detail))


class PassingReject(Reject):
    """One that may be the machine's doing or the moment's. It is never cached, so the next run tries again."""
