"""What this machine gives its workers: an engine, GPUs, and the folders that the recipes name."""

import os
import shutil
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from prebake.errors import TerminalError
from prebake.recipe import Recipe
from prebake.stages.gpus import host_gpus
from prebake.store import atomic
from prebake_airflow import folders, settings
from prebake_airflow.runners.container import means_no_gpu


def compose_program() -> list[str]:
    for command in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(command[0]) and (found := _output(*command, "version", "--short")) and found[:2] != "1.":
            return command
    raise TerminalError("The stack needs Docker Compose 2.24 or later. Install it, or use `prebake ui`.")


def engine_socket() -> Path:
    address = os.environ.get("DOCKER_HOST") or _output("docker", "context", "inspect", "-f={{.Endpoints.docker.Host}}")
    if not (address and address.startswith("unix://")):
        raise TerminalError(f"The Docker engine is at {address}. The stack needs one on this machine, at a socket.")
    if "rootless" in (_output("docker", "info", "--format={{.SecurityOptions}}") or ""):
        raise TerminalError("Rootless Docker cannot write files as you. Use the system's engine, or `prebake ui`.")
    return Path(address.removeprefix("unix://"))


def usable_gpus() -> tuple[list[str], str]:
    """The GPUs that a container can be given, and a sentence that says so."""
    if not (gpus := host_gpus()):
        cause = "it has no NVIDIA GPU" if gpus is None else "its GPUs are turned off"
        return [], f"Shards run on this machine's CPU: {cause}."
    for gpu in gpus:
        trial = ["docker", "run", "--rm", "--network=none", f"--gpus=device={gpu}", "--entrypoint=true"]
        tried = subprocess.run([*trial, settings.image("base")], capture_output=True, text=True, errors="replace")
        if tried.returncode:
            return [], (
                f"Shards run on this machine's CPU: Docker cannot give a container GPU {gpu}. It says:\n"
                f"{tried.stderr.strip()}\n{_remedy(tried.stderr)}, then run this command again."
            )
    return gpus, f"Shards run on this machine's GPUs, one on each: {', '.join(gpus)}."


def _remedy(complaint: str) -> str:
    if means_no_gpu(complaint):
        return "Install NVIDIA's container toolkit"
    if "unsatisfied condition: cuda" in complaint:  # the toolkit holds the driver to the image's NVIDIA_REQUIRE_CUDA
        return "NVIDIA's driver is too old for the images, whose CUDA 13 needs 580 or later. Upgrade the driver"
    return "Mend that"


def worker_folders(recipes: Iterable[Recipe], writable: Iterable[Path], readable: Iterable[Path]) -> dict[Path, bool]:
    """Each folder that a worker must see, and whether it is read-only."""
    reads, writes = list(readable), list(writable)
    for recipe in recipes:
        reads += folders.with_link_targets(folders.inputs(recipe))
        # The folder above, so that a destination can be deleted, or given a neighbour, while the stack is up.
        writes += [path.parent if len(path.parts) > 3 else path for path in folders.destinations(recipe)]
        writes += [path.resolve() for path in folders.destinations(recipe) if path.is_symlink()]
    reads += [path.resolve() for path in reads]  # or a link in a mounted folder would lead nowhere
    for folder in writes:
        with suppress(OSError):  # the run that needs it says why
            atomic.make_folder(folder)
    writes = [folder for folder in writes if folder.is_dir()]
    reads = [path for path in reads if not any(map(path.is_relative_to, writes))]
    return dict.fromkeys(reads, True) | dict.fromkeys(writes, False)


def _output(*command: str) -> str | None:
    finished = subprocess.run(command, capture_output=True, text=True)
    return finished.stdout.strip() if finished.returncode == 0 else None
