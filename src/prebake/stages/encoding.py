"""A pass over a shard's samples: read, decode, encode, and hand each result to the cache."""

from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from prebake import pulse
from prebake.console import log, progress
from prebake.errors import PassingReject, Reject
from prebake.features import Feature
from prebake.features.inputs import FromMedia
from prebake.features.loaded import Ready
from prebake.media.payload import Seconds
from prebake.stages.batches import Batcher, decode_ahead, in_background
from prebake.stages.faults import Fault, attempt
from prebake.stages.tasks import Task
from prebake.stages.timing import Stopwatch
from prebake.store.cache import Row, SegmentWriter
from prebake.store.digests import Digest

FAULTS_IN_A_ROW = 4  # end a pass, which a broken device would otherwise fail to the last sample


class Encoded(NamedTuple):
    seconds: Seconds
    row: Row


Outcomes = list[tuple[Task, Encoded | Reject | Fault]]


@dataclass
class Encoding:
    title: str
    feature: Feature
    read: Callable[[Task], Any]
    batcher: Batcher
    writer: SegmentWriter
    watch: Stopwatch
    settled: set[Digest] = field(default_factory=set)  # those with a row or a reject
    refused: set[Digest] = field(default_factory=set)
    passing: dict[Digest, Reject] = field(default_factory=dict)  # the rejects that stay out of the cache

    @property
    def computed(self) -> int:
        return len(self.settled) - len(self.refused)

    def encode(self, tasks: list[Task]) -> list[Task]:
        """Return those that the feature failed with. If there are any, others may be left too."""
        by_the_second = isinstance(self.feature.reads, FromMedia) and self.feature.reads.media.is_sound
        total = sum(task.seconds for task in tasks) if by_the_second else len(tasks)
        suspects, in_a_row = [], 0
        with (
            progress(self.title, total, "s of media" if by_the_second else "samples") as advance,
            closing(self._outcomes(tasks)) as steps,
        ):
            for outcomes in steps:
                for task, result in outcomes:
                    if isinstance(result, Fault):
                        suspects.append(task)
                    else:
                        self.keep(task, result)
                    advance(task.seconds if by_the_second else 1)
                self.writer.commit_if_due()
                in_a_row = in_a_row + 1 if any(isinstance(result, Fault) for _, result in outcomes) else 0
                if in_a_row == FAULTS_IN_A_ROW:
                    break
        return suspects

    def alone(self, task: Task) -> Encoded | Reject | Fault:
        """With nothing decoded beside it. The result is not kept."""
        if not isinstance(decoded := self._decode(task), Ready):
            return decoded
        with closing(self._encode([(task, decoded)])) as steps:
            [[(_, result)]] = steps
        return result

    def keep(self, task: Task, result: Encoded | Reject) -> None:
        self.settled.add(task.digest)
        if isinstance(result, Encoded):
            self.writer.add(task.digest, *result)
            return
        log.warning("%s is rejected as %s: %s", task.id, result.reason, result.detail)
        self.refused.add(task.digest)
        if isinstance(result, PassingReject):
            self.passing[task.digest] = result
        else:
            self.writer.add_reject(task.digest, result)

    def _outcomes(self, tasks: list[Task]) -> Generator[Outcomes, None, None]:
        """A batch at a time, after the samples of its window that got into none."""
        estimates = [self.feature.estimate(task.seconds) for task in tasks]
        costs, held_bytes = [each.cost for each in estimates], [each.held_bytes for each in estimates]
        with closing(decode_ahead(tasks, costs, self._decode, self.batcher.seconds_at_once, held_bytes)) as windows:
            for window in windows:
                left_out: Outcomes = [(task, decoded) for task, decoded in window if not isinstance(decoded, Ready)]
                steps = self._encode([(task, decoded) for task, decoded in window if isinstance(decoded, Ready)])
                window.clear()  # or it would be held while two more are decoded
                if left_out:
                    yield left_out
                yield from steps

    def _decode(self, task: Task) -> Ready | Reject | Fault:
        try:
            given = self.read(task)
        except Reject as reject:  # which says nothing about the input itself
            return PassingReject(reject.reason, reject.detail)
        try:
            with self._holding([task]):
                return attempt([task.id], lambda: self.batcher.encoder.prepare(given))
        except Reject as reject:
            return reject.plain()

    def _encode(self, inputs: list[tuple[Task, Ready]]) -> Generator[Outcomes, None, None]:
        named = [(task.id, decoded) for task, decoded in inputs]
        batches = self.batcher.encode(named, lambda batch: self._holding([inputs[each][0] for each in batch]))
        batches = self.watch.busy(batches)
        with closing(batches if self.batcher.device == "cpu" else in_background(batches)) as finished:
            for results in finished:
                self.watch.add_batch([inputs[position][1].seconds for position, _ in results])
                yield [_outcome(*inputs[position], result) for position, result in results]

    def _holding(self, tasks: Sequence[Task]) -> AbstractContextManager[None]:
        cost = sum(self.feature.estimate(task.seconds).cost for task in tasks)
        return pulse.holding((task.digest for task in tasks), cost)


def _outcome(task: Task, decoded: Ready, result: Row | Reject | Fault) -> tuple[Task, Encoded | Reject | Fault]:
    return task, result if isinstance(result, Reject | Fault) else Encoded(decoded.seconds, result)
