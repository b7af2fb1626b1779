"""Reading the field of dates. Whether days or months come first is settled for the whole field."""

import logging
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import pandas as pd
import pyarrow as pa
from pandas.tseries.api import guess_datetime_format

from .._runtime.stage import run_stage
from ..errors import InputError
from .names import as_strings
from .pieces import Piece, as_arrow

log = logging.getLogger("dcosim")

_MEMORY = 2**26
#: The values of `time_format` for numbers that count from 1970.
_UNITS = ("s", "ms", "us", "ns")
_DAY_AND_MONTH = r"(?<![\d:/.-])(\d\d?) ?[/. -] ?(\d\d?) ?[/. -] ?(?:\d{4}|\d\d)(?![\d:])"
_MAY_START_WITH_YEAR = r"\d\d-\d\d-(?:[0-2]\d|3[01])(?!\d)"
_OFFSET = r"(?i):\d\d(?:\.\d+)? ?(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)$"
#: The parser would complete these from today's date, or take a count for a date.
_NO_DATE = (
    r"(?i)\D*|\d\d?:[\d:.]+ ?(?:[ap]m)?|(?!(?:[12]\d{3}|[12]\d{7}|[12]\d{13})$)-?\d+(?:\.\d+)?"
)
_BLANK = ("", "na", "n/a", "nan", "nat", "null", "none", "-")


@dataclass(frozen=True)
class DateField:
    name: str
    format: str | None = None
    #: Whether 01/02/2024 is in February; None if that is not known.
    day_first: bool | None = None


def _distinct(column: pa.ChunkedArray) -> tuple[pd.Series, pa.Array]:
    """Return the distinct values as strings, and each row's place among them."""
    encoded = as_strings(as_arrow(column)).dictionary_encode()
    texts = pd.Series(encoded.dictionary.to_pylist(), dtype=object).str.strip()
    return texts.mask(texts.str.lower().isin(_BLANK), ""), encoded.indices


def _column(field: DateField, piece: Piece) -> pa.ChunkedArray | None:
    """Return the piece's dates, if they are still to be parsed."""
    if piece.fields is None or field.name not in piece.fields.column_names:
        return None
    kind = piece.fields[field.name].type
    is_done = pa.types.is_timestamp(kind) or pa.types.is_date(kind) or kind == pa.null()
    return None if is_done else piece.read_fields()[field.name]


def _examples(field: DateField, piece: Piece) -> dict[str, str]:
    """Return a date for each thing that seems to come first: "day", "month", "either", "year"."""
    if (column := _column(field, piece)) is None:
        return {}
    texts = _distinct(column)[0]
    first, second = texts.str.extract(_DAY_AND_MONTH).astype(float).to_numpy().T
    either = (first <= 12) & (second <= 12) & (first != second)
    kinds = {"day": (first > 12) & (second <= 12), "month": (second > 12) & (first <= 12)}
    kinds["either"] = either
    kinds["year"] = kinds["day"] & texts.str.match(_MAY_START_WITH_YEAR).to_numpy(bool)
    return {kind: texts[where].iloc[0] for kind, where in kinds.items() if where.any()}


def _day_comes_first(field: DateField, pieces: Sequence[Piece]) -> bool | None:
    found = run_stage(None, [partial(_examples, field, piece) for piece in pieces], _MEMORY)
    seen = {kind: text for examples in reversed(found) for kind, text in examples.items()}
    if "year" in seen and field.day_first is None:
        raise InputError(
            f"In the field {field.name!r}, {seen['year']!r} could have the day or the year first. "
            "Say which with time_format (--time-format), such as '%d-%m-%y' or '%y-%m-%d'."
        )
    if "day" in seen and "month" in seen:
        raise InputError(
            f"The field {field.name!r} has the day first in {seen['day']!r}, but the month first "
            f"in {seen['month']!r}. Write all its dates one way."
        )
    for kind in {"day", "month"} & set(seen):
        log.info("The dates in %r have the %s first, as in %r", field.name, kind, seen[kind])
        return kind == "day"
    if "either" in seen and field.day_first is None:
        raise InputError(
            f"In the field {field.name!r}, {seen['either']!r} could have the day or the month "
            "first. Say which with time_format (--time-format), such as '%d/%m/%Y' or '%m/%d/%Y'."
        )
    return field.day_first


def _as_dates(texts: pd.Series, form: str, day_first: bool = False) -> pd.Series:
    dates = pd.to_datetime(texts, format=form, dayfirst=day_first, errors="coerce", utc=True)
    return dates.dt.tz_localize(None).astype("datetime64[us]")


def _parse_freely(texts: pd.Series, day_first: bool) -> pd.Series:
    """Parse by the first date's format, which is quick, and the rest one by one."""
    form = guess_datetime_format(texts.iloc[0], day_first) if len(texts) else None
    dates = _as_dates(texts, form or "ISO8601")
    return dates.fillna(_as_dates(texts[dates.isna()], "mixed", day_first))


def _parse_texts(field: DateField, texts: pd.Series) -> pd.Series:
    if field.format in _UNITS:
        numbers = pd.to_numeric(texts, errors="coerce")
        return pd.to_datetime(numbers, unit=field.format, errors="coerce").astype("datetime64[us]")
    if field.format is not None:
        return _as_dates(texts, field.format)
    usable = texts[~texts.str.fullmatch(_NO_DATE).astype(bool)]
    has_order = usable.str.extract(_DAY_AND_MONTH)[0].notna()
    ordered = _parse_freely(usable[has_order], bool(field.day_first))
    return pd.concat([ordered, _parse_freely(usable[~has_order], False)]).reindex(texts.index)


def _parse_piece(field: DateField, piece: Piece) -> Piece:
    if (column := _column(field, piece)) is None:
        return piece
    texts, places = _distinct(column)
    try:
        dates = _parse_texts(field, texts)
    except ValueError as error:
        raise InputError(f"time_format {field.format!r} cannot be used: {error}.") from None
    if len(bad := texts[dates.isna() & (texts != "")]):
        raise InputError(
            f"The field {field.name!r} holds {bad.iloc[0][:60]!r}, which cannot be read as a date. "
            "Correct it, or set time_format (--time-format): a pattern such as '%d.%m.%Y %H:%M', "
            "or 's' or 'ms' for time since 1970."
        )
    zone = "UTC" if texts.str.contains(_OFFSET).any() else None
    parsed = pa.array(dates).cast(pa.timestamp("us", zone)).take(places)
    table = piece.read_fields()
    table = table.set_column(table.column_names.index(field.name), field.name, parsed)
    return piece.with_fields(table, "dated")


def parse_dates(field: DateField, pieces: list[Piece]) -> tuple[list[Piece], bool | None]:
    """Return the pieces with the field as dates, and whether their days came first."""
    if field.format is None:
        field = DateField(field.name, None, _day_comes_first(field, pieces))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Parsing dates in")  # the order is settled above
        tasks = [partial(_parse_piece, field, piece) for piece in pieces]
        return run_stage("Reading dates", tasks, _MEMORY), field.day_first
