import gc
import pickle
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from samples import block_sizes, counts, seeds
from sklearn.feature_extraction.text import TfidfTransformer

import dcosim
from dcosim._corpus.corpus import dataset_of
from dcosim._runtime import plan
from dcosim._storage import arrays
from dcosim._storage.csr import StoredCSR
from dcosim._storage.folders import MemoryFolder
from dcosim.datasets import make_corpus
from dcosim.errors import PlanError, StoreError
from dcosim.metrics import accuracy, coherence


@given(seeds, block_sizes)
def test_views_agree_with_numpy(seed, block_size):
    A, random = counts(seed), np.random.default_rng(seed)
    rows, columns = random.integers(len(A), size=9), random.permutation(A.shape[1])[:3]
    with dcosim.config(block_size=block_size):
        corpus = dcosim.ingest(A)
        view = corpus.select_rows(rows).select_columns(columns).weighted("binary")
        assert np.array_equal(view.to_scipy().toarray(), A[rows][:, columns] > 0)
        assert view.nnz == np.count_nonzero(A[rows][:, columns])
        expected = TfidfTransformer(sublinear_tf=True).fit_transform(A).toarray()
        np.testing.assert_allclose(corpus.weighted("tfidf").to_scipy().toarray(), expected, 1e-5)
        logs = np.log(A, out=np.full_like(A, -1), where=A > 0) + 1
        np.testing.assert_allclose(corpus.weighted("log").to_scipy().toarray(), logs, 1e-6)


def test_names_follow_their_rows_and_columns():
    frame = pd.DataFrame([[1, 0, 2], [0, 0, 3], [4, 5, 6]], ["x", "y", "z"], ["a", "b", "c"])
    view = dcosim.ingest(frame).select_rows(["z", "x"]).select_columns(["c", "a"])
    assert (view.row_names.tolist(), view.column_names.tolist()) == (["z", "x"], ["c", "a"])
    assert view.to_scipy().toarray().tolist() == [[6, 4], [2, 1]]
    assert dcosim.ingest(frame).select_columns(2).column_names.tolist() == ["a", "c"]


def test_to_dask_has_sparse_chunks():
    A = counts(0, (200, 30))
    with dcosim.config(block_size=12):
        lazy = dcosim.ingest(A).to_dask()
    assert lazy.numblocks[0] > 1
    assert np.array_equal(np.vstack([b.compute().todense() for b in lazy.blocks]), A)


def test_a_copy_of_the_rows_crosses_chunks_and_blocks(monkeypatch):
    monkeypatch.setattr(arrays, "NUMBERS_PER_CHUNK", 37)
    A = counts(1, (120, 40))
    with dcosim.config(block_size=4):
        copy = dataset_of(dcosim.ingest(A)).matrix.write(MemoryFolder())
    assert np.array_equal(copy.read(0, 120).toarray(), A)


def test_a_planted_corpus_is_as_described(tmp_path):
    corpus = make_corpus(4000, 500, 5, tmp_path, mean_length=60, random_state=0)
    A = corpus.to_scipy().toarray()
    assert A.sum(axis=1).mean() == pytest.approx(60, rel=0.03)
    assert A.sum(axis=1).std() > 20
    own = corpus.labels[:, None] == np.arange(500) % 5
    assert A[own].sum() / A.sum() == pytest.approx(0.3 + 0.7 / 5, abs=0.01)
    assert A[:, 10:20].sum() == pytest.approx(A[:, 100:200].sum(), rel=0.25)
    with dcosim.config(block_size=7):
        assert np.array_equal(make_corpus(4000, 500, 5, None, 60, 0).to_scipy().toarray(), A)


def test_accuracy_matches_one_to_one():
    assert accuracy(list("aaabbc"), [2, 2, 0, 0, 0, 1]) == 5 / 6
    assert accuracy(list("aaaa"), [0, 0, 1, 2]) == 0.5
    assert accuracy(list("aabb"), [-1, -1, 0, 0]) == 0.5
    assert accuracy(["a", None, "b"], [0, 0, 1]) == 1
    with pytest.raises(ValueError, match="shapes"):
        accuracy([1, 2], [1])


def test_coherence_is_npmi():
    A = scipy.sparse.csr_array(
        [[1, 2, 0, 1], [3, 1, 0, 0], [0, 0, 1, 1], [0, 0, 1, 0], [0, 0, 1, 0]]
    )
    assert coherence(A, [[0, 1]]) == pytest.approx(1)
    assert coherence(A, [[0, 2]]) == -1
    partly = np.log(0.2 / (0.4 * 0.4)) / -np.log(0.2)
    table = pd.DataFrame({"cluster": [0, 0, 1, 1], "name": [0, 3, 0, 1]})
    assert coherence(A, table) == pytest.approx((partly + 1) / 2)


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_rows_in_any_order_with_repeats_and_through_views(tmp_path, stored, seed):
    A, random = counts(seed, (300, 20)) / 3, np.random.default_rng(seed)
    first, second = random.integers(300, size=400), random.permutation(400)[:350]
    with dcosim.config(block_size=4):
        corpus = dcosim.ingest(A, tmp_path if stored else None).select_columns(slice(3, None))
        view = dataset_of(corpus).take(first).take(second).matrix
        assert np.array_equal(view.to_scipy().toarray(), A[first][second, 3:])
        copy = pickle.loads(pickle.dumps(view))
        assert np.array_equal(copy.to_scipy().toarray(), A[first][second, 3:])


def test_a_permutation_reads_each_stored_row_a_few_times_at_any_size(tmp_path, monkeypatch):
    read, rows_read = StoredCSR.read, []

    def counted(self, start, stop):
        rows_read.append(stop - start)
        return read(self, start, stop)

    with dcosim.config(block_size=4):
        corpus = dcosim.ingest(counts(0, (4000, 20)), tmp_path)
        monkeypatch.setattr(StoredCSR, "read", counted)
        corpus.select_rows(np.random.default_rng(0).permutation(4000)).to_scipy()
    assert 4000 <= sum(rows_read) <= 4 * 4000


@pytest.mark.parametrize("name", ["x.csv", "x.TSV.gz", "x.h5ad", "x.parquet/", "x.npz"])
def test_a_store_is_not_named_like_a_file(tmp_path, name):
    with pytest.raises(StoreError, match=r"Zarr folder.*\.zarr"):
        dcosim.ingest(dcosim.ingest(np.eye(3)).weighted(), f"{tmp_path}/{name}")
    assert not list(tmp_path.iterdir())
    assert dcosim.ingest(np.eye(3), tmp_path / "x.csv.zarr").nnz == 3


@pytest.mark.parametrize("keep", [deepcopy, pickle.dumps])
def test_a_pickle_outlives_the_scratch_of_its_corpus(tmp_path, keep):
    texts, vectors = ["oak elm", "elm fir fir", "cod"] * 20, np.arange(120.0).reshape(60, 2)
    with dcosim.config(scratch=str(tmp_path)):
        view = dcosim.ingest(iter(texts), vectors=vectors).select_rows([4, 2, 0]).weighted()
        [first], expected = tmp_path.iterdir(), view.to_scipy().toarray()
        kept = keep(view)
        del view
        gc.collect()
        assert not first.exists()
        twin = pickle.loads(kept) if isinstance(kept, bytes) else kept
    np.testing.assert_array_equal(twin.to_scipy().toarray(), expected)
    np.testing.assert_array_equal(twin.vectors, vectors[[4, 2, 0]])
    assert dataset_of(dcosim.ingest(twin)).texts.sizes == [3]


def test_a_pickle_too_large_for_memory_asks_for_a_store(tmp_path):
    stored, unnamed = (dcosim.ingest(iter(["oak elm"] * 99), place) for place in (tmp_path, None))
    with dcosim.config(memory_limit=plan.BASE_MEMORY + 1000):
        content = pickle.dumps(stored)
        with pytest.raises(PlanError, match="give ingest a store"):
            pickle.dumps(unnamed)
    assert pickle.loads(content).to_scipy().sum() == 198
