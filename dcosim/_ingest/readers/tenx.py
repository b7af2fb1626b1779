"""10x Genomics Cell Ranger output. It is stored genes × cells, and read as cells × genes."""

from dataclasses import replace
from functools import partial

from ...errors import InputError, MissingFileError
from ..sources import ReadOptions, Source
from . import annotated, matrix_market
from .companions import depending_on, read_matching
from .files import File
from .groups import is_array, open_group, read_vector
from .sliced import CSR_ARRAYS, SlicedMatrix


def _read_folder(folder: File, options: ReadOptions) -> Source:
    def member(*names: str) -> File:
        if (file := folder.inside(*names)) is None:
            raise MissingFileError(
                f"{folder} lacks {names[0]}(.gz). Give Cell Ranger's whole folder; "
                "or give the .mtx file itself, to read it as it is stored."
            )
        return file

    matrix, barcodes = member("matrix.mtx"), member("barcodes.tsv")
    features = member("features.tsv", "genes.tsv")
    source = matrix_market.read(matrix, options, transposed=True)
    n_cells, n_genes = source.shape or (0, 0)
    cells = read_matching(barcodes, n_cells, "cells", cell=0)
    genes = read_matching(features, n_genes, "genes", cell=1)
    return depending_on(replace(source, row_names=cells, column_names=genes), barcodes, features)


def _read_hdf5(file: File, options: ReadOptions) -> Source:
    with open_group(file) as root:
        if "obs" in root and "var" in root:
            return annotated.read(file, options)
        # Before version 3, Cell Ranger wrote a group for each genome.
        found = [name for name in root if not is_array(root[name]) and "barcodes" in root[name]]
        if not found:
            raise InputError(f"{file} is HDF5, but holds neither 10x output nor AnnData.")
        if options.layer not in found and (options.layer is not None or len(found) > 1):
            raise InputError(f"{file} holds the matrices {found}. Choose one with layer (--layer).")
        name = options.layer or found[0]
        group = root[name]
        n_genes, n_cells = group["shape"][:2].tolist()
        cells = read_vector(group["barcodes"])
        genes = read_vector(group["features/name" if "features" in group else "gene_names"])
    matrix = SlicedMatrix(
        file, partial(open_group, file, name), (n_cells, n_genes), arrays=CSR_ARRAYS
    )
    return matrix.source(row_names=cells, column_names=genes)


def read(file: File, options: ReadOptions) -> Source:
    return _read_folder(file, options) if file.is_folder else _read_hdf5(file, options)
