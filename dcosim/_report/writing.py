"""`dcosim.report`."""

import os
from typing import Any

from sklearn.utils.validation import check_is_fitted

from .. import __version__
from .._display.tables import home_and_name, name_to_show
from .._estimators.clusterer import Clusterer, usual_markers
from .._estimators.given_rows import LabelledRows
from .._estimators.inside import settings_of
from .._types import Location
from ..errors import InputError, StoreError
from .page import page_of

#: How the head of every report ends its title, and the bytes within which it does.
_SIGNATURE, _HEAD = " · dcosim</title>".encode(), 2_000


def report(
    model: Any,
    X: Any,
    path: Location,
    *,
    title: str | None = None,
    nouns: tuple[str, str] | None = None,
    overwrite: bool = False,
) -> None:
    """Write a page on which to explore a model's clusters: one HTML file that works offline.

    Parameters
    ----------
    model
        A fitted `Coclustering`, `SPLBM`, `PLBM`, `XSimCoclustering` or `XSimBiclustering`.
    X
        What it was fitted on; after `partial_fit`, a list of that corpus and each batch. Other
        rows, such as the latest batch alone, are labelled by the model and give the examples.
        Sizes and trends are always the model's.
    path
        A path or URL. The file is written whole or not at all.
    title
        What the heading calls the data.
    nouns
        What to call a row and a column, such as ("cell", "gene"), if the input does not tell.
    overwrite
        Whether to replace a file that is not a report. An earlier report is always replaced.
    """
    if not isinstance(model, Clusterer):
        raise InputError(f"report takes a fitted clusterer first, not {type(model).__name__}.")
    check_is_fitted(model)
    is_pair = isinstance(nouns, tuple | list) and [*map(type, nouns)] == [str, str]
    if nouns is not None and not is_pair:
        raise InputError(f"nouns must be two words, such as ('cell', 'gene'), not {nouns!r}.")
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must be a path or URL, such as 'report.html', not {path!r:.60}.")
    folder, name = home_and_name(path)
    if os.path.isdir(path):
        raise StoreError(f"{path} is a folder. Name a file, such as report.html inside it.")
    head = folder.get(name, 0, _HEAD).tobytes() if not overwrite and folder.exists(name) else b""
    if head and _SIGNATURE not in head:
        raise StoreError(
            f"{path} exists and is not a report. Choose another name, or pass overwrite=True."
        )
    source = name_to_show(X) if isinstance(X, str | os.PathLike) else None
    summary = {"dcosim": __version__, "input": source, "settings": settings_of(model)}
    given = LabelledRows.of(model, X)
    page = page_of(model, given, summary, title, nouns, usual_markers(model, given))
    folder.put(name, [page.encode(errors="replace")])
