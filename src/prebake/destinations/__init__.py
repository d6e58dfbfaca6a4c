"""Where releases go."""

from typing import Any

from pydantic import ValidationInfo

from prebake.destinations.base import Destination
from prebake.destinations.folder import FolderDestination

__all__ = ["Destination", "parse_destination"]


def parse_destination(entry: Any, info: ValidationInfo) -> Destination:
    return FolderDestination.model_validate(entry, context=info.context)
