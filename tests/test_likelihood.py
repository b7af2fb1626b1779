"""The mixture's equations, against dense oracles that really take each row out."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.preprocessing import normalize

from dcosim._kernels.mixture import NEVER, best_clusters, drawn_clusters, shares_of_homes
from dcosim._matrix.rows import stack
from dcosim._mixture import likelihood
from dcosim._mixture.likelihood import Mixture, Scoring
from dcosim._mixture.moves import merges
from dcosim._mixture.sums import Sums

N_TERMS = 40


def rows_and_labels(seed, n_clusters, width, density=0.1):
    random, labels = np.random.default_rng(seed), np.arange(3 * n_clusters + 5) % n_clusters
    shape = len(labels), N_TERMS
    terms = random.random(shape) * (random.random(shape) < density * 5 / np.arange(1, 41) ** 0.8)
    terms[np.arange(len(labels)), random.integers(N_TERMS, size=len(labels))] = 0.5
    vectors = [normalize(random.normal(size=(len(labels), width)))] if width else []
    return np.hstack([normalize(terms), *vectors]).astype(np.float32), labels


def sparse(rows):
    return stack([scipy.sparse.csr_array(rows)], rows.shape[1])


def evidence(row, others, scoring):
    terms, vector = np.split(others.sum(axis=0, dtype=float), [N_TERMS])
    logs = np.log1p(terms / terms.sum() * scoring.rarities)
    cosine = row[N_TERMS:] @ vector / np.linalg.norm(vector) if len(vector) else 0
    return scoring.tokens * row[:N_TERMS] @ logs + scoring.concentration * cosine


@given(st.integers(0, 99), st.sampled_from([1, 3, 16, 17, 70]), st.sampled_from([0, 5]))
def test_scores_are_those_of_the_clusters_without_the_row(seed, n_clusters, width):
    rows, labels = rows_and_labels(seed, n_clusters, width)
    sums = Sums.of(sparse(rows), N_TERMS, labels)
    mixture, numbers = Mixture.of(sums), np.arange(len(rows))
    found = np.vstack([s.scores.copy() for s in mixture.score(sparse(rows), labels)])
    priors = likelihood.SIZE_WEIGHT * np.log(sums.sizes / sums.sizes.mean())
    for i in numbers[:: len(rows) // 4]:
        expected = [
            evidence(rows[i], rows[(labels == k) & (numbers != i)], mixture.scoring)
            for k in range(n_clusters)
        ]
        np.testing.assert_allclose(found[i, :n_clusters], expected + priors, atol=0.01)
    assert (found[:, n_clusters:] == NEVER).all()


@pytest.mark.parametrize("width", [0, 5])
def test_the_held_out_score_of_sums_is_near_that_of_their_rows(width):
    rows, _ = rows_and_labels(0, 130, width)
    labels, numbers = (rows[:, 0] > 0) + 2 * (rows[:, -1] > 0), np.arange(len(rows))
    scoring = Scoring.of(sums := Sums.of(sparse(rows), N_TERMS, labels))
    exact = [
        evidence(rows[i], rows[(labels == labels[i]) & (numbers != i)], scoring) for i in numbers
    ]
    assert scoring.held_out(sums).sum() == pytest.approx(sum(exact), rel=0.02)


def test_a_sharpened_sweep_scores_no_higher_for_it():
    rows, labels = rows_and_labels(0, 5, 5)
    plain = Scoring.of(sums := Sums.of(sparse(rows), N_TERMS, labels))
    sharp = replace(plain, tokens=2 * plain.tokens, concentration=2 * plain.concentration)
    totals = [Mixture.of(sums, s).assign(sparse(rows), labels, (0, 0))[1] for s in (plain, sharp)]
    assert totals[1] == pytest.approx(totals[0], rel=1e-4)


def test_draws_follow_the_softmax():
    logits = np.random.default_rng(0).normal(size=37)
    scores = np.tile(np.append(logits, [NEVER] * 11).astype(np.float32), (40_000, 1))
    best = best_clusters(scores)
    drawn = drawn_clusters(scores, best, np.float32(0.8), np.uint64(1), 0)
    assert (best == logits.argmax()).all()
    np.testing.assert_allclose(np.bincount(drawn) / len(drawn), softmax(0.8 * logits), atol=0.005)
    later = drawn_clusters(scores[100:], best[100:], np.float32(0.8), np.uint64(1), 100)
    assert np.array_equal(later, drawn[100:])


def test_the_share_of_a_home_adds_those_of_its_components():
    scores, homes = np.random.default_rng(0).normal(size=(9, 32)).astype("f4"), np.arange(32) % 5
    same = homes == homes[scores.argmax(axis=1), None]
    found = shares_of_homes(scores, best_clusters(scores), homes.astype(np.int32))
    np.testing.assert_allclose(found, (softmax(scores, axis=1) * same).sum(axis=1), rtol=1e-5)


def test_merges_join_the_halves_of_a_subject_unless_both_are_pinned():
    random, subjects = np.random.default_rng(0), np.arange(600) % 3
    terms = (random.random((600, 42)) < 0.3) * (np.arange(42) % 3 == subjects[:, None])
    sums = Sums.of(sparse(normalize(terms).astype(np.float32)), 42, np.arange(600) % 6)
    assert merges(sums).tolist() == [0, 1, 2, 0, 1, 2]
    assert merges(sums, np.array([1, 4])).tolist() == [0, 1, 2, 0, 4, 2]
    assert len(set(merges(sums, count=2))) == 2


def test_likeness_is_the_cosine_of_the_means_from_their_centre():
    rows, labels = rows_and_labels(1, 40, 5)
    means, sizes = (
        np.array([rows[labels == k].mean(axis=0) for k in range(40)]),
        np.bincount(labels),
    )
    directions = normalize(means - np.average(means, 0, np.minimum(sizes, sizes.mean())))
    found = Sums.of(sparse(rows), N_TERMS, labels).likeness()
    np.testing.assert_allclose(found, directions @ directions.T, atol=1e-5)
