"""The states of a stored model. Each replaces the last in one write, and can be taken back.

`model/zarr.json` names all of a model's arrays, so whoever swaps that file swaps the model. Arrays
are named by their content, so a state adds only those that changed.
"""

import json
import re
import uuid
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .._corpus.corpus import Corpus
from .._corpus.ingest import ingest
from .._display.tables import home_and_name
from .._ingest.dataset import Dataset
from .._storage.arrays import create_group
from .._storage.folders import Folder
from .._storage.lease import lease
from .._storage.record import FORMAT_VERSION, Record, find_record, finished_record
from .._storage.state import save_revised_state, save_state
from ..errors import StoreError
from .ledger import MODEL_STORE, UPDATES, holds_results

#: How far back `undo` reaches. An update changes most of the arrays, so fewer of those are kept.
STATES_KEPT, UPDATES_KEPT = 20, 3
_STATE, _REVISIONS = "zarr.json", "revisions"
_UPDATE = re.compile(r"update with \d+ rows, ([0-9a-f]{16})")


def update_entry(n_rows: int, batch: str) -> str:
    """Return the history's line for a batch. It names the batch's store."""
    return f"update with {n_rows} rows, {batch}"


def batches_in(changes: Collection[str]) -> list[str]:
    return [found[1] for found in map(_UPDATE.fullmatch, changes) if found]


def remove_batches(updates: Folder, sparing: Collection[str] = ()) -> None:
    for name in updates.names():
        is_spent = re.fullmatch(r"[0-9a-f]{16}\.zarr", name) and name[:16] not in sparing
        if is_spent and find_record(updates / name):
            (updates / name).remove()


def write_first_state(content: Any, root: Folder, record: Record, changes: Sequence[str]) -> None:
    # Under the run's token, so that a model loaded earlier cannot read its successor's arrays.
    results = root / f"results-{record.token}"
    create_group(results)
    if "_clusters" not in content["fitted"]:  # it will never change, so it needs no digests
        save_state(content, root, root / "model", results)
        return
    create_group(results / _REVISIONS)
    save_revised_state(content, root, root / "model", results / _REVISIONS, history=list(changes))


@dataclass(frozen=True)
class History:
    #: The model's store.
    root: Folder

    @property
    def _present(self) -> dict[str, Any]:
        return (self.root / "model").read_json(_STATE)["attributes"]

    @property
    def changes(self) -> list[str]:
        """What was done to the stored model since its fit."""
        return self._present.get("history", [])

    @property
    def stamp(self) -> str | None:
        """A name that is new after each save or undo, or None before the first."""
        return self._present.get("stamp")

    @property
    def updates(self) -> Folder | None:
        """Where the batches are kept, if the store lies in a folder of results."""
        home, name = home_and_name(self.root.path)
        return home / UPDATES if name == MODEL_STORE and holds_results(home) else None

    @property
    def _results(self) -> Folder:
        return self.root / f"results-{finished_record(self.root).token}"

    def _before(self, state: dict[str, Any]) -> dict[str, Any] | None:
        folder = self._results / _REVISIONS / state.get("before")
        is_kept = "before" in state and folder.exists(_STATE)
        return folder.read_json(_STATE)["attributes"] if is_kept else None

    def revise(
        self,
        content: Any,
        changes: list[str],
        stamps: Collection[str],
        batches: Mapping[str, Dataset],
        overwrite: bool,
    ) -> str:
        """Store a later state of the model, and return its stamp.

        `stamps` are those of the states that it comes from, and `batches` the rows that it adds.
        """
        with lease(self.root):
            present, revisions = self._present, self._results / _REVISIONS
            if not overwrite:
                self._refuse_losing(present, changes, stamps)
            if (updates := self.updates) is not None:
                for name, batch in batches.items():
                    ingest(Corpus(batch), str(updates / f"{name}.zarr"), overwrite=True)
            before, stamp = uuid.uuid4().hex, uuid.uuid4().hex
            create_group(revisions)
            create_group(revisions / before, present)
            # An older release would open the store, and know nothing of the changes.
            replace(finished_record(self.root), format_version=FORMAT_VERSION).write(self.root)
            notes = {"history": changes, "before": before, "stamp": stamp}
            save_revised_state(content, self.root, self.root / "model", revisions, **notes)
            self._remove_unused()
            return stamp

    def _refuse_losing(
        self, present: dict[str, Any], changes: list[str], stamps: Collection[str]
    ) -> None:
        stored = present.get("history", [])
        if stored != changes[: len(stored)]:
            fault = f"has changes that this one lacks (the last: {stored[-1]})"
        elif present.get("stamp") not in (None, *stamps):
            fault = "was changed, or had a change undone, since this one was loaded"
        else:
            return
        raise StoreError(
            f"The model in {self.root} {fault}. Load it again, choose another store, or pass "
            "overwrite=True."
        )

    def _undoable(self) -> dict[str, Any]:
        present = self._present
        if (earlier := self._before(present)) is not None:
            return earlier
        limit = f"keeps only its last {STATES_KEPT} changes, and {UPDATES_KEPT} updates at most"
        why = limit if "before" in present else "is as it was first saved"
        raise StoreError(f"The model in {self.root} {why}: nothing to undo.")

    @property
    def changes_after_undo(self) -> list[str]:
        return self._undoable().get("history", [])

    def undo(self) -> None:
        """Bring back the state before the last `revise`, and delete what only that one held."""
        with lease(self.root):
            create_group(self.root / "model", self._undoable() | {"stamp": uuid.uuid4().hex})
            self._remove_unused()

    def tidy(self) -> None:
        """Delete what an interrupted change left behind."""
        with lease(self.root):
            self._remove_unused()

    def _kept_states(self) -> list[dict[str, Any]]:
        """Return the present state, and those before it that `undo` may reach."""
        states, n_updates = [self._present], 0
        while len(states) <= STATES_KEPT and (earlier := self._before(states[-1])):
            later = states[-1].get("history", [])
            n_updates += batches_in(later) != batches_in(earlier.get("history", []))
            if n_updates > UPDATES_KEPT:
                break
            states.append(earlier)
        return states

    def _remove_unused(self) -> None:
        states, results = self._kept_states(), self._results
        pattern = rf'"results-[0-9a-f]{{16}}/(?:{_REVISIONS}/)?([^/"]+)'
        used = {_STATE, _REVISIONS, *re.findall(pattern, json.dumps(states))}
        used.update(state["before"] for state in states[:-1])
        for folder in results, results / _REVISIONS:
            for name in set(folder.names()) - used:
                (folder / name).remove()
        if (updates := self.updates) is not None:
            remove_batches(updates, {b for s in states for b in batches_in(s.get("history", []))})
