"""Gives each running shard a GPU of its own. A pool counts shards, and says nothing of which device each takes."""

import os
import shutil
import socket
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from prebake.errors import TerminalError

POLL_SECONDS = 1.0
HELD_GPU = "_PREBAKE_HELD_GPU"  # tells a shard which one it was given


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


def in_turn(gpus: Sequence[str], log: Any, given_up: threading.Event | None = None) -> Iterator[str]:
    """Each GPU, again and again, until the caller has found one free, or has given up."""
    yield from gpus
    log.info("Waiting for a GPU: other shards hold %s", ", ".join(gpus))
    given_up = given_up or threading.Event()
    while not given_up.wait(POLL_SECONDS):
        yield from gpus


@contextmanager
def lease_for_process(gpus: Sequence[str], log: Any, given_up: threading.Event | None = None) -> Iterator[str]:
    """The lease is a socket's name, which Linux frees when the task ends, however it ends."""
    with socket.socket(socket.AF_UNIX) as lease:
        for gpu in in_turn(gpus, log, given_up):
            with suppress(OSError):
                lease.bind(f"\0{lease_name(gpu)}")
                break
        yield gpu


def confined_to(gpu: str, environment: Mapping[str, str]) -> dict[str, str]:
    """For a process that sees this GPU alone, or none if it is empty."""
    order = {} if "CUDA_VISIBLE_DEVICES" in environment else {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}  # nvidia-smi's
    return {**order, **environment, "CUDA_VISIBLE_DEVICES": gpu, HELD_GPU: gpu}


def require_held_gpu() -> None:
    """With `device: auto`, a shard would otherwise keep a GPU idle for the hours that it takes on the CPU."""
    if not (gpu := os.environ.get(HELD_GPU)):
        return
    import torch

    if torch.cuda.is_available():
        return
    cause = "it finds no CUDA device"
    try:
        torch.cuda.init()
    except (AssertionError, RuntimeError) as error:  # only this says why
        cause = " ".join(str(error).split()).rstrip(".")
    raise TerminalError(
        f"This shard holds GPU {gpu}, but torch {torch.__version__} cannot use it: {cause}. `prebake doctor` on that "
        "host compares the driver with torch. To compute on the CPU, set `device: cpu`."
    )
