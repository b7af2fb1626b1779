"""`half_step`."""

from typing import TYPE_CHECKING, Any

from .._corpus.coerce import as_dataset
from .._ingest.names import in_order_of
from .._runtime.plan import is_in_memory, make_plan, refuse_unfit
from .._runtime.run import unnamed_run
from .._xsim.costs import Extent, Workload
from .._xsim.exchange import as_dask_array, checked_symmetric, store_symmetric
from .._xsim.iterate import Contribution, iterate, terms_of
from .._xsim.operands import COLUMNS, ROWS, prepare_operands
from .xsim import XSim

if TYPE_CHECKING:
    import dask.array


def half_step(
    A: Any,
    S: Any = None,
    *,
    norm: str = "l2",
    power: float = 0.8,
    prune: float = 0.6,
    decay: float = 1.0,
    quantile: str = "approximate",
    value_similarity: Any = None,
) -> "dask.array.Array":
    """Compute one χ-Sim half step: the similarities of A's rows, given those of its columns.

    A is anything that `fit` takes. S is symmetric: a NumPy, SciPy or dask array, such as the
    result of another half step; None is the identity. The settings are those of `XSim`.
    """
    holder = XSim(
        norm=norm,
        power=power,
        prune=prune,
        decay=decay,
        quantile=quantile,
        value_similarity=value_similarity,
    )
    holder._check()
    data, result = as_dataset(A, "A").needing_columns("A half step"), (1, ROWS)
    measure, given = holder._measure(data), {}
    if S is not None:
        S = in_order_of(data.column_names, S, "S")
        given[COLUMNS] = checked_symmetric(S, "S", data.shape[1], "columns of A", False)
    extent, priors = Extent.of(data.matrix, measure), dict.fromkeys(given, 0)
    plan = make_plan(Workload(extent, measure, {result}, priors=priors).steps(), None)
    refuse_unfit(plan)
    with unnamed_run(is_in_memory(plan)) as run:
        inner = {
            side: store_symmetric(matrix, run.work / "given") for side, matrix in given.items()
        }
        pairs = prepare_operands(data.matrix, measure, run.temporary("blocks"), [ROWS]).pairs[ROWS]
        outcome = iterate(
            [Contribution(ROWS, terms_of(pairs, COLUMNS))], measure, {result}, run, inner
        )
    return as_dask_array(outcome.similarities[result])
