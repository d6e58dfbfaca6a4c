"""The environment variables that say how this installation runs its stages."""

import os
from importlib.metadata import version

from prebake.errors import TerminalError
from prebake.options import suggest
from prebake.plan.shards import MAX_SHARDS

RUNNERS = ("docker", "process")


def runner() -> str:
    chosen = os.environ.get("PREBAKE_RUNNER") or "docker"
    if chosen not in RUNNERS:
        raise TerminalError(f"$PREBAKE_RUNNER is {chosen!r}. {suggest(chosen, RUNNERS)}")
    return chosen


def image(family: str) -> str:
    """What `make images` builds."""
    pattern = os.environ.get("PREBAKE_IMAGE") or "prebake-{family}:" + version("prebake")
    return pattern.replace("{family}", family)


def network() -> str | None:
    return os.environ.get("PREBAKE_DOCKER_NETWORK") or None


def parallel_shards() -> int:
    """Where there is a GPU pool, its slots are the limit."""
    text = os.environ.get("PREBAKE_PARALLEL_SHARDS") or str(MAX_SHARDS if os.environ.get("PREBAKE_GPU_POOL") else 1)
    if not text.isdecimal() or int(text) < 1:
        raise TerminalError(f"$PREBAKE_PARALLEL_SHARDS is {text!r}. Set it to a whole number, 1 or more.")
    return int(text)


def hub_connection_id() -> str:
    return os.environ.get("PREBAKE_HF_CONN_ID") or "huggingface"


def gpu_pool() -> str:
    """Airflow never schedules a task whose pool is missing, so the default is the one that it always has."""
    return os.environ.get("PREBAKE_GPU_POOL") or "default_pool"


def gpu_queue() -> str:
    from airflow.sdk.configuration import conf

    return os.environ.get("PREBAKE_GPU_QUEUE") or str(conf.get("operators", "default_queue"))
