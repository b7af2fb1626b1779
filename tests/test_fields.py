"""Kept fields, and names that are one though they are written in several ways."""

import unicodedata
import uuid
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from test_cli import printed_table, run
from test_coclustering import little_texts

import dcosim

TEXTS = little_texts(0)[0]
COMPOSED, DECOMPOSED = (unicodedata.normalize(form, "café") for form in ("NFC", "NFD"))


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fit(data):
    return dcosim.SPLBM(3, random_state=0).fit(data)


def cycled(values, dtype=None):
    return pd.Series(values * 10, dtype=dtype)


def fields_of_every_type():
    hours = pd.date_range("2024-03-30", periods=30, freq="5h")
    return pd.DataFrame(
        {
            "opened": hours,
            "closed": pd.Series(hours.tz_localize("Europe/Paris")).mask(np.arange(30) == 4),
            "small": np.arange(30, dtype=np.int16),
            "huge": np.arange(30, dtype=np.uint64) + np.uint64(2**63),
            "stars": cycled([1, None, 5], "Int64"),
            "solved": cycled([True, None, False], "boolean"),
            "cost": cycled([0.5, np.nan, 2], "float32"),
            "level": cycled(
                ["low", None, "high"], pd.CategoricalDtype(["low", "mid", "high"], True)
            ),
            "zip": cycled(["007", "12", ""]),
            "note": cycled(["=1+1", None, "ü"]),
        }
    )


@pytest.mark.parametrize("store", [None, "corpus"])
def test_fields_keep_their_types_through_views_copies_and_models(store):
    fields = fields_of_every_type()
    frame = fields.assign(text=TEXTS)
    corpus = dcosim.ingest(frame, store, time="opened", keep=list(fields))
    pd.testing.assert_frame_equal(corpus.fields, fields)
    order = np.random.default_rng(0).permutation(30)
    view = corpus.select_rows(order).weighted().select_rows(slice(2, None))
    expected = fields.iloc[order[2:]].reset_index(drop=True)
    fit(view).save("model")
    for found in (
        view.fields,
        dcosim.ingest(view, "copy").fields,
        dcosim.load("model").row_table(),
    ):
        pd.testing.assert_frame_equal(found[list(fields)], expected)


@pytest.mark.filterwarnings("ignore:Transforming to str index")
def test_anndata_reads_the_fields_and_vectors():
    fields, vectors = fields_of_every_type(), np.eye(30, 4)
    dcosim.ingest(fields.assign(text=TEXTS), "corpus", keep=list(fields), vectors=vectors)
    read = anndata.read_zarr("corpus")
    for name in ("opened", "small", "huge", "stars", "solved", "cost", "level"):
        assert read.obs[name].reset_index(drop=True).equals(fields[name]), name
    assert read.obs["note"].isna().tolist() == fields["note"].isna().tolist()
    np.testing.assert_array_equal(read.obsm["vectors"], vectors)


def test_parts_that_differ_in_type_give_one_field():
    for part, values in enumerate([[1, 2], [None, None], [0.5, 3]]):
        pd.DataFrame({"text": TEXTS[:2], "size": values}).to_parquet(f"{part}.parquet")
    found = dcosim.ingest("*.parquet", keep="size").fields["size"]
    np.testing.assert_array_equal(found, [1, 2, np.nan, np.nan, 0.5, 3])


def test_awkward_names_of_fields_collide_with_nothing():
    names = [
        "label",
        "name",
        "cluster",
        "snippet",
        "a/b",
        "..",
        "_index",
        "zarr.json",
        "X",
        "x",
        "=f",
    ]
    fields = pd.DataFrame({name: np.arange(30) % 3 + n for n, name in enumerate(names)})
    fields.assign(text=TEXTS).to_parquet("a.parquet")
    run("cocluster", "a.parquet", "-k", 3, "-o", "out", *(f"--keep={name}" for name in names))
    pd.testing.assert_frame_equal(dcosim.open_corpus("out/corpus.zarr").fields, fields)
    model = dcosim.load("out/model.zarr")
    for table in (model.row_table(), pd.read_csv("out/rows.csv")):
        assert table["cluster"].tolist() == model.row_labels_.tolist()
        assert table["cluster_kept"].equals(fields["cluster"])
    predicted = printed_table(run("predict", "out", "a.parquet"))
    assert predicted["name_kept"].equals(fields["name"])
    assert predicted["'=f"].equals(fields["=f"])


def test_forms_of_one_name_are_one_in_a_long_table():
    Path("a.csv").write_text(f"row,column\n1,{COMPOSED}\n10,tea\n2,2.0\n", encoding="utf-8")
    Path("b.csv").write_text(f"row,column\n1.0,{DECOMPOSED}\n2.0,tea\n", encoding="utf-8")
    corpus = dcosim.ingest("*.csv")
    assert corpus.row_names.tolist() == [1, 2, 10]
    assert corpus.column_names.tolist() == ["2.0", COMPOSED, "tea"]
    assert corpus.to_scipy().toarray().tolist() == [[0, 2, 0], [1, 0, 1], [0, 0, 1]]


def test_forms_of_one_name_are_one_label_and_find_one_row():
    ids, labels = [DECOMPOSED, "7.0", "x", "y"], [COMPOSED, DECOMPOSED, "1", "1.0"]
    corpus = dcosim.ingest(pd.DataFrame({"text": TEXTS[:4], "id": ids, "label": labels}))
    assert corpus.labels.tolist() == [COMPOSED, COMPOSED, "1", "1"]
    assert corpus.select_rows(["7", COMPOSED]).row_names.tolist() == ["7.0", DECOMPOSED]


@pytest.mark.parametrize(
    ("fitted", "new"),
    [([COMPOSED, "b", "c"], [DECOMPOSED, "b", "c"]), ([1, 2, 3], [1.0, 2.0, 3.0])],
)
def test_new_columns_match_in_any_form(fitted, new):
    counts = np.tile(5 * np.eye(3), (4, 1))
    model = fit(pd.DataFrame(counts, columns=fitted))
    found = model.predict(pd.DataFrame(counts, columns=new).iloc[:, ::-1])
    assert found.tolist() == model.row_labels_.tolist()


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2024-01-01", periods=30, freq="7h"),
        pd.date_range("2024-03-30", periods=30, freq="7h", tz="America/New_York"),
        pd.Index(np.arange(30, dtype=np.uint64) + np.uint64(2**63 - 5)),
    ],
    ids=["dates", "zoned", "unsigned"],
)
def test_ids_keep_their_type(index):
    corpus = dcosim.ingest(pd.Series(TEXTS, index), "corpus")
    assert pd.Index(corpus.row_names).equals(index)
    assert pd.Index(corpus.select_rows([index[20]]).row_names).equals(index[20:21])
    counts = pd.DataFrame(corpus.to_scipy().toarray(), index)
    for number, data in enumerate([corpus, dcosim.ingest(corpus), counts]):
        fit(data).save(f"model{number}")
        names = dcosim.load(f"model{number}").row_table()["name"]
        assert names.dtype == index.dtype
        assert names.tolist() == index.tolist()


def test_dates_as_labels_and_as_keys_of_a_long_table():
    days = pd.to_datetime(["2024-01-02", None, "2024-01-01"])
    corpus = dcosim.ingest(pd.DataFrame({"text": TEXTS[:3], "label": days}), "corpus")
    assert corpus.labels.tolist() == [days[0], None, days[2]]
    long = dcosim.ingest(pd.DataFrame({"row": days[::2], "column": days[::2]}), "long")
    assert list(long.row_names) == list(long.column_names) == [days[2], days[0]]


def test_anndata_gives_fields_and_vectors():
    obs = pd.DataFrame({"donor": pd.Categorical(["b", "a", "b"])}, index=list("xyz"))
    cells = anndata.AnnData(scipy.sparse.csr_matrix(np.eye(3)), obs, obsm={"X_pca": np.eye(3, 2)})
    corpus = dcosim.ingest(cells, keep="donor", vectors="X_pca")
    pd.testing.assert_frame_equal(corpus.fields, obs.reset_index(drop=True))
    np.testing.assert_array_equal(corpus.vectors, np.eye(3, 2))


@pytest.mark.parametrize(
    "values",
    [
        pd.period_range("2024-01", periods=30, freq="M"),
        pd.interval_range(0, 30),
        pd.cut(np.arange(30), 30),
        [uuid.UUID(int=2**127 + n) for n in range(30)],
        [uuid.UUID(int=n) for n in range(30)],
    ],
    ids=["periods", "intervals", "bins", "uuids", "uuids that are valid text"],
)
def test_values_with_no_plain_type_are_written_as_they_print(values):
    frame, printed = pd.DataFrame({"text": TEXTS, "x": values}), list(map(str, values))
    corpus = dcosim.ingest(frame, id="x", label="x", keep="x")
    assert corpus.row_names.tolist() == corpus.labels.tolist() == printed
    assert corpus.fields["x"].tolist() == printed
    assert corpus.select_rows([values[3]]).row_names.tolist() == [printed[3]]


@pytest.mark.parametrize(
    "index",
    [
        pd.to_timedelta(range(30), "D"),
        pd.MultiIndex.from_product([["a", "b"], [*"abcdefghijklmno"]]),
    ],
)
def test_rows_are_found_by_the_values_of_their_index(index):
    corpus = dcosim.ingest(pd.Series(TEXTS, index))
    assert corpus.select_rows([index[3]]).row_names.tolist() == [str(index[3])]
