"""Ingest of raw text: spool it, count it in parallel, choose a vocabulary, renumber."""

import logging
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._matrix.steps import ColumnMap
from .._runtime.stage import Reduction, run_stage
from .._storage.folders import Folder
from .._storage.scratch import read_table, write_tables
from .._text.tokens import Tokenizer, cut_by_bytes
from .._text.vocabulary import EXACT_TOKENS, TermLimits, choose_vocabulary, merge_term_counts
from .._types import Array
from .pieces import Piece, as_arrow, as_text, new_piece
from .sources import BATCH_CHARACTERS, Texts

SNIPPET_CHARACTERS = 240
#: Tokens, their codes and their counts take about this much for one batch of text.
TEXT_TASK_MEMORY = 16 * BATCH_CHARACTERS

log = logging.getLogger("dcosim")


def _runs(batch: Texts) -> Iterator[Texts]:
    """A batch as Arrow strings, cut up if it is large, as it is in a script of wide characters."""
    texts = as_text(batch.texts, lambda number: f"Document {number} of its batch")
    notes = [None if each is None else as_arrow(each) for each in (batch.names, batch.labels)]
    for run in cut_by_bytes(texts, 5 * BATCH_CHARACTERS // 4) if len(texts) else ():
        yield Texts(texts[run], *(None if each is None else each[run] for each in notes))


def spool_texts(batches: Iterable[Texts], folder: Folder, part: int) -> list[Piece]:
    """Only reading is left to this task, for one compressed file cannot be read in parallel."""
    pieces = []
    for number, batch in enumerate(run for each in batches for run in _runs(each)):
        piece = new_piece(folder, f"{part}-{number}", len(batch.texts))
        write_tables(folder / "texts", piece.name, [pa.table({"text": batch.texts})])
        snippets = pc.utf8_slice_codeunits(batch.texts, 0, SNIPPET_CHARACTERS)
        pieces.append(piece.with_notes(batch.labels, name=batch.names, snippet=snippets))
    return pieces


def _count(piece: Piece, tokenizer: Tokenizer) -> Piece:
    texts = read_table(piece.folder / "texts", piece.name)["text"].combine_chunks()
    terms, counts = tokenizer.count(texts)
    df = np.bincount(counts.indices, minlength=len(terms))
    totals = np.bincount(counts.indices, counts.data, len(terms)).astype(np.int64)
    table = pa.table({"term": terms, "df": df, "total": totals})
    write_tables(piece.folder / "terms", piece.name, [table])
    return piece.with_entries(counts, "counted")


def _renumber(piece: Piece) -> Piece:
    vocabulary = read_table(piece.folder, "vocabulary")["term"].combine_chunks()
    terms = read_table(piece.folder / "terms", piece.name)["term"]
    targets = pc.index_in(terms, value_set=vocabulary).fill_null(-1).to_numpy()
    return piece.with_entries(ColumnMap(targets, len(vocabulary))(piece.read()), "renumbered")


def count_terms(
    pieces: list[Piece], tokenizer: Tokenizer, limits: TermLimits, vocabulary: Array | None
) -> tuple[list[Piece], Array]:
    """Turn spooled text into counts over the given vocabulary, or over one chosen by `limits`."""
    folder = pieces[0].folder
    tasks = [partial(_count, piece, tokenizer) for piece in pieces]
    pieces = run_stage("Counting terms", tasks, TEXT_TASK_MEMORY * tokenizer.ngram_range[1])
    (folder / "texts").remove()
    if vocabulary is None:
        n_rows = sum(len(piece.lengths) for piece in pieces)
        tables = [partial(read_table, folder / "terms", piece.name) for piece in pieces]
        job = Reduction(tables, merge_term_counts, partial(choose_vocabulary, limits, n_rows))
        most_terms = min(sum(piece.width for piece in pieces), 2 * EXACT_TOKENS)
        [(terms, exact)] = run_stage("Choosing terms", [job], 200 * most_terms)
        if not exact:
            log.warning("There are over %d distinct tokens; rare ones may be missed", EXACT_TOKENS)
    else:
        terms = pa.array(vocabulary, pa.large_string())
    write_tables(folder, "vocabulary", [pa.table({"term": terms})])
    pieces = run_stage(None, [partial(_renumber, piece) for piece in pieces], TEXT_TASK_MEMORY)
    (folder / "counted").remove()
    (folder / "terms").remove()
    return pieces, terms.to_numpy(zero_copy_only=False)
