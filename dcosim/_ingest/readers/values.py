"""From cells to numbers, positions and names, refusing what cannot be one."""

import contextlib
import re
from collections.abc import Callable, Iterable
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..._types import Array
from ...errors import InputError

#: Says where the cell of this number lies, such as "data.csv, line 7".
Place = Callable[[int], str]

NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
DATE = pa.timestamp("us")
_WHOLE = r"0|-?[1-9]\d*"
_SPELLINGS = {
    pa.int64(): _WHOLE,
    pa.uint64(): _WHOLE,
    pa.float64(): r"-?(0|[1-9]\d{0,14})(\.\d+)?([eE][+-]\d\d?)?",
    pa.bool_(): "(?i:true|false)",
    DATE: r"\d{4}-\d\d-\d\d([ T][\d:.]+)?",
}
_ANY_NUMBER = re.compile(rf"{NUMBER}|[+−-]?\d[\d.,'’ \u00a0\u202f]*([eE][+-]?\d+)?")
_NUMBER_ADVICE = "Mend it, or fill it with 0 if it stands for none."


def starts_with_vector(values: Iterable[Any]) -> bool:
    """Return whether the first value that is present is a list of numbers, or spells one."""
    first: Any = next((each for each in values if pd.isna(each) is not True and str(each)), None)
    if isinstance(first, str):
        return re.match(r"\s*\[\s*-?\.?\d.*\]\s*$", first, re.DOTALL) is not None
    return pd.api.types.is_list_like(first) and isinstance(next(iter(first), None), Real)


def counting(what: str, start: int) -> Place:
    """Return a function that names item n's place, such as "x.parquet, row 7", from `start`."""
    return lambda number: f"{what} {start + number}"


def split_lines(block: str) -> pa.Array:
    return pc.split_pattern(pa.array([block.removesuffix("\n")], pa.large_string()), "\n").values


def is_number(cell: str) -> bool:
    """Return whether a cell is a number, with any decimal mark."""
    return _ANY_NUMBER.fullmatch(cell.strip()) is not None


def first_true(mask: Any) -> int | None:
    flags = np.asarray(mask)
    return int(flags.argmax()) if flags.any() else None


def shown(cell: Any) -> str:
    """Return a cell for a message: short, and with no control characters."""
    text = str(cell)
    return repr(text[:40] + "…" * (len(text) > 40))


def _matches(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(cells, f"^(?:{pattern})$").fill_null(False)


def _with_point(cells: pa.Array, decimal: str) -> pa.Array:
    """Drop marks between thousands, where they stand as such, and make the decimal mark a point."""
    marks = "[ '’\u00a0\u202f" + ("." if decimal == "," else ",") + "]"
    grouped = _matches(cells, rf"[+-]?[1-9]\d{{0,2}}({marks}\d{{3}})+({re.escape(decimal)}\d*)?")
    cells = pc.if_else(grouped, pc.replace_substring_regex(cells, marks, ""), cells)
    if decimal == ",":
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
    return cells


def _parse(cells: pa.Array, decimal: str | None) -> pa.Array:
    """Return the numbers, with null for each cell that is none."""
    if decimal != ",":
        try:
            return cells.cast(pa.float64())
        except pa.ArrowInvalid:
            pass
    cells = pc.replace_substring(pc.utf8_trim_whitespace(cells), "−", "-")
    cells = _with_point(cells, decimal) if decimal else cells
    return pc.if_else(_matches(cells, NUMBER), cells, None).cast(pa.float64())


def is_numeric(kind: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
    return any(test(kind) for test in tests)


def as_numbers(cells: pa.Array, place: Place, decimal: str | None = None) -> Array:
    if is_numeric(cells.type):
        parsed = cells.cast(pa.float64(), safe=False)
    else:
        parsed = _parse(cells.cast(pa.large_string()), decimal)
    numbers = parsed.to_numpy(zero_copy_only=False)
    if (bad := first_true(~np.isfinite(numbers))) is not None:
        cell = cells[bad].as_py()
        has_marks = re.fullmatch(r"[-+\d]+([., ]\d+)+", str(cell).strip())
        advice = "Give the decimal mark: decimal='.' or ','." if has_marks else _NUMBER_ADVICE
        what = "an empty cell" if cell in (None, "") else shown(cell)
        raise InputError(f"{place(bad)}: {what} is not a number. {advice}")
    return numbers


def as_positions(numbers: Array, size: int, base: int, what: str, place: Place) -> Array:
    """Return positions from 0, given indices that count from `base` along a side of this size."""
    positions = numbers - base
    outside = (positions < 0) | (positions >= size)
    if (bad := first_true(outside | (positions != np.floor(positions)))) is not None:
        raise InputError(
            f"{place(bad)}: the {what} index {numbers[bad]:.15g} is not a whole number from "
            f"{base} to {size - 1 + base}. Check it against the declared shape."
        )
    return positions.astype(np.int32)


def trimmed(cells: pa.Array) -> pa.Array:
    """Return cells without the spaces around them, and null for each empty one."""
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.equal(cells, ""), None, cells)


def fitting_types(cells: pa.Array) -> list[pa.DataType]:
    """Return the types that would lose nothing of these trimmed cells, the narrowest first."""
    fitting = []
    for kind, pattern in _SPELLINGS.items():
        if _matches(cells, pattern).true_count == len(cells) - cells.null_count:
            with contextlib.suppress(pa.ArrowInvalid):
                fitting.append(cells.cast(kind).type)
    return fitting


def as_typed(cells: pa.Array) -> pa.Array:
    """Return names as whole numbers if that keeps every one as typed, which 007 is not."""
    cells = trimmed(cells)
    if cells.null_count == len(cells):
        return pa.nulls(len(cells))
    is_whole = pc.match_substring_regex(cells, r"^(0|-?[1-9]\d{0,17})$")
    return cells.cast(pa.int64()) if pc.all(is_whole).as_py() else cells
