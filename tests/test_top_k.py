"""Sparse χ-Sim, and what reads a similarity: neighbours, search and copies."""

import numpy as np
import oracles
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from samples import assert_close, counts, labelled, seeds
from scipy.sparse.csgraph import connected_components

import dcosim
from dcosim import XSim
from dcosim._matrix.matrix import BlockMatrix
from dcosim._matrix.shuffle import Bucket
from dcosim._neighbors.graph import nearest_graph, thinned
from dcosim._neighbors.products import Products
from dcosim._storage.folders import MemoryFolder
from dcosim.errors import InputError, NotComputedError, PlanError, StoreError

measures = st.fixed_dictionaries(
    {
        "norm": st.sampled_from(["l1", "l2"]),
        "power": st.sampled_from([0.8, 1]),
        "decay": st.sampled_from([1, 0.8]),
    }
)
block_sizes = st.sampled_from([7, 16, 960])
searches = st.sampled_from(["exact", "approximate"])
TEXTS = {
    "a": "my card never came in the post",
    "b": "my card never came in the post",
    "=c": "card lost in the post last week",
    "d": "refund for a double charge",
    "e": "double charge please refund today",
    "f": "refund for a double charge",
    "g": "",
    "h": "password reset link expired",
}


@pytest.fixture(autouse=True)
def candidates_at_any_size(monkeypatch):
    """On so few rows the exact search is the cheaper, and would take their place."""
    monkeypatch.setattr("dcosim._neighbors.candidates._OVERHEAD", 0)


def untied(seed, shape=None, density=0.4):
    """Values that no two pairs share, so that rounding cannot change which are the best."""
    random = np.random.default_rng(seed)
    shape = shape or tuple(random.integers(25, 50, 2))
    return (counts(seed, shape, density) > 0) * random.uniform(0.2, 3, shape)


def dense(similarity):
    found = similarity.compute()
    return found.todense() if hasattr(found, "todense") else found


def tickets():
    return dcosim.ingest(pd.DataFrame({"id": list(TEXTS), "text": TEXTS.values()})).weighted()


@pytest.mark.filterwarnings("ignore:.*expand does nothing")
@given(seeds, block_sizes, st.integers(1, 3), st.integers(1, 9), measures, st.sampled_from([0, 3]))
def test_agrees_with_the_oracle(seed, block_size, n_iter, top_k, measure, expand):
    A, settings = untied(seed), measure | {"top_k": top_k, "expand": expand, "prune": 0}
    with dcosim.config(block_size=block_size):
        model = XSim(n_iter=n_iter, **settings).fit(A)
    R, C = oracles.sparse_xsim(A, n_iter, **settings)
    assert_close(dense(model.row_similarity_), R)
    assert_close(dense(model.column_similarity_), C)


@given(seeds, block_sizes, searches, st.sampled_from([0, 0.3, 0.6, 0.95]), st.booleans())
def test_at_full_size_it_is_the_dense_result(seed, block_size, neighbors, prune, signed):
    A = untied(seed, density=0.2)
    A *= np.random.default_rng(seed).choice([-1, 1], A.shape) if signed else 1
    settings = {"n_iter": 1 if signed else 2, "prune": prune, "quantile": "exact"}
    with dcosim.config(block_size=block_size):
        found = XSim(top_k=60, neighbors=neighbors, **settings).fit(A)
        expected = XSim(**settings).fit(A)
    assert_close(dense(found.row_similarity_), dense(expected.row_similarity_))
    assert_close(dense(found.column_similarity_), dense(expected.column_similarity_))
    pd.testing.assert_frame_equal(found.thresholds_, expected.thresholds_, atol=1e-5)


@pytest.mark.parametrize(("shape", "density"), [((300, 200), 0.03), ((200, 90), 1)])
def test_the_index_and_both_dense_kernels_agree_with_the_oracle(shape, density):
    A, settings = untied(0, shape, density), {"top_k": 5, "prune": 0}
    A[:, :6] += untied(1, (shape[0], 6), 0.3)
    with dcosim.config(block_size=40):
        found = XSim(sides="rows", **settings).fit(A).row_similarity_
    assert_close(dense(found), oracles.sparse_xsim(A, 2, **settings)[0])


@pytest.mark.parametrize("block_size", [3, 960])
@pytest.mark.parametrize("neighbors", ["exact", "approximate"])
def test_among_equals_the_earlier_row_wins(block_size, neighbors):
    with dcosim.config(block_size=block_size):
        model = XSim(top_k=2, n_iter=1, neighbors=neighbors).fit(np.tile([1, 2, 0, 3], (40, 1)))
    found = model.row_neighbors(2).groupby("name")["neighbor"].agg(list).tolist()
    assert found == [[1, 2], [0, 2]] + [[0, 1]] * 38
    R = dense(model.row_similarity_)
    assert np.array_equal(R, R.T)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_priors_are_used_whole(form):
    A, settings = untied(3, (30, 26)), {"top_k": 4, "prune": 0}
    R, C = (oracles.half_step(untied(4, (n, 9)), np.eye(9), 0.5) for n in A.shape)
    model = XSim(row_prior=form(R), column_prior=form(C), **settings).fit(A)
    expected = oracles.sparse_xsim(A, 2, R, C, **settings)
    assert_close(dense(model.row_similarity_), expected[0])
    assert_close(dense(model.column_similarity_), expected[1])


def test_a_sparse_result_serves_as_a_prior():
    A = untied(5)
    first = XSim(top_k=5, n_iter=1).fit(A)
    again = XSim(top_k=5, n_iter=1, sides="rows", column_prior=first.column_similarity_)
    again.fit(A)
    assert_close(dense(again.row_similarity_), dense(XSim(top_k=5).fit(A).row_similarity_))


def recall(found, expected):
    """A neighbour counts if it is as near as the last exact one, for ties fall either way."""
    least = expected.groupby("name")["score"].min()
    return (found["score"] >= found["name"].map(least) - 1e-5).sum() / len(expected)


def test_approximate_neighbours_of_real_rows_are_mostly_the_exact_ones(data):
    corpus = dcosim.ingest(labelled(data / "corpora", "classic4")[0]).weighted()
    found, expected = (
        XSim(top_k=10, sides="rows", neighbors=how).fit(corpus).row_neighbors()
        for how in ("approximate", "exact")
    )
    assert 0.9 < recall(found, expected) <= 1


def test_approximate_neighbours_of_dense_vectors():
    random = np.random.default_rng(0)
    points = random.normal(size=(3000, 8)) @ random.normal(size=(8, 48))
    points = (points / np.linalg.norm(points, axis=1, keepdims=True)).astype(np.float32)
    products = Products(BlockMatrix.of_vectors(points))
    found = nearest_graph(products, 10, MemoryFolder(), "approximate").to_scipy().toarray()
    whole = points @ points.T * (1 - np.eye(3000))
    assert (oracles.best_mask(whole, 10) & (found != 0)).sum() > 0.95 * 30_000
    np.testing.assert_allclose(found[found != 0], whole[found != 0], atol=1e-5)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"n_iter": 1},
        {"norm": "l1"},
        {"group_size": 10},
        {"top_k": 5},
        {"top_k": 5, "expand": 3},
        {"top_k": 5, "expand": 3, "norm": "l1"},
        {"value_similarity": lambda a, b: 1 / (1 + abs(a - b))},
    ],
    ids="+".join,
)
@pytest.mark.filterwarnings("ignore:.*noisy")
def test_search_lists_the_best_of_similarity(settings, tmp_path):
    A = untied(6, (40, 30)).round() if "value_similarity" in settings else untied(6, (40, 30))
    new = A[:12, ::-1].copy()
    with dcosim.config(block_size=7):
        XSim(store=tmp_path, **settings).fit(A)
        model = dcosim.load(tmp_path)
        found, whole = model.search(new, 4), model.similarity(new, A)
    np.testing.assert_allclose(found["score"], whole[found["query"], found["name"]], rtol=1e-4)
    best = -np.sort(-whole, axis=1)[:, :4]
    np.testing.assert_allclose(found["score"], best[best > 0], rtol=1e-4)


@pytest.mark.parametrize("expand", [0, 3])
def test_new_rows_are_compared_as_the_training_rows_were(expand):
    A = untied(7)
    model = XSim(top_k=5, prune=0, expand=expand).fit(A)
    R = dense(model.row_similarity_) * (1 - np.eye(len(A)))
    np.testing.assert_allclose(model.similarity(A)[R != 0], R[R != 0], rtol=1e-4)
    assert model.transform(A).shape == (len(A), 50)


def test_search_takes_text_and_gives_ids():
    model = XSim(top_k=3).fit(tickets())
    found = model.search(["zzz", "Where is my card?"], 2, snippets=True)
    assert found["query"].tolist() == [1, 1]
    assert set(found["name"]) <= {"a", "b", "=c"}
    assert found["snippet"].tolist() == [TEXTS[name] for name in found["name"]]
    assert model.search("expired password", 1)["name"].tolist() == ["h"]


@pytest.mark.parametrize("top_k", [None, 3])
def test_exact_copies_are_found_at_a_score_of_one(top_k):
    table = XSim(top_k=top_k, n_iter=1).fit(tickets()).duplicates(1)
    assert table.groupby("group")["name"].agg(list).tolist() == [["a", "b"], ["d", "f"]]
    assert XSim(top_k=top_k, n_iter=1).fit(np.eye(5)).duplicates().empty


@given(seeds, block_sizes, st.sampled_from([None, 3]), st.sampled_from([0.55, 0.7]))
def test_copies_are_the_components_of_the_similarity(seed, block_size, top_k, least):
    with dcosim.config(block_size=block_size):
        model = XSim(top_k=top_k, n_iter=1).fit(untied(seed, (40, 14), 0.25))
        table = model.duplicates(least)
    R = dense(model.row_similarity_) * (1 - np.eye(40))
    groups = pd.Series(connected_components(least * (1 - 1e-5) <= R)[1])
    expected = [list(rows) for rows in groups.groupby(groups).groups.values() if len(rows) > 1]
    found = table.groupby("group")["name"].agg(list).tolist()
    assert found == sorted(expected, key=lambda rows: (-len(rows), rows))
    np.testing.assert_allclose(table["score"], R.max(axis=1)[table["name"]], rtol=1e-6)


@pytest.mark.parametrize("top_k", [None, 3])
def test_all_neighbours_go_to_a_file_in_parts(tmp_path, monkeypatch, top_k):
    monkeypatch.setattr("dcosim._estimators.neighbor_tables._LINES_AT_ONCE", 4)
    with dcosim.config(block_size=2):
        model = XSim(top_k=top_k).fit(tickets())
    model.write_neighbors(tmp_path / "terms.parquet", "columns", 2)
    found = pd.read_parquet(tmp_path / "terms.parquet")
    pd.testing.assert_frame_equal(found, model.column_neighbors(2))
    model.write_neighbors(tmp_path / "rows.csv")
    expected = model.row_neighbors()["neighbor"].replace("=c", "'=c").tolist()
    assert pd.read_csv(tmp_path / "rows.csv")["neighbor"].tolist() == expected
    with pytest.raises(StoreError, match="overwrite"):
        model.write_neighbors(tmp_path / "rows.csv")


def test_copies_with_no_rare_column_are_found_among_candidates(monkeypatch):
    monkeypatch.setattr("dcosim._neighbors.candidates.MOST_POSTINGS", 16)
    baskets = 1.0 * (np.random.default_rng(0).random((3000, 100)) < 0.2)
    baskets[-100:] = baskets[1000:1100]
    baskets[-50:, 0] = 1
    model = XSim(top_k=3, n_iter=1, power=1, sides="rows", neighbors="approximate").fit(baskets)
    assert model.duplicates(0.9)["name"].tolist()[1::2] == list(range(2900, 3000))


def test_many_copies_do_not_all_go_through_one_task(monkeypatch):
    read, sizes = Bucket.read, []

    def measured(bucket):
        rows = read(bucket)
        sizes.append(rows.nnz)
        return rows

    monkeypatch.setattr(Bucket, "read", measured)
    with dcosim.config(block_size=32):
        model = XSim(top_k=10, n_iter=1, sides="rows", neighbors="approximate")
        assert len(model.fit(np.tile(np.arange(40) < 5, (2000, 1))).duplicates()) == 2000
    assert max(sizes) < 2000 * 60 / 4


def test_copies_allow_for_decay_and_refuse_what_cannot_find_them():
    A = np.vstack([untied(0), untied(0)[:3]])
    assert len(XSim(top_k=5, decay=0.8).fit(A).duplicates(0.999)) == 6
    with pytest.raises(InputError, match="l2"):
        XSim(top_k=5, norm="l1").fit(A).duplicates()
    with pytest.raises(InputError, match=r"use 0\.95"):
        XSim(top_k=5).fit(A).duplicates(95)


def test_a_query_does_not_depend_on_the_others_or_on_a_huge_top_k():
    A = untied(1)
    model = XSim(top_k=2**31, power=4, expand=1).fit(A)
    assert model.search(np.vstack([A[2] * 1e7, A[3]]), 1)["name"].tolist() == [2, 3]


def test_neighbours_come_in_the_order_asked_for():
    model = XSim(top_k=3).fit(untied(8))
    found = model.row_neighbors(2, of=[9, 2, 9])
    assert found["name"].tolist() == [9, 9, 2, 2, 9, 9]
    assert model.row_neighbors(50).groupby("name").size().max() == 3


def test_a_store_is_not_taken_for_one_with_another_top_k(tmp_path):
    XSim(store=tmp_path / "dense").fit(untied(0))
    XSim(store=tmp_path / "sparse", top_k=3).fit(untied(0))
    for name, top_k in (("dense", 3), ("sparse", None), ("sparse", 4)):
        with pytest.raises(StoreError, match="top_k was"):
            XSim(store=tmp_path / name, top_k=top_k).fit(untied(0))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (XSim(top_k=0), "top_k must be"),
        (XSim(top_k=3, neighbors="fast"), "neighbors must be"),
        (XSim(expand=2), "Give top_k"),
        (XSim(neighbors="approximate"), "Give top_k"),
        (XSim(top_k=3, group_size=4), "cannot be combined"),
        (dcosim.XSimClassifier(xsim=XSim(top_k=3)), "cannot use top_k"),
    ],
)
def test_settings_that_make_no_sense(model, message):
    with pytest.raises(InputError, match=message):
        model.fit(untied(0))


def test_what_was_not_computed_says_so():
    with pytest.raises(NotComputedError, match="sides"):
        XSim(top_k=3, sides="columns").fit(tickets()).search("card")
    with pytest.raises(NotComputedError, match="no snippets"):
        XSim(top_k=3).fit(untied(0)).duplicates(snippets=True)


def test_ward_clusters_a_sparse_similarity():
    A = untied(9)
    found, expected = (
        dcosim.XSimCoclustering(3, xsim=XSim(top_k=top_k, prune=0)).fit(A) for top_k in (60, None)
    )
    assert np.array_equal(found.row_labels_, expected.row_labels_)


class TestALargeGraph:
    graph = scipy.sparse.random_array((1_440_000, 1_440_000), density=1e-6, rng=0, format="csr")

    @pytest.mark.parametrize("settings", [{}, {"group_size": 512}, {"top_k": 2000}], ids=str)
    def test_is_refused_with_a_setting_that_fits(self, settings):
        with dcosim.config(memory_limit="2GB"):
            with pytest.raises(PlanError, match=r"top_k \(--top-k\) to (\d+)") as refusal:
                XSim(**settings).fit(self.graph)
            top_k = int(str(refusal.value).split("(--top-k) to ")[1][:2])
            assert XSim(top_k=top_k).plan(self.graph).fits

    def test_the_plan_says_what_auto_chooses(self):
        notes = XSim(top_k=10).plan(self.graph[:5000]).notes
        assert "5,000 rows get exact" in notes[0]
        assert "1,440,000 columns get approximate" in notes[1]


def with_a_hub(seed):
    """Each rare column is in two rows of its own, and so is nearest to the one that all have."""
    rare = np.repeat(np.eye(40), 2, axis=0)
    return np.column_stack([np.ones(80), rare]) * untied(seed, (80, 41), 1).clip(0.2)


@pytest.mark.parametrize("block_size", [4, 960])
def test_a_hub_is_thinned_only_where_a_half_step_goes_through_it(block_size):
    A, settings = with_a_hub(0), {"top_k": 2, "prune": 0}
    with dcosim.config(block_size=block_size):
        once, twice = (XSim(n_iter=n_iter, **settings).fit(A) for n_iter in (1, 2))
    assert np.count_nonzero(dense(once.column_similarity_)[0]) == 41
    R = dense(twice.row_similarity_)
    assert_close(R, oracles.sparse_xsim(A, 2, **settings)[0])
    whole = oracles.sparse_half_step(A, dense(once.column_similarity_), **settings)
    assert np.abs(R - whole).max() > 0.01


def test_a_hub_whose_scores_tie_keeps_its_earliest_neighbours():
    star = np.zeros((30, 30), np.float32)
    star[4], star[:, 4], star[4, 4] = 0.5, 0.5, 0
    graph = BlockMatrix.held(scipy.sparse.csr_array(star))
    found = thinned(graph, 6, MemoryFolder()).to_scipy().toarray()
    star[7:], star[:, 7:] = 0, 0
    assert np.array_equal(found, star)


def test_scores_do_not_depend_on_the_tiles_that_a_task_holds(monkeypatch):
    A = untied(7, (300, 80), 0.3)
    with dcosim.config(block_size=16):
        expected = XSim(top_k=3, sides="rows", neighbors="approximate").fit(A)
        monkeypatch.setattr("dcosim._neighbors.candidates._MOST_TILES", 1)
        found = XSim(top_k=3, sides="rows", neighbors="approximate").fit(A)
    assert np.array_equal(dense(found.row_similarity_), dense(expected.row_similarity_))
