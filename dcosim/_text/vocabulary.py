"""Choosing which terms become columns."""

import logging
from dataclasses import dataclass
from numbers import Integral

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._checks import check_count, check_number
from .._runtime.settings import releasing_memory
from .._types import Array
from ..errors import InputError

#: Up to this many distinct tokens, the vocabulary is chosen from exact counts.
EXACT_TOKENS = 1_000_000
DEFAULT_MAX_FEATURES = 100_000
#: Texts count as long from this many distinct terms, on average.
_LONG_TEXT = 30

log = logging.getLogger("dcosim")


def _too_rare(df: Array, totals: Array, n_rows: int) -> Array:
    """Return which terms the default `min_df` removes. Small corpora and short texts spare few."""
    if n_rows < 100:
        return df < 1
    if n_rows < 2000 or df.sum() < _LONG_TEXT * n_rows:
        return df < 2
    # A word that a few long texts keep repeating is what they are about.
    return (df < 2) | ((df < 5) & (totals < 3 * df))


def _boilerplate(df: Array, n_rows: int) -> Array:
    """Return which terms the default `max_df` removes: those in nearly all rows, if enough stay."""
    common, constant = df > 0.9 * n_rows, df > 0.99 * n_rows
    if n_rows >= 100 and df[~common].sum() >= _LONG_TEXT * n_rows:
        return common
    # In short texts one or two such words are the subject, but many are a template.
    if n_rows >= 100 and constant.sum() >= 5 and df[~constant].sum() >= 3 * n_rows:
        return constant
    return np.zeros(len(df), bool)


@dataclass(frozen=True)
class TermLimits:
    """Limits on terms, as in scikit-learn: a whole number counts rows; a fraction is a share."""

    min_df: float | None = None
    max_df: float | None = None
    max_features: int | None = None

    def __post_init__(self) -> None:
        for name, limit in (("min_df", self.min_df), ("max_df", self.max_df)):
            if isinstance(limit, Integral):
                check_count(name, limit, least=0)
            elif limit is not None:
                check_number(f"{name}, as a share of the rows,", limit, most=1)
        if self.max_features is not None:
            check_count("max_features", self.max_features)

    def choose(self, df: Array, totals: Array, n_rows: int, for_text: bool) -> Array:
        """Return the numbers of the terms to keep, rising. Text has defaults; a matrix has none."""

        def rows(limit: float | None, default: float) -> float:
            if limit is None:
                return default
            return limit if isinstance(limit, Integral) else limit * n_rows

        kept = (df >= rows(self.min_df, 0)) & (df <= rows(self.max_df, n_rows))
        if not kept.any():
            raise InputError(
                "No terms are left. Check that the text field holds text; "
                "then lower min_df, raise max_df, or change stop_words or token_pattern."
            )
        if for_text:
            topical = kept.copy()
            if self.min_df is None:
                topical &= ~_too_rare(df, totals, n_rows)
            if self.max_df is None:
                topical &= ~_boilerplate(df, n_rows)
            kept = topical if topical.any() else kept
        chosen = np.flatnonzero(kept)
        limit = self.max_features or (DEFAULT_MAX_FEATURES if for_text else len(df))
        if len(chosen) > limit and self.max_features is None:
            log.info(
                "Keeping the %d most frequent of %d terms; see max_features", limit, len(chosen)
            )
        # The very sort that scikit-learn uses, so that ties fall as they do there.
        return np.sort(chosen[(-totals[chosen]).argsort()[:limit]])


def _sums(codes: Array, values: pa.ChunkedArray, size: int) -> Array:
    sums = np.zeros(size, np.int64)
    np.add.at(sums, codes, values.to_numpy())
    return sums


def sum_by_key(first: pa.Table, second: pa.Table) -> pa.Table:
    """Add two tables of counts by their first column. Arrow's group_by needs far more memory.

    A further column of strings must follow from the first, and is carried along.
    """
    keys, *others = pa.concat_tables([first, second]).columns
    if not len(keys):
        return first
    with releasing_memory():
        chunks = pc.dictionary_encode(keys).chunks
    distinct, codes = chunks[-1].dictionary, np.concatenate([chunk.indices for chunk in chunks])

    def merged(column: pa.ChunkedArray) -> Array | pa.ChunkedArray:
        if not pa.types.is_large_string(column.type):
            return _sums(codes, column, len(distinct))
        rows = np.empty(len(distinct), np.int64)
        rows[codes] = np.arange(len(codes))
        return column.take(rows)

    return pa.table([distinct, *map(merged, others)], first.column_names)


def merge_term_counts(first: pa.Table, second: pa.Table) -> pa.Table:
    """Add two tables of `Tokenizer.tally`, keeping at most `EXACT_TOKENS` words, the commonest."""
    merged = sum_by_key(first, second)
    if len(merged) <= EXACT_TOKENS:
        return merged
    return merged.take(pc.array_sort_indices(merged["df"], order="descending")[:EXACT_TOKENS])


def group_by_key(words: pa.Table) -> tuple[Array, Array]:
    """Return the group of each word of a `Tokenizer.tally`, and each group's commonest word."""
    keys = pc.coalesce(words["key"], words["term"]).combine_chunks()
    groups = pc.dictionary_encode(keys).indices.to_numpy()
    order = pc.sort_indices(words, [("total", "descending"), ("term", "ascending")]).to_numpy()
    return groups, order[np.unique(groups[order], return_index=True)[1]].astype(np.int64)


def choose_vocabulary(limits: TermLimits, n_rows: int, counts: pa.Table) -> tuple[pa.Array, bool]:
    """Return the terms to keep, each as its commonest word, sorted; and whether all was counted."""
    is_exact = len(counts) < EXACT_TOKENS
    if "key" in counts.column_names and counts["key"].null_count < len(counts):
        groups, leaders = group_by_key(counts)
        sums = {name: _sums(groups, counts[name], len(leaders)) for name in ("df", "total")}
        counts = pa.table({"term": counts["term"].take(leaders), **sums})
    counts = counts.sort_by("term")
    chosen = limits.choose(counts["df"].to_numpy(), counts["total"].to_numpy(), n_rows, True)
    return counts["term"].take(chosen).combine_chunks(), is_exact
