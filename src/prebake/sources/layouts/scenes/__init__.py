"""Scenes: a sample is one camera's view, made of several files."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from prebake.errors import TerminalError
from prebake.media.kinds import suffix_of
from prebake.sources.columns import ChosenColumns, Columns
from prebake.sources.layouts.scenes.camera_files import (
    capture_rows,
    captures_among,
    realestate_rows,
    warn_of_distortion,
)
from prebake.sources.layouts.scenes.colmap import colmap_rows
from prebake.sources.layouts.scenes.lyra import lyra_rows
from prebake.sources.rows import Layout, ListedRow
from prebake.sources.tree import Tree

__all__ = ["scene_layout"]


def scene_layout(tree: Tree, columns: Columns, named: str | None = None) -> Layout:
    """Of the whole tree, or of the one camera file that is `named`."""
    ChosenColumns.among([], columns, f"{tree.describe()}, with no table,")
    names = [named] if named else [name for name in tree.names if not tree.is_linked_again(name)]
    captures = [named] if named and suffix_of(named) == ".json" else captures_among(names)
    found = {"Lyra folders": [] if named else lyra_rows(tree), "transforms.json": capture_rows(tree, captures)}
    found["COLMAP"] = colmap_rows(tree, names, captures)
    if not any(found.values()):
        found = {"RealEstate10K": realestate_rows(tree, [name for name in names if suffix_of(name) == ".txt"])}
    if not (rows := [row for each in found.values() for row in each]):
        raise TerminalError(
            f"The source {tree.describe(named or '')} holds no scenes: no `rgb`, `pose` and `intrinsics` folders, no "
            "transforms.json, no COLMAP `sparse/0`, and no RealEstate10K camera file. "
            "Correct its `path`, or mount its disk."
        )
    warn_of_distortion(rows)
    used = {name for row in rows for name in row.files}
    skipped = tree.unused(used, media_only=bool(named))
    return Layout(" and ".join(name for name, each in found.items() if each), rows, skipped, settle=_as_scenes)


def _as_scenes(rows: Iterable[ListedRow]) -> Iterator[ListedRow]:
    """A view that a filter left out was never meant, so only the others count."""
    scenes = defaultdict(list)
    for row in rows:
        scenes[row.metadata["scene"]].append(row)
    for scene, views in scenes.items():
        if len(splits := sorted({str(row.split) for row in views})) > 1:
            raise TerminalError(
                f"{views[0].place}: the scene {scene} would have views in the splits {' and '.join(splits)}. "
                "Split by scene, as in `splits: {by: scene, validation: 0.02}`."
            )
        first_of: dict[str, ListedRow] = {}
        for row in views:
            if (first := first_of.setdefault(view := row.metadata["view"], row)) is not row:
                raise TerminalError(
                    f"{first.place} and {row.place} would both be the view {view} of the scene {scene}. "
                    "Rename one of their folders, or change the `fields` or `constants` that set `scene` or `view`."
                )
            row.metadata["scene_views"] = len(views)
            yield row
