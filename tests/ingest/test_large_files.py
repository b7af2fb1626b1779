"""A large file is read by many tasks as it is by one, and an interrupted ingest resumes."""

import json
from collections import Counter
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcosim import ingest, open_corpus
from dcosim._ingest import from_text, gathering, pipeline
from dcosim._ingest.readers import files, finding, open_source
from dcosim._ingest.sources import ReadOptions
from dcosim.errors import InputError, StoreError

POSTS = pd.DataFrame(
    {
        "id": range(40),
        "label": list("xy" * 20),
        "text": [f'café "{"ab" * (1 + i % 7)}",\nred\nwine' for i in range(40)],
        "stars": [1.0] * 39 + [2.5],
        "shop": pd.Categorical(list("ab" * 20), list("bca")),
        "day": pd.date_range("2024-01-01", periods=40),
    }
)
DENSE = pd.DataFrame({"id": [f"g{i}" for i in range(40)], "tea": range(40), "jam": 2})
TOTAL = pd.DataFrame({"id": ["Total"], "tea": [780], "jam": [80]})
LONG = pd.DataFrame({"row": list("abcde" * 8), "column": list("uvwx" * 10), "value": range(40)})
TABLES = {
    "text": (POSTS, {"keep": ["stars", "shop"], "time": "day"}),
    "dense": (pd.concat([DENSE, TOTAL], ignore_index=True), {}),
    "long": (LONG, {}),
}
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "jsonl": lambda frame, path: frame.to_json(
        path, orient="records", lines=True, date_format="iso", force_ascii=False
    ),
    "parquet": lambda frame, path: frame.to_parquet(path, row_group_size=9),
}


def in_spans_of(size):
    return mock.patch.object(files, "SPAN_BYTES", size)


def saved(folder, table, form):
    frame, options = TABLES[table]
    WRITERS[form](frame, path := folder / f"x.{form}")
    return path, options, in_spans_of(path.stat().st_size // 6)


def content(corpus):
    names = (corpus.row_names, corpus.column_names, corpus.labels)
    fields = corpus.fields
    return (
        corpus.to_scipy().toarray().tolist(),
        [None if each is None else list(each) for each in names],
        fields is None or (fields.to_dict("list"), list(map(repr, fields.dtypes))),
    )


@pytest.mark.parametrize("form", WRITERS)
@pytest.mark.parametrize("table", TABLES)
def test_shares_give_what_the_whole_gives(tmp_path, table, form):
    path, options, small_spans = saved(tmp_path, table, form)
    whole = ingest(path, **options)
    assert whole.shape[0] == (5 if table == "long" else 40)
    with small_spans:
        assert sum(any(part()) for part in open_source(path, ReadOptions()).finer_parts()) >= 5
        assert content(ingest(path, **options)) == content(whole)


def outcome(path, parts_of, **options):
    try:
        parts = parts_of(open_source(path, ReadOptions(**options)))
        return [text for part in parts for batch in part() for text in batch.texts.to_pylist()]
    except InputError as error:
        return str(error)


CELLS = ['5" disk', '"a\nb"', ' "\n""\n"', '"\r\n1,x\r"', '""', "é", '"\n,"', 'a"']
BROKEN_CELLS = ['"open', '"a"b', "a,b,c"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("shares")


@settings(max_examples=80)
@given(
    st.lists(st.sampled_from(CELLS * 4 + BROKEN_CELLS), min_size=4, max_size=14),
    st.integers(1, 30),
    st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    st.sampled_from([",", "\t", " ", "§"]),
    st.sampled_from(["", "\ufeff", '"A title\n']),
)
def test_quoted_line_breaks_are_never_cut(folder, cells, size, ending, delimiter, top):
    lines = ['"i,\n",text', *(f"{i},{cell}" for i, cell in enumerate(cells))]
    (path := folder / "x.csv").write_bytes(
        (top + ending.join(lines)).replace(",", delimiter).encode()
    )
    options = {"delimiter": delimiter, "skip_rows": top.count("\n")}
    # Faults must lie beyond the first look at the file, as they do in a large one.
    with mock.patch("dcosim._ingest.readers.layout._SAMPLE_RECORDS", 2):
        whole = outcome(path, lambda source: source.parts, **options)
        with in_spans_of(size):
            assert outcome(path, lambda source: source.finer_parts(), **options) == whole


@pytest.mark.parametrize(
    ("name", "good", "bad", "message"),
    [
        ("x.jsonl", b'{"text": "aa"}\r\n', b"{oops\n", "line 6001 is not valid JSON"),
        ("x.jsonl", b'{"text": "aa"}\n', b'{"text": "\xe9"}\n', "line 6001 is not UTF-8"),
        ("x.csv", b'1,"a\nb"\n', b"1,2,3\n", "line 12002 has 3 cells"),
        ("x.csv", b'1,"a\nb"\n', b'1,"open\n', "line 12002: a quoted cell is not closed"),
    ],
)
def test_the_first_fault_is_told_with_its_line(tmp_path, name, good, bad, message):
    header = b"id,text\n" * name.endswith("csv")
    (path := tmp_path / name).write_bytes(header + good * 6000 + (bad + good * 300) * 20)
    with in_spans_of(6001 * len(good) + 20), pytest.raises(InputError, match=message):
        ingest(path)
    with in_spans_of(3000), pytest.raises(InputError, match=message):
        ingest(path)


def test_a_share_may_lack_the_field_but_not_a_file(tmp_path):
    (tmp_path / "1.jsonl").write_text('{"text": "aa"}\n' + '{"body": "bb"}\n' * 9)
    (tmp_path / "2.jsonl").write_text('{"body": "bb"}\n' * 9)
    with in_spans_of(40):
        assert ingest(tmp_path / "1.jsonl").shape[0] == 10
        with pytest.raises(InputError, match=r"No record of .*2\.jsonl"):
            ingest(tmp_path / "*.jsonl")


@pytest.mark.parametrize(
    ("name", "encoding"), [("x.json", "utf-8"), ("x.csv", "utf-16"), ("x.csv.gz", "utf-8")]
)
def test_what_cannot_be_entered_halfway_is_read_whole(tmp_path, name, encoding):
    if name == "x.json":
        (tmp_path / name).write_text(json.dumps([{"text": text} for text in POSTS.text], indent=1))
    else:
        POSTS.to_csv(tmp_path / name, encoding=encoding)
    with in_spans_of(50):
        assert outcome(tmp_path / name, lambda s: s.finer_parts(), encoding=encoding) == list(
            POSTS.text
        )


def test_every_span_is_hashed_by_its_own_task(tmp_path):
    text, digests = "red wine\n" * 10, set()
    tasks = mock.patch.object(finding, "_hashes", side_effect=finding._hashes, __name__="hashes")
    with in_spans_of(30), mock.patch("dcosim._ingest.sources.BATCH_CHARACTERS", 30), tasks as spy:
        for at in (None, 0, 29, 30, 89):
            (tmp_path / "x.txt").write_text(text if at is None else f"{text[:at]}X{text[at + 1 :]}")
            digests.add(open_source(tmp_path / "x.txt", ReadOptions()).identify())
    assert (len(digests), spy.call_count) == (5, 15)


class Watch:
    """Counts the finished calls of a task, and fails from a given call on."""

    def __init__(self, monkeypatch, module, name, key):
        self.done, self.limit, self.error = Counter(), None, KeyboardInterrupt
        task = getattr(module, name)

        def watched(*arguments):
            if self.limit is not None and self.done.total() >= self.limit:
                raise self.error
            result = task(*arguments)
            self.done[key(*arguments)] += 1
            return result

        monkeypatch.setattr(module, name, watched)


@pytest.mark.parametrize(
    ("table", "stage", "error", "overwrite"),
    [
        ("text", "reading", KeyboardInterrupt, False),
        ("text", "counting", StoreError("Cannot reach the store"), True),
        ("text", "writing", KeyboardInterrupt, False),
        ("dense", "reading", MemoryError, False),
        ("long", "reading", KeyboardInterrupt, True),
        ("long", "writing", KeyboardInterrupt, False),
    ],
)
def test_an_interrupted_ingest_repeats_no_part(
    tmp_path, monkeypatch, table, stage, error, overwrite
):
    path, options, small_spans = saved(tmp_path, table, "parquet")
    expected, store = content(ingest(path, **options)), tmp_path / "store"
    if overwrite:
        ingest(np.eye(2), store)
    watches = {
        "reading": Watch(monkeypatch, gathering, "_spool_part", lambda *given: given[3]),
        "counting": Watch(monkeypatch, from_text, "_count", lambda piece, _: piece.name),
        "writing": Watch(monkeypatch, pipeline, "write_dataset", lambda *_: None),
    }
    watches[stage].limit, watches[stage].error = 0 if stage == "writing" else 2, error
    with small_spans:
        with pytest.raises((KeyboardInterrupt, MemoryError, StoreError)):
            ingest(path, store, overwrite=overwrite, **options)
        assert len(watches["reading"].done) >= 2
        watches[stage].limit = None
        ingest(path, store, overwrite=overwrite, **options)
    assert content(open_corpus(store)) == expected
    assert {count for watch in watches.values() for count in watch.done.values()} == {1}
    assert not list(store.glob("work-*"))


def test_an_ingest_starts_again_once_its_scratch_is_found_damaged(tmp_path):
    path, store = saved(tmp_path, "dense", "csv")[0], tmp_path / "store"
    stop = mock.patch.object(pipeline, "write_dataset", side_effect=KeyboardInterrupt)
    with stop, pytest.raises(KeyboardInterrupt):
        ingest(path, store)
    next(store.glob("work-*/read/*")).write_bytes(b"damaged")
    with pytest.raises(StoreError, match="damaged"):
        ingest(path, store)
    assert ingest(path, store).shape == (40, 2)
