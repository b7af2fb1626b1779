"""How many clusters "auto" finds, what copies and strangers do to that, and the levels above."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import normalized_mutual_info_score as nmi

import dcosim
from dcosim import Coclustering
from dcosim._mixture import survey
from dcosim.datasets import make_corpus
from dcosim.errors import InputError
from dcosim.metrics import accuracy

REPLY = "Thanks for writing. Nobody reads this mailbox before next week, so please be patient."


def fit(X, n_clusters="auto", **settings):
    return Coclustering(n_clusters, random_state=0, **settings).fit(X)


def noise(lengths):
    shares = 1 / np.arange(1, 2_001)
    words = np.random.default_rng(0).choice(2_000, sum(lengths), p=shares / shares.sum())
    return [" ".join(f"n{w}x" for w in row) for row in np.split(words, np.cumsum(lengths)[:-1])]


def subjects(numbers, each=50, seed=0):
    """Subjects 0 to 2, 3 to 5 and so on are families, which share a third of their words."""
    random, truth = np.random.default_rng(seed), np.repeat(numbers, each)
    own = [[f"s{k}w{j}" for j in random.integers(12, size=6)] for k in truth]
    shared = [[f"f{k // 3}w{j}" for j in random.integers(8, size=3)] for k in truth]
    return [" ".join(a + b) for a, b in zip(own, shared, strict=True)], truth


@pytest.mark.parametrize(
    "texts",
    [
        noise([7] * 300),
        noise([90] * 400),
        noise(np.random.default_rng(0).lognormal(3.4, 0.8, 2_500).astype(int) + 2),
        noise([20] * 300) * 4,
    ],
    ids=["short", "long", "uneven", "copied"],
)
def test_noise_is_one_cluster_and_the_user_is_told(texts, caplog):
    model = fit(texts)
    assert model.levels_ == [1]
    assert "no clusters beyond chance" in caplog.text
    assert model.cluster_table()["parent"].tolist() == [-1]


def test_gaussian_vectors_are_one_cluster():
    vectors = np.random.default_rng(0).standard_normal((800, 60))
    assert fit(dcosim.ingest(vectors=vectors)).n_clusters_ == 1


@pytest.mark.parametrize("share", [0.03, 0.5])
def test_copies_of_a_reply_get_a_cluster_and_leave_the_others_alone(data, share):
    frame = pd.read_csv(data / "short/stackoverflow.csv.gz").sample(2_500, random_state=0)
    texts, n_copies = frame["text"].tolist(), int(len(frame) * share / (1 - share))
    alone, beside = fit(texts).labels_, fit(texts + [REPLY] * n_copies).labels_
    assert nmi(frame["label"], beside[: len(texts)]) > nmi(frame["label"], alone) - 0.03
    assert np.mean(beside[: len(texts)] == beside[-1]) < 0.01


@pytest.mark.parametrize("n_clusters", [9, "auto"])
@pytest.mark.parametrize("width", [2, 1_536])
def test_vectors_alone_with_a_group_at_their_centre(width, n_clusters):
    random, truth = np.random.default_rng(0), np.arange(540) % 9
    centres = (
        9 * np.column_stack(divmod(np.arange(9), 3))
        if width == 2
        else random.normal(size=(9, width))
    )
    vectors = centres[truth] + random.normal(size=(540, width))
    model = fit(dcosim.ingest(vectors=vectors), n_clusters)
    assert accuracy(truth, model.labels_) > 0.99
    assert np.array_equal(model.predict(vectors), model.labels_)
    assert model.transform(vectors).shape == (540, len(model.get_feature_names_out()))
    assert model.partial_fit(vectors[:90] + 0.01).n_clusters_ == 9


def test_rows_outside_the_sample_teach(monkeypatch):
    planted = make_corpus(12_000, 3_000, 12, mean_length=15, random_state=0)
    monkeypatch.setattr(survey, "SAMPLE_ROWS", 500)
    monkeypatch.setattr(survey, "_FEWEST_ROWS", 500)
    few = fit(planted.select_rows(slice(500)), 12).predict(planted)
    assert nmi(planted.labels, fit(planted, 12).labels_) > nmi(planted.labels, few) + 0.2


def test_strangers_in_an_update_join_no_cluster_until_there_are_enough():
    texts, strangers = subjects([0, 3, 6])[0], subjects([9], 15)[0]
    model = fit(texts, 3).partial_fit(strangers[:5])
    assert model.labels_[len(texts) :].tolist() == [-1] * 5
    assert model.predict(strangers[:1]).tolist() == [-1]
    assert fit(texts, 3).partial_fit(strangers).labels_[len(texts) :].tolist() == [3] * 15


def test_two_hints_in_one_subject_leave_the_others_apart():
    texts, truth = subjects([0, 3, 6])
    model = fit(texts, hints={"One": ["s0w1"], "Other": ["s0w2", "s0w3"]})
    assert pd.crosstab(model.labels_, truth).astype(bool).sum(axis=1).max() == 1
    assert {"One", "Other"} < set(model.cluster_table()["title"])


@pytest.fixture
def families():
    texts, truth = subjects(range(12))
    model = fit(texts)
    return model, texts, truth, model.levels_.index(4)


def test_a_level_is_the_families_of_the_subjects(families):
    model, texts, truth, level = families
    assert model.levels_[0] == 12
    assert model.levels_ == sorted(set(model.levels_), reverse=True)
    groups = model.row_table(level)["cluster"]
    assert accuracy(truth // 3, groups) == 1
    assert np.array_equal(model.predict(texts, level=level), groups)
    assert model.top_columns(1, level)["name"].str.startswith("f").all()
    assert set(model.column_table(level)["cluster"]) == set(range(4))
    for below in range(len(model.levels_) - 1):
        sizes = model.cluster_table(below).groupby("parent")["size"].sum()
        assert (
            sizes.to_dict() == model.cluster_table(below + 1).set_index("cluster")["size"].to_dict()
        )
    with pytest.raises(InputError, match="no level 7"):
        model.cluster_table(7)


def test_levels_outlast_edits_updates_and_a_save(families, tmp_path):
    model, texts, truth, level = families
    of_subject = [int(model.labels_[truth == k][0]) for k in range(12)]
    group = int(model.row_table(level)["cluster"][0])
    model.rename({group: "First family"}, level).split(of_subject[1], texts)
    # A whole subject outweighs the half of another, whichever has the lower number.
    model.merge([of_subject[1], of_subject[11]])
    cousins = [text.replace("s0w", "s99w") for text in subjects([0], 40, seed=1)[0]]
    model.partial_fit(cousins).save(tmp_path / "model")
    loaded = dcosim.load(tmp_path / "model")
    groups = loaded.row_table(level)["cluster"].to_numpy()
    assert loaded.levels_[0] == 13
    assert set(groups[len(texts) :]) == set(groups[:50]) == {group}
    assert set(groups[550:600]) == set(groups[500:550])
    assert loaded.cluster_table(level).set_index("cluster")["title"][group] == "First family"


def test_edits_drop_idle_levels_and_the_titles_of_groups_that_lose_a_part(families):
    model, _, truth, level = families
    gone = int(model.labels_[truth == 0][0])
    group = int(model.row_table(level)["cluster"][0])
    assert set(model.set_aside([gone])._clusters.at(level).settled) == set(range(4)) - {group}
    assert model.coarsen(3).levels_ in ([3], [3, 2])
    assert model.coarsen(1).levels_ == [1]


@pytest.mark.parametrize("width", [4, 40])
@pytest.mark.parametrize(("n_rows", "n_clusters"), [(20, "auto"), (20, 2), (1, 1)])
def test_equal_vectors_are_one_cluster(width, n_rows, n_clusters):
    model = fit(dcosim.ingest(vectors=np.ones((n_rows, width))), n_clusters)
    assert model.labels_.tolist() == [0] * n_rows
    assert model.cluster_table()["share"][0] == 1


def test_the_origin_of_a_map_is_a_place():
    truth = np.arange(90) % 3
    places = np.array([[0, 0], [9, 0], [0, 9]])[truth] + np.random.default_rng(0).normal(
        size=(90, 2)
    )
    places[truth == 0] = 0
    assert accuracy(truth, fit(dcosim.ingest(vectors=places), 3).labels_) == 1


@pytest.mark.parametrize("width", [2, 32])
def test_an_update_of_vectors_opens_a_cluster_for_a_new_group_alone(width):
    random = np.random.default_rng(0)
    centres = (
        12 * np.column_stack(divmod(np.arange(7), 3))
        if width == 2
        else random.normal(size=(7, width))
    )

    def draw(count, n_groups):
        return centres[np.arange(count) % n_groups] + random.normal(size=(count, width))

    model = fit(dcosim.ingest(vectors=draw(900, 6)), 6)
    assert model.partial_fit(draw(300, 6)).n_clusters_ == 6
    assert model.partial_fit(draw(300, 7)).n_clusters_ == 7
