"""`prebake doctor`."""

import json
import subprocess
import sys
from contextlib import redirect_stdout
from typing import Annotated

import typer

from prebake.cli.reporting import reporting
from prebake.console import say
from prebake.doctor.visit import visit
from prebake.errors import EXIT_TERMINAL, EXIT_TRANSIENT
from prebake.stages.worker import WORKER_PYTHON, child_environment, worker_python


def doctor(
    as_json: Annotated[bool, typer.Option("--json", help="Print the findings as one JSON object.")] = False,
) -> None:
    """Try this host's GPU on each installed model, with no download. Exits 0 if all that it could try is right."""
    reader = sys.stderr if as_json else sys.stdout

    def tell(part: object) -> None:
        with redirect_stdout(reader):
            say(part, "")
        reader.flush()

    with reporting():
        if python := worker_python():
            command = [python, "-P", "-m", "prebake", "doctor", *["--json"] * as_json]
            status = subprocess.run(command, env=child_environment() | {WORKER_PYTHON: ""}).returncode
            raise typer.Exit(status if status >= 0 else EXIT_TRANSIENT)
        findings = visit(tell)
    say(json.dumps(findings.as_json()) if as_json else findings.verdict)
    if findings.faults:
        raise typer.Exit(EXIT_TERMINAL)
