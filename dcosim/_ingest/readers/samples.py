"""Several samples of cells as one input: Cell Ranger's outputs, or AnnData files."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ..._matrix.canonical import canonical
from ..._matrix.steps import ColumnMap
from ..._storage.csr import offsets_of
from ..._storage.state import fingerprint
from ..._types import Array
from ...errors import InputError
from ..fields import common_field_type
from ..names import as_labels, comparable, match_names
from ..pieces import as_arrow, cast_names
from ..reading import SAMPLE_FIELD, SAMPLE_MARK, split_query
from ..sources import Batch, Entries, MatrixRows, ReadOptions, Source
from ..vectors import field_named
from . import single_cell
from .files import File
from .sliced import entries_of

#: How Cell Ranger names a matrix, as a folder or a file. GEO puts the sample's name before it.
_MATRIX = r"(sample_)?(filtered|raw)_(feature|gene)_bc_matri(x|ces)(_h5)?"
#: The parts of a path that are the same for every sample. Version 2 has a folder for the genome.
_BOILERPLATE = re.compile(
    rf"(/count|/outs)?/{_MATRIX}(/[^/]+)?(?=/matrix\.mtx$)"
    rf"|(/count|/outs)?[-_./]{_MATRIX}\.h5$|[-_./]?matrix\.mtx$|\.(mtx|h5|h5ad|zarr)$"
)
#: A sample that shares less of its genes, or of the first sample's, names them in another way.
_SHARED_GENES = 0.5

log = logging.getLogger("dcosim")


def _sample_path(file: File) -> str:
    """Return the file's path, less what Cell Ranger adds below a sample's own name."""
    return _BOILERPLATE.sub("", f"{file.folder}/{file.name}")


def is_cell_ranger_matrix(file: File) -> bool:
    return re.search(_MATRIX, split_query(file.path)[0]) is not None


def find_samples(files: Sequence[File]) -> list[File]:
    """Return the files that each hold a sample. Of Cell Ranger's copies, the filtered one."""
    hdf5 = [file for file in files if file.suffix == ".h5" and "molecule_info" not in file.name]
    hdf5 = [file for file in hdf5 if re.search(_MATRIX, file.name)] or hdf5
    usual = {file.folder for file in files if file.name == "matrix.mtx"}
    mtx = [
        f for f in files if f.name == "matrix.mtx" or (f.suffix == ".mtx" and f.folder not in usual)
    ]
    mtx = mtx if any(map(single_cell.has_barcodes, mtx)) else []
    best: dict[str, File] = {}
    for file in sorted(hdf5 + mtx, key=lambda f: bool(re.search(r"raw_\w+_bc_matri", f.path))):
        best.setdefault(_sample_path(file), file)
    chosen = {file.path for file in best.values()}
    return [f for f in files if f.path in chosen or f.suffix == ".h5ad" or f.is_folder]


def _sample_names(files: Sequence[File], least: int) -> tuple[list[str], int]:
    """Name each sample by as few of its path's last parts as tell all apart, and count those."""
    paths = [_sample_path(file).replace(SAMPLE_MARK, "_").split("/") for file in files]
    for depth in range(least, max(least, *map(len, paths)) + 1):
        names = ["_".join(path[-depth:]) for path in paths]
        if len(set(names)) == len(names):
            return names, depth
    twins = [str(file) for file, name in zip(files, names, strict=True) if names.count(name) > 1]
    raise InputError(f"{twins[0]} and {twins[1]} seem to be one sample. Choose with a glob.")


def _open(file: File, options: ReadOptions) -> Source:
    """Open one sample. Where it has no field of samples, its name will stand in."""
    others = tuple(name for name in options.carried or () if name != SAMPLE_FIELD)
    try:
        source = single_cell.read(file, options)
    except InputError:
        source = single_cell.read(file, replace(options, carried=others or None))
    names: Any = source.row_names, source.column_names
    if not source.of_cells or tuple(map(len, names)) != source.shape:
        raise InputError(f"{file} does not name each cell and gene, so it is no sample of cells.")
    return source


def _gene_keys(sources: Sequence[Source]) -> list[Array]:
    """Return what each sample's genes are matched by: ids, unless some sample has only symbols."""
    names: list[Any] = [each.column_names for each in sources]
    ids = [
        own if s.column_ids is None else s.column_ids for s, own in zip(sources, names, strict=True)
    ]
    return ids if all(pd.Index(own).isin(ids[0]).any() for own in ids) else names


def _join_genes(sources: Sequence[Source]) -> tuple[Array, Array, list[Array]]:
    """Return the keys and names of the genes that any sample has, and each sample's places."""
    keys = _gene_keys(sources)
    known, names, places = keys[0][:0], keys[0][:0], []
    for source, own in zip(sources, keys, strict=True):
        found = match_names(own, known)
        n_shared = int((found >= 0).sum())
        if n_shared < _SHARED_GENES * min(len(own), len(known), len(keys[0])):
            raise InputError(
                f"{source.name} has only {n_shared:,} genes in common with {sources[0].name}: it "
                f"has {str(own[found.argmin()])!r}, say, and that has {str(keys[0][0])!r}. Name "
                "the genes in one way, or give each file their ids as var['gene_ids']."
            )
        is_new = found < 0
        places.append(np.where(is_new, len(known) + is_new.cumsum() - 1, found).astype(np.int32))
        known = np.append(known, own[is_new])
        names = np.append(names, np.asarray(source.column_names)[is_new])
    poorest = min(sources, key=lambda source: len(np.asarray(source.column_names)))
    if n_lacking := len(known) - min(map(len, keys)):
        log.warning(
            "The samples differ in their genes: %s lacks %s of the %s. They count as zero there",
            *(poorest.name, f"{n_lacking:,}", f"{len(known):,}"),
        )
    return known, names, places


def _as_rows(read: Any, genes: ColumnMap) -> Iterator[Batch]:
    return (MatrixRows(genes(canonical(batch.matrix, "The input"))) for batch in read())


def _as_entries(reads: Sequence[Any], genes: ColumnMap, first_row: int) -> Iterator[Batch]:
    n_rows = 0
    for batch in (each for read in reads for each in read()):
        if isinstance(batch, MatrixRows):
            block = batch.matrix
            batch, n_rows = entries_of(block, n_rows), n_rows + block.shape[0]
        rows = batch.rows.astype(np.int64) + first_row
        yield Entries(rows, genes.targets[batch.columns], batch.values)


def _parts(source: Source, kind: str, genes: ColumnMap, first_row: int) -> list[Any]:
    if kind == "rows":
        return [partial(_as_rows, part, genes) for part in source.parts]
    # Rows do not say where they start, so one task must count a sample's.
    runs = [source.parts] if source.kind == "rows" else [[part] for part in source.parts]
    return [partial(_as_entries, run, genes, first_row) for run in runs]


def _joined_field(columns: Sequence[pa.ChunkedArray]) -> pa.Array:
    """Return one field of all the samples, in a type that fits each."""
    are_coded = [pa.types.is_dictionary(column.type) for column in columns]
    kind, arrays = common_field_type(columns), [column.combine_chunks() for column in columns]
    if any(are_coded) or len({array.type for array in arrays}) > 1:
        is_text = kind == pa.large_string()
        arrays = [cast_names(as_arrow(a), kind) if is_text else a.cast(kind, False) for a in arrays]
    whole = pa.concat_arrays(arrays)
    return whole.dictionary_encode() if all(are_coded) else whole


def _fields(sources: Sequence[Source], samples: Sequence[str], sizes: Sequence[int]) -> pa.Table:
    columns: dict[str, list[pa.ChunkedArray]] = {}
    for source, sample, size in zip(sources, samples, sizes, strict=True):
        names = [] if source.fields is None else source.fields.column_names
        own = {name: source.fields[name] for name in names}
        if field_named(names, SAMPLE_FIELD) is None:
            coded = pa.DictionaryArray.from_arrays(np.zeros(size, np.int32), [sample])
            own[SAMPLE_FIELD] = pa.chunked_array([coded])
        for name, values in own.items():
            columns.setdefault(name, []).append(values)
    return pa.table({name: _joined_field(parts) for name, parts in columns.items()})


def _labels(sources: Sequence[Source], sizes: Sequence[int]) -> Array | None:
    pairs = zip(sources, sizes, strict=True)
    parts = [np.full(size, None) if s.labels is None else s.labels for s, size in pairs]
    return as_labels(np.concatenate([part.astype(object) for part in parts]))


def read(files: Sequence[File], options: ReadOptions) -> Source:
    """Return the samples' cells end to end, over all their genes, each named SAMPLE:BARCODE."""
    samples, depth = _sample_names(files, options.sample_depth or 1)
    sources = [_open(file, options) for file in files]
    ids, genes, places = _join_genes(sources)
    cells = [
        f"{sample}{SAMPLE_MARK}" + comparable(source.row_names)
        for sample, source in zip(samples, sources, strict=True)
    ]
    sizes = list(map(len, cells))
    kind: Any = "rows" if all(source.kind == "rows" for source in sources) else "entries"
    parts = [
        part
        for source, own, first_row in zip(sources, places, offsets_of(sizes), strict=False)
        for part in _parts(source, kind, ColumnMap(own, len(genes)), int(first_row))
    ]
    return Source(
        kind,
        sources[0].name + (f" (and {len(files) - 1:,} more samples)" if files[1:] else ""),
        parts,
        sum(source.size for source in sources),
        lambda: fingerprint([samples, [source.identify() for source in sources]]),
        paths=[path for source in sources for path in source.paths],
        shape=(sum(sizes), len(genes)),
        row_names=np.concatenate(cells),
        column_names=genes,
        column_ids=ids,
        labels=_labels(sources, sizes),
        fields=_fields(sources, samples, sizes),
        of_cells=True,
        sample_depth=depth,
    )
