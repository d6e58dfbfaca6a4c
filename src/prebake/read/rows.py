"""Rows as training code gets them."""

from typing import Any

import pyarrow as pa
import torch

from prebake.read.layout import Frames, Layout

Row = dict[str, Any]


def make_row(layout: Layout, table: pa.Table, row: int) -> Row:
    return {
        name: torch.from_numpy(entry.value(table, row)) if isinstance(entry, Frames) else entry.value(table, row)
        for name, entry in layout.items()
    }
