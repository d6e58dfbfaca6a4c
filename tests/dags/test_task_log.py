"""What a task's log says. `test_ui.py` reads one from a running Airflow."""

import json
from contextlib import suppress
from pathlib import Path
from unittest.mock import Mock

from prebake.errors import TerminalError
from prebake.store.run import Run
from prebake_airflow.advice import explain_failure, explain_summary
from prebake_airflow.runners.relay import Relay
from support.project import invoke


def test_each_line_has_its_own_level_and_the_failure_is_left_to_the_task():
    log = Mock()
    printed = ["Warning: 2 rejected:", "  a.wav", "100%", "  indented", "Error: a library's", "Error: ours", '{"a": 1}']
    with suppress(TerminalError), Relay(log, str.upper) as relay:
        for line in printed:
            relay.info("%s", line)
        raise TerminalError("ours")
    assert [(level, line) for level, (_, line), _ in log.method_calls] == [
        ("warning", "2 REJECTED:"),
        ("warning", "  A.WAV"),
        ("info", "100%"),
        ("info", "  INDENTED"),
        ("error", "a library's"),
    ]


def test_a_merge_that_is_cleared_after_an_edit_asks_for_a_new_run_which_then_works(project):
    project.add_clips(2)
    (project.clips / "bad.wav").write_text("not audio")
    run = Run(Path(project.stage("download", project.recipe)["run"]))
    project.stage("precompute", run.folder)

    def advice():
        message = json.loads(invoke("merge", run.folder).stdout)["error"]
        return " ".join(explain_failure(message, run, project.recipe))

    assert "If you change the recipe or the data, trigger a new run" in advice()
    assert ".parquet" not in advice()
    project.configure(max_rejected=0.5)
    assert "recipe.yaml has changed, but this run keeps the recipe that it began with" in advice()
    assert project.run()["computed"] == 0


def test_a_run_that_publishes_nothing_says_why(project):
    project.add_clips(2)

    def said(*flags):
        summary = project.run(*flags)
        return " ".join(explain_summary(summary, Run(Path(summary["run"]))))

    assert "a preview of 1 sample at most, so nothing was published" in said("--limit=1")
    assert "Publish was off in the form, so nothing was published" in said("--no-publish")
    assert "nothing was published" not in said()
