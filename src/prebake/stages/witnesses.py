"""Other inputs of a feature, whose passing shows that its model and its device are sound."""

from contextlib import suppress

import pyarrow as pa

from prebake.errors import Reject, TerminalError
from prebake.plan.known import Known
from prebake.plan.ledger import ORIGIN
from prebake.recipe import Recipe
from prebake.sources.location import Location
from prebake.stages.frozen import chain_of, frozen_recipe
from prebake.stages.tasks import Task
from prebake.store.cache import Cache
from prebake.store.digests import Digest
from prebake.store.lookup import Lookup
from prebake.store.run import Run
from prebake.store.workspace import Workspace

ENOUGH = 2000


class _WithoutStep(Known):
    """Planned from this, a step's work is every sample that reaches it, in whichever round."""

    def __init__(self, run: Run, step: int) -> None:
        super().__init__(Workspace.of(run), run.plan.features, run.plan.earlier_rejects)
        self._step, self._empty = step, Lookup(Cache(run.folder / "no-cache"))

    def lookup(self, step: int) -> Lookup:
        return self._empty if step == self._step else super().lookup(step)


def find_witnesses(run: Run, recipe: Recipe, step: int) -> tuple[list[Task], list[Task]]:
    """Samples of the run that have a row, even from an earlier night; and some that have neither row nor reject."""
    cached = Lookup(Workspace.of(run).cache(run.plan.features[step].record.fingerprint))
    rejects: dict[Digest, Reject] = cached.rejects
    number = next(number for number, each in enumerate(recipe.rounds) if step in each.steps)
    good: dict[Digest, Task] = {}
    untried: dict[Digest, Task] = {}
    for ledger in chain_of(run, recipe, _WithoutStep(run, step)).follow(number):
        if need := ledger.needs.get(step):
            has_row = cached.find(need.work["digest"]) >= 0
            good |= _tasks(need.work.filter(has_row))
            if len(untried) < ENOUGH:
                untried |= _tasks(need.work.filter(~has_row))
        if len(good) >= ENOUGH:
            break
    return list(good.values()), [task for key, task in sorted(untried.items()) if key not in rejects]


def files_to_vouch(workspace: Workspace, recipe: str) -> list[str]:
    """Of a good sample for each step that the last run left unfinished. Waves may have dropped the media of all."""
    files: list[str] = []
    with suppress(TerminalError, FileNotFoundError):
        if last := next((run for run in workspace.runs(recipe) if run.has_plan), None):
            for step in {shard.feature for shard in last.shards if not last.shard_result_file(shard.number).exists()}:
                good, _ = find_witnesses(last, frozen_recipe(last), step)
                files += Location.loads(good[0].location).files if good and good[0].location else []
    return files


def _tasks(work: pa.Table) -> dict[Digest, Task]:
    rows = work.drop_columns(ORIGIN)[:ENOUGH].to_pylist()
    return {row["digest"]: Task(**row) for row in rows}
