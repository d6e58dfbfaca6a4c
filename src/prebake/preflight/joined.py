"""Finds the audio that was joined end to end, of which earlier versions computed only the first part."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from prebake.console import as_lines
from prebake.errors import Reject
from prebake.guesses import as_typed
from prebake.media.sound.joins import part_starts
from prebake.plan.manifest import build_manifest
from prebake.plan.spans import file_ids
from prebake.recipe import load_recipe
from prebake.sources.location import Location
from prebake.sources.payload_reader import PayloadReader
from prebake.store.workspace import Workspace


def joined_audio(recipe_file: Path, workspace_folder: Path) -> str:
    """What to add to each source that has some. It reads every file."""
    recipe, reader, lines = load_recipe(recipe_file), PayloadReader(), []
    for source in recipe.sources:
        is_joined: dict[str, bool] = {}
        for samples in build_manifest([source], Workspace.open(workspace_folder), None, recipe.media).samples():
            for name, sample in zip(file_ids(samples).to_pylist(), samples.to_pylist(), strict=True):
                if sample["digest"] and name not in is_joined:
                    whole = replace(Location.loads(sample["location"]), span=None)
                    with suppress(Reject), reader.read(whole, sample["file_digest"] or sample["digest"]).open() as file:
                        is_joined[name] = len(part_starts(file)) > 1
        if keys := [name.removeprefix(f"{source.label}/") for name, found in is_joined.items() if found]:
            setting = as_typed({"recompute": list(dict.fromkeys([*source.recompute, *keys]))})
            lines.append(f"To compute its joined files again, give the source {source.label} `{setting}`.")
    return as_lines(*lines) or "No audio is joined from several files."
