"""How a corpus was read, and how to read new rows the same way."""

import contextlib
import os
import posixpath
import re
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Any

from .._storage.state import stored
from .._text.encoders import Encoder
from .._types import Array
from .sources import ReadOptions

#: Options for a file's form. They say nothing of a file of another kind.
FORM = ("format", "encoding", "delimiter", "decimal", "skip_rows", "sheet", "layer", "feature_type")
#: Options that say where a table's content is, and those for fields that new rows may lack.
CONTENT = ("text", "row", "column", "value")
NOTES = ("id", "label", "time", "batch", "vectors")
#: For several samples of cells: the field of their names, and what follows one in a cell's name.
SAMPLE_FIELD, SAMPLE_MARK = "sample", ":"
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")
_SCRIPTS = ("", ".php", ".asp", ".aspx", ".jsp", ".cgi")


def listed(names: Any) -> list[Any]:
    return [] if names is None else [names] if isinstance(names, str | int) else list(names)


def split_query(location: str) -> tuple[str, str]:
    """Return a path or URL less its query and fragment, and those.

    Only the web has them. In other names, ? and # are ordinary, but for S3's versions.
    """
    found = re.search(r"https?://[^?#]*+(?=.)|(?=\?versionId=)", location)
    return (location[: found.end()], location[found.end() :]) if found else (location, "")


def file_name(location: str) -> str:
    """Return the name of the file at a path or URL. A script's query may hold it: get?f=a.csv."""
    path, query = split_query(location)
    name = posixpath.basename(path.rstrip("/"))
    if query and posixpath.splitext(name)[1] in _SCRIPTS:
        asked = re.search(r"[=/]([^=/&]+\.[a-z][a-z\d]{1,7})(?:[&#]|$)", query)
        return asked[1] if asked else name
    return name


def file_kind(source: Any) -> str | None:
    """Return the suffix of a path or of a list of paths, or None for any other source."""
    if isinstance(source, list | tuple) and source and isinstance(source[0], os.PathLike):
        source = source[0]
    if not isinstance(source, str | os.PathLike):
        return None
    path = PurePath(file_name(os.fspath(source)).lower())
    with contextlib.suppress(ValueError):
        path = path.with_suffix("") if path.suffix in _COMPRESSED else path
    return path.suffix


@stored("reading")
@dataclass(frozen=True, eq=False)
class Reading:
    #: The options of `ingest` that were given, of those that concern reading.
    options: dict[str, Any] = field(default_factory=dict)
    #: The `file_kind` of the source.
    suffix: str | None = None
    #: Whether the dates had their days first, if they showed it.
    day_first: bool | None = None
    encoder: Encoder | None = None
    #: Whether the columns counted from 0 or 1, if the file did not say.
    first_column: int | None = None
    #: Whether the source held cells × genes, before any transposition.
    of_cells: bool = False
    #: How many columns of a matrix `min_df`, `max_df` and `max_features` left out.
    columns_left_out: int = 0
    #: The source's own names for its columns, if they are dimensions or have ids; and those ids.
    source_columns: Array | None = None
    source_ids: Array | None = None

    def __getitem__(self, option: str) -> Any:
        return self.options.get(option)

    @property
    def kept(self) -> list[Any]:
        """The fields that `Corpus.fields` holds."""
        names = (name for option in ("time", "batch", "keep") for name in listed(self[option]))
        return list(dict.fromkeys(names))

    @property
    def for_readers(self) -> ReadOptions:
        names = (*FORM, *CONTENT, "id", "label", "as_vectors", "sample_depth")
        carried = tuple(dict.fromkeys([*self.kept, *listed(self["vectors"])])) or None
        return ReadOptions(
            **{name: self[name] for name in names},
            carried=carried,
            time=self["time"] if self["time_format"] in (None, "excel") else None,
            transpose=bool(self["transpose"]),
        )

    def only(self, *names: str) -> dict[str, Any]:
        """Return those of these options that new rows need, to be read as this corpus was."""
        # Barcodes beside a new matrix must not turn it, if this one was read as it is stored.
        is_plain_matrix = self.suffix == ".mtx" and not self.of_cells
        options = {"format": "mtx"} | self.options if is_plain_matrix else self.options
        return {name: options[name] for name in names if name in options}

    def using(self, options: dict[str, Any]) -> "Reading":
        return replace(self, options=options)
