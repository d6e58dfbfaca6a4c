"""A wave is a DAG run of its own, which nothing in Airflow ends with its backfill. So it asks whether to go on."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any

from airflow.sdk import Context

from prebake.errors import TerminalError
from prebake.store.run import Run

WAVE_KEY = "wave"  # of the XCom in which a dataset's task names the run that it waits for
POLL_SECONDS = 5
STOPPED = "The backfill no longer waits for this wave, so the wave stops, and publishes nothing."
_ENDED = ("failed", "upstream_failed", "skipped", "removed", "success")


def origin_of(context: Context) -> dict[str, Any]:
    """What a dataset's task tells its waves, as `backfill` in their conf. A wave that a person triggers has none."""
    task, began = context["ti"], context["dag_run"].run_after
    return {"dag_id": task.dag_id, "run_id": task.run_id, "position": task.map_index, "began": began.isoformat()}


def is_stopped(context: Context) -> bool:
    """Whether the dataset's task was marked as ended, with its run or alone, or was deleted, or has begun anew."""
    if not (origin := context["params"].get("backfill")):
        return False
    task, dag_id, run_id, position = context["ti"], origin["dag_id"], origin["run_id"], origin["position"]
    states = task.get_task_states(dag_id, position, ["dataset"], run_ids=[run_id]).get(run_id, {})
    if all(state in _ENDED for state in states.values()):
        return True
    awaited = task.xcom_pull("dataset", dag_id, WAVE_KEY, map_indexes=position, run_id=run_id)
    return awaited not in (None, task.run_id)


@contextmanager
def watching(context: Context, stop: Callable[[], None]) -> Iterator[None]:
    """Call `stop` if the backfill is stopped meanwhile."""
    done = threading.Event()

    def watch() -> None:
        while not done.wait(POLL_SECONDS):
            with suppress(Exception):  # Airflow's API may be away for a moment
                if is_stopped(context):
                    stop()

    (thread := threading.Thread(target=watch, daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def require_no_rollback(run: Run, context: Context) -> None:
    """Since the form was sent. The stages see only a rollback that follows the dataset's first wave."""
    if origin := context["params"].get("backfill"):
        began = datetime.fromisoformat(origin["began"]).replace(microsecond=0)
        for release in run.plan.previous:
            if release and release.restores and datetime.fromisoformat(release.created) >= began:
                raise TerminalError(
                    f"The destination was rolled back to {release.restores} after this backfill began, so nothing "
                    "was published. To publish over that, trigger the form again."
                )
