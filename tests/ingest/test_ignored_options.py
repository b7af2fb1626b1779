"""A reading option either changes how an input is read, or is refused."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import zarr

import dcosim
from dcosim.errors import InputError

TEXTS = pd.DataFrame({"text": ["red apple", "red plum"]})
LONG = pd.DataFrame({"row": ["a", "b"], "column": ["x", "y"], "value": [1, 2]})
#: Values that would do for an input that has a use for them.
OPTIONS = {
    **dict.fromkeys(["text", "id", "label", "row", "column", "value", "keep", "batch"], "text"),
    "format": "csv",
    "encoding": "utf-8",
    "delimiter": ",",
    "decimal": ".",
    "skip_rows": 0,
    "sheet": 0,
    "layer": "counts",
    "feature_type": "all",
}
OF_TABLES = "text id label row column value keep batch"


@pytest.mark.parametrize(
    ("source", "heeded"),
    [
        ("texts.csv", f"{OF_TABLES} format encoding delimiter skip_rows"),
        ("texts.xlsx", f"{OF_TABLES} format sheet skip_rows"),
        ("texts.parquet", f"{OF_TABLES} format"),
        (
            "long.csv",
            "text row column value keep batch format encoding delimiter decimal skip_rows",
        ),
        ("sparse.npz", "format"),
        ("plain.zarr", "id label keep batch format"),
        (TEXTS, OF_TABLES),
        (TEXTS["text"].tolist(), ""),
        (np.eye(2), ""),
        (anndata.AnnData(np.eye(2)), "id label keep batch layer feature_type"),
    ],
    ids=lambda each: each[:14] if isinstance(each, str) else type(each).__name__,
)
def test_options_with_no_use_are_refused(source, heeded, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TEXTS.to_csv("texts.csv", index=False)
    TEXTS.to_excel("texts.xlsx", index=False)
    TEXTS.to_parquet("texts.parquet")
    LONG.to_csv("long.csv", index=False)
    scipy.sparse.save_npz("sparse.npz", scipy.sparse.csr_array(np.eye(2)))
    zarr.save_array("plain.zarr", np.eye(2))
    for name in sorted(OPTIONS.keys() - heeded.split()):
        with pytest.raises(InputError, match=f"no use for .*{name}"):
            dcosim.ingest(source, **{name: OPTIONS[name]})


def test_a_corpus_is_not_read_again_in_another_way():
    with pytest.raises(InputError, match="Corpus, has no use for label"):
        dcosim.ingest(dcosim.ingest(np.eye(2)), label="kind")


def test_an_encoding_serves_the_names_beside_a_binary_file(tmp_path):
    np.save(tmp_path / "m.npy", np.eye(2))
    (tmp_path / "m.terms.txt").write_text("café\nthé\n", "cp1252")
    assert dcosim.ingest(tmp_path / "m.npy", encoding="cp1252").column_names[0] == "café"
