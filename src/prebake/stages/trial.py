"""Finds the sample on which a feature fails, and tells that from a broken model or device.

A suspect is tried alone. It is a reject once it has failed twice, with another sample passing before, between and
after. A failure may end the process, so each step is noted for the next one.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import cache

from prebake import pulse
from prebake.console import as_lines, log
from prebake.errors import Reject, TransientError
from prebake.stages.encoding import Encoded, Encoding
from prebake.stages.faults import Fault, listed
from prebake.stages.tasks import Task

LONE_FAILURES = 2
UNTRIED_WITNESSES = 3  # may fail, when no sample is known to be good
UNEXPLAINED_DEATHS = 3
_FETCH_ONE = " The media of the samples that it has computed is not on disk. A new run fetches one, and settles this."


@dataclass
class _Case:
    """Samples are known by their short keys."""

    shard: str
    suspects: list[str] = field(default_factory=list)
    failures: dict[str, list[tuple[str, str]]] = field(default_factory=dict)  # each one's reasons and details, alone
    trying: str | None = None  # the one that is alone now
    counts: bool = True  # whether its failure would
    death: str | None = None  # what became of a process, until a suspect explains it
    unexplained: int = 0


class Trial:
    def __init__(self, shard: str, encoding: Encoding, witnesses: Callable[[], tuple[list[Task], list[Task]]]) -> None:
        self._encoding, self._witnesses = encoding, cache(witnesses)
        self._tasks: list[Task] = []
        self._is_sound = False  # the last sample that this process tried has passed
        self._is_shaken = False  # one has failed in it, and a CUDA fault lasts as long as its process
        noted, death = pulse.noted("trial"), pulse.take_death()
        self._case = case = _Case(**noted) if noted and noted["shard"] == shard else _Case(shard)
        if death and case.trying:
            self._count(case.trying, Fault(death.reason, death.detail))
        elif death:
            case.suspects, case.death = death.held, death.detail
        self._is_news = bool(death and case.suspects is death.held)
        self._note()

    def encode(self, tasks: list[Task]) -> None:
        """All of them, as far as can be in batches."""
        self._tasks = tasks
        while True:
            suspects = set(self._case.suspects)
            self._judge([task for task in tasks if pulse.short(task.digest) in suspects])
            if not (tasks := [task for task in tasks if task.digest not in self._encoding.settled]):
                return
            self._case.suspects = [pulse.short(task.digest) for task in self._encoding.encode(tasks)]
            self._encoding.writer.commit()
            self._is_sound, self._is_shaken, self._is_news = False, True, True

    def _judge(self, suspects: list[Task]) -> None:
        case, title, names = self._case, self._encoding.title, listed([task.id for task in suspects])
        if suspects and self._is_news:
            log.warning("%s %s with %s. Trying each alone.", title, case.death or "failed", names)
        # Those that have failed come first, or a restart would repeat the rest.
        for task in sorted(suspects, key=lambda task: not self._failures(task)):
            self._try_suspect(task)
            self._encoding.writer.commit_if_due()
        self._encoding.writer.commit()
        death, case.suspects, case.failures, case.death = case.death, [], {}, None
        case.unexplained += bool(death)
        self._note()
        if death and case.unexplained >= UNEXPLAINED_DEATHS:
            raise TransientError(
                f"{title} has died {case.unexplained} times, and no sample alone is the cause. The last time it "
                f"{death}, with {names}. Check the device and its memory, or lower `batch_seconds`, and run again."
            )
        if death:  # too much at once, perhaps
            self._encoding.batcher.budget /= 2**case.unexplained

    def _try_suspect(self, task: Task) -> None:
        while len(failures := self._failures(task)) < LONE_FAILURES:
            self._prove_sound(task)
            if not isinstance(result := self._alone(task), Fault):
                self._encoding.keep(task, result)
                return
        reason, detail = failures[-1]
        if not self._prove_sound(task):
            raise TransientError(
                f"{self._encoding.title} {detail} on {task.id} alone, twice, and the run has no other sample to show "
                "that the feature works. Mend the feature or the sample, or list that under its source's `exclude`."
                + (_FETCH_ONE if self._has_computed_some() else "")
            )
        self._encoding.keep(task, Reject(reason, f"the feature {detail} on it alone, twice, while others passed"))
        self._encoding.writer.commit()

    def _prove_sound(self, suspect: Task) -> bool:
        """False if there is nothing to prove it with."""
        failed = []
        for witness, is_known_good in () if self._is_sound else self._candidates(suspect):
            if not self._failures(witness):
                # In a process that a failure may have broken, only a pass says anything.
                is_fair = not (self._is_shaken and pulse.is_supervised())
                if isinstance(self._alone(witness, counts=is_fair), Fault) and not is_fair:
                    self._encoding.writer.commit()
                    pulse.restart()
                if self._is_sound:
                    break
            if failures := self._failures(witness):
                failed.append(witness.id)
                if is_known_good or len(failed) == UNTRIED_WITNESSES:
                    break
        if self._is_sound or not failed:
            return self._is_sound
        raise TransientError(
            f"{self._encoding.title} failed with {suspect.id}, and then on {listed(failed)} alone"
            f"{', which it has computed before' if is_known_good else ''}: it {failures[-1][1]}. So the feature, its "
            "model or the device is at fault, and not the sample. Mend that, and run again."
            + (_FETCH_ONE if self._has_computed_some() and not is_known_good else "")
        )

    def _has_computed_some(self) -> bool:
        good, _ = self._witnesses()
        return bool(good)

    def _candidates(self, suspect: Task) -> Iterator[tuple[Task, bool]]:
        """The longest that is no longer comes first: a short clip's passing hides a device that is short of memory."""
        good, untried = self._witnesses()
        for task in sorted(
            good, key=lambda task: (task.seconds > suspect.seconds, abs(task.seconds - suspect.seconds))
        ):
            yield task, True
        suspects = set(self._case.suspects)
        others = {task.digest: task for task in [*untried, *self._tasks]}  # a wave has only its own files
        for task in sorted(others.values(), key=lambda task: pulse.short(task.digest) in suspects):
            if task.digest != suspect.digest and task.digest not in self._encoding.refused:
                yield task, False

    def _alone(self, task: Task, counts: bool = True) -> Encoded | Reject | Fault:
        key = pulse.short(task.digest)
        self._case.trying, self._case.counts = key, counts
        self._note()
        result = self._encoding.alone(task)
        if isinstance(result, Fault):
            if result.trace and counts and not self._case.failures:
                log.info(as_lines(f"{self._encoding.title}, on {task.id}:", *result.trace.splitlines()))
            self._is_sound, self._is_shaken = False, True
            self._count(key, result)
        elif not isinstance(result, Reject):
            self._is_sound = True
        self._case.trying = None
        self._note()
        return result

    def _count(self, key: str, fault: Fault) -> None:
        case, self._case.trying = self._case, None
        if case.counts:
            case.failures.setdefault(key, []).append((fault.reason, fault.detail))
            case.death = None

    def _failures(self, task: Task) -> Sequence[tuple[str, str]]:
        return self._case.failures.get(pulse.short(task.digest), [])

    def _note(self) -> None:
        pulse.note("trial", asdict(self._case))
