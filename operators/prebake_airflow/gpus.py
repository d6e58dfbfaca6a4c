"""Gives each running shard a GPU of its own. A pool counts shards, and says nothing of which device each takes."""

import os
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from docker import APIClient
from docker.errors import APIError

POLL_SECONDS = 1.0
ABANDONED_SECONDS = 30.0


def host_gpus() -> list[str] | None:
    """The ids that shards may use here, or None if nothing says."""
    for variable in ("PREBAKE_GPUS", "CUDA_VISIBLE_DEVICES"):
        if named := os.environ.get(variable):
            return [] if named in ("none", "-1") else list(dict.fromkeys(named.replace(",", " ").split()))
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "":
        return []
    if not shutil.which("nvidia-smi"):
        return None
    listing = subprocess.run(["nvidia-smi", "--query-gpu=index", "--format=csv,noheader"], capture_output=True)
    return listing.stdout.decode().split() if listing.returncode == 0 else None


def lease_name(gpu: str) -> str:
    return f"prebake-gpu-{gpu.replace(':', '.')}"


def in_turn(gpus: Sequence[str], log: Any) -> Iterator[str]:
    """Each GPU, again and again, until the caller has found one free."""
    yield from gpus
    log.info("Waiting for a GPU: other shards hold %s", ", ".join(gpus))
    while True:
        time.sleep(POLL_SECONDS)
        yield from gpus


@contextmanager
def lease_for_process(gpus: Sequence[str], log: Any) -> Iterator[str]:
    """The lease is a socket's name, which Linux frees when the task ends, however it ends."""
    with socket.socket(socket.AF_UNIX) as lease:
        for gpu in in_turn(gpus, log):
            with suppress(OSError):
                lease.bind(f"\0{lease_name(gpu)}")
                break
        yield gpu


class ContainerLeases:
    """The lease is the container's name, which an engine gives out once.

    So it holds across workers, DAGs and Airflows, and lasts as long as a container that outlives its task.
    """

    def __init__(self, engine: APIClient) -> None:
        self._engine = engine
        self._idle_since: dict[str, float] = {}

    def is_free(self, gpu: str) -> bool:
        holders = self._engine.containers(all=True, filters={"name": f"^/?{lease_name(gpu)}$"})
        for holder in holders:
            if holder["State"] in ("created", "exited", "dead"):
                # Its task may be about to start it, or to read its status.
                since = self._idle_since.setdefault(holder["Id"] + holder["State"], time.monotonic())
                if time.monotonic() - since >= ABANDONED_SECONDS:
                    with suppress(APIError):
                        self._engine.remove_container(holder["Id"])
        return not holders
