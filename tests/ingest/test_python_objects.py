"""Sources that Python holds."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
import sparse
import zarr

from dcosim import config, ingest, open_corpus
from dcosim._corpus.corpus import dataset_of
from dcosim._ingest.readers import is_plain_matrix
from dcosim.errors import InputError, MissingFileError, StoreError

X = np.random.default_rng(1).poisson(0.8, (40, 7))
TEXTS = ["red apple", None, "red wine red"]
COUNTS = [[1, 1, 0], [0, 0, 0], [0, 2, 1]]


class ArrayLike:
    def __array__(self, dtype=None, copy=None):
        return X


def dense(corpus):
    return corpus.to_scipy().toarray().tolist()


def of_unknown_height(array):
    return array[array[:, 0] >= 0]


PLAIN = {
    "array": lambda: X,
    "objects": lambda: X.astype(object),
    "lists": X.tolist,
    "array-like": ArrayLike,
    "csc": lambda: scipy.sparse.csc_matrix(X),
    "dok": lambda: scipy.sparse.dok_array(X),
    "pydata": lambda: sparse.COO.from_numpy(X),
    "frame": lambda: pd.DataFrame(X),
    "nullable frame": lambda: pd.DataFrame(X).astype("Int64"),
    "object frame": lambda: pd.DataFrame(X).astype(object),
    "sparse frame": lambda: pd.DataFrame.sparse.from_spmatrix(scipy.sparse.csr_matrix(X)),
}
LAZY = {
    "row chunks": lambda: da.from_array(X, (9, 7)),
    "tiles": lambda: da.from_array(X, (9, 3)),
    "unknown chunks": lambda: of_unknown_height(da.from_array(X, (9, 7))),
    "unknown tiles": lambda: of_unknown_height(da.from_array(X, (9, 3))),
    "scipy chunks": lambda: da.from_array(X, (9, 3)).map_blocks(scipy.sparse.csr_matrix),
    "pydata chunks": lambda: da.from_array(X, (9, 7)).map_blocks(sparse.COO.from_numpy),
    "dask frame": lambda: dd.from_pandas(pd.DataFrame(X), 3),
    "zarr": lambda: zarr.array(X, chunks=(9, 4)),
    "corpus": lambda: ingest(X),
}


@pytest.mark.parametrize("name", PLAIN | LAZY)
def test_matrices(tmp_path, name):
    make = (PLAIN | LAZY)[name]
    assert is_plain_matrix(make()) == (name in PLAIN)
    with config(block_size=16):
        assert dense(ingest(make(), tmp_path)) == X.tolist()
        assert dense(ingest(make(), tmp_path)) == X.tolist()
        assert dense(ingest(make(), transpose=True)) == X.T.tolist()


@pytest.mark.parametrize(
    "form",
    [
        list,
        tuple,
        iter,
        pd.Series,
        lambda texts: np.array(texts, object),
        lambda texts: np.array([text or "" for text in texts]),
        lambda texts: pd.Series(texts, dtype="category"),
        lambda texts: pd.Series(texts, dtype="string[pyarrow]"),
        lambda texts: pd.DataFrame({"Text": texts, "stars": 1}),
        lambda texts: pa.table({"text": texts}),
        lambda texts: dd.from_pandas(pd.DataFrame({"text": texts}), 2),
        lambda texts: dd.from_pandas(pd.Series(texts), 2),
    ],
)
def test_texts(tmp_path, form):
    assert not is_plain_matrix(form(TEXTS))
    corpus = ingest(form(TEXTS), tmp_path)
    assert (dense(corpus), list(corpus.column_names)) == (COUNTS, ["apple", "red", "wine"])


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (["aa bb"], ["aa cc"]),
        (X, X + 1),
        (pd.DataFrame(X), pd.DataFrame(X).add_prefix("c")),
        (pd.DataFrame({"text": ["aa"], "id": [1]}), pd.DataFrame({"text": ["aa"], "id": [2]})),
        (da.from_array(X, name="same"), da.from_array(X + 1, name="same")),
    ],
)
def test_a_store_tells_other_data(tmp_path, first, second):
    ingest(first, tmp_path)
    with pytest.raises(StoreError, match="input data differs"):
        ingest(second, tmp_path)


def test_fields_are_joined_and_the_index_names_the_rows():
    frame = pd.DataFrame({"subject": ["red", None], "body": ["apple", "wine"]}, index=[30, 10])
    corpus = ingest(frame, text=["subject", "body"])
    assert (dense(corpus), list(corpus.row_names)) == ([[1, 1, 0], [0, 0, 1]], [30, 10])


@pytest.mark.parametrize("form", [lambda frame: frame, lambda frame: dd.from_pandas(frame, 3)])
def test_long_rows_in_any_order(form):
    rows, columns = np.nonzero(X)
    once = pd.DataFrame({"row": rows, "column": columns, "value": X[rows, columns] / 2})
    frame = pd.concat([once, once]).sample(frac=1, random_state=0, ignore_index=True)
    with config(block_size=16):
        assert dense(ingest(form(frame))) == X[X.any(axis=1)].tolist()


def test_counts_of_the_words_text_and_label_are_counts():
    terms = ["apple", "column", "id", "label", "row", "text", "wine"]
    corpus = ingest(pd.DataFrame(X, columns=terms))
    assert (dense(corpus), list(corpus.column_names)) == (X.tolist(), terms)


def test_a_view_is_worked_out_with_all_that_it_knows(tmp_path):
    posts = pd.DataFrame({"id": list("abc"), "label": list("xyx"), "text": TEXTS})
    view = ingest(posts).weighted("tfidf").select_rows(["c", "a"]).select_columns(["wine", "red"])
    ingest(view, tmp_path)
    for corpus in (open_corpus(tmp_path), ingest(tmp_path)):
        assert dense(corpus) == dense(view)
        assert (list(corpus.row_names), list(corpus.labels)) == (["c", "a"], ["x", "x"])
        assert list(dataset_of(corpus).snippets[:]) == ["red wine red", "red apple"]
        assert len(dataset_of(corpus).recipe.steps) == 2


def test_a_view_of_a_matrix_is_worked_out(tmp_path):
    view = ingest(X).weighted("tfidf").select_columns(4)
    ingest(view, tmp_path)
    assert dense(open_corpus(tmp_path)) == dense(view)


def test_limits_apply_to_a_matrix():
    corpus = ingest(np.array([[1, 0, 2], [1, 1, 3], [0, 0, 1]]), min_df=2, max_df=2)
    assert (dense(corpus), list(corpus.column_names)) == ([[1], [1], [0]], [0])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (["aa", {"bb"}], "Document 1 is a set"),
        ([b"aa"], "Document 0 is a bytes"),
        ({"aa", "bb"}, "A set cannot be read"),
        (None, "needs a source"),
        ([], "2 dimensions"),
        (iter([]), "no rows"),
        (np.array([[1, np.nan]]), "NaN at row 0, column 1"),
        (da.ones(3), "2 dimensions"),
        (da.from_array(np.array([[1, 2], [3, np.inf]]), 1), "infinity at row 1, column 1"),
        (pd.DataFrame({"title": ["aa"], "body": ["bb"]}), "no field named 'text'.*'title', 'body'"),
        (pd.DataFrame({"user": [1], "item": [2], "stars": [3]}), "long table or a dense one"),
        (pd.DataFrame({"row": ["a", None], "column": "b"}), "row 1: an entry lacks"),
        (pd.DataFrame({"text": [{"a": 1}]}), "row 0: the text is a dict"),
    ],
)
def test_refusals(source, message):
    with pytest.raises(InputError, match=message):
        ingest(source)


def test_one_string_is_a_path():
    with pytest.raises(MissingFileError, match="put it in a list"):
        ingest("is this a document?")
