"""`MultiXSim`."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd
from sklearn.utils.validation import check_is_fitted

from .._checks import check_count, check_number
from .._corpus.coerce import as_dataset
from .._runtime.plan import make_plan, refuse_unfit
from .._runtime.run import Run
from .._types import Array, Location
from .._xsim.exchange import as_dask_array, cut_tree, ward_linkage, ward_step
from .._xsim.learn import Pair, Relations, Settings
from .._xsim.similarity import Similarity
from ..errors import InputError
from .base import Job
from .kinds import Kinds
from .neighbor_tables import neighbor_table
from .xsim import UsesXSim, XSim

if TYPE_CHECKING:
    import dask.array


class MultiXSim(UsesXSim):
    """χ-Sim across several matrices (after Grimal and Bisson, 2010).

    Fit it on a dict such as `{("movie", "actor"): A, ("movie", "keyword"): B}`, where each pair
    names the kinds of a matrix's rows and columns. A kind may be related to itself. Named items
    are matched by name. `row_names_` and `column_names_` are those of the first relation.

    Parameters
    ----------
    xsim
        An unfitted `XSim` that holds settings. The default is the 2010 setting, `XSim(n_iter=4)`.
    weights
        A dict of weights by relation, 1 where it is silent; or a list in the relations' order.
    store, overwrite, random_state
        As in `XSim`.

    Attributes
    ----------
    similarity_ : for each kind, its similarities as a dask array.
    """

    _DEFAULTS: ClassVar[dict[str, Any]] = {"n_iter": 4}
    _REFUSED = ("row_prior", "column_prior", "group_size")
    _similarities: dict[Any, Similarity]
    _names: dict[Any, Array]
    _present: dict[Any, Array]

    def __init__(
        self,
        *,
        xsim: XSim | None = None,
        weights: Any = None,
        store: Location | None = None,
        overwrite: bool = False,
        random_state: int | None = None,
    ) -> None:
        self.xsim = xsim
        self.weights = weights
        self.store = store
        self.overwrite = overwrite
        self.random_state = random_state

    @property
    def similarity_(self) -> dict[Any, "dask.array.Array"]:
        check_is_fitted(self)
        return {kind: as_dask_array(each) for kind, each in self._similarities.items()}

    def cluster(self, kind: Any, n_clusters: int) -> Array:
        """Label the items of one kind by Ward; -1 for one with no entries in any relation."""
        check_count("n_clusters", n_clusters)
        similarity, present = self._of(kind), self._present[kind]
        if n_clusters > len(present):
            raise InputError(
                f"n_clusters={n_clusters} is more than the {len(present):,} items of {kind!r} "
                "that have entries. Ask for fewer clusters."
            )
        refuse_unfit(make_plan([ward_step(len(present), str(kind), "keep fewer items")], None))
        return cut_tree(ward_linkage(similarity, present), present, similarity.size, n_clusters)

    def neighbors(
        self, kind: Any, n: int = 10, of: Any = None, min_score: float | None = None
    ) -> pd.DataFrame:
        """Return the nearest items of one kind, as `XSim.row_neighbors` does."""
        return neighbor_table(self._of(kind), self._names.get(kind), str(kind), n, of, min_score)

    def _of(self, kind: Any) -> Similarity:
        check_is_fitted(self)
        if kind not in self._similarities:
            raise InputError(f"There is no kind {kind!r}. Choose from {list(self._similarities)}.")
        return self._similarities[kind]

    def _weights(self, pairs: list[Pair]) -> dict[Pair, float]:
        given = {} if self.weights is None else self.weights
        if not isinstance(given, Mapping):
            if not hasattr(given, "__len__") or len(given) != len(pairs):
                raise InputError(f"weights must be a dict by relation, or {len(pairs)} numbers.")
            given = dict(zip(pairs, given, strict=True))
        for pair, weight in given.items():
            if pair not in pairs:
                raise InputError(f"weights names {pair!r}, which is not one of {pairs}.")
            check_number(f"The weight of {pair}", weight)
        return {pair: float(given.get(pair, 1)) for pair in pairs}

    def _job(self, X: Any, y: Any) -> Job:
        holder = self._holder
        if not (
            isinstance(X, Mapping) and X and all(isinstance(k, tuple) and len(k) == 2 for k in X)
        ):
            raise InputError(
                "MultiXSim is fitted on a dict of matrices by pairs of kinds, such as "
                "{('movie', 'actor'): A, ('movie', 'keyword'): B}."
            )
        weights = self._weights(list(X))
        given = {pair: as_dataset(matrix, f"The relation {pair}") for pair, matrix in X.items()}
        for pair, data in given.items():
            data.needing_columns(f"The relation {pair}")
        kinds = Kinds.aligned(given)
        matrices = {pair: data.matrix for pair, data in kinds.relations.items()}
        relations = Relations(matrices, weights, kinds.sizes)
        settings = Settings(holder._measure(*given.values()), holder.n_iter)
        return Job(
            kinds.first,
            relations.steps(settings),
            partial(_compute, relations, kinds.names, settings),
            more_input=[[pair, data.matrix.fingerprint] for pair, data in given.items()],
            reads=[data.matrix.rows for data in given.values()],
        )


def _compute(
    relations: Relations, names: dict[Any, Array], settings: Settings, run: Run
) -> dict[str, Any]:
    return {
        "_similarities": relations.learn(settings, run),
        "_names": names,
        "_present": {kind: relations.present(kind) for kind in relations.sizes},
    }
