"""`dcosim.report`: the rows that it takes, where it writes, and what it says of time."""

import re
import shutil
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import pytest
from reports import cards_of, started_from, words_of
from sklearn.exceptions import NotFittedError

import dcosim
from dcosim._estimators.given_rows import LabelledRows
from dcosim._report.classes import group_tables
from dcosim._report.timeline import Timeline
from dcosim.errors import InputError, StoreError

TEXTS = ["cat dog pet", "cat pet bowl", "dog bowl", "bond fund", "bond loan", "fund loan"]
TABLE = pd.DataFrame({"id": list("abcdef"), "text": TEXTS})


@pytest.fixture(scope="module")
def corpus():
    return dcosim.ingest(TABLE, min_df=1)


@pytest.fixture(scope="module")
def model(corpus):
    return started_from([0, 0, 0, 1, 1, 1], corpus)


@pytest.fixture
def written(tmp_path):
    def written(model, X, **options):
        dcosim.report(model, X, tmp_path / "report.html", **options)
        return words_of((tmp_path / "report.html").read_text(encoding="utf-8"))

    return written


def test_the_fitted_rows_are_known_in_any_form(model, corpus, tmp_path):
    TABLE.to_csv(tmp_path / "t.csv", index=False)
    for X in (corpus, TABLE, tmp_path / "t.csv"):
        assert LabelledRows.of(model, X).are_fitted
    for X in (TEXTS[::-1], TABLE[::-1], corpus.to_scipy()[::-1]):
        given = LabelledRows.of(model, X)
        assert (given.are_fitted, given.labels.tolist()) == (False, [1, 1, 1, 0, 0, 0])


def test_other_rows_give_the_examples_and_the_model_the_sizes(model, written):
    words = written(model, ["A new cat for Ann"], title="Pets", nouns=("ticket", "word"))
    for part in ("2 clusters in Pets", "A new cat for Ann", "from the 1 ticket given", "Top words"):
        assert part in words
    assert words.count("3 tickets (50%)") == 2
    assert words.count("None of the tickets given is in this cluster") == 1
    assert written(model, ["nothing known"]).count("None of the documents given") == 2


def test_after_an_update_any_of_the_batches_will_do(corpus, written):
    batch = dcosim.ingest(["cat kitten", "kitten pet", "loan kitten bond"] * 3, min_df=1)
    model = dcosim.Coclustering(2, random_state=0).fit(corpus).partial_fit(batch)
    old, new = "dog bowl", "cat kitten"
    for X, shown in ((corpus, [old]), (batch, [new]), ([corpus, batch], [old, new])):
        words = written(model, X)
        assert "clusters in 15 documents" in words
        passages = [each.passage for card in cards_of(model, X) for each in card.examples]
        texts = {"".join(piece for piece, _ in passage) for passage in passages}
        assert [text for text in (old, new) if text in texts] == shown
        assert ("given for this report" in words) == (len(shown) == 1)


def test_a_model_that_cannot_predict_finds_its_rows_by_name(corpus):
    ward = dcosim.XSimCoclustering(2).fit(corpus)
    cards = cards_of(ward, corpus.select_rows(["f", "a"]))
    found = {each.name: card.number for card in cards for each in card.examples}
    assert found == {"f": ward.labels_[5], "a": ward.labels_[0]}
    with pytest.raises(InputError, match="cannot label new ones"):
        cards_of(ward, TABLE.assign(id=list("uvwxyz")))


def test_it_writes_to_a_url_and_replaces_only_reports(model, corpus, tmp_path, written):
    url = f"memory://{tmp_path.name}/report.html"
    for title in ("first", "second"):
        dcosim.report(model, corpus, url, title=title)
    with fsspec.open(url, encoding="utf-8", mode="rt") as file:
        assert "2 clusters in second" in words_of(file.read())
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(StoreError, match="is not a report"):
        written(model, corpus)
    assert (tmp_path / "report.html").read_text() == "mine"
    assert "2 clusters in 6 documents" in written(model, corpus, overwrite=True)


def test_errors_say_what_to_do(model, corpus, tmp_path):
    path = tmp_path / "report.html"
    for message, call in {
        "fitted clusterer first": lambda: dcosim.report(corpus, model, path),
        "path must be a path": lambda: dcosim.report(model, path, corpus),
        "nouns must be two": lambda: dcosim.report(model, corpus, path, nouns="ab"),
        "is a folder": lambda: dcosim.report(model, corpus, tmp_path),
    }.items():
        with pytest.raises((InputError, StoreError), match=message):
            call()
    with pytest.raises(NotFittedError):
        dcosim.report(dcosim.SPLBM(), corpus, path)
    assert not path.exists()


@pytest.mark.parametrize("kind", ["Coclustering", "PLBM", "XSimBiclustering"])
def test_models_stored_by_the_first_release(kind, tmp_path, written):
    shutil.unpack_archive(Path(__file__).parents[1] / "stores/format-1.zip", tmp_path)
    model = dcosim.load(tmp_path / kind)
    words = written(model, tmp_path / "Corpus")
    assert "given for this report" not in words
    for size in model.cluster_table()["size"]:
        assert re.search(rf"\b{size} (document|row|gene)", words)


def dated(days, clusters, **fields):
    table = pd.DataFrame({"text": np.array(["cat dog", "bond fund"])[clusters], "day": days})
    corpus = dcosim.ingest(table.assign(**fields), time="day", keep=[*fields], max_df=1.0)
    return started_from(clusters, corpus), corpus


def test_trends_show_gaps_and_movers_and_ignore_a_stray_date(written):
    days = ["1994-01-01", *["2024-01-09"] * 599, *["2024-02-09"] * 200, *["2024-04-09"] * 400]
    days[-2:] = ["2025-06-01"] * 2
    model, corpus = dated(pd.to_datetime(days), np.r_[[0] * 700, [1] * 500])
    timeline = Timeline.of(model._clusters)
    periods = timeline.periods
    assert (periods.period, timeline.names[0], periods.n_outside) == ("month", "2024-01", 3)
    assert periods.rows[0].tolist() == [599, 100, 0, 0]
    assert timeline.shares[1].tolist() == [0, 0.5, 0, 1]
    assert timeline.ranks == {1: 1, 0: -1}
    words = written(model, corpus)
    for part in ("whole month, 2024-04", "Rising 1 bond fund 13% → 100%", "leave out 3 documents"):
        assert part in words


def test_one_moment_is_no_trend_and_groups_keep_their_order(written):
    stars = pd.array([3, 1, 2, None, 1, 1], "Int64")
    model, corpus = dated([pd.Timestamp("2024-01-01")] * 6, np.arange(6) // 3, stars=stars)
    expected = [(1, {1: 2, 0: 1}), (2, {0: 1}), (3, {0: 1}), ("(missing)", {1: 1})]
    assert group_tables(model._clusters) == {"stars": expected}
    words = written(model, corpus)
    assert "By group" in words
    assert "Over time" not in words
