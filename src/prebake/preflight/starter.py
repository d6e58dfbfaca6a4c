"""`prebake init`: a first recipe for a folder, a file or a Hub dataset."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path

from prebake.errors import TerminalError
from prebake.features.codec_tokens import NANO_CODEC
from prebake.hub import dataset_id
from prebake.media.kinds import AUDIO, SCENES, VISUAL, Medium
from prebake.plan.manifest import build_manifest
from prebake.preflight.survey import probe
from prebake.recipe import parse_recipe
from prebake.sources import Source
from prebake.store import atomic
from prebake.store.workspace import Workspace, workspace_for

DEFAULT_MODEL = "kyutai/mimi"  # it needs no NeMo
TRIED_SAMPLES = 5

_TEMPLATE = """\
name: {name}
# schedule: "0 2 * * *"  # in Airflow, every night
sources:
  - {kind}: {source}
features:
{feature}
publish:
  - path: {out}
  # - hub: you/{name}  # private, unless you add `private: false`
"""
_FRAMING = """
    resolution: 480  # or 256, 720, 1080, auto, original
    max_frames: 121"""


def write_starter(source: str, output: Path | None, model: str | None) -> Path:
    kind, target = _recognise(source)
    if re.search(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", target):
        raise TerminalError(f"{target!r} has a character that a recipe cannot hold. Rename it.")
    name = _name_for(Path(target))
    path = output or Path(f"{name}.yaml")
    _refuse_existing(path)
    folder = Path(os.path.abspath(path.parent))
    entry = {kind: _from(folder, target) if kind == "path" else target}
    model = _from(folder, model, explicit=True) if model and os.path.exists(model) else model
    recipe = parse_recipe({"name": name, "sources": [entry], "features": [{"kind": "codec_tokens"}]}, path)
    media, trouble = _try_source(recipe.sources, Workspace.open(workspace_for(path)))
    text = _TEMPLATE.format(
        name=_scalar(name),
        kind=kind,
        source=_scalar(entry[kind]),
        feature=_feature(media, model),
        out=_scalar(_beside(folder, name, target if kind == "path" else None)),
    )
    if trouble and not _ASKS_FOR_A_KEY.search(str(trouble)):
        raise trouble
    _create(path, text)
    if trouble:
        raise TerminalError(f"Wrote {path}, which needs one choice from you. {trouble}")
    return path


def _try_source(sources: list[Source], workspace: Workspace) -> tuple[Medium, TerminalError | None]:
    """Audio, unless the source has none that decodes and does have scenes or pictures, or names videos in a table."""
    trouble = None
    try:
        samples = build_manifest(sources, workspace, TRIED_SAMPLES, AUDIO).whole().samples
        if probe(samples, AUDIO).forms and not all(map(VISUAL.holds, samples["id"].to_pylist())):
            return AUDIO, None
    except TerminalError as error:
        trouble = error
    with suppress(TerminalError):
        reasons = build_manifest(sources, workspace, TRIED_SAMPLES, SCENES).whole().samples["reason"].to_pylist()
        if {None, "missing_file"} & set(reasons):  # any other JSON is taken for a broken capture
            return SCENES, None
    try:
        if probe(build_manifest(sources, workspace, TRIED_SAMPLES, VISUAL).whole().samples, VISUAL).forms:
            return (AUDIO, trouble) if trouble and "could be" in str(trouble) else (VISUAL, None)
    except TerminalError as error:
        if trouble and "holds no audio" in str(trouble) and "holds no" not in str(error):
            return VISUAL, error
    return AUDIO, trouble


def _feature(media: Medium, model: str | None) -> str:
    if media.in_scenes:
        return "  - kind: multiview\n    width: 1280\n    height: 704" + (
            f"\n    model: {_scalar(model)}" if model else ""
        )
    if media.is_sound:
        return (
            f"  - kind: codec_tokens\n    model: {_scalar(model) if model else f'{DEFAULT_MODEL}  # or {NANO_CODEC}'}"
        )
    return (f"  - kind: latents\n    model: {_scalar(model)}" if model else "  - kind: frames  # or latents") + _FRAMING


# A source that is there, but ambiguous, is mended in the recipe, so the user needs the file.
_ASKS_FOR_A_KEY = re.compile(r"`(columns|config|split|root):")


def _recognise(source: str) -> tuple[str, str]:
    if source.strip() and os.path.exists(path := os.path.expanduser(source)):
        return "path", os.path.abspath(path)
    try:
        return "hub", dataset_id(source)
    except ValueError:
        raise TerminalError(
            f"{source!r} is neither a folder or file here, nor a Hub dataset's owner/name. Check its spelling."
        ) from None


def _name_for(target: Path) -> str:
    words = target.stem if target.is_absolute() and target.is_file() else target.name
    return re.sub(r"\W+", "-", words).strip("-").lower()[:60] or "dataset"


def _from(folder: Path, path: str, explicit: bool = False) -> str:
    """Relative if it is under the recipe's folder, so that the two can move together."""
    if not (absolute := Path(os.path.abspath(path))).is_relative_to(folder):
        return str(absolute)
    relative = str(absolute.relative_to(folder))
    return f"./{relative}" if explicit or relative.startswith("~") else relative


def _beside(folder: Path, name: str, source: str | None) -> str:
    """A destination inside the source would be read as part of it."""
    inside = source and (folder / "out").is_relative_to(source)
    return f"{source}-baked" if inside else f"out/{name}"


def _scalar(text: str) -> str:
    plain = re.fullmatch(r"[A-Za-z/.][\w./-]*", text) and not re.fullmatch(r"(?i)true|false|null|\.\d+", text)
    return text if plain else json.dumps(text, ensure_ascii=False)


def _refuse_existing(path: Path) -> None:
    if os.path.lexists(path):
        raise TerminalError(f"{path} exists, and init never overwrites a file. Name another with --output.")


def _create(path: Path, text: str) -> None:
    _refuse_existing(path)  # again, because reading a source takes a while
    atomic.write_bytes(path, text.encode())
