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
#: By chance, halves tell each other under this times √(clusters / rows). Noise reached 1.
_CHANCE = 1.5
#: A split is good value if the share of its entropy that the halves agree on is within this of
#: the best share. From 0.15 to 0.3, the eight corpora's scores move by .03.
_SLACK = 0.25
#: The answer is up to so many times the number of the best value: users can go up, but not down.
_FINER = 2


def most_clusters(n_rows: int) -> int:
    return min(max(n_rows // _ROWS_PER_CLUSTER, 2), n_rows)


def counting_dimensions(most: int) -> int:
    return 64 if most <= FIRST_MOST else 256


def _scores(measures: pd.DataFrame) -> pd.Series:
    """Return the evidence for each number of clusters, up to the most that are worth having."""
    evidence, spread = measures["evidence"], measures["entropy"]
    price = max((evidence / np.maximum(spread, 1e-9)).max() - _SLACK, 0)
    return evidence.loc[: _FINER * (evidence - price * spread).idxmax()]


def _walk(survey: Survey, most: int, key: int) -> pd.DataFrame:
    rows, n_terms, random = (
        survey.rows.read_single(),
        survey.space.n_terms,
        np.random.default_rng(key),
    )
    points = smoothed(survey.space.points(), survey.graph(), 2)
    halves, found, measures = Halves.of(rows, n_terms, random), {}, {1: (0.0, 0.0)}

    def step(labels: Array, count: int) -> Array:
        """Merge down to so many clusters and measure them. Return the labels after a sweep."""
        labels = merged(points, labels, count)
        sums = Sums.of(rows, n_terms, labels)
        choices, chance = (
            halves.choose(sums, labels),
            _CHANCE * np.sqrt((len(sums) - 1) / len(labels)),
        )
        measures[len(sums)] = choices.information() - chance, entropy(labels)
        found[count] = np.where(choices.whole < 0, labels, choices.whole)
        return found[count]

    def scores() -> pd.Series:
        table = pd.DataFrame.from_dict(measures, "index", columns=["evidence", "entropy"])
        return _scores(table.sort_index())

    labels, count = quick_labels(points, most, random), most
    while count > 1:
        labels, count = step(labels, count), min(count - 1, round(count / _LADDER))
    # Where the evidence has a peak, halve the gaps beside it.
    while 1 < (best := scores().idxmax()) < scores().index[-1]:
        above, below = (
            min(k for k in [*measures, most + 1] if k > best),
            max(k for k in measures if k < best),
        )
        if not (new := {(best + above) // 2, (best + below) // 2} - {*measures, *found}):
            break
        for count in sorted(new, reverse=True):
            step(found[min(k for k in found if k > count)], count)
    return scores().rename_axis("n_clusters").reset_index(name="score")


def score_counts(survey: Survey, most: int, run: Run) -> pd.DataFrame:
    """Return a score for some numbers of clusters up to `most`. The highest is the best."""
    task = partial(_walk, survey, most, run.key("count"))
    return run_stage("Choosing the number of clusters", [task], survey.memory(most))[0]


def best_count(scores: pd.DataFrame) -> int:
    return int(scores["n_clusters"][scores["score"].idxmax()])
