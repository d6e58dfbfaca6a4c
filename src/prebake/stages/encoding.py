"""One pass over a shard's samples: read, decode, encode, and hand each result to the cache."""

from collections.abc import Callable
from typing import Any

from prebake.console import log, progress
from prebake.errors import PassingReject, Reject
from prebake.features import Feature
from prebake.features.inputs import FromMedia
from prebake.features.loaded import Ready
from prebake.stages.batches import Batcher, decode_ahead, in_background
from prebake.stages.tasks import Task
from prebake.stages.timing import Stopwatch
from prebake.store.cache import SegmentWriter
from prebake.store.digests import Digest


def encode_tasks(
    title: str,
    feature: Feature,
    read: Callable[[Task], Any],
    tasks: list[Task],
    batcher: Batcher,
    writer: SegmentWriter,
    watch: Stopwatch,
) -> tuple[int, dict[Digest, Reject]]:
    """How many samples were encoded, and the rejects that stay out of the cache."""
    by_the_second = isinstance(feature.reads, FromMedia) and feature.reads.media.is_sound
    passing: dict[Digest, Reject] = {}
    computed = 0

    def decode(task: Task) -> Ready | Reject:
        try:
            given = read(task)
        except Reject as reject:
            passing[task.digest] = reject
            return reject
        try:
            prepared: Ready = batcher.encoder.prepare(given)
        except Reject as reject:
            plain = reject.plain()
            if isinstance(reject, PassingReject):
                passing[task.digest] = plain
            return plain
        return prepared

    def refuse(task: Task, reject: Reject) -> None:
        log.warning("%s is rejected as %s: %s", task.id, reject.reason, reject.detail)
        if task.digest not in passing:
            writer.add_reject(task.digest, reject)

    def work(task: Task) -> float:
        return task.seconds if by_the_second else 1

    def encode(window: list[tuple[Task, Ready | Reject]]) -> None:
        nonlocal computed
        inputs = [(task, decoded) for task, decoded in window if not isinstance(decoded, Reject)]
        for task, decoded in window:
            if isinstance(decoded, Reject):
                refuse(task, decoded)
                advance(work(task))
        window.clear()  # or it would be held while two more are decoded
        batches = watch.busy(batcher.encode([(task.id, decoded) for task, decoded in inputs]))
        for results in batches if batcher.device == "cpu" else in_background(batches):
            watch.add_batch([inputs[position][1].seconds for position, _ in results])
            for position, result in results:
                task, decoded = inputs[position]
                if isinstance(result, Reject):
                    if isinstance(result, PassingReject):
                        passing[task.digest] = result
                    refuse(task, result)
                else:
                    writer.add(task.digest, decoded.seconds, result)
                    computed += 1
                advance(work(task))
            writer.commit_if_due()

    estimates = [feature.estimate(task.seconds) for task in tasks]
    costs, held_bytes = [each.cost for each in estimates], [each.held_bytes for each in estimates]
    with progress(title, sum(map(work, tasks)), "s of media" if by_the_second else "samples") as advance:
        for window in decode_ahead(tasks, costs, decode, batcher.seconds_at_once, held_bytes):
            encode(window)
    return computed, passing
