"""Runs a round's shards on this host: a process for each GPU, and one for the work that needs none."""

import os
import subprocess
import sys
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from prebake import pulse
from prebake.console import count, log
from prebake.errors import TerminalError, TransientError
from prebake.plan.devices import device_of
from prebake.stages import gpus
from prebake.stages.frozen import open_run
from prebake.stages.outcome import read_outcome
from prebake.stages.worker import precompute_command, precompute_in_worker, worker_environment, worker_python
from prebake.store.run import Shard

STOP_SECONDS = 10  # for a process to commit what it has, before it is killed


def precompute_on_host(run_folder: Path, shards: Sequence[Shard], offered: Sequence[str] | None) -> int:
    """Return how many samples were encoded. The first failure stops the other processes, and is raised.

    `offered` are the host's GPUs. With fewer than two, this process does the work.
    """
    run, recipe = open_run(run_folder)
    on_gpu, on_cpu = list[Shard](), list[int]()
    for shard in shards:
        step = shard.feature
        if offered and device_of(recipe.steps[step], run.plan.features[step], recipe.device) != "cpu":
            on_gpu.append(shard)
        else:
            on_cpu.append(shard.number)
    if not (offered and on_gpu) or len(offered) == 1:
        with _taking(offered if on_gpu or offered == [] else None):
            return precompute_in_worker(run_folder, [shard.number for shard in shards])
    shares = [(numbers, offered) for numbers in deal(on_gpu, len(offered))]
    log.info("Computing on %d of %s", len(shares), count(len(offered), "GPU"))
    shares += [(on_cpu, [])] if on_cpu else []
    crew = _Crew(run_folder, named=len(shares) > 1)
    with pulse.waiting(), ThreadPoolExecutor(len(shares), "shards") as pool:
        try:
            return sum(each.result() for each in as_completed([pool.submit(crew.compute, *share) for share in shares]))
        finally:
            crew.stop()


@contextmanager
def _taking(offered: Sequence[str] | None) -> Iterator[None]:
    """This process holds the one GPU, or sees none. None leaves it as it is."""
    before = dict(os.environ)
    with ExitStack() as stack:
        with pulse.waiting():
            gpu = stack.enter_context(gpus.lease_for_process(offered, log)) if offered else ""
        changes = {} if offered is None else gpus.confined_to(gpu, before)
        os.environ.update(changes)
        try:
            yield
        finally:
            for name in changes.keys() - before.keys():
                del os.environ[name]
            os.environ.update(before)


def deal(shards: Sequence[Shard], hands: int) -> list[list[int]]:
    """In turn. A feature's shards are of equal cost and follow each other, so each hand gets its part of each."""
    dealt = defaultdict(list)
    for position, shard in enumerate(shards):
        dealt[position % hands].append(shard.number)
    return list(dealt.values())


class _Crew:
    """With `named`, each line of a process says whose it is. Otherwise it has the terminal, and can draw a bar."""

    def __init__(self, run_folder: Path, named: bool) -> None:
        self._run_folder, self._named, self._python = run_folder, named, worker_python() or sys.executable
        self._processes: list[subprocess.Popen[str]] = []
        self._starting, self._stopped = threading.Lock(), threading.Event()

    def compute(self, numbers: list[int], offered: Sequence[str]) -> int:
        with ExitStack() as stack:
            gpu = stack.enter_context(gpus.lease_for_process(offered, log, self._stopped)) if offered else ""
            with self._starting:
                if self._stopped.is_set():
                    return 0
                process = subprocess.Popen(
                    precompute_command(self._python, self._run_folder, numbers),
                    env=gpus.confined_to(gpu, worker_environment()),
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT if self._named else None,
                    text=True,
                    errors="replace",
                )
                self._processes.append(stack.enter_context(process))
            name, results = f"GPU {gpu}" if gpu else "CPU", []
            for line in process.stdout or []:
                if line.startswith('{"'):
                    results.append(line)
                else:
                    log.info("[%s] %s", name, line.rstrip())
        try:
            return int(read_outcome(process.returncode, results)["computed"])
        except (TerminalError, TransientError) as error:
            raise type(error)(f"[{name}] {error}") from None

    def stop(self) -> None:
        with self._starting:
            self._stopped.set()
        try:
            for process in self._processes:
                process.terminate()
            for process in self._processes:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(STOP_SECONDS)
        finally:
            for process in self._processes:
                process.kill()
