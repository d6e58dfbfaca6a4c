"""The host, then each installed model, for as long as there is time."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from prebake.console import log
from prebake.doctor import subjects
from prebake.doctor.findings import Findings, ModelFindings
from prebake.doctor.host import examine_host
from prebake.doctor.samples import Speech
from prebake.features.tuning import TUNING, tuning_is_off

LAST_START_SECONDS = 390  # what starts by then ends within 8 minutes
OUT_OF_TIME = "time ran out"


def visit() -> Findings:
    started = time.monotonic()
    findings = Findings(host := examine_host())

    def is_late() -> bool:
        return time.monotonic() - started > LAST_START_SECONDS

    for subject in [] if host.fault else subjects.ON_A_GPU if host.device == "cuda" else subjects.ON_A_CPU:
        if library := subject.missing_library:
            findings.skipped[subject.name] = f"{library} is not installed"
        elif is_late():
            findings.skipped[subject.name] = OUT_OF_TIME
        else:
            log.info("Trying %s", subject.name)
            findings.models.append(model := ModelFindings(subject.name, subject.corpus.unit))
            try:
                _examine(subject, findings, is_late)
            except Exception as error:  # noqa: BLE001 - whatever it is, it is a finding, and the next model may work
                words = str(error).strip().partition("\n")[0]
                model.faults.append(f"{type(error).__name__}: {words}")
    for name in ("tf32", "bfloat16"):
        if findings.models and name not in host.precisions:
            findings.skipped[name] = "this device has no hardware for it"
    if findings.models and not any(model.after_back_off for model in findings.models):
        findings.skipped["the back-off"] = f"${TUNING} is off" if tuning_is_off() else "no audio model ran in batches"
    findings.seconds = time.monotonic() - started
    return findings


def _examine(subject: subjects.Subject, findings: Findings, is_late: Callable[[], bool]) -> None:
    from prebake.doctor.examination import Examination

    with TemporaryDirectory(prefix="prebake-doctor-") as scratch, _warnings_only():
        examination = Examination(subject, findings.host, Path(scratch), findings.models[-1])
        for precision in findings.host.precisions:
            if precision != "float32" and is_late():
                findings.skipped[f"{subject.name} in {precision}"] = OUT_OF_TIME
            else:
                examination.try_precision(precision)
        has_batches = isinstance(subject.corpus, Speech) and not tuning_is_off()
        if has_batches and not any(model.after_back_off for model in findings.models):
            examination.force_back_off()


@contextmanager
def _warnings_only() -> Iterator[None]:
    """Each small run would tell all its steps."""
    level = log.level
    log.setLevel(logging.WARNING)
    try:
        yield
    finally:
        log.setLevel(level)
