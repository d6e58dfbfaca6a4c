"""Tells a stage that has hung from one that is slow, by its pulse and by what Linux counts of its processes."""

import os
import signal
import threading
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from prebake.pulse import Board

LOOKS_PER_STALL = 8
IDLE_SHARE = 0.005  # of a core, which is more than polling takes
BUSY_STALLS = 4  # how much longer a stage may compute with nothing to show
COST_PER_STALL = 30  # and a stall more for each so many seconds of audio that its feature has, or their like in pixels


class Usage(NamedTuple):
    cpu_seconds: float
    traffic: int  # bytes read and written, and pages taken


class Watchdog(threading.Thread):
    """Kills the stage and its children if they hang, and then has a `verdict`."""

    def __init__(self, pid: int, board: Board) -> None:
        super().__init__(name="watchdog", daemon=True)
        self._pid, self._board, self._dismissed = pid, board, threading.Event()
        self.verdict: str | None = None

    def dismiss(self) -> None:
        self._dismissed.set()
        self.join()

    def run(self) -> None:
        board, beats, before = self._board, -1, Usage(0, 0)
        idle = fruitless = 0.0
        while not self.verdict and (seconds := self._until_next_look()):
            now = usage(self._pid)
            has_traffic = now.traffic != before.traffic
            is_busy = has_traffic or abs(now.cpu_seconds - before.cpu_seconds) > IDLE_SHARE * seconds
            # While a feature has samples, only their end counts: a loop that logs is no progress.
            goes_on = board.beats != beats or board.waits > 0 or (has_traffic and not board.held)
            idle = 0 if goes_on or is_busy else idle + seconds
            fruitless = 0 if goes_on else fruitless + seconds
            beats, before = board.beats, now
            if idle >= board.stall_seconds:
                self._end(f"did nothing for {board.stall_seconds:g} s")
            elif fruitless >= (most := board.stall_seconds * (BUSY_STALLS + board.cost / COST_PER_STALL)):
                self._end(f"finished nothing in {most:,.0f} s")

    def _until_next_look(self) -> float:
        """The seconds waited, or 0 once dismissed. Counted and not clocked, so that a suspended job is not a stall."""
        waited = 0.0
        while waited < (interval := self._board.stall_seconds / LOOKS_PER_STALL):
            if self._dismissed.wait(step := min(interval, 0.25)):
                return 0
            waited += step
        return waited

    def _end(self, verdict: str) -> None:
        self.verdict = verdict
        for pid in _family(self._pid):
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL)


def usage(root: int) -> Usage:
    """Of a process and all below it, with those that have ended."""
    ticks = traffic = 0
    for pid, status in _family(root).items():
        ticks += sum(map(int, status[11:15]))
        traffic += sum(map(int, status[7:11]))
        with suppress(OSError):
            traffic += sum(map(int, Path(f"/proc/{pid}/io").read_bytes().split()[1::2]))
    return Usage(ticks / os.sysconf("SC_CLK_TCK"), traffic)


def _family(root: int) -> dict[int, list[bytes]]:
    """Each one's fields in /proc/PID/stat, from its state on."""
    statuses, children = {}, defaultdict(list)
    for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):
        with suppress(OSError, IndexError):
            status = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            children[int(status[1])].append(pid)
            statuses[pid] = status
    family = [root]
    for pid in family:
        family.extend(children.pop(pid, []))
    return {pid: statuses[pid] for pid in family if pid in statuses}
