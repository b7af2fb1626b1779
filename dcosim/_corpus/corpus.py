"""`Corpus`: the public value that holds a matrix and its names."""

import io
import pickle
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any

import cloudpickle
import numpy as np
import pandas as pd

from .._checks import check_choice, check_count
from .._display.notebook import corpus_html
from .._ingest.dataset import Dataset
from .._ingest.names import find_names
from .._matrix.selection import RULES, choose_columns
from .._matrix.steps import WEIGHTINGS, ColumnMap, Weighting
from .._retrieval.copies import Copies
from .._retrieval.search import CorpusSearch
from .._retrieval.text_table import TextTable, names_at
from .._runtime.plan import check_result_fits
from .._runtime.run import scratch_folder
from .._storage.folders import Folder, folders_in
from .._types import Array, Sparse
from ..errors import InputError

if TYPE_CHECKING:
    import dask.array


class _Packer(cloudpickle.Pickler):
    """Pickles a value and gathers the files that it has in scratch, which goes with its process."""

    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.files: dict[str, Array] = {}
        self._size = 0

    def persistent_id(self, value: Any) -> str | None:
        if not isinstance(value, Folder) or value.owner is None:
            return None
        # By its whole path, so that folders that lie in one another share their files.
        place = "/".join(re.findall(r"[\w.-]+", value.path))
        for name in value.files():
            if (path := f"{place}/{name}") not in self.files:
                self.files[path] = value.get(name)
                self._size += len(self.files[path])
                advice = "give ingest a store, and pickle that corpus"
                check_result_fits("A pickle of this corpus, so far,", 2 * self._size, advice)
        return place


class _Unpacker(pickle.Unpickler):
    def __init__(self, content: bytes, files: dict[str, Array]) -> None:
        super().__init__(io.BytesIO(content))
        self._files = files

    @cached_property
    def _scratch(self) -> Folder:
        root = scratch_folder()
        for path, content in self._files.items():
            folder, _, name = path.rpartition("/")
            (root / folder).put(name, [content])
        return root

    def persistent_load(self, place: str) -> Folder:
        return self._scratch / place


class Corpus:
    """A sparse matrix of rows (documents) by columns (terms), of any size.

    Get one from `dcosim.ingest` or `dcosim.open_corpus`. `weighted`, `select_rows`,
    `select_columns` and `without_copies` return views, which never change the corpus.
    """

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset

    @property
    def shape(self) -> tuple[int, int]:
        return self._dataset.shape

    @property
    def nnz(self) -> int:
        """The number of non-zero entries."""
        return self._dataset.matrix.nnz

    @cached_property
    def row_names(self) -> Array:
        """The rows' ids, of the type they came in; their numbers if they had none."""
        names = self._dataset.row_names
        return np.arange(self.shape[0]) if names is None else names[:]

    @property
    def column_names(self) -> Array:
        """The columns' names; their numbers if they had none."""
        return self._dataset.column_names_or_numbers

    @property
    def labels(self) -> Array | None:
        """The class of each row, if the source gave any. A row without one has None."""
        return self._dataset.labels

    @property
    def fields(self) -> pd.DataFrame:
        """The fields that `time` and `keep` named, with their types and a line for each row."""
        fields = self._dataset.fields
        return pd.DataFrame(index=range(self.shape[0])) if fields is None else fields.table()

    @property
    def vectors(self) -> "dask.array.Array | None":
        """Each row's embedding, as a dask array; None if there are none."""
        vectors = self._dataset.vectors
        return None if vectors is None else vectors.to_dask(dense=True)

    def to_scipy(self) -> Sparse:
        """Return the whole matrix in memory, as a `scipy.sparse.csr_array`."""
        return self._dataset.matrix.to_scipy()

    def to_dask(self) -> "dask.array.Array":
        """Return the matrix as a lazy dask array whose chunks are pydata `sparse.COO`."""
        return self._dataset.matrix.to_dask()

    def to_pandas(self) -> pd.DataFrame:
        """Return each row's name, its whole text if it has one, and its kept fields."""
        return TextTable(self._dataset, np.arange(self.shape[0])).to_pandas()

    def weighted(self, scheme: str = "tfidf") -> "Corpus":
        """Return a view with weighted values.

        "log" is 1 + log(count); "tfidf" is that times the smoothed idf, with rows scaled to unit
        length; "binary" is 1 for every non-zero.
        """
        check_choice("The weighting", scheme, WEIGHTINGS)
        data = self._dataset.with_recipe()
        if scheme != "binary":
            data.require_counts(f"The {scheme!r} weighting")
        if scheme == "tfidf":
            return Corpus(data.through(Weighting.tfidf(data.matrix.profile.df, data.shape[0])))
        return Corpus(data.through(Weighting(scheme)))

    def select_rows(self, which: slice | Sequence[Any] | Array) -> "Corpus":
        """Return a view of some rows, in the order given: a slice, a mask, numbers or names."""
        chosen = find_names(which, self._dataset.row_names, self.shape[0], "row")
        if not len(chosen):
            raise InputError("select_rows chose no rows. Check the mask or the slice.")
        return Corpus(self._dataset.take(chosen))

    def select_columns(
        self,
        which: int | slice | Sequence[Any] | Array,
        by: str = "df",
        *,
        random_state: int | None = 0,
    ) -> "Corpus":
        """Return a view of the best `which` columns by a rule, or those named, numbered or masked.

        The rules are "df" (used by most rows), "umi" (mutual information with the rows), "smi"
        (mutual information with `labels`) and "pam" (medoids; it alone uses `random_state`).
        The best columns keep their order; named ones come in the order given.
        """
        check_choice("by", by, RULES)
        data = self._dataset.with_recipe()
        if isinstance(which, Integral | float):
            check_count("The number of columns", which)
            if by in ("umi", "smi"):
                data.require_counts(f"The rule {by!r}")
            chosen = choose_columns(data.matrix, int(which), by, random_state, data.labels)
        else:
            chosen = find_names(which, data.column_names, self.shape[1], "column")
        if not len(chosen) or len(np.unique(chosen)) < len(chosen):
            raise InputError("select_columns needs at least one column, and none of them twice.")
        view = data.through(ColumnMap.keeping(chosen, self.shape[1]))
        return Corpus(replace(view, column_names=self.column_names[chosen]))

    @cached_property
    def _search(self) -> CorpusSearch:
        return CorpusSearch(self._dataset)

    def search(self, texts: "str | Iterable[str] | Corpus", n: int = 10) -> pd.DataFrame:
        """Return the `n` rows that best match each text, best first: query, name, score.

        Every word and number counts, and so do the vectors if there are any. `query` counts from
        0. For vectors of your own, give the queries as a corpus that has theirs. The first call
        makes an index of the words, which is kept in the store.
        """
        given = dataset_of(texts) if isinstance(texts, Corpus) else texts
        queries, rows, scores = self._search.search(given, n)
        names = names_at(self._dataset, rows)
        return pd.DataFrame({"query": queries, "name": names, "score": scores})

    def duplicates(
        self,
        min_score: float = 0.9,
        against: "Corpus | None" = None,
        *,
        compare: str = "auto",
        neighbors: str = "auto",
    ) -> pd.DataFrame:
        """Return the groups of near copies, the largest first: group, name, score, keep.

        A group's first row is the one to keep, and `score` is each row's likeness to that one.

        Parameters
        ----------
        min_score
            The least score of a copy, where 1 is the same.
        against
            Another corpus. Then only the rows with a copy there are listed, none is to be kept,
            and `group` is the position of that copy.
        compare
            The texts' "words", the "vectors", or the matrix's "columns". "auto" takes vectors if
            there are any, so that copies are by meaning, and otherwise words.
        neighbors
            "exact" or "approximate". "auto" is exact up to 50,000 rows.
        """
        return self._copies(min_score, against, compare, neighbors).lines()[1]

    def without_copies(
        self,
        min_score: float = 0.9,
        against: "Corpus | None" = None,
        *,
        compare: str = "auto",
        neighbors: str = "auto",
    ) -> "Corpus":
        """Return a view without the rows that `duplicates` would not keep."""
        if not len(kept := self._copies(min_score, against, compare, neighbors).kept_rows):
            raise InputError("Every row has a copy in the other corpus, so none would be left.")
        return Corpus(self._dataset.take(kept))

    def _copies(self, min_score: float, against: Any, compare: str, neighbors: str) -> Copies:
        if against is not None and not isinstance(against, Corpus):
            raise InputError("against must be a corpus. Make one with ingest or open_corpus.")
        other = None if against is None else dataset_of(against)
        return Copies.of(self._dataset, min_score, other, compare, neighbors)

    def __copy__(self) -> "Corpus":
        return Corpus(self._dataset)

    def __getstate__(self) -> dict[str, Any]:
        if all(folder.owner is None for folder in folders_in(self._dataset)):
            return {"_dataset": self._dataset}
        packer = _Packer(stream := io.BytesIO())
        packer.dump(self._dataset)
        return {"content": stream.getvalue(), "files": packer.files}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._dataset = state["_dataset"] if "_dataset" in state else _Unpacker(**state).load()

    def __repr__(self) -> str:
        n_rows, n_columns = self.shape
        classes = "" if self.labels is None else f", {len(set(self.labels) - {None}):,} classes"
        if (vectors := self._dataset.vectors) and not n_columns:
            return f"<Corpus of {n_rows:,} vectors of {vectors.shape[1]:,} numbers{classes}>"
        return (
            f"<Corpus of {n_rows:,} rows × {n_columns:,} columns, {self.nnz:,} non-zeros{classes}>"
        )

    def _repr_html_(self) -> str:
        return corpus_html(self._dataset)


def dataset_of(corpus: Corpus) -> Dataset:
    """Return what a corpus holds. It is the one way in for the rest of dcosim."""
    return corpus._dataset
