"""The Hub token reaches download and publish, and is written nowhere."""

import base64
import os
from pathlib import Path

import pytest

from support.airflow import query, try_dag

# Python imports this as it starts, so each stage says what it was given.
WITNESS = """
import os, sys
if "prebake" in sys.orig_argv:
    with open({notes!r}, "a") as notes:
        stage = sys.orig_argv[sys.orig_argv.index("prebake") + 1]
        print(stage, any("hf_Canary" in value for value in [*os.environ.values(), *sys.orig_argv]), file=notes)
"""


@pytest.mark.slow
def test_a_canary_token_is_in_no_log_file_xcom_or_database_row(project, hub, tmp_path):
    hub.seed("someone/codec", {"weights.bin": b"weights"}, kind="model", gated=True)
    hub.fail(500, on="POST .*/commit/")  # errors are where secrets get printed
    project.add_clips(2)
    project.configure(features=[{"kind": "loudness", "model": "someone/codec"}], publish=[{"hub": "you/baked"}])
    (witness := tmp_path / "witness").mkdir()
    (witness / "sitecustomize.py").write_text(WITNESS.format(notes=str(witness / "notes")))
    environment = {
        "AIRFLOW_CONN_HUGGINGFACE": f"generic://:{hub.token}@",
        "HF_TOKEN": hub.read_token,  # the connection comes first
        "PYTHONPATH": os.pathsep.join([str(witness), os.environ["PYTHONPATH"]]),
    }
    finished = try_dag(project, environment=environment)
    assert finished.returncode == 0, finished.stderr

    assert [(each.status, each.token) for each in hub.seen("/commit/")] == [(500, hub.token), (200, hub.token)]
    had_token = (witness / "notes").read_text().splitlines()
    assert had_token == ["download True", "precompute False", "merge False", "publish True"]

    home = project.workspace / "airflow"
    files = [path for root in (project.root, Path(os.environ["HF_HOME"])) for path in root.rglob("*") if path.is_file()]
    tables = [name for [name] in query(home, "SELECT name FROM sqlite_master WHERE type = 'table'")]
    places = {
        "output": (finished.stdout + finished.stderr).encode(),
        **{path: path.read_bytes() for path in files},
        **{table: repr(query(home, f'SELECT * FROM "{table}"')).encode() for table in tables},
        **{f"hub:{path}": data for path, data in hub.repo("you/baked").files.items()},
    }
    assert b"you/baked" in places["xcom"]
    assert b"answered 500" in places["output"]
    forms = [b"hf_Canary", base64.b64encode(b"hf_Canary")]
    assert [place for place, data in places.items() if any(form in data for form in forms)] == []
