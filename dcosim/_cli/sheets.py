"""The files of `edit --titles` and `--moves`: tables as a spreadsheet gives them back."""

import csv
import io
import re
import zipfile
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from .._display.tables import home_and_name, read_file, without_guard
from .._ingest.names import comparable
from .._results.clusters import Clusters
from .._results.ledger import Ledger
from .._storage.folders import open_folder
from ..errors import InputError

#: The columns of the folder's own tables. Any other is the user's, and would be lost with the file.
_OWN_COLUMNS = {
    "clusters.csv": "cluster title size nearest share terms parent example",
    "rows.csv": "index name cluster confidence label title",
}
_LEVEL = re.compile(r"level_(\d+)(_title)?")


def _lines_of(path: str) -> list[list[str]]:
    content = read_file(path)
    try:
        if path.lower().endswith(".xlsx"):
            sheet = pd.read_excel(io.BytesIO(content), header=None, dtype=str, na_filter=False)
            return sheet.to_numpy().tolist()
        text = content.decode("utf-16" if content[:2] == b"\xff\xfe" else "utf-8-sig")
        delimiter = max(",;\t", key=text.partition("\n")[0].count)
        lines = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True)
        return [list(map(without_guard, line)) for line in lines]
    except (ValueError, csv.Error, zipfile.BadZipFile) as error:
        raise InputError(f"{path} cannot be read: {error}. Save it as CSV in UTF-8.") from None


@dataclass(frozen=True, eq=False)
class EditedTable:
    path: str
    #: Text, indexed by the line's number.
    cells: pd.DataFrame

    @classmethod
    def read(cls, path: str) -> Self:
        header, *lines = _lines_of(path) or [[]]
        filled = {n: line for n, line in enumerate(lines, 2) if "".join(line).strip()}
        for number, line in filled.items():
            if "".join(line[len(header) :]):
                raise InputError(
                    f"{path}, line {number} has more cells than the header. Put quotation marks "
                    "around text that has a comma."
                )
        names = [name.strip().lower() for name in header]
        cells = [(line + [""] * len(names))[: len(names)] for line in filled.values()]
        table = pd.DataFrame(cells, list(filled), names, dtype=object)
        return cls(path, table.loc[:, ~table.columns.duplicated()])

    def own_file_of(self, place: str) -> list[str]:
        """Return the file's name if it is a table of these results, with no column added."""
        home, name = home_and_name(self.path)
        if name not in _OWN_COLUMNS or home.path != open_folder(place).path:
            return []
        settings = Ledger(home).read().get("settings", {})
        kept = np.hstack([settings.get(option) or [] for option in ("keep", "time", "batch")])
        own = {*_OWN_COLUMNS[name].split(), *(str(each).lower() for each in kept)}
        is_own = (
            each.removesuffix("_kept") in own or _LEVEL.fullmatch(each) for each in self.cells
        )
        return [name] * all(is_own)

    def _column(self, name: str) -> pd.Series:
        if name not in self.cells:
            raise InputError(f"{self.path} needs a column named {name}. Add it to the first line.")
        return self.cells[name]

    def _numbers(self, name: str) -> pd.Series:
        cells = self._column(name).str.strip().str.removesuffix(".0")
        if len(wrong := cells[~cells.str.fullmatch(r"-?[0-9]{1,9}").astype(bool)]):
            raise InputError(
                f"{self.path}, line {wrong.index[0]}: {name} must be a number, not "
                f"{wrong.iloc[0]!r:.60}."
            )
        return cells.astype(int)

    def _changed_titles(self, groups: Clusters, numbers: str, titles: str) -> dict[int, str]:
        """Return the titles that differ from the present ones. An empty cell changes nothing."""
        changed: dict[int, str] = {}
        for (line, group), cell in zip(
            self._numbers(numbers).items(), self._column(titles), strict=True
        ):
            groups.checked(group)
            is_new = (title := cell.strip()) not in ("", groups.titles[group].strip())
            if is_new and changed.setdefault(group, title) != title:
                raise InputError(
                    f"{self.path}, line {line} gives {numbers} {group} a second new title, after "
                    f"{changed[group]!r}. Keep one."
                )
        return changed

    def titles(self, clusters: Clusters, level: int) -> dict[int, dict[int, str]]:
        """Return the new titles by level. The columns cluster and title are of `level`."""
        columns = {level: ("cluster", "title")}
        for found in filter(None, map(_LEVEL.fullmatch, self.cells)):
            if level:
                raise InputError(f"{self.path} has columns for its levels. Leave out --level.")
            if found[2]:
                columns[int(found[1])] = f"level_{found[1]}", found[0]
        changed = {n: self._changed_titles(clusters.at(n), *own) for n, own in columns.items()}
        return {n: titles for n, titles in changed.items() if titles}

    def moves(self, clusters: Clusters) -> dict[str, int]:
        """Return the clusters by row name, less the lines that say where a row is already."""
        lines = pd.MultiIndex.from_arrays([self._column("name"), self._numbers("cluster")])
        names = np.arange(clusters.shape[0]) if clusters.names is None else clusters.names[:]
        present = pd.MultiIndex.from_arrays([comparable(names), clusters.row_labels])
        moves: dict[str, int] = {}
        for name, cluster in lines[~lines.isin(present)]:
            if moves.setdefault(name, int(cluster)) != cluster:
                raise InputError(f"{self.path} sends {name!r} to two clusters. Keep one line.")
        return moves
