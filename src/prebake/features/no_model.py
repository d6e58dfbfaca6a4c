"""For a kind that has no weights to choose, and must not download a `model:` that it would ignore."""

from typing import Annotated, Any

from pydantic import BeforeValidator


def _refuse(value: Any) -> None:
    raise ValueError("this kind has no model to choose. Remove the key.")


NoModel = Annotated[None, BeforeValidator(_refuse)]
