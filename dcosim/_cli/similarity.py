"""`dcosim similarity` and `dcosim neighbors`."""

import contextlib
import logging
import posixpath
from typing import Any

import click

from ..errors import InputError
from . import options
from .session import session
from .terminal import say, say_table

log = logging.getLogger("dcosim")
_Options = dict[str, Any]


@click.command()
@click.argument("source", metavar="INPUT")
@click.option("--out", "-o", required=True, metavar="STORE", help="A path or URL for the store.")
@click.option(
    "--sides",
    type=click.Choice(["both", "rows", "columns"]),
    default="both",
    show_default=True,
    help="One side costs half of both.",
)
@options.seed
@options.xsim
@options.preparing
@options.running
@options.ingesting
def similarity(
    source: str, out: str, sides: str, seed: int | None,
    xsim: _Options, preparing: _Options, running: _Options, reading: _Options,
) -> None:  # fmt: skip
    """Learn how alike the rows are, and the columns, with XSim."""
    with session(running, posixpath.dirname(out.rstrip("/")) or "."):
        from .. import XSim
        from .._storage.folders import open_folder
        from .._storage.record import refuse_foreign
        from .inputs import fit_or_plan, prepared, read_input

        overwrite = bool(running.get("overwrite"))
        model = XSim(sides=sides, store=out, overwrite=overwrite, random_state=seed, **xsim)
        model._check()
        refuse_foreign(open_folder(out))
        data = prepared(read_input(source, None, reading, running), preparing)
        if fit_or_plan(model, data, running):
            sizes = zip(("rows", "columns"), data.shape, strict=True)
            learnt = " and ".join(f"{n:,} {side}" for side, n in sizes if sides in ("both", side))
            say(f"{out} holds the similarities of {learnt}.")
            log.info("Look one up with: dcosim neighbors STORE --row NAME | --column NAME")


def _as_typed(wanted: tuple[str, ...], names: Any) -> list[Any]:
    """Names from the command line, as numbers where the store's names are numbers."""
    if names is None or str(names.dtype) not in ("object", "str"):
        with contextlib.suppress(ValueError):
            return [
                float(w) if "float" in str(getattr(names, "dtype", "")) else int(w) for w in wanted
            ]
    return list(wanted)


@click.command()
@click.argument("store")
@click.option("--row", "rows", multiple=True, metavar="NAME", help="A row; may be repeated.")
@click.option("--column", "columns", multiple=True, metavar="NAME", help="A column; likewise.")
@click.option("-n", "count", type=int, default=10, show_default=True, help="Neighbours for each.")
@click.option("--min-score", type=float, help="Leave out lower scores.")
@options.querying
def neighbors(
    store: str, rows: tuple[str, ...], columns: tuple[str, ...], count: int,
    min_score: float | None, running: _Options,
) -> None:  # fmt: skip
    """List the nearest rows or columns, from the STORE that `similarity` wrote."""
    with session(running):
        if bool(rows) == bool(columns):
            raise InputError("Say whose neighbours to list, with either --row or --column.")
        from .. import XSim
        from .inputs import load_model

        model = load_model(store)
        model = getattr(model, "xsim_", model)
        if not isinstance(model, XSim):
            raise InputError(
                f"{store} holds a fitted {type(model).__name__}, which keeps no similarities. "
                "Make some with: dcosim similarity INPUT --out STORE"
            )
        if rows:
            table = model.row_neighbors(count, _as_typed(rows, model._row_names), min_score)
        else:
            table = model.column_neighbors(
                count, _as_typed(columns, model._columns.names), min_score
            )
        say_table(list(table.columns), table.itertuples(index=False))
