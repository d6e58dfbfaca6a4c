"""The stack's first service. It prepares the database, then gives the GPU pool a slot for each GPU that is up."""

import os
import time
from pathlib import Path

from airflow.cli.cli_parser import get_parser
from airflow.models.pool import Pool
from celery import Celery

from prebake_airflow import settings

COUNT_EVERY_SECONDS = 15


def main() -> None:
    ready = Path(os.environ["AIRFLOW_HOME"], "ready")
    ready.unlink(missing_ok=True)
    _airflow("db", "migrate")
    # In this process, so that the password is on no command line. An account that exists is left as it is.
    person = ["--firstname=prebake", "--lastname=admin", "--email=admin@localhost"]
    _airflow("users", "create", "-u", "admin", "-r", "Admin", *person, f"-p={os.environ['STACK_ADMIN_PASSWORD']}")
    _size_pool(slots := int(os.environ["STACK_SLOTS"]))
    ready.touch()

    workers = Celery(broker=os.environ["AIRFLOW__CELERY__BROKER_URL"]).control.inspect(timeout=3)
    while True:
        time.sleep(COUNT_EVERY_SECONDS)
        queues, stats = workers.active_queues() or {}, workers.stats() or {}
        found = sum(
            each["pool"]["max-concurrency"]
            for name, each in stats.items()
            if any(queue["name"] == settings.gpu_queue() for queue in queues.get(name, []))
        )
        if found and found != slots:
            _size_pool(slots := found)


def _airflow(*words: str) -> None:
    arguments = get_parser().parse_args(words)
    arguments.func(arguments)


def _size_pool(slots: int) -> None:
    description = "One slot for each GPU of the workers that are up. prebake keeps the count."
    Pool.create_or_update_pool(settings.gpu_pool(), slots, description, include_deferred=False)


if __name__ == "__main__":
    main()
