"""What stops a bad night from replacing a good dataset."""

import re
from collections.abc import Mapping
from fractions import Fraction

from prebake.console import as_lines, log
from prebake.destinations import Destination
from prebake.errors import TerminalError
from prebake.guesses import shown
from prebake.recipe import Recipe
from prebake.report.changes import Makeup, feature_changes
from prebake.store.manifest import Manifest
from prebake.store.release import Release, SourceRecord

_VALUES = {"int64": r"-?(0|[1-9]\d*)(\.0)?", "double": r"-?[\d.]+(e[+-]\d+)?", "bool": "(?i)true|false"}


def check_owner(recipe: Recipe, destination: Destination, current: Release | None) -> None:
    if current and current.recipe != recipe.name:
        raise TerminalError(
            f"{destination.location} holds the dataset of the recipe {current.recipe!r}, not {recipe.name!r}. "
            "Publish somewhere else, or give the recipe its old name back."
        )


def check_rejected(recipe: Recipe, sources: list[SourceRecord], early: Mapping[str, int], advice: str) -> None:
    """`early` counts, by source, the rejects that came before `keep_if` had its last word."""
    for source in sources:
        dropped, bad_files = source.skipped.get("keep_if", 0), source.rejected_files
        samples, rejected = source.samples - bad_files, source.rejected - bad_files
        first = early.get(source.name, 0) - bad_files
        # Each reject is a share of the samples that were tried with it, so that a threshold does not move the guard.
        sound = (1 - Fraction(first, samples + dropped or 1)) * (1 - Fraction(rejected - first, samples - first or 1))
        shares = {
            f"{bad_files:,} of the {source.files or 0:,} files": bad_files / (source.files or 1),
            f"{rejected:,} of the {samples + dropped * (first == rejected):,} samples": float(1 - sound),
        }
        for amount, share in shares.items():
            if share > recipe.max_rejected:
                raise TerminalError(
                    f"{amount} of the source {source.name!r} were rejected ({share:.1%}), and `max_rejected` is "
                    f"{recipe.max_rejected}. Nothing was published, and what was computed is kept. "
                    f"{advice}, or raise `max_rejected`."
                )


def check_shrink(
    recipe: Recipe, sources: list[SourceRecord], destination: Destination, current: Release | None
) -> None:
    rows = {source.name: source.rows for source in sources}
    for before in current.sources if current else []:
        now = rows.get(before.name, 0)
        if before.rows and (share := (before.rows - now) / before.rows) > recipe.max_shrink:
            raise TerminalError(
                f"The source {before.name!r} would go from {before.rows:,} rows to {now:,} in {destination.location} "
                f"({share:.1%} fewer), and `max_shrink` is {recipe.max_shrink}. Nothing was published. "
                "If that is meant, run again with --allow-shrink (in Airflow, allow_shrink)."
            )


def warn_of_new_types(listing: Manifest, previous: list[Release | None]) -> None:
    """One odd value, such as a speaker `4a`, changes a whole column, and with it the code that reads it."""
    published = {name: kind for release in previous if release for name, kind in release.metadata_types.items()}
    for column in listing.schema:
        if (before := published.get(column.name, "null")) not in ("null", str(column.type)):
            values = (
                value for each in listing.partitions() for value in each.metadata[column.name].unique().to_pylist()
            )
            fits = _VALUES.get(before, ".*")
            odd = next((each for each in values if each is not None and not re.fullmatch(fits, str(each))), None)
            cause = "" if odd is None else f", because of values such as {shown(odd)}"
            log.warning("The column %r is published as %s, and becomes %s%s.", column.name, before, column.type, cause)


def warn_of_new_features(destination: Destination, current: Release | None, new: Release | Makeup) -> None:
    """A trainer that reads the dataset would get other tokens, or other columns, under the same name."""
    if current and (changes := feature_changes(current, new)):
        log.warning(as_lines(f"This run changes the features of {destination.location}:", *map("  {}".format, changes)))
