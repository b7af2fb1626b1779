"""MATLAB: through SciPy up to version 7, which loads a variable whole, and as HDF5 for 7.3."""

import logging
import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse

from ..._runtime.plan import check_result_fits
from ..._types import Array
from ...errors import InputError
from ..names import as_labels, as_names
from ..sources import MatrixRows, ReadOptions, Source, check_shape
from .files import File
from .finding import source_of
from .objects import row_batches
from .sliced import SlicedMatrix, choose_layer, is_array, open_node

_USUAL_MATRICES = ("fea", "a", "x", "data", "dtm", "counts")
_USUAL_LABELS = ("labels", "label", "gnd", "y", "classes", "class", "truth")
_USUAL_IDS = ("ids", "id", "docs", "row_names", "rownames")
_USUAL_TERMS = ("terms", "ms", "words", "vocab", "vocabulary", "column_names", "colnames")
_NUMBERS = ("double", "single", "int", "uint", "logical", "sparse")

log = logging.getLogger("dcosim")


#: Each variable's shape and class.
_Listing = dict[str, tuple[tuple[int, ...], str]]


def _find_matrix(file: File, listed: _Listing, given: str | None) -> str:
    numeric = {name: shape for name, (shape, kind) in listed.items() if kind.startswith(_NUMBERS)}
    matrices = [name for name, shape in numeric.items() if len(shape) == 2]
    found = [name for name in matrices if min(numeric[name]) > 1] or matrices
    usual = [name for name in found if name.lower() in _USUAL_MATRICES]
    return choose_layer(file, matrices if given else usual if len(usual) == 1 else found, given)


def _find_vector(file: File, listed: _Listing, given: Any, usual: Any, size: int) -> str | None:
    """Return the given variable, or else one of a usual name and the right size."""
    fitting = [
        name
        for name, (shape, kind) in listed.items()
        if math.prod(shape) == max(shape) == size or (kind == "char" and shape[0] == size)
        if kind.startswith((*_NUMBERS, "cell", "char"))
    ]
    if given is not None and given not in fitting:
        raise InputError(f"{file} has no variable {given!r} of {size:,} values. Try {fitting}.")
    return given or next((n for each in usual for n in fitting if n.lower() == each), None)


def _plain(values: Any) -> Array:
    """MATLAB wraps each cell in an array, pads strings, and makes every number a double."""
    flat = np.ravel(values.toarray() if scipy.sparse.issparse(values) else values)
    if flat.dtype.kind == "O":
        flat = np.array([np.ravel(cell)[0] if np.size(cell) else "" for cell in flat])
    if flat.dtype.kind == "U":
        return np.char.rstrip(flat).astype(object)
    is_whole = np.isfinite(flat).all() and (flat == np.floor(flat)).all()
    return flat.astype(np.int64) if is_whole else flat


def _load(file: File, name: str) -> Any:
    with file.open("MATLAB") as raw:
        return scipy.io.loadmat(raw, variable_names=[name])[name]


def _rows(file: File, name: str) -> Iterator[MatrixRows]:
    return row_batches(_load(file, name))


def _hdf5_class(node: Any) -> str:
    return bytes(node.attrs.get("MATLAB_class", b"unknown")).decode()


def _hdf5_listing(node: Any) -> tuple[tuple[int, ...], str]:
    if "MATLAB_sparse" in node.attrs:
        return (int(node.attrs["MATLAB_sparse"]), node["jc"].shape[0] - 1), "sparse"
    return (node.shape[::-1], _hdf5_class(node)) if is_array(node) else ((0,), "struct")


def _load_hdf5(file: File, name: str) -> Any:
    def value(node: Any) -> Any:
        if node.attrs.get("MATLAB_empty"):
            return np.array([])
        if _hdf5_class(node) == "char":
            return np.array([row.astype("<u2").tobytes().decode("utf-16-le") for row in node[:].T])
        if _hdf5_class(node) == "cell":
            return _plain(np.fromiter((value(node.file[ref]) for ref in node[:].flat), object))
        return node[:]

    with open_node(file, name) as node:
        return value(node)


def _old_listing(raw: Any) -> list[Any]:
    try:
        return scipy.io.whosmat(raw)
    except TypeError:  # SciPy fails on a variable that has no shape, as a `string` has none
        variables = scipy.io.matlab.varmats_from_mat(raw)
        if len(variables) == 1:
            return [(variables[0][0], (), "string")]
        return [each for _, one in variables for each in _old_listing(one)]


def _list_variables(file: File) -> tuple[_Listing, bool]:
    with file.open("MATLAB") as raw:
        is_hdf5 = scipy.io.matlab.matfile_version(raw)[0] == 2
        found = [] if is_hdf5 else _old_listing(raw)
    if is_hdf5:
        with open_node(file) as root:
            found = [(name, *_hdf5_listing(root[name])) for name in root if name[0] != "#"]
    if any(kind == "string" for *_, kind in found):
        log.warning("%s: leaving out variables of class string; save names with cellstr()", file)
    return {n: (shape, kind) for n, shape, kind in found if shape and n[:2] != "__"}, is_hdf5


def read(file: File, options: ReadOptions) -> Source:
    listed, is_hdf5 = _list_variables(file)
    name = _find_matrix(file, listed, options.layer)
    shape: Any = tuple(map(int, listed[name][0]))
    check_shape(str(file), shape)
    known: dict[str, Any] = {}
    for role, given, usual, size, convert in (
        ("row_names", options.id, _USUAL_IDS, shape[0], as_names),
        ("column_names", None, _USUAL_TERMS, shape[1], as_names),
        ("labels", options.label, _USUAL_LABELS, shape[0], as_labels),
        ("column_labels", None, _USUAL_LABELS, shape[1], as_labels),
    ):
        if "labels" not in known and (vector := _find_vector(file, listed, given, usual, size)):
            known[role] = convert(_plain((_load_hdf5 if is_hdf5 else _load)(file, vector)))
    if is_hdf5:
        arrays = ("data", "ir", "jc") if listed[name][1] == "sparse" else ()
        matrix = SlicedMatrix(file, partial(open_node, file, name), shape, True, arrays)
        return matrix.source(**known)
    size = 10 * file.size if listed[name][1] in ("sparse", "logical") else 8 * math.prod(shape)
    check_result_fits(f"The variable {name} of {file}", size, "save it with -v7.3")
    return source_of("rows", [file], [partial(_rows, file, name)], shape=shape, size=size, **known)
