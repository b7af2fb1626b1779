"""Small jobs of many tasks. Each gives its results by name, to be compared bit for bit."""

import json
from functools import partial

import dask.array
import numpy as np
import pandas as pd
import scipy.sparse
from samples import blocks

import dcosim

BLOCK_SIZE = 24
_DENSE, CLASSES, _ = blocks(0, 150, 50, inside=1.0, outside=0.35)
COUNTS = scipy.sparse.csr_array(_DENSE)
NEW_ROWS = COUNTS[:40]
TERMS = np.array([f"term{first}{second}" for first in "abcde" for second in "abcdefghij"])
TEXTS = [" ".join(TERMS.repeat(row.astype(int))) for row in _DENSE]
TEXT_OPTIONS = {"min_df": 1, "max_df": 1.0}


def text_files():
    """JSON Lines by file name."""
    lines = [
        json.dumps({"id": f"d{number}", "text": text, "label": int(CLASSES[number])})
        for number, text in enumerate(TEXTS)
    ]
    return {f"{part}.jsonl": "\n".join(lines[50 * part : 50 * part + 50]) for part in range(3)}


def write_texts(folder):
    folder.mkdir(exist_ok=True)
    for name, content in text_files().items():
        (folder / name).write_text(content)
    return str(folder / "*.jsonl")


def fit(estimator, *data, **parameters):
    with dcosim.config(block_size=BLOCK_SIZE):
        return estimator(**{"random_state": 0} | parameters).fit(*(data or [COUNTS]))


def read(model, *names):
    return {name: np.asarray(getattr(model, name)) for name in names}


def _labels(model):
    return read(model, "row_labels_", "column_labels_") | {"top": model.top_columns(3)}


def xsim(**parameters):
    model = fit(dcosim.XSim, **parameters)
    return read(model, "row_similarity_", "column_similarity_", "thresholds_")


def use_xsim(model):
    return {
        "rows": model.row_neighbors(3),
        "columns": model.column_neighbors(3, of=[1, 30]),
        "similarity": model.similarity(NEW_ROWS),
        "embedding": model.transform(NEW_ROWS),
        "matrix": np.asarray(model.column_similarity_),
    }


def xsim_uses():
    return use_xsim(fit(dcosim.XSim, n_components=4, quantile="exact"))


def sparse_xsim(**parameters):
    model = fit(dcosim.XSim, **{"top_k": 7, "n_iter": 3} | parameters)
    found = {"rows": model.row_neighbors(7), "columns": model.column_neighbors(7)}
    return found | {"search": model.search(NEW_ROWS, 3), "copies": model.duplicates(0.8)}


def em(estimator=dcosim.SPLBM, **parameters):
    given = {"n_clusters": 3, "n_init": 2, "max_iter": 6, "tol": 0} | parameters
    model = fit(estimator, **given)
    results = read(model, "gamma_", "criterion_history_", "column_proba_") | _labels(model)
    return results | {"new": model.predict_proba(NEW_ROWS)}


def coclustering(**parameters):
    model = fit(dcosim.Coclustering, n_clusters=3, **parameters)
    return _labels(model) | {"new": model.predict(NEW_ROWS), "places": model.transform(NEW_ROWS)}


def ward(**parameters):
    model = fit(dcosim.XSimCoclustering, n_clusters=3, xsim=dcosim.XSim(), **parameters)
    return _labels(model) | read(model, "row_linkage_")


def biclustering(**parameters):
    given = {"n_clusters": 3, "n_column_clusters": 3, "xsim": dcosim.XSim()} | parameters
    model = fit(dcosim.XSimBiclustering, _DENSE[:60], **given)
    return read(model, "row_labels_", "column_labels_", "ranking_")


def classifier(**parameters):
    model = fit(dcosim.XSimClassifier, COUNTS[:60], CLASSES[:60], **parameters)
    return {"scores": model.decision_function(NEW_ROWS), "new": model.predict(NEW_ROWS)}


def multi(**parameters):
    relations = {("film", "actor"): COUNTS[:40, :30], ("film", "word"): COUNTS[:40, 30:]}
    model = fit(dcosim.MultiXSim, relations, **parameters)
    return {kind: np.asarray(each) for kind, each in model.similarity_.items()} | {
        "labels": model.cluster("film", 3)
    }


def ingest(source, store=None, **options):
    with dcosim.config(block_size=BLOCK_SIZE):
        corpus = dcosim.ingest(source, store, **options)
        view = corpus.weighted("tfidf").select_columns(20).select_rows(np.arange(0, 50, 3))
        matrices = {"whole": corpus.to_scipy().toarray(), "view": view.to_scipy().toarray()}
    return matrices | read(corpus, "row_names", "column_names", "labels")


def long_table():
    entries = COUNTS.tocoo()
    table = pd.DataFrame({"r": entries.row, "c": TERMS[entries.col], "n": entries.data})
    return ingest(table, row="r", column="c", value="n")


def retrieval():
    texts, vectors = TEXTS + TEXTS[:9], np.vstack([_DENSE, _DENSE[:9]])
    with dcosim.config(block_size=BLOCK_SIZE):
        corpus = dcosim.ingest(texts, vectors=vectors, **TEXT_OPTIONS)
        return {
            "search": corpus.search(corpus.select_rows([3, 1]), 4),
            "copies": corpus.duplicates(compare="words", neighbors="approximate"),
            "texts": corpus.without_copies().to_pandas(),
        }


ESTIMATORS = {
    "XSim": xsim,
    "XSim in groups": partial(xsim, group_size=40, sides="both"),
    "XSim with top_k": sparse_xsim,
    "XSim, approximate": partial(sparse_xsim, neighbors="approximate", expand=2, n_iter=2),
    "SPLBM": em,
    "PLBM": partial(em, dcosim.PLBM, algorithm="stochastic", init="random"),
    "Coclustering": coclustering,
    "XSimCoclustering": ward,
    "XSimBiclustering": biclustering,
    "XSimClassifier": classifier,
    "MultiXSim": multi,
}
WORKLOADS = ESTIMATORS | {
    "neighbours and transform": xsim_uses,
    "search and copies": retrieval,
    "ingest of strings": partial(ingest, TEXTS, **TEXT_OPTIONS),
    "ingest of a long table": long_table,
    "ingest of a dask array": partial(ingest, dask.array.from_array(_DENSE, 40), transpose=True),
}


def assert_identical(found, expected):
    assert found.keys() == expected.keys()
    for name in expected:
        np.testing.assert_array_equal(found[name], expected[name], err_msg=name)
