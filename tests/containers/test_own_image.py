"""examples/voice through the DAG, in the images that `make images PREBAKE_KINDS=...` builds."""

import subprocess

import pytest

from support.airflow import run_dag
from support.engine import BUILD_SETTINGS, docker, started_stages
from support.example import EXAMPLE, install_example, use_example_recipe
from support.project import ROOT

pytestmark = [pytest.mark.docker, pytest.mark.timeout(1800)]

IMAGE = "prebake-own-{family}"  # on the other tests' layers, under names of its own


def test_a_kind_of_your_own_computes_in_its_own_image(engine, project, tmp_path):
    settings = [*BUILD_SETTINGS, f"PREBAKE_IMAGE={IMAGE}", "FAMILIES=base", f"PREBAKE_KINDS={EXAMPLE}"]
    subprocess.run(["make", "images", *settings], cwd=ROOT, check=True)
    base, voice = (IMAGE.format(family=family) for family in ("base", "voice"))
    bare = str(install_example(tmp_path / "site", "--no-deps"))  # as Airflow's image has it
    environment = {"PREBAKE_IMAGE": IMAGE, "PREBAKE_RUNNER": "docker", "PYTHONPATH": bare}
    with started_stages() as stages:
        summary = run_dag(use_example_recipe(project), environment=environment | {"PREBAKE_DOCKER_NETWORK": "none"})

    assert [stage.image for stage in stages] == [base, voice, base, base]
    assert summary["computed"] == sum(row["voiced_share"] > 0.5 for row in project.rows().values()) == 12
    installed = docker("run", "--rm", "--network=none", "--entrypoint=uv", base, "pip", "list")
    assert ("prebake-voice" in installed, "webrtcvad" in installed) == (True, False)
