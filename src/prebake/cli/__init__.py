"""The command line: arguments in, summary out."""

import signal
import sys

import typer

from prebake.cli import reading, recipes, releases, reports, stages, ui, upkeep
from prebake.console import show_messages
from prebake.stages.pipeline import run_recipe
from prebake.stages.worker import exit_with_parent
from prebake.store.pandas_import import put_off_pandas

app = typer.Typer(
    help="Turn media datasets into training-ready features, once.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.callback()(show_messages)
app.command()(recipes.init)
app.command()(recipes.check)
app.command(help="Run a recipe's four stages here, without Airflow.")(stages.run_command(run_recipe))
app.command()(ui.ui)
for command in (*releases.COMMANDS, *reports.COMMANDS, *upkeep.COMMANDS):
    app.command()(command)
app.command()(reading.show)
app.command()(reading.export)
for stage in (stages.download, stages.precompute, stages.merge, stages.publish):
    app.command(rich_help_panel="Stages, as Airflow runs them")(stage)


def main() -> None:
    # Unwind on SIGTERM, so that a stopped stage commits what it has and never exits 0.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    exit_with_parent()
    put_off_pandas()
    app(prog_name="prebake")
