"""Scratch data that one task leaves for another. No finished store holds any of it."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from .._types import Array, Sparse
from .csr import make_csr
from .folders import Folder


def _serialise(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def write_tables(folder: Folder, name: str, tables: Sequence[pa.Table]) -> Array:
    """Write tables to one file, and return the offsets by which each can be read alone."""
    return folder.write(name, *map(_serialise, tables))


def read_table(folder: Folder, name: str, start: int = 0, stop: int | None = None) -> pa.Table:
    return pa.ipc.open_stream(pa.py_buffer(folder.read(name, start, stop))).read_all()


def write_block(folder: Folder, name: str, block: Sparse) -> None:
    """Write a float32 block as 32-bit words: its shape, then its arrays."""
    arrays = (np.array(block.shape, np.int32), block.indptr, block.indices, block.data)
    folder.write(name, np.concatenate([array.view(np.int32) for array in arrays]))


def read_block(folder: Folder, name: str) -> Sparse:
    words = folder.read(name).view(np.int32)
    (height, width), body = words[:2].tolist(), words[2:]
    indptr, indices, data = np.split(body, [height + 1, height + 1 + body[height]])
    return make_csr(data.view(np.float32), indices, indptr, width)
