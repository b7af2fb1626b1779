import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dcosim._display.tables import csv_of, without_guard

DAYS = pd.to_datetime(["2024-01-02", None, "2024-03-04", "2024-01-02"])
COLUMNS = {
    "integers": [1, -2, 2**62, 0],
    "floats": [1.0, np.nan, 1e-5, -np.inf],
    "zeros": [0.0, -0.0, 1e22, 0.1 + 0.2],
    "singles": np.array([0.1, 2, np.nan, 1e-7], np.float32),
    "halves": np.array([0.1, 2, np.nan, 3], np.float16),
    "booleans": [True, False, True, True],
    "nullable integers": pd.array([1, None, 3, 1], "Int64"),
    "nullable floats": pd.array([1.5, None, 3, 1], "Float64"),
    "nullable booleans": pd.array([True, None, False, True], "boolean"),
    "days": DAYS,
    "times": DAYS + pd.to_timedelta([0, 0, 1.5, 60], "s"),
    "zoned": DAYS.tz_localize("Asia/Tokyo"),
    "durations": pd.to_timedelta([1, None, 90_000, 1], "s"),
    "texts": ["a,b", None, 'say "é"', "two\nlines"],
    "categories": pd.Categorical(["x", None, "y", "x"]),
    "numbered categories": pd.Categorical([1, 2, 2, 1]),
    "mixed": [1, "a", None, 2.5],
    "empty": [None] * 4,
    "no numbers": [np.nan] * 4,
}


@pytest.mark.parametrize("name", COLUMNS)
def test_cells_are_written_as_pandas_writes_them(name):
    table = pd.DataFrame(COLUMNS)
    for part in (table[[name]], table[["integers", name][name == "integers" :]][1:], table[:0]):
        assert csv_of(part, True) == part.to_csv(index=False, lineterminator="\n")


@given(st.lists(st.text(' \t\r\n\xa0,"=+-@＝1.aé'), min_size=1))
def test_any_text_reads_back_and_none_is_a_formula(texts):
    written = csv_of(pd.DataFrame({"text": texts}), False)
    cells = [cell for [cell] in csv.reader(io.StringIO(written, newline=""))]
    assert list(map(without_guard, cells)) == texts
    assert not any(cell.lstrip().startswith(tuple("=+@＝")) for cell in cells)
