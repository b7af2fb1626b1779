import numpy as np
import pandas as pd
import pytest
from samples import blocks, labelled
from sklearn.metrics import normalized_mutual_info_score as nmi

import dcosim
from dcosim import Coclustering, XSim
from dcosim._matrix import sample
from dcosim.datasets import make_corpus
from dcosim.metrics import accuracy, coherence

WORDS = {
    "fruit": "apple pear plum cherry orchard ripe juice peel",
    "cars": "engine wheel brake clutch petrol tyre gear road",
    "space": "orbit rocket launch planet comet moon probe star",
}


def little_texts(seed, each=10):
    random = np.random.default_rng(seed)
    labels = np.repeat(list(WORDS), each)
    texts = [" ".join([*random.choice(WORDS[label].split(), 5), "common"]) for label in labels]
    return texts, labels


@pytest.fixture(scope="module")
def planted():
    return make_corpus(3000, 1200, 6, random_state=0)


def test_planted_rows_and_columns_come_back(planted):
    model = Coclustering(6, random_state=0).fit(planted)
    assert accuracy(planted.labels, model.labels_) > 0.99
    owner = {planted.labels[model.labels_ == k][0]: k for k in range(6)}
    assert model.column_labels_[:60].tolist() == [owner[j % 6] for j in range(60)]
    top = model.top_columns(5)
    assert list(top.columns) == ["cluster", "rank", "name", "score"]
    assert (top["name"] % 6).map(owner).tolist() == top["cluster"].tolist()
    assert np.array_equal(model.predict(planted), model.labels_)
    np.testing.assert_allclose(
        model.predict_proba(planted).max(axis=1), model.row_table()["confidence"], 1e-6
    )


def test_rows_outside_the_sample_are_clustered_too(planted, monkeypatch):
    monkeypatch.setattr(sample, "SAMPLE_ENTRIES", 1)
    monkeypatch.setattr(sample, "_FEWEST_ROWS", 400)
    in_class_order = planted.select_rows(np.argsort(planted.labels))
    labels = Coclustering(6, random_state=0).fit_predict(in_class_order)
    assert accuracy(in_class_order.labels, labels) > 0.99


@pytest.mark.parametrize("count", [2, 3, 7, 16])
def test_auto_finds_the_planted_number(count):
    model = Coclustering(random_state=0).fit(make_corpus(1500, 1000, count, random_state=count))
    assert model.n_clusters_ == count
    assert model.cluster_count_scores_.set_index("n_clusters")["score"].idxmax() == count


def test_auto_is_steady_on_thirty_short_texts():
    corpus = dcosim.ingest(little_texts(0)[0])
    assert {Coclustering(random_state=seed).fit(corpus).n_clusters_ for seed in range(15)} == {3}


def test_faint_clusters_in_dense_counts_do_not_collapse():
    A, rows, _ = blocks(0, 600, 300, 6, inside=3, outside=2.2)
    assert accuracy(rows, Coclustering(6, random_state=0).fit_predict(A)) > 0.85


def test_cells_with_little_structure_still_fill_their_clusters(data):
    cells = dcosim.ingest(data / "formats/10x/filtered_feature_bc_matrix")
    assert Coclustering(random_state=0).fit(cells).n_clusters_ < 10
    sizes = np.bincount(Coclustering(8, random_state=0).fit_predict(cells), minlength=8)
    assert 1 < sizes.min() <= sizes.max() < 0.7 * sizes.sum()


def test_thirty_rows_are_enough():
    texts, labels = little_texts(0)
    model = Coclustering(random_state=0).fit(texts)
    assert accuracy(labels, model.labels_) == 1
    assert "common" not in set(model.top_columns(5)["name"])
    found = model.predict(["a ripe plum", "Rocket!", "nothing known"]).tolist()
    assert found == [model.labels_[0], model.labels_[-1], -1]


@pytest.mark.parametrize(
    "A",
    [np.ones((1, 1)), np.ones((2, 5)), np.ones((9, 1)), np.eye(4), np.ones((12, 6))],
    ids=np.shape,
)
@pytest.mark.parametrize("count", ["auto", 1, "all"])
def test_degenerate_matrices_get_labels(A, count):
    model = Coclustering(len(A) if count == "all" else count, random_state=0).fit(A)
    assert 0 <= model.labels_.min() <= model.labels_.max() < model.n_clusters_
    assert np.isfinite(model.transform(A)).all()


def test_empty_rows_and_columns_belong_nowhere():
    A = blocks(1)[0]
    A[[0, 8]], A[:, 5] = 0, 0
    model = Coclustering(3, random_state=0).fit(A)
    assert np.flatnonzero(model.labels_ < 0).tolist() == [0, 8]
    assert np.flatnonzero(model.column_labels_ < 0).tolist() == [5]


def test_transform_keeps_clusters_together(planted):
    points = Coclustering(6, random_state=0).fit_transform(planted)[:300]
    np.testing.assert_allclose(np.linalg.norm(points, axis=1), 1, rtol=1e-5)
    nearest = (points @ points.T - 2 * np.eye(300)).argmax(axis=1)
    assert (planted.labels[nearest] == planted.labels[:300]).mean() > 0.98


def test_other_xsim_settings_are_used():
    A, rows, _ = blocks(2)
    usual, longer = (Coclustering(3, xsim=x, random_state=0).fit(A) for x in (None, XSim(n_iter=4)))
    assert accuracy(rows, longer.labels_) == 1
    assert not np.allclose(usual.transform(A), longer.transform(A))


def test_labels_play_no_part():
    texts, labels = little_texts(1)
    frames = [pd.DataFrame({"text": texts}), pd.DataFrame({"text": texts, "label": labels[::-1]})]
    plain, with_labels = (
        Coclustering(4, random_state=0).fit(dcosim.ingest(f), labels) for f in frames
    )
    assert plain.row_table().equals(with_labels.row_table())


def test_new_columns_are_matched_by_name(caplog):
    frame = pd.DataFrame(blocks(3)[0]).add_prefix("t")
    model = Coclustering(3, random_state=0).fit(frame)
    assert np.array_equal(model.predict(frame.iloc[:, ::-1].assign(extra=9)), model.labels_)
    assert "Dropped 1 of 61 columns" in caplog.text


@pytest.mark.parametrize(
    ("name", "least"), [("cstr", 0.76), ("classic3", 0.93), ("classic4", 0.75), ("webace", 0.64)]
)
def test_real_corpora(data, name, least):
    A, labels = labelled(data / "corpora", name)
    assert nmi(labels, Coclustering(len(set(labels)), random_state=1).fit_predict(A)) >= least


def test_auto_on_classic3(data):
    assert 3 <= Coclustering(random_state=0).fit(data / "corpora/classic3.npz").n_clusters_ <= 6


def test_the_posts_of_the_test_split_are_predicted(data, tmp_path):
    splits = dict(list(pd.read_json(data / "text/20ng.jsonl.gz", lines=True).groupby("split")))
    train = dcosim.ingest(splits["train"])
    Coclustering(20, random_state=0).fit(train).save(tmp_path / "model")
    model = dcosim.load(tmp_path / "model")
    on_training = nmi(train.labels, model.labels_)
    assert on_training >= 0.62
    assert nmi(splits["test"]["label"], model.predict(splits["test"]["text"])) >= 0.62
    rows = model.row_table().assign(label=train.labels)
    right = rows["label"] == rows.groupby("cluster")["label"].transform(lambda own: own.mode()[0])
    bands = rows.assign(right=right).groupby(pd.qcut(rows["confidence"], 4), observed=True)
    np.testing.assert_allclose(bands["right"].mean(), bands["confidence"].mean(), atol=0.15)
    assert coherence(train, model.top_columns(10)) > 0.25
