"""report.html: one file, with no script, that asks for nothing."""

import base64
import hashlib
import io
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

import matplotlib.style
from markupsafe import Markup
from matplotlib.figure import Figure

from .._display.clusters import COLOURS, is_biclustering
from .._display.templating import fill
from .._ingest.dataset import Dataset
from .cards import column_clusters, make_cards
from .charts import draw_cluster_counts, draw_criterion
from .classes import ClassTable
from .heat_maps import draw_biclusters, draw_matrix
from .sample import Sample

#: In inches. They are small, so that their lettering can still be read on a phone.
_SQUARE, _WIDE = (5.0, 4.8), (4.6, 2.7)
_MEDIA = {"png": "image/png", "svg": "image/svg+xml"}


def nouns_of(data: Dataset) -> tuple[str, str]:
    return ("row", "column") if data.recipe is None else ("document", "term")


def _picture(kind: str, size: tuple[float, float], draw: Callable[..., None], *data: Any) -> str:
    """Return a figure as a data URL, with the same bytes whatever matplotlibrc says."""
    with matplotlib.style.context(["default", {"svg.hashsalt": "dcosim"}]):
        figure, file = Figure(size, layout="constrained"), io.BytesIO()
        draw(figure.add_subplot(), *data)
        figure.savefig(file, format=kind, dpi=220, metadata={"Date": None})
    return f"data:{_MEDIA[kind]};base64,{base64.b64encode(file.getvalue()).decode()}"


def _pictures(model: Any, data: Dataset, sample: Sample) -> dict[str, str]:
    """Return the figures. They hold no user's text, for Matplotlib lacks most scripts' fonts."""
    found = {"matrix": _picture("png", _SQUARE, draw_matrix, model, sample, nouns_of(data))}
    if is_biclustering(model):
        found["biclusters"] = _picture("png", _SQUARE, draw_biclusters, model, sample)
    if len(history := getattr(model, "criterion_history_", ())):
        found["criterion"] = _picture("svg", _WIDE, draw_criterion, history)
    if (scores := getattr(model, "cluster_count_scores_", None)) is not None:
        found["counts"] = _picture("svg", _WIDE, draw_cluster_counts, scores, model.n_clusters_)
    return found


def _title(source: Any) -> str:
    """Return the input's file name. A glob's folder says more than its pattern does."""
    parts = PurePath(str(source)).parts
    return "/".join(parts[-2 if "*" in "".join(parts[-1:]) else -1 :]) or str(source)


def render(model: Any, data: Dataset, summary: dict[str, Any]) -> str:
    """Return the report for a fitted clusterer, its corpus and the run's summary."""
    sample, comparison = Sample.of(model, data), None
    if data.labels is not None:
        comparison = ClassTable.of(data.labels, model.row_labels_, len(sample.sizes))
    style = fill(__package__, "report.css", colours=COLOURS)
    return fill(
        __package__,
        "report.html",
        style=Markup(style),
        style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
        title=_title(summary["input"]),
        summary=summary,
        nouns=nouns_of(data),
        sample=sample,
        pictures=_pictures(model, data, sample),
        cards=make_cards(model, data, sample, comparison),
        column_clusters=column_clusters(model) if is_biclustering(model) else None,
        comparison=comparison,
        n_colours=len(COLOURS),
        converged=getattr(model, "converged_", None),
    )
