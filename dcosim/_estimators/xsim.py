"""`XSim`."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .._checks import check_choice, check_count, check_number
from .._corpus.coerce import as_dataset
from .._ingest.dataset import Dataset
from .._ingest.names import Names, find_names, in_order_of
from .._matrix.matrix import BlockMatrix
from .._matrix.steps import unit_sum_rows
from .._runtime.plan import make_plan
from .._runtime.run import Run, unnamed_run
from .._storage.csr import StoredCSR
from .._types import Array, Location
from .._xsim.cross import Comparison, cross_similarity
from .._xsim.embed import embed, embedding_step
from .._xsim.export import as_dask_array
from .._xsim.given import checked_symmetric
from .._xsim.learn import Results, Settings, learn
from .._xsim.measure import Measure
from .._xsim.neighbors import nearest
from .._xsim.operands import COLUMNS, ROWS
from .._xsim.similarity import Similarity
from .._xsim.values import ValueTable, distinct_values
from ..errors import InputError, NotComputedError
from .base import Estimator, Job

if TYPE_CHECKING:
    import dask.array

_SIDES = {"both": (ROWS, COLUMNS), ROWS: (ROWS,), COLUMNS: (COLUMNS,)}
#: Beyond these, float32 cannot hold a value's power.
_POWERS = (0.05, 8)


def neighbor_table(
    similarity: Similarity, names: Names | None, what: str, n: int, of: Any, min_score: float | None
) -> pd.DataFrame:
    check_count("n", n)
    size = similarity.size
    which = np.arange(size) if of is None else find_names(of, names, size, what)
    items, neighbors, scores = nearest(similarity, which, int(n), min_score)
    if names is not None:
        items, neighbors = names[items], names[neighbors]
    return pd.DataFrame({"name": items, "neighbor": neighbors, "score": scores})


def _checked_prior(prior: Any, side: str, size: int, names: Names | None) -> Any:
    name = f"{side[:-1]}_prior"
    return checked_symmetric(in_order_of(names, prior, name), name, size, side, True)


class XSim(TransformerMixin, Estimator):
    """χ-Sim co-similarity (Bisson and Hussain, 2008): rows are alike when they use alike columns,
    and columns are alike when alike rows use them.

    The similarities are computed tile by tile, and stay in memory only if they fit. XSim does no
    weighting of its own; see `Corpus.weighted`.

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
    row_similarity_, column_similarity_ : dask arrays over Zarr.
    thresholds_ : a table of iteration, side and threshold, for each half step.
    """

    _results: Results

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
        self, n: int = 10, of: Any = None, min_score: float | None = None
    ) -> pd.DataFrame:
        """Each row's `n` nearest, best first and itself left out: name, neighbor, score.

        `of` takes names or numbers, and computes only those; without it the work is quadratic.
        Scores under `min_score` are left out; by default, those that are not positive.
        """
        similarity = self._side(ROWS, "row_neighbors")
        return neighbor_table(similarity, self._row_names, "row", n, of, min_score)

    def column_neighbors(
        self, n: int = 10, of: Any = None, min_score: float | None = None
    ) -> pd.DataFrame:
        """As `row_neighbors`, for columns."""
        similarity = self._side(COLUMNS, "column_neighbors")
        return neighbor_table(similarity, self._columns.names, "column", n, of, min_score)

    def similarity(self, X: Any, Y: Any = None) -> Array:
        """Unpruned similarities of the rows of X to those of Y, by default X. Both may be text."""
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
            plan._check()
            with unnamed_run(plan._in_memory, self.seed_) as run:
                self._derived["projection"] = embed(training, comparison.inner, count, run)
        return self._derived["projection"].transform(data.matrix.changed(unit_sum_rows))

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """`fit`, then `transform`, reading X once."""
        data = as_dataset(X)
        return self.fit(data).transform(data)

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> Array:
        check_is_fitted(self)
        count = self._content["parameters"]["n_components"]
        return np.array([f"xsim{number}" for number in range(count)], dtype=object)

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
        if self.group_size is not None:
            check_count("group_size", self.group_size, least=2)
            if self.row_prior is not None:
                raise InputError("row_prior needs all pairs of rows; use it without group_size.")

    def _measure(self, *datasets: Dataset) -> Measure:
        common = float(self.prune), float(self.decay), self.quantile == "exact"
        if self.value_similarity is None:
            return Measure(self.norm, float(self.power), *common)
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
            if hasattr(parameters[name], "tocsr"):
                parameters[name] = parameters[name].tocsr()
        if callable(function := self.value_similarity):
            values = distinct_values(data.matrix).tolist()
            parameters["value_similarity"] = {
                (a, b): function(a, b) for a in values for b in values
            }
        return parameters

    def _job(self, X: Any, y: Any) -> Job:
        data = as_dataset(X)
        settings, notes = self._settings(data), []
        if ROWS in settings.sides:
            pairs = f"{data.shape[0] ** 2:.1e} pairs"
            notes.append(f"row_neighbors() without `of` is quadratic in the rows: {pairs}")
        return Job(
            data,
            settings.steps(data.matrix),
            partial(_compute, data.matrix, settings),
            notes,
            reads=settings.priors,
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def _compute(matrix: BlockMatrix, settings: Settings, run: Run) -> dict[str, Any]:
    settings.warn_about(matrix)
    return {"_results": learn(matrix, settings, run)}


class UsesXSim(Estimator):
    """An estimator whose `xsim` parameter holds settings, or is None for the method's own."""

    _DEFAULTS: ClassVar[dict[str, Any]] = {}
    #: The settings that make no sense for this method.
    _REFUSED: ClassVar[tuple[str, ...]] = ()
    xsim: XSim | None

    @classmethod
    def _settings_with(cls, changes: dict[str, Any]) -> XSim | None:
        return XSim(**(cls._DEFAULTS | changes)) if changes else None

    @property
    def _holder(self) -> XSim:
        return XSim(**self._DEFAULTS) if self.xsim is None else self.xsim

    def _check(self) -> None:
        if not isinstance(self._holder, XSim):
            raise InputError(f"xsim must be an XSim with settings, or None; not {self.xsim!r}.")
        self._holder._check()
        for name in self._REFUSED:
            if getattr(self._holder, name) is not None:
                raise InputError(f"{type(self).__name__} cannot use {name}. Leave it out of xsim.")
