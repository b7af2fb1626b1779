"""JSON Lines: an object on each line. A small JSON file that holds a list of them reads too.

Arrow parses each block whose records are like the first ones. The standard library takes the
others, for it allows mixed types and says on which line a fault lies.
"""

import json
import logging
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import pyarrow.json

from ...errors import InputError
from ..sources import BATCH_CHARACTERS, MAX_RECORD, ReadOptions, Source
from .fields import Fields, Header, choose_fields, folded
from .files import File, split_lines
from .tables import Records, Table, table_source, with_own_type

_SAMPLE_RECORDS = 1000
_DECODER = json.JSONDecoder(strict=False)

log = logging.getLogger("dcosim")

#: A record's number, which is that of its line unless the file is one list; and its fields.
_Record = tuple[int, dict[str, Any]]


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
    return not file.span and file.head().lstrip().startswith("[")


def _place(file: File, number: int) -> str:
    return f"{file}, record {number}" if _is_list(file) else file.at(number)


def _record(file: File, number: int, value: Any) -> _Record:
    if not isinstance(value, dict | str):
        raise InputError(
            f"{_place(file, number)} holds a {type(value).__name__}. "
            'Each record must be an object, such as {"text": "…"}.'
        )
    return number, {"text": value} if isinstance(value, str) else value


def _listed_records(file: File) -> Iterator[_Record]:
    text, *more = (block for _, block in islice(file.blocks(MAX_RECORD), 2))
    if more:
        raise InputError(
            f"{file} is one JSON list of over {MAX_RECORD:,} characters. Use JSON Lines."
        )
    return (_record(file, *each) for each in enumerate(_parse(text, file, 1), 1))


def _line_records(file: File, first: int, block: str) -> Iterator[_Record]:
    lines = (each for each in enumerate(split_lines(block), first) if each[1].strip())
    return (_record(file, number, _parse(line, file, number)) for number, line in lines)


def _column(records: Sequence[_Record], names: Sequence[str], field: int) -> list[Any]:
    name = names[field]

    def in_any_case(record: dict[str, Any]) -> Any:
        same = (key for key in record if folded(key) == folded(name) and key not in names)
        return record.get(next(same, name))

    return [record[name] if name in record else in_any_case(record) for _, record in records]


def _regular_table(block: str, schema: pa.Schema) -> pa.Table | None:
    """Return a block's records, if every line is one and has each field with its usual type."""
    content = block.encode()
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(content),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(content) + 1),
            pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
        )
    except pa.ArrowException:
        return None
    for name, column in zip(schema.names, table.columns, strict=True):
        # A null that is not spelled out is a missing key, or one in another letter case.
        spelled = (content.count(f'"{name}":{gap}null'.encode()) for gap in ("", " "))
        if column.null_count and column.null_count != sum(spelled):
            return None
    return table if len(table) == content.count(b"\n", 0, -1) + 1 else None


def _records(
    file: File, names: Sequence[str], fields: Fields, schema: pa.Schema
) -> Iterator[Records]:
    wanted = {folded(names[field]) for field in fields.content or fields.keys}
    total = lacking = 0

    def of_table(table: pa.Table, first: int) -> Records:
        def column(field: int) -> pa.Array:
            values = table[names[field]].combine_chunks()
            # The type of a field that has been null so far is a mere guess.
            return pa.nulls(len(values)) if values.null_count == len(values) else values

        return Records(column, lambda row: file.at(first + row))

    def of_objects(records: list[_Record]) -> Records:
        return Records(partial(_column, records, names), lambda row: _place(file, records[row][0]))

    is_list = _is_list(file)
    for first, block in [(1, "")] if is_list else file.blocks(BATCH_CHARACTERS):
        if block and (table := _regular_table(block, schema)):
            total += len(table)
            yield of_table(table, first)
        elif found := list(_listed_records(file) if is_list else _line_records(file, first, block)):
            total += len(found)
            unlike = (record for _, record in found if wanted.isdisjoint(record))
            lacking += sum(wanted.isdisjoint(map(folded, record)) for record in unlike)
            yield of_objects(found)
    if lacking and lacking == total and not file.span:
        raise InputError(f"No record of {file} has the field {min(wanted)!r}. Narrow the glob.")
    if lacking:
        log.warning("%d records of %s lack %r; their rows are empty", lacking, file, min(wanted))


def _open(names: Sequence[str], fields: Fields, schema: pa.Schema, file: File) -> Table:
    header = Header(file.path, names, lambda _: False)
    return Table(header, fields, partial(_records, file, names, fields, schema))


def _sample(file: File) -> list[_Record]:
    blocks = islice(file.blocks(2**18), 32)
    lines = chain.from_iterable(_line_records(file, *block) for block in blocks)
    return list(islice(_listed_records(file) if _is_list(file) else lines, _SAMPLE_RECORDS))


def read(files: Sequence[File], options: ReadOptions) -> Source:
    file, sample = next(((f, found) for f in files if (found := _sample(f))), (files[0], []))
    if not sample:
        raise InputError(f"{file} holds no records. Check the path.")
    names = list(sample[0][1])
    known = set(map(folded, names))
    later = {folded(key): key for _, record in sample for key in record}
    names += [key for fold, key in later.items() if fold not in known]
    column = partial(_column, sample, names)

    def is_numeric(field: int) -> bool:
        numbers = [isinstance(value, int | float) for value in column(field) if value is not None]
        is_text = folded(names[field]) == "text" and len(names) < 6
        return 2 * sum(numbers) > len(numbers) and (all(numbers) or not is_text)

    fields = choose_fields(Header(file.path, names, is_numeric), options)
    types = {i: with_own_type(column(i)).type for i in fields.used}
    types |= {i: pa.float64() for i in fields.content if fields.kind != "text"}
    schema = pa.schema(
        (names[i].encode(errors="replace"), pa.string() if kind == pa.null() else kind)
        for i, kind in types.items()
    )
    opener = partial(_open, names, fields, schema)
    # Spans are cut after the byte of a line feed.
    start = file.first_bytes(2**16)
    split = options.encoding is None and b"\n" in start and not _is_list(file)
    return table_source(opener(file), files, opener, split, meaning="jsonl")
