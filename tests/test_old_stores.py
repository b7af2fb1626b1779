"""Every store that a release wrote must open, whole. Never rewrite an archive; add a new one."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import zarr
from fitted import LABELS, assert_same, counts, fit, results_of

import dcosim
from dcosim._storage.record import FORMAT_VERSION
from dcosim.errors import StoreError

ARCHIVES = sorted((Path(__file__).parent / "stores").glob("format-?.zip"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.stem)
def stores(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path)
    return tmp_path


def test_estimators_open_and_answer_as_they_did(stores):
    for kind, expected in json.loads((stores / "results.json").read_text()).items():
        assert_same(results_of(dcosim.load(stores / kind)), expected, tolerance=1e-4)


def test_the_corpus_opens(stores):
    corpus = dcosim.open_corpus(stores / "Corpus")
    assert np.array_equal(corpus.to_scipy().toarray(), counts())
    assert np.array_equal(corpus.labels, LABELS)
    assert (corpus.row_names[-1], corpus.column_names[0]) == ("d17", "ant")
    model = dcosim.Coclustering(3, random_state=0).fit(corpus)
    assert model.predict(["Dogs and ants"]).tolist() == [model.labels_[0]]


def test_a_newer_store_is_refused(stores):
    path = stores / "SPLBM/zarr.json"
    root = json.loads(path.read_text())
    root["attributes"]["dcosim"]["format_version"] = FORMAT_VERSION + 1
    path.write_text(json.dumps(root))
    with pytest.raises(StoreError, match="Upgrade dcosim"):
        dcosim.load(stores / "SPLBM")


def test_zarr_alone_reads_a_similarity_as_the_format_page_says(tmp_path):
    with dcosim.config(block_size=5):
        model = fit("XSim", store=tmp_path)

    def content(item):
        return dict(item["value"])

    state = zarr.open_group(tmp_path / "model", mode="r").attrs["state"]
    results = content(content(content(state)["fitted"])["_results"])
    tiles = content(content(results["similarities"])["rows"])
    raw = np.tril(zarr.open_array(tmp_path / tiles["folder"]["value"], mode="r")[:], -1)
    lower = np.where(raw >= tiles["cut"], tiles["decay"] * raw ** (1 / tiles["power"]), 0)
    np.testing.assert_allclose(lower + lower.T + np.eye(18), model.row_similarity_.compute(), 1e-5)
