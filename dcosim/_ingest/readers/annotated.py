"""AnnData: in .h5ad, in Zarr, or as an object. Files are read without the anndata package."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

from ..._types import Array
from ...errors import InputError
from ..names import as_labels, as_names
from ..sources import BATCH_ENTRIES, MatrixRows, ReadOptions, Source
from . import objects
from .companions import depending_on
from .fields import Header
from .files import File
from .finding import files_beneath
from .groups import is_array, open_group, read_vector
from .sliced import CSR_ARRAYS, SlicedMatrix


def _choose_layer(where: str, layers: Sequence[str], layer: str | None) -> str:
    chosen = "X" if layer is None else layer
    if chosen not in layers:
        raise InputError(
            f"{where} has no layer {chosen!r}. Set layer (--layer) to one of {layers}."
        )
    return chosen


def _note_fields(where: str, columns: Sequence[str], options: ReadOptions) -> list[str | None]:
    """The columns of obs for ids and for labels. Ids come from the index unless one is named."""
    header = Header(f"The obs table of {where}", columns, lambda _: False)
    found = header.find("id", options.id), header.find("label", options.label, "label")
    return [None if field is None else columns[field] for field in found]


def _column(table: Any, name: str | None) -> Array:
    node = table[name or table.attrs["_index"]]
    if is_array(node):
        if f"__categories/{name}" not in table:
            return read_vector(node)
        codes, classes = node, table[f"__categories/{name}"]  # as anndata 0.7 wrote it
    elif "codes" in node:
        codes, classes = node["codes"], node["categories"]
    else:
        return np.where(read_vector(node["mask"]), None, read_vector(node["values"]))  # type: ignore[call-overload]
    known = read_vector(classes if is_array(classes) else classes["values"])
    return np.append(known.astype(object), np.array([None]))[read_vector(codes)]


def _stored_layers(root: Any) -> dict[str, str]:
    paths = {"X": "X", "raw": "raw/X"}
    paths |= {name: f"layers/{name}" for name in root.get("layers", ())}
    return {name: path for name, path in paths.items() if path in root}


def _matrix(file: File, root: Any, path: str) -> SlicedMatrix:
    node, opener = root[path], partial(open_group, file, path)
    if is_array(node):
        return SlicedMatrix(file, opener, node.shape)
    by_columns = {"csr_matrix": False, "csc_matrix": True}[node.attrs["encoding-type"]]
    shape: Any = tuple(map(int, node.attrs["shape"]))
    return SlicedMatrix(file, opener, shape, by_columns, CSR_ARRAYS)


def read(file: File, options: ReadOptions) -> Source:
    with open_group(file) as root:
        if "obs" not in root or "var" not in root or is_array(root["obs"]):
            raise InputError(
                f"{file} has no obs and var tables, so it is not AnnData of version 0.7 or later. "
                "Write it again with anndata."
            )
        layers = _stored_layers(root)
        path = layers[_choose_layer(file.path, list(layers), options.layer)]
        obs = root["obs"]
        id_field, label_field = _note_fields(file.path, list(obs.attrs["column-order"]), options)
        known: dict[str, Any] = {
            "row_names": as_names(_column(obs, id_field)),
            "column_names": as_names(_column(root["raw/var" if path == "raw/X" else "var"], None)),
            "labels": None if label_field is None else as_labels(_column(obs, label_field)),
        }
        matrix = _matrix(file, root, path)
    source = matrix.source(**known)
    return depending_on(source, *files_beneath(file)) if file.is_folder else source


def _backed_rows(matrix: Any) -> Iterator[MatrixRows]:
    step = max(1, 4 * BATCH_ENTRIES // max(matrix.shape[1], 1))
    return (MatrixRows(matrix[at : at + step]) for at in range(0, matrix.shape[0], step))


def read_object(data: Any, options: ReadOptions) -> Source:
    where = "The AnnData"
    layers = {"X": data.X, "raw": None if data.raw is None else data.raw.X, **data.layers}
    present = [name for name, matrix in layers.items() if matrix is not None]
    layer = _choose_layer(where, present, options.layer)
    id_field, label_field = _note_fields("the AnnData", list(data.obs.columns), options)
    is_raw = layer == "raw" and "raw" not in data.layers
    known: dict[str, Any] = {
        "row_names": as_names(
            data.obs_names if id_field is None else np.asarray(data.obs[id_field])
        ),
        "column_names": as_names((data.raw if is_raw else data).var_names),
        "labels": None if label_field is None else as_labels(data.obs[label_field]),
    }
    matrix = layers[layer]
    if hasattr(matrix, "to_delayed"):
        return objects.read_dask_array(matrix, where, **known)
    if isinstance(matrix, np.ndarray) or scipy.sparse.issparse(matrix):
        return objects.read_matrix(matrix, where, **known)
    read = partial(_backed_rows, matrix)
    source = objects.held_source(
        "rows", where, read, objects.UNKNOWN_SIZE, shape=matrix.shape, **known
    )
    return replace(source, size_is_known=False)
