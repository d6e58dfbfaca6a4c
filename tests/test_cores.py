"""Thread pools follow the cores that a container or a job really has."""

import os

import pytest

from prebake import cores


@pytest.mark.parametrize(
    ("own", "files", "expected"),
    [
        ("0::/", {}, 48),
        ("0::/", {"cpu.max": "max 100000"}, 48),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "9900000 100000"}, 48),
        ("0::/job/step", {"job/cpu.max": "400000 100000", "job/step/cpu.max": "max 100000"}, 4),
        ("2:cpu,cpuacct:/docker/1", {"cpu,cpuacct/cpu.cfs_quota_us": 50, "cpu,cpuacct/cpu.cfs_period_us": 100}, 1),
        ("1:cpu:/\n0::/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100}, 48),
    ],
)
def test_the_cores_are_the_fewest_that_affinity_or_a_quota_allows(own, files, expected, tmp_path, monkeypatch):
    for name, text in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(cores, "CGROUPS", tmp_path)
    monkeypatch.setattr(cores, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(48)))
    monkeypatch.setattr(os, "environ", {})
    cores.hold_libraries_to_quota()
    assert (cores.usable_cores(), os.environ.get("OMP_NUM_THREADS", "48")) == (expected, str(expected))
