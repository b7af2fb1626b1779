"""Choosing the number of clusters, by merging many clusters of a sample down to two."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from .._embedding.kmeans import kmeans
from .._runtime import cluster
from .._runtime.run import Run
from .._runtime.stage import run_stage
from .._types import Array
from .judge import cohesion, entropy, explained, gain, neighbour_information, sums_of
from .merging import merged, settled
from .survey import Survey, smoothed

#: The first round looks at up to this many clusters, and each later one at so many times more.
FIRST_MOST, GROWTH = 256, 4
_ROWS_PER_CLUSTER = 5
#: The ratio of each number that is tried to the one before. Those near the best are filled in.
_LADDER = 1.15
_FILLED_IN = 8
#: Only one task can work on the chain, so it skips a number for every so many rows. A chain that
#: skips numbers in a small sample, with few rows to a cluster, chooses too few.
_ROWS_A_SKIP = 20_000
#: The fit is divided by this power of the number of clusters, and by this power of the share of
#: the variance that is left inside them.
_PENALTY, _TIGHTNESS_POWER = 0.6, 3
#: Where the terms tell nothing, the vectors must still decide.
_LEAST_FIT = 1e-3
#: Past this share of the variance, tighter clusters earn no more. Points in few dimensions can
#: be cut ever finer with no sign of an end.
_TIGHTEST = 0.6
#: The share of a split's entropy that neighbours must agree on: for clusters that are apart
#: beyond doubt, and for clusters that can be told apart.
_APART, _DISTINCT = 0.88, 0.55
#: Distinct clusters are taken only if they are at most so many times as many as the best.
_REACH = 3


def most_clusters(n_rows: int) -> int:
    return min(max(n_rows // _ROWS_PER_CLUSTER, 2), n_rows)


def counting_dimensions(most: int) -> int:
    return 64 if most <= FIRST_MOST else 256


def _deciding_scores(measures: pd.DataFrame) -> pd.Series:
    """Return the scores, by number of clusters, of the criterion that decides."""
    information, spread = measures["information"], measures["entropy"]
    agreement = information / np.maximum(spread, 1e-9)
    scores = measures["fit"] * agreement**2 / measures.index**_PENALTY
    apart, distinct = (information - share * spread for share in (_APART, _DISTINCT))
    if apart.idxmax() > scores.idxmax() and apart.max() > 0:
        scores = apart
    # A best near the top of the range shows no end to the splitting, only to the rows.
    reach = min(_REACH * scores.idxmax(), measures.index[-1] / 4)
    return distinct if scores.idxmax() < distinct.idxmax() <= reach else scores


def _coarsened(smooth: Array, labels: Array, count: int) -> Array:
    labels = settled(smooth, merged(smooth, labels, count), 2)
    return np.unique(labels, return_inverse=True)[1].astype(np.int32)


@dataclass(frozen=True)
class _Walk:
    """Clusterings of the sample into falling numbers of clusters, kept beside the survey.

    One task makes a chain of them, each from the one before. Many tasks make those between its
    links, and measure them.
    """

    survey: Survey
    #: The falling numbers of clusters in the chain.
    links: list[int]

    def _numbers(self, name: int | str) -> Array:
        return self.survey.folder.read(f"walk/{name}").view(np.int32)

    def _keep(self, name: int | str, numbers: Array) -> None:
        self.survey.folder.write(f"walk/{name}", numbers.astype(np.int32))

    def _labels(self, count: int) -> Array:
        finer = min(link for link in self.links if link >= count)
        if finer == count:
            return self._numbers(count)
        smooth = self.survey.folder.read("walk/smooth").view(np.float32)
        return _coarsened(smooth.reshape(self.survey.n_rows, -1), self._numbers(finer), count)

    def descend(self, key: int) -> None:
        smooth = smoothed(self.survey.space.points(), self.survey.graph(), 2)
        random, finest = np.random.default_rng(key), round(1.3 * self.links[0])
        labels = kmeans(smooth, finest, random, spherical=True, iterations=8)[0]
        self.survey.folder.write("walk/smooth", smooth)
        self._keep("shuffle", random.permutation(len(labels)))
        for count in self.links:
            self._keep(count, labels := _coarsened(smooth, labels, count))

    def measure(self, counts: list[int]) -> dict[int, dict[str, float]]:
        survey, space, measures = self.survey, self.survey.space, {}
        terms, graph, points = survey.terms(), survey.graph(), space.points()
        raw = survey.rows.read_single()[:, space.n_terms :] if space.vector_width else terms
        shuffle = self._numbers("shuffle")
        for count in counts:
            labels = self._labels(count)
            loose = 1 - min(explained(raw, labels), _TIGHTEST)
            # Both measures rise with the number of clusters by chance alone.
            found, by_chance = (
                np.array([gain(sums_of(terms, each)), cohesion([points], each)])
                for each in (labels, labels[shuffle])
            )
            fit = np.maximum(found - by_chance, _LEAST_FIT).prod()
            measures[count] = {
                "fit": fit**0.5 / loose**_TIGHTNESS_POWER,
                "information": neighbour_information(graph, labels),
                "entropy": entropy(labels),
            }
        return measures


def _measure_counts(survey: Survey, most: int, key: int) -> pd.DataFrame:
    steps = int(np.log(most / 2) / np.log(_LADDER)) + 2
    counts = np.unique(np.geomspace(2, most, steps).round().astype(int))
    stride = -(-survey.n_rows // _ROWS_A_SKIP)
    walk, memory = _Walk(survey, counts[::-stride].tolist()), survey.memory(2 * most)
    run_stage("Choosing the number of clusters", [partial(walk.descend, key)], memory)
    known: dict[int, dict[str, float]] = {}
    while new := sorted(set(counts.tolist()) - set(known), reverse=True):
        n_tasks = min(len(new), cluster.parallel_tasks())
        tasks = [partial(walk.measure, new[first::n_tasks]) for first in range(n_tasks)]
        for found in run_stage(None, tasks, memory):
            known |= found
        measures = pd.DataFrame.from_dict(known, orient="index").sort_index()
        tried, best = measures.index, int(_deciding_scores(measures).argmax())
        low, high = tried[max(best - 1, 0)], tried[min(best + 1, len(tried) - 1)]
        counts = np.linspace(low, high, _FILLED_IN).round().astype(int)
    return measures


def score_counts(survey: Survey, most: int, run: Run) -> pd.DataFrame:
    """Return a score for some numbers of clusters up to `most`. The highest is the best."""
    if most == 1:
        return pd.DataFrame({"n_clusters": [1], "score": [0.0]})
    scores = _deciding_scores(_measure_counts(survey, most, run.key("count")))
    return pd.DataFrame({"n_clusters": scores.index.to_numpy(), "score": scores.to_numpy()})


def best_count(scores: pd.DataFrame) -> int:
    return int(scores["n_clusters"][scores["score"].idxmax()])
