"""What rises now and the averages, against slow oracles and against chance."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from reports import report_of, started_from, words_of

import dcosim
from dcosim._ingest.fields import KeptField, KeptFields
from dcosim._report.timeline import Timeline
from dcosim._results.averages import ranked_averages
from dcosim._results.periods import Periods
from dcosim.errors import InputError

MONDAY = pd.Timestamp("2024-01-01")


@pytest.fixture(scope="module")
def with_rows():
    """Gives 50 clusters other labels, with their days since a Monday or their numbers."""
    corpus = dcosim.ingest(np.eye(50))
    clusters = started_from(np.arange(50), corpus)._clusters

    def with_rows(labels, days=None, numbers=None):
        values = numbers if days is None else (MONDAY + pd.to_timedelta(days, "D")).to_numpy()
        fields = KeptFields({"kept": KeptField(values)}, None if days is None else "kept")
        return replace(clusters, labels=np.asarray(labels), fields=fields)

    return with_rows


def planted(seed, n_days=84, rise=range(77, 84)):
    random = np.random.default_rng(seed)
    days, labels = random.integers(n_days, size=60 * n_days), random.integers(1, 50, 60 * n_days)
    labels[random.random(len(days)) < np.where(np.isin(days, rise), 0.07, 0.01)] = 0
    return labels, days


def test_a_planted_rise_is_first_and_shuffled_dates_stress_nothing(with_rows):
    alarms = 0
    for seed in range(20):
        labels, days = planted(seed)
        first = Periods.of(with_rows(labels, days)).rising().iloc[0]
        assert (first["cluster"], first["beyond_chance"]) == (0, True)
        shuffled = np.random.default_rng(seed).permutation(days)
        alarms += Periods.of(with_rows(labels, shuffled)).rising()["beyond_chance"].any()
    assert alarms <= 1


def test_the_last_whole_week_meets_the_twelve_before_it_in_fishers_test(with_rows):
    labels, days = planted(0, 143, range(133, 140))
    now, before = labels[days // 7 == 19], labels[(days // 7 >= 7) & (days // 7 < 19)]
    table = Periods.of(with_rows(labels, days)).rising()
    assert (len(table), set(table["period"])) == (50, {MONDAY + pd.Timedelta(weeks=19)})
    for line in table.itertuples():
        counts = [np.bincount(own != line.cluster, minlength=2) for own in (now, before)]
        side = "greater" if line.change > 0 else "less"
        assert line.p == pytest.approx(min(2 * scipy.stats.fisher_exact(counts, side).pvalue, 1))
        assert line.before == pytest.approx(np.mean(before == line.cluster))


def test_a_surge_in_an_unfinished_week_is_listed_but_is_no_peak(with_rows):
    labels, days = planted(0, 88, [])
    labels[np.flatnonzero(days >= 84)[:20]] = 0
    timeline = Timeline.of(with_rows(labels, days))
    first = timeline.moving(1, 6)[0]
    assert (first.cluster, first.is_whole, first.beyond_chance) == (0, False, True)
    assert timeline.names[-1] not in timeline.peak(0)


@pytest.mark.parametrize("late", [[84], [90], [84, 97, 104], [9_000]])
def test_a_thin_last_period_changes_nothing(with_rows, late):
    labels, days = planted(0)
    usual = Timeline.of(with_rows(labels, days))
    timeline = Timeline.of(with_rows(np.r_[labels, [7] * len(late)], np.r_[days, late]))
    pd.testing.assert_frame_equal(timeline.changes, usual.changes)
    assert timeline.peak(7) == usual.peak(7)
    assert timeline.shares[7].max() == usual.shares[7].max()


@pytest.mark.parametrize(
    ("days", "period", "ends_whole"),
    [
        (np.linspace(0, 1.999, 2_000), "hour", True),
        (np.linspace(0, 9.3, 2_000), "day", False),
        (np.arange(2_000) % 28, "week", True),
        (np.arange(2_000) % 31, "week", False),
        (np.tile([day for day in range(56) if day % 7 < 5], 20), "week", True),
        (np.tile([0, 31, 60, 91], 100), "month", True),
        (np.arange(366), "month", True),
        (np.arange(20_000) % 1_100, "month", False),
        (np.r_[-19_000, np.arange(300) % 28], "week", True),
    ],
)
def test_the_period_follows_the_dates(with_rows, days, period, ends_whole):
    periods = Periods.of(with_rows(np.arange(len(days)) % 50, days))
    assert (periods.period, periods.ends_whole) == (period, ends_whole)


@pytest.mark.parametrize("kind", ["integers", "lognormal", "rare"])
def test_chance_seldom_stresses_an_average(with_rows, kind):
    alarms = 0
    for random in map(np.random.default_rng, range(20)):
        numbers = {
            "integers": random.integers(1, 6, 2_000),
            "lognormal": random.lognormal(0, 1.5, 2_000),
            "rare": random.random(2_000) < 0.03,
        }
        clusters = with_rows(random.integers(50, size=2_000), numbers=numbers[kind])
        alarms += ranked_averages(clusters)["kept"]["beyond_chance"].any()
    assert alarms <= 1


@pytest.fixture(scope="module")
def scored():
    rows = np.arange(120)
    table = pd.DataFrame(
        {
            "text": np.array(["cat dog", "bond fund", "red blue"])[rows % 3],
            "day": MONDAY + pd.to_timedelta(rows % 28, "D"),
            "=score": np.where(rows % 3 == 2, np.nan, rows % 5 + 9 * (rows % 3)),
            "typed": [" 4", "2.5", "", None] * 30,
            "desk": ["7", "north"] * 60,
            "customer": rows,
        }
    )
    table.loc[0, "=score"] = np.inf
    corpus = dcosim.ingest(table, time="day", keep=list(table.columns[2:]))
    return started_from(rows % 3, corpus), corpus, table


def test_averages_equal_a_recount(scored):
    model, _, table = scored
    found = model.averages("=score")
    assert list(found.columns) == ["cluster", "title", "rows", "mean", "error"]
    assert found[["cluster", "title"]].equals(model.cluster_table()[["cluster", "title"]])
    for line in found[:2].itertuples():
        own = [x for x in table["=score"][model.labels_ == line.cluster] if np.isfinite(x)]
        expected = len(own), np.mean(own), scipy.stats.sem(own)
        assert (line.rows, line.mean, line.error) == pytest.approx(expected)
    assert found["rows"][2] == 0
    assert np.isnan(found["mean"][2])
    assert model.averages("typed")["mean"].tolist() == [3.25] * 3
    for field, message in {"desk": "'north' in row 1", "day": "numbers", "age": "keep="}.items():
        with pytest.raises(InputError, match=message):
            model.averages(field)


def test_the_workbook_and_the_report_have_both(scored, tmp_path):
    model, corpus, _ = scored
    model.to_excel(tmp_path / "book.xlsx")
    sheets = pd.read_excel(tmp_path / "book.xlsx", None, engine="openpyxl")
    assert set(sheets["Rising"]["period"]) == {MONDAY + pd.Timedelta(weeks=3)}
    assert sheets["Trends"]["period"].nunique() == 4
    lines = sheets["Averages"][["field", "cluster", "beyond_chance"]].to_numpy().tolist()
    assert lines == [["=score", 0, True], ["=score", 1, True], ["=score", 2, False]]
    words = words_of(report_of(model, corpus))
    assert "Lowest 0 cat dog 2.05 ± 0.23of 39" in words
    assert "No change is more than chance" in words
