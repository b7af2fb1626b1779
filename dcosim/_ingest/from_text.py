"""Ingest of raw text: spool it, count it in parallel, choose a vocabulary, renumber."""

import logging
import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._matrix.steps import ColumnMap
from .._runtime.run import discard, remove_by_tasks
from .._runtime.stage import Reduction, run_stage
from .._storage.folders import Folder
from .._storage.scratch import read_table, write_tables
from .._text import repeats
from .._text.tokens import Tokenizer, cut_by_bytes
from .._text.vocabulary import EXACT_TOKENS, TermLimits, choose_vocabulary, merge_term_counts
from .._types import Array
from .pieces import Piece, as_arrow, as_text, new_piece
from .resuming import Markers
from .sources import BATCH_CHARACTERS, Texts
from .texts import KeptTexts, are_tokens, joined, read_texts, write_texts
from .vectors import with_carried

SNIPPET_CHARACTERS = 240
#: Tokens, their codes and their counts take about this much for one batch of text.
TEXT_TASK_MEMORY = 16 * BATCH_CHARACTERS

log = logging.getLogger("dcosim")


def _runs(batch: Texts) -> Iterator[Texts]:
    """Yield a batch in Arrow, cut up if it is large, as it is in a script of wide characters."""
    texts = batch.texts
    if are_tokens(texts):
        texts = texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts
        texts = texts.cast(pa.large_list(pa.large_string()))
    else:
        texts = as_text(texts, lambda number: f"Document {number} of its batch")
    notes = [None if each is None else as_arrow(each) for each in (batch.names, batch.labels)]
    notes.append(batch.fields)
    for run in cut_by_bytes(joined(texts), 5 * BATCH_CHARACTERS // 4) if len(texts) else ():
        yield Texts(texts[run], *(None if each is None else each[run] for each in notes))


def spool_texts(
    home: Folder, vector_field: str | None, batches: Iterable[Texts], folder: Folder, part: int
) -> list[Piece]:
    """Write the texts to `home`. Others count them, for not every file is read in parallel."""
    pieces = []
    for number, batch in enumerate(run for each in batches for run in _runs(each)):
        piece = new_piece(folder, f"{part}-{number}", len(batch.texts))
        piece = replace(piece, texts=write_texts(home / piece.name, batch.texts))
        piece = piece.with_labels(batch.labels).with_note("name", batch.names)
        pieces.append(with_carried(piece, batch.fields, vector_field))
    return pieces


def _searched_parts(read: Callable[[], pa.Array], tokenizer: Tokenizer) -> list[str]:
    if are_tokens(texts := read()):
        return []
    return [repeats.searched_part(text or "") for text in tokenizer.stripped(texts).to_pylist()]


def _learn_repeats(texts: KeptTexts, tokenizer: Tokenizer) -> tuple[str, ...]:
    n_rows = sum(texts.sizes)
    length = min(texts.n_bytes / n_rows, 2 * repeats.END_CHARACTERS)
    size = int(min(n_rows, repeats.SAMPLE_TEXTS, repeats.SAMPLE_CHARACTERS / length))
    rows = np.sort(np.random.default_rng(0).choice(n_rows, size, replace=False))
    tasks = [partial(_searched_parts, read, tokenizer) for read in texts.readers(rows)]
    job = Reduction(tasks, operator.add, repeats.learn_repeats)
    [passages] = run_stage("Finding repeats", [job], TEXT_TASK_MEMORY)
    return passages


def with_repeats(texts: KeptTexts, tokenizer: Tokenizer, markers: Markers) -> Tokenizer:
    """Return the tokenizer with any passages that it is to strip, learnt from a sample."""
    if not tokenizer.must_learn:
        return tokenizer
    learn = markers.task("repeats", partial(_learn_repeats, texts, tokenizer))
    return replace(tokenizer, repeats=learn())


def _count(piece: Piece, tokenizer: Tokenizer) -> Piece:
    assert piece.texts is not None
    texts = tokenizer.stripped(read_texts(piece.texts))
    table, counts = tokenizer.tally(texts)
    write_tables(piece.folder / "terms", piece.name, [table])
    snippets = pc.utf8_slice_codeunits(joined(texts), 0, SNIPPET_CHARACTERS)
    return piece.with_entries(counts, "counted").with_note("snippet", snippets)


def _renumber(piece: Piece, tokenizer: Tokenizer) -> Piece:
    vocabulary = read_table(piece.folder, "vocabulary")["term"].combine_chunks()
    targets = tokenizer.columns_of(read_table(piece.folder / "terms", piece.name), vocabulary)
    return piece.with_entries(ColumnMap(targets, len(vocabulary))(piece.read()), "renumbered")


def _choose_terms(pieces: list[Piece], limits: TermLimits) -> pa.Array:
    n_rows = sum(len(piece.lengths) for piece in pieces)
    tables = [partial(read_table, piece.folder / "terms", piece.name) for piece in pieces]
    job = Reduction(tables, merge_term_counts, partial(choose_vocabulary, limits, n_rows))
    most_terms = min(sum(piece.width for piece in pieces), 2 * EXACT_TOKENS)
    [(terms, exact)] = run_stage("Choosing terms", [job], 200 * most_terms)
    if not exact:
        log.warning("There are over %d distinct tokens; rare ones may be missed", EXACT_TOKENS)
    return terms


def count_terms(
    pieces: list[Piece],
    tokenizer: Tokenizer,
    limits: TermLimits,
    vocabulary: Array | None,
    markers: Markers,
) -> tuple[list[Piece], Array]:
    """Turn spooled text into counts over the given vocabulary, or over one chosen by `limits`."""
    folder = pieces[0].folder

    def stage(label: str | None, task: Any, given: list[Piece], memory: int) -> list[Piece]:
        done = markers / task.__name__
        jobs = [done.task(piece.name, partial(task, piece, tokenizer)) for piece in given]
        return run_stage(label, jobs, memory)

    pieces = stage("Counting terms", _count, pieces, TEXT_TASK_MEMORY * tokenizer.ngram_range[1])
    if vocabulary is None:
        terms = markers.task("terms", partial(_choose_terms, pieces, limits))()
    else:
        terms = pa.array(vocabulary, pa.large_string())
    write_tables(folder, "vocabulary", [pa.table({"term": terms})])
    pieces = stage(None, _renumber, pieces, TEXT_TASK_MEMORY)
    remove_by_tasks(folder / "counted")
    discard(folder / "terms")
    return pieces, terms.to_numpy(zero_copy_only=False)
