"""What reading needs beyond the base install."""

from importlib.util import find_spec


def require_torch(what: str, error: type[Exception]) -> None:
    if not find_spec("torch"):
        raise error(f'{what} needs torch, which is not installed. In prebake\'s folder, run: pip install ".[read]"')
