"""`dcosim duplicates` and `dcosim export`: the commands that write texts back out."""

import logging
import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from ..errors import InputError
from . import options
from .lookups import deliver, table_file
from .session import session
from .terminal import say

if TYPE_CHECKING:
    from .._ingest.dataset import Dataset
    from .._retrieval.copies import Copies
    from .._types import Array

log = logging.getLogger("dcosim")

_Options = dict[str, Any]
#: Whoever chooses the terms wants those compared, and not the words.
_TERM_OPTIONS = (
    *("min_df", "max_df", "max_features", "stop_words", "ngram_range", "token_pattern"),
    *("lowercase", "stem", "stem_language", "weighting", "keep_columns", "by"),
)

_min_score = click.option(
    "--min-score",
    type=click.FloatRange(0, 1, min_open=True),
    help="The least score of a copy, where 1 is the same.  [default: 0.9]",
)
_compare = click.option(
    "--compare",
    type=click.Choice(["words", "vectors", "columns"]),
    help="What makes a copy.  [default: vectors if there are any, otherwise words]",
)


def _given(**values: Any) -> _Options:
    return {name: value for name, value in values.items() if value is not None}


def _checked_compare(compare: str | None, given: _Options, has_file: bool) -> str:
    """Return what the options ask to compare, and refuse those that would then be ignored."""
    if compare is None and not given.keys().isdisjoint(_TERM_OPTIONS):
        compare = "columns"
    if compare in ("words", "vectors"):
        options.refuse_unused(given, _TERM_OPTIONS, f"the rows' {compare} are compared")
    if compare in ("words", "columns"):
        reason = f"the rows' {compare} are compared, as the other options ask"
        options.refuse_unused(given, ("encoder", "vectors", "pooling"), reason)
    if not has_file:
        unused = ("time", "time_format", "keep") + ("label",) * (given.get("by") != "smi")
        options.refuse_unused(given, unused, "only the file of --cleaned carries fields along")
    return compare or "auto"


def _read_to_compare(
    source: str, compare: str, reading: _Options, preparing: _Options
) -> "Dataset":
    from .._retrieval.words import split_words
    from .inputs import is_text_file, prepared, read_input

    if not is_text_file(source, reading):
        data = read_input(source, None, reading, {})
        return prepared(data, preparing) if compare == "columns" else data
    terms: _Options = {"min_df": 1, "max_df": 1.0, "max_features": 10**6, "stop_words": []}
    if compare != "columns":
        # The terms go unused, so a text's first character will do for them.
        return read_input(source, None, terms | {"token_pattern": r"^\s*(\S)"} | reading, {})
    if "token_pattern" not in reading:
        terms["tokenizer"] = split_words
    return prepared(read_input(source, None, terms | reading, {}), {"weighting": "log"} | preparing)


def _read_against(source: str, data: "Dataset", compare: str) -> "Dataset":
    """Return the other corpus, read as `data` was."""
    from .._corpus.columns import Columns
    from .._ingest.store import is_store, open_dataset

    if compare == "columns" and data.is_text:
        raise InputError(
            "--against compares words or vectors, for two corpora choose different terms. "
            "Leave out the options for terms and weights."
        )
    if is_store(source) and data.is_text:
        return open_dataset(source)
    # Vectors that the user gave cannot be made for other rows, but a field of them can be read.
    has_source = data.reading.encoder is not None or data.reading["vectors"] is not None
    columns = Columns.of(data, uses_vectors=has_source and compare in ("auto", "vectors"))
    return columns.align(source, "duplicates", is_raw=True)


def _list_copies(copies: "Copies", out: str | None, overwrite: bool) -> None:
    from .._retrieval.text_table import names_at

    rows, table = copies.lines()
    if copies.against is not None:
        table["copy_of"] = names_at(copies.against, table["group"].to_numpy())
    if copies.data.snippets is not None:
        table["snippet"] = copies.data.snippets[rows]
    deliver([table], out, overwrite)
    dropped, size = len(copies.dropped.rows), copies.data.shape[0]
    counts = (f"{n:,}" for n in (size, dropped, table["group"].nunique(), size - dropped))
    log.info("Of %s rows, %s are copies, in %s groups, and %s are kept", *counts)


@click.command()
@click.argument("source", metavar="INPUT")
@click.option("--against", metavar="OTHER", help="List the rows that have a copy in this input.")
@click.option("--cleaned", metavar="FILE", help="Write the rows to keep: .csv, .jsonl, .parquet.")
@_min_score
@_compare
@options.neighbors
@table_file
@options.preparing
@options.querying
@options.ingesting
def duplicates(
    source: str, against: str | None, cleaned: str | None, compare: str | None, out: str | None,
    overwrite: bool, preparing: _Options, running: _Options, reading: _Options, **search: Any,
) -> None:  # fmt: skip
    """Print, as CSV, the groups of rows that are near copies of each other, largest first.

    With --encoder or --vectors, copies are by meaning.
    """
    written = out or cleaned
    with session(running, written and (os.path.dirname(written) or ".")):
        from .._display.tables import check_table_file
        from .._retrieval.copies import Copies
        from .._retrieval.text_table import TextTable, checked_kind
        from .._storage.folders import open_folder

        compare = _checked_compare(compare, reading | preparing, cleaned is not None)
        check_table_file(out, overwrite)
        if cleaned is not None:
            checked_kind(cleaned, overwrite)
            if out is not None and open_folder(out) == open_folder(cleaned):
                raise InputError("--out and --cleaned name one file. Give each its own.")
        data = _read_to_compare(source, compare, reading, preparing)
        if cleaned is not None and data.texts is None:
            raise InputError(
                f"--cleaned writes texts, and {source} holds none. In Python, "
                "ingest(corpus.without_copies(), store) writes the rows of a matrix."
            )
        other = None if against is None else _read_against(against, data, compare)
        if other is not None and other.vectors is None and "vectors" in reading:
            raise InputError(
                f"{against} has no vectors. Make it a store with its own first: "
                "dcosim ingest OTHER STORE --vectors FILE"
            )
        copies = Copies.of(data, against=other, compare=compare, **_given(**search))
        # The file comes first, for a reader of the list may leave early.
        if cleaned is not None:
            kept = copies.kept_rows
            labels = {} if data.labels is None else {"label": data.labels[kept]}
            TextTable(data, kept, labels).write(cleaned, overwrite)
            log.info("Wrote %s", cleaned)
        _list_copies(copies, out, overwrite)


def _even_sample(rows: "Array", labels: "Array", size: int, seed: int) -> "Array":
    """Return at most `size` of the rows from each cluster. A larger sample holds a smaller."""
    import numpy as np

    draws = np.random.default_rng(seed).random(len(labels))
    rows = rows[np.lexsort((draws[rows], labels[rows]))]
    ranks = np.arange(len(rows)) - np.searchsorted(labels[rows], labels[rows])
    if small := int(np.count_nonzero(ranks == 0) - np.count_nonzero(ranks == size - 1)):
        log.warning("Topics with fewer than %s rows, which give all they have: %d", size, small)
    return np.sort(rows[ranks < size])


@click.command()
@click.argument("place", metavar="DIR")
@click.option("--out", "-o", required=True, metavar="FILE", help="A .csv, .jsonl or .parquet file.")
@click.option("--cluster", "clusters", type=int, multiple=True, metavar="N", help="Repeatable.")
@click.option("--per-cluster", type=click.IntRange(1), metavar="N", help="A sample of N from each.")
@click.option("--seed", type=click.IntRange(0), metavar="N", help="Of the sample.  [default: 0]")
@click.option("--without-copies", is_flag=True, help="Keep the first of each group of copies.")
@_min_score
@_compare
@click.option("--overwrite", is_flag=True, help="Replace the file.")
@options.querying
def export(
    place: str, out: str, clusters: tuple[int, ...], per_cluster: int | None, seed: int | None,
    without_copies: bool, overwrite: bool, running: _Options, **search: Any,
) -> None:  # fmt: skip
    """Write whole texts with their topics and fields, from the results in DIR.

    Rows that were set aside, or have no topic, are left out.
    """
    with session(running, os.path.dirname(out) or "."):
        import numpy as np

        from .._display.text import counted
        from .._estimators.clusterer import clusters_of
        from .._retrieval.copies import Copies
        from .._retrieval.text_table import TextTable, checked_kind
        from .stored_rows import StoredTopics

        search = _given(**search)
        if not without_copies:
            options.refuse_unused(search, list(search), "it goes with --without-copies")
        if per_cluster is None:
            options.refuse_unused(_given(seed=seed), ["seed"], "it goes with --per-cluster")
        checked_kind(out, overwrite)
        stored = StoredTopics.at(place)
        if (labels := stored.labels) is None:
            raise InputError(f"{place} is not a folder of results from `dcosim cocluster`.")
        data, chosen = stored.with_latest_fields(), clusters_of(stored.model).checked(clusters)
        rows = np.flatnonzero(np.isin(labels, chosen) if chosen else labels >= 0)
        if without_copies and len(rows):
            unnamed = replace(data, row_names=None, snippets=None, labels=None, fields=None)
            kept = Copies.of(unnamed.take(rows), **search).kept_rows
            log.info("Copies left out: %s", f"{len(rows) - len(kept):,}")
            rows = rows[kept]
        if per_cluster is not None:
            rows = _even_sample(rows, labels, per_cluster, seed or 0)
        TextTable(data, rows, stored.topics_of(rows)).write(out, overwrite)
        topics = counted(len(np.unique(labels[rows])), "topic")
        say(f"{out} holds {counted(len(rows), 'row')} of {topics}, out of {len(labels):,} rows.")
