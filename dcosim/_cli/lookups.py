"""`dcosim neighbors` and `dcosim search`: looking things up in a corpus, a folder or an `XSim`."""

import contextlib
import logging
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click

from ..errors import InputError
from . import options
from .session import session
from .terminal import printable, say_as_it_is, say_table

if TYPE_CHECKING:
    import pandas as pd

    from .._estimators.xsim import XSim
    from .._ingest.dataset import Dataset
    from .stored_rows import StoredTopics

log = logging.getLogger("dcosim")

_Options = dict[str, Any]
_SNIPPET_SHOWN = 100
_SPECK = 1e-7


def table_file(command: Any) -> Any:
    """Add the options that send a command's table to a file."""
    out = click.option("--out", "-o", metavar="FILE", help="Write a .csv or .parquet file instead.")
    return out(click.option("--overwrite", is_flag=True, help="Replace that file.")(command))


def deliver(tables: Iterable["pd.DataFrame"], out: str | None, overwrite: bool) -> None:
    """Write the parts of a table to a file, or print them as CSV."""
    from .._display.tables import csv_text, write_table_file

    if out is None:
        for text in csv_text(map(printable, tables)):
            say_as_it_is(text)
    else:
        write_table_file(out, tables, overwrite)
        log.info("Wrote %s", out)


def _show(table: "pd.DataFrame", width: int | None = _SNIPPET_SHOWN) -> None:
    if "snippet" in table:
        table["snippet"] = [" ".join(text.split())[:width] for text in table["snippet"]]
    if "title" in table:
        table["title"] = table["title"].fillna("")
    say_table(list(table.columns), table.itertuples(index=False))


def _fitted_xsim(stored: "StoredTopics", place: str) -> "XSim | None":
    """Return the place's similarities. If it has none, it has rows to work from."""
    from .. import XSim

    if isinstance(model := getattr(stored.model, "xsim_", stored.model), XSim):
        return model
    if stored.data is None:
        raise InputError(
            f"{place} holds a fitted {type(model).__name__}, which keeps no rows or similarities. "
            "Give its corpus or its folder, or make some with: dcosim similarity INPUT --out STORE"
        )
    return None


def _without_specks(block: Any) -> Any:
    """Return vectors less their specks. An encoder's unused dimensions are too small for XSim."""
    from .._neighbors.copies import at_unit_length

    unit = at_unit_length(block)
    return unit.multiply(abs(unit) > _SPECK)


def _cosines(data: "Dataset", of_rows: bool, top_k: int | None) -> "XSim":
    """Return the cosines of the rows or of the columns, either of them as an XSim's rows."""
    from .. import XSim
    from .._ingest.dataset import Dataset
    from .._runtime.run import scratch_folder
    from .inputs import prepared

    if of_rows and data.vectors is not None:
        points = Dataset(
            data.vectors.changed(_without_specks), data.row_names, snippets=data.snippets
        )
    elif of_rows:
        points = prepared(data, {})
    else:
        points = Dataset(prepared(data, {}).matrix.transposed(scratch_folder()), data.column_names)
    return XSim(n_iter=1, power=1, prune=0, sides="rows", top_k=top_k).fit(points)


def _as_typed(wanted: tuple[str, ...], names: Any) -> list[Any]:
    """Return names from the command line, as numbers where the store's names are numbers."""
    kind = "int" if names is None else str(names.dtype)
    if kind.startswith(("int", "uint", "float")):
        with contextlib.suppress(ValueError):
            return [float(name) if "float" in kind else int(name) for name in wanted]
    return list(wanted)


def _as_terms(wanted: tuple[str, ...], names: Any) -> list[Any]:
    """Return columns from the command line, in any letter case, and refuse an unknown one."""
    from .._ingest.names import are_strings, find_names
    from .._text.spelling import caseless

    typed, known = _as_typed(wanted, names), set(names.tolist())
    if are_strings(names) and not known.issuperset(typed):
        spellings = {caseless(name.lower()): name for name in sorted(known)}
        typed = [n if n in known else spellings.get(caseless(n.lower()), n) for n in typed]
    find_names(typed, names, len(names), "column")
    return typed


@click.command()
@click.argument("store")
@click.option("--row", "rows", multiple=True, metavar="NAME", help="A row; may be repeated.")
@click.option("--column", "columns", multiple=True, metavar="NAME", help="A column; likewise.")
@click.option("--all", "side", type=click.Choice(["rows", "columns"]), help="All of them, as CSV.")
@click.option("-n", "count", type=int, default=10, show_default=True, help="Neighbours for each.")
@click.option("--min-score", type=float, help="Leave out lower scores.")
@table_file
@options.querying
def neighbors(
    store: str, rows: tuple[str, ...], columns: tuple[str, ...], side: str | None, count: int,
    min_score: float | None, out: str | None, overwrite: bool, running: _Options,
) -> None:  # fmt: skip
    """List the nearest rows or columns.

    STORE is from `similarity`; or a corpus store or folder of results, which gives cosines.
    """
    with session(running):
        if bool(rows) + bool(columns) + bool(side) != 1:
            raise InputError(
                "Say whose neighbours to list, with either --row or --column, or --all."
            )
        from .._checks import check_count
        from .._estimators.inside import all_neighbors, has_snippets
        from .stored_rows import StoredTopics

        check_count("n", count)
        stored, kind = StoredTopics.at(store), side or ("rows" if rows else "columns")
        if (model := _fitted_xsim(stored, store)) is None:
            assert stored.data is not None
            model, kind = _cosines(stored.data, kind == "rows", count if side else None), "rows"
        if side is not None:
            deliver(all_neighbors(model, kind, count, min_score), out, overwrite)
            return
        if kind == "columns":
            of = _as_terms(columns, model.column_names_)
            table = model.column_neighbors(count, of, min_score)
        else:
            names = model.row_names_
            of = _as_typed(rows, names) if rows else _as_terms(columns, names)
            table = model.row_neighbors(count, of, min_score, snippets=has_snippets(model))
        _show(table) if out is None else deliver([table], out, overwrite)


def _matches(stored: "StoredTopics", data: "Dataset", texts: list[str], n: int) -> "pd.DataFrame":
    """Return the best rows for each text, with their topics and the passages that matched."""
    import pandas as pd

    from .._ingest.texts import readable
    from .._report.excerpts import passage_with
    from .._retrieval.search import CorpusSearch
    from .._retrieval.text_table import names_at, text_reader
    from .._retrieval.word_index import stem_language
    from .._retrieval.words import folded_words, tokenizer_of

    queries, rows, scores = CorpusSearch(data).search(texts, n)
    assert data.texts is not None
    tokenizer = tokenizer_of(data)
    words = [[w for w in folded_words(text) if w not in tokenizer.stop_words] for text in texts]
    found = readable(text_reader(data.texts, rows)(), tokenizer).to_pylist()
    passages = [
        "".join(piece for piece, _ in passage_with(words[query], stem_language(tokenizer), text))
        for query, text in zip(queries, found, strict=True)
    ]
    table = {"query": queries, "name": names_at(data, rows), "score": scores}
    return pd.DataFrame(table | stored.topics_of(rows) | {"snippet": passages})


@click.command()
@click.argument("store")
@click.argument("texts", metavar="TEXT...", nargs=-1, required=True)
@click.option("-n", "count", type=int, default=10, show_default=True, help="Matches for each.")
@table_file
@options.querying
def search(
    store: str, texts: tuple[str, ...], count: int, out: str | None, overwrite: bool,
    running: _Options,
) -> None:  # fmt: skip
    """List the rows that best match each TEXT, by words and by meaning.

    STORE is a folder of results, a corpus store, or from `similarity`.
    """
    with session(running):
        from .._display.tables import check_table_file
        from .._estimators.inside import has_snippets
        from .stored_rows import StoredTopics

        check_table_file(out, overwrite)
        stored = StoredTopics.at(store)
        model, data = _fitted_xsim(stored, store), stored.data
        if data is not None and (model is None or data.texts is not None):
            table, width = _matches(stored, data, list(texts), count), None
        else:
            assert model is not None
            table = model.search(list(texts), count, snippets=has_snippets(model))
            width = _SNIPPET_SHOWN
        for number in sorted(set(range(len(texts))) - set(table["query"])):
            log.warning("No row shares a known word with %r", texts[number])
        asked = [texts[number] for number in table["query"]]
        if out is None:
            _show(table.assign(query=asked), width)
        else:
            deliver([table.assign(query_text=asked)], out, overwrite)
