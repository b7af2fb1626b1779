"""`dcosim cocluster` and `dcosim bicluster`."""

import logging
from typing import Any

import click

from ..errors import InputError
from . import options
from .session import session

log = logging.getLogger("dcosim")
_Options = dict[str, Any]
_METHOD_OF = {
    "algorithm": ("splbm", "plbm"),
    "column_clusters": ("xsim", "plbm"),
    "clustering": ("xsim",),
    "hints": ("auto",),
}


def number_or_auto(text: str) -> int | str:
    return text if text == "auto" else int(text)


def _estimator(method: str, k: int | str, xsim: _Options, own: _Options, common: _Options) -> Any:
    import dcosim

    from .._estimators.inside import xsim_with

    own = {name: value for name, value in own.items() if value is not None}
    allowed = _METHOD_OF | dict.fromkeys(xsim, ("auto", "xsim"))
    for name in (*own, *xsim):
        if method not in allowed[name]:
            methods = " or ".join(allowed[name])
            raise InputError(
                f"--{name.replace('_', '-')} goes with --method {methods}, not {method}."
            )
    if method == "auto":
        from .hints import read_hints

        hints = read_hints(own["hints"]) if "hints" in own else None
        holder = xsim_with(dcosim.Coclustering, xsim)
        return dcosim.Coclustering(k, hints=hints, xsim=holder, **common)
    if not isinstance(k, int):
        raise InputError(f"--method {method} needs the number of clusters. Give it with -k.")
    renamed = {"column_clusters": "n_column_clusters", "clustering": "method"}
    common = common | {renamed.get(name, name): value for name, value in own.items()}
    if method == "xsim":
        return dcosim.XSimCoclustering(k, xsim=xsim_with(dcosim.XSimCoclustering, xsim), **common)
    return {"splbm": dcosim.SPLBM, "plbm": dcosim.PLBM}[method](k, **common)


@click.command()
@click.argument("source", metavar="INPUT")
@options.out
@click.option(
    "-k",
    "--clusters",
    "k",
    type=number_or_auto,
    default="auto",
    show_default=True,
    metavar="N|auto",
    help="The number of clusters.",
)
@click.option(
    "--method",
    type=click.Choice(["auto", "xsim", "splbm", "plbm"]),
    default="auto",
    show_default=True,
    help="The model with nothing to tune, or one method alone.",
)
@click.option("--column-clusters", type=int, metavar="N", help="For xsim and plbm.  [default: k]")
@click.option(
    "--algorithm",
    type=click.Choice(["hybrid", "soft", "stochastic", "hard"]),
    help="For splbm and plbm.  [default: hybrid]",
)
@click.option(
    "--clustering", type=click.Choice(["ward", "kmeans"]), help="For xsim.  [default: ward]"
)
@click.option("--hints", metavar="FILE", help="Subjects that you know: lines of TITLE: TERM, TERM.")
@click.option("--no-strip", is_flag=True, help="Keep the footers and greetings that texts share.")
@options.seed
@options.excel
@options.parquet
@options.running
@options.ingesting
@options.preparing
@options.xsim
def cocluster(
    source: str, out: str, k: int | str, method: str, seed: int | None, parquet: bool, excel: bool,
    no_strip: bool, running: _Options, reading: _Options, preparing: _Options, xsim: _Options,
    **own: Any,
) -> None:  # fmt: skip
    """Find clusters of rows, and the columns that go with each.

    INPUT is a file, folder, glob or URL of text, a table or a matrix; or a corpus store. DIR gets
    clusters.csv, rows.csv, columns.csv, summary.json, report.html and the stores. Repeat a command
    to resume it.
    """
    with session(running, out) as stack:
        from .._estimators.given_rows import LabelledRows
        from .._estimators.inside import check_settings
        from .._results.folder import TOPIC_TABLES
        from . import inputs
        from .topics import print_repeats, print_topics, publish, suggest_encoder

        if method != "auto":
            options.refuse_vectors(reading, f"--method {method}")
        if no_strip:
            options.refuse_unused(reading, ("strip",), "--no-strip is given too")
        if no_strip and inputs.is_store(source):
            raise InputError("--no-strip would be ignored: a store's terms are counted already.")
        folder = inputs.results_folder(out, TOPIC_TABLES, parquet, running, excel=excel)
        results = stack.enter_context(folder)
        model = _estimator(method, k, xsim, own, inputs.fit_options(results, seed, running))
        check_settings(model)
        chosen = (
            reading if no_strip else inputs.stripping_repeats(results, source, reading, running)
        )
        data = inputs.read_into(results, source, chosen, running)
        print_repeats(data)
        data = inputs.prepared(data, preparing, weigh_text=method != "auto")
        results.check_sheet_fits(data.shape[0])
        if inputs.fit_or_plan(model, data, running):
            link = results.link_to(source) if inputs.is_read_in_place(source, reading) else None
            results = results.coming_from(source, reading | preparing, link)
            print_topics(publish(model, LabelledRows(data, model.labels_, True), results))
            if method == "auto":
                suggest_encoder(data)
            log.info("The results are in %s; open report.html", results.folder)


@click.command()
@click.argument("source", metavar="INPUT")
@options.out
@click.option(
    "-k",
    "--clusters",
    "k",
    type=int,
    default=10,
    show_default=True,
    metavar="N",
    help="The number of row (gene) clusters.",
)
@click.option(
    "--column-clusters",
    type=int,
    default=2,
    show_default=True,
    metavar="N",
    help="The number of column (condition) clusters.",
)
@click.option("--min-ratio", type=float, help="Keep rows whose max / min reaches this.")
@click.option("--min-range", type=float, help="Keep rows whose max - min reaches this.")
@options.seed
@options.parquet
@options.running
@options.ingesting
@options.xsim
def bicluster(
    source: str, out: str, k: int, column_clusters: int, min_ratio: float | None,
    min_range: float | None, seed: int | None, parquet: bool,
    running: _Options, reading: _Options, xsim: _Options,
) -> None:  # fmt: skip
    """Find and rank biclusters in a table of genes (rows) by conditions (columns)."""
    with session(running, out) as stack:
        import numpy as np

        from .. import XSimBiclustering
        from .._estimators.given_rows import LabelledRows
        from .._estimators.inside import check_settings, xsim_with
        from .._matrix.selection import varying_rows
        from .inputs import fit_options, fit_or_plan, read_into, results_folder
        from .topics import print_biclusters, print_scores, publish

        options.refuse_vectors(reading, "bicluster")
        tables, holder = ["rows", "columns", "biclusters"], xsim_with(XSimBiclustering, xsim)
        results = stack.enter_context(results_folder(out, tables, parquet, running))
        common = fit_options(results, seed, running)
        model = XSimBiclustering(k, n_column_clusters=column_clusters, xsim=holder, **common)
        check_settings(model)
        data, kept = read_into(results, source, reading, running), None
        if (min_ratio, min_range) != (None, None):
            kept = np.flatnonzero(varying_rows(data.matrix, min_ratio, min_range))
            if not len(kept):
                raise InputError("The filter keeps no rows. Lower --min-ratio or --min-range.")
            log.info("The filter keeps %s of %s rows", f"{len(kept):,}", f"{data.shape[0]:,}")
            data = data.take(kept)
        if fit_or_plan(model, data, running):
            settings = reading | {"min_ratio": min_ratio, "min_range": min_range}
            given = LabelledRows(data, model.labels_, True)
            summary = publish(model, given, results.coming_from(source, settings), kept)
            print_biclusters(model)
            print_scores(summary)
            log.info("The results are in %s; open report.html", results.folder)
