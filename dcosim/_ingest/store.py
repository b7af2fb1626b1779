"""A corpus in Zarr, laid out as AnnData: packing pieces into one, and opening it."""

import os
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from .._matrix.matrix import BlockMatrix
from .._matrix.profile import Lengths, Profile, take_profile
from .._matrix.rows import StoredRows, blocks_of, cut_by_entries
from .._matrix.steps import Weighting
from .._runtime import settings
from .._storage.arrays import ChunkedArray, create_group, dtype_for
from .._storage.csr import StoredCSR, offsets_of
from .._storage.folders import Folder, open_folder
from .._storage.record import CORPUS, find_record, finished_record
from .._storage.state import fingerprint, has_state, load_state, save_state
from .._text.tokens import Tokenizer
from .._types import Array, Location
from ..errors import StoreError
from .dataset import Dataset, TextRecipe, are_counts
from .fields import write_fields
from .names import as_names, decode_labels, merge_spellings
from .packing import anndata_type, new_column, pack, write_column
from .pieces import Piece, cast_names, common_type, has_numbers
from .reading import Reading, split_query
from .texts import KeptTexts
from .vectors import VECTORS

_INDEX = "_index"
#: The `TextRecipe` of a stored view, whose columns alone do not say how to count new text.
_RECIPE = "var/_recipe"
#: The state of `Dataset.fields`, `texts` and `reading`, and the folder of the texts' parts.
_ROWS, TEXTS = "obs/_rows", "obs/_texts"
_FILE_ENDINGS = """
    csv tsv tab txt json jsonl ndjson xml html htm parquet pq parq feather arrow xlsx xlsm xls xlsb
    ods mtx mm npy npz mat svm svmlight libsvm h5 hdf5 h5ad loom rds pkl pickle joblib sqlite
    zip tar tgz gz bz2 xz zst
"""


@dataclass
class Contents:
    """All that goes into a corpus store. Names and labels given here replace the pieces' own."""

    pieces: list[Piece]
    n_columns: int
    row_names: Array | None = None
    column_names: Array | None = None
    labels: Array | None = None
    recipe: TextRecipe | None = None
    texts: KeptTexts | None = None
    reading: Reading = field(default_factory=Reading)
    #: The digest of the vectors, which are in the store already.
    vectors: str | None = None
    may_be_wider: bool = False

    @property
    def n_rows(self) -> int:
        return sum(len(piece.lengths) for piece in self.pieces)

    def note_type(self, note: str) -> pa.DataType | None:
        """Return the type of the pieces' notes of this name, or None if none has any."""
        if not any(note in piece.notes for piece in self.pieces):
            return None
        kinds = {piece.notes.get(note, pa.large_string()) for piece in self.pieces}
        is_signed = any(piece.has_negative_names for piece in self.pieces)
        is_unsigned = kinds == {pa.int64(), pa.uint64()} and not is_signed
        return pa.uint64() if is_unsigned else common_type(kinds)

    def all_row_names(self) -> Array | None:
        """Return the rows' names in memory."""
        if self.row_names is not None or (kind := self.note_type("name")) is None:
            return self.row_names
        names = np.concatenate([_note_column("name", kind, piece)[0] for piece in self.pieces])
        zone = kind.tz if pa.types.is_timestamp(kind) else None
        return as_names(pd.DatetimeIndex(names, tz="UTC").tz_convert(zone)) if zone else names


def _write_frame(folder: Folder, columns: list[str]) -> None:
    create_group(folder, anndata_type("dataframe") | {"_index": _INDEX, "column-order": columns})


def _entry_columns(piece: Piece) -> list[Array]:
    table = piece.read_entries()
    return [table["indices"].to_numpy(), table["data"].to_numpy()]


def _note_column(note: str, kind: pa.DataType, piece: Piece) -> list[Array]:
    if note not in piece.notes:
        return [np.full(len(piece.lengths), "", object)]
    values = cast_names(piece.read_note(note), kind)
    return [(values.fill_null("") if values.null_count else values).to_numpy()]


def _pack_note(contents: Contents, note: str, folder: Folder) -> str | None:
    if (kind := contents.note_type(note)) is None:
        return None
    chunk = 4096 if note == "snippet" else None
    array = new_column(folder, contents.n_rows, dtype_for(kind), chunk)
    return pack(
        None, partial(_note_column, note, kind), contents.pieces, [array], digest=note != "snippet"
    )


def _label_codes(contents: Contents) -> tuple[Array, Array]:
    if contents.labels is not None:
        codes, classes = pd.factorize(contents.labels)
        return codes.astype(np.int32), as_names(classes)
    given = [piece.labels for piece in contents.pieces if piece.labels is not None]
    kinds = {labels.type.value_type for labels in given}
    kind = common_type(kinds)
    dictionaries = [cast_names(labels.dictionary, kind) for labels in given]
    forms = pa.chunked_array(dictionaries, kind).unique().drop_null()
    merged, places = merge_spellings(forms, has_numbers(kinds))
    known = pd.Index(forms.to_pandas())

    def codes_of(piece: Piece) -> Array:
        if piece.labels is None:
            return np.full(len(piece.lengths), -1)
        found = known.get_indexer(cast_names(piece.labels.dictionary, kind).to_pandas())
        return np.append(found, -1)[piece.labels.indices.fill_null(-1).to_numpy()]

    places = np.append(places, -1).astype(np.int32)
    codes = np.concatenate([places[codes_of(piece)] for piece in contents.pieces])
    return codes, as_names(merged.to_pandas())


def _write_rows_table(contents: Contents, root: Folder) -> tuple[bool, str]:
    """Write `obs`. Return whether the rows have names, and a digest."""
    obs = root / "obs"
    names: Any = contents.row_names
    if names is not None:
        write_column(obs / _INDEX, names)
    elif (names := _pack_note(contents, "name", obs / _INDEX)) is None:
        write_column(obs / _INDEX, np.arange(contents.n_rows))
    columns = []
    codes, classes = _label_codes(contents)
    if len(classes):
        create_group(obs / "label", anndata_type("categorical") | {"ordered": False})
        write_column(obs / "label" / "codes", codes)
        write_column(obs / "label" / "categories", classes)
        columns.append("label")
    if _pack_note(contents, "snippet", obs / "snippet"):
        columns.append("snippet")
    time, batch = contents.reading["time"], contents.reading["batch"]
    fields, keys, digests = write_fields(contents.pieces, time, batch, obs)
    _write_frame(obs, [*columns, *keys])
    if contents.texts is not None:
        create_group(root / TEXTS)
    state = {"fields": fields, "texts": contents.texts, "reading": contents.reading}
    save_state(state, root, root / _ROWS)
    return names is not None, fingerprint([names, codes, classes, *digests])


def write_dataset(contents: Contents, root: Folder) -> dict[str, Any]:
    """Write X, obs and var, and return the details that the store's record must hold."""
    pieces = contents.pieces
    lengths = np.concatenate([piece.lengths for piece in pieces])
    dtype = "float64" if any(piece.dtype == "float64" for piece in pieces) else "float32"
    matrix = StoredCSR.create(root / "X", offsets_of(lengths), contents.n_columns, dtype)
    sizes = [int(piece.lengths.sum()) for piece in pieces]
    arrays = [matrix.indices, matrix.data]
    entries = pack("Writing the corpus", _entry_columns, pieces, arrays, sizes)
    has_row_names, rows = _write_rows_table(contents, root)

    cuts = cut_by_entries(lengths, settings.block_entries())
    profile = take_profile(blocks_of(StoredRows(matrix, 0, len(lengths)), cuts))
    names = contents.column_names
    write_column(root / "var" / _INDEX, np.arange(contents.n_columns) if names is None else names)
    write_column(root / "var" / "df", profile.df)
    write_column(root / "var" / "total", profile.column_totals)
    _write_frame(root / "var", ["df", "total"])
    recipe = contents.recipe
    if recipe is not None and recipe.steps:
        save_state(recipe, root, root / _RECIPE)
    vectors = [] if contents.vectors is None else [contents.vectors]
    return {
        "fingerprint": fingerprint([matrix.shape, lengths, entries, rows, names, *vectors]),
        "vectors": contents.vectors,
        "may_be_wider": contents.may_be_wider,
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
    lengths = Lengths.between(matrix.indptr)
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
    df, totals = column("var/df")[:], column("var/total")[:]
    profile = Profile(lengths.n_rows, lengths.empty_rows, df, totals, negative)
    vectors = details.get("vectors")
    state = load_state(root, root / _ROWS) if has_state(root / _ROWS) else {}
    reading = state.get("reading", Reading())
    is_weighted = recipe is not None and any(isinstance(step, Weighting) for step in recipe.steps)
    wants_counts = reading.of_cells and reading["layer"] is None and not is_weighted
    return Dataset(
        BlockMatrix(rows, lengths, partial(str, details["fingerprint"]), profile),
        row_names=column(f"obs/{_INDEX}") if details["has_row_names"] else None,
        column_names=column_names,
        labels=labels,
        snippets=column("obs/snippet") if "snippet" in has else None,
        vectors=BlockMatrix.of_vectors(column(VECTORS), vectors) if vectors else None,
        recipe=recipe,
        may_be_wider=details.get("may_be_wider", False),
        is_normalised=wants_counts and not are_counts(totals),
        **state,
    )


def is_store(data: Any) -> bool:
    """Return whether this is the path or URL of something that dcosim wrote."""
    if not isinstance(data, str | os.PathLike) or any(sign in os.fspath(data) for sign in "*?\n"):
        return False
    return not split_query(os.fspath(data))[1] and find_record(open_folder(data)) is not None


def refuse_file_name(store: Location) -> None:
    """Refuse to make a store under the name of a data file, which no other program could open."""
    root = open_folder(store)
    ending = os.path.splitext(root.path)[1].lower()
    if ending[1:] in _FILE_ENDINGS.split() and find_record(root) is None:
        raise StoreError(
            f"A store is a Zarr folder, but {root} is named like a {ending} file. End its name "
            "with .zarr. To write a file, save what to_scipy() or row_table() returns."
        )


def open_dataset(store: Location) -> Dataset:
    """Open the corpus that `ingest` wrote to a path or URL. Its entries stay in the store."""
    root = open_folder(store)
    record = finished_record(root)
    if record.kind != CORPUS:
        raise StoreError(f"{root} holds a fitted {record.kind}, not a corpus. Use dcosim.load.")
    return read_dataset(root, record.details)
