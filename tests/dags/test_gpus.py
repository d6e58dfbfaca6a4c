"""Each running shard has a GPU to itself."""

import logging
import secrets
from concurrent.futures import ThreadPoolExecutor

import docker as docker_api
import pytest

from prebake.stages import gpus
from prebake_airflow.runners import container
from prebake_airflow.runners.job import Job
from support.engine import IMAGE, docker
from support.project import wait_for

LOG = logging.getLogger("shard")


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, ["0", "1", "2"]),
        ({"PREBAKE_GPUS": "2, 0,2"}, ["2", "0"]),
        ({"PREBAKE_GPUS": "none"}, []),
        ({"CUDA_VISIBLE_DEVICES": "1"}, ["1"]),
        ({"CUDA_VISIBLE_DEVICES": ""}, []),
        ({"PATH": ""}, None),
    ],
)
def test_the_gpus_are_those_named_or_else_those_listed(variables, expected, tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\nprintf '0\\n1\\n2\\n'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    for name, value in ({"PATH": str(tmp_path)} | variables).items():
        monkeypatch.setenv(name, value)
    assert gpus.host_gpus() == expected


def test_a_third_process_waits_for_one_of_two_gpus(monkeypatch, caplog):
    monkeypatch.setattr(gpus, "POLL_SECONDS", 0.01)
    caplog.set_level(logging.INFO)
    offered = [secrets.token_hex(4), secrets.token_hex(4)]

    def third():
        with gpus.lease_for_process(offered, LOG) as gpu:
            return gpu

    with ThreadPoolExecutor() as pool, gpus.lease_for_process(offered, LOG) as first:
        with gpus.lease_for_process(offered, LOG) as second:
            waiting = pool.submit(third)
            wait_for(lambda: "Waiting for a GPU" in caplog.text or waiting.done())
            assert not waiting.done()
        assert [first, second, waiting.result()] == [offered[0], offered[1], offered[1]]


def test_a_container_sees_the_gpu_that_it_holds_and_no_other(tmp_path, monkeypatch):
    monkeypatch.setenv("PREBAKE_TUNING", "off")
    without, holding = (container.environment(Job(["precompute"], tmp_path), gpu) for gpu in (None, "1"))
    assert (without["NVIDIA_VISIBLE_DEVICES"], without[gpus.HELD_GPU]) == ("void", "")
    assert (holding["NVIDIA_VISIBLE_DEVICES"], holding[gpus.HELD_GPU], holding["PREBAKE_TUNING"]) == ("1", "1", "off")


@pytest.mark.docker
@pytest.mark.timeout(1800)
def test_a_container_holds_its_gpu_until_it_has_ended_and_nobody_comes_for_it(engine, monkeypatch):
    monkeypatch.setattr(container, "ABANDONED_SECONDS", 0)
    leases, name = container.GpuLeases(docker_api.APIClient(engine.address)), gpus.lease_name("70")
    docker("run", "-d", "--network=none", f"--name={name}", "--entrypoint=sleep", IMAGE.format(family="base"), 600)
    assert [leases.is_free(gpu) for gpu in ("70", "70", "7")] == [False, False, True]
    docker("kill", name)
    wait_for(lambda: leases.is_free("70"))
