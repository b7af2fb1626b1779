"""How a corpus and a fitted estimator show themselves in a notebook."""

from typing import Any

import numpy as np
import pandas as pd

from .._ingest.dataset import Dataset
from .clusters import best_columns
from .templating import fill
from .text import counted, percent, visible

_ROWS, _COLUMNS, _CLUSTERS, _TERMS = 5, 12, 30, 8


def corpus_html(data: Dataset) -> str:
    """Return HTML with a corpus's size, first rows and most used columns."""
    (n_rows, n_columns), nnz = data.shape, data.matrix.nnz
    facts = [
        f"{counted(n_rows, 'row')} × {counted(n_columns, 'column')}",
        f"{counted(nnz, 'non-zero')} ({percent(nnz / (n_rows * n_columns))})",
    ]
    if data.labels is not None:
        facts.append(counted(pd.Series(data.labels).nunique(), "class"))
    notes = {"name": data.row_names, "label": data.labels, "text": data.snippets}
    first = {title: own[:_ROWS] for title, own in notes.items() if own is not None}
    return fill(
        __package__,
        "corpus.html",
        facts=facts,
        titles=list(first),
        rows=list(zip(*first.values(), strict=True)),
        more=n_rows - _ROWS,
        columns=data.column_names_or_numbers[best_columns(data.matrix.profile.df, _COLUMNS)],
    )


def _facts(model: Any) -> list[str]:
    facts = [f"{counted(model._n_rows, 'row')} × {counted(model.n_features_in_, 'column')}"]
    if hasattr(model, "row_labels_"):
        facts.append(counted(len(model._live()), "cluster"))
        if unassigned := np.count_nonzero(model.row_labels_ < 0):
            facts.append(f"{counted(int(unassigned), 'row')} in none")
    if hasattr(model, "classes_"):
        facts.append(counted(len(model.classes_), "class"))
    if hasattr(model, "converged_"):
        ending = "converged after" if model.converged_ else "stopped at"
        facts.append(f"{ending} {counted(model.n_iter_, 'iteration')}")
    return [*facts, f"seed {model.seed_}"]


def _listed(model: Any) -> dict[str, list[Any]]:
    """Describe what an estimator without clusters has learnt."""
    if hasattr(model, "classes_"):
        return {"Classes": model.classes_.tolist()}
    if hasattr(model, "row_labels_"):
        return {}
    # MultiXSim holds its similarities itself, and XSim among its results.
    held = getattr(model, "_similarities", None) or model._results.similarities
    return {"Similarities": [f"{kind} ({s.size:,} × {s.size:,})" for kind, s in held.items()]}


def _largest_clusters(model: Any) -> tuple[list[tuple[int, int, str | None, Any]], int]:
    """Return the numbers, sizes, given titles and top columns, and how many are left out."""
    lines = zip(model._sizes().items(), model._top_names(), strict=True)
    found = [(c, size, model._titles.get(c), names[:_TERMS]) for (c, size), names in lines]
    return found[:_CLUSTERS], max(len(found) - _CLUSTERS, 0)


def estimator_html(model: Any) -> str:
    """Return HTML with an estimator's call, what it was fitted on, and what it found."""
    clusters, more = _largest_clusters(model) if hasattr(model, "row_labels_") else ([], 0)
    return fill(
        __package__,
        "estimator.html",
        call=visible(repr(model), 300),
        facts=_facts(model),
        listed=_listed(model),
        clusters=clusters,
        more=more,
    )
