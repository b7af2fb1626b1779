"""10x output, AnnData, Zarr arrays and MATLAB files, as they are found in the wild."""

import gzip
import struct

import anndata
import dask.array as da
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
import zarr

from dcosim import SPLBM, ingest
from dcosim._ingest.readers import sliced
from dcosim.errors import InputError

X = np.random.default_rng(0).poisson(2, (30, 4)).astype(np.float32)
CELLS, NAMES = [f"c{i}" for i in range(30)], ["CD3", "CD4-ab", "CD8", "guide"]
TYPES = ["Gene Expression", "Antibody Capture", "Gene Expression", "CRISPR Guide Capture"]

pytestmark = pytest.mark.filterwarnings("ignore:::anndata", "ignore:::zarr")


def dense(corpus):
    return corpus.to_scipy().toarray().tolist()


def folder(path, prefix=""):
    scipy.io.mmwrite(path / f"{prefix}matrix.mtx", scipy.sparse.coo_array(X.T))
    (path / f"{prefix}barcodes.tsv").write_text("\n".join(CELLS))
    lines = "".join(f"F\t{name}\t{kind}\n" for name, kind in zip(NAMES, TYPES, strict=True))
    (path / f"{prefix}features.tsv.gz").write_bytes(gzip.compress(lines.encode()))
    return path


def hdf5(path):
    matrix = scipy.sparse.csr_array(X)
    arrays = {name: getattr(matrix, name) for name in sliced.CSR_ARRAYS} | {"shape": X.T.shape}
    names = {"barcodes": CELLS, "features/name": NAMES, "features/feature_type": TYPES}
    with h5py.File(path / "x.h5", "w") as root:
        for name, values in (arrays | {k: np.array(v, "S") for k, v in names.items()}).items():
            root[f"matrix/{name}"] = values
    return path / "x.h5"


def annotated(form=scipy.sparse.csr_matrix):
    obs = pd.DataFrame({"day": pd.Categorical(list("ab") * 15), "depth": range(30)}, CELLS)
    var = pd.DataFrame({"feature_types": TYPES}, NAMES)
    return anndata.AnnData(form(X), obs, var, obsm={"X_pca": X[:, :2]})


def h5ad(path, form=scipy.sparse.csr_matrix):
    annotated(form).write_h5ad(path / "x.h5ad")
    return path / "x.h5ad"


ANNDATA = {
    "h5ad": h5ad,
    "h5ad by columns": lambda path: h5ad(path, scipy.sparse.csc_matrix),
    "object": lambda _: annotated(),
    "backed": lambda path: anndata.read_h5ad(h5ad(path), backed="r"),
    "dask": lambda _: annotated(lambda x: da.from_array(x, (7, 3))),
}
HOMES = {"folder": folder, "h5": hdf5} | ANNDATA


@pytest.mark.parametrize("home", HOMES)
def test_gene_expression_is_the_default(tmp_path, caplog, home):
    source = HOMES[home](tmp_path)
    for given, kept in ((None, [0, 2]), ("all", [0, 1, 2, 3]), (["antibody capture"], [1])):
        corpus = ingest(source, feature_type=given)
        assert dense(corpus) == X[:, kept].tolist()
        assert list(corpus.column_names) == [NAMES[i] for i in kept]
    assert caplog.text.count("1 of Antibody Capture, 1 of CRISPR") == 1
    with pytest.raises(InputError, match=r"no features of type 'Peaks'.*Antibody"):
        ingest(source, feature_type="Peaks")


@pytest.mark.parametrize("home", ANNDATA)
def test_obs_and_obsm_are_carried(tmp_path, monkeypatch, home):
    monkeypatch.setattr(sliced, "BATCH_ENTRIES", 4)
    monkeypatch.setattr(sliced, "_BATCHES_PER_PART", 2)
    source = ANNDATA[home](tmp_path)
    corpus = ingest(source, tmp_path / "store", keep=["day", "depth"], vectors="X_pca")
    assert corpus.to_scipy().toarray().tolist() == X[:, ::2].tolist()
    assert corpus.fields.to_dict("list") == {"day": list("ab") * 15, "depth": list(range(30))}
    assert corpus.vectors.compute().tolist() == X[:, :2].tolist()


def test_a_changed_field_of_obs_is_a_changed_input(tmp_path):
    data = annotated()
    ingest(data, tmp_path / "store", keep="depth")
    data.obs["depth"] += 1
    with pytest.raises(InputError, match="input data differs"):
        ingest(data, tmp_path / "store", keep="depth")


def test_samples_with_prefixes(tmp_path):
    assert list(ingest(folder(tmp_path, "GSM1_a.")).row_names) == CELLS
    names = [f"{sample}:{cell}" for sample in ("GSM1_a", "GSM2") for cell in CELLS]
    assert list(ingest(folder(tmp_path, "GSM2_")).row_names) == names
    assert ingest(tmp_path / "GSM2_matrix.mtx", format="10x").shape == (30, 2)
    assert ingest(tmp_path / "GSM1_*").shape == (30, 2)


@pytest.mark.parametrize("prefix", ["", "GSM1_"])
def test_a_matrix_beside_its_barcodes_holds_cells(tmp_path, prefix):
    path = folder(tmp_path, prefix) / f"{prefix}matrix.mtx"
    assert list(ingest(path).row_names) == CELLS
    assert ingest(path, format="mtx").shape == (4, 30)
    assert ingest(path, transpose=True).shape == (30, 4)
    model = SPLBM(2, random_state=0).fit(ingest(path, transpose=True))
    assert list(model.predict(path)) == list(model.row_labels_)
    scipy.io.mmwrite(path, scipy.sparse.coo_array(X))
    assert ingest(path).shape == (30, 4)


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_anndata_that_is_open_and_has_no_x(tmp_path, mode):
    anndata.AnnData(shape=X.shape, layers={"counts": X}).write_h5ad(path := tmp_path / "x.h5ad")
    held = anndata.read_h5ad(path, backed=mode)
    for source in (held, path):
        assert dense(ingest(source, layer="counts")) == X.tolist()
        with pytest.raises(InputError, match=r"no layer 'X'.*counts"):
            ingest(source)


@pytest.mark.parametrize("version", [2, 3])
def test_a_zarr_array_by_path(tmp_path, version):
    zarr.save_array(tmp_path / "x", X, zarr_format=version)
    zarr.save_group(tmp_path / "both.zarr", a=X, b=X[:2], zarr_format=version)
    assert dense(ingest(tmp_path / "x", tmp_path / "store")) == X.tolist()
    assert dense(ingest(tmp_path / "both.zarr", layer="b")) == X[:2].tolist()


def element(kind, content):
    return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)


def test_matlab_with_strings(tmp_path, caplog):
    scipy.io.savemat(path := tmp_path / "x.mat", {"note": "hello", "none": "", "counts": X})
    assert dense(ingest(path)) == X.tolist()
    # MATLAB's class `string` is an opaque object: flags, three names, and a matrix of references.
    flags = [element(6, struct.pack("<II", kind, 0)) for kind in (17, 13)]
    references = (
        flags[1] + element(5, struct.pack("<ii", 1, 1)) + element(1, b"") + element(6, bytes(4))
    )
    names = b"".join(element(1, name) for name in (b"title", b"MCOS", b"string"))
    path.write_bytes(path.read_bytes() + element(14, flags[0] + names + element(14, references)))
    assert dense(ingest(path)) == X.tolist()
    assert "class string" in caplog.text
