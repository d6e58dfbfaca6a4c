"""How a task fails: with its message in the log, no traceback, and no retry of what needs a person."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from airflow.sdk import RetryDecision, RetryPolicy

from prebake.errors import EXIT_TERMINAL, EXIT_TRANSIENT, TerminalError, TransientError


class TaskFailure(SystemExit):
    """An exit, because Airflow logs every other exception with its traceback."""

    def __init__(self, error: TerminalError | TransientError) -> None:
        super().__init__(str(error))
        self.code = EXIT_TERMINAL if isinstance(error, TerminalError) else EXIT_TRANSIENT


def needs_a_person(error: BaseException | None) -> bool:
    return isinstance(error, TaskFailure) and error.code == EXIT_TERMINAL


class _UnlessItNeedsAPerson(RetryPolicy):
    def evaluate(self, exception: BaseException, try_number: int, max_tries: int, context: Any = None) -> RetryDecision:
        return RetryDecision.fail() if needs_a_person(exception) else RetryDecision.default()


RETRIES: dict[str, Any] = {
    "retries": 4,
    "retry_delay": timedelta(seconds=10),
    "retry_exponential_backoff": 3.0,
    "retry_policy": _UnlessItNeedsAPerson(),
}


@contextmanager
def failing_plainly(log: Any, explain: Callable[[str], list[str]] = lambda message: [message]) -> Iterator[None]:
    """`explain` gives the log's lines for a message that needs a person."""
    try:
        yield
    except (TerminalError, TransientError) as error:
        for line in explain(str(error)) if isinstance(error, TerminalError) else [str(error)]:
            log.error("%s", line)
        raise TaskFailure(error) from None
