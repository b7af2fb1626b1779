"""`dcosim neighbors` and `dcosim search`: the commands that read a fitted `XSim`."""

import contextlib
import logging
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click

from ..errors import InputError
from . import options
from .session import session
from .terminal import printable, say_table

if TYPE_CHECKING:
    import pandas as pd

    from .._estimators.xsim import XSim

log = logging.getLogger("dcosim")

_Options = dict[str, Any]
_SNIPPET_SHOWN = 100


def table_file(command: Any) -> Any:
    """Add the options that send a command's table to a file."""
    out = click.option("--out", "-o", metavar="FILE", help="Write a .csv or .parquet file instead.")
    return out(click.option("--overwrite", is_flag=True, help="Replace that file.")(command))


def deliver(tables: Iterable["pd.DataFrame"], out: str | None, overwrite: bool) -> None:
    """Write the parts of a table to a file, or print them as CSV."""
    from .._display.tables import csv_text, write_table_file

    if out is None:
        for text in csv_text(map(printable, tables)):
            click.echo(text, nl=False)
    else:
        write_table_file(out, tables, overwrite)
        log.info("Wrote %s", out)


def _show(table: "pd.DataFrame") -> None:
    if "snippet" in table:
        table["snippet"] = [" ".join(text.split())[:_SNIPPET_SHOWN] for text in table["snippet"]]
    say_table(list(table.columns), table.itertuples(index=False))


def _similarities(store: str) -> "XSim":
    from .. import XSim
    from .inputs import load_model

    model = load_model(store)
    model = getattr(model, "xsim_", model)
    if not isinstance(model, XSim):
        raise InputError(
            f"{store} holds a fitted {type(model).__name__}, which keeps no similarities. "
            "Make some with: dcosim similarity INPUT --out STORE"
        )
    return model


def _as_typed(wanted: tuple[str, ...], names: Any) -> list[Any]:
    """Return names from the command line, as numbers where the store's names are numbers."""
    kind = "int" if names is None else str(names.dtype)
    if kind.startswith(("int", "uint", "float")):
        with contextlib.suppress(ValueError):
            return [float(name) if "float" in kind else int(name) for name in wanted]
    return list(wanted)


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
    """List the nearest rows or columns, from the STORE that `similarity` wrote."""
    with session(running):
        if bool(rows) + bool(columns) + bool(side) != 1:
            raise InputError(
                "Say whose neighbours to list, with either --row or --column, or --all."
            )
        from .._estimators.inside import all_neighbors, has_snippets, rows_of

        model = _similarities(store)
        if side is not None:
            deliver(all_neighbors(model, side, count, min_score), out, overwrite)
            return
        if rows:
            of, has_text = _as_typed(rows, rows_of(model)[1]), has_snippets(model)
            table = model.row_neighbors(count, of, min_score, snippets=has_text)
        else:
            of = _as_typed(columns, model.column_names_)
            table = model.column_neighbors(count, of, min_score)
        _show(table) if out is None else deliver([table], out, overwrite)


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
    """List the rows that are nearest to each TEXT, from the STORE that `similarity` wrote."""
    with session(running):
        from .._estimators.inside import has_snippets

        model = _similarities(store)
        table = model.search(list(texts), count, snippets=has_snippets(model))
        for number in sorted(set(range(len(texts))) - set(table["query"])):
            log.warning("No row shares a known term with %r", texts[number])
        _show(table) if out is None else deliver([table], out, overwrite)
