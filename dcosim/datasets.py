"""Corpora with planted clusters, of any size."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import partial

import numpy as np

from ._checks import check_count, check_number, seed_of
from ._corpus.corpus import Corpus
from ._ingest.pipeline import Treatment, build_dataset
from ._ingest.sources import BATCH_ENTRIES, MatrixRows, Source
from ._storage.csr import make_csr
from ._storage.state import fingerprint
from ._types import Array, Location
from .errors import InputError

__all__ = ["make_corpus"]

_OWN_SHARE = 0.3
#: The standard deviation of the logarithm of a row's length.
_LENGTH_SPREAD = 0.5


def _zipf(uniform: Array, count: Array | int) -> Array:
    """Ranks below `count`, whose probabilities fall as 1 / rank."""
    ranks = np.exp(uniform * np.log1p(count, dtype=np.float32)).astype(np.int64) - 1
    return np.minimum(ranks, count - 1)


@dataclass(frozen=True)
class _Planting:
    n_rows: int
    n_columns: int
    n_clusters: int
    mean_length: float

    def rows(self, seed: int, start: int, stop: int) -> Iterator[MatrixRows]:
        random, count = np.random.default_rng([seed, start]), stop - start
        labels = random.permutation(np.arange(start, stop) % self.n_clusters)
        centre = np.log(self.mean_length) - _LENGTH_SPREAD**2 / 2
        lengths = np.maximum(random.lognormal(centre, _LENGTH_SPREAD, count).round(), 1).astype(int)
        rows = np.arange(count).repeat(lengths)
        uniform = random.random(len(rows), np.float32)
        columns = _zipf(uniform, self.n_columns)
        own = np.flatnonzero(random.random(len(rows), np.float32) < _OWN_SHARE)
        clusters = labels[rows[own]]
        owned = -((clusters - self.n_columns) // self.n_clusters)
        columns[own] = clusters + self.n_clusters * _zipf(uniform[own], owned)
        cells, counts = np.unique(rows << 32 | columns, return_counts=True)
        indptr = np.searchsorted(cells, np.arange(count + 1) << 32)
        matrix = make_csr(counts.astype(np.float32), cells & 0xFFFFFFFF, indptr, self.n_columns)
        yield MatrixRows(matrix, labels=labels)


def make_corpus(
    n_rows: int,
    n_columns: int,
    n_clusters: int,
    store: Location | None = None,
    mean_length: float = 100,
    random_state: int | None = None,
    *,
    overwrite: bool = False,
) -> Corpus:
    """A corpus of counts whose `labels` are planted clusters, written block by block.

    Rows have `mean_length` tokens on average, with log-normal lengths. Column j belongs to
    cluster j % n_clusters. 30% of a row's tokens come from its own cluster's columns and the
    rest from all columns, both with Zipf frequencies.
    """
    for name, count in (("n_rows", n_rows), ("n_columns", n_columns), ("n_clusters", n_clusters)):
        check_count(name, count)
    check_number("mean_length", mean_length, zero=False)
    if n_clusters > min(n_rows, n_columns):
        raise InputError(f"n_clusters={n_clusters} is more than n_rows or n_columns. Lower it.")
    planting = _Planting(int(n_rows), int(n_columns), int(n_clusters), float(mean_length))
    seed, step = seed_of(random_state), max(1, int(BATCH_ENTRIES // max(mean_length, 1)))
    parts = [
        partial(planting.rows, seed, at, min(at + step, n_rows)) for at in range(0, n_rows, step)
    ]
    size = int(8 * n_rows * min(mean_length + 1, n_columns))
    identify = partial(fingerprint, None if random_state is None else seed)
    source = Source("rows", "the planted corpus", parts, size, identify, shape=(n_rows, n_columns))
    return Corpus(build_dataset(source, Treatment(), store, asdict(planting), overwrite))
