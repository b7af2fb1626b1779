"""report.html: one file that asks for nothing, and can be read without its script."""

import base64
import hashlib
import io
import json
from collections.abc import Callable
from typing import Any

import matplotlib.style
import pandas as pd
from markupsafe import Markup
from matplotlib.figure import Figure

from .._display.clusters import COLOURS, is_biclustering
from .._display.templating import fill
from .._display.text import visible
from .._estimators.clusterer import clusters_of
from .._estimators.given_rows import LabelledRows
from .._estimators.inside import columns_of
from .batch_mix import BatchMix
from .cards import make_cards
from .charts import draw_cluster_counts, draw_criterion
from .classes import ClassTable, agreement, group_tables
from .heat_maps import draw_biclusters, draw_matrix
from .kinship import ALIKE, MAP_SIZE, Kinship
from .levels import Hierarchy
from .means import means_of
from .sample import Sample
from .searchable import Searchable
from .timeline import Timeline

#: In inches. They are small, so that their lettering can still be read on a phone.
_SQUARE, _WIDE = (5.0, 4.8), (4.6, 2.7)
_MARKERS = 12
_MEDIA = {"png": "image/png", "svg": "image/svg+xml"}


def nouns_of(model: Any) -> tuple[str, str]:
    """Return what a row and a column are, as far as the fitted input tells."""
    recipe, reading = columns_of(model).recipe, columns_of(model).reading
    if recipe is not None and recipe.tokenizer is not None:
        return "document", "term"
    if reading.of_cells:
        return ("gene", "cell") if reading["transpose"] else ("cell", "gene")
    return ("gene", "condition") if is_biclustering(model) else ("row", "column")


def _left_out(model: Any, given: LabelledRows) -> tuple[int, int]:
    """Return how many rows and columns were filtered out before the fit."""
    columns = columns_of(model)
    n_columns = columns.reading.columns_left_out
    if columns.recipe is not None:
        n_columns += max(len(columns.recipe.vocabulary) - columns.count, 0)
    return given.data.rows_left_out if given.are_fitted else 0, n_columns


def _picture(kind: str, size: tuple[float, float], draw: Callable[..., None], *data: Any) -> str:
    """Return a figure as a data URL, with the same bytes whatever matplotlibrc says."""
    with matplotlib.style.context(["default", {"svg.hashsalt": "dcosim"}]):
        figure, file = Figure(size, layout="constrained"), io.BytesIO()
        draw(figure.add_subplot(), *data)
        figure.savefig(file, format=kind, dpi=220, metadata={"Date": None})
    return f"data:{_MEDIA[kind]};base64,{base64.b64encode(file.getvalue()).decode()}"


def _pictures(
    model: Any, sample: Sample, nouns: tuple[str, str], colours: dict[int, int]
) -> dict[str, str]:
    """Return the figures. They hold no user's text, for Matplotlib lacks most scripts' fonts."""
    found = {}
    if not all(noun.isascii() and noun.replace(" ", "").isalpha() for noun in nouns):
        nouns = "row", "column"
    if sample.sizes.any() and (model.column_labels_ >= 0).any():
        found["matrix"] = _picture("png", _SQUARE, draw_matrix, model, sample, nouns, colours)
        if is_biclustering(model):
            found["biclusters"] = _picture("png", _SQUARE, draw_biclusters, model, sample, nouns)
    if len(history := getattr(model, "criterion_history_", ())):
        found["criterion"] = _picture("svg", _WIDE, draw_criterion, history)
    if getattr(model, "cluster_count_scores_", None) is not None:
        found["counts"] = _picture("svg", _WIDE, draw_cluster_counts, model)
    return found


def _allowed_by_hash(template: str, **values: Any) -> tuple[Markup, str]:
    code = fill(__package__, template, **values)
    return Markup(code), base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()


def page_of(
    model: Any,
    given: LabelledRows,
    summary: dict[str, Any],
    title: str | None = None,
    nouns: tuple[str, str] | None = None,
    markers: pd.DataFrame | None = None,
) -> str:
    """Return the report. Of the summary it needs only `dcosim`, `input` and `settings`."""
    clusters = clusters_of(model)
    sample, kinship, classes = Sample.of(model, given), Kinship.of(clusters), given.data.labels
    cards = make_cards(model, given, sample, kinship)
    row, column = (visible(noun, 30) for noun in nouns or nouns_of(model))
    comparison = scores = None
    if classes is not None:
        comparison = ClassTable.of(classes, given.labels, len(sample.sizes))
        scores = (given.are_fitted and summary.get("scores")) or agreement(classes, given.labels)
    lines = comparison.lines() if comparison else []
    mix = BatchMix.of(clusters)
    by_cluster = () if markers is None else markers.groupby("cluster")
    return fill(
        __package__,
        "report.html",
        style=_allowed_by_hash("report.css", colours=COLOURS),
        script=_allowed_by_hash("report.js"),
        title=title or summary["input"],
        summary=summary,
        nouns=(row, column),
        model=model,
        method=type(model).__name__,
        biclustering=is_biclustering(model),
        n_unassigned=clusters.n_unassigned,
        left_out=_left_out(model, given),
        given=given,
        sample=sample,
        pictures=_pictures(model, sample, (row, column), kinship.colours),
        cards=cards,
        card_of={card.number: card for card in cards},
        kinship=kinship,
        hierarchy=Hierarchy.of(clusters),
        map_size=MAP_SIZE.astype(int),
        timeline=Timeline.of(clusters),
        means=means_of(clusters),
        mix=mix,
        lone=mix.lone() if mix else {},
        markers={c: own.head(_MARKERS).to_dict("records") for c, own in by_cluster},
        searchable=Searchable.of(given),
        alike=ALIKE,
        groups=group_tables(clusters),
        comparison=comparison,
        class_lines=lines,
        class_counts=json.dumps([(visible(n, 200), own) for n, own in lines], ensure_ascii=False),
        scores=scores,
    )
