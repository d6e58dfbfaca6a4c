"""The Feature contract. A feature knows its model, and nothing of shards, files or Airflow."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeVar

import pyarrow as pa
from pydantic import BaseModel, Field, PrivateAttr, ValidationInfo, field_validator
from pydantic_core import to_jsonable_python

from prebake.errors import TerminalError
from prebake.features.base import BatchFunction, Column, Encoder, Estimate, Spec
from prebake.features.inputs import FromAudio, FromMedia, Reads
from prebake.media.audio import Audio, decode_audio
from prebake.media.payload import Payload, Seconds
from prebake.media.resample import at_rate
from prebake.media.treatment import Treatment
from prebake.options import Options, beside_recipe
from prebake.store.cache import Row
from prebake.store.digests import Digest, digest_of_values

SECONDS_PER_SAMPLE = 0.05  # opening a file costs something, however short it is

_T = TypeVar("_T")
_LEFT_OUT = "not in the fingerprint"
NotInFingerprint = Annotated[_T, _LEFT_OUT]  # for an option that cannot change the output

_NOT_OF_THE_MODEL = re.compile(r"(^|/)(\.|__pycache__/|README|LICEN[CS]E)")
FIRST_KINDS = {"codec_tokens", "frames", "latents", "multiview", "teacher_states"}


class Feature(Options):
    """One entry under `features:`. A kind states its `columns`, and writes `compute`. Its fields are its options.

    Planning imports the kind's module where its libraries are not installed, so only `compute` and `load` import them.
    No attribute may be added to this class: some package's kind has an option of that name.
    """

    reads: ClassVar[Reads] = FromAudio()
    columns: ClassVar[Sequence[Column]] = ()
    code_version: ClassVar[int] = 1  # raise it whenever the same input would give another output
    sample_rate: ClassVar[int | None] = None  # None leaves each clip at its own
    needs: ClassVar[tuple[str, ...]] = ()  # the modules that it will import
    family: ClassVar[str] = "base"  # the image that has them

    kind: str
    prefix: str = Field(default="", pattern=r"^([A-Za-z]\w*)?$")
    model: str | None = Field(default=None, min_length=1)
    revision: str | None = None
    batch_seconds: Seconds | None = Field(default=None, ge=0)
    image: str | None = None

    def compute(self, clip: Any, /) -> Row:
        """One sample's value for each column. Raise `Reject` if it can have none."""
        raise TerminalError(f"The kind {self.kind} has neither `compute` nor `load`. Write one of them.")

    def load(self, model: Path | None, device: str) -> BatchFunction | Encoder[Any]:
        """In place of `compute`, for a model, a GPU or batches: return a function from clips to their rows."""
        return lambda clips: [self.compute(clip) for clip in clips]

    def model_files(self, names: list[str]) -> list[str]:
        """Of the files in a model's repo or folder, those that shape the output."""
        return [name for name in names if not _NOT_OF_THE_MODEL.search(name)]

    def describe(self, model: Path | None) -> Spec:
        """For columns that depend on the model. Raise `TerminalError` for one that `load` could not serve."""
        _check_columns(self.kind, self.columns)
        rate = {"sample_rate": self.sample_rate} if self.sample_rate else {}
        stated = tuple((column.name, str(column.type)) for column in self.columns)
        return Spec(self.columns, self.settings | rate, family=self.family, needs=tuple(self.needs), identity=stated)

    # The rest is private: what the stages ask of a feature, and hints that only save time.

    model_folders: ClassVar[tuple[str, ...] | None] = None  # where `model_files` looks; None for everywhere
    _prebake_treatment: Treatment = PrivateAttr(Treatment())

    @property
    def label(self) -> str:
        return self.prefix + self.kind

    @property
    def local_model(self) -> Path | None:
        return Path(self.model) if self.model and self.model.startswith("/") else None

    @property
    def settings(self) -> dict[str, Any]:
        """Every option that the kind adds, unless it is marked."""
        fields = type(self).model_fields
        names = (name for name in fields if name not in Feature.model_fields and _LEFT_OUT not in fields[name].metadata)
        return {name: _plain(getattr(self, name)) for name in names}

    def estimate(self, seconds: Seconds) -> Estimate:
        return Estimate(seconds + SECONDS_PER_SAMPLE)

    def fingerprint(self, spec: Spec, model_digests: Mapping[str, Digest]) -> Digest:
        # Contents only: a model keeps its fingerprint when it is renamed, or copied from the Hub.
        values = [self.kind, self.code_version, spec.settings, sorted(model_digests.values()), *spec.identity]
        marks = {"audio": treatment_of(self).settings, "built_in": is_later_built_in(self.kind, self.__module__)}
        return digest_of_values(*values, *({name: mark} for name, mark in marks.items() if mark))

    def make_decoder(self) -> Callable[[Payload], Any]:
        treatment = treatment_of(self)

        def decode(payload: Payload) -> Audio:
            audio = treatment.apply(decode_audio(payload))
            return at_rate(audio, self.sample_rate) if self.sample_rate else audio

        return decode

    @field_validator("model")
    @classmethod
    def _local_model_is_absolute(cls, model: str | None, info: ValidationInfo) -> str | None:
        if model is None:
            return None
        path = beside_recipe(model, info)
        is_path = os.path.exists(path) or model.startswith((".", "~", "/")) or model.endswith(".nemo")
        return str(path) if is_path else model

    @classmethod
    def __pydantic_init_subclass__(cls, **arguments: Any) -> None:
        inherited = {name for base in cls.__mro__[1:] if issubclass(base, Feature) for name in vars(base)}
        if taken := sorted(cls.model_fields.keys() & inherited):
            raise TypeError(f"`{taken[0]}` cannot be an option. Rename it; or, to set Feature's, drop the annotation.")


def is_later_built_in(kind: str, module: str) -> bool:
    """A user's kind may have had its name first. That one wins, and the two share no cache."""
    return module.startswith("prebake.") and kind not in FIRST_KINDS


def give_treatment(feature: Feature, treatment: Treatment) -> None:
    if isinstance(feature.reads, FromMedia) and not feature.reads.untouched:
        feature._prebake_treatment = treatment


def treatment_of(feature: Feature) -> Treatment:
    return feature._prebake_treatment


def _check_columns(kind: str, columns: Sequence[Column]) -> None:
    names = {each.name for each in columns if isinstance(each, Column) and isinstance(each.type, pa.DataType)}
    if not columns or len(names) < len(columns) or not all(re.fullmatch(r"[A-Za-z]\w*", name) for name in names):
        raise TerminalError(
            f"The kind {kind} must set `columns` to a list of Column(name, a pyarrow type, meaning). "
            "Give each a name of its own: a letter, then letters, digits and '_'."
        )


def _plain(value: Any) -> Any:
    """As JSON, and the same in every process, which a set's order is not."""
    if isinstance(value, BaseModel | dict):
        return {str(key): _plain(each) for key, each in dict(value).items()}
    if isinstance(value, set | frozenset):
        return sorted(map(_plain, value), key=repr)
    return list(map(_plain, value)) if isinstance(value, list | tuple) else to_jsonable_python(value)
