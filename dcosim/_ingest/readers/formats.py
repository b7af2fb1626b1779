"""Which reader a path goes to, and the names and labels that lie beside it."""

import logging
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa

from ..._checks import check_count
from ..._storage import remote
from ..._storage.folders import open_folder
from ..._storage.record import find_record
from ...errors import InputError
from ..names import as_labels
from ..reading import file_name
from ..sources import CELLS, DIALECT, FIELDS, ReadOptions, Source
from ..store import open_dataset
from . import delimited, documents, jsonl, matlab, numbered, parquet, samples, single_cell, sliced
from .files import File
from .finding import depending_on, files_beneath, find_files, refuse_old_versions
from .objects import read_dataset
from .sheets import WORKBOOK_SUFFIXES, is_workbook
from .values import NUMBER, as_typed

_OR_FORMAT = ", or give another format"
_BINARY = ("parquet", "npz", "npy", "matlab", "anndata")
_PARQUET = b"PAR1\x15"

log = logging.getLogger("dcosim")


class Format(NamedTuple):
    read: Callable[[Any, ReadOptions], Source]
    suffixes: tuple[str, ...] = ()
    #: The options that it heeds, besides the encoding.
    options: tuple[str, ...] = ()
    #: Whether it reads many files as one, and is given a list.
    many: bool = False
    #: What a file of it starts with.
    signature: bytes | None = None


_FORMATS = {
    "folder": Format(documents.read_documents, many=True),
    "lines": Format(documents.read_lines, (), ("skip_rows",), many=True),
    "jsonl": Format(jsonl.read, (".jsonl", ".ndjson", ".json"), FIELDS, many=True),
    "csv": Format(delimited.read, (".csv",), FIELDS + DIALECT, many=True),
    "tsv": Format(delimited.read, (".tsv", ".tab"), FIELDS + DIALECT, many=True),
    "tsv-unquoted": Format(delimited.read, (), FIELDS + DIALECT, many=True),
    "csv-unquoted": Format(delimited.read, (), FIELDS + DIALECT, many=True),
    "quoted": Format(delimited.read, (), FIELDS + DIALECT, many=True),
    "dense": Format(delimited.read, (), ("id", "label", "carried", *DIALECT), many=True),
    "grid": Format(delimited.read, (), DIALECT, many=True),
    "triplets": Format(delimited.read, (), DIALECT, many=True),
    "workbook": Format(delimited.read, WORKBOOK_SUFFIXES, FIELDS + DIALECT[1:], many=True),
    "parquet": Format(parquet.read, (".parquet", ".pq", ".parq"), FIELDS, True, _PARQUET),
    "mtx": Format(numbered.read_mtx, (".mtx", ".mm"), signature=b"%%MatrixMarket"),
    "npz": Format(sliced.read_npz, (".npz",), ("layer",)),
    "npy": Format(sliced.read_npy, (".npy",), signature=b"\x93NUMPY"),
    "matlab": Format(matlab.read, options=("layer", "id", "label"), signature=b"MATLAB"),
    "cluto": Format(numbered.read_cluto),
    "coclust": Format(numbered.read_coclust),
    "uci": Format(numbered.read_uci),
    "svmlight": Format(numbered.read_svmlight, (".svm", ".svmlight", ".libsvm"), many=True),
    "10x": Format(single_cell.read, options=CELLS, signature=b"\x89HDF"),
    "anndata": Format(single_cell.read, (".h5ad", ".zarr"), CELLS),
}
_SAMPLES = Format(samples.read, options=CELLS, many=True)
_BY_SUFFIX = {suffix: name for name, each in _FORMATS.items() for suffix in each.suffixes}
_ALIASES = {suffix[1:]: name for suffix, name in _BY_SUFFIX.items()}
_UNREAD = (".pdf", ".docx", ".doc", ".tar", ".tgz", ".rds", ".loom", ".pkl")
_TEXT_HEADER = re.compile(r'(?i)(?=.*[,;])([\w "]*[,;])*"?text"?([,;][\w "]*)*')
_SVMLIGHT_LINE = re.compile(rf"({NUMBER})?(\s+qid:\d+)?(\s+\d+:{NUMBER})*\s*(#.*)?")


def _format_of_text(file: File) -> str:
    lines = [line[:2000] for line in file.head().split("\n")[:50] if line.strip()]
    whole = [line if len(line) < 2000 else line.rpartition(" ")[0] for line in lines]
    if not lines:
        return "lines"
    if all(line.startswith('{"') for line in lines):
        return "jsonl"
    if all(map(_SVMLIGHT_LINE.fullmatch, whole)) and any(":" in line for line in lines):
        return "svmlight"
    if re.fullmatch(r"(\s*\d+ *\n){3} *\d+ +\d+ +\d+\s*", "\n".join(lines[:4])):
        return "uci"
    is_numbers = all(re.fullmatch(r"[-+.,;\deE\s]+", line) for line in lines[1:])
    is_tabbed = all("\t" in line.strip(" ") for line in lines[len(lines) // 4 :])
    has_header = _TEXT_HEADER.fullmatch(lines[0]) is not None
    return "csv" if len(lines) > 1 and (is_numbers or is_tabbed or has_header) else "lines"


def _format_of(file: File, options: ReadOptions) -> str:
    # Whoever asks for transpose knows that the file holds genes × cells.
    if file.suffix == ".mtx" and not options.transpose and single_cell.has_barcodes(file):
        return "10x"
    if file.suffix in _BY_SUFFIX:
        return _BY_SUFFIX[file.suffix]
    if file.suffix in _UNREAD:
        raise InputError(
            f"{file} is a {file.suffix} file, which dcosim does not read. Unpack it, or save it "
            f"as CSV or plain text. The formats are {', '.join(_FORMATS)}."
        )
    start = file.first_bytes()
    for name, form in _FORMATS.items():
        if form.signature and start.startswith(form.signature):
            return name
    if file.suffix == ".mat":
        return "matlab" if b"\0" in start and not options.encoding else "cluto"
    guess = _format_of_text(file)
    is_table = any(getattr(options, name) is not None for name in (*FIELDS[:-1], "delimiter"))
    return "csv" if guess == "lines" and is_table else guess


def _companions(file: File) -> list[File | None]:
    """Return NAME.labels.txt, NAME.terms.txt and NAME.rows.txt, or CLUTO's files."""
    stem = os.path.splitext(file.name)[0]
    return [
        file.beside(f"{stem}.{ours}.txt", f"{file.name}.{cluto}", f"{stem}.{cluto}")
        for ours, cluto in (("labels", "rclass"), ("terms", "clabel"), ("rows", "rlabel"))
    ]


def _with_companions(
    source: Source, labels: File | None, terms: File | None, rows: File | None
) -> Source:
    n_rows, n_columns = source.shape or (None, None)
    if rows:
        source = replace(source, row_names=rows.items(n_rows))
    if terms:
        source = replace(source, column_names=terms.items(n_columns, "columns"))
    if labels:
        # A table of genes × samples has its classes on the columns, which transpose makes rows.
        n_columns = n_columns if source.column_names is None else len(source.column_names)
        of_columns = len(labels.items()) == n_columns != n_rows
        lines = pa.array(labels.items(None if of_columns else n_rows), pa.large_string())
        classes: Any = as_labels(as_typed(lines).to_pandas(integer_object_nulls=True))
        source = replace(source, **{"column_labels" if of_columns else "labels": classes})
    return depending_on(source, labels, terms, rows)


def _read(name: str, files: Sequence[File], options: ReadOptions) -> Source:
    form = _SAMPLES if name == "samples" else _FORMATS[name]
    is_sheet = is_workbook(files[0], options)
    heeded = {*form.options, "format", "encoding", *["sheet"] * is_sheet}
    reader = f"{files[0]} is read as {name}, which"
    options.refuse_all_but(heeded - {"delimiter"} if is_sheet else heeded, reader, _OR_FORMAT)
    if len(files) > 1 and not form.many:
        raise InputError(f"{len(files)} files match, but {name} is read from one. Narrow the glob.")
    source = form.read(files if form.many else files[0], options)
    is_named_by_keys = source.kind == "entries" and source.shape is None
    is_alone = len(files) > 1 or is_named_by_keys or name in ("folder", "10x", "anndata", "samples")
    companions = [] if is_alone else _companions(files[0])
    is_binary = is_sheet or name in _BINARY or all(f.suffix in (".h5", ".h5ad") for f in files)
    if is_binary and not any(companions):
        options.refuse(["encoding"], f"{files[0]} is not text, and")
    return _with_companions(source, *companions) if companions else source


def _is_10x(files: Sequence[File]) -> bool:
    names = [file.name for file in files]
    has_barcodes = any(re.search(r"barcodes.*\.tsv$", name) for name in names)
    return "matrix.mtx" in names or (has_barcodes and any(name.endswith(".mtx") for name in names))


def _samples_in(files: Sequence[File], options: ReadOptions) -> list[File]:
    """Return the samples of cells among these files, unless the options ask for something else."""
    if options.format not in (None, "10x", "anndata") or options.transpose or options.text:
        return []
    suffixes = {"10x": (".h5", ".mtx"), "anndata": (".h5ad",)}.get(options.format or "")
    return samples.find_samples(
        [f for f in files if not suffixes or f.is_folder or f.suffix in suffixes]
    )


def _read_samples(files: Sequence[File], options: ReadOptions) -> Source | None:
    """Read several samples as one input. So is one, if it is new to a model of several."""
    found = _samples_in(files, options)
    if len(found) > 1 or (found and options.sample_depth):
        return _read("samples", found, options)
    is_in_outs = len(files) > 3 and found and samples.is_cell_ranger_matrix(found[0])
    return _read("10x", found, options) if is_in_outs else None


def _read_folders(found: list[File], options: ReadOptions) -> Source:
    name, root = options.format, found[0]
    is_one = len(found) == 1 and name != "folder"
    if is_one and name is None and root.is_zarr() and find_record(open_folder(root.path)):
        options.refuse_all_but(["carried"], f"{root} is a corpus, which")
        return read_dataset(open_dataset(root.path))
    files = [f for each in found for f in ([each] if each.is_zarr() else files_beneath(each))]
    if (cells := _read_samples(files, options)) is not None:
        return cells
    if is_one and (name in ("anndata", "10x") or root.is_zarr()):
        return _read("10x" if name == "10x" else "anndata", found, options)
    if not (files := [file for each in files for file in files_beneath(each)]):
        raise InputError(f"The folder {root} holds no files. Check the path.")
    refuse_old_versions(files)
    if is_one and _is_10x([file for file in files if "/" not in file.below]):
        return _read("10x", found, options)
    others = [file for file in files if file.suffix not in _BY_SUFFIX]
    if name is None and others and max(others, key=lambda f: f.size).first_bytes(5) == _PARQUET:
        name = "parquet"
    if name == "folder" or (name is None and len(others) == len(files)):
        return _read("folder", found, options)
    if private := list(filter(_is_private, files)):
        log.warning("Leaving out %d files under _ names, such as %s", len(private), private[0])
    if name is None and (other := next((f for f in others if not _is_private(f)), None)):
        raise InputError(
            f"{root} mixes data files with others, such as {other.name}. Choose some with a glob, "
            "or give format='folder' to read each file as a document."
        )
    files = [file for file in files if not _is_private(file)] or files
    return _read_files(files, replace(options, format=name))


def _is_private(file: File) -> bool:
    """Beside a table's parts, Hadoop and its heirs start the names of their own files with _."""
    is_table = file.suffix in _BY_SUFFIX
    return bool(re.search(r"(^|/)_[^/=]*" + ("/" if is_table else "(/|$)"), file.below))


def _read_files(files: list[File], options: ReadOptions) -> Source:
    if not any(file.size or remote.is_url(file.path) for file in files):
        raise InputError(f"{files[0]} is empty. Check the path, or write the file again.")
    if len(files) == 3 and options.format in (None, "10x") and _is_10x(files):
        return _read("10x", [file for file in files if file.suffix == ".mtx"], options)
    name = options.format or _format_of(files[0], options)
    if name == "dense" and _BY_SUFFIX.get(files[0].suffix) in ("parquet", "jsonl"):
        name = _BY_SUFFIX[files[0].suffix]
    for file in () if options.format else files:
        if _BY_SUFFIX.get(file.suffix) != _BY_SUFFIX.get(files[0].suffix):
            raise InputError(f"{files[0]} and {file} differ in format. Narrow the glob.")
    return _read(name, files, options)


def read_paths(locations: Sequence[str | os.PathLike[str]], options: ReadOptions) -> Source:
    if options.format is not None:
        name = options.format.lower()
        options = replace(options, format=_ALIASES.get(name, name))
        if options.format not in _FORMATS:
            raise InputError(f"format must be one of {', '.join(_FORMATS)}; not {name!r}.")
    check_count("skip_rows", options.skip_rows or 0, least=0)
    try:
        "".encode(options.encoding or "utf-8")
    except LookupError:
        raise InputError(
            f"There is no encoding {options.encoding!r}. Try utf-8, cp1252, latin-1 or utf-16."
        ) from None
    found = find_files(locations, options.encoding)
    if any(file.is_folder for file in found):
        return _read_folders(found, options)
    if len(found) > 1 or found[0].name != file_name(os.fspath(locations[0])):
        refuse_old_versions(found)  # but one file that is named outright is meant
    return _read_samples(found, options) or _read_files(found, options)
