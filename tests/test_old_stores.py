"""Every store that a release wrote must open, whole. Never rewrite an archive; add a new one."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
import zarr
from fitted import LABELS, assert_same, corrected, counts, fit, results_of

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
        assert_same(results_of(dcosim.load(stores / kind)), corrected(expected), tolerance=1e-4)


def test_a_model_without_sums_takes_the_edits_that_need_none(tmp_path):
    shutil.unpack_archive(ARCHIVES[0], tmp_path)
    model, corpus = dcosim.load(tmp_path / "Coclustering"), dcosim.open_corpus(tmp_path / "Corpus")
    expected = np.where(model.labels_ == 1, -1, model.labels_)
    model.rename({0: "Ants"}).set_aside([1]).save(tmp_path / "Coclustering")
    model = dcosim.load(tmp_path / "Coclustering")
    assert model.labels_.tolist() == model.predict(corpus).tolist() == expected.tolist()
    assert model.cluster_table().set_index("cluster")["title"][0] == "Ants"
    for refused in "merge([0, 2])", "split(0, corpus)", "novelty(corpus)", "partial_fit(corpus)":
        with pytest.raises(ValueError, match=r"0\.1\.0 did not store"):
            eval(f"model.{refused}")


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


def stored_row_similarity(store, **settings):
    """Return the type and fields of R in a new store, and R as dcosim reads it."""
    with dcosim.config(block_size=5):
        similarity = fit("XSim", store=store, **settings).row_similarity_.compute()

    def content(item):
        return dict(item["value"])

    state = zarr.open_group(store / "model", mode="r").attrs["state"]
    results = content(content(content(state)["fitted"])["_results"])
    rows = content(results["similarities"])["rows"]
    return rows["type"], content(rows), similarity


class TestZarrAloneReadsASimilarityAsTheFormatPageSays:
    def test_tiles(self, tmp_path):
        kind, tiles, expected = stored_row_similarity(tmp_path, prune=0.1)
        raw = np.tril(zarr.open_array(tmp_path / tiles["folder"]["value"], mode="r")[:], -1)
        lower = np.where(raw >= tiles["cut"], tiles["decay"] * raw ** (1 / tiles["power"]), 0)
        assert kind == "tiles"
        np.testing.assert_allclose(lower + lower.T + np.eye(18), expected, 1e-5)

    def test_packed_tiles(self, tmp_path):
        kind, packed, expected = stored_row_similarity(tmp_path)
        group, tile = zarr.open_group(tmp_path / packed["folder"]["value"], mode="r"), np.zeros(25)
        tile[np.unpackbits(group["bits"][2, 1], count=25) == 1] = group["values/2.1"][:-1]
        assert kind == "packed_tiles"
        assert np.array_equal(tile.reshape(5, 5), expected[10:15, 5:10])

    def test_sparse(self, tmp_path):
        kind, sparse, expected = stored_row_similarity(tmp_path, top_k=3)
        group = zarr.open_group(tmp_path / sparse["folder"]["value"], mode="r")
        matrix = scipy.sparse.csr_array(tuple(group[n][:] for n in ("data", "indices", "indptr")))
        assert kind == "sparse"
        assert np.array_equal(matrix.toarray(), expected.todense())
