"""`prebake show`: a release and its first rows, as text."""

import pytest

from support.project import Project, invoke
from support.releases import add_test_split, publish, python_without_torch

NOTE = "[bold]\x1b[2J\x9b\u202eनमस्\u200dते[/]\nsecond line"


@pytest.fixture(scope="module")
def baked(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("baked"))
    add_test_split(project, 1)
    project.add_clips(5)
    (project.clips / "broken.wav").write_bytes(b"not audio")
    return publish(project, [0], sources=[{"path": "clips", "constants": {"note": NOTE}}], max_rejected=0.5)


def test_it_shows_counts_features_and_rows_without_torch(baked):
    result = python_without_torch("from prebake.cli import main; main()", "show", baked.root / "out")
    assert result.returncode == 0, result.stderr
    for expected in (
        "6 rows (train 5, test 1)",
        "1 rejected (",
        "[calm, cross, glad]",
        "float16 [10, 8]",
        "int32 [11, 2]",
    ):
        assert expected in result.stdout
    assert [line for line in result.stdout.splitlines() if line.endswith("]") and line[0] != " "] == [
        *("train[0]", "train[1]", "train[2]", "test[0]")
    ]


def test_a_users_text_stays_text(baked):
    shown = invoke("show", baked.latest).stdout
    assert r"[bold]\x1b[2J\x9b\u202e" + "नमस्\u200dते" + r"[/]\nsecond line" in shown


def test_choosing_rows(baked):
    def ids(*flags):
        return [line.split()[1] for line in invoke("show", baked.latest, *flags).stdout.splitlines() if "  id " in line]

    assert ids("--split", "train", "--rows", 2) == ["clips/00.wav", "clips/01.wav"]
    assert ids("--id", "clips/test/t0.wav") == ["clips/test/t0.wav"]
    assert ids("--rows", 0) == []
    for absent in ("clips/broken.wav", "clips/caf\udce9.wav"):  # the second is a Latin-1 name, as a shell passes it
        result = invoke("show", baked.latest, "--id", absent)
        assert (result.exit_code, "rejects.parquet" in result.stderr) == (65, True)
