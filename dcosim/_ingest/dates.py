"""Reading the field of dates, by its own clock.

What one date cannot show is settled for the whole field: the order of day, month and year, the
time zone, and which dates only stand for "none".
"""

import logging
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from .._runtime.stage import run_stage
from .._types import Array
from ..errors import InputError
from .names import as_strings
from .pieces import Piece, as_arrow

log = logging.getLogger("dcosim")

#: The day from which spreadsheets count.
SERIAL_EPOCH = np.datetime64("1899-12-30", "us")

_MEMORY = 2**26
#: The values of `time_format` for numbers that count from 1970, and their microseconds.
_UNITS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
_DAY_AND_MONTH = r"(?<![\d:/.-])(\d\d?) ?[/. -] ?(\d\d?) ?[/. -] ?(?:\d{4}|\d\d)(?![\d:])"
_MAY_START_WITH_YEAR = r"(?<![\w:/.-])(\d\d)[/. -](\d\d?|[A-Za-z]{3})[/. -](\d\d?)(?![\d:])"
#: What follows a time to say whose clock it is: Z, +09:00, GMT+9, CET, +0900 (JST), [Asia/Tokyo].
_ZONE = re.compile(
    r"(?P<time>(?::\d\d|T\d\d|\d{8}|\d(?= ?[AP]M)|[ -]\d\d(?=[+Z]))[\d.,]*+(?: ?(?i:[ap]m))?+)"
    r"(?!T\d)(?= ?(?:[A-Z(+-]|z|utc|gmt))(?: ?\(?(?P<utc>(?i:z|utc|gmt)\b))?"
    r"(?: ?(?P<sign>[+-]) ?(?P<hours>[01]?\d)(?::?(?P<minutes>[0-5]\d))?(?![\d:/.-]))?\)?"
    r"(?: ?(?:[A-Z]\w+/[\w/]+|(?!OCT|SAT|SEPT)[A-Z]{1,4}T\b|MSK|\([^()]*\)|\[[^\]]*\]))?"
)
#: The parser would complete these from today's date, or take a count for a date.
_NO_DATE = (
    r"(?i)\D*|\d\d?:[\d:.]+ ?(?:[ap]m)?|(?!(?:[12]\d{3}|[12]\d{7}|[12]\d{13})$)-?\d+(?:\.\d+)?"
)
_BLANK = ("", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "-")

#: pandas counts periods from the first of these days, and before the second.
_EARLIEST, _LATEST = np.array(["1678", "2262"], "datetime64[D]")
#: Databases write a year like these for "never" or "not yet".
_FAR_YEAR = r"(?:000[01]|2[3-9]\d\d|[3-9]\d{3})"
_FAR_DATE = (
    rf"(?:{_FAR_YEAR}[-/.]\d\d?[-/.]\d\d?|\w+\.?[-/. ]\w+,?[-/. ]{_FAR_YEAR})(?!\d)"
    r"|(?:99991231|00010101|00000000|9999$|-?infinity$)"
)
_NEVER = np.datetime64("9999-12-31", "us")
#: The days that programs count from, or up to. They are true dates only among others near them.
_ZERO_DAYS = np.array(
    [
        "1601",
        "1753",
        "1899-12-30",
        "1899-12-31",
        "1900",
        "1904",
        "1969-12-31",
        "1970",
        "2099-12-31",
    ],
    "datetime64[D]",
)
_NEAR = np.timedelta64(3653, "D")


@dataclass(frozen=True)
class DateField:
    name: str
    format: str | None = None
    #: Whether 01/02/2024 is in February; None if that is not known.
    day_first: bool | None = None


def _column(field: DateField, piece: Piece) -> pa.Array | None:
    if piece.fields is None or field.name not in piece.fields.column_names:
        return None
    column = piece.read_fields()[field.name].combine_chunks()
    column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    return None if column.type == pa.null() else column


def _are_dates(column: pa.Array) -> bool:
    return pa.types.is_timestamp(column.type) or pa.types.is_date(column.type)


def _distinct(column: pa.Array) -> tuple[pd.Series, pa.Array]:
    """Return the distinct values as strings, and each row's place among them."""
    encoded = as_strings(as_arrow(column)).dictionary_encode()
    texts = pd.Series(encoded.dictionary.to_pylist(), dtype=object).str.strip()
    return texts.mask(texts.str.lower().isin(_BLANK), ""), encoded.indices


def _examples(field: DateField, piece: Piece) -> tuple[dict[str, str], set[str]]:
    """Return an example of each order of day and month, and the dates with a short year.

    The kind "year last" is a date whose year cannot be its first part.
    """
    if (column := _column(field, piece)) is None or _are_dates(column):
        return {}, set()
    texts = _distinct(column)[0]
    texts = texts[~texts.str.match(_FAR_DATE).astype(bool)]
    first, second = texts.str.extract(_DAY_AND_MONTH).astype(float).to_numpy().T
    kinds = {"day": (first > 12) & (second <= 12), "month": (second > 12) & (first <= 12)}
    kinds["either"] = (first <= 12) & (second <= 12) & (first != second)
    short = texts.str.extract(f"({_MAY_START_WITH_YEAR})")[0]
    kinds["year last"] = ~np.isnan(first) & short.isna().to_numpy()
    found = {kind: texts[where].iloc[0] for kind, where in kinds.items() if where.any()}
    return found, set(short.dropna())


def _is_likelier(dates: pd.Series, others: pd.Series) -> bool:
    """Return whether `dates` is plainly the right parsing, because `others` is too scattered."""
    if np.ptp(dates.dt.day) >= 27 > np.ptp(others.dt.day):
        return True
    # Dates at the start or the end of months do lie far apart.
    is_periodic = set(others.dt.day) <= {1, 31}
    return not is_periodic and others.max() - others.min() > 20 * (dates.max() - dates.min())


def _check_year_is_last(field: DateField, short: list[str]) -> None:
    """Refuse dates like 24/03/01, unless they show that their year comes last."""
    spaced = pd.Series(short).str.replace("[/.-]", " ", regex=True)
    is_named = spaced.str.contains("[A-Za-z]").any()
    month = "%b" if is_named else "%m"
    first, last = (_as_dates(spaced, form) for form in (f"%y {month} %d", f"%d {month} %y"))
    if first.isna().any() or first.equals(last):
        return
    is_usual = is_named or field.day_first is not None
    if last.notna().all() and (
        not _is_likelier(first, last) if is_usual else _is_likelier(last, first)
    ):
        return
    mark = short[0][2]
    raise InputError(
        f"In the field {field.name!r}, {short[0]!r} could have the day or the year first. Say "
        f"which with time_format (--time-format), such as '%d{mark}{month}{mark}%y' or "
        f"'%y{mark}{month}{mark}%d'."
    )


def _day_comes_first(field: DateField, pieces: Sequence[Piece]) -> bool | None:
    found = run_stage(None, [partial(_examples, field, piece) for piece in pieces], _MEMORY)
    seen = {kind: text for examples, _ in reversed(found) for kind, text in examples.items()}
    if "day" in seen and "month" in seen:
        raise InputError(
            f"The field {field.name!r} has the day first in {seen['day']!r}, but the month first "
            f"in {seen['month']!r}. Write all its dates one way."
        )
    proven = {"day", "month"} & set(seen)
    if "either" in seen and not proven and field.day_first is None:
        raise InputError(
            f"In the field {field.name!r}, {seen['either']!r} could have the day or the month "
            "first. Say which with time_format (--time-format), such as '%d/%m/%Y' or '%m/%d/%Y'."
        )
    if "year last" not in seen and (short := sorted(set().union(*(each for _, each in found)))):
        _check_year_is_last(field, short)
    for kind in proven:
        log.info("The dates in %r have the %s first, as in %r", field.name, kind, seen[kind])
        return kind == "day"
    return field.day_first


def _as_dates(texts: pd.Series, form: str, day_first: bool = False) -> pd.Series:
    dates = pd.to_datetime(texts, format=form, dayfirst=day_first, errors="coerce", utc=True)
    return dates.dt.tz_localize(None).astype("datetime64[us]")


def _parse_freely(texts: pd.Series, day_first: bool) -> pd.Series:
    """Parse by the first date's format, which is quick, and the rest one by one."""
    form = guess_datetime_format(texts.iloc[0], day_first) if len(texts) else None
    dates = _as_dates(texts, form or "ISO8601")
    return dates.fillna(_as_dates(texts[dates.isna()], "mixed", day_first))


def _parse_counts(texts: pd.Series, form: str) -> pd.Series:
    """Parse a spreadsheet's days, or time since 1970. pandas would stop at the year 2262."""
    counts = pd.to_numeric(texts.str.replace(",", "."), errors="coerce").astype(float)
    if form == "excel":
        counts = (counts * 86_400_000).round() * 1000 + SERIAL_EPOCH.astype(np.int64)
    ticks = (counts * _UNITS.get(form, 1)).round()
    return pd.Series(ticks.where(ticks.abs() < 2**62).to_numpy().astype("M8[us]"), texts.index)


def _without_zones(texts: pd.Series) -> tuple[pd.Series, set[str | None]]:
    """Return the times as their clocks showed them, and their offsets: None for those with none."""
    texts = texts.str.replace("−", "-")
    parts = texts.str.extract(_ZONE)[["utc", "sign", "hours", "minutes"]][texts != ""]
    zones: set[str | None] = set()
    for utc, sign, hours, minutes in parts.drop_duplicates().fillna("").itertuples(index=False):
        offset = f"{sign}{hours:0>2}:{minutes:0>2}"
        zones.add(None if not (utc or sign) else "UTC" if offset.endswith("00:00") else offset)
    return texts.str.replace(_ZONE, r"\g<time>", n=1, regex=True), zones


def _parse_texts(field: DateField, texts: pd.Series) -> tuple[pd.Series, set[str | None]]:
    """Return the times on the texts' own clocks, and those clocks' offsets."""
    form = field.format
    if form in _UNITS:
        return _parse_counts(texts, form), {None}
    if form == "excel":  # cells that kept their format come as ISO dates
        return _parse_counts(texts, form).fillna(_as_dates(texts, "ISO8601")), {None}
    is_far = texts.str.match(_FAR_DATE).astype(bool)
    texts = texts.mask(is_far, "")
    zones: set[str | None] = {None}
    if form is None or "%" not in form or "%z" in form.lower():
        texts, zones = _without_zones(texts)
    if form is not None:
        dates = _as_dates(texts, re.sub(r" ?(?:GMT|UTC)? ?%[zZ]", "", form))
    else:
        usable = texts[~texts.str.fullmatch(_NO_DATE).astype(bool)]
        has_order = usable.str.extract(_DAY_AND_MONTH)[0].notna()
        ordered = _parse_freely(usable[has_order], bool(field.day_first))
        dates = pd.concat([ordered, _parse_freely(usable[~has_order], False)]).reindex(texts.index)
    return dates.mask(is_far, _NEVER), zones


def _parse(field: DateField, column: pa.Array) -> tuple[pa.Array, set[str | None]]:
    texts, places = _distinct(column)
    try:
        dates, zones = _parse_texts(field, texts)
    except ValueError as error:
        raise InputError(f"time_format {field.format!r} cannot be used: {error}.") from None
    if len(bad := texts[dates.isna() & (texts != "")]):
        raise InputError(
            f"The field {field.name!r} holds {bad.iloc[0][:60]!r}, which cannot be read as a date. "
            "Correct it, or set time_format (--time-format): a pattern such as '%d.%m.%Y %H:%M', "
            "'s' or 'ms' for time since 1970, or 'excel' for a spreadsheet's serial numbers."
        )
    return pa.array(dates).take(places), zones


def _clock_times(dates: pa.Array) -> pa.Array:
    if getattr(dates.type, "tz", None) is None:
        return dates
    # Older versions of Arrow know no zone such as +09:00.
    return pa.array(dates.to_pandas().dt.tz_localize(None))


def _days(dates: pa.Array) -> Array:
    return _clock_times(dates).to_numpy(zero_copy_only=False).astype("datetime64[D]")


def _with_column(field: DateField, piece: Piece, dates: pa.Array, stage: str) -> Piece:
    table = piece.read_fields()
    table = table.set_column(table.column_names.index(field.name), field.name, dates)
    return piece.with_fields(table, stage)


class _Dated(NamedTuple):
    """A piece with parsed dates, and its zones and days, which are checked across all pieces."""

    piece: Piece
    zones: set[str | None]
    #: The distinct days.
    days: Array


def _read_piece(field: DateField, piece: Piece) -> _Dated:
    if (dates := _column(field, piece)) is None:
        return _Dated(piece, set(), _ZERO_DAYS[:0])
    if _are_dates(dates):
        zones = {getattr(dates.type, "tz", None)}
    else:
        dates, zones = _parse(field, dates)
        piece = _with_column(field, piece, dates, "dated")
    days = np.unique(_days(dates.drop_null()))
    return _Dated(piece, zones if len(days) else set(), days)


def _placeholders(field: DateField, days: Array) -> Array:
    """Return those of the field's days that stand for "none". Refuse others that are too far."""
    years = days.astype("datetime64[Y]")
    is_far = (years <= np.datetime64("0001")) | ((days >= _LATEST) & (years <= _NEVER + _NEAR))
    is_zero = np.isin(days, _ZERO_DAYS)
    others = days[~is_far & ~is_zero]
    if (others != others.astype("datetime64[Y]")).any():  # among years, 1900 is just a year
        is_far |= is_zero & ((days < others.min() - _NEAR) | (days > others.max() + _NEAR))
    if len(bad := days[~is_far & ((days < _EARLIEST) | (days >= _LATEST))]):
        raise InputError(
            f"The field {field.name!r} holds the date {bad[0]}, and time must lie from 1678 to "
            "2261. Correct it or time_format, or carry the field with keep instead."
        )
    return days[is_far]


def _finish_piece(field: DateField, placeholders: Array, zone: str | None, piece: Piece) -> Piece:
    if (dates := _column(field, piece)) is None or not _are_dates(dates):
        return piece
    dates = pc.if_else(np.isin(_days(dates), placeholders), pa.scalar(None, dates.type), dates)
    if getattr(dates.type, "tz", None) != zone:
        dates = _clock_times(dates)
        dates = pa.array(dates.to_pandas().dt.tz_localize(zone)) if zone else dates
    return _with_column(field, piece, dates, "settled")


def parse_dates(field: DateField, pieces: list[Piece]) -> tuple[list[Piece], bool | None]:
    """Return the pieces with the field as dates, and whether their days came first.

    Dates with one offset keep it. A column has only one zone, so those with several keep their
    clocks' times and have none.
    """
    if field.format is None:
        field = replace(field, day_first=_day_comes_first(field, pieces))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Parsing dates in")  # the order is settled above
        read = run_stage("Reading dates", [partial(_read_piece, field, p) for p in pieces], _MEMORY)
    pieces, zones = [each.piece for each in read], set().union(*(each.zones for each in read))
    placeholders = _placeholders(field, np.unique(np.concatenate([each.days for each in read])))
    if len(placeholders):
        shown = ", ".join(map(str, placeholders[:3]))
        log.warning("In %r, placeholders such as %s are read as missing dates", field.name, shown)
    if len(placeholders) or zones - {None}:
        finish = partial(
            _finish_piece, field, placeholders, zones.pop() if len(zones) == 1 else None
        )
        pieces = run_stage(None, [partial(finish, piece) for piece in pieces], _MEMORY)
    return pieces, field.day_first
