"""Runs that are planned at the same time, as under `airflow backfill create`, compute each sample once."""

import os

import pytest

from prebake.store.compaction import compact
from prebake.store.workspace import Workspace
from prebake_stand_in import Loudness
from support.reports import page_of, section


def plan(project, *flags):
    return project.stage("download", project.recipe, *flags)["run"]


def finish(project, run):
    for stage in ("precompute", "merge"):
        project.stage(stage, run)
    return project.stage("publish", run)


@pytest.mark.parametrize("compacted", [False, True])
def test_a_run_that_another_overtook_loads_no_model(project, monkeypatch, compacted):
    project.configure(max_rejected=0.5, checkpoint_seconds=0).add_clips(4)
    (project.clips / "noise.wav").write_text("not audio")
    first, second = plan(project), plan(project, "--shards=2")
    assert finish(project, first)["computed"] == 4
    if compacted:
        workspace = Workspace(project.workspace)
        assert compact(workspace, *workspace.caches())

    monkeypatch.setattr(Loudness, "load", lambda *_: pytest.fail("the model was loaded"))
    summary = finish(project, second)
    assert (summary["rows"], summary["rejected"], summary["computed"], summary["changed"]) == (4, 1, 0, False)


def test_a_shard_computes_the_rest_and_reads_nothing_that_its_plan_saw(project):
    journal = project.root / "journal"
    project.configure(features=[{"kind": "loudness", "journal": journal}]).add_clips(1)
    project.run()
    [old] = project.workspace.glob("cache/*/rows-*")
    project.add_clips(2, start=1)
    first = plan(project)
    project.add_clips(3, start=3)
    second = plan(project)
    project.stage("precompute", first)

    sound = old.read_bytes()
    old.write_bytes(b"whoever reads this sets it aside")
    os.utime(old, (0, 0))
    project.stage("precompute", second)
    assert old.exists()
    old.write_bytes(sound)
    summary = finish(project, second)
    assert (summary["rows"], summary["computed"], len(journal.read_text().splitlines())) == (6, 3, 6)
    assert "3 rows computed in 1 shard, 3 from the cache" in section(page_of(summary), "work")
