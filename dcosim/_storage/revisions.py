"""Later states of a stored model. Each replaces the last in one write, and can be taken back.

`model/zarr.json` names all of a model's arrays, so whoever swaps that file swaps the model.
"""

import contextlib
import uuid
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..errors import StoreError
from .arrays import create_group
from .folders import Folder
from .lease import lease
from .record import FORMAT_VERSION, finished_record
from .state import save_revised_state

_STATE = "zarr.json"


def history_in(root: Folder) -> list[str]:
    """Return what was done to the stored model since its fit."""
    return (root / "model").read_json(_STATE)["attributes"].get("history", [])


@contextlib.contextmanager
def _revisions(root: Folder) -> Iterator[Folder]:
    with lease(root):
        yield root / f"results-{finished_record(root).token}" / "revisions"


def revise(root: Folder, content: Any, history: list[str], overwrite: bool) -> None:
    """Store a later state of the model in `root`, and keep the present one for `undo`."""
    with _revisions(root) as folder:
        stored = history_in(root)
        if stored != history[: len(stored)] and not overwrite:
            raise StoreError(
                f"The model in {root} has changes that this one lacks (the last: {stored[-1]}). "
                "Load it again, choose another store, or pass overwrite=True."
            )
        before = uuid.uuid4().hex
        create_group(folder)
        (folder / before).write_json(_STATE, (root / "model").read_json(_STATE))
        # An older release would open the store, and know nothing of the changes.
        replace(finished_record(root), format_version=FORMAT_VERSION).write(root)
        save_revised_state(content, root, root / "model", folder, history=history, before=before)


def undo(root: Folder) -> list[str]:
    """Bring back the state before the last `revise`, and return the changes that are taken back."""
    with _revisions(root) as folder:
        last = (root / "model").read_json(_STATE)["attributes"]
        if "before" not in last:
            raise StoreError(f"The model in {root} is as it was first saved: nothing to undo.")
        (root / "model").write_json(_STATE, (folder / last["before"]).read_json(_STATE))
        (folder / last["before"]).remove()
        return last["history"][len(history_in(root)) :]
