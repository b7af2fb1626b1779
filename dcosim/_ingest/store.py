"""A corpus in Zarr, laid out as AnnData: packing pieces into one, and opening it."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from .._matrix.matrix import BlockMatrix
from .._matrix.profile import Profile, block_memory, take_profile
from .._matrix.rows import StoredRows, blocks_of, cut_by_entries
from .._runtime import settings
from .._runtime.stage import run_stage
from .._storage.arrays import TEXT, ChunkedArray, create_group, dtype_name
from .._storage.csr import StoredCSR, offsets_of
from .._storage.folders import Folder, open_folder
from .._storage.record import CORPUS, find_record, finished_record
from .._storage.state import fingerprint, has_state, load_state, save_state
from .._text.tokens import Tokenizer
from .._types import Array, Location
from ..errors import StoreError
from .dataset import Dataset, TextRecipe
from .names import as_names, decode_labels
from .pieces import Piece, common_type

_INDEX = "_index"
#: Only a view that was worked out has one: its columns no longer tell how text is to be counted.
_RECIPE = "var/_recipe"


@dataclass
class Contents:
    """All that goes into a corpus store. Names and labels given here replace the pieces' own."""

    pieces: list[Piece]
    n_columns: int
    row_names: Array | None = None
    column_names: Array | None = None
    labels: Array | None = None
    recipe: TextRecipe | None = None

    @property
    def n_rows(self) -> int:
        return sum(len(piece.lengths) for piece in self.pieces)

    def note_type(self, note: str) -> pa.DataType | None:
        """The type of the pieces' notes of this name, or None if none has any."""
        if not any(note in piece.notes for piece in self.pieces):
            return None
        return common_type({piece.notes.get(note, pa.large_string()) for piece in self.pieces})


def _encoding(dtype: str) -> dict[str, str]:
    kind = "string-array" if dtype == TEXT else "array"
    return {"encoding-type": kind, "encoding-version": "0.2.0"}


def _write_column(folder: Folder, values: Array) -> None:
    ChunkedArray.of(folder, values, _encoding(dtype_name(values)))


def _write_frame(folder: Folder, columns: list[str]) -> None:
    encoding = {"encoding-type": "dataframe", "encoding-version": "0.2.0"}
    create_group(folder, encoding | {"_index": _INDEX, "column-order": columns})


def _entry_columns(piece: Piece) -> list[Array]:
    table = piece.read_entries()
    return [table["indices"].to_numpy(), table["data"].to_numpy()]


def note_column(note: str, kind: pa.DataType, piece: Piece) -> list[Array]:
    if note not in piece.notes:
        return [np.full(len(piece.lengths), "", object)]
    values = piece.read_notes()[note].cast(kind)
    return [(values.fill_null("") if values.null_count else values).to_numpy()]


def _pack_span(
    read: Callable[[Piece], list[Array]],
    slices: list[tuple[Piece, slice]],
    arrays: list[ChunkedArray],
    start: int,
) -> str:
    parts = [[column[span].copy() for column in read(piece)] for piece, span in slices]
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    for array, values in zip(arrays, columns, strict=True):
        array.write_rows(start, values)
    return fingerprint(columns)


def _pack(
    label: str | None,
    read: Callable[[Piece], list[Array]],
    pieces: Sequence[Piece],
    sizes: list[int],
    arrays: list[ChunkedArray],
) -> str:
    """Copy the pieces' columns end to end into arrays, each chunk by one task; return a digest."""
    offsets, span = offsets_of(sizes), 8 * arrays[0].chunks[0]
    tasks = []
    for start in range(0, offsets[-1], span):
        first, last = np.searchsorted(offsets, [start + 1, min(start + span, offsets[-1])])
        slices = [
            (pieces[i], slice(max(start - offsets[i], 0), start + span - offsets[i]))
            for i in range(first - 1, last)
        ]
        tasks.append(partial(_pack_span, read, slices, arrays, start))
    digests = run_stage(label, tasks, max(block_memory(), 2**26))
    return hashlib.sha256("".join(digests).encode()).hexdigest()


def _pack_note(contents: Contents, note: str, folder: Folder) -> str | None:
    if (kind := contents.note_type(note)) is None:
        return None
    dtype = TEXT if kind == pa.large_string() else np.dtype(kind.to_pandas_dtype()).name
    shape, sizes = (contents.n_rows,), [len(piece.lengths) for piece in contents.pieces]
    chunks = (min(contents.n_rows, 4096),) if note == "snippet" else None
    array = ChunkedArray.create(folder, shape, dtype, chunks, _encoding(dtype))
    return _pack(None, partial(note_column, note, kind), contents.pieces, sizes, [array])


def _label_codes(contents: Contents) -> tuple[Array, Array]:
    if contents.labels is not None:
        codes, classes = pd.factorize(contents.labels)
        return codes.astype(np.int32), as_names(classes)
    given = [piece.labels for piece in contents.pieces if piece.labels is not None]
    kind = common_type({labels.type.value_type for labels in given})
    dictionaries = [labels.dictionary.cast(kind) for labels in given]
    classes = pd.Index(pa.chunked_array(dictionaries, kind).unique().drop_null().to_pandas())

    def codes_of(piece: Piece) -> Array:
        if piece.labels is None:
            return np.full(len(piece.lengths), -1, np.int32)
        known = classes.get_indexer(piece.labels.dictionary.cast(kind).to_pandas())
        return np.append(known, -1).astype(np.int32)[piece.labels.indices.fill_null(-1).to_numpy()]

    return np.concatenate([codes_of(piece) for piece in contents.pieces]), as_names(classes)


def _write_rows_table(contents: Contents, obs: Folder) -> tuple[bool, str]:
    """Write the rows' names, labels and snippets. Returns whether they have names, and a digest."""
    names: Any = contents.row_names
    if names is not None:
        _write_column(obs / _INDEX, names)
    elif (names := _pack_note(contents, "name", obs / _INDEX)) is None:
        _write_column(obs / _INDEX, np.arange(contents.n_rows))
    columns = []
    codes, classes = _label_codes(contents)
    if len(classes):
        encoding = {"encoding-type": "categorical", "encoding-version": "0.2.0", "ordered": False}
        create_group(obs / "label", encoding)
        _write_column(obs / "label" / "codes", codes)
        _write_column(obs / "label" / "categories", classes)
        columns.append("label")
    if _pack_note(contents, "snippet", obs / "snippet"):
        columns.append("snippet")
    _write_frame(obs, columns)
    return names is not None, fingerprint([names, codes, classes])


def write_dataset(contents: Contents, root: Folder) -> dict[str, Any]:
    """Write X, obs and var, and return the details that the store's record must hold."""
    pieces = contents.pieces
    lengths = np.concatenate([piece.lengths for piece in pieces])
    dtype = "float64" if any(piece.dtype == "float64" for piece in pieces) else "float32"
    matrix = StoredCSR.create(root / "X", offsets_of(lengths), contents.n_columns, dtype)
    sizes = [int(piece.lengths.sum()) for piece in pieces]
    entries = _pack(
        "Writing the corpus", _entry_columns, pieces, sizes, [matrix.indices, matrix.data]
    )
    has_row_names, rows = _write_rows_table(contents, root / "obs")

    cuts = cut_by_entries(lengths, settings.block_entries())
    profile = take_profile(blocks_of(StoredRows(matrix, 0, len(lengths)), cuts))
    names = contents.column_names
    _write_column(root / "var" / _INDEX, np.arange(contents.n_columns) if names is None else names)
    _write_column(root / "var" / "df", profile.df)
    _write_column(root / "var" / "total", profile.column_totals)
    _write_frame(root / "var", ["df", "total"])
    recipe = contents.recipe
    if recipe is not None and recipe.steps:
        save_state(recipe, root, root / _RECIPE)
    return {
        "fingerprint": fingerprint([matrix.shape, lengths, entries, rows, names]),
        "has_row_names": has_row_names,
        "has_column_names": names is not None,
        "first_negative": profile.first_negative,
        "tokenizer": asdict(recipe.tokenizer) if recipe and recipe.tokenizer else None,
    }


def _check_unchanged(root: Folder, digest: str) -> None:
    if root.read_json("zarr.json")["attributes"]["dcosim"]["details"].get("fingerprint") != digest:
        raise StoreError(f"{root} was overwritten after this corpus was opened. Open it again.")


def read_dataset(root: Folder, details: dict[str, Any]) -> Dataset:
    def column(path: str) -> ChunkedArray:
        return ChunkedArray.open(root / path)

    matrix = StoredCSR.open(root / "X")
    check = partial(_check_unchanged, root, details["fingerprint"])
    lengths = np.diff(matrix.indptr[:]).astype(np.int32)
    negative = details["first_negative"] and tuple(details["first_negative"])
    column_names = column(f"var/{_INDEX}")[:] if details["has_column_names"] else None
    has = (root / "obs").read_json("zarr.json")["attributes"]["column-order"]
    labels = recipe = None
    if "label" in has:
        labels = decode_labels(column("obs/label/codes")[:], column("obs/label/categories")[:])
    if has_state(root / _RECIPE):
        recipe = load_state(root, root / _RECIPE)
    elif details["tokenizer"] and column_names is not None:
        fields = {
            k: tuple(v) if isinstance(v, list) else v for k, v in details["tokenizer"].items()
        }
        recipe = TextRecipe(Tokenizer(**fields), column_names)  # type: ignore[arg-type]
    rows = StoredRows(matrix, 0, matrix.shape[0], check if find_record(root) else None)
    profile = Profile(lengths, column("var/df")[:], column("var/total")[:], negative)
    return Dataset(
        BlockMatrix(rows, lengths, partial(str, details["fingerprint"]), profile),
        row_names=column(f"obs/{_INDEX}") if details["has_row_names"] else None,
        column_names=column_names,
        labels=labels,
        snippets=column("obs/snippet") if "snippet" in has else None,
        recipe=recipe,
    )


def open_dataset(store: Location) -> Dataset:
    """Open the corpus that `ingest` wrote to a path or URL. Its entries stay in the store."""
    root = open_folder(store)
    record = finished_record(root)
    if record.kind != CORPUS:
        raise StoreError(f"{root} holds a fitted {record.kind}, not a corpus. Use dcosim.load.")
    return read_dataset(root, record.details)
