"""`dcosim similarity`: the command that fits an `XSim`."""

import logging
import os
from typing import TYPE_CHECKING, Any

import click

from . import options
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
#: All pairs of more terms than this are slow, and so rare words are then not kept for them.
_MOST_DENSE_TERMS = 20_000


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


def _read_with_rare_words(source: str, reading: _Options, top_k: int | None) -> "Dataset":
    """Return INPUT with even the words of one text, for those find it best."""
    from .inputs import is_text_file, read_input

    if "min_df" not in reading and is_text_file(source, reading):
        data = read_input(source, None, {"min_df": 1, "max_features": 10**6} | reading, {})
        if top_k is not None or data.shape[1] <= _MOST_DENSE_TERMS:
            return data
        log.info("Leaving out rare words, which are too many for all pairs. --top-k keeps them")
    return read_input(source, None, reading, {})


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
@options.neighbors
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
        from .inputs import fit_or_plan, prepared

        options.refuse_notes(reading, preparing, "similarity")
        given = xsim | {name: value for name, value in sparse.items() if value is not None}
        chosen = given if top_k is None else _sparse_settings(top_k, given)
        overwrite = bool(running.get("overwrite"))
        model = XSim(sides=sides, store=out, overwrite=overwrite, random_state=seed, **chosen)
        check_settings(model)
        refuse_file_name(out)
        refuse_foreign(open_folder(out))
        data = prepared(_read_with_rare_words(source, reading, top_k), preparing)
        model = _that_fits(model, data, given) if top_k is None else model
        if fit_or_plan(model, data, running):
            sizes = zip(("rows", "columns"), data.shape, strict=True)
            learnt = " and ".join(f"{n:,} {side}" for side, n in sizes if sides in ("both", side))
            say(f"{out} holds the similarities of {learnt}.")
            log.info("Look one up with: dcosim neighbors STORE --row NAME | --column NAME")
