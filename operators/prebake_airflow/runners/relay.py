"""Passes what a job prints to the task's log, each line at its own level."""

from collections.abc import Callable
from typing import Any, Self

_WARNING, _ERROR, _RESULT = "Warning: ", "Error: ", '{"'


class Relay:
    """Stands in for `log`, because DockerOperator gives each of a container's lines to its own log's `info`."""

    def __init__(self, log: Any, reword: Callable[[str], str]) -> None:
        self._log, self._reword = log, reword
        self._is_warning = False
        self._errors: list[str] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._log, name)

    def info(self, template: str, *values: object) -> None:
        line = template % values if values else template
        self._is_warning = line.startswith(_WARNING) or (self._is_warning and line.startswith(" "))
        if self._is_warning:
            self._log.warning("%s", self._reword(line.removeprefix(_WARNING)))
        elif line.startswith(_ERROR):
            self._errors.append(line.removeprefix(_ERROR))
        elif not line.startswith(_RESULT):  # which the task says in words
            self._log.info("%s", self._reword(line))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, failure: BaseException | None, traceback: object) -> None:
        """The error that the task fails with is logged by the task, and any other here."""
        for line in self._errors:
            if line not in str(failure):
                self._log.error("%s", line)
