"""Sources, kept media and features share a row, so no two of them may give the same column."""

from pathlib import Path

from prebake.console import log
from prebake.errors import TerminalError
from prebake.features.inputs import FromText
from prebake.recipe import Recipe
from prebake.stages.assembly.kept_media import kept_columns
from prebake.store.run import PlannedFeature


def check_columns(recipe_file: Path, metadata: list[str], features: list[PlannedFeature], recipe: Recipe) -> None:
    owners = dict.fromkeys(metadata, "a source")
    for reader in recipe.features:
        if isinstance(reader.reads, FromText) and "text" not in metadata:
            log.warning(
                "%s reads the text, which no source has, so it is given an empty one. "
                "Name the column with `columns.text`, or add a `transcript`.",
                reader.label,
            )
    for column in kept_columns(recipe.media) if recipe.keep_media else []:
        if owners.setdefault(column, "`keep_media`") != "`keep_media`":
            raise TerminalError(
                f"{recipe_file}: a source and `keep_media` both give the column {column!r}. Rename the source's."
            )
    for position, feature in enumerate(features):
        owner = f"features[{position}] ({feature.record.kind})"
        for column in feature.record.columns:
            if owners.setdefault(column, owner) != owner:
                raise TerminalError(
                    f"{recipe_file}: {owners[column]} and {owner} both give the column {column!r}. "
                    "Give the feature a `prefix:`."
                )
