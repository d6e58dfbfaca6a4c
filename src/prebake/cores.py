"""How many cores this process really has. In a container or a cluster's job, `os.cpu_count` gives the whole host's."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def usable_cores() -> int:
    return min([_cores_allowed(), *map(math.ceil, _quotas())])


def hold_libraries_to_quota() -> None:
    """torch and Arrow count the cores that they may run on, and know nothing of a quota. Call it before they start."""
    if (cores := usable_cores()) < _cores_allowed():
        os.environ.setdefault("OMP_NUM_THREADS", str(cores))


def _cores_allowed() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _quotas() -> Iterator[float]:
    """In cores, of this process's cgroup and of each above it. A container sees its own as the root."""
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else []:
        _, controllers, path = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]  # version 1 or 2
        group = Path(path.lstrip("/"))
        for folder in (CGROUPS / controllers / each for each in (group, *group.parents)):
            with suppress(OSError, ValueError):  # no quota is "max", or -1, or no file
                quota, period = (int(word) for name in names for word in (folder / name).read_text().split())
                if quota > 0:
                    yield quota / period
