"""The training side: a release as a torch dataset. The names in `__all__` are prebake's public Python surface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from prebake.errors import TerminalError, TransientError
from prebake.read.needs import require_torch

if TYPE_CHECKING:
    from prebake.read.batches import BucketSampler, collate
    from prebake.read.dataset import ReleaseDataset
    from prebake.read.stream import ReleaseStream

__all__ = ["BucketSampler", "ReleaseDataset", "ReleaseStream", "TerminalError", "TransientError", "collate"]

_MODULES = {"BucketSampler": "batches", "collate": "batches", "ReleaseDataset": "dataset", "ReleaseStream": "stream"}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `prebake show` can use this package without torch."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    require_torch(f"{__name__}.{name}", ModuleNotFoundError)
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
