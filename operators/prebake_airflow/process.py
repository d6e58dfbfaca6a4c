"""The process runner: a stage's command in a child process, with no engine."""

import subprocess
import sys
from typing import Any

from airflow.providers.docker.operators.docker import fetch_logs

from prebake.stages.worker import child_environment
from prebake_airflow.job import TOKEN_VARIABLES, Job, hub_access


def start_process(job: Job, terminal: int | None, gpu: str | None) -> subprocess.Popen[bytes]:
    """Messages go to the file descriptor `terminal`, if given, and else to the task's log."""
    # Airflow's own variables can hold connections, and so tokens.
    inherited = {
        name: value
        for name, value in child_environment().items()
        if not name.startswith(("AIRFLOW", "_AIRFLOW")) and name not in TOKEN_VARIABLES
    }
    if gpu is not None:
        if "CUDA_VISIBLE_DEVICES" not in inherited:
            inherited.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")  # as nvidia-smi counts
        inherited["CUDA_VISIBLE_DEVICES"] = gpu
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "prebake", *job.arguments],
        env=inherited | hub_access(job),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT if terminal is None else terminal,
    )


def follow_process(process: subprocess.Popen[bytes], log: Any) -> tuple[int, list[str]]:
    """Its exit status and its lines."""
    with process:
        try:
            lines = fetch_logs(process.stdout, log)
        except BaseException:  # a timeout, or Ctrl-C
            process.terminate()
            raise
    return process.returncode, lines
