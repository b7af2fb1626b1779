"""JSON Lines: an object on each line. A small JSON file that holds a list of them reads too."""

import json
import logging
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

from ...errors import InputError
from ..sources import MAX_RECORD, Batch, ReadOptions, Source, in_batches
from .fields import Fields, Header, Records, choose_fields, folded
from .files import File, source_of

_SAMPLE_RECORDS = 1000
_DECODER = json.JSONDecoder(strict=False)

log = logging.getLogger("dcosim")

#: A record's number, its length in characters, and its fields.
_Record = tuple[int, int, dict[str, Any]]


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
    return file.head().lstrip().startswith("[")


def _values(file: File, is_list: bool) -> Iterator[tuple[int, int, Any]]:
    if not is_list:
        lines = ((number, line) for number, line in file.lines() if line and not line.isspace())
        return ((number, len(line), _parse(line, file, number)) for number, line in lines)
    text, *more = (block for _, block in islice(file.blocks(MAX_RECORD), 2))
    if more:
        raise InputError(
            f"{file} is one JSON list of over {MAX_RECORD:,} characters. Use JSON Lines."
        )
    return ((number, 0, value) for number, value in enumerate(_parse(text, file, 1), 1))


def _place(file: File, is_list: bool, number: int) -> str:
    return f"{file}, record {number}" if is_list else file.at(number)


def _records(file: File, is_list: bool) -> Iterator[_Record]:
    for number, length, value in _values(file, is_list):
        if not isinstance(value, dict | str):
            raise InputError(
                f"{_place(file, is_list, number)} holds a {type(value).__name__}. "
                'Each record must be an object, such as {"text": "…"}.'
            )
        yield number, length, {"text": value} if isinstance(value, str) else value


def _column(records: list[dict[str, Any]], names: Sequence[str], field: int) -> list[Any]:
    name = names[field]

    def in_any_case(record: dict[str, Any]) -> Any:
        same = (key for key in record if folded(key) == folded(name) and key not in names)
        return record.get(next(same, name))

    return [record[name] if name in record else in_any_case(record) for record in records]


def _as_records(batch: list[_Record], names: Sequence[str], file: File, is_list: bool) -> Records:
    column = partial(_column, [record for _, _, record in batch], names)
    return Records(column, lambda row: _place(file, is_list, batch[row][0]))


def _read(file: File, names: Sequence[str], fields: Fields) -> Iterator[Batch]:
    is_list = _is_list(file)
    wanted = {folded(names[field]) for field in fields.content or fields.keys}
    total = lacking = 0
    for batch in in_batches(_records(file, is_list), lambda record: record[1]):
        total += len(batch)
        unlike = (record for _, _, record in batch if wanted.isdisjoint(record))
        lacking += sum(wanted.isdisjoint(map(folded, record)) for record in unlike)
        yield fields.batch(_as_records(batch, names, file, is_list))
    if lacking and lacking == total:
        raise InputError(f"No record of {file} has the field {min(wanted)!r}. Narrow the glob.")
    if lacking:
        log.warning("%d records of %s lack %r; their rows are empty", lacking, file, min(wanted))


def _header(files: Sequence[File]) -> Header:
    for file in files:
        first = islice(_records(file, _is_list(file)), _SAMPLE_RECORDS)
        if sample := [record for *_, record in next(in_batches(first, lambda r: r[1]), [])]:
            break
    else:
        raise InputError(f"{files[0]} holds no records. Check the path.")
    names = list(sample[0])
    known = set(map(folded, names))
    later = {folded(key): key for record in sample for key in record}
    names += [key for fold, key in later.items() if fold not in known]

    def is_numeric(field: int) -> bool:
        values = [value for value in _column(sample, names, field) if value is not None]
        return 2 * sum(isinstance(value, int | float) for value in values) > len(values)

    return Header(file.path, names, is_numeric)


def read(files: Sequence[File], options: ReadOptions) -> Source:
    header = _header(files)
    fields = choose_fields(header, options)
    parts = [partial(_read, file, header.names, fields) for file in files]
    return source_of(fields.kind, files, parts, column_names=fields.column_names(header))
