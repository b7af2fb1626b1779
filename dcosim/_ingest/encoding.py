"""The stage that gives each text its vector. Copies of a text are encoded once."""

import hashlib
from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa

from .._matrix.matrix import BlockMatrix
from .._runtime.stage import run_stage
from .._storage.arrays import ChunkedArray
from .._storage.folders import Folder
from .._storage.state import fingerprint
from .._text.encoders import ENCODING_MEMORY, SAME_VECTORS, Encoder
from .._text.tokens import Tokenizer
from .._types import Array
from ..errors import InputError
from .dataset import Dataset
from .sources import BATCH_CHARACTERS
from .texts import KeptTexts, readable

ENCODING_TASK_MEMORY = ENCODING_MEMORY + 6 * BATCH_CHARACTERS
#: A task's texts: few in a small corpus, to keep every core busy, and more in a large one.
_FEWEST_TEXTS, _MOST_TEXTS, _ENOUGH_TASKS = 128, 2048, 256
_DIGEST_BYTES = 12
_CHECKED_TEXTS = 8

_Reader = Callable[[], pa.Array]


def _digests(read: _Reader, tokenizer: Tokenizer) -> Array:
    texts = readable(read(), tokenizer).cast(pa.large_binary()).to_pylist()
    digests = (hashlib.blake2b(text, digest_size=_DIGEST_BYTES).digest() for text in texts)
    return np.frombuffer(b"".join(digests), f"S{_DIGEST_BYTES}")


def _texts_of(readers: list[_Reader], tokenizer: Tokenizer) -> list[str]:
    return [text for read in readers for text in readable(read(), tokenizer).to_pylist()]


def _encode_chunk(
    readers: list[_Reader],
    tokenizer: Tokenizer,
    encoder: Encoder,
    folder: Folder,
    step: int,
    n: int,
) -> int:
    """Write chunk `n` of the vectors, unless an earlier try did, and return their width."""
    if folder.exists(name := f"c.{n}.0"):
        return len(folder.read(name)) // (4 * step)
    vectors = encoder.encode(_texts_of(readers, tokenizer))
    shape = (step, vectors.shape[1])
    ChunkedArray(folder, shape, shape, "float32").write_chunk((n, 0), vectors)
    return shape[1]


def encode_texts(
    texts: KeptTexts, tokenizer: Tokenizer, encoder: Encoder, folder: Folder
) -> BlockMatrix:
    """Return the vectors of all the parts' texts, which lie in `folder`.

    A second call with the same texts and folder encodes only what the first did not finish.
    """
    tasks = [partial(_digests, read, tokenizer) for read in texts.in_use()[0]]
    digests = np.concatenate(run_stage(None, tasks, ENCODING_TASK_MEMORY))
    _, firsts, copies = np.unique(digests, return_index=True, return_inverse=True)
    distinct, identity = np.sort(firsts), fingerprint(digests)
    step = int(np.clip(len(distinct) // _ENOUGH_TASKS, _FEWEST_TEXTS, _MOST_TEXTS))
    step, folder = min(step, len(distinct)), folder / identity
    chunks = [
        partial(_encode_chunk, texts.readers(distinct[at : at + step]), tokenizer, encoder)
        for at in range(0, len(distinct), step)
    ]
    jobs = [partial(chunk, folder, step, number) for number, chunk in enumerate(chunks)]
    widths = run_stage("Encoding", jobs, ENCODING_TASK_MEMORY)
    if min(widths) != max(widths):
        folder.remove()
        raise InputError(
            f"The encoder {encoder.name} gave vectors of {min(widths):,} numbers and of "
            f"{max(widths):,}. They must all have one length."
        )
    array = ChunkedArray.create(folder, (len(distinct), widths[0]), "float32", (step, widths[0]))
    vectors = BlockMatrix.of_vectors(array, identity)
    if len(distinct) == len(digests):
        return vectors
    return vectors.take(np.searchsorted(distinct, firsts)[copies])


def gives_vectors_of(encoder: Encoder, data: Dataset) -> bool:
    """Return whether the encoder gives a few of a corpus's texts the vectors they have."""
    tokenizer = data.recipe.tokenizer if data.recipe else None
    if data.texts is None or data.vectors is None or tokenizer is None:
        return False
    rows = np.unique(np.linspace(0, data.shape[0] - 1, _CHECKED_TEXTS).astype(np.int64))
    readers, places = data.texts.take(rows).in_use()
    found = encoder.encode(_texts_of(readers, tokenizer))
    found = found if places is None else found[places]
    held = data.vectors.fetched(rows).to_scipy().toarray()
    return found.shape == held.shape and np.linalg.norm(found - held, axis=1).max() <= SAME_VECTORS
