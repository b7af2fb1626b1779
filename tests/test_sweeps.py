"""How a pass over the rows is shared out, and that the sums do not depend on it."""

import dask.config
import numpy as np
import pytest
import scipy.sparse

import dcosim
from dcosim._blockmodel.sweep import SweepLayout
from dcosim._kernels.memberships import add_members, best_rows
from dcosim._matrix.matrix import BlockMatrix
from dcosim._matrix.sweep import Slicing


def matrix_of_lengths(lengths):
    filled = np.arange(max(lengths)) < np.array(lengths)[:, None]
    return BlockMatrix.held(scipy.sparse.csr_array(filled.astype(np.float32)))


@pytest.mark.parametrize("density", [0.0005, 0.005, 0.3])
def test_members_are_added_as_a_dense_product_would(density):
    random = np.random.default_rng(0)
    rows = scipy.sparse.random_array((203, 500), density=density, dtype=np.float32, rng=random)
    rows, sums = rows.tocsr(), np.ones((4, 500), np.int64)
    # An empty cluster, a small one and large ones.
    is_member = random.random((4, 203)) < np.array([[0.9], [0], [0.05], [0.5]])
    shares = random.random((4, 203), np.float32) * is_member
    add_members((rows.indptr, rows.indices, rows.data), shares, np.float32(2**40), sums)
    np.testing.assert_allclose(sums - 1, 2.0**40 * shares @ rows.toarray(), rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(1, 5), (7, 0), (20, 1001)])
def test_the_best_rows_are_the_first_that_are_highest(shape, dtype):
    table = np.random.default_rng(0).integers(-4, 0, shape).astype(dtype)
    assert np.array_equal(best_rows(table), table.argmax(axis=0))


@pytest.mark.parametrize("count", [2, 4])
@pytest.mark.parametrize("lengths", [[50] * 2700, [5] * 9000 + [400] * 300])
def test_spans_are_equal_shares_of_the_work(lengths, count):
    with dcosim.config(block_size=32):
        spans = Slicing(matrix_of_lengths(lengths), 256).spans(count)
    work = [sum(lengths[span.start : span.stop]) + 8 * (span.stop - span.start) for span in spans]
    assert len(work) == count
    assert max(work) < 1.03 * min(work)


@pytest.mark.parametrize("threads", [2, 3, 6])
def test_the_fit_is_the_same_in_any_spans(threads):
    X = dcosim.datasets.make_corpus(3000, 60, 3, random_state=0).weighted().to_scipy()
    model = dcosim.SPLBM(3, init="random", n_init=2, max_iter=4, random_state=0)

    def history(n_threads):
        with dcosim.config(block_size=32), dask.config.set(num_workers=n_threads):
            return model.fit(X).criterion_history_

    assert np.array_equal(history(threads), history(1))


def test_slices_are_no_taller_than_their_tables_need():
    matrix = matrix_of_lengths([30] * 60_000)
    with dask.config.set(num_workers=6):
        assert len(SweepLayout(matrix, 50).share_out(1)[1]) == 6


@pytest.mark.parametrize("n_clusters", [4, 16], ids=["dense kernel", "one by one"])
@pytest.mark.parametrize("value", [1.1, 1.3])
def test_rounding_does_not_swamp_the_rate_outside_clean_blocks(value, n_clusters):
    random, n_rows = np.random.default_rng(0), 60_000
    labels = random.integers(n_clusters, size=n_rows) * (random.random(n_rows) < 0.15)
    homes = np.tile(labels[:, None], 6)
    homes[::500, 5] = (labels[::500] + 1) % n_clusters
    entries = np.arange(n_rows).repeat(6), (6 * homes + np.arange(6)).ravel()
    X = scipy.sparse.csr_array((np.full(homes.size, value), entries))
    model = dcosim.SPLBM(n_clusters, init=labels, algorithm="hard", max_iter=2).fit(X)
    rows, columns = (np.eye(n_clusters)[own] for own in (model.row_labels_, model.column_labels_))
    blocks = rows.T @ (X @ columns)
    expected = blocks.sum() ** 2 - blocks.sum(axis=1) @ blocks.sum(axis=0)
    rate = (blocks.sum() - blocks.trace()) / expected
    assert model.gamma_[0, 1] == pytest.approx(rate, rel=0.005, abs=0)
