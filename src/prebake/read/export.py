"""Writes one feature's tensors as `<folder>/<split>/shard_00000.pt` and so on, each a list of dictionaries."""

import io
import os
import re
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import pyarrow as pa
import torch

from prebake.console import log, progress
from prebake.errors import TerminalError
from prebake.options import suggest
from prebake.read.layout import ColumnLayout, Plain, layout_of
from prebake.read.parts import Parts
from prebake.read.pinned import Pinned
from prebake.read.rows import Rows, TensorRow, tensor_bytes
from prebake.store import atomic
from prebake.store.formats import Document
from prebake.store.release import RELEASE_FILE, FeatureRecord, Release
from prebake.store.roles import roles_of, with_role

RECORD_FILE = ".export.json"
RUN_BYTES = 4 << 20
RUN_ROWS = 4096


class Exported(Document):
    """Lies beside a split's shards. A later export replaces only what this lists."""

    recipe: str
    release: str
    feature: str
    split: str
    rows: int
    sizes: dict[str, int]  # by shard


def export(
    pinned: Pinned, folder: Path, split: str | None, feature_name: str | None, shard_bytes: float
) -> dict[str, Exported]:
    splits = pinned.open_each(split)
    schema = next(iter(splits.values())).schema()
    layout = layout_of(pinned.release, schema)
    feature = _choose_feature(pinned.release, schema, feature_name)
    tensors = _tensors_of(feature, layout)
    _check_writable(folder, list(splits))
    if left_out := [name for name in layout if name not in ("id", "file_name", *tensors)]:
        log.info("The shards hold only the tensors of %s, and leave out: %s.", feature.name, ", ".join(left_out))
    with atomic.locked(folder / ".export.lock"):
        stale = [] if split else _earlier_splits(folder, pinned.release, feature)
        targets = [folder / name for name in dict.fromkeys([*splits, *stale])]
        _check_replaceable(targets, pinned.release, feature)
        scratch = folder / ".export.tmp"
        shutil.rmtree(scratch, ignore_errors=True)  # a killed export leaves it
        try:
            with progress(f"Exporting {feature.name}", sum(parts.rows for parts in splits.values()), "rows") as advance:
                written = {
                    name: _write_split(parts, pinned.release, feature, scratch / "new" / name, shard_bytes, advance)
                    for name, parts in splits.items()
                }
            _check_replaceable(targets, pinned.release, feature)  # again, because writing can take hours
            _swap(targets, scratch)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    return written


def _choose_feature(release: Release, schema: pa.Schema, name: str | None) -> FeatureRecord:
    features = {feature.name: feature for feature in release.features}
    if name is not None:
        if name not in features:
            raise TerminalError(f"Release {release.id} has no feature {name!r}. {suggest(name, features)}")
        return features[name]
    likely = [each for each in release.features if with_role(roles_of(each, schema), "states")] or release.features
    if len(likely) > 1:
        raise TerminalError(f"Release {release.id} holds {', '.join(features)}. Choose one with --feature.")
    return likely[0]


def _tensors_of(feature: FeatureRecord, layout: ColumnLayout) -> list[str]:
    names = [name for name, entry in layout.items() if not isinstance(entry, Plain) and entry.feature == feature.name]
    if not names:
        raise TerminalError(f"The feature {feature.name} has no tensors to export. Choose another with --feature.")
    return names


def _check_writable(folder: Path, splits: list[str]) -> None:
    existing = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
    if not (existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)):
        raise TerminalError(f"Cannot export to {folder}: {existing} is not a writable folder. Choose another.")
    if (existing / RELEASE_FILE).exists():
        raise TerminalError(f"Cannot export to {folder}: {existing} is a release, which never changes. Choose another.")
    for split in splits:  # the release may be a stranger's
        if not re.fullmatch(r"\w[\w.-]*", split):
            raise TerminalError(f"The split {split!r} cannot be a folder's name. Export the others with --split.")


def _earlier_splits(folder: Path, release: Release, feature: FeatureRecord) -> list[str]:
    """A folder that someone renamed is theirs to keep."""
    records = {path.parent.name: Exported.read(path) for path in folder.glob(f"*/{RECORD_FILE}")}
    return [
        name
        for name, each in records.items()
        if (each.recipe, each.feature, each.split) == (release.recipe, feature.name, name)
    ]


def _check_replaceable(targets: list[Path], release: Release, feature: FeatureRecord) -> None:
    advice = "Move it away, or export to another folder."
    for target in filter(os.path.lexists, targets):
        if target.is_symlink() or not target.is_dir():
            raise TerminalError(f"{target} is not a folder that prebake exported. {advice}")
        record = Exported.read(target / RECORD_FILE) if (target / RECORD_FILE).exists() else None
        if record and (record.recipe, record.feature) != (release.recipe, feature.name):
            raise TerminalError(f"{target} holds {record.feature} of the recipe {record.recipe}. {advice}")
        for path in target.iterdir():
            if path.name != RECORD_FILE and not (record and record.sizes.get(path.name) == path.lstat().st_size):
                raise TerminalError(f"{path} is not as prebake exported it, and would be lost. {advice}")


def _swap(targets: list[Path], scratch: Path) -> None:
    """Whole folders change places, so old and new shards are never together."""
    atomic.make_folder(scratch / "old")
    for target in targets:
        if target.exists():
            target.rename(scratch / "old" / target.name)
        if (draft := scratch / "new" / target.name).exists():
            draft.rename(target)


def _write_split(
    parts: Parts,
    release: Release,
    feature: FeatureRecord,
    folder: Path,
    shard_bytes: float,
    advance: Callable[[float], None],
) -> Exported:
    sizes: dict[str, int] = {}
    shard: list[TensorRow] = []
    held = 0
    for number, item in enumerate(_items(parts, release, feature), 1):
        shard.append(item)
        held += tensor_bytes(item)
        if held >= shard_bytes or number == parts.rows:
            name = f"shard_{len(sizes):05d}.pt"
            sizes[name] = _save(shard, folder / name)
            shard, held = [], 0
        advance(1)
    record = Exported(
        recipe=release.recipe, release=release.id, feature=feature.name, split=folder.name, rows=parts.rows, sizes=sizes
    )
    record.write(folder / RECORD_FILE)
    return record


def _items(parts: Parts, release: Release, feature: FeatureRecord) -> Iterator[TensorRow]:
    whole = layout_of(release, parts.schema())
    tensors = _tensors_of(feature, whole)
    rows = Rows(parts, {name: entry for name, entry in whole.items() if name in ("id", "file_name", *tensors)})
    for run in parts.runs(RUN_BYTES, RUN_ROWS):
        for row in rows.of(run):
            file = re.split(r"[/\\]", str(row.get("file_name") or row["id"]))[-1]
            # Detached, so that the shards hold tensors with none of a reader's attributes.
            yield {name.removeprefix(feature.prefix): row[name].detach() for name in tensors} | {"file": file}


def _save(shard: list[TensorRow], path: Path) -> int:
    buffer = io.BytesIO()
    torch.save(shard, buffer)
    atomic.write_bytes(path, buffer.getbuffer())
    return buffer.tell()
