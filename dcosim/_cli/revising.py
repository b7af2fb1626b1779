"""A folder of results that is opened again, to be edited or updated."""

import logging
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Self

from .._estimators.base import load
from .._estimators.clusterer import clusters_of
from .._estimators.given_rows import LabelledRows
from .._results.folder import ResultsFolder
from .._results.ledger import Ledger
from ..errors import InputError
from .topics import publish

log = logging.getLogger("dcosim")
_OF_TITLES = ("--rename", "--titles")


@dataclass
class Revision:
    """The model changes in one write, and the files follow. Until then the change is pending."""

    results: ResultsFolder
    model: Any

    @classmethod
    def of(
        cls,
        place: str,
        changes: list[str],
        excel: bool,
        running: dict[str, Any],
        taken_in: Collection[str] = (),
    ) -> Self:
        """Open the results, and refuse before any work if they cannot take these changes."""
        results = ResultsFolder.reopened(
            place, excel=excel, overwrite="overwrite" in running, taken_in=taken_in
        )
        model = load(results.history.root.path)
        kind, beyond = type(model).__name__, [each for each in changes if each not in _OF_TITLES]
        if not hasattr(model, "rename") or hasattr(model, "ranking_"):
            raise InputError(f"{results.folder} holds a {kind}, not topics of `cocluster`.")
        if beyond and not hasattr(model, "merge"):
            raise InputError(
                f"{beyond[0]} needs the results of --method auto. These are of {kind}, whose "
                "clusters can only be renamed."
            )
        results.rows(())
        return cls(results, model)

    @property
    def changes(self) -> list[str]:
        return list(clusters_of(self.model).history)

    def _stored_rows(self) -> LabelledRows:
        return LabelledRows.of_stores(self.model, self.results.rows(self.changes))

    def all_rows(self) -> Any:
        if not (given := self._stored_rows()).are_fitted:
            raise InputError(
                f"This edit needs all the rows, and {self.results.folder} lacks a batch in its "
                "folder updates. Put that back, or edit in Python with a list of the batches."
            )
        return given.data

    def is_pending(self, request: str) -> bool:
        """Return whether this request changed the model, and was then interrupted."""
        pending = Ledger(self.results.folder).read().get("pending")
        return pending == {"request": request, "changes": self.changes}

    def _announce(self, request: str, changes: list[str]) -> None:
        if changes != self.results.history.changes:
            Ledger(self.results.folder).note(pending={"request": request, "changes": changes})

    def undo(self, request: str) -> list[str]:
        """Take the last change back, and return what it did."""
        history, before = self.results.history, self.changes
        self._announce(request, history.changes_after_undo)
        history.undo()
        self.model = load(history.root.path)
        return before[len(self.changes) :]

    def save(self, request: str) -> None:
        self.results.check_sheet_fits(clusters_of(self.model).shape[0])
        self._announce(request, self.changes)
        self.model.save(self.results.history.root.path)

    def publish(self) -> dict[str, Any]:
        if not self.results.is_sealed:
            self.results.history.tidy()
        if not (given := self._stored_rows()).are_fitted:
            log.info(
                "The folder lacks the rows of an update, so the report has no examples of them"
            )
        return publish(self.model, given, self.results)

    def close(self) -> None:
        if not self.results.is_sealed:
            Ledger(self.results.folder).note(pending=None)
