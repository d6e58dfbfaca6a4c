"""A short cut to a large row's float16 numbers.

Parquet stores two levels of nesting beside every number, and pyarrow walks through them all. But a row that has its
row group to itself is one page for each column, and a plain, uncompressed page ends in the numbers as they lie in
memory. Whatever is not exactly that, a bad checksum included, is left to pyarrow.
"""

import re
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

# A PageHeader in Thrift's compact protocol, where 0x15 starts the next integer field and 0x4c a DataPageHeaderV2.
_HEADER = re.compile(
    rb"""
    \x15\x06                           # a data page, version 2
    \x15(?P<size>INT) \x15(?P=size)    # the same before and after compression
    \x15(?P<checksum>INT)
    \x4c \x15(?P<count>INT)
    \x15\x00 \x15\x02 \x15\x00         # no nulls or empty lists, one row, plain encoding
    """.replace(b"INT", rb"[\x80-\xff]{0,4}[\x00-\x7f]"),
    re.VERBOSE,
)


def read_halves(file: pa.OSFile, chunk: pq.ColumnChunkMetaData) -> NDArray[np.float16] | None:
    """All the numbers in a float16 column's chunk, flat; None if it takes pyarrow to read them."""
    start, length, count = chunk.data_page_offset, chunk.total_compressed_size, chunk.num_values
    if chunk.compression != "UNCOMPRESSED" or not 0 < start < start + length <= file.size():
        return None
    data = file.read_at(length, start)
    header = _HEADER.match(data)
    if not header or _integer(header["count"]) != count or not 2 * count < _integer(header["size"]) < len(data):
        return None
    page = memoryview(data)[-_integer(header["size"]) :]
    if zlib.crc32(page) != _integer(header["checksum"]) % (1 << 32):
        return None
    return np.frombuffer(page[-2 * count :], "<f2").copy()


def _integer(varint: bytes) -> int:
    zigzag = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(varint))
    return (zigzag >> 1) ^ -(zigzag & 1)
