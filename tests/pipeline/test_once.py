"""Work is keyed by content, so a run costs what changed."""

import os
import shutil

import pytest

from prebake.store import digests
from support.project import Project, write_clip


def transcribe(project, **edits):
    lines = [f"{path.name},{edits.get(path.stem, 'some words')}\n" for path in sorted(project.clips.glob("*.wav"))]
    (project.clips / "metadata.csv").write_text("".join(["file_name,text\n", *lines]))


@pytest.fixture
def baked(project, monkeypatch):
    """Ten clips, computed once, whose digests are remembered as if they were old."""
    monkeypatch.setattr(digests, "SETTLED_AFTER_NS", 0)
    project.add_clips(10)
    transcribe(project)
    assert project.run()["computed"] == 10
    return project


def cost(summary):
    return summary["computed"], summary["changed"]


def test_no_change_computes_nothing_and_reads_no_media(baked, monkeypatch):
    monkeypatch.setattr(digests, "_inspect", lambda path, _: pytest.fail(f"read {path}"))
    release = baked.latest.readlink()
    assert cost(baked.run()) == (0, False)
    assert baked.latest.readlink() == release


def test_a_transcript_edit_computes_nothing(baked):
    assert baked.load()["train"][3]["text"] == "some words"
    transcribe(baked, **{"03": "other words"})
    assert cost(baked.run()) == (0, True)
    assert baked.load()["train"][3]["text"] == "other words"  # through the same `datasets` cache


def test_a_rename_computes_nothing(baked):
    before = baked.rows()["clips/03.wav"]
    (baked.clips / "03.wav").rename(baked.clips / "new.wav")
    transcribe(baked)
    assert cost(baked.run()) == (0, True)
    assert baked.rows()["clips/new.wav"] == before | {"id": "clips/new.wav"}
    assert "clips/03.wav" not in baked.rows()


def test_a_deletion_computes_nothing(baked):
    (baked.clips / "03.wav").unlink()
    transcribe(baked)
    assert cost(baked.run()) == (0, True)
    assert len(baked.rows()) == 9


def test_new_bytes_under_an_old_name_size_and_mtime_compute_one(baked):
    path, before = baked.clips / "03.wav", baked.rows()
    status = path.stat()
    write_clip(path, seed=99, seconds=0.23)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert (path.stat().st_size, path.stat().st_ino) == (status.st_size, status.st_ino)
    assert cost(baked.run()) == (1, True)
    assert [name for name, row in baked.rows().items() if row != before[name]] == ["clips/03.wav"]


def test_a_file_too_recent_to_trust_is_hashed_again(project, monkeypatch):
    monkeypatch.setattr(digests, "SETTLED_AFTER_NS", 10**12)
    project.add_clips(2)
    project.run()
    read, inspect = [], digests._inspect
    monkeypatch.setattr(digests, "_inspect", lambda path, measure: read.append(path) or inspect(path, measure))
    project.run()
    assert len(read) == 2


def test_duplicates_are_computed_once(project):
    [first, _] = project.add_clips(2)
    shutil.copy(first, project.clips / "copy.wav")
    summary = project.run("--shards", 3)
    assert (summary["rows"], summary["computed"]) == (3, 2)
    assert project.rows()["clips/copy.wav"]["peaks"] == project.rows()["clips/00.wav"]["peaks"]


def test_only_what_shapes_the_output_is_in_the_fingerprint(baked):
    baked.configure(device="cpu", features=[{"kind": "loudness", "batch_seconds": 5, "prefix": "my_"}])
    assert cost(baked.run("--shards", 4)) == (0, True)
    baked.configure(features=[{"kind": "loudness", "gain": 2}])
    assert cost(baked.run()) == (10, True)


def test_recipes_share_a_workspace_s_cache(baked, tmp_path):
    other = Project(tmp_path / "other").configure(name="other")
    shutil.copytree(baked.clips, other.clips)
    assert cost(other.run("--workspace", baked.workspace)) == (0, True)


def test_a_lost_workspace_recomputes_and_leaves_the_destination_alone(baked):
    shutil.rmtree(baked.workspace)
    assert cost(baked.run()) == (10, False)
    baked.add_clips(1, start=10)
    transcribe(baked)
    assert cost(baked.run()) == (1, True)
