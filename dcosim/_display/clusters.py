"""What a fitted model says of its clusters, without reading a row."""

from typing import Any

import numpy as np

from .._types import Array

#: Of like darkness, so that no cluster stands out, and white numbers can be read on each.
COLOURS = (
    "#2563b8", "#c2500f", "#0f7f6c", "#b52d63", "#6a4cc0",
    "#937000", "#0b7a9e", "#bd3434", "#4a7f1e", "#9640a3",
)  # fmt: skip


def colour_of(cluster: int) -> str:
    return COLOURS[cluster % len(COLOURS)]


def is_biclustering(model: Any) -> bool:
    return hasattr(model, "ranking_")


def highest(scores: Array, count: int) -> Array:
    """Return the places of the `count` highest scores, falling. Among equals the earlier wins."""
    bar = np.partition(scores, -count)[-count] if count < len(scores) else -np.inf
    good = np.flatnonzero(scores >= bar)
    return good[np.argsort(-scores[good], kind="stable")[:count]]


def best_columns(scores: Array, count: int) -> Array:
    """Return at most `count` columns of positive score, in the order of `top_columns`."""
    best = highest(scores, count)
    return best[scores[best] > 0]
