"""A run's folder, through which the stages talk. Each stage writes its marker last."""

import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from prebake.errors import Reject, TerminalError
from prebake.store.digests import Digest
from prebake.store.formats import Document, Record, read_table, unless_lost
from prebake.store.release import FeatureRecord, Part, Release, SourceRecord

RESUMED_WITHIN_SECONDS = 7 * 86_400


class RunOptions(Record):
    shards: int | None = None
    limit: int | None = None
    allow_shrink: bool = False
    retry_rejects: bool = False
    update_models: bool = False
    no_publish: bool = False
    disk_budget: int | None = None  # bytes of Hub media at once


class FrozenRecipe(Document):
    recipe: dict[str, Any]


class ModelFiles(Record):
    """The files that shape a model's output, where precompute can read them with no network."""

    name: str
    revision: str | None
    folder: Path
    files: list[str]


class PlannedFeature(Record):
    record: FeatureRecord
    model: ModelFiles | None
    family: str


class Shard(Record):
    number: int
    feature: int
    samples: int
    seconds: float


class Plan(Document):
    stamp: str  # in the name of each cache segment that this run writes; a run's number can come again
    options: RunOptions
    pins: dict[str, str]  # `<model>@<branch or tag>` to commit, carried from run to run
    sources: list[SourceRecord]
    features: list[PlannedFeature]
    shards: list[Shard]
    previous: list[Release | None]  # what each destination held
    keep_media: bool = False
    partial: bool = False  # a wave with more to come: its shards are computed, and it is never merged
    earlier_rejects: dict[Digest, Reject] = {}  # of the waves before, so not tried again


class ShardTiming(Record):
    """Of the attempt that finished a shard, in seconds."""

    device: str
    start_up: float  # importing and loading the model
    encoding: float  # the rest of the shard
    waiting: float  # the part of `encoding` in which the model had no input
    media: float  # the length of what was encoded
    padding: float  # what batches added to `media`


class ShardResult(Document):
    """`rejects` are those that say nothing about the bytes, and so stay out of the cache."""

    computed: int
    rejects: dict[Digest, Reject]
    timing: ShardTiming | None = None
    found: int = 0  # rows that other runs committed after the plan, and that the shard so skipped


class Merged(Document):
    computed: int


class Published(Document):
    destinations: list[str]
    run: Path | None = None  # where its folder was, which tells a workspace from its copy


@dataclass(frozen=True)
class Run:
    folder: Path  # <workspace>/runs/<recipe>/<sequence>

    @property
    def sequence(self) -> int:
        return int(self.folder.name)

    @property
    def name(self) -> str:
        return f"{self.folder.parent.name}/{self.folder.name}"

    def read(self, path: Path) -> pa.Table:
        with unless_lost():
            return read_table(path)
        raise TerminalError(f"{path} is damaged or gone. Start a new run, which keeps what was computed.")

    @cached_property
    def plan(self) -> Plan:
        if not self.plan_file.is_file():
            raise TerminalError(f"{self.folder} is not a planned run. Give the `run` that `prebake download` printed.")
        return Plan.read(self.plan_file)

    def idle_seconds(self) -> float:
        """Since a stage last wrote to its folder."""
        times = []
        for folder in (self.folder, self.shard_file(0).parent):
            with suppress(FileNotFoundError):
                times.append(folder.stat().st_mtime)
        return time.time() - max(times, default=time.time())

    def may_go_on(self) -> bool:
        """Whether a shard or the merge may yet come."""
        return not self.merged_file.exists() and self.idle_seconds() < RESUMED_WITHIN_SECONDS

    def require_whole(self) -> None:
        if self.plan.partial:
            raise TerminalError(
                f"{self.folder} is one wave of a source that is larger than its disk budget, so it makes no release. "
                'Repeat download and precompute until download says `"partial": false`, or use `prebake run`.'
            )

    @property
    def recipe_file(self) -> Path:
        return self.folder / "recipe.json"

    @property
    def manifest_file(self) -> Path:
        return self.folder / "manifest.parquet"

    @property
    def metadata_file(self) -> Path:
        return self.folder / "metadata.parquet"

    @property
    def plan_file(self) -> Path:
        return self.folder / "plan.json"

    @property
    def copies_file(self) -> Path:
        return self.folder / "copies.parquet"

    def shard_file(self, number: int) -> Path:
        return self.folder / "shards" / f"{number:04d}.parquet"

    def shard_result_file(self, number: int) -> Path:
        return self.folder / "shards" / f"{number:04d}.done.json"

    @property
    def rejects_file(self) -> Path:
        return self.folder / "rejects.parquet"

    @property
    def release_folder(self) -> Path:
        return self.folder / "release"

    def part_keys_file(self, part: Part) -> Path:
        return self.folder / "part-keys" / Path(part.path).name

    @property
    def merged_file(self) -> Path:
        return self.folder / "merged.json"

    @property
    def published_file(self) -> Path:
        return self.folder / "published.json"
