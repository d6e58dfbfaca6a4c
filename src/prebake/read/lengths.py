"""Each row's count of frames, found without reading its tensors."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from prebake.read.layout import Frames
from prebake.read.parts import Parts


def read_lengths(parts: Parts, tensor: Frames) -> NDArray[np.int32]:
    lengths = np.empty(parts.rows, np.int32)
    for number, (start, stop) in enumerate(pairwise(parts.starts)):
        if column := tensor.length_column:
            lengths[start:stop] = parts.read(range(start, stop), [column])[column].to_numpy()
        else:
            lengths[start:stop] = list(_from_footer(parts, number, tensor))
    return lengths


def _from_footer(parts: Parts, number: int, tensor: Frames) -> Iterator[int]:
    """A footer counts the numbers in each row group, and a large row has a group to itself."""
    footer, first, column = parts.footer(number), parts.starts[number], tensor.columns[0]
    for group, (start, stop) in enumerate(pairwise(footer.starts)):
        numbers = footer.metadata.row_group(group).column(footer.leaves[column]).num_values
        if stop - start == 1 and numbers > 1:  # an empty list also counts as one
            yield numbers // tensor.frame_size
        else:
            table = parts.read(range(first + start, first + stop), [column])
            yield from pc.list_value_length(table[column]).to_pylist()
