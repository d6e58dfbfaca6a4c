"""The stack's first service. It prepares the database, then gives the GPU pool a slot for each GPU that is up."""

import os
import time
from pathlib import Path
from typing import Any

from airflow.cli.cli_parser import get_parser
from airflow.models.pool import Pool
from airflow.models.variable import Variable
from celery import Celery

from prebake_airflow import settings

COUNT_EVERY_SECONDS = 15
CPU_SLOTS = 1  # such a shard uses every core
_GPU_POOL = "One slot for each GPU of the workers that are up. prebake keeps the count."


def main() -> None:
    ready = Path(os.environ["AIRFLOW_HOME"], "ready")
    ready.unlink(missing_ok=True)
    _airflow("db", "migrate")
    # In this process, so that the password is on no command line. An account that exists is left as it is.
    person = ["--firstname=prebake", "--lastname=admin", "--email=admin@localhost"]
    _airflow("users", "create", "-u", "admin", "-r", "Admin", *person, f"-p={os.environ['STACK_ADMIN_PASSWORD']}")
    # With no more slots than workers, tasks wait in the scheduler, by priority. In Celery's queue they would time out.
    _size_pool("default_pool", int(os.environ["STACK_TASKS"]) - CPU_SLOTS, "For all but the shards.")
    _size_shard_pools(int(os.environ["STACK_SLOTS"]), are_gpus=os.environ["STACK_DEVICE"] == "gpu")
    ready.touch()

    control = Celery(broker=os.environ["AIRFLOW__CELERY__BROKER_URL"]).control
    while True:
        time.sleep(COUNT_EVERY_SECONDS)
        if slots := _slots_by_worker(control):
            _size_shard_pools(sum(slots.values()), are_gpus=not any(name.endswith("-cpu") for name in slots))


def _size_shard_pools(slots: int, are_gpus: bool) -> None:
    _size_pool(settings.gpu_pool(), slots, _GPU_POOL)
    Variable.set(settings.SLOTS_VARIABLE, str(slots), "The size of the GPU pool, for planning. prebake keeps it.")
    if are_gpus:  # until then there is no such pool, and all shards are spread over the hosts
        _size_pool(settings.cpu_pool(), CPU_SLOTS, "For the shards that need no GPU. They run on the first host.")


def _slots_by_worker(control: Any) -> dict[str, int]:
    workers, queue = control.inspect(timeout=3), settings.gpu_queue()
    takers = {name for name, its in (workers.active_queues() or {}).items() if queue in [each["name"] for each in its]}
    on_cpu = {name for name in takers if name.endswith("-cpu")}
    if on_cpu and on_cpu != takers:  # a run would wait hours for the one shard that a CPU took
        control.cancel_consumer(queue, destination=list(on_cpu))
        takers -= on_cpu
    return {name: each["pool"]["max-concurrency"] for name, each in (workers.stats() or {}).items() if name in takers}


def _airflow(*words: str) -> None:
    arguments = get_parser().parse_args(words)
    arguments.func(arguments)


def _size_pool(name: str, slots: int, description: str) -> None:
    Pool.create_or_update_pool(name, slots, description, include_deferred=False)


if __name__ == "__main__":
    main()
