"""Shows broken recipes as a DAG import error in Airflow's UI.

An import error takes down every DAG of its file, so this file has none.
"""

from pathlib import Path

from prebake.errors import TerminalError
from prebake_airflow.catalogue import read_catalogue
from prebake_airflow.notifying import load_notifiers

if errors := read_catalogue(default_folder=Path(__file__).parents[1] / "recipes").errors:
    raise TerminalError("\n".join(errors))
load_notifiers()  # now, and not on the night that a run fails
