"""`dcosim similarity` and `dcosim duplicates`: the commands that fit an `XSim`."""

import logging
import os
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
_EXPAND = 3.0
#: Copies need only be chained together, so a few neighbours for each are enough.
_COPIES_KEPT = 10
#: A Chinese or Japanese character, a symbol or emoji; or else a run of letters and digits.
_ALONE = r"\u2600-\u27bf\u3040-\u9fff\U0001f000-\U0001faff"
_ANY_TOKEN = rf"[{_ALONE}]|[^\W{_ALONE}]+"

_neighbors = click.option(
    "--neighbors",
    type=click.Choice(["auto", "exact", "approximate"]),
    help="Score every pair, or only likely ones.  [default: auto, by size]",
)


def _sparse_settings(top_k: int, given: _Options) -> _Options:
    # One iteration relates no terms, so there is nothing to fill rows out with.
    expand = 0.0 if given.get("n_iter") == 1 else _EXPAND
    return {"power": 1.0, "expand": expand} | given | {"top_k": top_k}


def _with_top_k(model: "XSim", top_k: int, given: _Options) -> "XSim":
    return type(model)(**model.get_params() | _sparse_settings(top_k, given) | {"group_size": None})


def _that_fits(model: "XSim", data: "Dataset", given: _Options) -> "XSim":
    """Return the dense model if it fits, or else a sparse one. A repeated command chooses alike."""
    from .._storage.folders import open_folder
    from .._storage.record import find_record

    earlier = None if model.overwrite else find_record(open_folder(model.store or ""))
    if earlier is None and model.plan(data).fits:
        return model
    sparse = [_with_top_k(model, top_k, given) for top_k in _FALLBACK_TOP_K]
    if earlier is None:
        # If none fits, the smallest is refused, with advice that holds for it.
        chosen = next((each for each in sparse if each.plan(data).fits), sparse[-1])
    else:
        chosen = next((m for m in sparse if m.top_k == earlier.parameters.get("top_k")), model)
    if chosen is not model:
        instead = ", in place of --group-size" if model.group_size else ""
        log.warning(
            "Keeping the %d nearest of each, not all pairs (--top-k%s)", chosen.top_k, instead
        )
    return chosen


def _every_token(source: str, reading: _Options) -> _Options:
    """Return the options that count all that a text holds, for any of it may tell two apart."""
    from .._corpus.ingest import reading_options
    from .._ingest.readers import open_source
    from .._ingest.reading import Reading
    from .._ingest.store import is_store
    from .inputs import ingest_options

    if is_store(source):
        log.warning("A store has dropped rare and common words; give its file for a strict check")
        return {}
    how = Reading(reading_options(ingest_options(reading))).for_readers
    if open_source(source, how).kind != "text":
        return {}
    limits = {"min_df": 1, "max_df": 1.0, "max_features": 10**6}
    return limits | {"stop_words": [], "token_pattern": _ANY_TOKEN}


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
    with session(running, os.path.dirname(out.rstrip("/" + os.sep)) or "."):
        from .. import XSim
        from .._estimators.inside import check_settings
        from .._ingest.store import refuse_file_name
        from .._storage.folders import open_folder
        from .._storage.record import refuse_foreign
        from .inputs import fit_or_plan, prepared, read_input

        options.refuse_notes(reading, preparing, "similarity")
        given = xsim | {name: value for name, value in sparse.items() if value is not None}
        chosen = given if top_k is None else _sparse_settings(top_k, given)
        overwrite = bool(running.get("overwrite"))
        model = XSim(sides=sides, store=out, overwrite=overwrite, random_state=seed, **chosen)
        check_settings(model)
        refuse_file_name(out)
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
    with session(running, out and (os.path.dirname(out) or ".")):
        from .. import XSim
        from .._display.tables import check_table_file
        from .inputs import prepared, read_input

        options.refuse_notes(reading, preparing, "duplicates")
        check_table_file(out, overwrite)
        reading = _every_token(source, reading) | reading
        data = prepared(read_input(source, None, reading, running), preparing)
        if empty := data.shape[0] - data.matrix.profile.n_filled_rows:
            log.warning("Rows with no entries, which are nobody's copies: %s", f"{empty:,}")
        cosine = XSim(n_iter=1, power=1, prune=0, sides="rows", top_k=_COPIES_KEPT)
        model = cosine.set_params(neighbors=neighbors or "auto").fit(data)
        table = model.duplicates(min_score, snippets=data.snippets is not None)
        deliver([table], out, overwrite)
        log.info("Found %s rows in %s groups", f"{len(table):,}", f"{table['group'].nunique():,}")
