"""`mixtures`, on rows that are sums of known parts."""

import copy

import numpy as np
import pytest
import scipy.optimize
from samples import blocks

import dcosim
from dcosim._kernels.blends import vector_shares

A, TRUTH, _ = blocks(0, 300, 120, 5, outside=0.05)


@pytest.fixture(scope="module")
def model():
    return dcosim.Coclustering(5, random_state=0).fit(A)


def places(model, rows):
    return [model.cluster_table()["cluster"].tolist().index(c) for c in model.labels_[rows]]


def test_a_sum_of_two_rows_is_shared_between_their_clusters(model):
    shares = model.mixtures(np.vstack([A[0] + A[1], A[2], 0 * A[0]]))
    np.testing.assert_allclose(shares.sum(axis=1), [1, 1, 0])
    assert shares[0, places(model, [0, 1])].min() > 0.3
    assert shares[1, places(model, [2])] > 0.95


def test_edits_add_shares_up_and_blocks_change_nothing(model):
    rows, edited = A[:-1] + A[1:], copy.deepcopy(model)
    before = model.mixtures(rows)
    with dcosim.config(block_size=16):
        np.testing.assert_array_equal(model.mixtures(rows), before)
    after = edited.merge(model.labels_[:2]).mixtures(rows)
    np.testing.assert_allclose(after[:, 0], before[:, places(model, [0, 1])].sum(axis=1))
    assert edited.set_aside([model.labels_[2]]).mixtures(rows).shape == (299, 3)


def test_vectors_alone_are_shared_too():
    random = np.random.default_rng(0)
    vectors = random.normal(size=(5, 40))[TRUTH] + random.normal(size=(300, 40)) / 4
    model = dcosim.Coclustering(5, random_state=0).fit(dcosim.ingest(vectors=vectors))
    shares = model.mixtures(np.vstack([(vectors[0] + vectors[1]) / 2, vectors[2]]))
    assert shares[0, places(model, [0, 1])].min() > 0.2
    assert shares[1, places(model, [2])] > 0.95


def test_with_no_price_the_vectors_weights_are_least_squares():
    directions = np.random.default_rng(0).normal(size=(16, 30))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    basis, vectors = directions[:6], directions[6:]
    expected = [scipy.optimize.nnls(basis.T, vector)[0] for vector in vectors]
    found = vector_shares(vectors @ basis.T, basis @ basis.T, 0.0, 200)
    np.testing.assert_allclose(found, expected, atol=1e-6)
