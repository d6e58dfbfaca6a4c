"""The DAGs under Airflow's scheduler, in the project's images, on a real Docker engine."""

import json
import os
import shutil
import signal
import subprocess
import time

import pytest
import yaml
from PIL import Image

from support.airflow import AIRFLOW_PYTHON, query, run_dag
from support.engine import IMAGE, build_images, docker, running_engine
from support.project import ROOT, wait_for
from support.scheduler import Scheduler
from support.speech import DEMO_CLIPS

pytestmark = [pytest.mark.docker, pytest.mark.timeout(1800)]

# The test engine has no bridge, so download reaches the Hub through the host's network.
SETTINGS = {"PREBAKE_IMAGE": IMAGE, "PREBAKE_DOCKER_NETWORK": "host", "PREBAKE_RUNNER": "docker"}
ONCE = ("success", 1)


@pytest.fixture(scope="module")
def engine():
    with running_engine():
        build_images("base", "transformers")
        yield


@pytest.fixture(scope="module")
def airflow(engine, tmp_path_factory):
    with Scheduler(tmp_path_factory.mktemp("airflow"), SETTINGS).running() as scheduler:
        yield scheduler


def submit(airflow, project, name, **conf):
    """Put the project's recipe where Airflow looks, and trigger it."""
    project.configure(name=name, publish=[{"path": project.root / "out"}])
    recipe = yaml.safe_load(project.recipe.read_text())
    recipe["sources"] = [source | {"path": str(project.root / source["path"])} for source in recipe["sources"]]
    (airflow.recipes / f"{name}.yaml").write_text(yaml.safe_dump(recipe))
    airflow.trigger(name, **conf)


def switches(airflow):
    """A folder that the stand-in feature can write to: the containers mount the workspace."""
    folder = airflow.recipes / ".prebake"
    folder.mkdir(exist_ok=True)
    return folder


def containers(name):
    return docker("ps", "--all", "--quiet", "--no-trunc", "--filter", f"label=prebake.recipe={name}.yaml").split()


def test_ljspeech_becomes_mimi_tokens_that_datasets_opens(airflow, project, shared_data):
    corpus = shared_data / "speech" / "ljspeech"
    project.configure(sources=[{"path": corpus}], features=[{"kind": "codec_tokens", "model": "kyutai/mimi"}])
    submit(airflow, project, "ljspeech", shards=2)
    tasks = ["download", "precompute[0]", "precompute[1]", "merge", "publish"]
    assert airflow.finish("ljspeech") == dict.fromkeys(tasks, ONCE)

    rows = project.load()["train"]
    lines = [line.split("|") for line in (corpus / "metadata.csv").read_text().splitlines()]
    assert {row["id"]: row["text"] for row in rows} == {f"ljspeech/wavs/{key}.wav": text for key, text, _ in lines}
    assert all(len(row["layer_32"]) == row["encoded_len"] for row in rows)
    assert sum(rows["encoded_len"]) / 12.5 == pytest.approx(203.6, abs=29 / 12.5)
    assert containers("ljspeech") == []


def test_a_shard_that_fails_once_is_the_only_one_retried(airflow, project):
    project.add_clips(6)
    fault = switches(airflow) / "fault"
    fault.touch()
    submit(airflow, project.configure(features=[{"kind": "loudness", "fail_once": fault}]), "flaky", shards=3)
    states = airflow.finish("flaky")
    assert sorted(states.pop(f"precompute[{shard}]") for shard in range(3)) == [ONCE, ONCE, ("success", 2)]
    assert states == dict.fromkeys(["download", "merge", "publish"], ONCE)
    assert len(project.rows()) == 6


def test_a_killed_task_leaves_no_second_container(airflow, project):
    project.add_clips(5, start=20)
    hold, journal = switches(airflow) / "hold", switches(airflow) / "journal"
    hold.touch()
    journal.touch()
    project.configure(features=[{"kind": "loudness", "hold": hold, "journal": journal}], checkpoint_seconds=0)
    submit(airflow, project, "killed")
    wait_for(journal.read_text, seconds=240)
    [first] = containers("killed")
    [container] = json.loads(docker("inspect", first))
    assert container["HostConfig"]["NetworkMode"] == "none"
    assert container["HostConfig"]["ShmSize"] >= 1 << 30
    assert {mount["Source"]: mount["RW"] for mount in container["Mounts"]} == {
        str(project.clips): False,
        str(switches(airflow)): True,
    }

    [(pid,)] = query(airflow.home, "SELECT pid FROM task_instance WHERE run_id = 'killed' AND task_id = 'precompute'")
    os.kill(pid, signal.SIGKILL)
    seen = []
    wait_for(lambda: seen.append(containers("killed")) or len(journal.read_text().splitlines()) == 2, seconds=240)
    assert seen[0] == [first]  # it outlived its task
    assert max(map(len, seen)) == 1
    assert first not in containers("killed")

    hold.unlink()
    assert airflow.finish("killed")["precompute[0]"] == ("success", 2)
    assert len(journal.read_text().splitlines()) == len(project.rows()) == 5
    assert containers("killed") == []


def test_exit_65_fails_at_once_with_its_message_and_a_broken_recipe_stands_apart(airflow, project):
    (airflow.recipes / "typo.yaml").write_text("nmae: typo")
    submit(airflow, project, "unmounted")
    assert airflow.finish("unmounted")["download"] == ("failed", 1)
    assert str(project.clips) in airflow.failure("unmounted", "download")
    [(error,)] = airflow.parse_until("SELECT stacktrace FROM import_error")
    assert "typo.yaml: unknown key 'nmae'" in error
    assert query(airflow.home, "SELECT dag_id FROM dag WHERE has_import_errors OR is_stale") == []


def test_a_gpu_is_requested_and_its_absence_is_clear(airflow, project):
    if subprocess.run(["docker", "run", "--rm", "--gpus=1", IMAGE.format(family="base"), "--help"]).returncode == 0:
        pytest.skip("needs an engine with no GPU")
    project.add_clips(1, start=40)
    submit(airflow, project.configure(device="cuda"), "gpu")
    assert airflow.finish("gpu")["precompute[0]"] == ("failed", 1)
    assert "this Docker engine offers no GPU" in airflow.failure("gpu", "precompute")
    assert containers("gpu") == []


@pytest.mark.parametrize("family", ["base", "transformers"])
def test_images_do_not_run_as_root(engine, family):
    assert docker("run", "--rm", "--network=none", "--entrypoint=id", IMAGE.format(family=family), "-u") == "10001"


def test_files_belong_to_the_calling_user_who_has_no_name_in_the_image(engine, project):
    project.clips.mkdir()
    shutil.copy(DEMO_CLIPS[0], project.clips)
    (project.root / "disk").mkdir()
    (project.root / "disk").chmod(0o777)
    project.workspace.symlink_to("disk")
    project.configure(features=[{"kind": "codec_tokens", "model": "kyutai/mimi"}], publish=[{"path": "~/out"}])
    # Only root can pose as another user; anyone else is the calling user already.
    uid = os.getuid() or 4321
    pose = f"import os, runpy; os.getuid = lambda: {uid}; os.umask(0); runpy.run_module('prebake_airflow')"
    environment = os.environ | SETTINGS | {"HOME": str(project.root), "USER": "someone"}
    subprocess.run([AIRFLOW_PYTHON, "-c", pose, project.recipe], env=environment, check=True)
    written = [*(project.root / "out").rglob("*"), *project.workspace.glob("cache/**/*")]
    assert len(project.rows()) == 1
    assert {path.lstat().st_uid for path in written} == {uid}


def test_hub_in_and_hub_out_leave_the_token_nowhere(engine, project, hub):
    clips = {clip.name: clip.read_bytes() for clip in project.add_clips(3)}
    hub.seed("someone/speech", clips, private=True)
    project.configure(sources=[{"hub": "someone/speech"}], publish=[{"hub": "you/baked"}])
    assert run_dag(project, environment=SETTINGS)["rows"] == len(project.load("you/baked")["train"]) == 3
    files = [path for path in project.workspace.rglob("*") if path.is_file()]
    assert project.workspace / "airflow" / "airflow.db" in files
    assert [path for path in files if hub.token.encode() in path.read_bytes()] == []


def test_frames_and_latents_run_in_their_images(engine, project):
    build_images("vision")
    project.clips.mkdir()
    Image.radial_gradient("L").save(project.clips / "glow.png")
    latents = {"kind": "latents", "model": "stabilityai/sd-vae-ft-mse", "max_side": 64}
    run_dag(project.configure(features=[{"kind": "frames", "max_side": 64}, latents]), environment=SETTINGS)
    [row] = project.load()["train"]
    assert (row["frames"][0].size, row["latent_shape"]) == ((64, 64), [4, 1, 8, 8])


SAVE_SEEDED_MODELS = """
import pathlib, sys
from support.emotion2vec import save_emotion2vec
from support.nano import seeded_codec

seeded_codec(base_channels=4).save_to(f"{sys.argv[1]}/codec.nemo")
save_emotion2vec(pathlib.Path(sys.argv[1], "teacher"))
"""


def test_codec_tokens_and_teacher_states_each_run_in_their_own_image(engine, project):
    build_images("funasr", "nemo")
    models_python = ROOT / ".venv-models" / "bin" / "python"
    subprocess.run([models_python, "-c", SAVE_SEEDED_MODELS, project.root], cwd=ROOT / "tests", check=True)
    project.clips.mkdir()
    for clip in DEMO_CLIPS[:3]:
        shutil.copy(clip, project.clips)
    codec = {"kind": "codec_tokens", "model": "codec.nemo"}
    project.configure(features=[codec, {"kind": "teacher_states", "model": "teacher", "resampler": "torchaudio"}])
    started = time.time()
    assert run_dag(project, environment=SETTINGS)["computed"] == 6

    period = [f"--since={started}", f"--until={time.time()}"]
    images = docker("events", *period, "--filter=event=start", "--format={{.Actor.Attributes.image}}").split()
    assert sorted(images) == [IMAGE.format(family=family) for family in ("base", "base", "base", "funasr", "nemo")]
    rows = project.rows().values()
    assert len(rows) == 3
    assert all(abs(len(row["states"]) - 4 * len(row["nano_layer_4"])) <= 5 for row in rows)  # 50 Hz and 12.5 Hz
