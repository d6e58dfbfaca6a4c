"""A cluster policy, which keeps the shards that need no GPU out of the GPU pool.

A mapped task has one pool, but a round may hold both sorts of work, and a backfill's DAG is parsed before its recipe
is known. Airflow loads this as it starts, so it imports the rest late.
"""

from typing import Any

from airflow.policies import hookimpl


def cpu_shards_key(task_id: str) -> str:
    """Of the XCom in which a round's planner lists the map indexes of such shards."""
    return f"cpu_shards_of_{task_id}"


@hookimpl
def task_instance_mutation_hook(task_instance: Any, dag_run: Any) -> None:
    if dag_run is None or task_instance.operator != "PrecomputeOperator" or task_instance.map_index < 0:
        return
    from airflow.models.pool import Pool
    from airflow.models.xcom import XComModel
    from airflow.utils.state import State
    from sqlalchemy import select
    from sqlalchemy.orm import object_session

    from prebake_airflow import settings

    # The scheduler's own session, because a policy may open none. A finished task is being cleared, and its index may
    # come to mean another shard.
    if (session := object_session(dag_run)) is None or task_instance.state in State.finished:
        return
    key = cpu_shards_key(task_instance.task_id)
    listed = session.scalar(select(XComModel).filter_by(dag_id=dag_run.dag_id, run_id=dag_run.run_id, key=key))
    if listed is None or task_instance.map_index not in XComModel.deserialize_value(listed):
        return
    if session.scalar(select(Pool.id).filter_by(pool=settings.cpu_pool())) is not None:  # or it would never run
        task_instance.pool, task_instance.queue = settings.cpu_pool(), settings.default_queue()
