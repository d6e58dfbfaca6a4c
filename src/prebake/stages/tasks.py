"""One sample of a shard, and how its input is read: its media, its text, or an earlier feature's row."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

from prebake.errors import Reject
from prebake.features.inputs import FromMedia, FromText
from prebake.features.rounds import parent_of
from prebake.media.payload import Payload
from prebake.recipe import Recipe
from prebake.sources.location import Location
from prebake.sources.payload_reader import PayloadReader
from prebake.store.cells import rows_of
from prebake.store.digests import Digest
from prebake.store.lookup import Lookup
from prebake.store.run import Run
from prebake.store.workspace import Workspace


class Task(NamedTuple):
    id: str
    digest: Digest  # the feature's key
    seconds: float  # an estimate
    location: Any
    spares: Sequence[Any] = ()
    spare: Any = None  # in their place, in a shard of format 1
    given: str = ""  # the text, or the earlier feature's key


def input_reader(run: Run, recipe: Recipe, step: int) -> Callable[[Task], Any]:
    """It is called from several threads, and raises `Reject` for what says nothing about the input itself."""
    reads, parent = recipe.steps[step].reads, parent_of(step, recipe.steps)
    if isinstance(reads, FromMedia):
        return partial(_media, PayloadReader())
    if isinstance(reads, FromText) or parent is None:
        return lambda task: task.given
    return partial(_earlier_row, Lookup(Workspace.of(run).cache(run.plan.features[parent].record.fingerprint)))


def _media(reader: PayloadReader, task: Task) -> Payload:
    try:
        return reader.read(Location.loads(task.location), task.digest)
    except Reject:
        for spare in filter(None, [*task.spares, task.spare]):
            with suppress(Reject):
                return reader.read(Location.loads(spare), task.digest)
        raise


def _earlier_row(lookup: Lookup, task: Task) -> dict[str, Any]:
    keys = pa.array([task.given])
    if (places := lookup.find(keys))[0] < 0:
        raise lookup.cache.lost_rows()
    return next(rows_of(lookup.cache.gather(lookup.entries(keys, places))))
