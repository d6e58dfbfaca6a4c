"""The commands behind the Makefile's `up`, `join`, `down` and `logs`."""

from pathlib import Path

import typer

from prebake.cli.reporting import reporting
from prebake_airflow.stack import compose

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def up(folder: Path) -> None:
    with reporting():
        lines = compose.up(folder.absolute())
    print("", *lines, sep="\n")


@app.command()
def join(folder: Path, ticket: Path) -> None:
    with reporting():
        lines = compose.join(folder.absolute(), ticket)
    print("", *lines, sep="\n")


@app.command()
def down(folder: Path) -> None:
    with reporting():
        compose.down(folder)
    print("Stopped. The database, the workspace and the passwords are kept.")


@app.command()
def logs(folder: Path) -> None:
    with reporting():
        compose.run_compose(folder, "logs", "--tail=100")


app()
