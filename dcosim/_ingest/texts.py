"""The whole texts of a corpus, kept so that any model can count its own terms in them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._runtime.stage import run_stage
from .._storage.arrays import ChunkedArray
from .._storage.csr import offsets_of
from .._storage.folders import Folder
from .._storage.state import stored
from .._text.tokens import Tokenizer
from .._types import Array
from .sources import BATCH_CHARACTERS


def are_tokens(texts: Any) -> bool:
    """Return whether these are Arrow lists of ready tokens, rather than strings."""
    return isinstance(texts, pa.Array | pa.ChunkedArray) and pa.types.is_nested(texts.type)


def joined(texts: pa.Array) -> pa.Array:
    """Return the texts as strings, with spaces between ready tokens."""
    if not are_tokens(texts):
        return texts
    return pc.binary_join(texts, pa.scalar(" ", pa.large_string())).fill_null("")


def readable(texts: pa.Array, tokenizer: Tokenizer) -> pa.Array:
    """Return the texts as people and encoders see them: as strings, less what is stripped."""
    return joined(tokenizer.stripped(texts))


def write_texts(folder: Folder, texts: pa.Array) -> ChunkedArray:
    """Write texts as the bytes of an Arrow stream, which needs no Python string for each."""
    sink, table = pa.BufferOutputStream(), pa.table({"text": texts})
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    content = np.frombuffer(sink.getvalue(), np.uint8)
    return ChunkedArray.of(folder, content, chunks=content.shape)


def read_texts(part: ChunkedArray, rows: Array | None = None) -> pa.Array:
    texts = pa.ipc.open_stream(pa.py_buffer(part.read_chunk((0,)))).read_next_batch()["text"]
    return texts if rows is None else texts.take(rows)


def _copy_part(read: Callable[[], pa.Array], folder: Folder) -> tuple[ChunkedArray, int]:
    texts = read()
    return write_texts(folder, texts), len(texts)


@stored("texts")
@dataclass(frozen=True, eq=False)
class KeptTexts:
    parts: list[ChunkedArray]
    #: The number of texts in each part.
    sizes: list[int]
    #: Each row's number among the texts of the parts; None if they are the rows, in order.
    chosen: Array | None = None

    @property
    def n_bytes(self) -> int:
        return sum(map(len, self.parts))

    def take(self, chosen: Array) -> Self:
        return replace(self, chosen=chosen if self.chosen is None else self.chosen[chosen])

    def readers(self, rising: Array) -> list[Callable[[], pa.Array]]:
        """Return a function for each part that holds some of these texts, to read them."""
        offsets = offsets_of(self.sizes)
        cuts = pairwise(np.searchsorted(rising, offsets).tolist())
        return [
            partial(read_texts, part, None if high - low == size else rising[low:high] - offset)
            for part, size, offset, (low, high) in zip(
                self.parts, self.sizes, offsets, cuts, strict=False
            )
            if high > low
        ]

    def in_use(self) -> tuple[list[Callable[[], pa.Array]], Array | None]:
        """Return readers of the texts that rows use, each once, and each row's place among them.

        The places are None if the texts come in the order of the rows.
        """
        if self.chosen is None:
            return [partial(read_texts, part) for part in self.parts], None
        rising, places = np.unique(self.chosen, return_inverse=True)
        return self.readers(rising), None if np.array_equal(rising, self.chosen) else places

    def copied_to(self, folder: Folder) -> "KeptTexts":
        readers, places = self.in_use()
        tasks = [partial(_copy_part, read, folder / n) for n, read in enumerate(readers)]
        parts, sizes = zip(*run_stage(None, tasks, 8 * BATCH_CHARACTERS), strict=True)
        return KeptTexts(list(parts), list(sizes), places)
