"""No name can drive the terminal, forge a line, or end a command in a traceback."""

import json
import os

import pytest

from prebake.console import escaped
from prebake.errors import TerminalError
from prebake.stages.outcome import read_outcome
from support.project import Project, invoke

FORGERY = "bad\x1b[2J\nPublished: fake"
AS_SHOWN = r"bad\x1b[2J\nPublished: fake"


def test_a_rejected_file_s_name_stays_on_its_line(project):
    project.configure(max_rejected=1).add_clips(1)
    (project.clips / f"{FORGERY}.wav").write_text("not audio")
    for command in ("check", "run"):
        said = invoke(command, project.recipe).output
        assert "\x1b" not in said
        assert any(line.strip().startswith(f"clips/{AS_SHOWN}.wav: ") for line in said.splitlines())
    assert list(project.rejects()) == [f"clips/{FORGERY}.wav"]


@pytest.mark.parametrize(("name", "shown"), [(FORGERY, AS_SHOWN), (os.fsdecode(b"caf\xe9"), r"caf\udce9")])
def test_every_command_works_in_a_folder_of_any_name(tmp_path, name, shown):
    project = Project(tmp_path / name)
    project.add_clips(2)
    results = [invoke(command, project.recipe) for command in ("check", "run", "rollback")]
    results.append(invoke("report", project.recipe, "--output", project.root / "report.html"))
    assert all(shown in each.stdout for each in results)
    results += [invoke("gc", project.recipe), invoke("verify", project.latest), invoke("show", project.latest)]
    assert [each.exit_code for each in results] == [0] * 7
    assert not any(name in each.output or "Warning" in each.output for each in results)


def test_an_error_keeps_its_own_lines_and_no_other_from_one_process_to_the_next(tmp_path):
    project = Project(tmp_path / FORGERY).configure(max_shrink=2, max_rejected=2)
    result = invoke("download", project.recipe)
    with pytest.raises(TerminalError) as raised:
        read_outcome(result.exit_code, result.stdout.splitlines())
    assert result.stderr == f"Error: {escaped(raised.value)}\n"
    assert [AS_SHOWN in line for line in json.loads(result.stdout)["error"].splitlines()] == [True, True]


def test_a_model_in_a_folder_that_its_library_cannot_open_is_refused(tmp_path):
    project = Project(tmp_path / os.fsdecode(b"caf\xe9")).configure(features=[{"kind": "loudness", "model": "model"}])
    project.add_clips(1)
    (project.root / "model").touch()
    assert r"caf\udce9 is not UTF-8" in project.refusal()
