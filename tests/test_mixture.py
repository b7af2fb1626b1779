"""What `Coclustering` does with vectors, small and many clusters, and awkward matrices."""

import tracemalloc
from itertools import combinations
from unittest import mock

import numpy as np
import pytest
import scipy.sparse
from samples import blocks
from scipy.spatial.distance import cdist
from scipy.special import xlogy
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.metrics import normalized_mutual_info_score as nmi
from sklearn.preprocessing import normalize

import dcosim
from dcosim import Coclustering
from dcosim._embedding.kmeans import kmeans, settle
from dcosim._mixture import merging, start, survey
from dcosim._mixture.judge import gain
from dcosim._mixture.sums import sum_rows
from dcosim._runtime.run import Run
from dcosim.datasets import make_corpus
from dcosim.metrics import accuracy, coherence

SUBJECTS = [
    "flight gate luggage delay seat boarding",
    "soup oven recipe garlic flour simmer",
    "goal referee league striker penalty match",
]


def notes(sizes=(40, 40, 40), seed=0):
    random, truth = np.random.default_rng(seed), np.arange(3).repeat(sizes)
    return [" ".join(random.choice(SUBJECTS[k].split(), 5)) for k in truth], truth


def fit(X, n_clusters):
    return Coclustering(n_clusters, random_state=0).fit(X)


def vectors_of(truth, seed=0):
    random = np.random.default_rng(seed)
    return 5 + 4 * np.eye(24)[truth] + random.normal(0, 0.6, (len(truth), 24))


@pytest.mark.parametrize("n_clusters", [3, "auto"])
def test_vectors_join_languages_that_share_no_terms(n_clusters):
    A, truth, _ = blocks(0, 240, 90, 3)
    second = (np.arange(len(A)) % 2 == 1)[:, None]
    corpus = dcosim.ingest(np.hstack([A * second, A * ~second]), vectors=vectors_of(truth))
    model = fit(corpus, n_clusters)
    assert accuracy(truth, model.labels_) == 1
    assert np.array_equal(model.predict(corpus), model.labels_)
    assert model.transform(corpus).shape[1] == len(model.get_feature_names_out()) == 12 + 24


def test_a_row_needs_terms_or_a_vector(tmp_path):
    A, truth, _ = blocks(1, 120, 60, 3)
    vectors = vectors_of(truth)
    A[:20], vectors[19:30] = 0, 0
    corpus = dcosim.ingest(A, vectors=vectors)
    fit(corpus, 3).save(tmp_path / "model")
    labels = dcosim.load(tmp_path / "model").predict(corpus)
    assert np.flatnonzero(labels < 0).tolist() == [19]
    assert accuracy(np.delete(truth, 19), np.delete(labels, 19)) == 1


def test_other_vectors_are_another_run(tmp_path):
    A, truth, _ = blocks(1, 120, 60, 3)
    model = Coclustering(3, store=tmp_path / "model", random_state=0)
    model.fit(dcosim.ingest(A, vectors=vectors_of(truth)))
    with pytest.raises(dcosim.errors.StoreError):
        model.fit(dcosim.ingest(A, vectors=vectors_of(truth, 1)))


def test_the_model_keeps_the_sums_that_its_rule_comes_from():
    A, truth, _ = blocks(2, 120, 60, 3)
    corpus = dcosim.ingest(A, vectors=vectors_of(truth))
    model = fit(corpus, 3)
    directions = vectors_of(truth) - vectors_of(truth).mean(axis=0)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    rows = np.hstack([corpus.weighted("tfidf").to_scipy().toarray(), directions])
    members = np.eye(3)[model.labels_].T
    np.testing.assert_allclose(model._clusters.sums.table.toarray(), members @ rows, atol=1e-3)
    assert model._clusters.sums.sizes.tolist() == members.sum(axis=1).tolist()
    rule = model._model.rule
    assert np.array_equal((rows @ rule.weights + rule.offsets).argmax(axis=1), model.labels_)


@pytest.mark.parametrize("n_clusters", [6, "auto"])
def test_clusters_that_the_sample_missed_are_found(n_clusters, monkeypatch):
    planted = make_corpus(18_000, 900, 6, mean_length=80, random_state=0)
    truth = np.asarray(planted.labels, int)
    kept = np.flatnonzero((truth < 4) | (np.arange(len(truth)) < 330))

    monkeypatch.setattr(survey, "SAMPLE_ROWS", 800)
    monkeypatch.setattr(survey, "_FEWEST_ROWS", 800)
    monkeypatch.setattr(survey, "random_rows", lambda *_: np.flatnonzero(truth[kept] < 4)[:800])
    model = fit(planted.select_rows(kept), n_clusters)
    assert model.n_clusters_ == 6
    for k in range(6):
        own, found = truth[kept] == k, model.labels_ == np.median(model.labels_[truth[kept] == k])
        assert 2 * (own & found).sum() / (own.sum() + found.sum()) > 0.85


def test_auto_goes_past_its_first_range(monkeypatch):
    monkeypatch.setattr(start, "FIRST_MOST", 16)
    planted = make_corpus(1_500, 800, 40, random_state=0)
    model = fit(planted, "auto")
    assert model.n_clusters_ == 40
    assert accuracy(planted.labels, model.labels_) > 0.98


def test_auto_relates_the_terms_of_its_sample_once(monkeypatch):
    monkeypatch.setattr(start, "relate_terms", mock.Mock(wraps=start.relate_terms))
    assert fit(make_corpus(1_000, 1_000, 7, random_state=0), "auto").n_clusters_ == 7
    assert start.relate_terms.call_count == 1


@pytest.mark.parametrize("marker", ["counts-256", "births-0"])
def test_a_survey_is_whole_until_its_result_is_marked(marker, monkeypatch, tmp_path):
    monkeypatch.setattr(survey, "_FEWEST_ROWS", 300)
    monkeypatch.setattr(survey, "SAMPLE_ROWS", 300)
    planted, remember = make_corpus(600, 200, 4, random_state=0), Run.remember

    def interrupted(run, name, value):
        if name == marker:
            raise KeyboardInterrupt
        remember(run, name, value)

    model = dcosim.Coclustering(store=tmp_path, random_state=0)
    with mock.patch.object(Run, "remember", interrupted), pytest.raises(KeyboardInterrupt):
        model.fit(planted)
    home = {"counts-256": "surveys/*", "births-0": "misfits-0"}[marker]
    assert any(tmp_path.glob(f"work-*/{home}/graph"))
    assert np.array_equal(model.fit(planted).labels_, fit(planted, "auto").labels_)


def test_auto_gives_a_stray_row_no_cluster():
    texts = [*notes()[0], "zebra quartz", "violin nebula"]
    model = fit(dcosim.ingest(texts, min_df=1), "auto")
    assert np.bincount(model.labels_).min() >= 40


def test_a_subject_that_is_most_of_the_corpus_stays_whole():
    texts, truth = notes((400, 30, 30))
    assert accuracy(truth, fit(dcosim.ingest(texts, max_df=1.0), 3).labels_) == 1


@pytest.mark.parametrize("sizes", [(3_000, 200, 20, 8, 5), (5, 5, 5, 5, 12_000)])
def test_many_copies_of_few_rows(sizes):
    truth = np.arange(5).repeat(sizes)
    assert accuracy(truth, fit(np.eye(5).repeat(2, axis=1)[truth], 5).labels_) == 1


def test_memory_follows_the_columns_in_use():
    texts, truth = notes()
    counts = HashingVectorizer(n_features=2**20, alternate_sign=False, norm=None).transform(texts)
    fit(counts, 3)
    tracemalloc.start()
    model = fit(counts, 12)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 80 * counts.shape[1]
    assert nmi(truth, model.labels_) > 0.5
    assert np.array_equal(model.predict(counts), model.labels_)
    assert set(model.top_columns(3)["name"]) <= set(counts.indices)
    assert set(np.flatnonzero(model.column_labels_ >= 0)) == set(counts.indices)


@pytest.mark.parametrize("scale", [1e-50, 1e-12, 1e30])
def test_values_of_any_size(scale):
    A, truth, _ = blocks(3)
    model = fit(A * scale, 3)
    assert accuracy(truth, model.labels_) == 1
    assert np.array_equal(model.predict(A * scale), model.labels_)


def test_coherence_leaves_out_terms_that_the_corpus_lacks():
    corpus = dcosim.ingest(notes(seed=1)[0])
    known = [["flight", "gate", "seat"], ["soup", "oven"]]
    asked = [["flight", "gate", "pilot", "seat"], ["soup", "oven"], ["goal", "offside"]]
    assert coherence(corpus, asked) == coherence(corpus, known) > 0


@pytest.mark.parametrize("seed", range(4))
def test_merging_takes_the_cheapest_pair_each_time(seed):
    random = np.random.default_rng(seed)
    points, labels = random.normal(size=(300, 6)), random.integers(20, size=300)
    expected = labels.copy()

    def cost(pair):
        first, second = (points[expected == k] for k in pair)
        lengths = [
            np.linalg.norm(x.sum(axis=0)) for x in (first, second, np.vstack([first, second]))
        ]
        sizes = np.array([len(first), len(second)])
        return (lengths[0] + lengths[1] - lengths[2]) / np.sqrt(
            -sizes @ np.log(sizes / sizes.sum())
        )

    while len(set(expected)) > 4:
        kept, gone = min(combinations(set(expected), 2), key=cost)
        expected[expected == gone] = kept
    assert accuracy(expected, merging.merged(points, labels, 4)) == 1


def test_gain_is_the_diagonal_models_likelihood_ratio():
    sums = np.random.default_rng(0).gamma(0.5, size=(4, 30))
    shares = sums / sums.sum()
    inside = (sums / sums.sum(axis=1, keepdims=True)).argmax(axis=0) == np.arange(4)[:, None]
    regions = [inside * (np.arange(4) == k)[:, None] for k in range(4)] + [~inside]
    independent = np.outer(shares.sum(axis=1), shares.sum(axis=0))
    seen, expected = (np.array([x[r].sum() for r in regions]) for x in (shares, independent))
    assert gain(scipy.sparse.csr_array(sums)) == pytest.approx(xlogy(seen, seen / expected).sum())


def test_kmeans_ends_at_the_weighted_means():
    random, truth = np.random.default_rng(0), np.arange(4).repeat(50)
    points, weights = vectors_of(truth).astype(np.float32), random.random(200)
    labels, centres = kmeans(points, 4, random, n_init=3, weights=weights)
    assert accuracy(truth, labels) == 1
    means = [np.average(points[labels == k], 0, weights[labels == k]) for k in range(4)]
    np.testing.assert_allclose(centres, means, rtol=1e-5)


@pytest.mark.parametrize(("iterations", "slack"), [(1, 1e-5), (12, 0.005)])
def test_kmeans_with_many_centres_fits_as_well_as_lloyds_iterations(iterations, slack):
    points = np.random.default_rng(0).standard_normal((3_000, 5), np.float32)
    means = points[:100]
    for _ in range(iterations):
        nearest = cdist(points, means).argmin(axis=1)
        means = np.array([points[nearest == k].mean(axis=0) for k in range(100)])
    labels, centres = settle(points, points[:100], iterations)
    expected = np.square(points - means[nearest]).sum()
    assert np.square(points - centres[labels]).sum() == pytest.approx(expected, slack)


@pytest.mark.parametrize("shape", [(1, 1), (200, 3), (30, 500)])
def test_sums_of_clusters_are_those_of_their_rows(shape):
    random = np.random.default_rng(0)
    rows = (random.integers(-2, 3, shape) * (random.random(shape) < 0.3)).astype(np.float32)
    labels = 2 * random.integers(4, size=len(rows))
    expected = [rows[labels == k].sum(axis=0) for k in range(labels.max() + 1)]
    assert np.array_equal(
        sum_rows(scipy.sparse.csr_array(rows), labels, len(expected)).toarray(), expected
    )


def test_sums_too_small_for_single_precision_are_listed_once():
    sums = sum_rows(scipy.sparse.csr_array(np.full((50, 2), 1e-60)), np.zeros(50, int), 1)
    assert sums.indptr.tolist() == [0, 2]


def test_smoothing_averages_each_point_with_its_neighbours():
    points = np.random.default_rng(0).standard_normal((40, 19), np.float32)
    weights = np.random.default_rng(1).random((40, 40), np.float32)
    weights[weights < 0.9] = weights[0] = points[0] = 0
    expected = normalize(points + weights @ points)
    expected = normalize(expected + weights @ expected)
    found = survey.smoothed(np.asfortranarray(points), scipy.sparse.csr_array(weights), 2)
    np.testing.assert_allclose(found, expected, atol=1e-6)
