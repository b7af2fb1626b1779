"""Each parser reads back what was written, wherever its blocks end, and survives damage."""

import csv
import io
import json
from unittest import mock

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from dcosim._ingest.readers import delimited, jsonl, numbered, open_source
from dcosim._ingest.sources import Entries, ReadOptions
from dcosim.errors import InputError

VALUES = st.sampled_from([0.0, 0.0, 1.0, 37.0, -2.5, 1e-7, 1234.0625])
MATRICES = arrays(float, array_shapes(min_dims=2, max_dims=2, max_side=6), elements=VALUES)
BLOCKS = st.integers(1, 60)
TEXT = st.text(st.sampled_from('ab é,;\t"\n\\\u2028\x0c'), max_size=12)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("parsers")


def parse(path, content, block=50, **options):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    with (
        mock.patch.object(delimited, "BLOCK_CHARACTERS", block),
        mock.patch.object(numbered, "BLOCK_CHARACTERS", block),
    ):
        source = open_source(path, ReadOptions(**options))
        return source, [batch for part in source.parts for batch in part()]


def assembled(source, batches):
    if source.kind == "rows":
        return scipy.sparse.vstack([scipy.sparse.csr_array(b.matrix) for b in batches]).toarray()
    matrix = np.zeros(source.shape)
    for batch in batches:
        np.add.at(matrix, (batch.rows, batch.columns), batch.values)
    return matrix


def joined(batches, field):
    return [item for batch in batches for item in np.array(getattr(batch, field), object).tolist()]


def entries(matrix, base, gap):
    return [f"{i + base}{gap}{j + base}{gap}{matrix[i, j]}" for i, j in np.argwhere(matrix)]


def pairs(row, gap):
    return " ".join(f"{j + 1}{gap}{row[j]}" for j in np.flatnonzero(row))


def table(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def matrix_market(matrix):
    content = io.BytesIO()
    scipy.io.mmwrite(content, matrix)
    return content.getvalue().decode().splitlines()


LINES_OF = {
    "mtx": lambda m: matrix_market(scipy.sparse.coo_array(m)),
    "mtx array": matrix_market,
    "uci": lambda m: [*m.shape, np.count_nonzero(m), *entries(m, 1, " ")],
    "coclust": lambda m: [f"{len(m)},{m.shape[1]},2", *entries(m, 0, ",")],
    "cluto": lambda m: [
        f"{len(m)} {m.shape[1]} {np.count_nonzero(m)}",
        *(pairs(r, " ") for r in m),
    ],
    "cluto dense": lambda m: [f"{len(m)} {m.shape[1]}", *(" ".join(map(str, r)) for r in m)],
    "svmlight": lambda m: [f"1 {pairs(r[:-1], ':')} {len(r)}:{r[-1]}" for r in m],
    "grid": lambda m: [",".join(map(str, r)) for r in m],
}


def written(form, matrix):
    return "".join(f"{line}\n" for line in LINES_OF[form](matrix))


@pytest.mark.parametrize("form", LINES_OF)
@given(MATRICES, BLOCKS, st.sampled_from([0, 1, -1]), st.sampled_from(["\n", "\r\n"]))
def test_matrices_read_back(folder, form, matrix, block, mirror, ending):
    if mirror:
        square = matrix[: min(matrix.shape), : min(matrix.shape)]
        matrix = square + mirror * square.T
    text = written(form, matrix).replace("\n", ending)
    read = assembled(*parse(folder / "x", text, block, format=form.split()[0]))
    np.testing.assert_allclose(read, matrix)


@given(
    st.lists(st.tuples(TEXT, TEXT), min_size=1, max_size=6),
    BLOCKS,
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_delimited_documents_read_back(folder, posts, block, delimiter, quoting):
    rows = [["id", "note", "text"], *([i, f"n{a}", f"t{b}"] for i, (a, b) in enumerate(posts))]
    _, batches = parse(folder / "x.csv", table(rows, delimiter=delimiter, quoting=quoting), block)
    assert joined(batches, "texts") == [row[2] for row in rows[1:]]
    assert joined(batches, "names") == list(range(len(posts)))


@given(MATRICES, BLOCKS, st.sampled_from([",.", ";,", ";.", "\t,", "\t."]), st.booleans())
def test_dense_tables_read_back(folder, matrix, block, marks, has_title):
    header = ["gene", *(f"c{j}" for j in range(matrix.shape[1]))]
    rows = [
        [f"g{i}", *(str(x).replace(".", marks[1]) for x in row)] for i, row in enumerate(matrix)
    ]
    text = "A title\n" * has_title + table([header, *rows], delimiter=marks[0])
    source, batches = parse(folder / "x.csv", text, block)
    assert assembled(source, batches).tolist() == matrix.tolist()
    assert (list(source.column_names), joined(batches, "names")) == (
        header[1:],
        [r[0] for r in rows],
    )


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC])
def test_wide_tables_read_back(folder, quoting):
    matrix = np.random.default_rng(0).integers(0, 9, (5, 1200))
    header = ["gene", *(f"c{j}" for j in range(1200))]
    text = table(
        [header, *([f"g{i}", *row] for i, row in enumerate(matrix.tolist()))], quoting=quoting
    )
    assert assembled(*parse(folder / "x.csv", text, 5000)).tolist() == matrix.tolist()
    with pytest.raises(InputError, match="line 7 has 2 cells"):
        parse(folder / "x.csv", text + "g5,1\n", 5000)


KEYS = st.sampled_from(["7", "007", "-0", "NA", "1e3", "a,b", 'q"', "é", str(10**20)])


@given(st.lists(st.tuples(KEYS, KEYS, VALUES), min_size=1, max_size=9), BLOCKS)
def test_long_tables_keep_names_as_typed(folder, rows, block):
    _, batches = parse(folder / "x.csv", table([["row", "column", "value"], *rows]), block)
    assert all(isinstance(batch, Entries) for batch in batches)
    keys = (map(str, joined(batches, field)) for field in ("rows", "columns"))
    assert list(zip(*keys, joined(batches, "values"), strict=True)) == rows


@given(BLOCKS, st.integers(1, 9), st.sampled_from(["", ",,", "row,column,value", '"a",b,0']))
def test_a_long_table_keeps_its_lines_past_an_odd_one(folder, block, at, odd):
    lines = ["row,column,value", *(f"r{i},c,{i}" for i in range(9))]
    lines.insert(at + 1, odd)
    _, batches = parse(folder / "x.csv", "\n".join(lines), block)
    assert [value for value in joined(batches, "values") if value] == list(range(1, 9))
    with pytest.raises(InputError, match="line 12, column 'value'"):
        parse(folder / "x.csv", "\n".join([*lines, "r,c,oops"]), block)


@given(st.lists(TEXT, min_size=1, max_size=6), st.booleans())
def test_json_lines_read_back(folder, texts, escaped):
    lines = (json.dumps({"text": text}, ensure_ascii=escaped) for text in texts)
    assert joined(parse(folder / "x.jsonl", "\n".join(lines))[1], "texts") == texts


ODD_RECORDS = [
    *(f'{{"id": {value}, "text": "a"}}' for value in ("1.0", "true", '"7"', "null", 2**63, "1e2")),
    *(f'{{"id": 2, "text": {value}}}' for value in ('"\\udc00"', '"a\tb"', '["a"]', "5", '"\\q"')),
    *('{"ID": 2, "Text": "a"}', '{"id": 2, "text": "a", "text": "b"}', '"a"', "null", "", "[1]"),
    *('{"id": 2, "text": "a"}{"id": 3, "text": "b"}', '{"id": 2,\n"text": "a"}'),
    '{"id": 2, "text": "a"} {"id": 3, "text": "b", "more":\n{}}',
    '{"id": 2, "text": "2024-01-01", "more": [NaN, {"text": 1}]}',
    '{"id": 2, "text": "a\\u0000\\ud83d\\ude00"} null',
]


@pytest.mark.parametrize("odd", ODD_RECORDS)
@pytest.mark.parametrize("at", [1, 2])
def test_arrow_and_the_standard_library_read_json_alike(folder, monkeypatch, odd, at):
    lines = ['{"id": 1, "text": "é"}'] * 2
    lines.insert(at, odd)

    def outcome():
        try:
            batches = parse(folder / "x.jsonl", "\n".join(lines) + "\n")[1]
        except InputError as error:
            return str(error)
        return [(batch.names.type, batch.names.tolist(), batch.texts.tolist()) for batch in batches]

    monkeypatch.setattr(jsonl, "_SAMPLE_RECORDS", 1)
    assert jsonl._plain_table(lines[0], ["id", "text"]).to_pylist() == [{"id": 1, "text": "é"}]
    quick = outcome()
    monkeypatch.setattr(jsonl, "_plain_table", lambda *_: None)
    assert quick == outcome()


@given(
    st.lists(st.text(st.sampled_from('a é,"\u2028\x0c'), max_size=5).map("x{}".format), min_size=1)
)
def test_only_line_breaks_part_documents(folder, texts):
    assert joined(parse(folder / "x", "\n".join(texts), format="lines")[1], "texts") == texts


def test_half_a_surrogate_pair_is_replaced(folder):
    assert joined(parse(folder / "x.jsonl", '{"text": "a \\ud83d"}')[1], "texts") == ["a ?"]


SAMPLE = np.array([[1, 0, 2.5], [0, 0, 0], [7, 3, 1]])
SAMPLES = {form: written(form, SAMPLE) for form in LINES_OF} | {
    "csv": 'id,text\n1,"a, b"\n2,c\n',
    "csv dense": "g;a;b\nx;1,5;2\ny;3;4\n",
    "csv long": "row,column,value\na,b,1\nc,d,2\n",
    "jsonl": '{"id": 1, "text": "a"}\n{"id": 2, "text": "b"}\n',
}


@pytest.mark.parametrize("form", SAMPLES)
@given(st.data(), st.lists(st.sampled_from(b'09-.e ,;:"\n\0\xff{%x'), max_size=4).map(bytes))
def test_damage_is_read_or_refused_by_name(folder, form, data, noise):
    whole = SAMPLES[form].encode()
    start = data.draw(st.integers(0, len(whole)))
    damaged = whole[:start] + noise + whole[start + data.draw(st.sampled_from([0, 1, 5, 999])) :]
    try:
        outcome = parse(folder / "damaged", damaged, format=form.split()[0])[0].name
    except InputError as error:
        outcome = str(error)
    assert "damaged" in outcome
