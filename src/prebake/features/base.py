"""What the stages get from a feature: a `Spec` to plan by, and an `Encoder` to compute with."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.metadata import metadata
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Protocol, TypeVar

import pyarrow as pa

from prebake.errors import Reject
from prebake.media.audio import Audio
from prebake.media.payload import Payload, Seconds
from prebake.store.cache import Row

if TYPE_CHECKING:
    import torch

    from prebake.features.tuning.lanes import CoreLanes


@dataclass(frozen=True)
class Column:
    name: str
    type: pa.DataType
    meaning: str  # for the dataset's card


@dataclass(frozen=True)
class Spec:
    """What a feature will give, known without importing its model's library."""

    columns: Sequence[Column]
    settings: dict[str, Any]  # every option that shapes the output, with defaults filled in
    facts: dict[str, Any] = field(default_factory=dict)  # for the card; they follow from the model
    family: str = "base"  # its worker image
    needs: tuple[str, ...] = ()  # the modules that it will import

    @property
    def schema(self) -> pa.Schema:
        return pa.schema({column.name: column.type for column in self.columns})

    @property
    def missing_modules(self) -> list[str]:
        return [module for module in self.needs if find_spec(module.partition(".")[0]) is None]

    @property
    def how_to_install(self) -> str:
        if self.family in (metadata("prebake").get_all("Provides-Extra") or []):
            return f'run `pip install ".[{self.family}]"` in prebake\'s checkout'
        return "install the kind's package with its dependencies"


class Estimate(NamedTuple):
    """Of one sample, before it is decoded."""

    cost: float  # in the work that a second of audio takes
    held_bytes: int = 0  # the most that `prepare` gives, where the length says too little about that


class Input(Protocol):
    @property
    def seconds(self) -> Seconds:
        """How long the media plays. Batches are sorted and sized by it."""


InputT = TypeVar("InputT", bound=Input)


class Encoder(ABC, Generic[InputT]):
    device: "str | torch.device" = "cpu"
    batch_seconds: Seconds = 0.0  # the most that a batch may hold, padding included; 0 for one sample at a time
    lanes: "CoreLanes | None" = None  # if threads may each `encode` one sample

    @abstractmethod
    def prepare(self, payload: Payload) -> InputT:
        """Decode one sample, or raise `Reject`. Runs in threads, ahead of the model."""

    @abstractmethod
    def encode(self, batch: Sequence[InputT]) -> Sequence[Row | Reject]:
        """Each sample's own result, whatever its batch-mates. `MemoryError` asks for a smaller batch."""

    def reconstruct(self, row: Row, seconds: Seconds) -> Audio | None:
        """For the report's previews, if a row can be heard."""
        return None
