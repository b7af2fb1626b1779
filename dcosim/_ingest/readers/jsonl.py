"""JSON Lines: an object on each line. A small JSON file that holds a list of them reads too.

Arrow parses plain blocks, without the GIL. It names no line and knows no field of mixed types or
letter cases, so the standard library parses the others.
"""

import contextlib
import json
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from ...errors import InputError
from ..sources import BATCH_CHARACTERS, ReadOptions, Source, in_batches
from .fields import Fields, Header, choose_fields, folded, named_fields
from .files import File
from .shares import shares_of
from .tables import Records, Table, first_table, table_source
from .values import counting, starts_with_vector

_SAMPLE_RECORDS = 1000
_DECODER = json.JSONDecoder(strict=False)
_PLAIN_TYPES = {str: pa.string(), int: pa.int64()}

log = logging.getLogger("dcosim")


def _parse(text: str, file: File, line: int) -> Any:
    try:
        return _DECODER.decode(text)
    except (ValueError, RecursionError) as error:
        line += getattr(error, "lineno", 1) - 1
        raise InputError(
            f"{file.at(line)} is not valid JSON: {getattr(error, 'msg', error)}. "
            "Each line must hold one whole object; check that the file is not cut off."
        ) from None


def _is_list(file: File) -> bool:
    return file.span is None and file.head().lstrip().startswith("[")


def _objects(
    file: File, lines: Iterable[tuple[int, str]] | None = None
) -> Iterator[tuple[int, str, dict[str, Any]]]:
    """Yield the length, place and fields of each record: of these lines, or of the whole file."""
    if lines is None and _is_list(file):
        listed = _parse(file.whole_text("It is one JSON list; use JSON Lines."), file, 1)
        values = ((0, f"{file}, record {n}", value) for n, value in enumerate(listed, 1))
    else:
        filled = ((n, line) for n, line in lines or file.lines() if line.strip())
        values = ((len(line), file.at(n), _parse(line, file, n)) for n, line in filled)
    for length, place, value in values:
        if not isinstance(value, dict | str):
            raise InputError(
                f"{place} holds a {type(value).__name__}. "
                'Each record must be an object, such as {"text": "…"}.'
            )
        yield length, place, {"text": value} if isinstance(value, str) else value


def _column(objects: Sequence[dict[str, Any]], names: Sequence[str], field: int) -> list[Any]:
    name = names[field]

    def in_any_case(each: dict[str, Any]) -> Any:
        same = (key for key in each if folded(key) == folded(name) and key not in names)
        return each.get(next(same, name))

    return [each[name] if name in each else in_any_case(each) for each in objects]


def _plain_table(
    block: str, names: Sequence[str], label: str | None = None, are_all: bool = False
) -> pa.Table | None:
    """Return these fields if every line has them, as strings or integers like the first.

    Lines may lack the `label` if the first does. `are_all` allows no other fields.
    """
    others = "error" if are_all else "ignore"
    # A line that is no object, or a field of another type, raises one of these.
    with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
        first = _DECODER.raw_decode(block)[0]
        is_unlabelled = label is not None and folded(label) not in map(folded, first)
        first = {label: "", **first} if is_unlabelled else first
        schema = pa.schema({name: _PLAIN_TYPES[type(first[name])] for name in names})
        content = np.frombuffer(block.encode(), np.uint8)
        table = pyarrow.json.read_json(
            pa.BufferReader(pa.py_buffer(content)),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(content) + 1),
            pyarrow.json.ParseOptions(schema, unexpected_field_behavior=others),
        ).combine_chunks()
        table.validate(full=True)
        # Arrow also takes objects that share a line, or run over several.
        breaks = np.flatnonzero(content[:-1] == ord("\n"))
        is_joint = (content[breaks - 1] == ord("}")) & (content[breaks + 1] == ord("{"))
        is_aligned = len(table) == len(breaks) + 1 and is_joint.all()
        gapped = {name for name in table.column_names if table[name].null_count}
        return table if is_aligned and gapped <= ({label} if is_unlabelled else set()) else None
    return None


def _check_no_new_column(names: Sequence[str], places: Sequence[str], objects: Any) -> None:
    exact, known = set(names), set(map(folded, names))
    for place, record in zip(places, objects, strict=True):
        if new := [key for key in record.keys() - exact if folded(key) not in known]:
            raise InputError(
                f"{place} has the field {min(new)!r}, which the first records lack. "
                "Give every record of a dense table the same fields."
            )


def _records(names: Sequence[str], fields: Fields, file: File) -> Iterator[Records]:
    wanted, lacking = {folded(names[field]) for field in fields.content or fields.keys}, 0
    used = [names[field] for field in fields.used]
    is_dense = fields.kind == "rows" and not fields.is_packed
    label = None if fields.label is None else names[fields.label]

    def lacks(record: dict[str, Any]) -> bool:
        return wanted.isdisjoint(record) and wanted.isdisjoint(map(folded, record))

    for line, block in [(0, "")] if _is_list(file) else file.blocks(BATCH_CHARACTERS):
        if table := _plain_table(block, used, label, is_dense):
            columns = {field: table[names[field]].chunk(0) for field in fields.used}
            yield Records(columns.__getitem__, counting(f"{file}, line", line))
            continue
        lines = enumerate(block.split("\n"), line) if line else None
        for batch in in_batches(_objects(file, lines), itemgetter(0)):
            _, places, objects = zip(*batch, strict=True)
            if is_dense:
                _check_no_new_column(names, places, objects)
            lacking += sum(map(lacks, objects))
            yield Records(partial(_column, objects, names), places.__getitem__)
    if lacking and all(lacks(record) for *_, record in _objects(file.whole)):
        raise InputError(f"No record of {file} has the field {min(wanted)!r}. Narrow the glob.")
    if lacking:
        where = f"{file.at(file.first_line)} onward," if file.span else file
        log.warning("%d records of %s lack %r; their rows are empty", lacking, where, min(wanted))


def _table(names: Sequence[str], fields: Fields, file: File) -> Table:
    return Table(Header(str(file), names), fields, file, partial(_records, names, fields))


def _first_having(name: str, files: Sequence[File]) -> Iterator[dict[str, Any]]:
    """Yield the first record with this field, if any. Only blocks that spell it are parsed."""
    spellings = "|".join(map(re.escape, {name, json.dumps(name)[1:-1]}))
    key = re.compile(rf'"\s*(?:{spellings})\s*"\s*:', re.IGNORECASE)
    for file in files:
        blocks = (each for each in file.blocks() if key.search(each[1]))
        lines = (each for n, block in blocks for each in enumerate(block.split("\n"), n))
        for *_, record in _objects(file, None if _is_list(file) else lines):
            if folded(name) in map(folded, record):
                yield record
                return


def _sampled_table(options: ReadOptions, files: Sequence[File], file: File) -> Table | None:
    batches = in_batches(islice(_objects(file), _SAMPLE_RECORDS), itemgetter(0))
    if not (sample := [each for *_, each in next(batches, [])]):
        return None
    with contextlib.suppress(InputError):
        return _table_like(sample, options, file)
    # A field may start after the sample, or in a later file.
    named = named_fields(options) | set(
        map(folded, [*(options.carried or ()), options.value or ""])
    )
    wanted = named - {""} | ({"text"} if options.text is None and options.row is None else set())
    absent = sorted(wanted - {folded(key) for each in sample for key in each})
    late = [record for name in absent for record in _first_having(name, files)]
    return _table_like(sample + late, options, file)


def _table_like(sample: Sequence[dict[str, Any]], options: ReadOptions, file: File) -> Table:
    names, known = list(sample[0]), set(map(folded, sample[0]))
    later = {folded(key): key for each in sample for key in each}
    names += [key for fold, key in later.items() if fold not in known]

    def is_numeric(field: int) -> bool:
        values = (value for value in _column(sample, names, field) if value is not None)
        numbers = [isinstance(value, int | float) for value in values]
        is_text = folded(names[field]) == "text" and len(names) < 6
        return 2 * sum(numbers) > len(numbers) and (all(numbers) or not is_text)

    def is_vector(field: int) -> bool:
        return starts_with_vector(_column(sample, names, field))

    fields = choose_fields(Header(str(file), names, is_numeric, is_vector=is_vector), options)
    if fields.kind == "text" and fields.label is None:  # labels too may start later
        names, fields = [*names, "label"], replace(fields, label=len(names))
    return _table(names, fields, file)


def read(files: Sequence[File], options: ReadOptions) -> Source:
    first = first_table(files, partial(_sampled_table, options, files))
    opener = partial(_table, first.header.names, first.fields)
    shares = partial(shares_of, files, is_whole=_is_list)
    return table_source(first, files, opener, shares, meaning="jsonl")
