"""Rounds, in a recipe's DAG and in a backfill's worker, on real Airflow with the process runner."""

import json
import shutil
from unittest.mock import Mock

import pytest

from prebake.store.workspace import Workspace
from support.airflow import query, run_dag, run_each, shard_names, task_states
from support.project import Project, read_rows, write_clip
from support.sources import audio

pytestmark = pytest.mark.slow

ONCE, SKIPPED = ("success", 1), ("skipped", 0)


def in_three_rounds(project, **switches):
    """A file of 0.25 s is two whole windows, and a short one that is dropped."""
    return project.configure(
        cut={"kind": "windows", "seconds": 0.1, "min_seconds": 0.01},
        features=[{"kind": "loudness", **switches}, {"kind": "loudness", "gain": 2, "prefix": "loud_"}],
        keep_if={"length": {"min": 1600}},
    )


def add_recordings(project, count):
    for seed in range(count):
        write_clip(project.clips / f"{seed}.wav", seed, seconds=0.25)
    return project


def test_a_shard_of_a_middle_round_is_retried_alone_and_the_next_night_skips_every_round(project):
    (fault := project.root / "fault").touch()
    add_recordings(in_three_rounds(project, fail_once=fault), 2)
    summary, home = run_dag(project, "--shards", 2), project.workspace / "airflow"
    assert (summary["rows"], summary["skipped"], summary["computed"]) == (4, 2, 2 + 6 + 4)
    assert {row["loud_length"] for row in project.rows().values()} == {1600}

    states, single = task_states(home), ["download", "plan_measure", "plan_precompute", "merge", "publish"]
    assert sorted([states.pop("measure[0]"), states.pop("measure[1]")]) == [ONCE, ("success", 2)]
    assert states == dict.fromkeys([*single, "cut[0]", "cut[1]", "precompute[0]", "precompute[1]"], ONCE)
    assert shard_names(home, "cut")[1].startswith("windows 2 of 2: 1 sample")
    assert shard_names(home, "precompute")[0].startswith("loud_loudness 1 of 2: 2 samples")

    query(home, "DELETE FROM asset_event")  # as if publish had died before Airflow stored it
    summary = run_dag(project)
    assert (summary["rows"], summary["computed"], summary["changed"]) == (4, 0, False)
    assert [json.loads(extra)["release"] for (extra,) in query(home, "SELECT extra FROM asset_event")] == [
        summary["release"]
    ]
    assert task_states(home) == dict.fromkeys(single, ONCE) | dict.fromkeys(["cut", "measure", "precompute"], SKIPPED)


EDITED_SINCE = """
from pathlib import Path
from prebake.recipe import load_recipe
from prebake_airflow.dag import build_dag

files = Path(__file__).parents[3].glob("*/parsed.yaml")
dags = [build_dag(file.with_name("recipe.yaml"), load_recipe(file), retries=0) for file in files]
"""


def test_a_failed_shard_stops_the_run_and_a_recipe_may_lose_rounds_but_not_gain_them(tmp_path):
    names = ["failed", "lost", "gained"]
    failed, lost, gained = (add_recordings(Project(tmp_path / name).configure(name=name), 1) for name in names)
    in_three_rounds(failed, fail_once=failed.clips)  # a folder, so that every attempt fails
    in_three_rounds(lost)
    for project in (failed, lost, gained):
        shutil.copy(project.recipe, project.root / "parsed.yaml")
    lost.configure(cut=None, keep_if={})
    in_three_rounds(gained)

    home = Workspace.open(tmp_path / "workspace").root / "airflow"
    (stopped, shorter, refused), log = run_each(home, EDITED_SINCE, [(f"prebake_{name}", {}) for name in names])
    assert stopped["measure[0]"] == ("failed", 1)
    assert {stopped[task][0] for task in ("plan_precompute", "precompute", "merge", "publish")} == {"upstream_failed"}
    assert {shorter.pop(task)[0] for task in ("cut", "plan_measure", "measure")} == {"skipped"}
    assert (set(shorter.values()), len(lost.rows())) == ({ONCE}, 1)
    assert refused["download"] == ("failed", 1)
    assert f"{gained.recipe} now has 3 rounds" in log


POOLED = """
from pathlib import Path
from airflow.models.pool import Pool
from airflow.models.variable import Variable
from prebake.recipe import load_recipe
from prebake_airflow.dag import build_dag

if __name__ == "<run_path>":
    Variable.set("prebake_gpu_slots", "3")
    for name in ("gpu", "cpu"):
        Pool.create_or_update_pool(name, 1, "", include_deferred=False)
file = Path(__file__).parents[3] / "recipe.yaml"
dags = [build_dag(file, load_recipe(file), retries=0)]
"""


def test_every_round_is_planned_for_the_slots_and_only_its_gpu_shards_take_one(project, monkeypatch):
    for name, value in {"GPU_POOL": "gpu", "GPU_QUEUE": "gpus", "CPU_POOL": "cpu"}.items():
        monkeypatch.setenv(f"PREBAKE_{name}", value)
    features = [{"kind": "loudness"}, {"kind": "dear", "prefix": "dear_", "image": "mine"}]
    add_recordings(project.configure(cut={"kind": "windows", "seconds": 0.1}, features=features), 2)
    home = Workspace.open(project.workspace).root / "airflow"
    [states], _ = run_each(home, POOLED, [("prebake_test", {})])
    assert set(states.values()) == {ONCE}
    assert query(home, "SELECT task_id, pool, queue FROM task_instance WHERE map_index >= 0 ORDER BY 1, map_index") == [
        ("cut", "cpu", "default"),
        ("precompute", "cpu", "default"),
        *[("precompute", "gpu", "gpus")] * 3,
    ]


WORKER = """
from pathlib import Path
from prebake_airflow.backfill.worker import build_worker_dag

dags = [build_worker_dag(Path(__file__).parents[3])]
"""


def test_each_wave_of_a_backfill_goes_through_the_rounds_of_its_template(project, hub, monkeypatch):
    files = {f"{seed}.wav": audio(seed, seconds=0.25) for seed in range(2)}
    hub.seed("someone/speech", files)
    monkeypatch.setenv("PREBAKE_ALLOWED_ROOTS", str(project.root))
    wave = {
        "template": in_three_rounds(project).settings["name"],
        "dataset": f"someone/speech -> {project.root}/tokens",
        "disk_budget": str(len(files["0.wav"]) + 100),
    }
    home = Workspace.open(project.workspace).root / "airflow"
    waves, _ = run_each(home, WORKER, [("prebake-backfill-worker", wave)] * 2)

    for states, ending in zip(waves, ["skipped", "success"], strict=True):
        assert (states.pop("round_1"), states.pop("merge")[0], states.pop("publish")[0]) == (SKIPPED, ending, ending)
        assert set(states.values()) == {ONCE}
        assert {"round_2[0]", "round_3[0]", "precompute[0]"} < states.keys()
    assert sorted(row["offset"] for row in read_rows(project.root / "tokens" / "latest").values()) == [0, 0, 0.1, 0.1]
    assert len(hub.seen("GET .*/resolve/.*wav")) == 2
    assert list(project.workspace.glob("hub/??/*")) == []


@pytest.fixture
def operators(project, monkeypatch):
    monkeypatch.setenv("AIRFLOW_HOME", str(project.root / "airflow"))
    monkeypatch.setenv("PREBAKE_IMAGE", "{family}")
    from prebake_airflow import operators

    return operators


def context_of(result):
    return {"ti": Mock(xcom_pull=lambda *_, **__: result["run"]), "params": {}}


def test_download_reads_the_tables_and_wants_the_images_of_later_rounds(project, operators, monkeypatch):
    (table := project.root / "mended.csv").write_text("id,text\n")
    add_recordings(in_three_rounds(project, image="scorer"), 1).configure(corrections=table)
    result, runner = project.stage("download", project.recipe), Mock()
    download = operators.DownloadOperator(task_id="download", recipe_file=str(project.recipe))
    assert table in download.job(context_of(result)).reads

    for name, value in {"runner": runner, "_require_rounds": None, "round_of": 0}.items():
        monkeypatch.setattr(download, name, Mock(return_value=value))
    assert download.finish(result, context_of(result)) == [0]
    assert sorted(call.args[0] for call in runner.require_image.call_args_list) == ["base", "scorer"]


@pytest.mark.parametrize(
    ("cut", "device", "expected"),
    [
        ({"kind": "speech"}, "cuda", ("speech", "cpu")),
        ({"kind": "windows"}, "auto", ("base", "cpu")),
        ({"kind": "windows", "image": "mine"}, "auto", ("mine", "cpu")),
        ({"kind": "windows"}, "cuda", ("base", "cpu")),
        ({"kind": "bursts"}, "auto", ("base", "cpu")),
        ({"kind": "bursts"}, "cuda", ("base", "cuda")),
        ({"kind": "bursts", "image": "mine"}, "auto", ("mine", "auto")),
    ],
)
def test_a_cutter_runs_in_its_own_image_and_takes_no_gpu_that_it_cannot_use(project, operators, cut, device, expected):
    result = add_recordings(project.configure(cut=cut, device=device), 1).stage("download", project.recipe)
    job = operators.PrecomputeOperator(task_id="cut", shard=0, recipe_file="any").job(context_of(result))
    assert (job.image, job.device, job.online) == (*expected, False)
