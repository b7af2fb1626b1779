"""The report's figures. Each draws on a Matplotlib axes, a new one by default, and returns it."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

from ._checks import check_count
from ._corpus.coerce import as_dataset
from ._ingest.dataset import Dataset
from ._report import charts, heat_maps
from ._report.classes import MOST_CLASSES, ClassTable
from ._report.sample import Sample
from .errors import InputError, NotComputedError

__all__ = ["biclusters", "cluster_counts", "clusters", "comparison", "criterion", "matrix"]

_CLUSTERERS = "Coclustering, SPLBM, PLBM, XSimCoclustering or XSimBiclustering"


def matrix(model: Any, X: Any, *, ax: Axes | None = None) -> Axes:
    """The matrix X that the model was fitted on, reordered by cluster.

    A bounded sample of rows is binned, so the cost hardly grows with X. For counts, a deeper
    colour is more than the margins would give; for signed data, cells are means.
    """
    _needs(model, "row_labels_", "matrix", _CLUSTERERS)
    sample, ax = Sample.of(model, _training_corpus(model, X)), _axes(ax, 5.5)
    heat_maps.draw_matrix(ax, model, sample, ("row", "column"))
    return ax


def biclusters(
    model: Any, X: Any, *, n: int = heat_maps.TOP_BICLUSTERS, ax: Axes | None = None
) -> Axes:
    """A heat map of the `n` top biclusters of an `XSimBiclustering`, with rows standardised."""
    _needs(model, "ranking_", "biclusters", "XSimBiclustering")
    check_count("n", n)
    sample, ax = Sample.of(model, _training_corpus(model, X)), _axes(ax, 5.5)
    heat_maps.draw_biclusters(ax, model, sample, n)
    return ax


def clusters(model: Any, *, ax: Axes | None = None) -> Axes:
    """A bar for the size of each cluster, named by its top columns; at most the 30 largest."""
    _needs(model, "row_labels_", "clusters", _CLUSTERERS)
    ax = _axes(ax, _height_of(min(len(model._column_scores), charts.MOST_BARS)))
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
            f"labels must have a class for each of the {model._n_rows:,} rows, but {given}."
        )
    found = ClassTable.of(np.asarray(labels), model.row_labels_, len(model._column_scores))
    if found is None:
        raise InputError("No row has both a class and a cluster, so there is nothing to compare.")
    ax = _axes(ax, _height_of(min(len(found.names), MOST_CLASSES)))
    charts.draw_comparison(ax, found)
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
    charts.draw_cluster_counts(ax, model.cluster_count_scores_, model.n_clusters_)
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


def _training_corpus(model: Any, X: Any) -> Dataset:
    data, shape = as_dataset(X), (model._n_rows, model.n_features_in_)
    if data.shape != shape:
        raise InputError(
            f"X has shape {data.shape}, but the model was fitted on shape {shape}. "
            "Give the data that it was fitted on."
        )
    return data


def _height_of(n_lines: int) -> float:
    return 1.5 + 0.2 * n_lines


def _axes(ax: Axes | None, height: float) -> Axes:
    if ax is not None:
        return ax
    # Only here, since pyplot picks a backend and keeps every figure that it makes.
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=(6.4, height), layout="constrained")[1]
