"""A corpus of vectors with no terms, and new rows for a model of one."""

import json
import pickle

import anndata
import dask.array
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from click.testing import CliRunner

import dcosim
from dcosim._cli import main
from dcosim._corpus.columns import Columns
from dcosim._corpus.corpus import dataset_of
from dcosim._corpus.unknown import admit, align_widely, over
from dcosim.errors import InputError

V = np.random.default_rng(0).normal(size=(30, 4)).astype(np.float32)
V[3], V[:, 3] = 0, 0
NOTES = pd.DataFrame({"id": [f"p{n}" for n in range(30)], "forum": list("abc") * 10})
WIDE = NOTES.join(pd.DataFrame(V, columns=list("wxyz")))
PACKED = NOTES.assign(text="some words", embedding=V.tolist())


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(name, write):
    write(name)
    return name


def as_json(table):
    return table.assign(embedding=table["embedding"].map(json.dumps))


MATRICES = {
    "array": lambda: V,
    "lists": V.tolist,
    "series": lambda: pd.Series(list(V)),
    "sparse": lambda: scipy.sparse.csr_array(V),
    "dask": lambda: dask.array.from_array(V, (7, 3)),
    "npy": lambda: saved("v.npy", lambda name: np.save(name, V)),
    "fortran": lambda: saved("v.npy", lambda name: np.save(name, np.asfortranarray(V))),
    "grid": lambda: saved("v.csv", lambda name: np.savetxt(name, V, delimiter=",")),
}
TABLES = {
    "frame": lambda: WIDE,
    "csv": lambda: saved("v.csv", lambda name: WIDE.to_csv(name, index=False)),
    "parquet": lambda: saved("v.parquet", WIDE.to_parquet),
    "packed frame": lambda: PACKED,
    "packed csv": lambda: saved("v.csv", lambda name: as_json(PACKED).to_csv(name, index=False)),
    "packed parquet": lambda: saved("v.parquet", PACKED.to_parquet),
    "packed jsonl": lambda: saved(
        "v.jsonl", lambda name: PACKED.to_json(name, orient="records", lines=True)
    ),
}


def check(data, expected=V):
    assert data.shape == (len(expected), 0)
    assert data.matrix.to_scipy().shape == data.shape
    np.testing.assert_allclose(data.vectors.to_scipy().toarray(), expected, 1e-6, 1e-9)


def columns_of(vectors, **options):
    return Columns.of(dataset_of(dcosim.ingest(vectors=vectors, **options)), uses_vectors=True)


@pytest.mark.parametrize("form", MATRICES)
def test_a_matrix_is_read_for_a_fit_and_as_new_rows(form):
    check(dataset_of(dcosim.ingest(vectors=MATRICES[form]())))
    check(columns_of(V).align(MATRICES[form](), "model"))


@pytest.mark.parametrize("form", TABLES)
def test_a_table_brings_its_ids_and_fields(form):
    corpus = dcosim.ingest(vectors=TABLES[form](), keep="forum")
    new = columns_of(WIDE, keep="forum").align(TABLES[form](), "model")
    for data in (dataset_of(corpus), new):
        check(data)
        assert data.row_names[:].tolist() == NOTES["id"].tolist()
        assert data.fields.column("forum").tolist() == NOTES["forum"].tolist()


def test_ids_that_are_numbers_are_no_dimension():
    table, ids = WIDE[list("wxyz")], pd.Series(range(100, 130), name="post_id")
    for rows in (table.assign(id=ids), pd.concat([ids, table], axis=1)):
        check(data := dataset_of(dcosim.ingest(vectors=rows)))
        assert data.row_names.tolist() == ids.tolist()


@pytest.mark.filterwarnings("ignore:Transforming to str index", "ignore:::zarr")
def test_stores_views_and_copies_keep_the_vectors():
    for _ in range(2):
        corpus = dcosim.ingest(vectors=PACKED, store="v.zarr", keep="forum")
    assert repr(corpus) == "<Corpus of 30 vectors of 4 numbers>"
    assert "30 vectors" in corpus._repr_html_()
    view = dcosim.open_corpus("v.zarr").select_rows(["p7", "p2"])
    for each in (view, dcosim.ingest(view), pickle.loads(pickle.dumps(view))):
        check(dataset_of(each), V[[7, 2]])
        assert each.fields["forum"].tolist() == ["b", "c"]
    np.testing.assert_array_equal(anndata.read_zarr("v.zarr").obsm["vectors"], V)
    with pytest.raises(dcosim.errors.StoreError, match="as_vectors"):
        dcosim.ingest(V, store=saved("m.zarr", lambda name: dcosim.ingest(None, name, vectors=V)))


def test_new_rows_may_be_a_corpus_or_have_their_fields_in_another_order():
    columns, turned = columns_of(WIDE, keep="forum"), WIDE[list("zxwy")]
    with_text = dcosim.ingest(PACKED, vectors="embedding")
    for rows in (turned, dcosim.ingest(turned), dcosim.ingest(vectors=turned), with_text):
        wider, wide = admit(columns, align_widely(columns, rows, "model", None, False), [])
        check(over(wider, wide))
    with pytest.raises(InputError, match="dimension 'age'"):
        columns.align(turned.rename(columns={"z": "age"}), "model")
    with pytest.raises(InputError, match=r"have 3 numbers.*of 4"):
        columns.align(V[:, :3], "model")
    with pytest.raises(InputError, match="text, not vectors"):
        columns.align(["some words"], "model")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs a source"),
        ({"vectors": V, "min_df": 2}, "min_df has no use"),
        ({"vectors": PACKED, "text": "text"}, "text has no use"),
        ({"vectors": WIDE}, "'forum' does not hold numbers"),
        ({"vectors": WIDE.assign(target=1), "keep": "forum"}, "'target' does not seem"),
        ({"vectors": PACKED.assign(more=V.tolist())}, "any could be"),
        ({"vectors": pd.Series([[1, 2], [3]])}, "from 1 to 2 numbers"),
        ({"vectors": [[1, np.nan]]}, "NaN at row 0"),
    ],
)
def test_what_is_no_corpus_of_vectors_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        dcosim.ingest(**options)


def test_what_needs_terms_refuses_it():
    corpus = dcosim.ingest(vectors=V)
    kinds = dcosim.SPLBM, dcosim.PLBM, dcosim.XSimCoclustering, dcosim.XSimBiclustering
    uses = [kind(2).fit for kind in kinds] + [dcosim.XSim().fit, dcosim.XSimClassifier().fit]
    uses += [dcosim.SPLBM(2).fit(np.abs(V)).predict, dcosim.Corpus.weighted]
    for use in uses:
        with pytest.raises(InputError, match="vectors alone"):
            use(corpus)


def test_the_command_reads_vectors_where_it_can_use_them():
    def run(line):
        return CliRunner().invoke(main, line.split()).output

    np.save("v.npy", V)
    assert "4 numbers each" in run("ingest v.npy v.zarr --as-vectors")
    check(dataset_of(dcosim.open_corpus("v.zarr")))
    assert "would be ignored" in run("cocluster v.npy -o out --as-vectors --method splbm -k 2")
