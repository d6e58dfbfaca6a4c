"""One model on one device: the library's speed, then a shard in each precision, then a back-off."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import cast

from prebake.console import log
from prebake.doctor import stock
from prebake.doctor.findings import Host, Match, ModelFindings, Trial
from prebake.doctor.memory import forget_peak, peak_bytes, running_out
from prebake.doctor.peers import Speeds, time_peers
from prebake.doctor.rows import Cells, Job, match
from prebake.doctor.subjects import Subject
from prebake.features.compute import Precision

SHARD_SECONDS = 5  # that a shard should take, at the library's best pace in float32
PEER_BATCHES = 4
CPU_BATCH_SECONDS = 20  # for the back-off, as a CPU has no batches by default


class Examination:
    def __init__(self, subject: Subject, host: Host, scratch: Path, findings: ModelFindings) -> None:
        self._corpus, self._device, self._findings = subject.corpus, host.device, findings
        self._clips, self._files = scratch / "clips", list[Path]()
        self._clips.mkdir()
        model = str(subject.save_model(scratch))
        self._peers = self._time_peers(stock.load(subject.stock, model, host.device), host.precisions)
        pace = max(each or 0 for each in self._peers["float32"])
        usual_size = fmean(map(self._corpus.size_of, range(len(self._files))))
        self._write_clips(round(pace * SHARD_SECONDS / usual_size))
        self._job = Job(subject.feature | {"model": model}, self._files, host.device)
        self._by_cpu = replace(self._job, device="cpu").each_alone(self._corpus.small or self._corpus.checked)
        self._lone: dict[str, list[Cells]] = {"float32": self._by_cpu} if host.device == "cpu" else {}
        self._lone_bytes: dict[str, int] = {}

    def try_precision(self, precision: str) -> None:
        job, checked = self._job.with_options(precision=precision), self._corpus.checked
        if precision not in self._lone:
            forget_peak(self._device)
            self._lone[precision] = job.each_alone(checked)
            self._lone_bytes[precision] = peak_bytes(self._device)
        forget_peak(self._device)
        with _warnings() as warned:
            rows, timing = job.precomputed(checked)
        self._findings.faults += [f"in {precision}: {each}" for each in warned if "self-check" in each]
        speed = sum(map(self._corpus.size_of, range(len(self._files)))) / timing.encoding
        loop, padded = (each and speed / each for each in self._peers[precision])
        trial = Trial(
            precision,
            with_cpu=self._judge(rows, self._by_cpu, precision, "the CPU's"),
            with_lone_clip=self._judge(rows, self._lone[precision], precision, "lone clips'"),
            speed=speed,
            against_loop=loop,
            against_padded=padded,
            padding_waste=timing.padding_waste,
            device_wait=timing.device_wait,
            peak_bytes=peak_bytes(self._device),
        )
        self._findings.trials.append(trial)

    def force_back_off(self) -> None:
        """After float32 has been tried. A GPU is left room for a lone clip, and a third of what a batch adds."""
        job = self._job.with_options(batch_seconds=CPU_BATCH_SECONDS) if self._device == "cpu" else self._job
        lone, batched = self._lone_bytes.get("float32", 0), self._findings.trials[0].peak_bytes
        forget_peak(self._device)
        with (
            _warnings(shown=False) as warned,
            running_out(self._device, room=max(lone + (batched - lone) // 3, 2 * lone)),
        ):
            rows, _ = job.precomputed(self._corpus.checked)
        if any(each.startswith("Out of memory") for each in warned):
            self._findings.after_back_off = self._judge(
                rows, self._lone["float32"], "float32", "lone clips' after a back-off"
            )
        else:
            self._findings.faults.append("it took one clip at a time, so no batch could run out of memory.")

    def _judge(self, rows: list[Cells], plain: list[Cells], precision: str, whose: str) -> Match:
        if not (found := match(rows, plain, precision)).agrees:
            advice = "Do not compute here yet" if precision == "float32" else "Keep to float32"
            self._findings.faults.append(f"its rows in {precision} are not the same as {whose}. {advice}.")
        return found

    def _time_peers(self, library: stock.Stock, precisions: list[str]) -> dict[str, Speeds]:
        self._write_clips(self._corpus.small + PEER_BATCHES * self._corpus.batch)
        return {
            each: time_peers(library, self._corpus, self._files, self._device, cast(Precision, each))
            for each in precisions
        }

    def _write_clips(self, wanted: int) -> None:
        numbers = range(len(self._files), min(wanted, self._corpus.most))
        self._files += [self._corpus.write(self._clips, number) for number in numbers]


@contextmanager
def _warnings(shown: bool = True) -> Iterator[list[str]]:
    """A self-check that fails, like a back-off, leaves no other trace."""
    messages: list[str] = []

    def note(record: logging.LogRecord) -> bool:
        messages.extend([record.getMessage()] * (record.levelno == logging.WARNING))
        return shown

    log.addFilter(note)
    try:
        yield messages
    finally:
        log.removeFilter(note)
