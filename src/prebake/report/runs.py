"""The page of a run that made no release: it failed, found nothing to change, or has not ended."""

from collections import Counter, defaultdict
from contextlib import suppress

import pyarrow.compute as pc

from prebake.errors import TerminalError
from prebake.report.census import Reason
from prebake.report.history import History
from prebake.report.page import render
from prebake.store.failures import Failure, Failures
from prebake.store.formats import open_table, unless_lost
from prebake.store.release import read_release
from prebake.store.run import Run

REJECTS_NAMED = 1000  # for each reason


def failure_page(failures: Failures, airflow: str | None = None) -> bytes | None:
    """None unless the run has failed. `airflow` is the UI's root, for links to the tasks' logs."""
    alike: dict[tuple[str, str], list[Failure]] = defaultdict(list)  # a broken model fails every shard in one way
    for failure in failures.read():
        alike[failure.stage, failure.message].append(failure)
    if not alike:
        return None
    run = failures.run
    return render(
        "failure.html",
        dataset=failures.recipe,
        run=run,
        groups=list(alike.values()),
        reasons=_rejects(run) if run else [],
        airflow=airflow,
    )


def unreleased_page(history: History, run: Run) -> bytes:
    same_rows, is_wave = None, False
    with suppress(TerminalError):
        is_wave = run.plan.partial
        if run.published_file.exists():
            content = read_release(run.release_folder).content
            same_rows = next((each.id for each in run.plan.previous if each and each.content == content), None)
    return render("run.html", history=history, run=run, same_rows=same_rows, is_wave=is_wave)


def _rejects(run: Run) -> list[Reason]:
    """Merge lists them, before it applies its guards."""
    totals, first = Counter[str](), defaultdict[str, list[dict[str, str]]](list)
    with unless_lost(), open_table(run.rejects_file) as file:
        for rejects in file.iter_batches():
            for code in rejects["reason"].unique().to_pylist():
                own = rejects.filter(pc.equal(rejects["reason"], code))
                totals[code] += len(own)
                first[code] += own[: REJECTS_NAMED - len(first[code])].to_pylist()
    return [Reason(code, samples, first[code]) for code, samples in totals.most_common()]
