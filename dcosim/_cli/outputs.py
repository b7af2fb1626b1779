"""The files in a folder of results."""

import contextlib
import json
import os
import re
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from .. import __version__
from .._display.tables import with_texts
from .._display.workbook import check_sheet_fits
from .._estimators.base import Estimator
from .._estimators.xsim import UsesXSim
from .._ingest.dataset import Dataset
from .._storage.folders import Folder, LocalFolder, open_folder
from .._storage.record import find_record, refuse_foreign
from ..errors import StoreError
from .inputs import CORPUS_STORE, MODEL_STORE, UPDATES, read_input
from .ledger import Ledger
from .replacing import replacing_stores
from .row_tables import csv_by_tasks
from .terminal import harmless

SUMMARY, WORKBOOK = "summary.json", "results.xlsx"
_XSIM_SETTINGS = ("n_iter", "norm", "power", "prune", "decay", "quantile", "group_size")


def printable(table: pd.DataFrame) -> pd.DataFrame:
    """Return the table with escapes in place of characters that steer a terminal."""
    return with_texts(table, harmless)


def _parquet(tables: Iterable[pd.DataFrame]) -> pa.Buffer:
    pieces = [pa.Table.from_pandas(table, preserve_index=False) for table in tables]
    sink = pa.BufferOutputStream()
    pyarrow.parquet.write_table(pa.concat_tables(pieces, promote_options="permissive"), sink)
    return sink.getvalue()


@dataclass(frozen=True)
class ResultsFolder:
    """A folder that holds the stores of a run, and what people read of it."""

    folder: Folder
    #: The names of the files that this run writes.
    files: list[str]
    #: Where this run makes its stores, and whether they are to replace others.
    stores: Folder
    replaces: bool = False
    #: Whether the files are there already and read-only, so that the run is only printed.
    is_sealed: bool = False
    began: float = field(default_factory=time.perf_counter)

    @classmethod
    def checked(
        cls,
        place: str,
        tables: list[str],
        parquet: bool,
        running: dict[str, Any],
        report: bool = True,
        excel: bool = False,
    ) -> "ResultsFolder":
        """Refuse, before any work, to write over files that dcosim did not make."""
        folder, endings = open_folder(place), ["csv", "parquet"] if parquet else ["csv"]
        if isinstance(folder, LocalFolder) and os.path.isfile(folder.path):
            raise StoreError(f"{folder} is a file. Give a folder for the results.")
        for store in (CORPUS_STORE, MODEL_STORE):
            refuse_foreign(folder / store)
        files = [f"{table}.{ending}" for table in tables for ending in endings]
        files += [SUMMARY] + ["report.html"] * report + [WORKBOOK] * excel
        Ledger(folder).check(files, bool(running.get("overwrite")))
        has_stores = any(find_record(folder / store) for store in (CORPUS_STORE, MODEL_STORE))
        replaces = has_stores and bool(running.get("overwrite")) and not running.get("dry_run")
        is_sealed = not running.get("dry_run") and Ledger(folder).is_sealed(files)
        return cls(folder, files, folder, replaces, is_sealed)

    @contextlib.contextmanager
    def held(self) -> Iterator["ResultsFolder"]:
        """Yield the folder for a run. Stores that it overwrites stay whole until it succeeds."""
        if not self.replaces:
            yield self
            return
        with replacing_stores(self.folder) as stores:
            yield replace(self, stores=stores)
        self._remove_updates()

    @property
    def corpus_store(self) -> str:
        return str(self.stores / CORPUS_STORE)

    def read(self, source: str, reading: dict[str, Any], running: dict[str, Any]) -> Dataset:
        """Return INPUT as a dataset. Texts that were encoded before are not encoded again."""
        if self.replaces and "encoder" in reading:
            for store in (self.stores / CORPUS_STORE, self.folder / CORPUS_STORE):
                if (found := find_record(store)) is not None and found.complete:
                    with contextlib.suppress(StoreError):  # then it holds other input
                        return read_input(source, str(store), reading, {})
        return read_input(source, self.corpus_store, reading, running)

    def fit_options(self, seed: int | None, running: dict[str, Any]) -> dict[str, Any]:
        overwrite = bool(running.get("overwrite"))
        return {
            "store": str(self.stores / MODEL_STORE),
            "overwrite": overwrite,
            "random_state": seed,
        }

    @contextlib.contextmanager
    def writing(self, sparing: Collection[str] = ()) -> Iterator[None]:
        """Replace the files. Those `sparing` names stay until their successors are written."""
        if self.is_sealed:
            yield
            return
        Ledger(self.folder).begin(self.files, sparing)
        yield
        Ledger(self.folder).close(self.files)

    def write_table(self, name: str, pieces: list[Callable[[], pd.DataFrame]]) -> None:
        if self.is_sealed:
            return
        self.folder.put(f"{name}.csv", csv_by_tasks(pieces))
        if f"{name}.parquet" in self.files:
            self.folder.put(f"{name}.parquet", [_parquet(piece() for piece in pieces)])

    def write_bytes(self, name: str, content: bytes) -> None:
        if not self.is_sealed:
            self.folder.put(name, [content])

    def write_text(self, name: str, text: str) -> None:
        self.write_bytes(name, text.encode(errors="replace"))

    def check_sheet_fits(self, data: Dataset) -> None:
        if WORKBOOK in self.files:
            check_sheet_fits(data.shape[0], "rows")

    def _remove_updates(self) -> None:
        """Remove the batches of a model that has been replaced."""
        for name in (self.folder / UPDATES).names():
            if re.fullmatch(r"[0-9a-f]{16}\.zarr", name) and find_record(
                self.folder / UPDATES / name
            ):
                (self.folder / UPDATES / name).remove()

    def write_summary(
        self, source: str, model: Estimator, data: Dataset, **more: Any
    ) -> dict[str, Any]:
        settings = model._record.parameters | more.pop("settings", {})
        if isinstance(model, UsesXSim):
            used = model._holder.get_params().items()
            settings |= {f"xsim.{name}": value for name, value in used if name in _XSIM_SETTINGS}
            settings = {name: value for name, value in settings.items() if name != "xsim"}
        summary = {
            "dcosim": __version__,
            "input": source,
            "method": type(model).__name__,
            "n_rows": data.shape[0],
            "n_columns": data.shape[1],
            "nnz": data.matrix.nnz,
            "seed": model.seed_,
            "settings": settings,
            "seconds": round(time.perf_counter() - self.began, 1),
            **more,
        }
        self.write_text(SUMMARY, json.dumps(summary, indent=2, ensure_ascii=False) + "\n")
        return summary
