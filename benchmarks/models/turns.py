"""Runs whole processes by turns. Each has the machine to itself, and all meet the same drift in its speed."""

import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil

TURN_SECONDS = 3.0
ROOT = Path(__file__).parents[2]


class Process:
    def __init__(self, command: list[str], log: Path) -> None:
        self._command, self._log = command, log
        self._child: subprocess.Popen | None = None
        self._turns: list[tuple[float, float]] = []
        self.peak_bytes = 0
        self.processor_seconds = 0.0  # once it has ended; with those of its children
        self.status: int | None = None

    def seconds(self, start: float = 0, end: float = float("inf")) -> float:
        """For how long it ran, between two readings of `time.time`."""
        return sum(max(min(stop, end) - max(began, start), 0) for began, stop in self._turns)

    def take_turn(self) -> None:
        began = time.time()
        if self._child:
            self.send(signal.SIGCONT)
        else:
            with self._log.open("w") as log:
                self._child = subprocess.Popen(self._command, stdout=log, stderr=log, cwd=ROOT, process_group=0)
        while self.status is None and time.time() < began + TURN_SECONDS:
            time.sleep(0.1)
            self._look(self._child.pid)
        self.send(signal.SIGSTOP)
        self._turns.append((began, time.time()))

    def send(self, number: int) -> None:
        if self._child and self.status is None:
            os.killpg(self._child.pid, number)

    def last_words(self) -> str:
        return f"exit status {self.status}: " + " ".join(self._log.read_text().splitlines()[-1:])

    def _look(self, pid: int) -> None:
        ended, status, usage = os.wait4(pid, os.WNOHANG)
        if ended:
            self.status = self._child.returncode = os.waitstatus_to_exitcode(status)
            self.peak_bytes = max(self.peak_bytes, usage.ru_maxrss * 1024)  # the kernel misses no spike
            self.processor_seconds = usage.ru_utime + usage.ru_stime
            return
        with suppress(psutil.NoSuchProcess):
            family = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
            self.peak_bytes = max(self.peak_bytes, sum(each.memory_info().rss for each in family))


def run_by_turns(processes: list[Process]) -> None:
    try:
        while running := [process for process in processes if process.status is None]:
            for process in running:
                process.take_turn()
    finally:
        for process in processes:
            process.send(signal.SIGKILL)
