"""What every estimator shares: fitting as a planned run, saving and loading."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._checks import seed_of
from .._corpus.columns import Columns
from .._ingest.dataset import Dataset
from .._ingest.names import are_strings
from .._ingest.store import refuse_file_name
from .._results.clusters import names_and_fields
from .._results.history import History, write_first_state
from .._runtime import settings
from .._runtime.plan import Plan, Step, make_plan, refuse_unfit
from .._runtime.run import Run, open_run
from .._storage.folders import Folder, MemoryFolder, open_folder, refuse_own_input
from .._storage.record import (
    CORPUS,
    FORMAT_VERSION,
    Record,
    claim,
    find_record,
    finished_record,
    refuse_foreign,
)
from .._storage.state import fingerprint, load_state, save_state, summarise
from .._types import Array, Location
from ..errors import StoreError
from .notebook import estimator_html

_PLACE = ("store", "overwrite")


@dataclass(frozen=True, eq=False)
class Job:
    """A fit whose settings and data have been checked."""

    data: Dataset
    steps: Sequence[Step]
    #: Gives the fitted attributes by name.
    compute: Callable[[Run], dict[str, Any]]
    notes: Sequence[str] = ()
    #: Whatever else the result depends on, such as labels.
    more_input: Any = None
    #: Whatever else may lie in a store, such as priors.
    reads: Any = None


@dataclass(frozen=True, eq=False)
class NewRows:
    """A source for `predict` or `partial_fit`, with options of `ingest` that overrule the fit's."""

    source: Any
    options: dict[str, Any] | None = None
    #: Whether a matrix is still to get the weights and columns of the fitted one.
    is_raw: bool = True


class Estimator(BaseEstimator):
    store: Location | None
    overwrite: bool
    random_state: Any
    #: The seed that was used, also when `random_state` is None.
    seed_: int
    _n_rows: int
    _row_names: Any
    _columns: Columns
    #: The stamps of the stored states that this model comes from.
    _stamps: frozenset[str] = frozenset()
    #: For a model that lives in a folder of results: the batches that `save` is to put there.
    _unsaved: dict[str, Dataset] | None = None
    #: Whether a fit uses its input's vectors, so that new rows must have some too.
    _USES_VECTORS: ClassVar[bool] = False

    def _check(self) -> None:
        """Refuse settings that no data could make right."""
        raise NotImplementedError

    def _job(self, X: Any, y: Any) -> Job:
        raise NotImplementedError

    def plan(self, X: Any, y: Any = None) -> Plan:
        """Return the memory, disk and tasks that `fit` would need, without running it."""
        self._check()
        job = self._with_plain_numbers()._job(X, y)
        return make_plan(job.steps, self.store, job.notes)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit to a `Corpus`, a store's path or URL, or a matrix. X is never changed."""
        self._check()
        seed = seed_of(self.random_state)
        if self.store is not None:
            refuse_file_name(self.store)
            refuse_foreign(open_folder(self.store))
        job = self._with_plain_numbers()._job(X, y)
        plan = make_plan(job.steps, self.store, job.notes)
        refuse_unfit(plan)
        parameters = self._with_plain_numbers()._plain_parameters(job.data, seed)
        if self.store is not None:
            refuse_own_input(open_folder(self.store), [job.data.matrix.rows, job.reads])
        digest = fingerprint([job.data.matrix.fingerprint, job.more_input])
        wanted = Record(self._kind(), _summaries(parameters), digest, seed)
        with open_run(plan, self.store, lambda: wanted, self.overwrite, seed) as run:
            if run.record is not None and run.record.complete:
                _refuse_changed(run.root)
                content = load_state(run.root, run.root / "model")
                # The input may come with a user's own encoder or tokenizer, which no store holds.
                live = {"recipe": job.data.recipe, "reading": job.data.reading}
                content["fitted"]["_columns"] = replace(content["fitted"]["_columns"], **live)
            else:
                fitted = self._describe_input(job.data) | {"seed_": run.seed} | job.compute(run)
                content = {"parameters": parameters, "fitted": self._completed(fitted, job.data)}
                if run.record is not None:
                    write_first_state(content, run.root, run.record, ())
                    run.finish()
        self._adopt(content, run.record or wanted)
        self._stamps, self._unsaved = _ties_to(None if run.record is None else run.root)
        return self

    def save(self, store: Location, overwrite: bool = False) -> None:
        """Write the fitted estimator to a path or URL, for `dcosim.load`. No pickle is used.

        Edits and updates may be saved to the store that the model came from. If that is
        interrupted, the store stays as it was.
        """
        check_is_fitted(self)
        refuse_file_name(store)
        root, record = open_folder(store), replace(self._record, complete=False, details={})
        record = replace(record, format_version=FORMAT_VERSION)
        found = find_record(root)
        if found is not None and found.complete and found.token == record.token:
            if (history := History(root)).changes != (changes := list(self._history)):
                batches = self._unsaved or {}
                stamp = history.revise(self._content, changes, self._stamps, batches, overwrite)
                self._stamps |= {stamp}
                self._unsaved = self._unsaved if history.updates is None else {}
            return
        if found is not None and found.token != record.token and not overwrite:
            raise StoreError(
                f"{root} holds another {found.kind}. Choose another store, or pass overwrite=True."
            )
        refuse_own_input(root, self._content)
        with claim(root, record, overwrite=True):
            write_first_state(self._content, root, record, self._history)
            replace(record, complete=True).write(root)

    @property
    def row_names_(self) -> Array:
        """The training rows' names; their numbers if they had none."""
        check_is_fitted(self)
        return np.arange(self._n_rows) if self._row_names is None else self._row_names[:]

    @property
    def column_names_(self) -> Array:
        """The training columns' names; their numbers if they had none."""
        check_is_fitted(self)
        names = self._columns.names
        return np.arange(self._columns.count) if names is None else names

    @property
    def n_features_in_(self) -> int:
        check_is_fitted(self)
        return self._columns.count

    @property
    def feature_names_in_(self) -> Array:
        """The training columns' names. As in scikit-learn, it exists only if they are strings."""
        check_is_fitted(self)
        if not are_strings(self._columns.names):
            raise AttributeError("feature_names_in_ needs columns whose names are strings.")
        return np.asarray(self._columns.names, object)

    @property
    def _history(self) -> tuple[str, ...]:
        """What was done to the model since its fit."""
        return ()

    def _describe_input(self, data: Dataset) -> dict[str, Any]:
        """Return the fitted attributes that come from the input alone."""
        names = names_and_fields(replace(data, fields=None))[0]
        columns = Columns.of(data, self._USES_VECTORS)
        return {"_n_rows": data.shape[0], "_row_names": names, "_columns": columns}

    def _completed(self, fitted: dict[str, Any], data: Dataset) -> dict[str, Any]:
        """Return the fitted attributes, with any that need both the result and the input."""
        return fitted

    def _with_plain_numbers(self) -> Self:
        """Return a copy with no NumPy scalars as parameters, for sizes overflow a narrow one."""
        twin = object.__new__(type(self))
        for name, value in vars(self).items():
            plain = value.item() if isinstance(value, np.generic) else value
            setattr(
                twin, name, plain._with_plain_numbers() if isinstance(plain, Estimator) else plain
            )
        return twin

    def _kind(self) -> str:
        """Return the name of dcosim's own class, also for a user's subclass."""
        return next(c.__name__ for c in type(self).__mro__ if c.__module__.startswith("dcosim."))

    def _plain_parameters(self, data: Dataset, seed: int) -> dict[str, Any]:
        """Return the parameters that decide the result, in forms that can be saved."""
        given = {k: v for k, v in self.get_params(deep=False).items() if k not in _PLACE}
        if isinstance(given.get("xsim"), Estimator):
            given["xsim"] = given["xsim"]._plain_parameters(data, seed)
        return given | ({} if self.random_state is None else {"random_state": seed})

    def _adopt(self, content: dict[str, Any], record: Record) -> None:
        for name in getattr(self, "_content", {}).get("fitted", ()):
            delattr(self, name)
        self._content, self._record = content, record
        for name, value in content["fitted"].items():
            setattr(self, name, value)
        self._derived: dict[str, Any] = {}

    def _change(self, **fitted: Any) -> Self:
        """Replace some fitted attributes, all at once."""
        self._adopt(self._content | {"fitted": self._content["fitted"] | fitted}, self._record)
        return self

    def _align(self, X: Any) -> Dataset:
        """Return new rows as the training rows were read; see `Columns.align`."""
        if not self.__sklearn_is_fitted__():  # the check itself is slow beside one short text
            check_is_fitted(self)
        new = X if isinstance(X, NewRows) else NewRows(X, is_raw=False)
        return self._columns.align(new.source, type(self).__name__, new.options, new.is_raw)

    @property
    def _repr_html_(self) -> Callable[[], str]:
        if not self.__sklearn_is_fitted__():
            return super()._repr_html_
        return partial(estimator_html, self)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not self.__sklearn_is_fitted__():
            return super()._repr_mimebundle_(**options)
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_content")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Return the state with a copy of the results, for scratch goes with this estimator."""
        state = dict(super().__getstate__())
        if not self.__sklearn_is_fitted__():
            return state
        packed = MemoryFolder()
        save_state(self._content, packed, packed / "model")
        kept = {name: value for name, value in state.items() if name not in self._content["fitted"]}
        columns = state.get("_columns")
        live = {"_columns": columns} if columns and columns.holds_code else {}
        return kept | {"_content": packed, "_derived": {}, "_unsaved": None} | live

    def __setstate__(self, state: dict[str, Any]) -> None:
        packed = state.pop("_content", None)
        super().__setstate__(state)
        if packed is not None:
            content = load_state(packed, packed / "model")
            content["fitted"] |= {"_columns": state["_columns"]} if "_columns" in state else {}
            self._adopt(content, self._record)


def _ties_to(root: Folder | None) -> tuple[frozenset[str], dict[str, Dataset] | None]:
    """Return the `_stamps` and `_unsaved` of a model whose present state is in this store."""
    if root is None:
        return frozenset(), None
    history = History(root)
    return frozenset(filter(None, [history.stamp])), None if history.updates is None else {}


def _refuse_changed(root: Folder) -> None:
    if history := History(root).changes:
        raise StoreError(
            f"The model in {root} has been changed since this fit (last: {history[-1]}). Open it "
            "with dcosim.load, or pass overwrite=True (--overwrite) to drop the changes."
        )


def _summaries(parameters: dict[str, Any]) -> dict[str, Any]:
    flat = {"block_size": settings.block_size()}
    for name, value in parameters.items():
        if name == "xsim" and value is not None:
            flat |= {f"xsim.{inner}": summarise(each) for inner, each in value.items()}
            value = "given"
        flat[name] = summarise(value)
    return flat


def estimator_class(kind: str) -> Any:
    """Return the public class of this name. Importing it registers the types that it stores."""
    package = import_module("dcosim")
    found = getattr(package, kind, None)
    if not isinstance(found, type) or not issubclass(found, Estimator):
        raise StoreError(f"The store holds a {kind!r}, which is unknown here. Upgrade dcosim.")
    return found


def load(store: Location) -> Any:
    """Return the estimator that `save`, or a fit with `store=`, wrote to a path or URL."""
    root = open_folder(store)
    record = finished_record(root)
    if record.kind == CORPUS:
        raise StoreError(f"{root} holds a corpus, not an estimator. Use dcosim.open_corpus.")
    cls = estimator_class(record.kind)
    # Before the state: a stamp that is too old can only make a later save refuse.
    ties = _ties_to(root)
    content = load_state(root, root / "model")
    parameters = dict(content["parameters"])
    if parameters.get("xsim") is not None:
        parameters["xsim"] = estimator_class("XSim")(**parameters["xsim"])
    estimator = cls(**parameters)
    estimator._stamps, estimator._unsaved = ties
    estimator._adopt(content, record)
    return estimator
