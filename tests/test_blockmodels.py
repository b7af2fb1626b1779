import dask.config
import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import block_sizes, blocks, seeds

import dcosim
from dcosim import PLBM, SPLBM
from dcosim._matrix.rows import StoredRows
from dcosim._matrix.selection import scores_of_sums
from dcosim.metrics import accuracy

ALGORITHMS = ["soft", "hard", "stochastic", "hybrid"]


def noisy_labels(seed, labels):
    random = np.random.default_rng(seed)
    return np.where(random.random(len(labels)) < 0.5, labels, random.permutation(labels))


@given(seeds, block_sizes, st.booleans())
def test_splbm_agrees_with_the_oracle(seed, block_size, hard):
    A, rows, _ = blocks(seed, inside=0.9, outside=0.4)
    labels = noisy_labels(seed, rows)
    with dcosim.config(block_size=block_size):
        model = SPLBM(3, algorithm="hard" if hard else "soft", init=labels, max_iter=4, tol=0).fit(
            A
        )
    Z = np.eye(3)[labels]
    W = np.eye(3)[(A.T @ Z / (A.sum(axis=1) @ Z)).argmax(axis=1)]
    W, gamma, history = oracles.block_em(A, Z, W, 4, diagonal=True, hard=hard)
    np.testing.assert_allclose(model.criterion_history_, history, rtol=1e-6)
    np.testing.assert_allclose(model.gamma_, gamma, rtol=1e-4)
    np.testing.assert_allclose(model.column_proba_, W, atol=1e-3)


@given(seeds, block_sizes, st.booleans())
def test_plbm_agrees_with_the_oracle(seed, block_size, hard):
    rows, columns = np.arange(120) % 3, np.arange(40) % 2
    rates = np.array([[2, 0.3], [0.3, 2], [1, 1]])
    A = np.random.default_rng(seed).poisson(rates[rows][:, columns]).astype(float)
    with dcosim.config(block_size=block_size):
        algorithm = "hard" if hard else "soft"
        model = PLBM(3, n_column_clusters=2, algorithm=algorithm, init=rows, max_iter=4, tol=0).fit(
            A
        )
    W = np.eye(2)[columns ^ model.column_labels_[0]]
    W, gamma, history = oracles.block_em(A, np.eye(3)[rows], W, 4, diagonal=False, hard=hard)
    np.testing.assert_allclose(model.criterion_history_, history, rtol=1e-6)
    np.testing.assert_allclose(model.gamma_, gamma, rtol=1e-4)
    np.testing.assert_allclose(model.column_proba_, W, atol=1e-3)


@given(seeds, st.sampled_from([SPLBM, PLBM]), st.sampled_from(["soft", "hard"]), st.integers(1, 9))
def test_only_a_refill_lowers_the_criterion(seed, estimator, algorithm, n_clusters):
    A = blocks(seed, inside=0.8)[0]
    model = estimator(
        n_clusters, algorithm=algorithm, init="random", n_init=1, random_state=seed
    ).fit(A)
    history = model.criterion_history_
    falls = 2 + np.flatnonzero(np.diff(history) < -1e-6 * np.abs(history[1:]))
    assert set(falls) <= set(model.refill_iterations_)
    assert set(model.row_labels_) == set(range(n_clusters))
    assert np.array_equal(model.predict(A), model.row_labels_)


@pytest.mark.parametrize("estimator", [SPLBM, PLBM])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("init", ["embedding", "random"])
def test_planted_blocks_come_back(estimator, algorithm, init):
    A, rows, columns = blocks(1, 200, 80, 4)
    model = estimator(4, algorithm=algorithm, init=init, random_state=0).fit(A)
    assert accuracy(rows, model.row_labels_) == accuracy(columns, model.column_labels_) == 1
    assert model.converged_
    assert model.criterion_ == pytest.approx(model.criterion_history_.max(), rel=1e-6)


def test_row_and_column_clusters_belong_together():
    model = SPLBM(3, random_state=0).fit(blocks(2)[0])
    assert np.array_equal(model.row_labels_[:60], model.column_labels_)


@pytest.mark.parametrize("estimator", [SPLBM, PLBM])
@pytest.mark.parametrize("n_clusters", [1, 3])
def test_clean_blocks_and_one_cluster_stay_finite(estimator, n_clusters):
    model = estimator(n_clusters, random_state=0).fit(np.kron(np.eye(3), np.ones((5, 4))))
    assert np.isfinite(model.criterion_history_).all()
    assert (model.gamma_ > 0).all()
    assert len(set(model.row_labels_)) == n_clusters


def test_tiny_values_do_not_collapse_the_clusters():
    A, rows, _ = blocks(3)
    model = SPLBM(3, random_state=0).fit(A / 1e4)
    assert accuracy(rows, model.row_labels_) == 1
    assert np.array_equal(model.predict(A / 1e4), model.row_labels_)


def test_empty_rows_and_columns_belong_nowhere():
    A = blocks(4)[0]
    A[3], A[:, 5] = 0, 0
    model = SPLBM(3, random_state=0).fit(A)
    assert np.flatnonzero(model.row_labels_ < 0).tolist() == [3]
    assert np.flatnonzero(model.column_labels_ < 0).tolist() == [5]
    np.testing.assert_allclose(model.predict_proba(A).sum(axis=1), 1)


def test_a_start_with_one_cluster_is_refilled():
    A, rows, _ = blocks(5)
    model = SPLBM(3, algorithm="soft", init=np.zeros(len(A), int), random_state=0).fit(A)
    assert len(model.refill_iterations_)
    assert accuracy(rows, model.row_labels_) == 1


def test_equal_proportions():
    model = SPLBM(3, equal_proportions=True, random_state=0).fit(blocks(6, 91, 61)[0])
    assert set(model.row_proportions_) == set(model.column_proportions_) == {1 / 3}


def test_all_starts_share_one_read_of_the_data(tmp_path, monkeypatch):
    corpus = dcosim.datasets.make_corpus(3000, 60, 3, tmp_path / "corpus", random_state=0)
    rows_read, read = [], StoredRows.read
    monkeypatch.setattr(
        StoredRows, "read", lambda rows: rows_read.append(rows.shape[0]) or read(rows)
    )

    def reads(max_iter):
        rows_read.clear()
        with dcosim.config(block_size=32):
            SPLBM(3, algorithm="soft", max_iter=max_iter, tol=0, random_state=0).fit(corpus)
        return sum(rows_read)

    assert reads(7) - reads(2) == 5 * 3000


def test_teams_do_not_change_the_result_on_dense_rows():
    A, histories = np.random.default_rng(0).poisson(3, (150, 200)), []
    for threads in (1, 4):
        with dask.config.set(num_workers=threads):
            model = SPLBM(64, init="random", max_iter=10, random_state=0).fit(A)
        histories.append(model.criterion_history_)
    assert np.array_equal(*histories)


def test_rows_that_init_leaves_out_make_no_cluster():
    A, rows, _ = blocks(7)
    given = np.where(np.arange(len(A)) < 30, 10 * rows + 10, -1)
    assert np.array_equal(SPLBM(3, algorithm="soft", init=given).fit_predict(A), rows)


def test_adding_members_one_by_one_gives_the_fit_of_the_dense_kernel(monkeypatch):
    A = blocks(0)[0]
    monkeypatch.setattr("dcosim._blockmodel.sweep._DENSE_CELL_COST", -1e9)
    usual = SPLBM(3, algorithm="soft", random_state=0).fit(A)
    monkeypatch.setattr("dcosim._blockmodel.sweep._DENSE_CELL_COST", 1e9)
    sparse = SPLBM(3, algorithm="soft", random_state=0).fit(A)
    assert sparse.criterion_ == pytest.approx(usual.criterion_)
    assert accuracy(usual.labels_, sparse.labels_) == 1


@pytest.mark.parametrize("factor", [1e-25, 1, 1e20])
def test_columns_are_scored_by_the_labelled_rows_at_any_scale(factor):
    X = dcosim.datasets.make_corpus(200, 60, 3, random_state=0).to_scipy().toarray().astype(float)
    model = SPLBM(3, random_state=0).fit(factor * X)
    sums = np.array([X[model.row_labels_ == k].sum(axis=0) for k in range(3)])
    np.testing.assert_allclose(model._clusters.given_scores, scores_of_sums(sums), atol=1e-6)
