"""Giving gathered rows what goes with them: their fields, dates, texts and vectors."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from .._matrix.matrix import BlockMatrix
from .._runtime.run import Run
from .._runtime.stage import run_stage
from .._storage.csr import offsets_of
from .._storage.folders import Folder
from ..errors import InputError
from .dataset import Dataset
from .dates import DateField, parse_dates
from .fields import KeptFields
from .gathering import Treatment
from .names import are_positions, match_names
from .pieces import Piece
from .reading import listed
from .store import TEXTS, Contents
from .vectors import (
    ambiguous_index,
    encode_texts,
    field_named,
    write_field_of_vectors,
    write_rows_as_vectors,
    write_vectors,
)

#: The part of a run's work that outlives a failure.
ENCODED = "encoded"


def _copy_fields(piece: Piece, fields: KeptFields) -> Piece:
    return piece.with_fields(pa.Table.from_pandas(fields.table(), preserve_index=False))


def _inherit(contents: Contents, parent: Dataset, root: Folder) -> Contents:
    pieces, texts = contents.pieces, parent.texts and parent.texts.copied_to(root / TEXTS)
    if parent.fields is not None:
        starts = offsets_of([len(piece.lengths) for piece in pieces])
        shares = map(parent.fields.take, map(np.arange, starts, starts[1:]))
        tasks = [partial(_copy_fields, *pair) for pair in zip(pieces, shares, strict=True)]
        pieces = run_stage(None, tasks, 2**26)
    reading = replace(parent.reading, encoder=contents.reading.encoder or parent.reading.encoder)
    return replace(
        contents, pieces=pieces, texts=texts, reading=reading, may_be_wider=parent.may_be_wider
    )


def _kept_field(contents: Contents, wanted: Any, name: str) -> str:
    """Return the name under which the pieces have this field."""
    tables = (piece.fields for piece in contents.pieces if piece.fields is not None)
    found = list(dict.fromkeys(field for table in tables for field in table.column_names))
    if (field := field_named(found, str(wanted))) is None:
        raise InputError(
            f"{name} has no field {str(wanted)!r} with one value for each row, so it cannot be "
            "kept. time, batch and keep go with a table of texts, a dense table or an AnnData."
        )
    return field


def _with_batch(contents: Contents, wanted: Any, name: str) -> Contents:
    if wanted is None:
        return contents
    options = contents.reading.options | {"batch": _kept_field(contents, wanted, name)}
    return replace(contents, reading=contents.reading.using(options))


def _with_dates(contents: Contents, name: str) -> Contents:
    reading = contents.reading
    for wanted in listed(reading["keep"]):
        if wanted != reading["vectors"]:
            _kept_field(contents, wanted, name)
    if reading["time"] is None:
        return contents
    time = _kept_field(contents, reading["time"], name)
    field = DateField(time, reading["time_format"], reading.day_first)
    pieces, day_first = parse_dates(field, contents.pieces)
    reading = replace(reading, options=reading.options | {"time": time}, day_first=day_first)
    return replace(contents, pieces=pieces, reading=reading)


def _in_row_order(vectors: Dataset, contents: Contents) -> BlockMatrix:
    """Return the vectors by the rows' names if both have some, and otherwise as they come."""
    names = None if vectors.row_names is None else contents.all_row_names()
    if names is not None and vectors.row_names is not None:
        places = match_names(names, vectors.row_names[:])
        if places.min() >= 0:
            # A sorted frame keeps its old row numbers, which ids from 0 match by accident.
            is_stale = vectors.is_frame and are_positions(vectors.row_names[:])
            if is_stale and len(places) == vectors.shape[0] and (np.diff(places) != 1).any():
                raise ambiguous_index()
            return vectors.matrix.take(places)
        if places.max() >= 0:
            raise InputError(
                f"vectors has no row named {str(names[places.argmin()])!r}. Add it, or give an "
                "array whose rows are in the order of the input's."
            )
    if vectors.shape[0] != contents.n_rows:
        raise InputError(
            f"There are {vectors.shape[0]:,} vectors for {contents.n_rows:,} rows. "
            "Give one for each row, in the same order."
        )
    return vectors.matrix


def _encode(contents: Contents, treatment: Treatment, name: str, run: Run) -> BlockMatrix:
    texts, encoder = contents.texts, treatment.reading.encoder
    tokenizer = contents.recipe.tokenizer if contents.recipe else None
    if texts is None or tokenizer is None or encoder is None:
        raise InputError(
            f"{name} holds no text for the encoder to read. Leave it out, or give vectors."
        )
    vectors = encode_texts(replace(texts, chosen=None), tokenizer, encoder, run.work / ENCODED)
    return vectors if texts.chosen is None else vectors.take(texts.chosen)


def _as_vectors(contents: Contents, name: str, root: Folder) -> Contents:
    """Move the rows' numbers to the vectors, which leaves a matrix with no columns."""
    digest = write_rows_as_vectors(contents.pieces, contents.n_columns, name, root)
    pieces = [replace(piece, lengths=np.zeros_like(piece.lengths)) for piece in contents.pieces]
    reading = replace(contents.reading, source_columns=contents.column_names, source_ids=None)
    reading = replace(reading, of_cells=False)
    return Contents(
        pieces, 0, contents.row_names, labels=contents.labels, reading=reading, vectors=digest
    )


def _with_vectors(contents: Contents, treatment: Treatment, name: str, run: Run) -> Contents:
    field, parent = treatment.reading["vectors"], treatment.parent
    if treatment.reading["as_vectors"]:
        return _as_vectors(contents, name, run.root)
    if treatment.reading.encoder is not None:
        vectors = _encode(contents, treatment, name, run)
        return replace(contents, vectors=write_vectors(vectors, run.root))
    if field is not None and not any(piece.vectors for piece in contents.pieces):
        raise InputError(f"{name} has no field {field!r} with a vector for each row.")
    if field is not None:
        return replace(contents, vectors=write_field_of_vectors(contents.pieces, field, run.root))
    if treatment.vectors is not None:
        digest = write_vectors(_in_row_order(treatment.vectors, contents), run.root)
        return replace(contents, vectors=digest, reading=replace(contents.reading, encoder=None))
    if parent is not None and parent.vectors is not None:
        return replace(contents, vectors=write_vectors(parent.vectors, run.root))
    return contents


def attach(contents: Contents, treatment: Treatment, name: str, run: Run) -> Contents:
    """Return the contents with their fields ready and their vectors stored. Encoding comes last."""
    contents, batch = _with_dates(contents, name), contents.reading["batch"]
    if (parent := treatment.parent) is not None:
        contents = _inherit(contents, parent, run.root)
        batch = parent.fields.batch if batch is None and parent.fields else batch
    return _with_vectors(_with_batch(contents, batch, name), treatment, name, run)
