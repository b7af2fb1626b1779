"""An overwrite that is refused, or fails, changes nothing."""

import uuid
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import pytest
from test_cli import run
from test_coclustering import little_texts

import dcosim
from dcosim.errors import InputError, StoreError


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts, labels = little_texts(0)
    frame = pd.DataFrame({"text": texts, "label": labels})
    frame.to_csv("a.csv", index=False)
    frame[:12].to_csv("b.csv", index=False)
    frame[["text"]].to_csv("unlabelled.csv", index=False)
    Path("broken.jsonl").write_text('{"text": "fine"}\n' * 300 + '{"text": \n')


def content_of(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def test_a_refused_command_leaves_the_folder_as_it_was():
    run("cocluster", "a.csv", "-k", 3, "--method", "splbm", "-o", "out")
    before = content_of("out")
    for words in (
        "cocluster b.csv -k 50",
        "cocluster b.csv -k 2 --memory-limit 1MB",
        "cocluster b.csv -k 2 --by umi",
        "cocluster broken.jsonl",
        "bicluster b.csv --min-range 1e9",
        "classify unlabelled.csv",
    ):
        run(*words.split(), "-o", "out", "--overwrite", status=2)
        assert content_of("out") == before, words
    run("cocluster", "b.csv", "-k", 2, "--method", "splbm", "-o", "out", "--overwrite")
    assert dcosim.open_corpus("out/corpus.zarr").shape[0] == 12
    assert len(dcosim.load("out/model.zarr").row_labels_) == len(pd.read_csv("out/rows.csv")) == 12
    assert {path.name for path in Path("out").iterdir()} == {
        path.name for path in before if path.parent.name == "out"
    }


def test_an_interrupted_command_leaves_the_old_stores(monkeypatch):
    run("cocluster", "a.csv", "-k", 3, "--method", "splbm", "-o", "out")
    again = ("cocluster", "b.csv", "-k", 2, "--method", "splbm", "-o", "out", "--overwrite")

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("dcosim._estimators.base.write_first_state", interrupt)
        run(*again, status=130)
    assert len(dcosim.load("out/model.zarr").row_labels_) == 30
    assert dcosim.open_corpus("out/corpus.zarr").shape[0] == 30
    run(*again)
    assert len(dcosim.load("out/model.zarr").row_labels_) == 12


@pytest.mark.parametrize(
    ("source", "options"),
    [("broken.jsonl", {}), ("b.csv", {"min_df": 99}), ("b.csv", {"vectors": [[np.nan]] * 12})],
)  # fmt: skip
def test_a_failed_ingest_leaves_the_corpus_as_it_was(source, options):
    dcosim.ingest("a.csv", "corpus", keep="label", vectors=np.ones((30, 2)))
    before = content_of("corpus")
    with pytest.raises(InputError):
        dcosim.ingest(source, "corpus", overwrite=True, **options)
    assert content_of("corpus") == before


@pytest.mark.parametrize("place", ["corpus", "memory://{}/corpus"])
def test_an_overwritten_corpus_is_the_same_as_a_new_one(place):
    store, fresh = place.format(uuid.uuid4().hex), dcosim.ingest("b.csv", "fresh", keep="label")
    old = dcosim.ingest("a.csv", store, vectors=np.ones((30, 2)))
    new = dcosim.ingest("b.csv", store, keep="label", overwrite=True)
    assert new.fields.equals(fresh.fields)
    assert (new.to_scipy() != fresh.to_scipy()).nnz == 0
    system, root = fsspec.url_to_fs(store)
    found = {path.removeprefix(f"{root}/") for path in system.find(root)}
    assert found == {str(p.relative_to("fresh")) for p in Path("fresh").rglob("*") if p.is_file()}
    with pytest.raises(StoreError, match="overwritten"):
        old.to_scipy()
