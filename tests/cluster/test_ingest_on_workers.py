"""Fields, vectors and encoding on a cluster, and overwriting in an object store."""

import os

import numpy as np
import pandas as pd
import pytest
from loopback import running_cluster
from object_store import running_object_store

import dcosim
from dcosim.errors import InputError


def tickets(count):
    texts = [f"word{n % 300} thing{n % 3}" for n in range(count)]
    return pd.DataFrame({"text": texts, "day": "2024-01-13", "size": np.arange(count)})


def test_workers_encode_and_carry_fields(tmp_path):
    class Signer:
        def encode(self, texts):
            return [[1, int(text.split()[0][4:]), os.getpid()] for text in texts]

    frame = tickets(700)
    frame.to_csv(tmp_path / "a.csv", index=False)
    held = dcosim.ingest(frame, keep="size", vectors=np.eye(700, 3))
    with running_cluster(tmp_path, n_workers=2):
        options = {"time": "day", "keep": "size", "encoder": Signer()}
        corpus = dcosim.ingest(tmp_path / "a.csv", tmp_path / "corpus", **options)
        copy = dcosim.ingest(held.select_rows([2, 0]), tmp_path / "copy")
        model = dcosim.SPLBM(3, random_state=0).fit(corpus.select_columns(50))
        assert model.predict(copy).tolist() == model.row_labels_[[2, 0]].tolist()
    vectors = corpus.vectors.compute()
    numbers, processes = (vectors[:, 1:] / vectors[:, :1]).round().T
    assert numbers.tolist() == (np.arange(700) % 300).tolist()
    assert os.getpid() not in processes
    assert corpus.fields["size"].equals(frame["size"])
    assert copy.fields["size"].tolist() == [2, 0]
    np.testing.assert_array_equal(copy.vectors, np.eye(3)[[2, 0]])


def test_a_corpus_in_a_bucket_is_replaced_only_by_a_whole_one():
    with running_object_store() as s3, dcosim.config(storage_options=s3.options("driverkey")):
        store = f"{s3.new_bucket()}/corpus"
        dcosim.ingest(tickets(9), store, vectors=np.eye(9))
        with pytest.raises(InputError, match="No terms"):
            dcosim.ingest(tickets(5), store, min_df=99, overwrite=True)
        np.testing.assert_array_equal(dcosim.open_corpus(store).vectors, np.eye(9))
        corpus = dcosim.ingest(tickets(5), store, keep="size", overwrite=True)
        assert corpus.fields["size"].tolist() == [0, 1, 2, 3, 4]
        assert corpus.to_scipy().sum() == 10
        assert corpus.vectors is None
