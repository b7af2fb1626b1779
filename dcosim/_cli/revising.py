"""A folder of results that is opened again, to be edited or updated."""

from dataclasses import dataclass
from typing import Any, Self

from .._corpus.corpus import Corpus
from .._corpus.ingest import ingest
from .._estimators.base import load
from .._ingest.dataset import Dataset
from .._ingest.store import open_dataset
from .._storage import revisions
from .._storage.folders import Folder, open_folder
from .._storage.record import find_record
from ..errors import InputError, MissingFileError
from .inputs import CORPUS_STORE, MODEL_STORE, UPDATES
from .ledger import Ledger
from .outputs import SUMMARY, WORKBOOK, ResultsFolder
from .topics import TABLES, publish


@dataclass
class Revision:
    results: ResultsFolder
    #: As the last command wrote it.
    summary: dict[str, Any]
    model: Any

    @classmethod
    def of(cls, place: str, excel: bool, running: dict[str, Any]) -> Self:
        """Open the results, and refuse them before any work if their files cannot be replaced."""
        folder = open_folder(place)
        if find_record(folder / MODEL_STORE) is None or not folder.exists(SUMMARY):
            raise MissingFileError(
                f"{folder} lacks {MODEL_STORE} or {SUMMARY}. Give a folder that `dcosim cocluster` "
                "has finished."
            )
        model, written = load(str(folder / MODEL_STORE)), Ledger(folder).names()
        if not hasattr(model, "rename") or hasattr(model, "ranking_"):
            raise InputError(f"{folder} holds a {type(model).__name__}, not topics of `cocluster`.")
        parquet, excel = "rows.parquet" in written, excel or WORKBOOK in written
        results = ResultsFolder.checked(place, TABLES, parquet, running, excel=excel)
        return cls(results, folder.read_json(SUMMARY), model)

    @property
    def _store(self) -> Folder:
        return self.results.folder / MODEL_STORE

    def _batch_store(self, identity: str) -> Folder:
        return self.results.folder / UPDATES / f"{identity}.zarr"

    def model_for(self, changes: list[str]) -> Any:
        """Return the model, if it can make these changes."""
        beyond = [change for change in changes if change != "--rename"]
        if beyond and not hasattr(self.model, "merge"):
            raise InputError(
                f"{beyond[0]} needs the results of --method auto. These are of "
                f"{type(self.model).__name__}, whose clusters can only be renamed."
            )
        return self.model

    def rows(self) -> Dataset:
        """Return the first corpus and every batch since, over the model's columns."""
        own = self.results.folder / CORPUS_STORE
        # A summary of 0.1.0 does not say whether INPUT was itself the store.
        first = self.summary.get("corpus", None if find_record(own) else self.summary["input"])
        later = map(self._batch_store, getattr(self.model, "_batches", [])[1:])
        stores = [first or str(own), *map(str, later)]
        if lost := [store for store in stores if find_record(open_folder(store)) is None]:
            raise MissingFileError(
                f"The tables and the report need the rows, which were in {lost[0]}. Put that store "
                "back. If the update was made in Python, go on there, or take it back with --undo."
            )
        return self.model._fitted_rows([*map(open_dataset, stores)], is_raw=True)

    def keep(self, batch: Dataset) -> None:
        """Store the rows that the model has just taken in, for later tables, reports and splits."""
        ingest(Corpus(batch), str(self._batch_store(self.model._batches[-1])), overwrite=True)

    def undo(self) -> list[str]:
        undone = revisions.undo(self._store)
        self.model = load(str(self._store))
        return undone

    def finish(self) -> dict[str, Any]:
        """Save the model, which is the one step that counts, and then write the files from it."""
        data = self.rows()
        self.results.check_sheet_fits(data)
        self.model.save(str(self._store))
        source, settings = self.summary["input"], self.summary["settings"]
        known = {"corpus": self.summary["corpus"]} if "corpus" in self.summary else {}
        return publish(self.model, data, self.results, source, settings, is_revision=True, **known)
