"""AnnData, Zarr arrays, and the output of 10x Genomics' Cell Ranger as cells × genes."""

import contextlib
import logging
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse

from ..._matrix.canonical import canonical
from ..._runtime.plan import check_result_fits
from ..._storage.folders import open_folder
from ..._storage.remote import DeniedError
from ..._types import Array
from ...errors import InputError, MissingFileError
from ..dataset import are_counts
from ..names import as_labels, as_names
from ..reading import listed
from ..sources import BATCH_ENTRIES, Batch, Entries, Partition, ReadOptions, Source
from . import objects
from .fields import Header, folded
from .files import File
from .finding import depending_on, files_beneath
from .numbered import read_mtx
from .sliced import CSR_ARRAYS, SlicedMatrix, choose_layer, is_array, open_node
from .tables import with_own_type

_GENES = {"gene expression", "gex", "rna"}
#: Other layers of whole numbers, such as "unspliced" and "spliced_counts", hold only a part.
_COUNTS = re.compile(r"(?i)(x_|rna_)?((raw|umi)[_. ]?)?(counts?|umis?|raw)(_raw|_rna)?")
_IDS = re.compile(r"(?i)(gene|feature|ensembl(_gene)?)_?ids?")
#: So many values, from the start of a matrix, show whether it holds counts.
_SAMPLE = 2**18

log = logging.getLogger("dcosim")


def _changed(change: Callable[[Any], Batch], read: Any, *data: Any) -> Iterator[Batch]:
    return map(change, read(*data))


def _of_columns(is_kept: Array, batch: Any) -> Batch:
    if not isinstance(batch, Entries):
        return replace(batch, matrix=canonical(batch.matrix, "The input")[:, is_kept])
    kept, positions = is_kept[batch.columns], (is_kept.cumsum() - 1).astype(np.int32)
    return Entries(batch.rows[kept], positions[batch.columns[kept]], batch.values[kept])


def _with_chosen_features(source: Source, types: Any, options: ReadOptions) -> Source:
    """Return the source less the columns of other types. `types` is None if none are stated."""
    source, given = replace(source, of_cells=True), options.feature_type or None
    wanted = set(map(folded, listed(given))) or _GENES
    counts = Counter(["Gene Expression"] if types is None else map(str, types))
    chosen = [kind for kind in counts if folded(kind) in wanted]
    if "all" in wanted or (given is None and not chosen):
        return source
    if given is not None and wanted - set(map(folded, counts)):
        raise InputError(
            f"{source.name} has no features of type {given!r}. "
            f"Set feature_type (--feature-type) to 'all', or choose from {list(counts)}."
        )
    if len(chosen) == len(counts):
        return source
    if given is None:
        others = ", ".join(f"{n:,} of {kind}" for kind, n in counts.items() if kind not in chosen)
        log.warning("%s: leaving out features, %s; see feature_type", source.name, others)
    is_kept = np.isin(np.asarray(types, str), chosen)
    choose = partial(_changed, partial(_of_columns, is_kept))
    parts = [
        replace(part, read=partial(choose, part.read))
        if isinstance(part, Partition)
        else partial(choose, part)
        for part in source.parts
    ]
    shape = source.shape and (source.shape[0], int(is_kept.sum()))
    names = np.asarray(source.column_names)[is_kept]
    ids = None if source.column_ids is None else source.column_ids[is_kept]
    return replace(source, parts=parts, shape=shape, column_names=names, column_ids=ids)


def _as_lists(matrix: Any) -> pa.Array:
    rows = np.asarray(matrix.toarray() if scipy.sparse.issparse(matrix) else matrix)
    return pa.FixedSizeListArray.from_arrays(rows.ravel(), rows[0].size)


def _ids(values: Any) -> Array | None:
    """Return the genes' ids, less Ensembl's versions; None if some gene has none."""
    ids = pd.Series(np.asarray(values, object))
    if ids.isna().any():
        return None
    return as_names(ids.astype(str).str.strip().str.replace(r"^(ENS\w+)\.\d+$", r"\1", regex=True))


def _notes(where: Any, obs: Any, obsm: Any, var: Any, load: Any, options: ReadOptions) -> Any:
    """Return the names, labels and carried fields. `load` reads a member of `obsm`."""
    header = Header(f"The obs table of {where}", list(obs.columns))
    names, labels = header.find("id", options.id), header.find("label", options.label, "label")
    keys, width = [*obs.columns, *(key for key in obsm if key not in obs)], obs.shape[1]
    columns = {
        name: with_own_type(obs.iloc[:, at]) if at < width else _as_lists(load(obsm[keys[at]]))
        for name, at in replace(header, names=keys).carried(options).items()
    }
    return {
        "row_names": as_names(obs.index if names is None else np.asarray(obs.iloc[:, names])),
        "column_names": as_names(var.index),
        "column_ids": next((_ids(var[n]) for n in var if _IDS.fullmatch(str(n))), None),
        "labels": None if labels is None else as_labels(obs.iloc[:, labels]),
        "fields": pa.table(columns) if columns else None,
    }


def _feature_types(var: pd.DataFrame) -> Any:
    return next((var[name] for name in var if folded(name).rstrip("s") == "feature_type"), None)


def _choose_cells(
    where: Any, names: Collection[str], options: ReadOptions, sample: Callable[[str], Array]
) -> str:
    """Return the given layer, or else X; or, if X is normalised, the layer that has the counts."""
    chosen = choose_layer(where, names, options.layer or "X")
    # raw comes last, for it is as often normalised as not, and may have other genes.
    others = sorted(filter(_COUNTS.fullmatch, names), key=lambda name: (name == "raw", name))
    if options.layer or options.as_vectors or not others or are_counts(sample(chosen)):
        return chosen
    if (found := next((name for name in others if are_counts(sample(name))), None)) is not None:
        log.info("%s: X does not hold counts, so reading %r; see layer", where, found)
    return found or chosen


def _first_values(matrix: Any) -> Array:
    """Return the first values of a matrix: in memory, lazy, or a node of a file."""
    if not hasattr(matrix, "shape"):
        return matrix["data"][:_SAMPLE]
    height, width = (max(_SAMPLE // max(side, 1), 1) for side in matrix.shape[::-1])
    part = matrix[:, :width] if getattr(matrix, "format", "") == "csc" else matrix[:height]
    return canonical(part.compute() if hasattr(part, "compute") else part, "The input").data


def _stored_matrix(file: File, root: Any, path: str) -> SlicedMatrix:
    node, opener = root[path] if path else root, partial(open_node, file, path)
    if is_array(node):
        return SlicedMatrix(file, opener, node.shape)
    by_columns = {"csr_matrix": False, "csc_matrix": True}[node.attrs["encoding-type"]]
    shape: Any = tuple(map(int, node.attrs["shape"]))
    return SlicedMatrix(file, opener, shape, by_columns, CSR_ARRAYS)


def _read_anndata(file: File, root: Any, options: ReadOptions) -> Source:
    from anndata.io import read_elem

    if is_array(root["obs"]):
        raise InputError(f"{file} is AnnData from before version 0.7. Write it again with anndata.")
    paths = {"X": "X", "raw": "raw/X"} | {name: f"layers/{name}" for name in root.get("layers", ())}
    # Some versions of anndata write a missing X as an array with no shape.
    shapes = {n: getattr(root[path], "shape", (1,)) for n, path in paths.items() if path in root}
    found = [name for name, shape in shapes.items() if shape]
    path = paths[_choose_cells(file, found, options, lambda n: _first_values(root[paths[n]]))]
    matrix = _stored_matrix(file, root, path)
    check_result_fits(f"The names in {file}", 64 * sum(matrix.shape), "check the file's header")
    obs, var = read_elem(root["obs"]), read_elem(root["raw/var" if path == "raw/X" else "var"])
    source = matrix.source(**_notes(file, obs, root.get("obsm", {}), var, read_elem, options))
    return _with_chosen_features(source, _feature_types(var), options)


def read_object(data: Any, options: ReadOptions) -> Source:
    where = "The AnnData"
    layers: dict[str, Any] = {"raw": None if data.raw is None else data.raw.X}
    with contextlib.suppress(KeyError):  # which is how a backed one says that it has no X
        layers["X"] = data.X
    layers |= {name: data.layers[name] for name in data.layers if name}  # None stands for X
    layers = {name: x for name, x in layers.items() if getattr(x, "shape", None)}
    chosen = _choose_cells(where, layers, options, lambda name: _first_values(layers[name]))
    matrix, is_raw = layers[chosen], chosen == "raw" and "raw" not in data.layers
    tables = (data.obs, (data.raw if is_raw else data).var)
    obs, var = (each if isinstance(each, pd.DataFrame) else each.to_memory() for each in tables)
    known = _notes("the AnnData", obs, data.obsm, var, lambda held: held, options)
    fields, ids = known.pop("fields"), known.pop("column_ids")
    if hasattr(matrix, "to_delayed"):
        source = objects.read_dask_array(matrix, where, **known)
    elif isinstance(matrix, np.ndarray) or scipy.sparse.issparse(matrix):
        source = objects.read_matrix(matrix, where, **known)
    else:
        read = partial(objects.row_slices, matrix, 4 * BATCH_ENTRIES)
        source = objects.held_source("rows", where, read, None, shape=matrix.shape, **known)
    source = replace(objects.with_fields(source, fields), column_ids=ids)
    return _with_chosen_features(source, _feature_types(var), options)


def _sample_of(name: str) -> str:
    """GEO puts a sample's name around the usual names, as in GSM1_pbmc_barcodes.tsv.gz."""
    return re.sub(r"matrix|barcodes|features|genes|\.(mtx|tsv).*|[-_.]", "", name)


def _member(matrix: File, *words: str) -> File | None:
    """Return the matrix's file of barcodes or of features: its own sample's, or a shared one."""
    names = [matrix.name.replace("matrix", word).removesuffix(".mtx") + ".tsv" for word in words]
    if not matrix.is_on_web:
        with contextlib.suppress(DeniedError):
            found = open_folder(matrix.folder or "/").names()
            names = [name for name in found if re.search(r"\.tsv(\.\w+)?$", name)]
    own = [n for sample in (_sample_of(matrix.name), "") for n in names if _sample_of(n) == sample]
    return matrix.beside(*(name for word in words for name in own if word in name))


def has_barcodes(matrix: File) -> bool:
    """Return whether a Matrix Market file has barcodes beside it, and not for its rows."""
    if (barcodes := _member(matrix, "barcodes")) is None:
        return False
    shape: Any = read_mtx(matrix, ReadOptions()).shape
    return shape[0] == shape[1] or len(barcodes.items()) != shape[0]


def _only_matrix(folder: File) -> File:
    files = files_beneath(replace(folder, below=""))
    matrices = [file for file in files if "/" not in file.below and file.suffix == ".mtx"]
    matrices = [file for file in matrices if file.name == "matrix.mtx"] or matrices
    if len({_sample_of(file.name) for file in matrices}) != 1:
        raise InputError(
            f"{folder} holds the matrices {[file.below for file in matrices[:9]]}, and 10x output "
            "has one. Give one of them, with format='10x'."
        )
    return matrices[0]


def _read_10x_files(given: File, options: ReadOptions) -> Source:
    matrix = _only_matrix(given) if given.is_folder else given

    def member(*words: str) -> File:
        if found := _member(matrix, *words):
            return found
        raise MissingFileError(
            f"{matrix.folder} lacks {words[0]}.tsv(.gz) for {matrix.name}. Give Cell Ranger's "
            "whole folder; or give the .mtx file with format='mtx', to read it as it is stored."
        )

    if options.layer != "X":
        options.refuse(["layer"], f"{matrix} is the sample's one matrix, and")
    barcodes, features = member("barcodes"), member("features", "genes")
    stored: Any = read_mtx(matrix, options)
    cells = [line.split("\t")[0].strip() for line in barcodes.items(stored.shape[1], "cells")]
    genes = [line.split("\t") for line in features.items(stored.shape[0], "genes")]
    source = replace(
        depending_on(stored, barcodes, features),
        parts=[partial(_changed, Entries.swapped, *stored.parts)],
        shape=stored.shape[::-1],
        row_names=np.array(cells, object),
        column_names=np.array([gene[:2][-1].strip() for gene in genes], object),
        column_ids=_ids([gene[0] for gene in genes]),
    )
    types = [gene[2] for gene in genes] if all(len(gene) > 2 for gene in genes) else None
    return _with_chosen_features(source, types, options)


def _strings(array: Any) -> Array:
    check_result_fits(f"The array {array.name}", 64 * array.shape[0], "check the file's header")
    return array.asstr("utf-8")[:]


def _read_10x_hdf5(file: File, root: Any, options: ReadOptions) -> Source:
    # Before version 3, Cell Ranger wrote a group for each genome.
    found = [name for name in root if not is_array(root[name]) and "barcodes" in root[name]]
    if not found:
        raise InputError(f"{file} is HDF5, but holds neither 10x output nor AnnData.")
    group = root[name := choose_layer(file, found, None if options.layer == "X" else options.layer)]
    shape = tuple(group["shape"][:2].tolist()[::-1])
    genes = _strings(group["features/name" if "features" in group else "gene_names"])
    matrix = SlicedMatrix(file, partial(open_node, file, name), shape, arrays=CSR_ARRAYS)
    source = matrix.source(row_names=_strings(group["barcodes"]), column_names=genes)
    if (ids := group.get("features/id" if "features" in group else "genes")) is not None:
        source = replace(source, column_ids=_ids(_strings(ids)))
    types = group.get("features/feature_type")
    return _with_chosen_features(source, None if types is None else _strings(types), options)


def read(file: File, options: ReadOptions) -> Source:
    is_zarr = file.is_zarr()
    is_text = not is_zarr and (file.is_folder or file.suffix == ".mtx")
    opened: Any = contextlib.nullcontext({}) if is_text else open_node(file)
    with opened as root:
        if not is_array(root) and "obs" in root and "var" in root:
            source = _read_anndata(file, root, options)
        elif options.id or options.label or options.carried:
            raise InputError(
                f"{file} has no table of fields. Leave out id, label, time, batch and keep."
            )
        elif is_text:
            source = _read_10x_files(file, options)
        elif is_zarr:
            is_bare = is_array(root) or "indptr" in root
            unused = ["feature_type", *["layer"] * (is_bare and options.layer != "X")]
            options.refuse(unused, f"{file} is a plain matrix, which")
            path = "" if is_bare else choose_layer(file, sorted(root), options.layer)
            source = _stored_matrix(file, root, path).source()
        else:
            source = _read_10x_hdf5(file, root, options)
    return depending_on(source, *files_beneath(file)) if is_zarr else source
