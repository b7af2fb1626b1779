"""What a table is taken to mean, however it is saved: totals, ids, sheets and carried fields."""

import datetime

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from dcosim import ingest
from dcosim._ingest import sources
from dcosim._ingest.readers import delimited, jsonl, open_source
from dcosim._ingest.sources import ReadOptions
from dcosim.errors import InputError

SALES = pd.DataFrame(
    [[1, 2, 0], [4, 0, 3], [2, 2, 5]], ["north", "south", "east"], ["tea", "jam", "oil"]
)
WRITERS = {
    "frame": None,
    "csv": lambda frame, path: frame.to_csv(path),
    "xlsx": lambda frame, path: frame.to_excel(path),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "jsonl": lambda frame, path: frame.reset_index(names="id").to_json(
        path, orient="records", lines=True
    ),
}


@pytest.fixture(params=WRITERS)
def saved(request, tmp_path):
    def saved(frame):
        if request.param == "frame":
            return frame
        WRITERS[request.param](frame, path := tmp_path / f"x.{request.param}")
        return path

    return saved


@pytest.fixture
def csv(tmp_path):
    def csv(text):
        (tmp_path / "x.csv").write_text(text, encoding="utf-8")
        return tmp_path / "x.csv"

    return csv


def read(source, **options):
    corpus = ingest(source, **options)
    return list(corpus.row_names), list(corpus.column_names), corpus.to_scipy().toarray().tolist()


def listed(frame):
    return list(frame.index), list(frame.columns), frame.to_numpy().tolist()


def batches(source, **options):
    return [batch for part in open_source(source, ReadOptions(**options)).parts for batch in part()]


def with_totals(frame, name):
    frame = frame.assign(**{name: frame.sum(axis=1)})
    return pd.concat([frame, frame.sum().to_frame(name).T])


@pytest.mark.parametrize("name", ["Grand Total", "All", "SUM", "Gesamtergebnis", "Итого", "合計"])
@pytest.mark.parametrize("order", [[0, 1, 2, 3], [3, 0, 1, 2]])
def test_totals_are_left_out_and_named(saved, caplog, name, order):
    assert read(saved(with_totals(SALES, name).iloc[order, order])) == listed(SALES)
    assert f"column of totals {name!r}" in caplog.text
    assert f"row of totals {name!r}" in caplog.text


def test_a_total_that_is_no_sum_is_data(saved, caplog):
    frame = with_totals(SALES, "Total")
    frame.loc["south", "Total"] += 1
    assert read(saved(frame)) == listed(frame)
    assert "'Total' is not the sum" in caplog.text


def test_subtotals_and_numbered_rows(csv):
    text = "year,a,b\n1,1,2\n2,3,1\nOld Total,4,3\n3,1,1\n4,0,2\nNew Total,1,3\nTotal,5,6\n"
    assert read(csv(text)) == ([1, 2, 3, 4], ["a", "b"], [[1, 2], [3, 1], [1, 1], [0, 2]])


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [3, 0, 1, 2]])
def test_totals_across_batches(csv, monkeypatch, order):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 1)
    assert read(csv(with_totals(SALES, "Total").iloc[order].to_csv())) == listed(SALES)


@pytest.mark.parametrize(
    ("first", "are_counts"),
    [
        ([3, 0, 5, 1], True),
        ([2, 4, 2, 1], True),
        ([1, 2, 3, 4], False),
        ([907, 15, 480, 333], False),
    ],
)
def test_a_first_field_called_product(csv, caplog, first, are_counts):
    frame = pd.DataFrame({"product": first, "price": [1, 0, 4, 2], "refund": [0, 3, 1, 1]})
    expected = frame if are_counts else frame.set_index("product")
    assert read(csv(frame.to_csv(index=False))) == listed(expected)
    assert caplog.text.count(f"'product' for {'counts' if are_counts else 'ids'}") == 1


def test_a_first_field_that_could_be_either_is_asked_about(csv):
    with pytest.raises(InputError, match="id='product'"):
        ingest(csv("product,price,refund\n3,1,0\n1,0,3\n5,4,1\n"))


@pytest.mark.parametrize(
    ("text", "form"),
    [
        ('id,text\n1,aa\n2,"open\n3,bb\n4,size 5"\n5,cc\n', "csv-unquoted"),
        ('id, text\nT1, aa\nT2, "open\nT3, size 5"\nT4, bb\n', "csv-unquoted"),
        ('text;label\naa;x\n"open;y\nbb;x\nsize 5";y\n', "csv-unquoted"),
        ('id\ttext\na\taa\nb\t"open, wide\nc7\t size 5"\n', "tsv-unquoted"),
    ],
)
def test_a_quote_that_swallows_records_is_refused(csv, text, form):
    with pytest.raises(InputError, match=f"line 3: a quoted cell holds lines.*{form}"):
        ingest(csv(text))
    assert ingest(csv(text), format=form).shape[0] == text.count("\n") - 1
    assert ingest(csv(text), format="quoted").shape[0] < text.count("\n") - 1


@pytest.mark.parametrize(
    "text",
    [
        'id,text\n1,aa\n2,"Dear all,\nthanks, and bye"\n',
        'id,text\nann,aa\nbob,"Hello\nthanks, and bye"\n',
        'id,text\nT1,aa\nT2,"12 Main Street\nSpringfield,IL"\n',
        'id,text,day\nT1,aa,1\nT2,"Fleet, 1927\n[3,601 wide]",2\n',
        'id,text,day\nT1,aa,1\nT2,"Fleet, at sea\nin 1913 [3,386 wide]",2\n',
        'id\ttext\nann\taa\nbob\t"def f():\n\treturn"\n',
    ],
)
def test_prose_on_several_lines_is_one_cell(csv, text):
    assert ingest(csv(text)).shape[0] == 2


def test_margins_that_are_means_are_refused(saved):
    long = SALES.stack().rename_axis(["shop", "item"]).reset_index(name="sold")
    means = long.pivot_table("sold", "shop", "item", margins=True).rename_axis(index=None)
    with pytest.raises(InputError, match=r"'All'.*not sums"):
        ingest(saved(means))


@pytest.mark.parametrize("width", [3, 8])
def test_the_numbers_that_pandas_gives_columns_are_a_header(csv, width):
    vectors = np.random.default_rng(0).normal(size=(5, width))
    path = csv(pd.DataFrame(vectors).to_csv(index=False))
    np.testing.assert_allclose(ingest(["red wine"] * 5, vectors=path).vectors, vectors, 1e-6)


def test_two_numbered_columns_are_asked_about(csv):
    with pytest.raises(InputError, match="format='dense'"):
        ingest(csv("0,1\n0.5,0.25\n"))


def test_decimal_marks_that_start_far_down(csv):
    top = "name;a;b\n" + "".join(f"r{number};1;2\n" for number in range(1100))
    with pytest.raises(InputError, match=r"line 1102, column 'a': '1.500'.*--decimal"):
        ingest(csv(top + "s;1.500;2\n"))
    assert read(csv(top + "s;1.500;2,5\n"))[2][-1] == [1500, 2.5]


def test_a_note_beside_a_table_that_was_saved_as_text(csv):
    assert read(csv("id,text,,\n1,red,,\n,,,see above\n2,red,,ask\n")) == (
        [1, 2],
        ["red"],
        [[1], [1]],
    )
    with pytest.raises(InputError, match="line 2 has 4 cells"):
        ingest(csv("id,text\n1,red,,wine\n"))


@pytest.mark.parametrize(
    "index", [pd.RangeIndex(5, 8), pd.RangeIndex(6, 0, -2), pd.RangeIndex(3, name="shop")]
)
def test_a_range_index_names_the_rows_of_parquet(tmp_path, index):
    SALES.set_axis(index).to_parquet(tmp_path / "x.parquet", row_group_size=2)
    assert read(tmp_path / "x.parquet") == listed(SALES.set_axis(index))


def test_slices_of_a_table_keep_its_numbers(tmp_path):
    frame = SALES.reset_index(drop=True)
    frame[:1].to_parquet(tmp_path / "a.parquet"), frame[1:].to_parquet(tmp_path / "b.parquet")
    assert read(tmp_path) == listed(frame)


def test_a_number_among_the_texts_of_a_table(saved):
    frame = pd.DataFrame({"text": ["404", "500", "red wine"]}, list("abc"))
    assert read(saved(frame))[2] == [[0, 0], [0, 0], [1, 1]]


@pytest.fixture
def book(tmp_path):
    book = openpyxl.Workbook()
    book.active.title = "Cover"
    book.active.append(["Sales report"])
    book.active.append(["Exported in May"])
    sales, posts = book.create_sheet("Sales"), book.create_sheet("2024")
    for row in (["Sales by shop"], [], [None, "shop", "tea", "jam"], [None, "007", 1.234, 2]):
        sales.append(row)
    sales.append([])
    sales.append([None, "south", 4, 0])
    for row in (
        [],
        [],
        ["id", "Text"],
        [datetime.date(2024, 5, 1), "red wine"],
        [datetime.datetime(2024, 5, 2, 9), 404],
    ):
        posts.append(row)
    book.save(tmp_path / "x.xlsx")
    return tmp_path / "x.xlsx"


def test_the_first_sheet_with_a_table_is_read(book, caplog):
    assert read(book) == (["007", "south"], ["tea", "jam"], [[1.234, 2], [4, 0]])
    assert "reading the sheet 'Sales' and leaving out 'Cover', '2024'" in caplog.text


@pytest.mark.parametrize("sheet", ["2024", 2, "2"])
def test_a_sheet_by_name_or_number(book, caplog, sheet):
    [batch] = batches(book, sheet=sheet, skip_rows=2)
    assert batch.texts.to_pylist() == ["red wine", "404"]
    assert batch.names.to_pylist()[1] == datetime.datetime(2024, 5, 2, 9)
    assert "leaving out" not in caplog.text


def test_faults_in_a_workbook_have_their_place(book, csv):
    with pytest.raises(InputError, match=r"no sheet 'Costs'.*'Sales'"):
        ingest(book, sheet="Costs")
    with pytest.raises(InputError, match="no use for sheet"):
        ingest(csv("text\naa\n"), sheet=0)
    SALES.replace(4, "four").to_excel(book, startrow=3, startcol=2)
    with pytest.raises(InputError, match="line 6, column 'tea': 'four'"):
        ingest(book)


def test_fields_are_carried_with_their_types_and_are_not_data(saved):
    frame = SALES.assign(zip=["007", "12", "3"], stars=[5, 3, 1], price=[1, 2.5, 3])
    [batch] = batches(saved(frame), carried=("zip", "Stars", "price"))
    assert np.array_equal(batch.matrix, SALES)
    assert batch.fields.to_pydict() == {
        "zip": ["007", "12", "3"],
        "Stars": [5, 3, 1],
        "price": [1, 2.5, 3],
    }
    assert batch.fields["Stars"].type == pa.int64()
    with pytest.raises(InputError, match="no field 'city'"):
        batches(saved(frame), carried=("city",))


def test_a_carried_field_has_one_type_in_a_whole_file(csv, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 1)
    found = batches(csv("text,a,b\naa,1,1\nbb,,2\ncc,2.5,03\n"), carried=("a", "b", "text"))
    table = pa.concat_tables([batch.fields for batch in found])
    assert table.to_pydict() == {
        "a": [1, None, 2.5],
        "b": ["1", "2", "03"],
        "text": ["aa", "bb", "cc"],
    }


@pytest.mark.parametrize("form", [pl.DataFrame, pl.LazyFrame])
def test_polars_frames(form):
    posts = form({"id": [7, 3], "text": ["red wine", None]})
    assert read(posts) == ([7, 3], ["red", "wine"], [[1, 1], [0, 0]])
    assert read(form({"id": list(SALES.index), **SALES.to_dict("list")})) == listed(SALES)


@pytest.mark.parametrize("form", [list, iter, pd.Series, pl.Series])
def test_lists_of_tokens_are_handed_over_whole(form):
    [batch] = batches(form([[], ["new york", "rent"], None]))
    assert batch.texts.to_pylist() == [[], ["new york", "rent"], []]


def test_a_field_of_lists_is_joined():
    [batch] = batches(pd.DataFrame({"text": [["new york", "rent"]]}))
    assert batch.texts.to_pylist() == ["new york rent"]


@pytest.mark.parametrize("form", [list, pd.Series, np.array, lambda x: pd.DataFrame({"text": x})])
def test_texts_that_are_all_missing(form):
    assert batches(form([np.nan, np.nan]))[0].texts.to_pylist() == ["", ""]


@pytest.mark.parametrize("form", [list, pd.Series])
def test_a_number_among_texts(form):
    assert batches(form([404, "red"]))[0].texts.to_pylist() == ["404", "red"]


def test_rows_of_numbers_as_strings_are_a_matrix():
    assert read([["1", "2"], ["3", "4"]])[2] == [[1, 2], [3, 4]]


def test_a_json_field_that_starts_with_nulls_keeps_its_numbers(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "BATCH_CHARACTERS", 1)
    monkeypatch.setattr(jsonl, "_SAMPLE_RECORDS", 1)
    (tmp_path / "x.jsonl").write_text('{"text": "red", "n": null}\n{"text": "wine", "n": 3}\n')
    assert ingest(tmp_path / "x.jsonl", keep=["n"]).fields["n"].iloc[1] == 3


@pytest.mark.parametrize("in_next_file", [False, True])
def test_json_fields_that_start_late(tmp_path, in_next_file):
    early, late = '{"text": "red"}\n' * 1100, '{"text": "wine", "label": "x", "Étoiles": 3}\n'
    (tmp_path / "a.jsonl").write_text(early + late * (not in_next_file), encoding="utf-8")
    (tmp_path / "b.jsonl").write_text(late * in_next_file, encoding="utf-8")
    assert list(ingest(tmp_path).labels[-2:]) == [None, "x"]
    assert ingest(tmp_path, keep="étoiles").fields["étoiles"].iloc[-1] == 3
    with pytest.raises(InputError, match="no field 'stars'"):
        ingest(tmp_path, keep="stars")


def test_a_late_column_of_a_dense_json_table_is_refused(tmp_path):
    (tmp_path / "x.jsonl").write_text('{"a": 1, "b": 2}\n' * 1100 + '{"a": 1, "b": 2, "c": 3}\n')
    with pytest.raises(InputError, match="line 1101 has the field 'c'"):
        ingest(tmp_path / "x.jsonl")
