"""Files as their makers wrote them."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from sklearn.datasets import load_svmlight_file
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer

from dcosim import ingest


def assert_same(corpus, matrix):
    assert corpus.shape == matrix.shape
    assert (corpus.to_scipy() != scipy.sparse.csr_array(matrix)).nnz == 0


def test_npz_brings_its_companions(data):
    corpus = ingest(data / "corpora/classic3.npz")
    assert_same(corpus, scipy.sparse.load_npz(data / "corpora/classic3.npz"))
    assert list(corpus.column_names) == (data / "corpora/classic3.terms.txt").read_text().split()
    assert (
        list(map(str, corpus.labels)) == (data / "corpora/classic3.labels.txt").read_text().split()
    )


def test_cluto_keeps_its_empty_row(data):
    corpus = ingest(data / "formats/cluto/classic4.mat")
    assert_same(corpus, scipy.sparse.load_npz(data / "corpora/classic4.npz"))


def test_sparse_matlab(data):
    corpus, twin = (
        ingest(data / "formats/matlab/classic3.mat"),
        ingest(data / "corpora/classic3.npz"),
    )
    assert_same(corpus, twin.to_scipy())
    assert list(corpus.column_names) == list(twin.column_names)
    assert list(corpus.labels) == list(twin.labels)


def test_dense_matlab(data):
    corpus = ingest(data / "formats/matlab/cstr.mat")
    variables = scipy.io.loadmat(data / "formats/matlab/cstr.mat")
    assert_same(corpus, variables["fea"])
    assert corpus.nnz == 16_157
    assert list(corpus.labels) == list(variables["gnd"].ravel())


def test_coclust_first_line_is_the_shape(data):
    path = data / "formats/triplets/cstr.csv"
    rows, columns, values = np.loadtxt(path, int, delimiter=",", skiprows=1).T
    corpus = ingest(path)
    assert_same(corpus, scipy.sparse.coo_array((values, (rows, columns)), shape=(475, 1000)))
    assert corpus.nnz == 16_157 - 168


def test_uci(data):
    corpus = ingest(data / "formats/uci/docword.kos.txt.gz")
    assert (corpus.shape, corpus.nnz) == ((3430, 6906), 353_160)
    assert corpus.to_scipy()[0, 60] == 2
    assert list(corpus.column_names[[0, -1]]) == ["aarp", "zones"]


@pytest.mark.parametrize("name", ["karate", "west0067"])
def test_matrix_market(data, name):
    path = data / f"formats/mtx/{name}.mtx"
    assert_same(ingest(path), scipy.io.mmread(path))


def test_svmlight(data):
    corpus = ingest(data / "formats/svmlight/heart_scale")
    matrix, classes = load_svmlight_file(data / "formats/svmlight/heart_scale")
    assert_same(corpus, matrix)
    assert list(corpus.labels) == list(classes)


@pytest.mark.parametrize("ending", ["", ".h5"])
def test_10x_reads_as_cells_by_genes(data, ending):
    folder = data / "formats/10x/filtered_feature_bc_matrix"
    corpus = ingest(f"{folder}{ending}")
    assert_same(corpus, scipy.io.mmread(folder / "matrix.mtx.gz").T)
    assert (corpus.shape, corpus.nnz) == ((1107, 507), 23_866)
    assert (corpus.row_names[0], corpus.column_names[0]) == ("AAACCCAAGGAGAGTA-1", "CH507-9B2.2")


def test_colon_keeps_repeated_names_and_labels_its_tissues(data):
    table = pd.read_csv(data / "genes/colon.csv", index_col=0, float_precision="round_trip")
    genes = ingest(data / "genes/colon.csv")
    assert_same(genes, table.to_numpy())
    assert list(genes.row_names) == list(table.index.str.strip())
    tissues = ingest(data / "genes/colon.csv", transpose=True)
    assert_same(tissues, table.to_numpy().T)
    assert sorted(pd.Series(tissues.labels).value_counts()) == [22, 40]


def test_newsgroups_count_as_in_scikit_learn(data):
    with gzip.open(data / "text/20ng.jsonl.gz", "rt") as lines:
        posts = [json.loads(line) for line in lines]
    settings = {"min_df": 5, "max_df": 0.5, "max_features": 20_000}
    settings["stop_words"] = sorted(ENGLISH_STOP_WORDS)
    vectorizer = CountVectorizer(**settings)
    counts = vectorizer.fit_transform(post["text"] for post in posts)
    corpus = ingest(data / "text/20ng.jsonl.gz", token_pattern=vectorizer.token_pattern, **settings)
    assert list(corpus.column_names) == list(vectorizer.get_feature_names_out())
    assert_same(corpus, counts)
    assert list(corpus.row_names) == [post["id"] for post in posts]
    assert list(corpus.labels) == [post["label"] for post in posts]
