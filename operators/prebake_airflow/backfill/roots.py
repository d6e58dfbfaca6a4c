"""The folders that a form may name: those under `$PREBAKE_ALLOWED_ROOTS`."""

import os
from pathlib import Path

from prebake.errors import TerminalError

VARIABLE = "PREBAKE_ALLOWED_ROOTS"


def allowed_folder(text: str) -> Path:
    """With its links resolved, so that what is mounted is what was checked."""
    path, roots = Path(os.path.realpath(text)), _roots()
    if "\\" in str(path):  # a recipe reads it as a slash
        raise TerminalError(f"{text} has a backslash in its path. Write `/` between folders.")
    if not any(map(path.is_relative_to, roots)):
        allowed = f"Use a folder under {' or '.join(map(str, roots))}" if roots else "Use a Hub id"
        raise TerminalError(f"{text} is outside the allowed roots. {allowed}, or have it added to ${VARIABLE}.")
    return path


def folder_meant(text: str) -> Path | None:
    """By a relative path that starts with a root's own name."""
    first, *rest = Path(text).parts or [""]
    return next((root.joinpath(*rest) for root in named_roots() if root.name == first), None)


def which_folders() -> str:
    if roots := named_roots():
        return f"A folder starts with /, and lies under {' or '.join(map(str, roots))}."
    return f"No folder is allowed until ${VARIABLE} is set."


def check_links(folder: Path) -> None:
    """A source follows links, and a container is given what they lead to."""
    roots, waiting, seen = _roots(), [folder], {folder}
    while waiting:
        for parent, folders, files in os.walk(waiting.pop()):
            for link in filter(os.path.islink, (os.path.join(parent, name) for name in (*folders, *files))):
                target = Path(os.path.realpath(link))
                if not any(map(target.is_relative_to, roots)):
                    raise TerminalError(
                        f"{link} is a link that leads outside the allowed roots. "
                        f"Replace it with a copy, or have its target added to ${VARIABLE}."
                    )
                if target not in seen and not target.is_relative_to(folder) and target.is_dir():
                    seen.add(target)
                    waiting.append(target)


def named_roots() -> list[Path]:
    named = map(os.path.expanduser, os.environ.get(VARIABLE, "").split(os.pathsep))
    return [Path(root) for root in named if os.path.isabs(root)]


def _roots() -> list[Path]:
    return [Path(os.path.realpath(root)) for root in named_roots()]
