"""Cells are clustered by their counts, and by the genes that the fit had."""

from dataclasses import replace

import anndata
import dask.array
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import dcosim
from dcosim.errors import InputError

KINDS = np.arange(60) % 3
COUNTS = np.random.default_rng(0).poisson(0.4 + 3 * (np.arange(90) % 3 == KINDS[:, None])) * 1.0
PER_CELL = COUNTS / COUNTS.sum(axis=1, keepdims=True) * 1e4
LOGS = np.log1p(PER_CELL)
SCALED = (LOGS - LOGS.mean(axis=0)) / LOGS.std(axis=0)

pytestmark = pytest.mark.filterwarnings("ignore:::anndata", "ignore:::zarr")


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def cells(values, raw=None, form=np.asarray, **layers):
    genes = pd.DataFrame(index=[f"gene{n}" for n in range(90)])
    layers = {name: form(each) for name, each in layers.items()}
    data = anndata.AnnData(form(values), var=genes, layers=layers)
    if raw is not None:
        data.raw = anndata.AnnData(form(raw), var=genes)
    return data


def fitted(rows):
    return dcosim.Coclustering(3, random_state=0).fit(rows)


def values_of(source, **options):
    return dcosim.ingest(source, **options).to_scipy().toarray()


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_matrix, scipy.sparse.csc_matrix])
def test_the_counts_are_found_behind_a_normalised_x(form):
    for data in (
        cells(LOGS, LOGS, form, counts=COUNTS, ambiguous=COUNTS // 2),
        cells(SCALED, COUNTS, form, counts=PER_CELL)[:, :40].copy(),
        cells(COUNTS, None, form, counts=2 * COUNTS),
    ):
        data.write_h5ad("x.h5ad")
        backed = anndata.read_h5ad("x.h5ad", backed="r")
        for source in (data, "x.h5ad", backed):
            np.testing.assert_array_equal(values_of(source), COUNTS)
        backed.file.close()


def test_a_lazy_layer_is_found_and_a_chosen_one_is_kept():
    data = cells(LOGS, form=dask.array.from_array, raw_counts=COUNTS)
    np.testing.assert_array_equal(values_of(data), COUNTS)
    np.testing.assert_allclose(values_of(data, layer="X"), LOGS, 1e-6)


@pytest.mark.parametrize("values", [LOGS, SCALED, PER_CELL, np.log2(1 + COUNTS)])
def test_normalised_cells_are_refused_where_counts_are_needed(values):
    data = cells(values, raw=LOGS, unspliced=COUNTS)
    view = dcosim.ingest(data, "corpus").select_rows(slice(30))
    for rows in (data, "corpus", view, dcosim.ingest(view)):
        for use in (fitted, dcosim.SPLBM(3).fit):
            with pytest.raises(InputError, match=r"raw counts.*layer='X'"):
                use(rows)
    assert dcosim.XSim(n_iter=1).fit(data).similarity(data).shape == (60, 60)


def test_new_cells_are_read_from_the_fitted_layer():
    both, logs = cells(LOGS, counts=COUNTS, half=COUNTS // 2), cells(LOGS)
    model = fitted(dcosim.ingest(cells(COUNTS)).weighted("binary"))
    for use in (model.predict, model.partial_fit):
        with pytest.raises(InputError, match="raw counts"):
            use(logs)
    of_logs = fitted(dcosim.ingest(logs, layer="X"))
    for each, expected in (
        (model, COUNTS),
        (of_logs, LOGS),
        (fitted(dcosim.ingest(both, layer="half")), COUNTS // 2),
    ):
        np.testing.assert_allclose(each._align(both).matrix.to_scipy().toarray(), expected, 1e-6)
    # As a model of format 2 is, which took X for what it was.
    reading = of_logs._columns.reading.using({})
    of_logs._columns = replace(of_logs._columns, reading=reading, usage=None, of_counts=False)
    for rows in (both, logs, dcosim.ingest(logs)):
        np.testing.assert_allclose(of_logs._align(rows).matrix.to_scipy().toarray(), LOGS, 1e-6)
        assert of_logs.predict(rows).tolist() == of_logs.row_labels_.tolist()


def test_a_sample_may_lack_a_few_genes_but_not_many(caplog):
    model = fitted(data := cells(COUNTS))
    assert model.predict(data[:, 5:].copy()).tolist() == model.row_labels_.tolist()
    assert "lack 5 of the columns" in caplog.text
    with pytest.raises(InputError, match=r"lack 45.*select_columns"):
        model.predict(data[:, 45:].copy())
