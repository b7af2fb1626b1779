"""The ways in which large matrices are shared out, run on small ones."""

import pickle

import dask.config
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import blocks, seeds

import dcosim
from dcosim._blockmodel.em import Schedule, Start, stop_the_hopeless
from dcosim._blockmodel.seeds import seeding_step
from dcosim._corpus.coerce import as_dataset
from dcosim._embedding.projection import learn_projection
from dcosim._embedding.staged import Search, learn_in_stages
from dcosim._matrix.matrix import BlockMatrix
from dcosim._matrix.profile import Lengths
from dcosim._matrix.row_values import renumbered, stored_if_long
from dcosim._matrix.rows import HeldRows
from dcosim._matrix.shuffle import shuffle
from dcosim._neighbors.exact import nearest_points
from dcosim._runtime.stage import run_stage
from dcosim._storage.arrays import ChunkedArray
from dcosim._storage.csr import offsets_of
from dcosim._storage.folders import MemoryFolder
from dcosim.datasets import make_corpus
from dcosim.metrics import accuracy


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr("dcosim._embedding.staged._MOST_FOR_ONE_TASK", 0)
    monkeypatch.setattr("dcosim._embedding.staged._PART_ROWS", 250)
    monkeypatch.setattr("dcosim._matrix.profile._FEW_ROWS", 256)
    monkeypatch.setattr("dcosim._matrix.row_values._LONG", 8)
    monkeypatch.setattr("dcosim._matrix.row_values._CHUNK", 2)
    monkeypatch.setattr("dcosim._mixture.survey._FEWEST_ROWS", 600)
    monkeypatch.setattr("dcosim._mixture.survey.SAMPLE_ROWS", 600)


def on_threads(work, counts=(1, 7)):
    found = []
    for count in counts:
        with dask.config.set(num_workers=count):
            found.append(work())
    return found


@pytest.mark.parametrize("centred", [False, True])
@pytest.mark.parametrize("rank", [0, 5, 200])
def test_stages_find_the_leading_eigenvectors(as_if_large, rank, centred):
    random, count = np.random.default_rng(0), 40
    factors = random.normal(size=(600, rank)) * 0.93 ** np.arange(rank)
    A = (factors @ random.normal(size=(rank, 300))).astype(np.float32)
    rows = HeldRows(scipy.sparse.csr_array(A))

    def embed():
        search = Search(rows, count, 0, MemoryFolder(), centred=centred)
        learn_in_stages([search], 3, 0)
        run_stage(None, search.axis_finders())
        return np.vstack([search.points(part) for part in search.parts]), search.axes()

    (points, axes), many = on_threads(embed)
    assert np.array_equal(points, many[0])
    assert np.array_equal(axes, many[1])
    A = A - centred * A.mean(axis=0)
    U, values, _ = np.linalg.svd(A, full_matrices=False)
    np.testing.assert_allclose(A @ axes.T, points, atol=1e-4 * values[0])
    best = U[:, :count] * values[:count]
    np.testing.assert_allclose(points @ points.T, best @ best.T, atol=1e-4 * values[0] ** 2)
    lengths = np.linalg.norm(points, axis=0)
    np.testing.assert_allclose(lengths, values[:count], rtol=0.01, atol=1e-3 * values[0])


@pytest.mark.parametrize("chosen", [[0], [3, 4, 250, 598], range(0, 600, 7)])
def test_tasks_keep_and_count_chosen_rows(chosen, tmp_path):
    chosen = np.array(chosen)
    with dcosim.config(block_size=16):
        corpus = make_corpus(600, 200, 4, tmp_path / "corpus", random_state=0).weighted("tfidf")
        matrix, wanted = as_dataset(corpus).matrix, corpus.to_scipy().toarray()[chosen]
        for kept in on_threads(lambda: matrix.kept(chosen, MemoryFolder())):
            assert np.array_equal(kept.to_scipy().toarray(), wanted)
            assert np.array_equal(kept.profile.df, np.count_nonzero(wanted, axis=0))


@pytest.mark.parametrize("chosen", [[599], [3, 4, 250, 598], range(0, 600, 7)])
def test_tasks_fetch_chosen_rows_in_their_own_precision(chosen, tmp_path):
    chosen, values = np.array(chosen), 1e-60 * make_corpus(600, 200, 4).to_scipy().astype(float)
    with dcosim.config(block_size=16):
        matrix = as_dataset(dcosim.ingest(values, tmp_path / "corpus")).matrix
        for fetched in on_threads(lambda: matrix.fetched(chosen)):
            assert np.array_equal(fetched.to_scipy().toarray(), values.toarray()[chosen])


@pytest.mark.parametrize("rank", [1, 3, 20])
def test_one_task_finds_each_direction_of_repeated_rows_once(rank):
    random = np.random.default_rng(0)
    A = random.random((rank, 300), np.float32)[random.integers(rank, size=3_000)]
    found = learn_projection(scipy.sparse.csr_array(A), 48, random, centred=False, depth=3)
    lengths = np.linalg.norm(A @ found.axes.T, axis=0)
    values = np.linalg.svd(A, compute_uv=False)[:48]
    np.testing.assert_allclose(lengths, values, atol=5e-3 * values[0])


def test_the_plan_prices_the_staged_starts():
    X = scipy.sparse.eye_array(33_000, format="csr")
    assert seeding_step(as_dataset(X).matrix, 2_000).task_memory > 16 * 7 * (4 * 4_000) ** 2


def test_the_staged_axes_give_the_sample_a_mean_square_length_of_one(as_if_large):
    corpus = make_corpus(600, 200, 4, random_state=0)
    rows = corpus.weighted("tfidf").to_scipy()
    for axes in dcosim.Coclustering(4, random_state=0).fit(corpus)._model.axes.axes:
        assert np.square(rows @ axes.T).sum(axis=1).mean() == pytest.approx(1, 1e-3)


@pytest.mark.parametrize("estimator", [dcosim.Coclustering, dcosim.SPLBM])
def test_the_large_way_finds_planted_clusters_alike_on_any_threads(as_if_large, estimator):
    corpus = make_corpus(1_500, 200, 4, random_state=0)
    with dcosim.config(block_size=96):
        one, many = on_threads(lambda: estimator(4, random_state=0).fit(corpus))
    assert accuracy(corpus.labels, one.labels_) > 0.98
    assert np.array_equal(one.criterion_history_, many.criterion_history_)
    assert np.array_equal(one.labels_, many.labels_)
    assert np.array_equal(one.labels_, one.predict(corpus))


@pytest.mark.parametrize("estimator", [dcosim.Coclustering, dcosim.SPLBM])
def test_a_long_fit_holds_nothing_for_each_row_until_asked(as_if_large, estimator, tmp_path):
    corpus = make_corpus(1_200, 100, 3, tmp_path / "corpus", 30, random_state=0)
    with dcosim.config(block_size=96):
        model = estimator(3, random_state=0, store=tmp_path / "model").fit(corpus)
    assert "each" not in vars(as_dataset(corpus).matrix.bounds)
    for each in (model, dcosim.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert isinstance(each._clusters.labels, ChunkedArray)
        assert "row_labels" not in vars(each._clusters)
        assert np.array_equal(each.row_labels_, model.predict(corpus))
        np.testing.assert_allclose(
            each._clusters.confidence[:], model.predict_proba(corpus).max(axis=1), 1e-6
        )


def test_stored_labels_outlast_edits_that_are_saved_beside_them(as_if_large, tmp_path):
    corpus, store = make_corpus(1_200, 100, 3, mean_length=30, random_state=0), tmp_path / "model"
    with dcosim.config(block_size=96):
        labels = dcosim.Coclustering(3, random_state=0, store=store).fit(corpus).predict(corpus)
    dcosim.load(store).rename({0: "First"}).save(store)
    assert np.array_equal(dcosim.load(store).labels_, labels)
    dcosim.load(store).merge([1, 2]).save(store)
    assert np.array_equal(dcosim.load(store).labels_, np.minimum(labels, 1))


def test_stored_labels_are_renumbered(as_if_large):
    labels = np.random.default_rng(0).integers(-1, 5, 999, np.int32)
    with dcosim.config(block_size=16):
        changed = renumbered(stored_if_long(labels, MemoryFolder()), np.arange(6)[::-1])
    assert isinstance(changed, ChunkedArray)
    assert np.array_equal(changed[:], np.where(labels < 0, -1, 5 - labels))


def test_approximate_neighbours_are_alike_on_any_threads():
    corpus = make_corpus(1_500, 3_000, 4, mean_length=12, random_state=0)
    model = dcosim.XSim(top_k=3, neighbors="approximate")
    with dcosim.config(block_size=48):
        one, many = on_threads(lambda: model.fit(corpus).row_neighbors(3))
    assert one.equals(many)


def test_nearest_points_are_those_of_the_full_table():
    points = np.random.default_rng(0).integers(1, 30, (2_100, 6)).astype(np.float32)
    products = points @ points.T - 1e9 * np.eye(len(points))
    best = np.sort(np.argsort(-products, axis=1, kind="stable")[:, :4])
    for found in on_threads(lambda: nearest_points(points.copy, points.shape, 4, MemoryFolder())):
        assert np.array_equal(found.to_scipy().indices.reshape(-1, 4), best)


def test_an_outline_cuts_as_the_lengths_do(as_if_large):
    lengths = np.random.default_rng(0).integers(0, 9, 5_001)
    stored = Lengths.between(ChunkedArray.of(MemoryFolder(), offsets_of(lengths)))
    assert len(stored.sums) < len(lengths) / 100
    assert np.array_equal(stored.empty_rows, np.flatnonzero(lengths == 0))
    assert np.array_equal(stored.cuts(3_000), Lengths.of(lengths).cuts(3_000))
    assert np.array_equal(stored.plus(2).sums, Lengths.of(lengths + 2).sums)
    assert np.array_equal(stored.read(np.array([5_000, 0, 7])), lengths[[5_000, 0, 7]])
    assert "each" not in vars(stored)
    sizes = np.diff(offsets_of(lengths)[stored.cuts(3_000)])
    assert sizes.sum() == lengths.sum()
    assert sizes.max() <= 3_000 + stored.sums.max()
    assert np.array_equal(stored.each, lengths)


@given(st.lists(st.booleans(), min_size=1, max_size=30))
def test_ranks_pass_over_empty_rows(is_filled):
    profile = BlockMatrix.held(scipy.sparse.csr_array(np.float32(is_filled)[:, None])).profile
    assert profile.filled_rows(np.arange(sum(is_filled))).tolist() == [*np.flatnonzero(is_filled)]


@given(seeds)
@settings(max_examples=5)
def test_two_rounds_of_the_shuffle_give_the_same_rows_in_fewer_slices(seed):
    random, cuts = np.random.default_rng(seed), np.arange(0, 121, 4)
    entries = [(*random.integers(120, size=(2, 200)), np.ones(200, np.float32)) for _ in range(30)]
    readers, expected = [lambda each=each: each for each in entries], np.zeros((120, 120))
    for rows, columns, values in entries:
        np.add.at(expected, (rows, columns), values)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dcosim._matrix.shuffle._MOST_IN_ONE_ROUND", 8)
        buckets = shuffle(readers, cuts, 120, MemoryFolder())
    assert np.array_equal(np.vstack([bucket.read().toarray() for bucket in buckets]), expected)
    assert sum(len(bucket.slices) for bucket in buckets) < 100


def test_only_a_start_that_cannot_catch_up_is_stopped():
    def start(history, is_drawing=False):
        return Start(0, is_drawing, 4, 4, True, history)

    leader, slow, quick = start([0, 90, 99, 100]), start([0, 1, 2, 3]), start([0, 20, 40, 60])
    starts = [leader, slow, quick, start([0, 1, 2, 3], is_drawing=True)]
    stop_the_hopeless(starts, Schedule("hybrid", 10, 0))
    assert not any(each.converged for each in starts)
    stop_the_hopeless(starts, Schedule("hybrid", 10, 1e-6))
    assert [each.converged for each in starts] == [False, True, False, False]


@pytest.mark.parametrize("factor", [1e-12, 1e20])
def test_fixed_point_sums_hold_values_of_any_size(factor):
    A, rows, _ = blocks(0)
    model = dcosim.SPLBM(3, algorithm="hard", init=rows, max_iter=2).fit(A * factor)
    assert np.array_equal(model.labels_, rows)
    np.testing.assert_allclose(model.row_proportions_, np.bincount(rows) / len(rows))
