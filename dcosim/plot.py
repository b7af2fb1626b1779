"""The report's figures. Each draws on a Matplotlib axes, a new one by default, and returns it."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

from ._checks import check_count
from ._estimators.clusterer import clusters_of
from ._estimators.given_rows import LabelledRows
from ._report import charts, heat_maps, topic_charts
from ._report.classes import MOST_CLASSES, ClassTable
from ._report.kinship import Kinship
from ._report.page import nouns_of
from ._report.sample import Sample
from ._results.periods import Periods
from .errors import InputError, NotComputedError

__all__ = [
    "biclusters",
    "breakdown",
    "cluster_counts",
    "clusters",
    "comparison",
    "criterion",
    "map",
    "matrix",
    "tree",
    "trends",
]

_CLUSTERERS = "Coclustering, SPLBM, PLBM, XSimCoclustering or XSimBiclustering"


def matrix(model: Any, X: Any, *, ax: Axes | None = None) -> Axes:
    """The matrix X, reordered by cluster. Rows other than the fitted ones are labelled first.

    A bounded sample of rows is binned, so the cost hardly grows with X. For counts, a deeper
    colour is more than the margins would give; for signed data, cells are means.
    """
    _needs(model, "row_labels_", "matrix", _CLUSTERERS)
    sample, ax = _sample(model, X), _axes(ax, 5.5)
    heat_maps.draw_matrix(
        ax, model, sample, nouns_of(model), Kinship.of(clusters_of(model)).colours
    )
    return ax


def biclusters(
    model: Any, X: Any, *, n: int = heat_maps.TOP_BICLUSTERS, ax: Axes | None = None
) -> Axes:
    """A heat map of the `n` top biclusters of an `XSimBiclustering`, with rows standardised."""
    _needs(model, "ranking_", "biclusters", "XSimBiclustering")
    check_count("n", n)
    sample, ax = _sample(model, X), _axes(ax, 5.5)
    heat_maps.draw_biclusters(ax, model, sample, nouns_of(model), n)
    return ax


def clusters(model: Any, *, ax: Axes | None = None) -> Axes:
    """A bar for the size of each cluster, with its title; at most the 30 largest."""
    _needs(model, "row_labels_", "clusters", _CLUSTERERS)
    ax = _axes(ax, _height_of(min(len(clusters_of(model).numbers), charts.MOST_BARS)))
    charts.draw_clusters(ax, model)
    return ax


def comparison(model: Any, labels: Any, *, ax: Axes | None = None) -> Axes:
    """How the rows of each class fall into clusters. Past 40 classes, the smallest are pooled.

    `labels` has a class for each training row, or None where it is unknown.
    """
    _needs(model, "row_labels_", "comparison", _CLUSTERERS)
    if np.shape(labels) != model.row_labels_.shape:
        given = "it is None" if labels is None else f"its shape is {np.shape(labels)}"
        raise InputError(
            f"labels must have a class for each of the {len(model.labels_):,} rows, but {given}."
        )
    found = ClassTable.of(np.asarray(labels), model.row_labels_, clusters_of(model).n_numbers)
    if found is None:
        raise InputError("No row has both a class and a cluster, so there is nothing to compare.")
    ax = _axes(ax, _height_of(min(len(found.names), MOST_CLASSES)))
    charts.draw_comparison(ax, found)
    return ax


def trends(
    model: Any,
    period: str | None = None,
    clusters: Any = None,
    *,
    share: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """A line for each cluster's share of each period, or without `share` for its rows.

    `period` is as in `model.trends`, and by default suits the dates. `clusters` are numbers; by
    default they are the three that rose most and the three that fell most.
    """
    _needs(model, "row_labels_", "trends", _CLUSTERERS)
    if period is None:
        period = found.period if (found := Periods.of(clusters_of(model))) else "month"
    table = model.trends(period)
    if table.empty:
        raise InputError("No row has both a date and a cluster, so there is nothing to draw.")
    if clusters is not None:
        chosen = clusters_of(model).checked(clusters)
    elif table["period"].nunique() > 1:
        ranked = model.movers(period)["cluster"].tolist()
        chosen = ranked[:3] + ranked[3:][-3:]
    else:
        chosen = table["cluster"].head(6).tolist()
    ax = _axes(ax, 4.5)
    topic_charts.draw_trends(ax, table, period, chosen, "share" if share else "rows")
    return ax


def breakdown(model: Any, field: str, *, ax: Axes | None = None) -> Axes:
    """Each cluster's share of the rows with each value of a kept field, as a heat map.

    It shows the 30 largest clusters and the 20 commonest values.
    """
    _needs(model, "row_labels_", "breakdown", _CLUSTERERS)
    table, shown = model.breakdown(field), model.cluster_table().head(charts.MOST_BARS)
    ax = _axes(ax, 0.8 + _height_of(len(shown)))
    topic_charts.draw_breakdown(ax, table, shown)
    return ax


def tree(model: Any, *, ax: Axes | None = None) -> Axes:
    """The tree `linkage_` along which `coarsen` merges, with the titles of up to 200 clusters."""
    _needs(model, "row_labels_", "tree", _CLUSTERERS)
    kinship = Kinship.of(clusters_of(model))
    ax = _axes(ax, _height_of(min(len(kinship.table), topic_charts.MOST_NAMED_LEAVES)))
    topic_charts.draw_tree(ax, kinship)
    return ax


def map(model: Any, *, ax: Axes | None = None) -> Axes:
    """A disc for each cluster, whose area is its size. Like clusters lie close together."""
    _needs(model, "row_labels_", "map", _CLUSTERERS)
    ax = _axes(ax, 5.8)
    topic_charts.draw_map(ax, Kinship.of(clusters_of(model)))
    return ax


def criterion(model: Any, *, ax: Axes | None = None) -> Axes:
    """The best start's criterion at each iteration."""
    _needs(model, "criterion_history_", "criterion", "Coclustering, SPLBM or PLBM")
    ax = _axes(ax, 3.5)
    charts.draw_criterion(ax, model.criterion_history_)
    return ax


def cluster_counts(model: Any, *, ax: Axes | None = None) -> Axes:
    """The score of each number of clusters that `n_clusters="auto"` tried, and its choice."""
    _needs(model, "cluster_count_scores_", "cluster_counts", "Coclustering(n_clusters='auto')")
    ax = _axes(ax, 3.5)
    charts.draw_cluster_counts(ax, model)
    return ax


def _needs(model: Any, attribute: str, figure: str, owners: str) -> None:
    if not hasattr(model, "fit"):
        raise InputError(f"plot.{figure} takes a fitted model first, not {type(model).__name__}.")
    check_is_fitted(model)
    if getattr(model, attribute, None) is None:
        raise NotComputedError(
            f"plot.{figure} draws {attribute}, which this {type(model).__name__} does not have. "
            f"Fit {owners}."
        )


def _sample(model: Any, X: Any) -> Sample:
    sample = Sample.of(model, LabelledRows.of(model, X))
    if not sample.sizes.any():
        raise InputError("No row of X falls in a cluster. Give the data that it was fitted on.")
    return sample


def _height_of(n_lines: int) -> float:
    return 1.5 + 0.2 * n_lines


def _axes(ax: Axes | None, height: float) -> Axes:
    if ax is not None:
        return ax
    # Only here, since pyplot picks a backend and keeps every figure that it makes.
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=(6.4, height), layout="constrained")[1]
