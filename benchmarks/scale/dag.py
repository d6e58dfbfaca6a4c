"""A DAG run of 256 shards on Airflow's real scheduler, with the process runner and SQLite."""

import sys
from datetime import datetime
from pathlib import Path
from statistics import median

from benchmarks.scale.corpus import add_clips, write_recipe
from benchmarks.scale.figures import Figure, prebake

AT_ONCE = 2
PROBES = 5
TIMES = "SELECT start_date, end_date FROM task_instance WHERE task_id = 'precompute'"


def measure(folder, size):
    sys.path.append(str(Path(__file__).parents[2] / "tests"))
    from support.airflow import query
    from support.project import wait_for
    from support.scheduler import Scheduler

    shards = max(round(256 * size), PROBES)
    add_clips(folder, range(4 * shards))
    airflow = Scheduler(folder, {"PREBAKE_RUNNER": "process", "PREBAKE_PARALLEL_SHARDS": str(AT_ONCE)})
    recipe = write_recipe(folder, airflow.recipes / "scale.yaml")
    run = prebake("download", recipe, "--shards", shards, "--workspace", folder / "by-hand").result["run"]
    alone = median(prebake("precompute", run, "--shard", number).seconds for number in range(PROBES))

    with airflow.running():
        airflow.trigger("scale", shards=shards)
        wait_for(lambda: query(airflow.home, "SELECT 1 FROM dag_run WHERE end_date IS NOT NULL"), seconds=3600)
        states = airflow.finish("scale")
        times = [tuple(map(datetime.fromisoformat, each)) for each in query(airflow.home, TIMES)]
    starts, ends = zip(*times, strict=True)
    slot = (max(ends) - min(starts)).total_seconds() * AT_ONCE / shards
    task = median((end - start).total_seconds() for start, end in times)
    yield Figure("Tasks that succeeded at once", list(states.values()).count(("success", 1)), at_least=shards + 3)
    yield Figure("A nearly empty shard, as a process of its own", alone, "s")
    yield Figure("The same as a task, from start to end", task, "s")
    yield Figure(f"The time for which it takes one of {AT_ONCE} slots", slot, "s")
    yield Figure("Airflow's overhead for each shard", slot - alone, "s")
