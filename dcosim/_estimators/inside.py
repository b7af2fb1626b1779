"""What the command and the report may know of an estimator, besides its public names."""

import logging
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from .._corpus.columns import Columns
from .._ingest.dataset import Dataset
from .._types import Array
from .base import Estimator, NewRows
from .clusterer import clusters_of
from .xsim import UsesXSim, XSim

_XSIM_SETTINGS = ("n_iter", "norm", "power", "prune", "decay", "quantile", "group_size")
#: A row's mixture is written as so many parts, of which none is smaller than this.
_PARTS, _LEAST_SHARE = 3, 0.01

log = logging.getLogger("dcosim")


def check_settings(model: Estimator) -> None:
    """Refuse settings that no data could make right, before any is read."""
    model._check()


def xsim_with(estimator: type[UsesXSim], changes: dict[str, Any]) -> XSim | None:
    """Return the `xsim` parameter that makes these changes to an estimator's own settings."""
    return XSim(**(estimator._DEFAULTS | changes)) if changes else None


def settings_of(model: Estimator) -> dict[str, Any]:
    """Return the settings of a fit, as JSON, with those of its χ-Sim spelt out."""
    settings = dict(model._record.parameters)
    if isinstance(model, UsesXSim):
        settings.pop("xsim", None)
        settings |= {f"xsim.{name}": getattr(model._holder, name) for name in _XSIM_SETTINGS}
    return settings


def columns_of(model: Estimator) -> Columns:
    """Return how the fitted rows were read."""
    return model._columns


def rows_of(model: Estimator) -> tuple[int, Any]:
    """Return the number of fitted rows, and their names, unread; None if they had none."""
    return model._n_rows, model._row_names


def has_snippets(model: XSim) -> bool:
    return model._snippets is not None


def all_neighbors(model: XSim, side: str, n: int, least: float | None) -> Iterator[pd.DataFrame]:
    """Yield the table of `write_neighbors`, in parts."""
    return model._all_neighbors(side, n, least)


def largest_shares(model: Any, data: Dataset, level: int) -> dict[str, Array]:
    """Return the columns of `--mixtures`: each row's largest few parts, and their shares."""
    clusters, columns = clusters_of(model).at(level), {}
    places, shares = clusters.blender().largest(model._rows(data), _PARTS)
    for rank, (own, share) in enumerate(zip(places.T, shares.T.astype(float), strict=True), 1):
        is_shown = share >= _LEAST_SHARE
        columns[f"part_{rank}"] = np.where(is_shown, clusters.order[own], -1)
        columns[f"share_{rank}"] = share.round(4) * is_shown
    return columns


def predictions(
    model: Any, X: Dataset | NewRows, reject: bool = False
) -> tuple[Dataset, dict[str, Array]]:
    """Read rows once, and return them with all that the model says of each, by column."""
    if reject:
        data = model._align_widely(X, "--reject")
        labels, confidence, novelty = model._label_misfits_apart(data)
        log.info("Rows that fit no cluster, given -1: %d of %d", (labels < 0).sum(), len(labels))
        return data, {"cluster": labels, "confidence": confidence, "novelty": novelty}
    data = model._align(X)
    if hasattr(model, "classes_"):
        classes, scores = model._best(data)
        if blank := int((scores == 0).sum()):
            log.warning("Rows with no known column, given the largest class and score 0: %d", blank)
        return data, {"class": classes, "score": scores}
    labels, confidence = model._label(data)
    if blank := int((labels < 0).sum()):
        aside = " or like those set aside" * bool(clusters_of(model).history)
        log.warning("Rows with no known column%s, given cluster -1: %d", aside, blank)
    return data, {"cluster": labels, "confidence": confidence}
