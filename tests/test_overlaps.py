"""A batch that repeats rows, or only their ids."""

import copy

import numpy as np
import pandas as pd
import pytest
from samples import blocks
from test_updates import FIRST, SECOND, corpus_of

import dcosim
from dcosim import Coclustering

TICKETS = pd.concat([FIRST, SECOND[:60]]).sample(frac=1, random_state=0, ignore_index=True)


@pytest.fixture(scope="module")
def fitted():
    return Coclustering(3, random_state=0).fit(corpus_of(TICKETS[:150]))


@pytest.fixture
def model(fitted):
    return copy.deepcopy(fitted)


def test_an_overlapping_export_equals_one_of_only_the_new_rows(fitted, model, caplog):
    model.partial_fit(TICKETS[100:])
    assert "has 50 of the batch's 110 rows already" in caplog.text
    assert model.row_names_.tolist() == TICKETS["id"].tolist()
    assert model.last_update_["added"].sum() == 60
    expected = copy.deepcopy(fitted).partial_fit(TICKETS[150:])
    pd.testing.assert_frame_equal(model.top_columns(), expected.top_columns())
    pd.testing.assert_frame_equal(model.cluster_table(), expected.cluster_table())


def test_the_exports_as_they_came_serve_a_split(model):
    model.partial_fit(TICKETS[100:]).merge([0, 1]).split(0, [TICKETS[:150], TICKETS[100:]])
    assert dcosim.metrics.accuracy(TICKETS["stars"], model.labels_) == 1


def test_a_changed_text_keeps_its_row_and_is_counted(model, caplog):
    later, labels = TICKETS[100:150].copy(), model.labels_
    later.loc[100:102, "text"] = "bitcoin wallet"
    later.loc[103, "text"] += "\r\n"
    assert model.partial_fit(later).labels_.tolist() == labels.tolist()
    assert "The text of 3 changed" in caplog.text


def test_a_second_message_under_an_old_id_is_a_new_row(model):
    later = pd.concat([TICKETS[:9], TICKETS[:1].assign(text="garlic soup")])
    assert model.partial_fit(later).row_names_[150:].tolist() == [TICKETS["id"][0]]


@pytest.mark.parametrize("at_first", [np.nan, None, 1])
def test_a_score_that_arrives_later_is_taken(at_first, tmp_path):
    model = Coclustering(3, random_state=0).fit(corpus_of(TICKETS[:150].assign(stars=at_first)))
    model.partial_fit(TICKETS[100:180].assign(stars=4.5))
    model.partial_fit(TICKETS[140:145].assign(stars=[2, None, None, None, 3])).save(tmp_path / "m")
    expected = np.r_[np.full(100, at_first, float), np.full(80, 4.5)]
    expected[[140, 144]] = 2, 3
    for each in model, dcosim.load(tmp_path / "m"):
        np.testing.assert_array_equal(each.row_table()["stars"], expected)
    assert model.last_update_["added"].sum() == 0


def test_a_repeat_with_nothing_new_leaves_no_trace(model):
    assert model.partial_fit(TICKETS[20:90])._clusters.history == ()


@pytest.mark.parametrize("is_text", [True, False])
def test_ids_that_are_only_reused_add_their_rows(is_text, model, caplog):
    if is_text:
        later = SECOND[:60].assign(id=TICKETS["id"][:60].to_numpy(), text=SECOND["text"] + " gate")
    else:
        first, later = (
            pd.DataFrame(blocks(seed, n, 30, 3)[0]).add_prefix("AC", axis=0)
            for seed, n in ((0, 150), (1, 60))
        )
        model = Coclustering(3, random_state=0).fit(first)
    assert len(model.partial_fit(later).labels_) == 210
    assert "taken to be reused" in caplog.text
    assert len(model.partial_fit(later[::-1]).labels_) == 210


def test_without_ids_copies_are_counted_and_a_batch_is_known_by_its_rows(caplog):
    model = Coclustering(3, random_state=0).fit(FIRST["text"].tolist())
    model.partial_fit([*FIRST["text"][:7], "gate soup goal"])
    assert "7 of the batch's 8 rows copy earlier ones" in caplog.text
    model.partial_fit(["flight gate", "soup oven"]).partial_fit(["flight soup", "gate oven"])
    assert len(model.partial_fit(["gate oven", "flight soup"]).labels_) == 162


def test_the_same_texts_on_other_days_are_another_batch():
    undated = FIRST.drop(columns="id")
    model = Coclustering(3, random_state=0).fit(dcosim.ingest(undated, text="text", time="day"))
    assert len(model.partial_fit(undated).labels_) == 150
    assert len(model.partial_fit(undated.assign(day=pd.Timestamp(2025, 1, 1))).labels_) == 300


def test_rows_that_stay_in_the_store_are_known_too(tmp_path):
    counts = pd.DataFrame(blocks(0, 2_200, 30, 3)[0]).add_prefix("cell", axis=0)
    with dcosim.config(block_size=2):
        Coclustering(3, random_state=0, store=tmp_path / "m").fit(counts[:2_100])
    assert len(dcosim.load(tmp_path / "m").partial_fit(counts[2_000:]).labels_) == 2_200
