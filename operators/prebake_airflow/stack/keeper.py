"""The stack's first service. It prepares the database, then gives the GPU pool a slot for each GPU that is up."""

import os
import time
from pathlib import Path
from typing import Any

from airflow.cli.cli_parser import get_parser
from airflow.models.pool import Pool
from celery import Celery

from prebake_airflow import settings

COUNT_EVERY_SECONDS = 15
_GPU_POOL = "One slot for each GPU of the workers that are up. prebake keeps the count."


def main() -> None:
    ready = Path(os.environ["AIRFLOW_HOME"], "ready")
    ready.unlink(missing_ok=True)
    _airflow("db", "migrate")
    # In this process, so that the password is on no command line. An account that exists is left as it is.
    person = ["--firstname=prebake", "--lastname=admin", "--email=admin@localhost"]
    _airflow("users", "create", "-u", "admin", "-r", "Admin", *person, f"-p={os.environ['STACK_ADMIN_PASSWORD']}")
    # With no more slots than workers, tasks wait in the scheduler, by priority. In Celery's queue they would time out.
    _size_pool("default_pool", int(os.environ["STACK_TASKS"]), "The slots of the worker that runs all but the shards.")
    _size_pool(settings.gpu_pool(), int(os.environ["STACK_SLOTS"]), _GPU_POOL)
    ready.touch()

    control = Celery(broker=os.environ["AIRFLOW__CELERY__BROKER_URL"]).control
    while True:
        time.sleep(COUNT_EVERY_SECONDS)
        if slots := _count_slots(control):
            _size_pool(settings.gpu_pool(), slots, _GPU_POOL)


def _count_slots(control: Any) -> int:
    workers, queue = control.inspect(timeout=3), settings.gpu_queue()
    takers = {name for name, its in (workers.active_queues() or {}).items() if queue in [each["name"] for each in its]}
    on_cpu = {name for name in takers if name.endswith("-cpu")}
    if on_cpu and on_cpu != takers:  # a run would wait hours for the one shard that a CPU took
        control.cancel_consumer(queue, destination=list(on_cpu))
        takers -= on_cpu
    return sum(each["pool"]["max-concurrency"] for name, each in (workers.stats() or {}).items() if name in takers)


def _airflow(*words: str) -> None:
    arguments = get_parser().parse_args(words)
    arguments.func(arguments)


def _size_pool(name: str, slots: int, description: str) -> None:
    Pool.create_or_update_pool(name, slots, description, include_deferred=False)


if __name__ == "__main__":
    main()
