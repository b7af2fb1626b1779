"""Choosing the number of clusters, by merging many clusters of a sample down to one."""

from functools import partial

import numpy as np
import pandas as pd

from .._runtime.run import Run
from .._runtime.stage import run_stage
from .._types import Array
from .halves import Halves
from .judge import entropy
from .merging import merged, quick_labels
from .sums import Sums
from .survey import Survey, smoothed

#: The first round looks at up to this many clusters, and each later one at so many times more.
FIRST_MOST, GROWTH = 256, 4
_ROWS_PER_CLUSTER = 5
#: The ratio of each number that is tried to the next. Those beside the answer are filled in.
_LADDER = 1.25
#: By chance, halves tell each other under this times √(clusters / rows). Beyond that, they
#: must agree on this share of the entropy. Noise of uneven rows reaches .01, and titles have .08.
_CHANCE, _LEAST_SHARE = 1.5, 0.03
#: The elbow is where a split's evidence for each nat of entropy falls this far below the best.
#: From 0.15 to 0.3, the eight corpora's scores move by .03.
_SLACK = 0.25
#: The answer may be twice as fine as the elbow, by entropy: users can go up a level, but not down.
_FINER = np.log(2)
#: There are at most so many clusters for the root of the rows. Vectors bear ever finer ones: 500
#: for 8,000 news items.
_PER_ROOT = 1.5
#: Neither limit binds clusters whose halves agree on this share of the entropy, as cells' do.
_APART = 0.75
#: Unless the evidence falls to this share past its peak, the sample's number grows with this
#: power of the rows that it left out. Titles gain .03 by it.
_PEAKED, _GROWTH_POWER = 0.9, 1 / 3


def most_clusters(n_rows: int) -> int:
    return min(max(n_rows // _ROWS_PER_CLUSTER, 2), n_rows)


def counting_dimensions(most: int) -> int:
    return 64 if most <= FIRST_MOST else 256


def _scores(measures: pd.DataFrame, n_rows: int) -> pd.Series:
    """Return the evidence for each number of clusters, up to the most that are worth having."""
    evidence, spread = measures["evidence"], measures["entropy"]
    shares = evidence / np.maximum(spread, 1e-9)
    if shares.max() < _LEAST_SHARE:
        return evidence.loc[:1]
    apart = max(measures.index[shares > _APART], default=1)
    most = max(_PER_ROOT * n_rows**0.5, apart)
    elbow = (evidence - max(shares.max() - _SLACK, 0) * spread).loc[:most].idxmax()
    return evidence[spread <= max(spread[elbow] + _FINER, spread[apart])].loc[:most]


def _is_peaked(evidence: pd.Series, best: int) -> bool:
    """Return whether half as many clusters again have clearly less evidence."""
    return bool((evidence.loc[1.5 * best :].iloc[:1] < _PEAKED * evidence[best]).any())


def _walk(survey: Survey, most: int, n_rows: int, key: int) -> tuple[int, pd.DataFrame]:
    rows, n_terms = survey.rows.read_single(), survey.n_terms
    points, random = smoothed(survey.space.points(), survey.graph(), 2), np.random.default_rng(key)
    halves, found, measures = Halves.of(rows, n_terms, random), {}, {1: (0.0, 0.0)}

    def step(labels: Array, count: int) -> Array:
        """Merge down to so many clusters and measure them. Return the labels after a sweep."""
        labels = merged(points, labels, count)
        choices = halves.choose(sums := Sums.of(rows, n_terms, labels), labels)
        chance = _CHANCE * np.sqrt((len(sums) - 1) / len(labels))
        measures[len(sums)] = choices.information() - chance, entropy(labels)
        found[count] = np.where(choices.whole < 0, labels, choices.whole)
        return found[count]

    def table() -> pd.DataFrame:
        return pd.DataFrame(measures, ["evidence", "entropy"]).T.sort_index()

    labels, count = quick_labels(points, most, random), most
    while count > 1:
        labels, count = step(labels, count), min(count - 1, round(count / _LADDER))
    best = int(_scores(table(), n_rows).idxmax())
    is_peaked = best == 1 or _is_peaked(table()["evidence"], best)
    while is_peaked and best > 1:
        beside = (
            max(k for k in measures if k < best),
            min(k for k in [*measures, most + 1] if k > best),
        )
        if not (new := {(best + k) // 2 for k in beside} - {*measures, *found}):
            break
        for count in sorted(new, reverse=True):
            step(found[min(k for k in found if k > count)], count)
        best = int(_scores(table(), n_rows).idxmax())
    if not is_peaked:  # the sample ran out of rows, not of clusters
        limit = max(best, _PER_ROOT * n_rows**0.5)
        best = round(min(best * max(n_rows / survey.n_rows, 1) ** _GROWTH_POWER, limit))
    return best, _scores(table(), n_rows).rename_axis("n_clusters").reset_index(name="score")


def choose_count(survey: Survey, most: int, n_rows: int, run: Run) -> tuple[int, pd.DataFrame]:
    """Return the number of clusters for so many rows, and the scores of those tried on a sample."""
    task = partial(_walk, survey, most, n_rows, run.key("count"))
    return run_stage("Choosing the number of clusters", [task], survey.memory(most))[0]
