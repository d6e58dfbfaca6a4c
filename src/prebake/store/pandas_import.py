"""pyarrow imports pandas, if that is installed, on making its first array. It is a third of a stage's start-up."""

import sys
from contextlib import suppress

import pyarrow as pa


class _Refusal:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def put_off_pandas() -> None:
    """pyarrow looks for pandas once, and again only where it cannot do without. So let its one look find nothing."""
    sys.meta_path.insert(0, refusal := _Refusal())
    try:
        pa.array([])
    finally:
        sys.meta_path.remove(refusal)


def bring_pandas_if_needed(schema: pa.Schema) -> None:
    """Only pandas has Python values for nanoseconds."""
    if any("[ns" in str(kind) for kind in schema.types):
        with suppress(ImportError):
            pa.table({}).to_pandas()
