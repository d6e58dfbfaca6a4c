"""What a stack keeps between starts: its secrets, and the settings that it was last given."""

import base64
import os
import secrets
from collections.abc import Mapping
from pathlib import Path

from dotenv import dotenv_values

from prebake.errors import TerminalError
from prebake.store import atomic

REMEMBERED = (
    "PREBAKE_RECIPES",
    "PREBAKE_WORKSPACE",
    "PREBAKE_ALLOWED_ROOTS",
    "PREBAKE_GPUS",
    "PREBAKE_TUNING",
    "PREBAKE_PORT",
    "PREBAKE_SHARE",
    "PREBAKE_REDIS_PORT",
    "PREBAKE_NOTIFIER",
    "PREBAKE_DOCKER_NETWORK",
    "PREBAKE_POSTGRES_IMAGE",
    "PREBAKE_REDIS_IMAGE",
)
_PASSWORDS = ("ADMIN_PASSWORD", "POSTGRES_PASSWORD", "REDIS_PASSWORD")


def recall(file: Path) -> dict[str, str]:
    """The saved values under those of this shell. An empty value takes a setting back to its default."""
    saved = read_variables(file) if file.exists() else {}
    given = {name: os.environ[name] for name in REMEMBERED if name in os.environ}
    # Postgres keeps its first password, so new secrets come with a new project name, and so with new volumes.
    first_use = {"COMPOSE_PROJECT_NAME": f"prebake-{secrets.token_hex(2)}"}
    return {name: value for name, value in (first_use | saved | given).items() if value}


def new_secrets() -> dict[str, str]:
    return {
        **{f"STACK_{name}": secrets.token_hex(16) for name in _PASSWORDS},
        **{f"STACK_{name}": secrets.token_hex(32) for name in ("API_KEY", "JWT_SECRET")},
        "STACK_FERNET_KEY": base64.urlsafe_b64encode(secrets.token_bytes(32)).decode(),
    }


def read_variables(file: Path) -> dict[str, str]:
    try:
        with file.open(encoding="utf-8-sig") as stream:
            return {name: value or "" for name, value in dotenv_values(stream=stream, interpolate=False).items()}
    except (OSError, UnicodeError) as error:
        raise TerminalError(f"Cannot read {file}: {error}. Give a file that `make up` wrote.") from None


def write_variables(file: Path, values: Mapping[str, str]) -> None:
    """For the owner's eyes only. Compose takes what is in single quotes as it stands."""
    quoted = {name: value.replace("'", r"\'") for name, value in sorted(values.items())}
    with atomic.writing(file) as draft:
        draft.touch(0o600)
        draft.write_text("".join(f"{name}='{value}'\n" for name, value in quoted.items()))
