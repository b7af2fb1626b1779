"""A folder of results: the stores of a run, and the files that people read."""

import contextlib
import json
import logging
import os
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import pandas as pd

from .. import __version__
from .._display.tables import csv_of, name_to_show, parquet_bytes
from .._display.workbook import check_sheet_fits
from .._ingest.dataset import Dataset
from .._ingest.reading import listed
from .._ingest.store import open_dataset
from .._storage.folders import Folder, LocalFolder, open_folder, with_slashes
from .._storage.lease import lease
from .._storage.record import find_record, refuse_foreign, replace_store
from ..errors import ClusterError, DcosimError, MissingFileError, StoreError
from .history import History, batches_in, remove_batches
from .ledger import CORPUS_STORE, MODEL_STORE, SUMMARY, UPDATES, Ledger, holds_results
from .row_tables import RowTable

REPORT, WORKBOOK = "report.html", "results.xlsx"
#: The tables of `cocluster`.
TOPIC_TABLES = ("rows", "columns", "clusters")
#: The folder in which stores are made that are to replace others.
_NEXT = ".dcosim-next"

log = logging.getLogger("dcosim")


def is_finished(store: Folder) -> bool:
    return (found := find_record(store)) is not None and found.complete


@dataclass(frozen=True)
class ResultsFolder:
    folder: Folder
    #: The names of the files that this run writes.
    files: list[str]
    #: Where this run makes its stores, and whether they are to replace others.
    stores: Folder
    replaces: bool = False
    #: Whether the files are there already and read-only, so that the run is only printed.
    is_sealed: bool = False
    #: Where the rows came from: the ledger's `input`, `settings` and `corpus`.
    origin: dict[str, Any] = field(default_factory=dict)
    began: float = field(default_factory=time.perf_counter)

    @classmethod
    def checked(
        cls,
        place: str,
        tables: Sequence[str],
        *,
        parquet: bool,
        overwrite: bool,
        dry_run: bool = False,
        report: bool = True,
        excel: bool = False,
        taken_in: Collection[str] = (),
    ) -> Self:
        """Refuse, before any work, to write over files that dcosim did not make.

        The user's changes to the files `taken_in` are the very edits that are to be made.
        """
        folder, endings = open_folder(place), ["csv", "parquet"] if parquet else ["csv"]
        if isinstance(folder, LocalFolder) and os.path.isfile(folder.path):
            raise StoreError(f"{folder} is a file. Give a folder for the results.")
        for store in (CORPUS_STORE, MODEL_STORE):
            refuse_foreign(folder / store)
        files = [f"{table}.{ending}" for table in tables for ending in endings]
        files += [SUMMARY] + [REPORT] * report + [WORKBOOK] * excel
        Ledger(folder).check(files, overwrite, taken_in)
        has_stores = any(find_record(folder / store) for store in (CORPUS_STORE, MODEL_STORE))
        is_sealed = not dry_run and Ledger(folder).is_sealed(files)
        return cls(folder, files, folder, has_stores and overwrite and not dry_run, is_sealed)

    @classmethod
    def reopened(
        cls, place: str, *, excel: bool, overwrite: bool, taken_in: Collection[str] = ()
    ) -> Self:
        """Open finished results, to write again the kinds of file that they have."""
        folder = open_folder(place)
        if find_record(folder / MODEL_STORE) is None or not holds_results(folder):
            raise MissingFileError(
                f"{folder} lacks {MODEL_STORE} or the files that go with it. Give a folder that "
                "`dcosim cocluster` has finished."
            )
        notes = Ledger(folder).read()
        written = notes.get("files") or folder.names()
        parquet, excel = "rows.parquet" in written, excel or WORKBOOK in written
        opened = cls.checked(
            place,
            TOPIC_TABLES,
            parquet=parquet,
            overwrite=overwrite,
            excel=excel,
            taken_in=taken_in,
        )
        return opened.coming_from(
            notes.get("input"), notes.get("settings", {}), notes.get("corpus")
        )

    def coming_from(
        self, source: str | None, settings: dict[str, Any], corpus: dict[str, Any] | None = None
    ) -> Self:
        """Return the folder with its origin. `corpus` is a `link_to` a store elsewhere."""
        files = {n: name_to_show(v) for n, v in settings.items() if n in ("vectors", "encoder")}
        origin = {"input": source and name_to_show(source), "settings": settings | files}
        return replace(self, origin=origin | {"corpus": corpus})

    def with_table(self, table: str) -> Self:
        """Return the folder with a table that only some data have, unless the name is taken."""
        files = [name.replace("rows", table) for name in self.files if name.startswith("rows.")]
        own = Ledger(self.folder).read().get("files", {})
        if taken := [name for name in files if name not in own and self.folder.exists(name)]:
            log.warning(
                "%s is not dcosim's, so the %s are not written", self.folder / taken[0], table
            )
            return self
        return replace(self, files=self.files + files)

    def link_to(self, store: str) -> dict[str, Any]:
        """Return what finds a corpus store again, whether it moves with this folder or stays."""
        corpus = open_folder(store)
        places, record = [corpus.path], find_record(corpus)
        if isinstance(corpus, LocalFolder) and isinstance(self.folder, LocalFolder):
            with contextlib.suppress(ValueError):  # on another drive
                places.insert(0, with_slashes(os.path.relpath(corpus.path, self.folder.path)))
        return {"places": places, "fingerprint": record and record.details.get("fingerprint")}

    @property
    def history(self) -> History:
        return History(self.folder / MODEL_STORE)

    def _first_rows(self) -> Dataset:
        link = self.origin.get("corpus") or {"places": [CORPUS_STORE]}
        for place in link["places"]:
            is_relative = not os.path.isabs(place) and "://" not in place
            store = open_folder(f"{self.folder}/{place}" if is_relative else place)
            if is_finished(store):
                data = open_dataset(store.path)
                if link.get("fingerprint") in (None, data.matrix.fingerprint):
                    return data
        raise MissingFileError(
            f"The tables and the report need the rows that were fitted, which were in {store}. "
            "Put that store back as it was."
        )

    def rows(self, changes: Sequence[str]) -> list[Dataset | None]:
        """Return the fitted corpus, and each batch of these changes; None for a lost one."""
        stores = [self.folder / UPDATES / f"{name}.zarr" for name in batches_in(changes)]
        return [
            self._first_rows(),
            *(open_dataset(s.path) if is_finished(s) else None for s in stores),
        ]

    @contextlib.contextmanager
    def held(self) -> Iterator[Self]:
        """Yield the folder for a run. Stores that it overwrites stay whole until it succeeds.

        An interruption leaves the new stores, so that the next try need not encode again.
        """
        if not self.replaces:
            yield self
            return
        staged, corpus, model = (self.folder / n for n in (_NEXT, CORPUS_STORE, MODEL_STORE))
        with lease(model) as check:
            with lease(corpus) if find_record(corpus) else contextlib.nullcontext():
                pass  # a corpus that another run is writing is refused before any work
            try:
                yield replace(self, stores=staged)
            except DcosimError as error:
                if not isinstance(error, ClusterError):
                    staged.remove_or_warn()
                raise
            check()
            if is_finished(staged / CORPUS_STORE):
                with lease(corpus):
                    replace_store(corpus, staged / CORPUS_STORE)
            replace_store(model, staged / MODEL_STORE)
            staged.remove()
        remove_batches(self.folder / UPDATES)

    def check_sheet_fits(self, n_rows: int) -> None:
        if WORKBOOK in self.files:
            check_sheet_fits(n_rows, "rows")

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Replace the files."""
        if self.is_sealed:
            yield
            return
        Ledger(self.folder).begin(self.files, **self.origin)
        yield
        Ledger(self.folder).close(self.files)

    def write_table(self, name: str, table: RowTable | pd.DataFrame) -> None:
        if self.is_sealed or f"{name}.csv" not in self.files:
            return
        is_whole = isinstance(table, pd.DataFrame)
        self.folder.put(f"{name}.csv", [csv_of(table, True).encode()] if is_whole else table.csv())
        if f"{name}.parquet" in self.files:
            self.folder.put(f"{name}.parquet", parquet_bytes([table] if is_whole else table))

    def write_file(self, name: str, content: str | bytes) -> None:
        if not self.is_sealed:
            encoded = content.encode(errors="replace") if isinstance(content, str) else content
            self.folder.put(name, [encoded])

    def _holding_texts(self, data: Dataset) -> dict[str, list[str]]:
        """Return the files that hold whole texts, and those that quote from them."""
        if not data.is_text:
            return {"whole": [], "excerpts": []}
        stores = CORPUS_STORE, UPDATES
        whole = [n for n in stores if (self.stores / n).names() or (self.folder / n).names()]
        if data.fields and not set(listed(data.reading["text"])).isdisjoint(data.fields.columns):
            whole += [
                MODEL_STORE,
                *(n for n in self.files if n.startswith("rows.") or n == WORKBOOK),
            ]
        names = REPORT, WORKBOOK, "clusters.csv", "clusters.parquet"
        quoting = [name for name in names if name in self.files and name not in whole]
        return {"whole": whole, "excerpts": quoting}

    def write_summary(
        self, data: Dataset, settings: dict[str, Any], **facts: Any
    ) -> dict[str, Any]:
        summary = {
            "dcosim": __version__,
            "input": self.origin["input"],
            "files_with_texts": self._holding_texts(data),
            "settings": settings | self.origin["settings"],
            "seconds": round(time.perf_counter() - self.began, 1),
            **facts,
        }
        self.write_file(
            SUMMARY, json.dumps(summary, indent=2, ensure_ascii=False, default=str) + "\n"
        )
        return summary
