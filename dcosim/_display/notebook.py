"""How a corpus shows itself in a notebook."""

import pandas as pd

from .._ingest.dataset import Dataset
from .clusters import best_columns
from .templating import fill
from .text import counted, percent

_ROWS, _COLUMNS = 5, 12


def corpus_html(data: Dataset) -> str:
    """Return HTML with a corpus's size, first rows and most used columns."""
    (n_rows, n_columns), nnz = data.shape, data.matrix.nnz
    facts = [
        f"{counted(n_rows, 'row')} × {counted(n_columns, 'column')}",
        f"{counted(nnz, 'non-zero')} ({percent(nnz / max(n_rows * n_columns, 1))})",
    ]
    if data.vectors is not None and data.has_only_vectors:
        facts = [f"{counted(n_rows, 'vector')} of {counted(data.vectors.shape[1], 'number')}"]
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
