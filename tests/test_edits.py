"""Titles, merges, splits and counts by group, against recounting from the labels."""

import copy
from unittest import mock

import anndata
import numpy as np
import openpyxl
import pandas as pd
import pytest
from samples import blocks
from scipy.cluster.hierarchy import fcluster, is_valid_linkage

import dcosim
from dcosim import Coclustering
from dcosim._matrix.rows import HeldRows, StoredRows
from dcosim.errors import InputError, StoreError
from dcosim.metrics import accuracy

A, TRUTH, _ = blocks(0, 360, 120, 6)
FRAME = pd.DataFrame(A, [f"r{i}" for i in range(360)], [f"t{j}" for j in range(120)]).assign(
    day=pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(360) // 3 + 25 * TRUTH, "D"),
    desk=np.resize(["north", "south", None, "north"], 360),
)
FRAME.loc["r5", "day"] = pd.NaT


@pytest.fixture(scope="module")
def corpus():
    return dcosim.ingest(FRAME, time="day", keep=["desk"])


@pytest.fixture(scope="module")
def fitted(corpus):
    return Coclustering(6, random_state=0).fit(corpus)


@pytest.fixture
def model(fitted):
    return copy.deepcopy(fitted)


def assert_equals_a_recount(model, weights):
    labels, table = model.labels_, model.cluster_table()
    sizes = pd.Series(labels[labels >= 0]).value_counts()
    assert dict(zip(table["cluster"], table["size"], strict=True)) == sizes.to_dict()
    assert table["size"].is_monotonic_decreasing
    assert model.n_clusters_ == len(table)
    assert set(model.column_labels_) - {-1} <= set(table["cluster"])
    q = weights[labels >= 0].sum(axis=0) / weights[labels >= 0].sum()
    for cluster, top in model.top_columns(5).groupby("cluster"):
        p = weights[labels == cluster].sum(axis=0) / weights[labels == cluster].sum()
        best = np.sort(p * np.log(np.maximum(p / q, 1)))[::-1][:5]
        np.testing.assert_allclose(top["score"], best, atol=1e-6)


def weights_of(corpus):
    return corpus.weighted("tfidf").to_scipy().toarray()


def assert_agrees_with_its_labels(model, corpus):
    labels, table = model.labels_, model.cluster_table()
    assert_equals_a_recount(model, weights_of(corpus))
    np.testing.assert_array_equal(model.predict(corpus), labels)
    likeliest = table["cluster"].to_numpy()[model.predict_proba(corpus).argmax(axis=1)]
    np.testing.assert_array_equal(likeliest[labels >= 0], labels[labels >= 0])


@pytest.mark.parametrize("seed", range(4))
def test_any_edits_equal_a_recount_also_after_load(seed, model, corpus, tmp_path):
    random = np.random.default_rng(seed)
    for edit in random.permutation(["merge", "split", "set_aside", "coarsen", "rename"]):
        first, second = random.choice(model.cluster_table()["cluster"], 2, replace=False)
        arguments = {
            "merge": [[first, second]],
            "split": [first, corpus],
            "set_aside": [[first]],
            "coarsen": [model.n_clusters_ - 1],
            "rename": [{first: "Named"}],
        }
        assert getattr(model, edit)(*arguments[edit]) is model
        assert_agrees_with_its_labels(model, corpus)
        model.save(tmp_path / "model")
    loaded = dcosim.load(tmp_path / "model")
    assert_agrees_with_its_labels(loaded, corpus)
    pd.testing.assert_frame_equal(loaded.cluster_table(), model.cluster_table())
    pd.testing.assert_frame_equal(loaded.row_table(), model.row_table())


@pytest.mark.parametrize("seed", range(4))
def test_corrections_last_and_equal_a_recount(seed, model, corpus, tmp_path):
    random, weights = np.random.default_rng(seed), weights_of(corpus)
    model.merge([0, 1]).split(2, corpus).set_aside([3] * (seed % 2))
    for edit in random.permutation(["move", "move", "move", "dissolve"]):
        live, expected = model.cluster_table()["cluster"], model.labels_.copy()
        if edit == "move":
            rows = random.choice(360, 40, replace=False)
            expected[rows] = random.choice([*live, -1], 40)
            model.move({f"r{row}": expected[row] for row in rows}, corpus)
        else:
            model.dissolve(gone := random.choice(live), corpus)
            assert set(model.labels_[expected == gone]) <= set(live) - {gone}
            expected[expected == gone] = model.labels_[expected == gone]
        np.testing.assert_array_equal(model.labels_, expected)
        assert_equals_a_recount(model, weights)
        model.save(tmp_path / "model")
    loaded = dcosim.load(tmp_path / "model")
    assert_equals_a_recount(loaded, weights)
    batch = FRAME[:30].rename(index="later {}".format)
    loaded.partial_fit(batch).move({"r7": -1, "later r8": -1}, [corpus, batch])
    expected[7] = -1
    np.testing.assert_array_equal(loaded.labels_[:360], expected)
    assert_equals_a_recount(loaded, np.vstack([weights, weights[:30]]))


def test_moved_rows_draw_like_rows_after_them(model, corpus):
    own, target = np.flatnonzero(model.labels_ == 4), int(model.labels_[model.labels_ != 4][0])
    model.rename({4: "Emptied"}).move(dict.fromkeys(FRAME.index[own], target), corpus)
    assert 4 not in model.cluster_table()["cluster"].tolist()
    assert set(model.predict(A[own])) == {target}


def test_a_dissolved_cluster_gives_each_row_to_its_own_best(model, corpus):
    before = model.labels_.copy()
    strays = FRAME.index[np.flatnonzero(before < 2)[:20]]
    model.move(dict.fromkeys(strays, 5), corpus).dissolve(5, corpus)
    np.testing.assert_array_equal(model.labels_[before != 5], before[before != 5])


def test_edits_read_no_rows_and_leave_other_titles_alone(model):
    before, titles = model.labels_.copy(), model.cluster_table().set_index("cluster")["title"]
    with (
        mock.patch.object(HeldRows, "read", side_effect=AssertionError),
        mock.patch.object(StoredRows, "read", side_effect=AssertionError),
    ):
        model.rename({4: "Kept"}).merge([4, 1]).set_aside([2])
        after = model.cluster_table().set_index("cluster")["title"]
        np.testing.assert_array_equal(model.labels_, np.array([0, 1, -1, 3, 1, 5])[before])
        model.coarsen(2)
    assert after.to_dict() == {1: "Kept", **titles[[0, 3, 5]]}


def test_a_split_finds_what_was_merged_and_reuses_no_number(model, corpus):
    before = model.merge([2, 5]).labels_.copy()
    model.split(2, corpus)
    inside = before == 2
    assert accuracy(TRUTH[inside], model.labels_[inside]) >= 0.95
    assert set(model.labels_[inside]) == {2, 6}
    np.testing.assert_array_equal(model.labels_[~inside], before[~inside])


def test_coarsening_follows_the_tree(model):
    tree, clusters, before = model.linkage_, model.cluster_table()["cluster"], model.labels_
    assert is_valid_linkage(tree)
    groups = pd.Series(fcluster(tree, 3, "maxclust"), clusters)
    assert accuracy(groups[before], model.coarsen(3).labels_) == 1


def test_the_nearest_cluster_is_the_one_that_shares_terms():
    counts = blocks(1, 200, 80, 4, outside=0.05)[0]
    counts += np.random.default_rng(0).poisson(np.arange(200)[:, None] % 2 == np.arange(80) % 2)
    model = Coclustering(4, random_state=0).fit(counts)
    nearest = model.cluster_table().set_index("cluster")["nearest"]
    assert nearest[model.labels_[:4]].tolist() == model.labels_[[2, 3, 0, 1]].tolist()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda m, _: m.merge([0, 3]), "3 was merged or set aside"),
        (lambda m, _: m.merge([0, 0]), "two clusters or more"),
        (lambda m, _: m.merge([0, 17]), "17 does not exist"),
        (lambda m, _: m.rename({0: "Fine", "1": "No"}), "named by its number"),
        (lambda m, _: m.rename({0: " "}), "must be text"),
        (lambda m, _: m.set_aside([0, 1, 2, 4, 5]), "all the rows"),
        (lambda m, _: m.coarsen(6), "only 5 clusters"),
        (lambda m, c: m.split(0, c.select_rows(slice(100))), "X has 100 rows"),
        (lambda m, c: m.split(0, c.select_rows(slice(None, None, -1))), "'r359' where"),
        (lambda m, _: m.split(0, A[::-1]), "not its rows"),
        (lambda m, c: m.to_excel("x.xlsx", c.select_rows(slice(None, None, -1))), "'r359' where"),
        (lambda m, c: m.split(0, c, 100), "too few"),
        (lambda m, c: m.move({"r1": 0, "r999": 1}, c), "r999"),
        (lambda m, c: m.move({7: 1}, c), "'7'"),
        (lambda m, c: m.move({"r1": 3}, c), "3 was merged"),
        (lambda m, c: m.move(["r1"], c), "names of rows and their clusters"),
        (lambda m, c: m.move(pd.Series([0, 1], ["r1", "r1"]), c), "several clusters"),
        (lambda m, c: m.move(dict.fromkeys(FRAME.index, -1), c), "all the rows"),
        (lambda m, c: m.dissolve([0, 1, 2, 4, 5], c), "another that is left"),
        (lambda m, _: m.trends("month", level=7), "no level 7"),
        (lambda m, _: m.breakdown("floor"), "only .'day', 'desk'"),
        (lambda m, _: m.trends("fortnight"), "period must be"),
        (lambda m, _: m.movers("year"), "shorter period"),
    ],
)
def test_a_refused_edit_changes_nothing(edit, message, model, corpus):
    before = model.merge([2, 3]).cluster_table()
    with pytest.raises(InputError, match=message):
        edit(model, corpus)
    pd.testing.assert_frame_equal(model.cluster_table(), before)


def test_a_store_does_not_lose_changes_unasked(model, corpus, tmp_path):
    stored = Coclustering(6, store=tmp_path / "model", random_state=0).fit(corpus)
    stored.rename({0: "Theirs"}).save(tmp_path / "model")
    with pytest.raises(StoreError, match="changes that this one lacks"):
        model.rename({0: "Ours"}).save(tmp_path / "model")
    with pytest.raises(StoreError, match="changed since this fit"):
        stored.fit(corpus)
    model.save(tmp_path / "model", overwrite=True)
    assert dcosim.load(tmp_path / "model").cluster_table()["title"][0] == "Ours"


def test_trends_and_breakdowns_equal_a_crosstab(model):
    rows = model.set_aside([1]).row_table().query("cluster >= 0")
    months = rows["day"].dt.to_period("M").dt.start_time
    for table, groups in (model.trends("month"), months), (model.breakdown("desk"), rows["desk"]):
        expected = pd.crosstab(groups, rows["cluster"])
        found = table.dropna().pivot(index=table.columns[0], columns="cluster", values="rows")
        np.testing.assert_array_equal(found.fillna(0), expected)
        np.testing.assert_allclose(table.groupby(table.columns[0], dropna=False)["share"].sum(), 1)
    assert model.breakdown("desk")["rows"].sum() == len(rows)


def test_movers_name_the_late_and_the_early_cluster(model):
    movers = model.movers("month")
    assert movers["cluster"].iloc[0] == model.labels_[TRUTH == 5][0]
    assert movers["after"][movers["cluster"] == model.labels_[0]].item() == 0
    assert movers["z"].iloc[0] > 3 > -3 > movers["z"].iloc[-1]


def test_a_block_model_has_titles_and_trends_too(corpus):
    model = dcosim.SPLBM(6, n_init=1, random_state=0).fit(corpus).rename({2: "Two"})
    assert (model.row_table().query("cluster == 2")["title"] == "Two").all()
    assert model.trends("year")["rows"].sum() == 359


def test_annotate_matches_cells_and_genes_by_name(model, tmp_path):
    cells = anndata.AnnData(FRAME.iloc[::-1, :50].rename(index={"r0": "other"}))
    model.rename({int(model.labels_[1]): "B cells"}).annotate(cells)
    assert cells.obs["dcosim"][:-1].astype(int).tolist() == model.labels_[:0:-1].tolist()
    assert pd.isna(cells.obs.loc["other", "dcosim"])
    assert cells.obs.loc["r1", "dcosim_title"] == "B cells"
    assert cells.var["dcosim"].astype(int).tolist() == model.column_labels_[:50].tolist()


def test_text_stays_text_in_a_workbook(tmp_path):
    hostile = ["=1+1", "{=A1}", "#N/A", "@x", "007", "a\x01b"]
    frame = pd.DataFrame({"text": ["=red apple", "red plum", "=fast car"] * 2, "note": hostile})
    frame = frame.assign(id=np.arange(6, dtype=np.uint64) + np.uint64(2**63))
    corpus = dcosim.ingest(frame, text="text", id="id", keep=["note"])
    model = Coclustering(2, random_state=0).fit(corpus).rename({0: "=HYPERLINK(0)"})
    model.to_excel(tmp_path / "out.xlsx", corpus)
    book = openpyxl.load_workbook(tmp_path / "out.xlsx")
    assert {cell.data_type for sheet in book for line in sheet for cell in line} == {"s", "n"}
    rows = pd.read_excel(tmp_path / "out.xlsx", "Rows", dtype=object, engine="openpyxl")
    assert [cell.value for cell in book["Rows"]["F"][1:]] == [*hostile[:-1], "a\ufffdb"]
    assert rows["name"].tolist() == list(map(str, frame["id"]))
    assert rows["text"].tolist() == frame["text"].tolist()
    with pytest.raises(StoreError, match="exists"):
        model.to_excel(tmp_path / "out.xlsx")


@pytest.mark.parametrize("kind", [Coclustering, dcosim.SPLBM, dcosim.XSimCoclustering])
@pytest.mark.parametrize("count", [1, 3])
def test_top_columns_are_used_by_their_cluster(kind, count):
    counts = blocks(0, 60, 12, 3, outside=0)[0]
    model = kind(count, random_state=0).fit(counts)
    top = model.top_columns(10)
    assert top["cluster"].nunique() == count
    assert all(counts[model.labels_ == line.cluster, line.name].any() for line in top.itertuples())
