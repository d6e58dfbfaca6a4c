"""Columns of encoded media, in the form that `datasets` knows."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

FILE = pa.struct({"bytes": pa.binary(), "path": pa.string()})
IMAGES = pa.list_(FILE)


def images_cell(images: list[bytes]) -> pa.Array:
    """One row of `IMAGES`. Empties `images` as it goes, so that a large row is never held twice."""
    offsets = np.cumsum([0, *map(len, images)], dtype=np.int32)
    data = np.empty(offsets[-1], np.uint8)
    for start in offsets[-2::-1]:
        image = images.pop()
        data[start : start + len(image)] = np.frombuffer(image, np.uint8)
    column = pa.Array.from_buffers(pa.binary(), len(offsets) - 1, [None, pa.py_buffer(offsets), pa.py_buffer(data)])
    files = pa.StructArray.from_arrays([column, pa.nulls(len(column), pa.string())], fields=list(FILE))
    return pa.ListArray.from_arrays([0, len(files)], files)


def marked(table: pa.Table, types: Mapping[str, str]) -> pa.Table:
    """Tell `datasets` which columns hold Audio, Image or Video, alone or in lists."""
    features: dict[str, Any] = {
        name: [{"_type": kind}] if pa.types.is_list(table[name].type) else {"_type": kind}
        for name, kind in types.items()
    }
    mark = {"huggingface": json.dumps({"info": {"features": features}})}
    return table.replace_schema_metadata(mark) if features else table
