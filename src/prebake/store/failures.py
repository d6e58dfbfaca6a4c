"""Why a run's stages failed, kept for the run's page."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from pydantic import AwareDatetime

from prebake.errors import TerminalError, TransientError
from prebake.store import atomic
from prebake.store.formats import Document, Record
from prebake.store.run import Run
from prebake.store.workspace import Workspace


class AirflowTask(Record):
    dag_id: str
    run_id: str
    map_index: int


class Failure(Document):
    stage: str  # or round; under Airflow, the task's id
    message: str
    needs_person: bool
    time: AwareDatetime
    task: AirflowTask | None = None

    @classmethod
    def of(cls, error: BaseException, stage: str, task: AirflowTask | None = None) -> Self:
        is_worded = isinstance(error, TerminalError | TransientError | OSError)
        message = str(error) if is_worded else f"{type(error).__name__}: {error}"
        return cls(
            stage=stage,
            message=message.encode(errors="backslashreplace").decode(),  # a path need not be UTF-8
            needs_person=isinstance(error, TerminalError),
            time=datetime.now(UTC),
            task=task,
        )


@dataclass(frozen=True)
class Failures:
    """Of one run, a file for each task. Keeping them never raises: the error at hand may be a full disk."""

    workspace: Workspace
    recipe: str
    key: str  # the name of the run's folder. A download that fails has none to give, so Airflow's run stands in

    @classmethod
    def of(cls, run: Run) -> Self:
        return cls(Workspace.of(run), run.folder.parent.name, run.folder.name)

    @classmethod
    def of_recipe(cls, workspace: Workspace, recipe: str) -> list[Self]:
        return [cls(workspace, recipe, each.name) for each in cls(workspace, recipe, "").folder.glob("[!.]*/")]

    @property
    def folder(self) -> Path:
        return self.workspace.root / "reports" / self.recipe / "failures" / self.key

    @property
    def run(self) -> Run | None:
        return Run(self.workspace.root / "runs" / self.recipe / self.key) if self.key.isdecimal() else None

    def record(self, failure: Failure) -> None:
        with suppress(OSError):
            if self.workspace.root.is_dir():
                failure.write(self._file(failure.stage, failure.task))

    def forget(self, stage: str, task: AirflowTask) -> None:
        with suppress(OSError):
            atomic.remove(self._file(stage, task))

    def read(self) -> list[Failure]:
        """Newest first, less those that the run has got past."""
        found, finished = [], finished_at(self.run) if self.run else 0
        for path in self.folder.glob("[!.]*.json"):
            with suppress(TerminalError, FileNotFoundError):
                found += [Failure.read(path)] if path.stat().st_mtime >= finished else []
        return sorted(found, key=lambda failure: failure.time, reverse=True)

    def _file(self, stage: str, task: AirflowTask | None) -> Path:
        return self.folder / (f"{stage}-{task.map_index}.json" if task and task.map_index >= 0 else f"{stage}.json")


def finished_at(run: Run) -> float:
    with suppress(FileNotFoundError):
        return run.published_file.stat().st_mtime
    return 0


@contextmanager
def recording_failure(run: Run, stage: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        Failures.of(run).record(Failure.of(error, stage))
        raise
