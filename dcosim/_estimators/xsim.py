"""`XSim`."""

import logging
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .._checks import check_choice, check_count, check_number
from .._corpus.coerce import as_dataset
from .._display.tables import write_table_file
from .._ingest.dataset import Dataset
from .._ingest.names import Names, in_order_of
from .._matrix.matrix import BlockMatrix
from .._matrix.steps import unit_sum_rows
from .._neighbors.graph import MOST_EXACT_ROWS, is_approximate
from .._runtime.plan import is_in_memory, make_plan, refuse_unfit
from .._runtime.run import Run, unnamed_run
from .._storage.arrays import ChunkedArray
from .._storage.csr import StoredCSR
from .._storage.folders import Folder
from .._types import Array, Location
from .._xsim.cross import Comparison, cross_similarity
from .._xsim.embed import embed, embedding_step
from .._xsim.exchange import as_dask_array, checked_symmetric, csr_if_sparse
from .._xsim.learn import Results, Settings, learn
from .._xsim.measure import Measure, ValueTable, distinct_values
from .._xsim.neighbors import Searcher
from .._xsim.operands import COLUMNS, ROWS
from .._xsim.similarity import Similarity
from ..errors import InputError, NotComputedError
from .base import Estimator, Job
from .neighbor_tables import all_neighbor_tables, copies, names_at, neighbor_table, with_snippets

if TYPE_CHECKING:
    import dask.array

log = logging.getLogger("dcosim")

_SIDES = {"both": (ROWS, COLUMNS), ROWS: (ROWS,), COLUMNS: (COLUMNS,)}
#: Beyond these, float32 cannot hold a value's power.
_POWERS = (0.05, 8)
_SNIPPETS_PER_CHUNK = 1_024


def _checked_prior(prior: Any, side: str, size: int, names: Names | None) -> Any:
    name = f"{side[:-1]}_prior"
    return checked_symmetric(in_order_of(names, prior, name), name, size, side, True)


class XSim(TransformerMixin, Estimator):
    """χ-Sim co-similarity (Bisson and Hussain, 2008): rows are alike when they use alike columns,
    and columns are alike when alike rows use them.

    The similarities are computed in parts, and stay in memory only if they fit. Without `top_k`
    they are dense, so their size is quadratic. XSim does no weighting; see `Corpus.weighted`.

    Parameters
    ----------
    n_iter
        Two iterations suit neighbours; four suit clustering.
    norm, power, decay
        "l1" or "l2"; the power k that values are raised to; and a factor on each half step.
    prune, quantile
        The share of each matrix, from 0 to 1, that is set to 0; and whether its threshold is
        "approximate" (within 0.001 in rank) or "exact".
    sides
        "both", "rows" or "columns". One side costs half of both.
    top_k
        Keep a pair only if either is among the other's `top_k` most similar. Among equals the
        earlier wins. The similarities are then sparse, and their size is linear.
    neighbors
        With `top_k`: "exact" scores every pair that can be non-zero, "approximate" only likely
        ones, and "auto" is exact for a side of up to 50,000.
    expand
        With `top_k`: fill out each row with the columns most related to its own, and compare the
        results directly. In a row of this many entries, the added ones weigh as much as its own.
        It helps short texts; 3 is a good value.
    group_size
        Compare rows only within random groups of about this size, which makes time linear in
        the rows. `row_similarity_` then computes the tiles that are asked for.
    n_components
        The number of dimensions of `transform`.
    row_prior, column_prior
        Similarities to start from, sparse or dense: symmetric, with a unit diagonal.
    value_similarity
        For entries from a small set, how alike two values are: a dict of pairs, a DataFrame or a
        function. Zeros are values too. It sets `norm` to "l2" and `power` to 1.
    store, overwrite, random_state
        Where to keep the run, so that it can be resumed and loaded; whether to replace another
        run there; and the seed of the groups and of the embedding.

    Attributes
    ----------
    row_similarity_, column_similarity_ : dask arrays over Zarr; with `top_k`, their chunks are
        `sparse.COO`.
    thresholds_ : a table of iteration, side and threshold, for each half step.
    """

    _results: Results
    _snippets: ChunkedArray | None = None

    def __init__(
        self,
        *,
        n_iter: int = 2,
        norm: str = "l2",
        power: float = 0.8,
        prune: float = 0.6,
        decay: float = 1.0,
        quantile: str = "approximate",
        sides: str = "both",
        top_k: int | None = None,
        neighbors: str = "auto",
        expand: float = 0.0,
        group_size: int | None = None,
        n_components: int = 50,
        row_prior: Any = None,
        column_prior: Any = None,
        value_similarity: Any = None,
        store: Location | None = None,
        overwrite: bool = False,
        random_state: int | None = None,
    ) -> None:
        self.n_iter = n_iter
        self.norm = norm
        self.power = power
        self.prune = prune
        self.decay = decay
        self.quantile = quantile
        self.sides = sides
        self.top_k = top_k
        self.neighbors = neighbors
        self.expand = expand
        self.group_size = group_size
        self.n_components = n_components
        self.row_prior = row_prior
        self.column_prior = column_prior
        self.value_similarity = value_similarity
        self.store = store
        self.overwrite = overwrite
        self.random_state = random_state

    @property
    def row_similarity_(self) -> "dask.array.Array":
        return as_dask_array(self._side(ROWS, "row_similarity_"))

    @property
    def column_similarity_(self) -> "dask.array.Array":
        return as_dask_array(self._side(COLUMNS, "column_similarity_"))

    @property
    def thresholds_(self) -> pd.DataFrame:
        check_is_fitted(self)
        return self._results.thresholds.copy()

    def row_neighbors(
        self, n: int = 10, of: Any = None, min_score: float | None = None, *, snippets: bool = False
    ) -> pd.DataFrame:
        """Return each row's `n` nearest, best first and itself left out: name, neighbor, score.

        `of` takes names or numbers, and computes only those. With `top_k` there are at most that
        many for each. Scores under `min_score` are left out; by default, those that are not
        positive. `snippets` adds the start of each neighbour's text.
        """
        similarity, texts = self._side(ROWS, "row_neighbors"), self._texts(snippets)
        return neighbor_table(similarity, self._row_names, "row", n, of, min_score, texts)

    def column_neighbors(
        self, n: int = 10, of: Any = None, min_score: float | None = None
    ) -> pd.DataFrame:
        """Return each column's `n` nearest, as `row_neighbors` does."""
        similarity = self._side(COLUMNS, "column_neighbors")
        return neighbor_table(similarity, self._columns.names, "column", n, of, min_score)

    def write_neighbors(
        self,
        path: Location,
        side: str = "rows",
        n: int = 10,
        min_score: float | None = None,
        *,
        overwrite: bool = False,
    ) -> None:
        """Write the `n` nearest of all "rows" or "columns" to a .csv or .parquet file, in parts."""
        write_table_file(path, self._all_neighbors(side, n, min_score), overwrite)

    def search(self, X: Any, n: int = 10, *, snippets: bool = False) -> pd.DataFrame:
        """Return the `n` training rows nearest to each new text or row: query, name, score.

        X is one text, or what `fit` takes; give a file as a `Path`. `query` is the new row's name
        or number. Only positive scores are listed. The first
        call builds an index, which later ones reuse. `snippets` adds the start of each text.
        """
        check_count("n", n)
        (comparison, matrix), texts = self._row_chain("search"), self._texts(snippets)
        data = self._align([X] if isinstance(X, str) else X)
        if "searcher" not in self._derived:
            scales = self._results.similarities[ROWS].known_scales()
            self._derived["searcher"] = Searcher.of(comparison, BlockMatrix.stored(matrix), scales)
        queries, rows, scores = self._derived["searcher"].search(data.matrix, int(n))
        table = {
            "query": names_at(data.row_names, queries),
            "name": names_at(self._row_names, rows),
        }
        return with_snippets(table | {"score": scores}, texts, rows)

    def duplicates(self, min_score: float = 0.9, *, snippets: bool = False) -> pd.DataFrame:
        """Return the groups of near copies, the largest first: group, name, score.

        A group is the rows that a chain of similarities of at least `min_score` × `decay` joins,
        and a row's score is its best. A row with no copy is left out. `snippets` adds the start
        of each text.
        """
        check_number("min_score", min_score, most=1, zero=False)
        similarity, texts = self._side(ROWS, "duplicates"), self._texts(snippets)
        fitted = self._content["parameters"]
        if fitted["norm"] == "l1" and fitted["value_similarity"] is None:
            raise InputError("With norm='l1' even exact copies score far below 1. Fit with 'l2'.")
        groups, rows, scores = copies(similarity, min_score * fitted["decay"])
        table = {"group": groups, "name": names_at(self._row_names, rows), "score": scores}
        return with_snippets(table, texts, rows)

    def similarity(self, X: Any, Y: Any = None) -> Array:
        """Return the unpruned similarities of the rows or texts X to Y, by default to X."""
        comparison, _ = self._row_chain("similarity")
        first = self._align(X).matrix
        return cross_similarity(first, first if Y is None else self._align(Y).matrix, comparison)

    def transform(self, X: Any) -> Array:
        """Place rows, which may be raw text, in `n_components` dimensions, at unit length.

        The first call learns the embedding, from at most 65,536 of the training rows.
        """
        comparison, matrix = self._row_chain("transform")
        data, count = self._align(X), self._content["parameters"]["n_components"]
        if "projection" not in self._derived:
            training = BlockMatrix.stored(matrix)
            plan = make_plan([embedding_step(training, count)], None)
            refuse_unfit(plan)
            with unnamed_run(is_in_memory(plan), self.seed_) as run:
                self._derived["projection"] = embed(training, comparison.inner, count, run)
        return self._derived["projection"].transform(data.matrix.changed(unit_sum_rows))

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Fit and then transform, reading X once."""
        data = as_dataset(X)
        return self.fit(data).transform(data)

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> Array:
        check_is_fitted(self)
        count = self._content["parameters"]["n_components"]
        return np.array([f"xsim{number}" for number in range(count)], dtype=object)

    def _all_neighbors(self, side: str, n: int, min_score: float | None) -> Iterator[pd.DataFrame]:
        check_choice("side", side, (ROWS, COLUMNS))
        check_count("n", n)
        similarity = self._side(side, "Listing all neighbours")
        names = self._row_names if side == ROWS else self._columns.names
        return all_neighbor_tables(similarity, names, int(n), min_score)

    def _texts(self, wanted: bool) -> ChunkedArray | None:
        if wanted and self._snippets is None:
            raise NotComputedError("This XSim keeps no snippets. Fit one on text, with its rows.")
        return self._snippets if wanted else None

    def _side(self, side: str, user: str) -> Similarity:
        check_is_fitted(self)
        if side not in self._results.similarities:
            [other] = self._results.similarities
            raise NotComputedError(
                f"{user} needs the similarities of {side}, which sides={other!r} left out. "
                f"Fit with sides='both' or sides={side!r}."
            )
        return self._results.similarities[side]

    def _row_chain(self, user: str) -> tuple[Comparison, StoredCSR]:
        self._side(ROWS, user)
        if self._results.comparison is None or self._results.matrix is None:
            raise NotComputedError(
                f"{user} is not offered after biclustering, which rescales rows."
            )
        return self._results.comparison, self._results.matrix

    def _check(self) -> None:
        check_count("n_iter", self.n_iter)
        check_count("n_components", self.n_components)
        check_choice("norm", self.norm, ("l1", "l2"))
        check_choice("quantile", self.quantile, ("approximate", "exact"))
        check_choice("sides", self.sides, _SIDES)
        check_number("prune", self.prune, most=1)
        check_number("decay", self.decay, most=1, zero=False)
        check_number("power", self.power, zero=False)
        if not _POWERS[0] <= self.power <= _POWERS[1]:
            raise InputError(f"power must be from {_POWERS[0]} to {_POWERS[1]}, not {self.power}.")
        check_choice("neighbors", self.neighbors, ("auto", "exact", "approximate"))
        check_number("expand", self.expand)
        if self.top_k is None and (self.expand or self.neighbors == "approximate"):
            name = "expand" if self.expand else "neighbors='approximate'"
            raise InputError(f"{name} is for sparse similarities. Give top_k (--top-k) too.")
        if self.top_k is not None:
            check_count("top_k", self.top_k)
            for name in ("group_size", "value_similarity"):
                if getattr(self, name) is not None:
                    raise InputError(f"top_k and {name} cannot be combined. Leave one out.")
        if self.group_size is not None:
            check_count("group_size", self.group_size, least=2)
            if self.row_prior is not None:
                raise InputError("row_prior needs all pairs of rows; use it without group_size.")

    def _measure(self, *datasets: Dataset) -> Measure:
        common = float(self.prune), float(self.decay), self.quantile == "exact"
        if self.value_similarity is None:
            sparse = self.top_k, self.neighbors, float(self.expand)
            return Measure(self.norm, float(self.power), *common, None, *sparse)
        present = np.unique(np.concatenate([distinct_values(data.matrix) for data in datasets]))
        return Measure("l2", 1.0, *common, ValueTable.checked(self.value_similarity, present))

    def _settings(self, data: Dataset) -> Settings:
        given = {
            ROWS: (self.row_prior, data.shape[0], data.row_names),
            COLUMNS: (self.column_prior, data.shape[1], data.column_names),
        }
        priors = {
            side: _checked_prior(prior, side, size, names)
            for side, (prior, size, names) in given.items()
            if prior is not None
        }
        measure = self._measure(data)
        return Settings(measure, self.n_iter, _SIDES[self.sides], self.group_size, priors)

    def _plain_parameters(self, data: Dataset, seed: int) -> dict[str, Any]:
        parameters = super()._plain_parameters(data, seed)
        for name in ("row_prior", "column_prior"):
            parameters[name] = csr_if_sparse(parameters[name])
        if self.top_k is None:  # so that the same call finds a store from before they existed
            del parameters["neighbors"], parameters["expand"]
        if callable(function := self.value_similarity):
            values = distinct_values(data.matrix).tolist()
            parameters["value_similarity"] = {
                (a, b): function(a, b) for a in values for b in values
            }
        return parameters

    def _job(self, X: Any, y: Any) -> Job:
        data = as_dataset(X).needing_columns(type(self).__name__)
        settings = self._settings(data)
        steps = settings.workload(data.matrix, "top_k", "group_size").steps()
        notes = self._notes(settings, data.shape)
        return Job(data, steps, partial(_compute, data, settings), notes, reads=settings.priors)

    def _notes(self, settings: Settings, shape: tuple[int, int]) -> list[str]:
        if self.top_k is not None:
            return _search_notes(settings, shape)
        pairs = f"row_neighbors() without `of` is quadratic in the rows: {shape[0] ** 2:.1e} pairs"
        return [pairs] if ROWS in settings.sides else []

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def _search_notes(settings: Settings, shape: tuple[int, int]) -> list[str]:
    """Say what neighbors="auto" chooses for each side that is computed."""
    if settings.measure.top_k is None or settings.measure.neighbors != "auto":
        return []
    return [
        f"The {size:,} {side} get {'approximate' if is_approximate('auto', size) else 'exact'} "
        f"neighbours: 'auto' is exact up to {MOST_EXACT_ROWS:,}"
        for side, size in zip((ROWS, COLUMNS), shape, strict=True)
        if side in settings.sides or settings.n_iter > 1
    ]


def _kept_snippets(snippets: Names, folder: Folder) -> ChunkedArray:
    if isinstance(snippets, ChunkedArray):
        snippets.folder.copy_to(folder)
        return ChunkedArray.open(folder)
    return ChunkedArray.of(folder, snippets[:], chunks=(min(len(snippets), _SNIPPETS_PER_CHUNK),))


def _compute(data: Dataset, settings: Settings, run: Run) -> dict[str, Any]:
    settings.warn_about(data.matrix)
    for note in _search_notes(settings, data.shape):
        log.info("%s", note)
    found: dict[str, Any] = {"_results": learn(data.matrix, settings, run)}
    if data.snippets is not None and ROWS in settings.sides:
        found["_snippets"] = _kept_snippets(data.snippets, run.results / "snippets")
    return found


class UsesXSim(Estimator):
    """An estimator whose `xsim` parameter holds settings, or is None for the method's own."""

    _DEFAULTS: ClassVar[dict[str, Any]] = {}
    #: The settings that make no sense for this method.
    _REFUSED: ClassVar[tuple[str, ...]] = ()
    _TAKES_TOP_K: ClassVar[bool] = False
    xsim: XSim | None

    @property
    def _holder(self) -> XSim:
        return XSim(**self._DEFAULTS) if self.xsim is None else self.xsim

    def _check(self) -> None:
        if not isinstance(self._holder, XSim):
            raise InputError(f"xsim must be an XSim with settings, or None; not {self.xsim!r}.")
        self._holder._check()
        for name in self._REFUSED + (() if self._TAKES_TOP_K else ("top_k",)):
            if getattr(self._holder, name) is not None:
                raise InputError(f"{type(self).__name__} cannot use {name}. Leave it out of xsim.")
