"""Workbooks as people keep them, and the ones that dcosim writes."""

import datetime
import io
import zipfile

import openpyxl
import pandas as pd
import pytest
import xlwt
from odf.opendocument import OpenDocumentSpreadsheet
from odf.table import CoveredTableCell, Table, TableCell, TableRow
from odf.text import P
from openpyxl.utils.datetime import CALENDAR_MAC_1904
from python_calamine import CalamineWorkbook

from dcosim import ingest
from dcosim._display.workbook import workbook_bytes
from dcosim.errors import InputError

TEAMS = [["team", "text"], ["bar", "red wine"], [None, "red tea"], ["shop", "red jam"]]


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def xlsx(rows, *merged, epoch=None):
    book = openpyxl.Workbook()
    book.epoch = epoch or book.epoch
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save("x.xlsx")
    return "x.xlsx"


def ods(rows):
    """Cells are strings, None if they are covered, or their attributes."""
    book, table = OpenDocumentSpreadsheet(), Table(name="Posts")
    for row in rows:
        table.addElement(line := TableRow())
        for cell in row:
            given = {"text": cell} if isinstance(cell, str) else dict(cell or {})
            text = given.pop("text", None)
            line.addElement(made := TableCell(**given) if cell else CoveredTableCell())
            if text:
                made.setAttribute("valuetype", "string")
                made.addElement(P(text=text))
    book.spreadsheet.addElement(table)
    book.save("x.ods")
    return "x.ods"


def merged_xls():
    book = xlwt.Workbook()
    sheet = book.add_sheet("Posts")
    for number, (team, text) in enumerate(TEAMS):
        sheet.write(number, 1, text)
        if team:
            sheet.write_merge(number, number + (team == "bar"), 0, 0, team)
    book.save("x.xls")
    return "x.xls"


@pytest.mark.parametrize(
    "save",
    [
        lambda: xlsx(TEAMS, "A2:A3"),
        lambda: xlsx([[None, "Posts"], [], *([None, *row] for row in TEAMS)], "B1:C2", "B4:B5"),
        lambda: xlsx([*TEAMS[:2], [], *TEAMS[2:]], "A2:A4", "B2:B3"),
        lambda: ods([TEAMS[0], [{"text": "bar", "numberrowsspanned": 2}, "red wine"], *TEAMS[2:]]),
        merged_xls,
    ],
)
def test_a_merged_cell_holds_for_all_its_rows(save):
    assert list(ingest(save(), keep="team").fields["team"]) == ["bar", "bar", "shop"]


@pytest.mark.parametrize("cell", ["=> call me", "#NAME?", "#REF!", "#N/A"])
@pytest.mark.parametrize("last", [[], [[3, "red tea"]]])
def test_a_text_with_no_value_is_refused(cell, last):
    with pytest.raises(InputError, match="the cell B3 holds") as caught:
        ingest(xlsx([["id", "text"], [1, "red wine"], [None, cell], *last]))
    assert cell in str(caught.value)


def test_a_formula_with_no_value_in_opendocument():
    with pytest.raises(InputError, match="the cell A3 holds a formula"):
        ingest(ods([["text"], ["red wine"], [{"formula": "of:=[.A2]"}], ["red tea"]]))


def with_saved_value(kind, value):
    saved = f'<c r="B3"{kind}><f>B2</f><v>{value}</v>'.encode()
    path = xlsx([["id", "text"], [1, "red wine"], [2, "=B2"]])
    with zipfile.ZipFile(path) as old, zipfile.ZipFile("y.xlsx", "w") as new:
        for name in old.namelist():
            content = old.read(name).replace(b"<v></v>", b"<v />").replace(b"<v/>", b"<v />")
            new.writestr(name, content.replace(b'<c r="B3"><f>B2</f><v />', saved))
    return "y.xlsx"


def test_formulas_give_their_saved_values():
    assert ingest(with_saved_value(' t="str"', "red wine")).to_scipy()[[1]].sum() == 2
    assert ingest(with_saved_value(' t="str"', "")).to_scipy()[[1]].sum() == 0
    with pytest.raises(InputError, match="no saved value"):
        ingest(with_saved_value("", "0"))


def test_an_error_in_a_kept_field_is_missing_and_one_elsewhere_is_passed_over():
    path = xlsx([["text", "stars", "sum"], ["red wine", 4, "=B2"], ["red tea", "#N/A", "#REF!"]])
    assert ingest(path, keep="stars").fields["stars"].tolist() == [4, pd.NA]
    with pytest.raises(InputError, match="the cell C2"):
        ingest(path, keep="sum")


@pytest.mark.parametrize("header", [["id", "text"], ["id", "tea", "jam"]])
@pytest.mark.parametrize("cell", ["E1", "E2", "E3", "E6", "D3", "A3"])
def test_a_note_beside_the_table(header, cell):
    values = ["red wine"] if "text" in header else [3, 4]
    rows = [header, *([name, *values] for name in "abc")]
    indent = [None] * 2 * (cell == "A3")
    book = openpyxl.load_workbook(path := xlsx([[*indent, *row] for row in rows]))
    book.active[cell] = "ask the office"
    book.save(path)
    corpus = ingest(path)
    assert (list(corpus.row_names), corpus.shape) == (list("abc"), (3, 2))


def test_numbers_with_no_header_are_no_note():
    with pytest.raises(InputError, match="line 3 has 4 cells"):
        ingest(xlsx([["id", "tea", "jam"], ["a", 1, 2], ["b", 1, 2, 3], ["c", 1, 2]]))


def test_empty_answers_keep_their_rows():
    rows = [["Survey"], [], ["text"], [], ["red wine"], [], ["red tea"], [], [None, None, "note"]]
    assert ingest(xlsx(rows)).to_scipy().sum(axis=1).tolist() == [0, 2, 0, 2]


@pytest.mark.parametrize(("epoch", "serial"), [(None, 45356.5), (CALENDAR_MAC_1904, 43894.5)])
def test_dates_that_lost_their_format(epoch, serial):
    rows = [["day", "text"], [serial, "red wine"], [datetime.date(2024, 4, 15), "red tea"]]
    days = ingest(xlsx(rows, epoch=epoch), time="day").fields["day"]
    assert days.tolist() == [pd.Timestamp("2024-03-05 12:00"), pd.Timestamp("2024-04-15")]


def written(texts):
    content = workbook_bytes({"Rows": pd.DataFrame({"text": texts})})
    sheet = CalamineWorkbook.from_filelike(io.BytesIO(content))
    return [row[0] for row in sheet.get_sheet_by_index(0, load_merged_cells=False).to_python()[1:]]


def test_written_texts_come_back(caplog):
    texts = ["a_x000D_b", "_x0041_x0042_", "one\r\ntwo", " spaced ", "x" * 32_767]
    assert written(texts) == texts
    assert not caplog.records


def test_what_a_cell_cannot_hold_is_reported(caplog):
    found = written(["x" * 40_000, "🍷" * 20_000, "a\x01b"])
    assert found == ["x" * 32_766 + "…", "🍷" * 16_383 + "…", "a\ufffdb"]
    assert "2 cells are cut off" in caplog.text
    assert "1 cells hold control characters" in caplog.text
