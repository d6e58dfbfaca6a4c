"""A night on which no file changed takes the last manifest, and any change at all is noticed."""

import os
import subprocess
import sys

import pytest

from prebake.plan import manifest_memory
from prebake.sources import folder
from prebake.store import digests
from support.project import invoke, write_clip
from support.sources import Scan, speech_parquet, write_files

TABLE = "file_name,text,score\na/1.wav,one,1\na/2.wav,two,2\n"


@pytest.fixture
def scans(monkeypatch):
    """Gains an item for each source that is read afresh."""
    made, select = [], folder.select
    monkeypatch.setattr(digests, "SETTLED_AFTER_NS", 0)
    monkeypatch.setattr(folder, "select", lambda *given, **named: made.append(1) or select(*given, **named))
    return made


def test_a_quiet_night_parses_nothing_and_gives_the_same_release_and_warnings(project, scans):
    write_files(project.clips, {"train/1.wav": 1, "test/2.wav": 1, "metadata.csv": TABLE.replace("a/", "")})
    first, second = (invoke("run", project.recipe) for _ in range(2))
    assert len(scans) == 1
    assert "Unchanged" in second.stdout
    for result in (first, second):
        assert result.stderr.count("Identical media is in more than one split") == 1
        assert "Source clips: audio folder with metadata.csv, 2 samples" in result.stderr


def rewrite_keeping_size_and_time(path):
    status = path.stat()
    write_clip(path, 9, seconds=0.05)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert path.stat().st_size == status.st_size


CHANGES = {
    "clip edited": lambda clips: rewrite_keeping_size_and_time(clips / "a/1.wav"),
    "clip removed": lambda clips: (clips / "a/1.wav").unlink(),
    "clip added": lambda clips: write_files(clips, {"b/3.wav": 3}),
    "folder renamed": lambda clips: (clips / "a").rename(clips / "test"),
    "table edited": lambda clips: (clips / "metadata.csv").write_text(TABLE.replace("one", "won")),
    "link's target edited": lambda clips: rewrite_keeping_size_and_time(clips.parent / "far.wav"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_gives_what_a_fresh_workspace_would(project, scans, change):
    write_files(project.root, {"clips/a/1.wav": 1, "far.wav": 2, "clips/metadata.csv": TABLE.replace("a/", "")})
    (project.clips / "a/2.wav").symlink_to(project.root / "far.wav")
    before = vars(Scan(project))
    assert (vars(Scan(project)), len(scans)) == (before, 1)
    CHANGES[change](project.clips)
    after = vars(Scan(project))
    project.workspace = project.root / "fresh"
    assert before != after == vars(Scan(project))


def test_a_table_outside_the_root_is_watched_too(project, scans):
    write_files(project.root, {"clips/a/1.wav": 1, "clips/a/2.wav": 2, "lists/.all.csv": TABLE})
    source = {"path": "lists/.all.csv", "root": "clips"}
    assert Scan(project, source).texts == Scan(project, source).texts == {"a/1.wav": "one", "a/2.wav": "two"}
    write_files(project.root, {"lists/.all.csv": TABLE.replace("one", "won")})
    assert (Scan(project, source).texts["a/1.wav"], len(scans)) == ("won", 2)


def test_a_file_as_the_source_does_not_depend_on_its_neighbours(project, scans):
    write_files(project.root, {"all.parquet": speech_parquet([1, 2])})
    Scan(project, {"path": "all.parquet"})
    write_files(project.root, {"other.wav": 1})
    assert (len(Scan(project, {"path": "all.parquet"}).rows), len(scans)) == (2, 1)
    write_files(project.root, {"all.parquet": speech_parquet([1, 2, 3])})
    assert len(Scan(project, {"path": "all.parquet"}).rows) == 3


def test_other_settings_other_code_or_a_preview_scan_afresh(project, scans, monkeypatch):
    write_files(project.clips, {"a/1.wav": 1, "a/2.wav": 2, "metadata.csv": TABLE})
    Scan(project)
    assert list(Scan(project, {"path": "clips", "where": {"score": 2}}).rows) == ["a/2.wav"]
    assert len(Scan(project, limit=1).rows) == 1
    assert (len(Scan(project).rows), len(scans)) == (2, 3)
    monkeypatch.setattr(manifest_memory, "code_digest", lambda: "another")
    Scan(project)
    assert len(scans) == 4


def test_recent_files_are_not_trusted(project, scans, monkeypatch):
    monkeypatch.setattr(digests, "SETTLED_AFTER_NS", 10**12)
    project.add_clips(1)
    assert vars(Scan(project)) == vars(Scan(project))
    assert len(scans) == 2


def test_a_file_that_could_not_be_opened_is_tried_again(project, scans, monkeypatch):
    project.add_clips(1)
    with monkeypatch.context() as locked:
        locked.setattr(digests, "_inspect", lambda *_: digests._reject(PermissionError()))
        assert Scan(project).rejects == {"00.wav": "permission_denied"}
    assert list(Scan(project).rows) == ["00.wav"]


def test_pandas_is_imported_only_for_nanoseconds():
    script = """
import sys, pyarrow as pa, prebake.cli
from prebake.store.pandas_import import bring_pandas_if_needed, put_off_pandas
put_off_pandas()
for unit in ("us", "ns"):
    table = pa.table({"time": pa.array([1], pa.timestamp(unit))})
    bring_pandas_if_needed(table.schema)
    print(table.to_pylist()[0]["time"].year, "pandas" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1970 False\n1970 True\n"
