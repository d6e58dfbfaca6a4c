"""Lyra's folders: `<view>/rgb/<scene>.mp4`, with poses, intrinsics, depth and latents in the folders beside it."""

import posixpath
import re
from collections import defaultdict

from prebake.console import log
from prebake.errors import Reject, TerminalError
from prebake.media.kinds import suffix_of
from prebake.media.video import VIDEO_SUFFIXES
from prebake.sources.rows import ListedRow
from prebake.sources.tree import Tree
from prebake.text import printable

MAX_VIEWS = 1024  # every scene is owed every view, so numbered scenes that pass for views cost their square
_SUFFIXES = {"rgb": ".mp4", "pose": ".npz", "intrinsics": ".npz", "depth": ".zip", "latent": ".pkl"}
_OPTIONAL = ("depth", "latent")
# A lone camera needs no numbered folder.
_FILE = re.compile(rf"(?P<group>(?:.+?/)??)(?P<view>[0-9]+/|)(?P<role>{'|'.join(_SUFFIXES)})/(?P<scene>[^/]+)\.\w+")

ViewFiles = dict[str, dict[tuple[str, str], str]]  # by view's folder, then by role and scene


def lyra_rows(tree: Tree) -> list[ListedRow]:
    groups: dict[str, ViewFiles] = defaultdict(lambda: defaultdict(dict))
    for name in tree.names:
        file, suffix = _FILE.fullmatch(name), suffix_of(name)
        if file and (suffix in VIDEO_SUFFIXES if file["role"] == "rgb" else suffix == _SUFFIXES[file["role"]]):
            groups[file["group"]][file["view"]].setdefault((file["role"], file["scene"]), name)
    rows = {group: own for group, views in groups.items() if (own := _rows(tree, group, views))}
    _warn_of_missing_views(tree, {group: {int(row.metadata["view"]) for row in own} for group, own in rows.items()})
    return [row for own in rows.values() for row in own]


def _warn_of_missing_views(tree: Tree, numbers: dict[str, set[int]]) -> None:
    """A number that is passed over, or that the folders beside this one have."""
    beside: dict[str, set[int]] = defaultdict(set)
    for group, own in numbers.items():
        beside[posixpath.dirname(group.rstrip("/"))] |= own | set(range(min(own), min(max(own), min(own) + MAX_VIEWS)))
    missing = [
        f"{group}{number}"
        for group, own in numbers.items()
        for number in sorted(beside[posixpath.dirname(group.rstrip("/"))] - own)[:3]
    ]
    if missing:
        folders = ", ".join(map(tree.describe, missing[:3]))
        log.warning("There is no view folder %s, so the scenes beside it have fewer views than they might.", folders)


def _rows(tree: Tree, group: str, views: ViewFiles) -> list[ListedRow]:
    """Every scene is owed every view, so a view whose files are all gone is still a sample."""
    if not any(role in ("pose", "intrinsics") for files in views.values() for role, _ in files):
        return []
    views = views | {view: {} for view in _emptied(tree, group, views)}
    if len(views) > MAX_VIEWS:
        raise TerminalError(
            f"{tree.describe(group)} has over {MAX_VIEWS:,} numbered folders, the limit for the views of a scene. "
            "If they are scenes, give each a name that is not a number."
        )
    roles = {
        view: [role for role in _SUFFIXES if role not in _OPTIONAL or tree.has_folder(f"{group}{view}{role}")]
        for view in sorted(views, key=_number)
    }
    rows = []
    for scene in sorted({scene for files in views.values() for _, scene in files}):
        for view, owed in roles.items():
            files = views[view]
            names = {role: files.get((role, scene), f"{group}{view}{role}/{scene}{_SUFFIXES[role]}") for role in owed}
            missing = [printable(names[role]) for role in owed if (role, scene) not in files]
            video = names.pop("rgb")
            metadata = {"scene": printable(posixpath.join(group, scene)), "view": str(_number(view))}
            reject = Reject("missing_file", f"the view lacks {' and '.join(missing)}") if missing else None
            split = tree.split_names.of_file(video)
            rows.append(ListedRow(tree.describe(video), video, metadata, reject, split=split, companions=names))
    return rows


def _emptied(tree: Tree, group: str, views: ViewFiles) -> set[str]:
    """A tree lists only files, so views whose folders hold none are sought beside those that are known."""
    known, waiting = set(views), list(filter(None, views))
    while waiting:
        number, digits = _number(view := waiting.pop()), len(view) - 1
        beside = {f"{each:0{width}d}/" for each in (number - 1, number + 1) for width in (1, digits)}
        waiting += (found := [each for each in beside - known if tree.has_folder(f"{group}{each}rgb")])
        known.update(found)
    return known - set(views)


def _number(view: str) -> int:
    return int(view.rstrip("/") or 0)
