"""The maintenance DAG, on real Airflow with the process runner."""

import subprocess
import sys

import pytest

from prebake.store import atomic
from support.project import ROOT

RUN = """
import sys
from pathlib import Path
from prebake_airflow.home import configure, migrate

home = Path(sys.argv[1])
configure(home, {})
migrate(home)
from prebake_airflow.maintenance import build_maintenance_dag

dag = build_maintenance_dag(home)
assert dag.is_paused_upon_creation
assert "deletes every week" in dag.dag_display_name  # beside the box that turns it on
sys.exit(dag.test(run_conf={"keep": 1, "grace_days": 0}).state != "success")
"""


@pytest.mark.slow
def test_the_form_s_values_reach_gc(project):
    for night in range(3):
        project.add_clips(1, start=night)
        project.run()
    home = project.workspace / "airflow"
    atomic.write_bytes(home / "dags" / "maintenance.py", (ROOT / "dags" / "maintenance.py").read_bytes())
    finished = subprocess.run([sys.executable, "-c", RUN, home], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert list(project.root.glob("out/releases/*")) == [project.latest.resolve()]
