"""The field of batches, several samples as one input, and labels that reach the right cells."""

import shutil
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from click.testing import CliRunner

import dcosim
from dcosim._cli import main
from dcosim._corpus.columns import Columns
from dcosim._corpus.corpus import dataset_of
from dcosim._ingest.joining import join_datasets, refresh_fields
from dcosim._storage.arrays import ChunkedArray
from dcosim.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:::anndata", "ignore:::zarr", "ignore:.*not unique")
TICKETS = pd.DataFrame(
    {"text": ["red apple", "red plum", "fast car"] * 2, "Channel": ["web", "mail", None] * 2}
)


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def batches_of(data):
    data = dataset_of(data) if isinstance(data, dcosim.Corpus) else data
    names, codes = data.batch_codes()
    assert codes.dtype == np.int32
    assert set(codes) == set(range(len(names)))
    return names[codes].tolist()


def test_a_batch_is_a_kept_field_that_outlasts_stores_and_views():
    TICKETS.to_csv("t.csv", index=False)
    dcosim.ingest("t.csv", "t.zarr", batch="channel")
    corpus = dcosim.open_corpus("t.zarr")
    assert batches_of(corpus) == ["web", "mail", None] * 2
    assert batches_of(dcosim.ingest(corpus.select_rows([4, 0]))) == ["mail", "web"]
    kept = dcosim.ingest(TICKETS, keep="Channel")
    assert dataset_of(kept).batch_codes() is None
    assert batches_of(dcosim.ingest(kept, batch="channel")) == batches_of(corpus)
    with pytest.raises(dcosim.errors.StoreError, match="batch was 'channel'"):
        dcosim.ingest("t.csv", "t.zarr", keep="channel")
    for source, batch in ((TICKETS, "site"), (kept, "site"), (np.eye(2), "a"), (TICKETS, [0, 1])):
        with pytest.raises(InputError, match="batch"):
            dcosim.ingest(source, batch=batch)


def test_the_codes_of_many_rows_are_stored():
    sites = np.random.default_rng(0).choice([1, 2, 10, np.nan], 3000)
    corpus = dcosim.ingest(pd.DataFrame({"a": 1, "site": sites}), "c.zarr", batch="site")
    expected = np.array([None if np.isnan(site) else str(int(site)) for site in sites])
    for n, rows in enumerate((slice(None), slice(None, 200, -1))):
        data = dataset_of(corpus.select_rows(rows) if n else corpus)
        with dcosim.config(block_size=2):
            names, codes = data.batch_codes()
        assert isinstance(codes, ChunkedArray)
        assert names.tolist() == ["1", "10", "2", None]
        assert names[codes[:]].tolist() == expected[rows].tolist()


def test_new_rows_keep_their_batches_or_are_one_new_batch():
    fitted = dataset_of(dcosim.ingest(TICKETS, batch="Channel", min_df=1))
    align = lambda rows: Columns.of(fitted).align(rows, "model")  # noqa: E731
    renamed = dcosim.ingest(TICKETS.rename(columns={"Channel": "via"}), batch="via", min_df=1)
    for rows in (TICKETS, dcosim.ingest(TICKETS, keep="channel", min_df=1), renamed):
        assert batches_of(align(rows)) == batches_of(fitted)
    view = dcosim.ingest(TICKETS.assign(n=1), keep="n", min_df=1).select_rows([5, 0])
    bare = [align(rows) for rows in (TICKETS[["text"]], ["red car"], view)]
    assert [len(set(batches_of(each))) for each in bare] == [1, 1, 1]
    assert len(set(batches_of(join_datasets([fitted, *bare])))) == 6
    assert refresh_fields(fitted.fields, 6, np.arange(6), bare[0].fields)[1] == 0
    plain = Columns.of(dataset_of(dcosim.ingest(TICKETS, min_df=1)))
    assert plain.align(renamed, "model").fields.batch is None


def sample(seed, genes=range(30), n_cells=60):
    """Cells of three kinds. Any two samples have some barcodes in common."""
    random = np.random.default_rng(seed)
    kinds, genes = random.integers(3, size=n_cells), np.array(genes)
    counts = random.poisson(0.3 + 4 * (genes % 3 == kinds[:, None])).astype(np.float32)
    numbers = np.append([0, 1], 2 + random.choice(10**4, n_cells - 2, replace=False))
    letters = str.maketrans("0123", "ACGT")
    barcodes = [np.base_repr(n, 4).zfill(8).translate(letters) + "-1" for n in numbers]
    var = pd.DataFrame({"gene_ids": [f"ENSG{n}" for n in genes]}, [f"G{n}" for n in genes])
    obs = pd.DataFrame({"kind": kinds, "donor": pd.Categorical([f"d{seed}"] * n_cells)}, barcodes)
    return anndata.AnnData(scipy.sparse.csr_matrix(counts), obs=obs, var=var)


def write(cells, place):
    """Write a sample as AnnData, as Cell Ranger's HDF5, or as three files that start so."""
    Path(place + "x").parent.mkdir(parents=True, exist_ok=True)
    if place.endswith(".h5ad"):
        cells.write_h5ad(place)
    elif place.endswith(".h5"):
        arrays = {name: getattr(cells.X, name) for name in ("data", "indices", "indptr")}
        names = {"barcodes": cells.obs_names, "features/name": cells.var_names}
        names["features/id"] = cells.var["gene_ids"]
        with h5py.File(place, "w") as file:
            for name, values in (arrays | {"shape": cells.shape[::-1]}).items():
                file[f"matrix/{name}"] = values
            for name, values in names.items():
                file[f"matrix/{name}"] = np.array(list(values), "S")
    else:
        scipy.io.mmwrite(f"{place}matrix.mtx", cells.X.T)
        Path(f"{place}barcodes.tsv").write_text("\n".join(cells.obs_names))
        genes = cells.var["gene_ids"].astype(str) + "\t" + cells.var_names
        Path(f"{place}features.tsv").write_text("\n".join(genes))


def two_samples():
    """The second has its genes in another order, one more, one fewer and one renamed."""
    first, second = sample(0), sample(1, range(30, 0, -1))
    second.var_names = second.var_names.str.replace("G5", "NEW5")
    second.var["gene_ids"] += ".7"
    expected = np.zeros((120, 31))
    expected[:60, :30], expected[60:, :0:-1] = first.X.toarray(), second.X.toarray()
    return first, second, expected


@pytest.mark.parametrize(
    ("source", "places"),
    [
        ("in", ["a.h5ad", "b.h5ad"]),
        ("in/*.h5", ["a_filtered_feature_bc_matrix.h5", "b.filtered_feature_bc_matrix.h5"]),
        ("in", ["a_", "b_"]),
        ("in/*", ["a/", "b.h5ad"]),
        ("in", ["a/outs/filtered_gene_bc_matrices/hg19/", "b/outs/filtered_feature_bc_matrix.h5"]),
    ],
)
def test_samples_are_joined_by_their_genes_ids(source, places, caplog):
    *samples, expected = two_samples()
    for cells, place in zip(samples, places, strict=True):
        write(cells, f"in/{place}")
    corpus = dcosim.ingest(source)
    np.testing.assert_array_equal(corpus.to_scipy().toarray(), expected)
    assert corpus.column_names.tolist() == [f"G{n}" for n in range(31)]
    assert corpus.row_names[[0, 60]].tolist() == ["a:AAAAAAAA-1", "b:AAAAAAAA-1"]
    assert batches_of(corpus) == ["a"] * 60 + ["b"] * 60
    assert "lacks 1 of the 31" in caplog.text


def test_each_run_of_cell_ranger_is_read_once_and_filtered():
    for seed, name in enumerate("ab"):
        for form in (".h5", "/"):
            write(sample(seed), f"in/{name}/outs/filtered_feature_bc_matrix{form}")
            write(sample(seed, n_cells=90), f"in/{name}/outs/raw_feature_bc_matrix{form}")
        Path(f"in/{name}/outs/molecule_info.h5").write_text("other")
        Path(f"in/{name}/outs/metrics_summary.csv").write_text("cells\n60\n")
    assert batches_of(dcosim.ingest("in")) == ["a"] * 60 + ["b"] * 60
    assert dcosim.ingest("in/a/outs").row_names.tolist() == sample(0).obs_names.tolist()


def test_a_column_of_obs_may_be_the_batch_and_one_more_sample_is_read_alike():
    first, second, expected = two_samples()
    write(first, "in/a/cells.h5ad")
    write(second, "in/b/cells.h5ad")
    corpus = dcosim.ingest("in", batch="donor", label="kind", keep="kind")
    assert batches_of(corpus) == ["d0"] * 60 + ["d1"] * 60
    assert corpus.fields["sample"].unique().tolist() == ["a_cells", "b_cells"]
    assert corpus.labels.tolist() == [*first.obs["kind"], *second.obs["kind"]]
    shutil.copytree("in/b", "c")
    columns = Columns.of(dataset_of(dcosim.ingest("in")))
    for rows in (second, "c/cells.h5ad"):
        new = columns.align(rows, "model")
        np.testing.assert_array_equal(new.matrix.to_scipy().toarray(), expected[60:])
    assert (new.row_names[0], set(batches_of(new))) == ("c_cells:AAAAAAAA-1", {"c_cells"})


def test_samples_that_do_not_go_together_are_refused():
    write(sample(0), "in/a.h5ad")
    write(sample(1, range(25, 55)), "in/b.h5ad")
    with pytest.raises(InputError, match="only 5 genes in common"):
        dcosim.ingest("in")
    write(sample(1), "in/a.h5")
    with pytest.raises(InputError, match="seem to be one sample"):
        dcosim.ingest("in/a.*")


def test_the_command_takes_a_batch_where_it_has_an_effect():
    TICKETS.to_csv("t.csv", index=False)

    def run(line):
        return CliRunner().invoke(main, line.split()).output

    assert "by Channel" in run("ingest t.csv t.zarr --batch Channel --min-df 1")
    assert "would be ignored" in run("cocluster t.csv -o out --batch Channel --method splbm -k 2")


def fitted(rows):
    return dcosim.SPLBM(3, random_state=0).fit(rows)


def annotated(model, cells):
    model.annotate(cells := cells.copy())
    return cells.obs["dcosim"].astype(float).fillna(-1).tolist()


def test_annotate_finds_each_sample_however_they_are_joined():
    samples = {"b": sample(1), "a": sample(0), "c": sample(2)}
    for name in "ab":
        write(samples[name], f"in/{name}.h5ad")
    model = fitted(dcosim.ingest("in"))
    a, b = model.labels_[:60].tolist(), model.labels_[60:].tolist()
    assert annotated(model, samples["b"][::2]) == b[::2]
    assert annotated(model, anndata.concat([samples["b"], samples["a"]])) == b + a
    for how in ({"label": "sample"}, {"index_unique": "-"}):
        assert annotated(model, anndata.concat(samples, **how)[::2]) == (b + a + [-1] * 60)[::2]
    numbered = anndata.concat([samples["b"], samples["a"]], index_unique="-")
    assert annotated(model, numbered[::2]) == (b + a)[::2]
    with pytest.raises(InputError, match="Several fitted rows"):
        annotated(model, anndata.concat([samples["b"], samples["a"]])[::2])
    with pytest.raises(InputError, match="by chance"):
        annotated(model, samples["c"])


def test_annotate_needs_the_batch_for_samples_with_the_same_barcodes():
    first, second = sample(0), sample(1)
    second.obs_names = first.obs_names
    model = dcosim.Coclustering(3, random_state=0).fit(first)
    both = anndata.concat([second, first])
    with pytest.raises(InputError, match="Several of the AnnData's cells"):
        annotated(model, both)
    with pytest.raises(InputError, match="different samples"):
        annotated(model.partial_fit(second), both)
    model = fitted(dcosim.ingest(anndata.concat([first, second]), batch="donor"))
    assert annotated(model, both) == np.roll(model.labels_, 60).tolist()


def test_annotate_knows_the_symbols_that_scanpy_made_unique():
    cells = sample(0)
    cells.var_names = [*cells.var_names[:-1], "G0"]
    model = fitted(cells)
    cells.var_names_make_unique()
    model.annotate(cells)
    assert cells.var["dcosim"].astype(int).tolist() == model.column_labels_.tolist()
