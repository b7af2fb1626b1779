"""Broken or huge input is refused with its place, and leaves no store that opens."""

import gzip

import numpy as np
import pytest
import scipy.sparse

from dcosim import ingest, open_corpus
from dcosim._ingest.sources import MAX_RECORD
from dcosim.errors import InputError, MissingFileError

BANNER = "%%MatrixMarket matrix coordinate real general\n"
BROKEN = [
    ("x.csv", "g,a,b\nx,1,2\ny,oops,3\nz,1,1\n", "line 3, column 'a': 'oops' is not a number"),
    ("x.csv", "g,a,b\nx,1,2\ny,,3\n", "line 3, column 'a': an empty cell"),
    ("x.csv", "g,a,b\nx,1,2\ny,inf,3\n", "line 3, column 'a': 'inf'"),
    ("x.csv", "g;a;b\nx;1,5;2\ny;1.5;3\n", "line 3.*decimal"),
    ("x.csv", "g,a,b\nx,1,2\ny,1,2\nz,1", "line 4 has 2 cells, not 3"),
    ("x.csv", 'id,text\n1,"aa\nbb"\n2,cc\n3,dd, ee\n', "line 5 has 3 cells, not 2"),
    ("x.csv", "text\naa, bb\ncc, dd\n", "line 2 has 2 cells, not 1"),
    ("x.csv", 'id,text\n1,aa\n2,"bb\ncc\n', "line 3: a quoted cell is not closed"),
    ("x.csv", "row,column,value\na,b,1\n,b,2\n", "line 3: an entry lacks"),
    ("x.csv", "id,text\n", "no rows"),
    ("x.csv", "", "is empty"),
    ("x.jsonl", '{"text": "aa"}\n\n{"text": "b', "line 3 is not valid JSON"),
    ("x.jsonl", '{"text": "aa"}\n[1]\n', "line 2 holds a list"),
    ("x.jsonl", '{"text": "aa"}\n{"text": {"en": "bb"}}\n', "line 2: the text is a dict"),
    ("x.jsonl", '{"text": "aa"}\n' + "[" * 100_000, "line 2 is not valid JSON"),
    ("x.jsonl", '{"id": 1, "body": "aa"}\n', "no field named 'text'.*'body'"),
    ("x.mtx", BANNER + "2 2 2\n1 1 1\n3 1 1\n", "line 4: the row index 3 is not.*1 to 2"),
    ("x.mtx", BANNER + "2 2 1\n1 0 1\n", "line 3: the column index 0"),
    ("x.mtx", BANNER + "2 2 1\n1.5 1 1\n", "line 3: the row index 1.5"),
    ("x.mtx", BANNER + "2 2 3\n1 1 1\n", "line 3: the file ends after 1 of the 3"),
    ("x.mtx", BANNER + "2 2 1\n1 1 1\n2 2 1\n", "line 4: there are more entries"),
    ("x.mtx", BANNER + "2 2 2\n1 1 1\n2 2\n", "line 4 has 2 cells"),
    ("x.mtx", BANNER + f"{10**12} 2 1\n1 1 1\n", "line 2 claims the shape"),
    ("x.mtx", BANNER + f"{2 * 10**9} {2 * 10**9} 1\n1 1 1\n", "declared shape"),
    ("x.mtx", BANNER + f"2 2 {10**15}\n1 1 1\n", "cut off"),
    ("x.mtx", BANNER.replace("real", "complex") + "1 1 1\n1 1 1 1\n", "real numbers"),
    ("x.mat", "2 3 2\n1 1\n4 1\n", "line 3: the column index 4"),
    ("x.mat", "2 3 2\n1 1\n2\n", "line 3: a column has no value"),
    ("x.mat", "3 3 3\n1 1\n", "ends after 1 of the 3 rows"),
    ("x.mat", "2 3 3\n1 1\n2 1\n", "declares 3 entries"),
    ("x.mat", "1 3 2\n1 1\n2 1\n", "line 3: there are more rows"),
    ("x.mat", "MATLAB 5.0 MAT-file, and no more", "cannot be read as MATLAB"),
    ("docword.x.txt", "2\n2\n2\n1 1 1\n2 x 1\n", "line 5: 'x' is not a number"),
    ("x.svm", "1 1:2\n1 2:x\n", "line 2 is not svmlight"),
    ("x.svm", "1 1:2\n1 99999999999:1\n", "line 2 is not svmlight"),
    ("x.svm", "1 1:2\n1 2000000000:1\n", "check its indices"),
    ("x.npz", "PK no archive", "cannot be read"),
    ("x.parquet", "PAR1 cut off", "cannot be read as Parquet"),
    ("x.h5ad", "no HDF5", "cannot be read as HDF5"),
    ("x.xlsx", "PK", "save it as CSV"),
]


@pytest.mark.parametrize(("name", "text", "message"), BROKEN, ids=[case[2] for case in BROKEN])
def test_broken_text(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message) as caught:
        ingest(tmp_path / name, tmp_path / "store")
    assert name in str(caught.value) or "shape" in message
    with pytest.raises(InputError):
        open_corpus(tmp_path / "store")


def test_a_mended_file_may_use_the_same_store(tmp_path):
    (tmp_path / "x.mtx").write_text(BANNER + "1 1 2\n1 1 5\n")
    with pytest.raises(InputError, match="cut off"):
        ingest(tmp_path / "x.mtx", tmp_path / "store")
    (tmp_path / "x.mtx").write_text(BANNER + "1 1 1\n1 1 5\n")
    assert ingest(tmp_path / "x.mtx", tmp_path / "store").to_scipy()[0, 0] == 5


def test_a_bad_byte_far_down_has_its_line(tmp_path):
    (tmp_path / "x.txt").write_bytes("café noir\n".encode() * 200_000 + b"caf\xe9\nend\n")
    with pytest.raises(InputError, match="line 200001 is not UTF-8"):
        ingest(tmp_path / "x.txt")


def test_a_cut_off_archive_has_its_line(tmp_path):
    whole = gzip.compress("".join(f'{{"text": "word{i}"}}\n' for i in range(50_000)).encode())
    (tmp_path / "x.jsonl.gz").write_bytes(whole[: len(whole) // 2])
    with pytest.raises(InputError, match=r"line 2\d{4}: the file is cut off"):
        ingest(tmp_path / "x.jsonl.gz")


@pytest.mark.parametrize("name", ["x.txt.gz", "x.jsonl.gz", "x.csv.gz", "folder/x.txt.gz"])
def test_a_record_past_the_limit(tmp_path, name):
    (tmp_path / "folder").mkdir()
    (tmp_path / name).write_bytes(gzip.compress(b"a" * 2**20) * (4 * MAX_RECORD // 2**20))
    with pytest.raises(InputError, match=f"limit of {MAX_RECORD:,}"):
        ingest(tmp_path / name.split("/")[0])


def test_npy_that_claims_more_than_it_holds(tmp_path):
    with open(tmp_path / "x.npy", "wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(InputError, match="claims the shape"):
        ingest(tmp_path / "x.npy")


def test_pickles_are_not_loaded(tmp_path):
    np.save(tmp_path / "x.npy", np.array([[{}]], object))
    with pytest.raises(InputError, match="pickled objects"):
        ingest(tmp_path / "x.npy")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"indices": [0, 2]}, "entry 1: the column index 2"),
        ({"indptr": [0, 2, 1]}, "offsets do not fit its entries"),
        ({"indptr": [0, 1, 10**12]}, "offsets do not fit its entries"),
        ({"shape": [10**9, 2]}, "offsets do not fit the shape"),
        ({"data": [1j, 2]}, "real numbers"),
    ],
)
def test_damaged_npz(tmp_path, change, message):
    arrays = {
        "format": "csr",
        "shape": [2, 2],
        "data": [1, 2],
        "indices": [0, 1],
        "indptr": [0, 1, 2],
    }
    np.savez(tmp_path / "x.npz", **(arrays | change))
    with pytest.raises(InputError, match=message):
        ingest(tmp_path / "x.npz")


def test_a_companion_of_another_length(tmp_path):
    scipy.sparse.save_npz(tmp_path / "x.npz", scipy.sparse.eye_array(3, format="csr"))
    (tmp_path / "x.labels.txt").write_text("a\nb\n")
    with pytest.raises(InputError, match=r"x\.labels\.txt has 2 lines.*3 rows"):
        ingest(tmp_path / "x.npz")


def test_parts_with_other_columns(tmp_path):
    (tmp_path / "1.csv").write_text("g,a,b\nx,1,2\n")
    (tmp_path / "2.csv").write_text("g,b,a\ny,1,2\n")
    with pytest.raises(InputError, match=r"2\.csv has other fields"):
        ingest(tmp_path / "*.csv")


@pytest.mark.parametrize("name", ["none.csv", "*.csv"])
def test_missing_files(tmp_path, name):
    with pytest.raises(MissingFileError, match="Check the path"):
        ingest(tmp_path / name)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "excel"}, "format must be one of"),
        ({"encoding": "klingon"}, "no encoding 'klingon'"),
        ({"text": "body"}, "no field 'body'.*'id', 'text'"),
        ({"row": "id"}, "needs both row and column"),
        ({"layer": "raw"}, "no use for layer"),
        ({"delimiter": "::"}, "one character"),
    ],
)
def test_bad_options(tmp_path, options, message):
    (tmp_path / "x.csv").write_text("id,text\n1,red\n")
    with pytest.raises(InputError, match=message):
        ingest(tmp_path / "x.csv", **options)
