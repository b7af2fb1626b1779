"""What the report stresses, with the classes standing in for clusters; and how large it grows."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import dcosim
from dcosim._estimators.clusterer import clusters_of
from dcosim._ingest.fields import KeptField, KeptFields
from dcosim._results import tallies
from dcosim._results.periods import Periods

from .common import folder_named_by, show

RUNS = 100


def _model_of_classes(corpus):
    labels = pd.factorize(corpus.labels)[0]
    return dcosim.SPLBM(labels.max() + 1, init=labels, algorithm="hard", max_iter=1).fit(corpus)


def _rises(clusters, labels, days):
    """The first riser, whether it is stressed and whether any is: now, and by `movers`."""
    dates = (pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")).to_numpy()
    dated = replace(clusters, labels=labels, fields=KeptFields({"day": KeptField(dates)}, "day"))
    now, halves = Periods.of(dated).rising(), tallies.movers(dated, "week", None)
    for table, is_stressed in (now, now["beyond_chance"]), (halves, halves["z"].abs() >= 3):
        yield table["cluster"][0], is_stressed[0], is_stressed.any()


def rising():
    """Among banking77's intents, one goes from 1% to 7% in the last 7 days; then dates shuffled."""
    corpus = dcosim.ingest(folder_named_by("DCOSIM_DATA") / "short" / "banking77-train.csv.gz")
    clusters = clusters_of(_model_of_classes(corpus))
    for n_rows, n_days in (3_080, 84), (3_080, 182), (10_003, 182), (10_003, 185):
        runs = []
        for random in map(np.random.default_rng, range(RUNS)):
            topic, days = random.choice(clusters.numbers), random.integers(n_days, size=n_rows)
            labels = random.choice(clusters.row_labels[clusters.row_labels != topic], n_rows)
            labels[random.random(n_rows) < np.where(days < n_days - 7, 0.01, 0.07)] = topic
            both = (_rises(clusters, labels, each) for each in (days, random.permutation(days)))
            runs.append(
                [
                    (first == topic, first == topic and is_stressed, not shuffled[2])
                    for (first, is_stressed, _), shuffled in zip(*both, strict=True)
                ]
            )
        for method, found in zip(("the report", "movers"), np.sum(runs, axis=0), strict=True):
            figures = dict(zip(("first", "and_stressed", "shuffled_is_quiet"), found, strict=True))
            show(f"{n_rows:,} rows in {n_days} days, {method}, of {RUNS}", **figures)


def report_size():
    """The report of large/titles, with 366 clusters and all their levels."""
    titles = folder_named_by("DCOSIM_DATA") / "large" / "titles.csv.gz"
    corpus = dcosim.ingest(titles, time="time", keep=["category"])
    model = dcosim.Coclustering(366, random_state=0).fit(corpus)
    with tempfile.TemporaryDirectory() as folder:
        dcosim.report(model, corpus, path := Path(folder, "report.html"))
        page = path.read_bytes()
    rows = page.partition(b'data-rows="')[2].partition(b'"')[0]
    show(f"The report of {model.levels_}", MB=len(page) / 1e6, of_which_for_search=len(rows) / 1e6)


CASES = [rising, report_size]
