"""What other libraries write reads back equal, and anndata reads what dcosim writes."""

import bz2
import gzip
import lzma
import pickle
import zipfile

import anndata
import fsspec
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.io
import scipy.sparse
from sklearn.datasets import dump_svmlight_file

from dcosim import ingest
from dcosim._ingest.readers import open_source, sliced
from dcosim._ingest.sources import ReadOptions
from dcosim.errors import InputError, StoreError

X = np.random.default_rng(0).poisson(0.7, (23, 6)) * np.array([1, 1, 0.1, 1, -1, 1])
X[4] = 0
ROWS, COLUMNS = [f"cell{i}" for i in range(23)], list("uvwxyz")
KINDS = [["b", "t", None][i % 3] for i in range(23)]
POSTS = pd.DataFrame(
    {"id": [7, 3, 9], "label": ["x", "y", "x"], "text": ["red apple", None, 'red "wine",\nred']}
)
POST_COUNTS = [[1, 1, 0], [0, 0, 0], [0, 2, 1]]

pytestmark = pytest.mark.filterwarnings("ignore:::anndata", "ignore:::zarr")


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(sliced, "BATCH_ENTRIES", 12)


def dense(corpus):
    return corpus.to_scipy().toarray().tolist()


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "dia"])
@pytest.mark.parametrize("compressed", [True, False])
def test_scipy_npz(tmp_path, layout, compressed):
    scipy.sparse.save_npz(
        tmp_path / "x.npz", scipy.sparse.csr_array(X).asformat(layout), compressed
    )
    assert dense(ingest(tmp_path / "x.npz")) == X.tolist()
    assert dense(ingest(tmp_path / "x.npz", transpose=True)) == X.T.tolist()


@pytest.mark.parametrize("array", [X, np.asfortranarray(X), X > 0, X.astype(">i2"), X.astype("f2")])
def test_numpy_files(tmp_path, array):
    np.save(tmp_path / "x.npy", array)
    np.savez_compressed(tmp_path / "x.npz", counts=array, other=X[:2])
    assert dense(ingest(tmp_path / "x.npy")) == array.tolist()
    assert dense(ingest(tmp_path / "x.npz", layer="counts")) == array.tolist()
    with pytest.raises(InputError, match="Choose one with layer"):
        ingest(tmp_path / "x.npz")


@pytest.mark.parametrize("zero_based", [True, False])
def test_svmlight(tmp_path, zero_based):
    dump_svmlight_file(
        X, np.arange(23) % 2, str(tmp_path / "x.txt"), zero_based=zero_based, comment="hi"
    )
    corpus = ingest(tmp_path / "x.txt", format="svmlight")
    np.testing.assert_allclose(dense(corpus), X)
    assert list(corpus.labels) == list(np.arange(23) % 2)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csc_array])
def test_matlab(tmp_path, form):
    variables = {"counts": form(X), "terms": np.array(COLUMNS, object), "gnd": np.arange(23.0)}
    scipy.io.savemat(tmp_path / "x.mat", variables | {"ids": ROWS})
    corpus = ingest(tmp_path / "x.mat")
    assert dense(corpus) == X.tolist()
    assert (list(corpus.row_names), list(corpus.column_names)) == (ROWS, COLUMNS)
    assert list(corpus.labels) == list(range(23))


@pytest.mark.parametrize("layer", ["full", "thin"])
def test_matlab_as_hdf5(tmp_path, layer):
    thin = scipy.sparse.csc_array(X)
    with h5py.File(tmp_path / "x.mat", "w", userblock_size=512) as root:
        root["full"], root["thin/data"] = X.T, thin.data
        root["thin/ir"], root["thin/jc"] = thin.indices.astype("u8"), thin.indptr.astype("u8")
        root["thin"].attrs["MATLAB_sparse"] = 23
        for term in COLUMNS:
            root[f"#refs#/{term}"] = np.array([[ord(term)], [ord("é")]], "u2")
            root[f"#refs#/{term}"].attrs["MATLAB_class"] = np.bytes_("char")
        root["terms"] = np.array([[root[f"#refs#/{t}"].ref for t in COLUMNS]], h5py.ref_dtype)
        for name, kind in (("full", "double"), ("thin", "double"), ("terms", "cell")):
            root[name].attrs["MATLAB_class"] = np.bytes_(kind)
    with open(tmp_path / "x.mat", "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    corpus = ingest(tmp_path / "x.mat", layer=layer)
    assert dense(corpus) == X.tolist()
    assert list(corpus.column_names) == [f"{term}é" for term in COLUMNS]


def annotated(form):
    obs = pd.DataFrame({"kind": pd.Categorical(KINDS), "number": range(23)}, ROWS)
    data = anndata.AnnData(form(X), obs, pd.DataFrame(index=COLUMNS), layers={"twice": form(2 * X)})
    data.raw = data.copy()
    return data[:, :5].copy()


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_matrix, scipy.sparse.csc_matrix])
@pytest.mark.parametrize("home", ["memory", "x.h5ad", "x.zarr", "backed"])
def test_anndata(tmp_path, form, home):
    source = data = annotated(form)
    if home != "memory":
        source = tmp_path / home.replace("backed", "x.h5ad")
        (data.write_zarr if home == "x.zarr" else data.write_h5ad)(source)
    if home == "backed":
        source = anndata.read_h5ad(source, backed="r")
    corpus = ingest(source, tmp_path / "store", label="kind")
    assert dense(corpus) == X[:, :5].tolist()
    assert (list(corpus.row_names), list(corpus.column_names)) == (ROWS, COLUMNS[:5])
    assert list(corpus.labels) == KINDS
    assert dense(ingest(source, layer="twice")) == (2 * X[:, :5]).tolist()
    raw = ingest(source, layer="raw", id="number")
    assert (list(raw.row_names), list(raw.column_names)) == (list(range(23)), COLUMNS)
    with pytest.raises(InputError, match=r"no layer 'counts'.*twice"):
        ingest(source, layer="counts")


@pytest.mark.parametrize("weighted", [False, True])
def test_anndata_reads_a_corpus_store(tmp_path, weighted):
    corpus = ingest(ingest(POSTS).weighted("binary") if weighted else POSTS, tmp_path / "store")
    data = anndata.read_zarr(tmp_path / "store")
    assert data.X.toarray().tolist() == dense(corpus)
    assert list(data.var_names) == ["apple", "red", "wine"]
    assert list(data.obs_names) == ["7", "3", "9"]
    assert list(data.obs["label"]) == ["x", "y", "x"]


WRITERS = {
    "x.csv": lambda frame, path, index: frame.to_csv(path, index=index),
    "x.tsv": lambda frame, path, index: frame.to_csv(path, sep="\t", index=index),
    "x.txt": lambda frame, path, index: frame.to_csv(path, sep="\t", index=index),
    "de.csv": lambda frame, path, index: frame.to_csv(path, sep=";", decimal=",", index=index),
    "x.parquet": lambda frame, path, index: frame.to_parquet(path, index=index, row_group_size=2),
    "x.jsonl": lambda frame, path, index: (
        frame.reset_index(names="id") if index else frame
    ).to_json(path, orient="records", lines=True, double_precision=15),
    "x.json": lambda frame, path, index: (
        frame.reset_index(names="id") if index else frame
    ).to_json(path, orient="records", indent=2, double_precision=15),
}


@pytest.mark.parametrize("name", WRITERS)
def test_pandas_documents(tmp_path, name):
    WRITERS[name](POSTS, tmp_path / name, False)
    corpus = ingest(tmp_path / name, text="text" if name == "x.txt" else None)
    assert dense(corpus) == POST_COUNTS
    assert (list(corpus.row_names), list(corpus.labels)) == ([7, 3, 9], ["x", "y", "x"])


@pytest.mark.parametrize("name", WRITERS)
def test_pandas_dense_table(tmp_path, name):
    WRITERS[name](pd.DataFrame(X, ROWS, COLUMNS), tmp_path / name, True)
    corpus = ingest(tmp_path / name)
    np.testing.assert_allclose(dense(corpus), X)
    assert (list(corpus.row_names), list(corpus.column_names)) == (ROWS, COLUMNS)


@pytest.mark.parametrize("name", WRITERS)
def test_pandas_long_table(tmp_path, name):
    log = pd.DataFrame({"user": [10, 9, 10, 10], "item": list("baab"), "stars": [1.5, 2, 3, 4]})
    WRITERS[name](log, tmp_path / name, False)
    corpus = ingest(tmp_path / name, row="user", column="item", value="stars")
    assert dense(corpus) == [[2, 0], [3, 5.5]]
    assert (list(corpus.row_names), list(corpus.column_names)) == ([9, 10], ["a", "b"])
    assert dense(ingest(tmp_path / name, row="user", column="item")) == [[1, 0], [1, 2]]


def test_partitioned_parquet_keeps_the_field_in_its_folders(tmp_path):
    POSTS.to_parquet(tmp_path / "posts", partition_cols=["label"])
    (tmp_path / "posts/_SUCCESS").touch()
    corpus = ingest(tmp_path / "posts")
    assert (list(corpus.row_names), list(corpus.labels)) == ([7, 9, 3], ["x", "x", "y"])


@pytest.mark.parametrize("name", ["x.csv", "x.jsonl", "x.parquet"])
def test_a_glob_is_read_in_sorted_order(tmp_path, name):
    for number, rows in ((3, [2]), (0, []), (1, [0]), (2, [1])):
        WRITERS[name](POSTS.iloc[rows], tmp_path / f"{number}{name}", False)
    corpus = ingest(tmp_path / f"*{name}")
    assert (dense(corpus), list(corpus.row_names)) == (POST_COUNTS, [7, 3, 9])


def zipped(path, content):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("x.csv", content)


@pytest.mark.parametrize("ending", ["gz", "bz2", "xz", "zst", "zip"])
def test_compressed_text(tmp_path, ending):
    path, content = tmp_path / f"x.csv.{ending}", POSTS.to_csv(index=False).encode()
    if ending == "zip":
        zipped(path, content)
    elif ending == "zst":
        path.write_bytes(pa.compress(content, "zstd", asbytes=True))
    else:
        path.write_bytes({"gz": gzip, "bz2": bz2, "xz": lzma}[ending].compress(content))
    assert dense(ingest(path)) == POST_COUNTS
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(InputError, match=rf"x\.csv\.{ending}"):
        ingest(path)


def write_tree(root):
    files = {
        "wine/b.txt": "red\nwine",
        "fruit/a": "red apple",
        "fruit/none.txt": "",
        ".git/x": "no",
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


@pytest.mark.parametrize("pattern", ["", "/*", "/*/*", "/**"])
def test_subfolders_are_labels(tmp_path, pattern):
    write_tree(tmp_path)
    corpus = ingest(f"{tmp_path}{pattern}", format="folder" if len(pattern) > 2 else None)
    assert list(corpus.row_names) == ["fruit/a", "fruit/none.txt", "wine/b.txt"]
    assert list(corpus.labels) == ["fruit", "fruit", "wine"]
    assert dense(corpus) == [[1, 1, 0], [0, 0, 0], [0, 1, 1]]


@pytest.mark.parametrize("name", ["tree", "*.parquet", "x.npz", "x.h5ad", "x.zarr", "x.csv"])
def test_a_url_reads_like_a_path(tmp_path, name):
    write_tree(tmp_path / "tree")
    POSTS.to_parquet(tmp_path / "x.parquet")
    POSTS.to_csv(tmp_path / "x.csv")
    scipy.sparse.save_npz(tmp_path / "x.npz", scipy.sparse.csr_array(X))
    (tmp_path / "x.terms.txt").write_text("\n".join(COLUMNS))
    annotated(scipy.sparse.csr_matrix).write_h5ad(tmp_path / "x.h5ad")
    if name == "x.zarr":
        annotated(scipy.sparse.csr_matrix).write_zarr(tmp_path / name)
    fsspec.filesystem("memory").put(str(tmp_path), f"/{tmp_path.name}", recursive=True)
    url = f"memory://{tmp_path.name}/{name}"
    near, far = ingest(tmp_path / name), ingest(url)
    assert dense(far) == dense(near)
    assert list(far.row_names) == list(near.row_names)
    assert list(far.column_names) == list(near.column_names)
    assert all(len(pickle.dumps(part)) < 2000 for part in open_source(url, ReadOptions()).parts)


def test_a_changed_companion_is_a_changed_input(tmp_path):
    np.save(tmp_path / "x.npy", np.eye(2))
    (tmp_path / "x.labels.txt").write_text("a\nb\n")
    ingest(tmp_path / "x.npy", tmp_path / "store")
    assert list(ingest(tmp_path / "x.npy", tmp_path / "store").labels) == ["a", "b"]
    (tmp_path / "x.labels.txt").write_text("a\nbc\n")
    with pytest.raises(StoreError, match="input data differs"):
        ingest(tmp_path / "x.npy", tmp_path / "store")
