import gc

import dask.array
import hypothesis
import networkx
import numpy as np
import oracles
import pandas as pd
import pytest
import scipy.sparse
import sparse
from hypothesis import given
from hypothesis import strategies as st
from samples import assert_close, block_sizes, blocks, counts, seeds

import dcosim
from dcosim import XSim
from dcosim._runtime.run import unnamed_run
from dcosim._xsim.layout import deal_into_groups
from dcosim._xsim.similarity import Tiles

measures = st.fixed_dictionaries(
    {
        "norm": st.sampled_from(["l1", "l2"]),
        "power": st.sampled_from([0.5, 0.8, 1, 1.3]),
        "decay": st.sampled_from([1, 0.8]),
    }
)


@given(seeds, block_sizes, st.integers(1, 4), measures, st.sampled_from([0.1, 0.4, 1]))
def test_agrees_with_the_oracle(seed, block_size, n_iter, measure, density):
    A = counts(seed, density=density)
    with dcosim.config(block_size=block_size):
        model = XSim(n_iter=n_iter, prune=0, **measure).fit(scipy.sparse.csr_array(A))
    R, C = oracles.xsim(A, n_iter, **measure)
    assert_close(model.row_similarity_, R)
    assert_close(model.column_similarity_, C)


@pytest.mark.parametrize(
    ("shape", "block_size", "density"),
    [((130, 70), 2, 0.3), ((700, 9), 3, 0.5), ((600, 530), 960, 1), ((150, 200), 64, 0.1)],
    ids=["several ranges", "several spans", "dense blocks", "whole vectors"],
)
def test_every_layout_agrees_with_the_oracle(shape, block_size, density):
    A, sides = counts(0, shape, density), "columns" if shape[0] == 700 else "both"
    n_iter = 1 if sides == "columns" else 2
    with dcosim.config(block_size=block_size):
        model = XSim(n_iter=n_iter, prune=0, sides=sides).fit(A)
    assert_close(model.column_similarity_, oracles.xsim(A, n_iter)[1])


@given(seeds, block_sizes, measures, st.sampled_from([0.1, 0.4, 0.6, 0.97, 1]), st.booleans())
def test_pruning_agrees_half_step_by_half_step(seed, block_size, measure, prune, signed):
    A = counts(seed)
    if signed:
        A, measure = (
            A * np.random.default_rng(seed).choice([-1, 1], A.shape),
            measure | {"power": 1},
        )
    S = oracles.half_step(A.T, np.eye(len(A)), **measure)
    with dcosim.config(block_size=block_size):
        found = dcosim.half_step(A, S, prune=prune, quantile="exact", **measure).compute()
    whole = oracles.unpruned(A, S, **measure)
    cut = oracles.threshold(whole, prune)
    clear = np.abs(whole - cut) > 1e-4 * abs(cut)
    assert_close(found * clear, oracles.pruned(whole, prune) * clear)
    assert np.array_equal(found, found.T)


@pytest.mark.parametrize("n_iter", [1, 2, 6])
@pytest.mark.parametrize(("norm", "prune"), [("l1", 0.4), ("l2", 0.6), ("l2", 0.9)])
def test_the_approximate_threshold_is_close_in_rank(n_iter, norm, prune):
    A = counts(1, (400, 300), 0.1)
    with dcosim.config(block_size=128):
        model = XSim(n_iter=n_iter, norm=norm, prune=prune, sides="rows").fit(A)
    whole = model.similarity(A)
    np.fill_diagonal(whole, 1)
    cut = model.thresholds_["threshold"].iloc[-1]
    assert (
        (whole < cut * (1 - 2e-6)).mean() - 0.001
        <= prune
        <= (whole <= cut * (1 + 2e-6)).mean() + 0.001
    )


def test_tied_entries_are_pruned_alike():
    A = np.kron(np.eye(4), np.ones((5, 3))) + 0.3
    found = XSim(n_iter=4, prune=0.5).fit(A).row_similarity_
    assert_close(found, oracles.xsim(A, 4, prune=0.5)[0])


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_the_scale_of_the_values_does_not_matter(scale):
    A = counts(2)
    model = XSim(power=1, prune=0).fit(A * scale)
    assert_close(model.row_similarity_, oracles.xsim(A, 2, power=1)[0])


def test_decay_gives_simrank():
    A = (counts(3, (12, 9), holes=False) > 0).astype(float)
    graph = networkx.bipartite.from_biadjacency_matrix(scipy.sparse.csr_array(A))
    expected = pd.DataFrame(
        networkx.simrank_similarity(graph, importance_factor=0.7, tolerance=1e-9)
    )
    model = XSim(n_iter=40, norm="l1", power=1, prune=0, decay=0.7).fit(A)
    assert_close(model.row_similarity_, expected.to_numpy()[:12, :12])
    assert_close(model.column_similarity_, expected.to_numpy()[12:, 12:])


@pytest.mark.parametrize(
    "convert",
    [
        lambda A: A.astype(np.uint8),
        lambda A: scipy.sparse.coo_matrix(A.astype(np.uint8)),
        scipy.sparse.csc_array,
        sparse.COO.from_numpy,
        pd.DataFrame,
        lambda A: dask.array.from_array(A, chunks=(7, 5)),
        lambda A: dask.array.from_array(A, chunks=(7, 5)).map_blocks(scipy.sparse.csr_array),
        dcosim.ingest,
    ],
)
def test_every_type_of_input_gives_the_same(convert):
    A = counts(4) * 50
    found = XSim().fit(convert(A)).row_similarity_
    assert np.array_equal(found, XSim().fit(A).row_similarity_)


def test_the_input_is_not_changed():
    A = scipy.sparse.csr_array(([2.0, 0, 1, 1], [1, 2, 0, 0], [0, 2, 4]), shape=(2, 3))
    XSim().fit(A)
    assert (A.data.tolist(), A.indices.tolist()) == ([2, 0, 1, 1], [1, 2, 0, 0])


@pytest.mark.parametrize(("side", "other"), [("row", "column"), ("column", "row")])
def test_one_side_runs_one_chain(side, other):
    A = counts(5)
    one, both = XSim(n_iter=3, sides=f"{side}s").fit(A), XSim(n_iter=3).fit(A)
    assert np.array_equal(getattr(one, f"{side}_similarity_"), getattr(both, f"{side}_similarity_"))
    assert (len(one.thresholds_), len(both.thresholds_)) == (3, 6)
    with pytest.raises(ValueError, match="sides"):
        getattr(one, f"{other}_neighbors")(3)


@given(seeds, block_sizes, measures)
def test_new_rows_agree_with_the_oracle(seed, block_size, measure):
    A = counts(seed)
    X, Y = counts(seed + 1, (5, A.shape[1])), counts(seed + 2, (8, A.shape[1]))
    with dcosim.config(block_size=block_size):
        found = XSim(n_iter=3, prune=0, **measure).fit(A).similarity(X, Y)
    expected = oracles.cross(X, Y, oracles.xsim(A, 2, **measure)[1], **measure)
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-12)


@pytest.mark.parametrize("shape", [(40, 30), (600, 200)], ids=["exact", "Lanczos"])
def test_the_embedding_agrees_with_the_oracle(shape):
    A = blocks(6, *shape, n_clusters=5)[0]
    with dcosim.config(block_size=64):
        points = XSim(prune=0, n_components=4).fit_transform(A)
    expected = oracles.embedding(A, oracles.xsim(A, 1)[1], 4)
    np.testing.assert_allclose(points @ points.T, expected @ expected.T, atol=2e-3)


@given(seeds, block_sizes, st.integers(1, 6))
def test_neighbours_are_the_best_entries(seed, block_size, n):
    with dcosim.config(block_size=block_size):
        model = XSim().fit(counts(seed))
    R = model.row_similarity_.compute()
    np.fill_diagonal(R, 0)
    best = [
        (i, j) for i, row in enumerate(R) for j in np.argsort(-row, kind="stable")[:n] if row[j] > 0
    ]
    table = model.row_neighbors(n)
    assert list(zip(table["name"], table["neighbor"], strict=True)) == best
    assert table["score"].tolist() == [R[pair] for pair in best]


def test_neighbours_by_name():
    frame = pd.DataFrame(blocks(7, 30, 9)[0], columns=list("abcdefghi"))
    model = XSim().fit(frame)
    table = model.column_neighbors(2, of=["e", "a"])
    assert table["name"].tolist() == ["e", "e", "a", "a"]
    assert set(table["neighbor"][:2]) == {"b", "h"}
    assert model.column_neighbors(8, of="a", min_score=2).empty
    with pytest.raises(ValueError, match="no column named 'z'"):
        model.column_neighbors(of=["z"])


def test_any_slice_of_a_similarity_can_be_read():
    with dcosim.config(block_size=8):
        lazy = XSim().fit(counts(8, (30, 20))).row_similarity_
    whole = lazy.compute()
    for index in [(3, 17), (slice(5, 22), 9), (slice(None, None, -3), slice(2, 29, 5)), ([1, 20],)]:
        assert np.array_equal(lazy[index].compute(), whole[index])


def test_scratch_lives_as_long_as_an_array_does(tmp_path):
    A = counts(9, (900, 40))
    with dcosim.config(scratch=tmp_path, memory_limit="360MB", block_size=128):
        lazy = XSim(prune=0).fit(A).row_similarity_
    gc.collect()
    assert list(tmp_path.iterdir())
    assert_close(lazy, oracles.xsim(A, 2)[0])
    del lazy
    gc.collect()
    assert not list(tmp_path.iterdir())


@pytest.mark.filterwarnings("ignore:.*noisy")
class TestGroups:
    @hypothesis.settings(max_examples=15)
    @given(seeds, block_sizes, st.integers(2, 20), st.integers(1, 4), measures)
    def test_agree_with_the_oracle(self, seed, block_size, size, n_iter, measure):
        A = counts(seed, (41, 23))
        with dcosim.config(block_size=block_size), unnamed_run(True, seed) as run:
            model = XSim(n_iter=n_iter, prune=0, group_size=size, random_state=seed, **measure).fit(
                A
            )
            axis, places = deal_into_groups(np.ones(len(A), int), size, run.random("groups"))
        R, C = np.eye(41), np.eye(23)
        for _ in range(n_iter):
            sampled = oracles.grouped(R, places // axis.step)
            R, C = oracles.half_step(A, C, **measure), oracles.half_step(A.T, sampled, **measure)
        assert_close(model.row_similarity_, R)
        assert_close(model.column_similarity_, C)

    def test_one_group_is_the_exact_method(self):
        A = counts(10)
        found = XSim(group_size=len(A)).fit(A).column_similarity_
        assert np.array_equal(found, XSim().fit(A).column_similarity_)

    def test_estimate_the_exact_result_from_sorted_rows(self):
        A, rows, _ = blocks(11, 1500, 40)
        A = A[np.argsort(rows)]
        exact, sampled = (XSim(group_size=size, random_state=0).fit(A) for size in (None, 100))
        assert sampled.thresholds_["threshold"].tolist() == pytest.approx(
            exact.thresholds_["threshold"].tolist(), rel=0.03
        )
        difference = (sampled.column_similarity_ - exact.column_similarity_).compute()
        assert np.median(np.abs(difference)) < 0.01

    def test_threads_decide_how_often_groups_are_read_but_not_the_result(self, monkeypatch):
        A, reads, tile = counts(14, (200, 20)), [], Tiles.tile
        monkeypatch.setattr(Tiles, "tile", lambda *given: reads.append(1) or tile(*given))

        def fit(threads):
            reads.clear()
            with dcosim.config(block_size=4), dask.config.set(num_workers=threads):
                model = XSim(group_size=4, sides="columns", random_state=0).fit(A)
            return len(reads), model.column_similarity_.compute()

        (alone, first), (shared_out, second) = fit(1), fit(8)
        assert (alone, shared_out) == (50, 5 * 50)
        assert np.array_equal(first, second)

    def test_neighbours_are_computed_on_demand(self):
        model = XSim(group_size=10, random_state=0).fit(counts(12, (50, 30), holes=False))
        R = model.row_similarity_.compute() - np.eye(50)
        assert (
            model.row_neighbors(1, of=[40, 3])["neighbor"].tolist() == R[[40, 3]].argmax(1).tolist()
        )


def test_groups_warn_of_rare_columns():
    with pytest.warns(UserWarning, match="noisy"):
        XSim(group_size=5).fit(counts(13, (60, 20), 0.1))
