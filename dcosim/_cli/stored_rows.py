"""The rows of a corpus store or of a folder of results, opened only to be read."""

import logging
from dataclasses import dataclass, replace
from typing import Any, Self

from .._estimators.clusterer import Clusterer, clusters_of
from .._estimators.given_rows import LabelledRows
from .._ingest.dataset import Dataset
from .._ingest.fields import KeptField
from .._ingest.store import open_dataset
from .._results.folder import ResultsFolder
from .._results.history import batches_in
from .._results.ledger import Ledger
from .._storage.folders import open_folder
from .._storage.record import CORPUS, find_record, read_record
from .._types import Array
from .inputs import load_model, model_location

log = logging.getLogger("dcosim")


@dataclass(frozen=True, eq=False)
class StoredTopics:
    """What a place holds. A corpus has no model, and a model's own store has no rows."""

    data: Dataset | None
    model: Any = None
    #: The rows' clusters, if the model has any.
    labels: Array | None = None
    is_updated: bool = False

    @classmethod
    def at(cls, place: str) -> Self:
        folder = open_folder(place)
        if read_record(open_folder(model_location(place))).kind == CORPUS:
            return cls(open_dataset(place))
        model = load_model(place)
        if find_record(folder) is not None:
            return cls(None, model)
        link = Ledger(folder).read().get("corpus")
        results = ResultsFolder(folder, [], folder).coming_from(None, {}, link)
        if not isinstance(model, Clusterer):
            return cls(results.rows(())[0], model)
        changes = results.history.changes
        given = LabelledRows.of_stores(model, results.rows(changes))
        data = given.data
        if given.places is not None:
            lost = f"{len(model.row_labels_) - len(given.places):,}"
            log.warning("The folder lacks the store of an update, so %s rows are left out", lost)
            data = replace(data, row_names=model.row_names_[given.places])
        return cls(data, model, given.labels, given.are_fitted and bool(batches_in(changes)))

    def topics_of(self, rows: Array) -> dict[str, Array]:
        """Return the columns `cluster` and `title` of these rows, or none without clusters."""
        if self.labels is None:
            return {}
        labels = self.labels[rows]
        return {"cluster": labels, "title": clusters_of(self.model).titles_by_label[labels]}

    def with_latest_fields(self) -> Dataset:
        """Return the rows with the model's fields, for an update may have refreshed some."""
        assert self.data is not None
        if not self.is_updated or (fields := self.data.fields) is None:
            return self.data
        table = self.model.row_table()
        latest = {name: table.get(f"{name}_kept", table.get(name)) for name in fields.columns}
        columns = {name: KeptField(values.array) for name, values in latest.items()}
        return replace(self.data, fields=replace(fields, columns=columns, chosen=None))
