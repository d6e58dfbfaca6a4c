"""Messages and progress on stderr: bars on a terminal, plain periodic lines in a log."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

LINE_EVERY_SECONDS = 10.0
DRAW_EVERY_SECONDS = 0.1  # drawing costs more than a small file does

log = logging.getLogger("prebake")


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        label = "Warning: " if record.levelno == logging.WARNING else ""
        # Looked up on each call, because a live progress bar swaps sys.stderr to stay below messages.
        sys.stderr.write(f"{label}{record.getMessage()}\n")


def show_messages() -> None:
    log.handlers = [_StderrHandler()]
    log.setLevel(logging.INFO)
    log.propagate = False


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    return f"{seconds / 3600:,.1f} h" if seconds >= 3600 else f"{seconds:,.1f} s"


@contextmanager
def progress(title: str, total: float, unit: str) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the amount of work just done, in `unit`."""
    started = last_line = last_drawn = time.monotonic()
    done = 0.0
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=20),
        TextColumn("{task.fields[status]}", markup=False),
        console=Console(stderr=True),
        disable=not sys.stderr.isatty(),
        transient=True,
    )
    task = bar.add_task(title, total=total, status="")

    def rate() -> float:
        return done / max(time.monotonic() - started, 1e-9)

    def advance(amount: float) -> None:
        nonlocal done, last_line, last_drawn
        done += amount
        if time.monotonic() - last_drawn < min(DRAW_EVERY_SECONDS, LINE_EVERY_SECONDS):
            return
        last_drawn = time.monotonic()
        left = timedelta(seconds=round(max(total - done, 0) / rate())) if done else "?"
        status = f"{min(done / total, 1) if total else 1:.0%}, {rate():,.1f} {unit}/s, {left} left"
        bar.update(task, completed=done, status=status)
        if bar.disable and time.monotonic() - last_line >= LINE_EVERY_SECONDS:
            last_line = time.monotonic()
            log.info("%s: %s", title, status)

    if not bar.disable:
        bar.start()
    try:
        yield advance
    finally:
        if not bar.disable:
            bar.stop()
    log.info("%s: done in %s, %s %s/s", title, duration(time.monotonic() - started), f"{rate():,.1f}", unit)
