"""A pivot table's totals: rows and columns that are so named, and are sums of the others."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import regex
import scipy.sparse

from ...errors import InputError
from ..sources import MatrixRows
from .values import as_typed

_TOTAL = regex.compile(
    r"(?<!\p{L})((sub|grand|row|col|column)?(tota(ls?|le|li|ux|al|lt|les|is)|sums?|all)|overall"
    r"|margins?|(\p{L}*summe|gesamt\p{L}*|insgesamt|ergebnis|alle|eindtotaal)|somm[ae]|som|soma"
    r"|tou(s|t|tes)|ensemble|todos|tutti|(total)?summa|suma|razem|ogółem|łącznie|celkem|spolu"
    r"|součet|ukupno|i alt|yhteensä|kaikki|(vég)?összeg|összesen|toplam|jumlah|tổng|σύνολο"
    r"|άθροισμα|итого?|всего|сумма|разом|всього|المجموع|الإجمالي|סה.כ|कुल)(?!\p{L})"
    r"|[合总總小][计計]|集計|汇总|总和|[합총소]계|รวม",
    regex.IGNORECASE,
)
#: What pandas and Excel call the margins of a pivot table, also if they are means.
_MARGINS = ("All", "Grand Total")

log = logging.getLogger("dcosim")


def is_total_name(name: Any) -> bool:
    return _TOTAL.search(str(name)[:100]) is not None


def _is_sum(total: Any, parts: Any, more: Any = 0) -> bool:
    """Return whether a line is the sum of others, and that is unlikely to be chance."""
    total = total.toarray().ravel()
    is_telling = parts.shape[0] > 1 or np.any(more) or np.count_nonzero(total) > 2
    # Fractions are often saved rounded.
    tolerance = 1e-3 if (parts.data % 1 == 0).all() else 2e-2
    is_equal = np.allclose(parts.sum(axis=0) + more, total, tolerance)
    return bool(is_telling and total.any() and is_equal)


def _totals(matrix: Any, names: Sequence[Any], more: Any = 0) -> list[int]:
    """Return the rows that are totals. `more` is the sum of the table's rows outside `matrix`."""
    rows, found, start = scipy.sparse.csr_array(matrix), [], 0
    named = [at for at, name in enumerate(names) if is_total_name(name)]
    for at in named:
        if _is_sum(rows[[at]], rows[start:at]):
            found.append(at)
        start = at + 1 if at in (0, *found[-1:]) else start
    for at in named:
        if at not in found and _is_sum(rows[[at]], rows[_others(len(names), [at, *found])], more):
            found.append(at)
    return sorted(found)


def _others(count: int, positions: Sequence[int]) -> Any:
    return np.delete(np.arange(count), positions)


def _tell(where: str, what: str, names: Sequence[Any], found: Sequence[int]) -> None:
    if found:
        listed = ", ".join(repr(names[at]) for at in found[:5]) + ", …" * (len(found) > 5)
        log.warning("%s: leaving out the %s of totals %s", where, what, listed)
    elif is_total_name(last := names[-1]) and not str(last).islower():
        log.warning("%s: the %s %r is not the sum of the others, so it is data", where, what, last)


def total_columns(names: Sequence[Any], batches: Iterable[MatrixRows], where: str) -> list[int]:
    """Return the columns that are totals in every batch. Reading stops once none can be."""
    found = {at for at, name in enumerate(names) if is_total_name(name)}
    if not found:
        return []
    has_values = False
    for batch in batches:
        if (matrix := scipy.sparse.csr_array(batch.matrix)).count_nonzero():
            has_values = True
            if not (found := found.intersection(_totals(matrix.T, names))):
                break
    _tell(where, "column", names, totals := sorted(found) if has_values else [])
    return totals


def _column_sums(batch: MatrixRows) -> Any:
    return np.asarray(batch.matrix.sum(axis=0, dtype=np.float64)).ravel()


def without_total_rows(
    batches: Iterable[MatrixRows],
    whole: Callable[[], Iterable[MatrixRows]],
    where: str,
    last_column: Any = None,
) -> Iterator[MatrixRows]:
    """Yield the batches less their totals. If they seem to have some, the `whole` table is read."""
    for number, batch in enumerate(batches):
        ends = () if batch.names is None else (batch.names[-1], *batch.names[: int(number == 0)])
        if not any(is_total_name(name.as_py()) for name in ends):
            yield batch
            continue
        more = sum(_column_sums(each) for each in whole()) - _column_sums(batch)
        names = batch.names.to_pylist()
        found = _totals(batch.matrix, names, more)
        if not found and names[-1] in _MARGINS and names[-1] == last_column:
            raise InputError(
                f"{where} ends in a row and a column named {last_column!r}, like a pivot table's "
                "margins, but they are not sums. Remove them; or if they are data, rename them."
            )
        _tell(where, "row", names, found)
        kept = _others(len(names), found)
        matrix = batch.matrix.tocsr() if scipy.sparse.issparse(batch.matrix) else batch.matrix
        labels, fields = (each and each.take(kept) for each in (batch.labels, batch.fields))
        # The name of a total may be all that made strings of whole numbers.
        row_names = as_typed(batch.names.take(kept)) if found else batch.names
        yield MatrixRows(matrix[kept], row_names, labels, fields=fields)
