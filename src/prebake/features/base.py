"""The Feature contract. A feature knows its model, and nothing of shards, files or Airflow."""

import os
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

import pyarrow as pa
from pydantic import Field, ValidationInfo, field_validator

from prebake.errors import Reject
from prebake.media.kinds import AUDIO, Media
from prebake.media.payload import Payload, Seconds
from prebake.options import Options, beside_recipe
from prebake.store.cache import Row
from prebake.store.digests import Digest, digest_of_values
from prebake.store.run import ModelFiles

SECONDS_PER_SAMPLE = 0.05  # opening a file costs something, however short it is


@dataclass(frozen=True)
class Column:
    name: str
    type: pa.DataType
    meaning: str


@dataclass(frozen=True)
class Spec:
    """What a feature will give, known without importing its model's library."""

    family: str  # the extra and the worker image that it needs
    modules: tuple[str, ...]  # what it will import
    columns: list[Column]
    settings: dict[str, Any]  # every option that shapes the output, with defaults filled in
    facts: dict[str, Any] = field(default_factory=dict)  # for the card; they follow from the model

    @property
    def schema(self) -> pa.Schema:
        return pa.schema({column.name: column.type for column in self.columns})


class Estimate(NamedTuple):
    """Of one sample, before it is decoded."""

    cost: float  # in the work that a second of audio takes
    held_bytes: int = 0  # the most that `prepare` gives, where the length says too little about that


class Input(Protocol):
    @property
    def seconds(self) -> Seconds:
        """How long the media plays. Batches are sorted and sized by it."""


InputT = TypeVar("InputT", bound=Input)


class Lanes(Protocol):
    """Runs calls side by side, and yields their results in order."""

    count: int

    def map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]: ...


class Encoder(Protocol[InputT]):
    """It may also have a `device`, for the shard's timing, and `lanes`, if threads may each `encode` one sample."""

    @property
    def batch_seconds(self) -> Seconds:
        """The budget that suits its device, padding included; 0 for one sample at a time."""

    def prepare(self, payload: Payload) -> InputT:
        """Decode one sample, or raise `Reject`. Runs in threads, ahead of the model."""

    def encode(self, batch: Sequence[InputT]) -> Sequence[Row | Reject]:
        """Each sample's own result, whatever its batch-mates. `MemoryError` asks for a smaller batch."""


class Feature(Options):
    """One entry under `features:`. Subclasses add their options, and import no model library until `load`."""

    code_version: ClassVar[int]  # raise it whenever the same input would give another output
    reads: ClassVar[Media] = AUDIO
    model_folders: ClassVar[tuple[str, ...]] = ("",)  # where in a model's repo `model_files` looks

    kind: str
    prefix: str = Field(default="", pattern=r"^([A-Za-z]\w*)?$")
    model: str | None = Field(default=None, min_length=1)
    revision: str | None = None
    batch_seconds: Seconds | None = Field(default=None, ge=0)
    image: str | None = None

    @field_validator("model")
    @classmethod
    def _local_model_is_absolute(cls, model: str | None, info: ValidationInfo) -> str | None:
        if model is None:
            return None
        path = beside_recipe(model, info)
        is_path = os.path.exists(path) or model.startswith((".", "~", "/")) or model.endswith(".nemo")
        return str(path) if is_path else model

    @property
    def label(self) -> str:
        return self.prefix + self.kind

    @property
    def local_model(self) -> Path | None:
        return Path(self.model) if self.model and self.model.startswith("/") else None

    def model_files(self, names: list[str]) -> list[str]:
        """Of the files in a model's repo or folder, those that shape the output."""
        return names

    def estimate(self, seconds: Seconds) -> Estimate:
        return Estimate(seconds + SECONDS_PER_SAMPLE)

    @abstractmethod
    def describe(self, model: ModelFiles | None) -> Spec:
        """Raise `TerminalError` here for a model or an option that `load` could not serve."""

    @abstractmethod
    def load(self, model: ModelFiles | None, device: str) -> Encoder[Any]:
        """`device` is the recipe's: auto, cpu or cuda."""

    def fingerprint(self, spec: Spec, model_digests: Mapping[str, Digest]) -> Digest:
        # Contents only: a model keeps its fingerprint when it is renamed, or copied from the Hub.
        return digest_of_values(self.kind, self.code_version, spec.settings, sorted(model_digests.values()))
