"""Gives each running shard a GPU of its own. A pool counts shards, and says nothing of which device each takes."""

import os
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

POLL_SECONDS = 1.0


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
