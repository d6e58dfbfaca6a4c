"""Where samples come from."""

from typing import Any

from pydantic import ValidationInfo

from prebake.sources.base import Source
from prebake.sources.folder import FolderSource

__all__ = ["Source", "parse_source"]


def parse_source(entry: Any, info: ValidationInfo) -> Source:
    return FolderSource.model_validate(entry, context=info.context)
