"""`partial_fit`, novelty and hints."""

import copy
import pickle

import anndata
import numpy as np
import pandas as pd
import pytest
from samples import blocks
from sklearn.metrics import roc_auc_score

import dcosim
from dcosim import Coclustering
from dcosim._mixture.novelty import closeness_left_out
from dcosim._mixture.sums import Sums
from dcosim.datasets import make_corpus
from dcosim.errors import InputError
from dcosim.metrics import accuracy

SUBJECTS = [
    "flight gate luggage delay seat boarding pilot runway",
    "soup oven recipe garlic flour simmer butter pepper",
    "goal referee league striker penalty match keeper corner",
    "wallet bitcoin ledger token mining exchange coins chain",
]


def notes(sizes, seed):
    random, truth = np.random.default_rng(seed), np.arange(len(sizes)).repeat(sizes)
    columns = {
        "id": [f"{seed}-{row}" for row in range(len(truth))],
        "text": [" ".join(random.choice(SUBJECTS[k].split(), 5)) for k in truth],
        "day": pd.Timestamp(2024, 1 + seed, 1),
        "stars": truth,
    }
    return pd.DataFrame(columns)


def corpus_of(frame, **options):
    return dcosim.ingest(frame, text="text", id="id", time="day", keep=["stars"], **options)


FIRST, SECOND = notes([60, 50, 40], 0), notes([20, 20, 20, 25], 1)


@pytest.fixture(scope="module")
def fitted():
    return Coclustering(3, random_state=0).fit(corpus_of(FIRST))


@pytest.fixture
def model(fitted):
    return copy.deepcopy(fitted)


def test_an_update_keeps_what_was_and_opens_a_cluster_for_new_terms(model, tmp_path):
    before = model.rename({1: "Food"}).cluster_table()
    model.partial_fit(SECOND).save(tmp_path / "model")
    both = pd.concat([FIRST, SECOND], ignore_index=True)
    for each in model, dcosim.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        rows = each.row_table()
        assert rows["cluster"].tolist() == rows["stars"].tolist() == both["stars"].tolist()
        assert rows["name"].tolist() == both["id"].tolist()
        assert each.cluster_table()["title"][:3].tolist() == before["title"].tolist()
        assert each.predict(["bitcoin mining", "garlic soup"]).tolist() == [3, 1]
        assert each.predict(both).tolist() == both["stars"].tolist()
        assert set(each.top_columns(8).query("cluster == 3")["name"]) == set(SUBJECTS[3].split())
        assert each.column_table().set_index("name")["cluster"]["bitcoin"] == 3
        assert each.trends("month").groupby("period")["rows"].sum().tolist() == [150, 85]
        assert each.transform(SECOND).shape == (85, 12)
    changes = model.last_update_[["cluster", "before", "added", "is_new"]]
    assert changes.to_numpy().tolist()[:2] == [[3, 0, 25, True], [0, 60, 20, False]]


def test_a_batch_counts_once_however_it_comes(model, tmp_path):
    SECOND.to_csv(tmp_path / "second.csv", index=False)
    for batch in SECOND, corpus_of(SECOND), tmp_path / "second.csv", SECOND[::-1], FIRST[::-1]:
        assert len(model.partial_fit(batch).labels_) == 235
    assert len(model.partial_fit(SECOND.assign(id=SECOND["id"] + "b")).labels_) == 320
    assert model.n_clusters_ == 4


def test_edits_hold_through_an_update_and_follow_it(model):
    model.merge([0, 2]).set_aside([1]).partial_fit(SECOND)
    assert model.labels_[150:].tolist() == np.array([0, -1, 0, 3])[SECOND["stars"]].tolist()
    with pytest.raises(InputError, match="a list of that corpus and each batch"):
        model.split(0, corpus_of(FIRST))
    rows = model.split(0, [corpus_of(FIRST), SECOND]).partial_fit(notes([9] * 4, 2)).row_table()
    assert rows["cluster"].tolist() == np.array([0, -1, 4, 3])[rows["stars"]].tolist()


def test_batches_may_lack_fields_ids_or_any_known_term(model):
    model.partial_fit(["flight delay", "", "the"]).partial_fit(["zebra"]).partial_fit(["of the"])
    last = model.row_table()[150:]
    assert last["cluster"].tolist() == [0, -1, -1, -1, -1]
    assert last["name"].tolist() == ["150", "151", "152", "153", "154"]
    assert last[["day", "stars"]].isna().all(axis=None)
    assert model.trends("year")["rows"].sum() == 150


def test_a_batch_that_lacks_fields_is_warned_of(model, caplog):
    model.partial_fit(SECOND[["text"]])
    for warning in "no dates", "no ids", "lacks the kept field 'stars'":
        assert warning in caplog.text


def test_a_field_that_changes_its_type_becomes_text(model):
    model.partial_fit(SECOND[:2].assign(stars=None))
    assert model.row_table()["stars"].dtype.kind == "i"
    model.partial_fit(SECOND[2:4].assign(stars=["1", "high"]))
    assert model.breakdown("stars")["stars"].dropna().unique().tolist() == ["0", "1", "2", "high"]


def test_batches_may_be_named_by_their_files(model, tmp_path):
    SECOND.to_csv(second := str(tmp_path / "second.csv"), index=False)
    FIRST.to_csv(first := str(tmp_path / "first.csv"), index=False)
    model.partial_fit(second).split(0, [corpus_of(FIRST), second]).split(1, [first, second])
    assert model.n_clusters_ == 6


def test_samples_that_share_barcodes_get_their_own_labels():
    counts = blocks(0, 120, 30, 3)[0]
    first, second = anndata.AnnData(counts[:60]), anndata.AnnData(counts[61:])
    model = Coclustering(3, random_state=0).fit(first).partial_fit(second)
    model.annotate(second)
    assert second.obs["dcosim"].astype(int).tolist() == model.labels_[60:].tolist()
    with pytest.raises(InputError, match="Several fitted rows are named"):
        model.annotate(second[:5].copy())


def test_terms_that_the_fit_shunned_stay_out():
    signed = [frame.assign(text=frame["text"] + " regards") for frame in (FIRST, SECOND)]
    model = Coclustering(3, random_state=0).fit(corpus_of(signed[0], max_df=0.9))
    assert {"regards", "bitcoin"} & set(model.partial_fit(signed[1]).column_names_) == {"bitcoin"}


def test_a_planted_newcomer_gets_one_cluster_and_more_of_the_same_gets_none():
    planted = make_corpus(3_000, 1_500, 6, random_state=0)
    truth, third = np.asarray(planted.labels, int), np.arange(3_000) % 3
    batches = [(third == 0) & (truth < 5), (third == 1) & (truth < 5), third == 2]
    model = Coclustering(5, random_state=0)
    counts = [model.partial_fit(planted.select_rows(rows)).n_clusters_ for rows in batches]
    assert counts == [5, 5, 6]
    assert accuracy(np.concatenate([truth[rows] for rows in batches]), model.labels_) > 0.99


def test_a_matrix_brings_its_named_and_its_unused_columns(tmp_path):
    counts, truth, kinds = blocks(0, 240, 80, 4, outside=0)
    table = pd.DataFrame(counts, columns=[f"g{j}" for j in range(80)])
    first = table.loc[truth < 3, (kinds < 3) | (np.arange(80) < 40)]
    model = Coclustering(3, random_state=0).fit(first).partial_fit(table.iloc[:, ::-1])
    assert accuracy(truth, model.labels_[180:]) == 1
    assert accuracy(kinds, model.column_table().set_index("name")["cluster"][table.columns]) == 1
    assert len(model.partial_fit(table).labels_) == 420
    np.testing.assert_array_equal(model.predict(table), model.labels_[180:])


def test_leaving_a_row_out_equals_summing_without_it():
    rows = dcosim.ingest(blocks(0, 12, 9, 2)[0] + 1).to_scipy()
    dense, own, known = rows.toarray(), np.arange(12) % 2, np.linspace(0.5, 1, 12)
    sums = np.array([dense[own == k].sum(axis=0) for k in range(2)])
    expected = []
    for row, cluster, share in zip(dense, own, known, strict=True):
        others = np.hsplit(sums - np.outer(np.arange(2) == cluster, row), [6])
        terms, vectors = (
            view @ part / np.linalg.norm(view, axis=1)
            for view, part in zip(others, np.split(row, [6]), strict=True)
        )
        expected.append(max(share**2 * terms + vectors))
    rows = rows.astype(np.float32)
    found = closeness_left_out(rows, known, Sums.of(rows, 6, own), own)
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_novelty_counts_the_terms_that_the_model_lacks(model):
    texts = ["flight gate luggage delay seat", "flight gate in tuscan opera season", "", "zebra"]
    novelty = model.novelty(texts)
    assert novelty[0] < 0.5 < 0.96 < novelty[1] <= novelty[2] == novelty[3] == 1
    assert model.predict(texts).tolist() == [0, 0, -1, -1]
    assert model.predict(texts, reject=True).tolist() == [0, -1, -1, -1]
    assert model.set_aside([0]).novelty(texts[:1]) == 1


def test_questions_to_a_bank_are_told_from_questions_on_code(data):
    train, like, unlike = (
        pd.read_csv(data / f"short/{name}.csv.gz")["text"].tolist()[::step]
        for name, step in (("banking77-train", 3), ("banking77-test", 3), ("stackoverflow", 20))
    )
    model = Coclustering(30, random_state=0).fit(train)
    assert roc_auc_score([0] * len(like) + [1] * len(unlike), model.novelty(like + unlike)) > 0.95
    assert np.mean(model.predict(like, reject=True) < 0) <= 0.1
    assert np.mean(model.predict(unlike, reject=True) < 0) >= 0.9


@pytest.mark.parametrize("n_clusters", [2, 3, "auto"])
def test_each_hint_gets_a_cluster_with_its_title(n_clusters, tmp_path):
    frame = notes([80, 70, 60, 12], 0)
    hints = {"Coins": ["bitcoin", "ledger"], "Food": "a recipe for garlic soup"}
    Coclustering(n_clusters, hints=hints, random_state=0).fit(frame.text).save(tmp_path / "model")
    model = dcosim.load(tmp_path / "model")
    titles = model.row_table()["title"]
    assert set(titles[frame["stars"] == 3]) == {"Coins"}
    assert set(titles[frame["stars"] == 1]) == {"Food"}
    assert n_clusters in ("auto", model.n_clusters_)


def test_hints_name_the_columns_of_a_matrix():
    counts, truth, _ = blocks(0, 90, 30, 3)
    table = pd.DataFrame(counts, columns=[f"CD{j}" for j in range(30)])
    model = Coclustering(3, hints={"T cells": ["CD1", "CD4"]}, random_state=0).fit(table)
    np.testing.assert_array_equal(model.row_table()["title"] == "T cells", truth == 1)


@pytest.mark.parametrize(
    ("hints", "message"),
    [
        (["soup"], "by title"),
        ({"Food": []}, "needs a title and a list"),
        ({"Zoo": ["zebra"]}, "No row uses any term of the hint 'Zoo'"),
        (dict.fromkeys("abcd", "soup"), "Each of the 4 hints"),
    ],
)
def test_unusable_hints_are_refused(hints, message):
    with pytest.raises(InputError, match=message):
        Coclustering(3, hints=hints).fit(FIRST["text"])
