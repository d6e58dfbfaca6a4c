"""The validated recipe. Each source, feature and destination owns its options."""

import re
import reprlib
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, SerializeAsAny, ValidationError, field_validator, model_validator
from pydantic_core import ErrorDetails

from prebake.destinations import Destination, parse_destination
from prebake.errors import TerminalError
from prebake.features import Feature
from prebake.features.kinds import parse_feature
from prebake.media.kinds import Media
from prebake.options import Options
from prebake.sources import Source, parse_source
from prebake.sources.splits import Splits
from prebake.yaml_file import read_yaml

RECIPE_VERSION = 1

Share = Annotated[float, Field(ge=0, le=1)]


class Recipe(Options):
    version: int = RECIPE_VERSION
    name: str
    schedule: str | None = None
    sources: list[Annotated[SerializeAsAny[Source], BeforeValidator(parse_source)]] = Field(min_length=1)
    features: list[Annotated[SerializeAsAny[Feature], BeforeValidator(parse_feature)]] = Field(min_length=1)
    publish: list[Annotated[SerializeAsAny[Destination], BeforeValidator(parse_destination)]] = []
    keep_media: bool = False
    previews: bool = True  # whether the report shows samples
    splits: Splits | None = None  # for the sources that have none of their own
    max_rejected: Share = 0.05
    max_shrink: Share = 0.2
    checkpoint_seconds: float = Field(default=30, ge=0)
    device: Literal["auto", "cpu", "cuda"] = "auto"

    @field_validator("name")
    @classmethod
    def _fits_a_dag_id_and_a_folder(cls, name: str) -> str:
        if not re.fullmatch(r"\w[\w.-]{0,99}", name) or ".." in name:
            raise ValueError(f"{name!r} is not a usable name. Use up to 100 letters, digits, '-', '_' and '.'.")
        return name

    @model_validator(mode="after")
    def _names_are_distinct(self) -> Self:
        [(name, uses)] = Counter(source.label for source in self.sources).most_common(1)
        if uses > 1:
            raise ValueError(f"{uses} sources are called {name!r}. Give each a `name:` of its own.")
        return self

    @model_validator(mode="after")
    def _features_read_the_same(self) -> Self:
        if other := next((feature for feature in self.features if feature.reads.media != self.media), None):
            raise ValueError(
                f"{self.features[0].label} reads {self.media.name}, and {other.label} reads {other.reads.media.name}, "
                "so no sample could have a whole row. Give each a recipe of its own."
            )
        if self.keep_media and not self.media.types:
            raise ValueError(f"`keep_media` keeps one file in a row, and {self.media.name} have several. Take it out.")
        return self

    @property
    def media(self) -> Media:
        return self.features[0].reads.media

    @model_validator(mode="after")
    def _hand_splits_down(self) -> Self:
        for position, source in enumerate(self.sources):
            if self.splits and source.splits is None:
                self.sources[position] = source.model_copy(update={"splits": self.splits})
        return self


def load_recipe(path: Path) -> Recipe:
    return parse_recipe(read_yaml(path), path)


def parse_recipe(data: Any, path: Path) -> Recipe:
    if not isinstance(data, dict):
        raise TerminalError(f"{path} is not a recipe. Write the keys `name`, `sources`, `features` and `publish`.")
    # Before the keys, which a later version may have changed.
    if str(data.get("version") or RECIPE_VERSION) != str(RECIPE_VERSION):
        raise TerminalError(
            f"{path}: version: this prebake reads version {RECIPE_VERSION}, not {reprlib.repr(data['version'])}. "
            "Correct the number, or upgrade prebake."
        )
    try:
        return Recipe.model_validate(data, context={"folder": path.absolute().parent})
    except ValidationError as error:
        raise TerminalError("\n".join(f"{path}: {_explain(each)}" for each in error.errors()[:10])) from None


def _explain(error: ErrorDetails) -> str:
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in error["loc"]).lstrip(".")
    found = reprlib.repr(error["input"])
    match error["type"]:
        case "value_error":
            cause = error["msg"].removeprefix("Value error, ")
        case "missing":
            cause = "this key is missing. Add it."
        case "list_type":
            cause = f"expected a list, found {found}. Start each entry with '- '."
        case "model_type" | "dict_type":
            cause = f"expected `key: value` pairs, found {found}."
        case _:
            cause = f"{error['msg']}; found {found}."
    return f"{key}: {cause}" if key else cause
