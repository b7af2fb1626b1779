"""`dcosim similarity` and `dcosim duplicates`: the commands that fit an `XSim`."""

import logging
import posixpath
from typing import TYPE_CHECKING, Any

import click

from . import options
from .lookups import deliver, table_file
from .session import session
from .terminal import say

if TYPE_CHECKING:
    from .._estimators.xsim import XSim
    from .._ingest.dataset import Dataset

log = logging.getLogger("dcosim")

_Options = dict[str, Any]
#: What `similarity` keeps of each row when all pairs would not fit: the first that does.
_FALLBACK_TOP_K = (50, 10)
#: With --top-k, the setting whose neighbours most often share a row's class.
_TOP_K_DEFAULTS = {"expand": 3.0, "power": 1.0}
#: Copies need only be chained together, so a few neighbours for each are enough.
_COPIES_KEPT = 10

_neighbors = click.option(
    "--neighbors",
    type=click.Choice(["auto", "exact", "approximate"]),
    help="Score every pair, or only likely ones.  [default: auto, by size]",
)


def _with_top_k(model: "XSim", top_k: int, given: _Options) -> "XSim":
    sparse = _TOP_K_DEFAULTS | given | {"top_k": top_k, "group_size": None}
    return type(model)(**model.get_params() | sparse)


def _that_fits(model: "XSim", data: "Dataset", given: _Options) -> "XSim":
    """Return the dense model if it fits, or else a sparse one. A repeated command chooses alike."""
    from .._storage.folders import open_folder
    from .._storage.record import find_record

    earlier = None if model.overwrite else find_record(open_folder(model.store or ""))
    if earlier is not None:
        top_k = earlier.parameters.get("top_k")
        return _with_top_k(model, top_k, given) if top_k in _FALLBACK_TOP_K else model
    if model.plan(data).fits:
        return model
    for top_k in _FALLBACK_TOP_K:
        if (sparse := _with_top_k(model, top_k, given)).plan(data).fits:
            log.warning("All pairs would not fit, so each keeps its %d nearest (--top-k)", top_k)
            return sparse
    return model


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
@click.option(
    "--top-k",
    type=click.IntRange(1),
    metavar="N",
    help="Keep only the N nearest of each.  [default: all, or 50 if those would not fit]",
)
@_neighbors
@click.option(
    "--expand",
    type=float,
    help="With --top-k: how far related terms fill out short rows; 0 for none.  [default: 3]",
)
@options.seed
@options.xsim
@options.preparing
@options.running
@options.ingesting
def similarity(
    source: str, out: str, sides: str, seed: int | None, top_k: int | None,
    xsim: _Options, preparing: _Options, running: _Options, reading: _Options, **sparse: Any,
) -> None:  # fmt: skip
    """Learn how alike the rows are, and the columns, with XSim.

    Read the STORE with `neighbors` and `search`.
    """
    with session(running, posixpath.dirname(out.rstrip("/")) or "."):
        from .. import XSim
        from .._storage.folders import open_folder
        from .._storage.record import refuse_foreign
        from .inputs import fit_or_plan, prepared, read_input

        given = xsim | {name: value for name, value in sparse.items() if value is not None}
        chosen = given if top_k is None else _TOP_K_DEFAULTS | given | {"top_k": top_k}
        overwrite = bool(running.get("overwrite"))
        model = XSim(sides=sides, store=out, overwrite=overwrite, random_state=seed, **chosen)
        model._check()
        refuse_foreign(open_folder(out))
        data = prepared(read_input(source, None, reading, running), preparing)
        model = _that_fits(model, data, given) if top_k is None else model
        if fit_or_plan(model, data, running):
            sizes = zip(("rows", "columns"), data.shape, strict=True)
            learnt = " and ".join(f"{n:,} {side}" for side, n in sizes if sides in ("both", side))
            say(f"{out} holds the similarities of {learnt}.")
            log.info("Look one up with: dcosim neighbors STORE --row NAME | --column NAME")


@click.command()
@click.argument("source", metavar="INPUT")
@click.option(
    "--min-score",
    type=click.FloatRange(0, 1, min_open=True),
    default=0.9,
    show_default=True,
    help="The least cosine of a copy.",
)
@_neighbors
@table_file
@options.preparing
@options.querying
@options.ingesting
def duplicates(
    source: str, min_score: float, neighbors: str | None, out: str | None, overwrite: bool,
    preparing: _Options, running: _Options, reading: _Options,
) -> None:  # fmt: skip
    """Print, as CSV, the groups of rows that are near copies of each other, largest first."""
    with session(running, out and (posixpath.dirname(out) or ".")):
        from .. import XSim
        from .._display.tables import check_table_file
        from .._ingest.store import is_store
        from .inputs import prepared, read_input

        check_table_file(out, overwrite)
        # Rare words and small ones are what tells two similar texts apart.
        every_word = {} if is_store(source) else {"min_df": 1, "max_df": 1.0, "stop_words": []}
        data = prepared(read_input(source, None, every_word | reading, running), preparing)
        cosine = XSim(n_iter=1, power=1, prune=0, sides="rows", top_k=_COPIES_KEPT)
        model = cosine.set_params(neighbors=neighbors or "auto").fit(data)
        table = model.duplicates(min_score, snippets=data.snippets is not None)
        deliver([table], out, overwrite)
        log.info("Found %s rows in %s groups", f"{len(table):,}", f"{table['group'].nunique():,}")
