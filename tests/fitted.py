"""One tiny fitted estimator of each kind, and everything that can be asked of it.

`python tests/fitted.py FOLDER` writes them as stores, with their results.
"""

import json
import sys
import warnings
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd

import dcosim
from dcosim import XSim

WORDS = ["ant", "bee", "cow", "dog", "elk", "fox", "gnu", "hen", "ibis", "jay", "koi", "lynx"]
LABELS = np.arange(18) % 3


def counts():
    """Made by arithmetic, so that no generator's changes can alter them."""
    rows, columns = np.indices((18, 12))
    return (rows % 3 == columns % 3) * (1 + (rows * 5 + columns) % 3) + (
        (rows * 7 + columns * 3) % 5 == 0
    )


def texts():
    return [" ".join(np.repeat(WORDS, row)) for row in counts()]


def corpus(store=None):
    frame = pd.DataFrame({"id": [f"d{i}" for i in range(18)], "label": LABELS, "text": texts()})
    return dcosim.ingest(frame, store, stem=True)


def likeness(a, b):
    return 1 / (1 + abs(a - b))


KINDS = {
    "XSim": lambda: XSim(n_components=2),
    "XSim-cosine": lambda: XSim(n_iter=1, n_components=2),
    "XSim-groups": lambda: XSim(group_size=6, n_components=2),
    "XSim-prior": lambda: XSim(n_iter=1, column_prior=0.9 * np.eye(12) + 0.1, n_components=2),
    "XSim-values": lambda: XSim(value_similarity=likeness, n_components=2),
    "XSim-top-k": lambda: XSim(top_k=4, expand=2, n_components=2),
    "SPLBM": lambda: dcosim.SPLBM(3),
    "PLBM": lambda: dcosim.PLBM(3, n_column_clusters=2),
    "Coclustering": dcosim.Coclustering,
    "XSimCoclustering": lambda: dcosim.XSimCoclustering(3, xsim=XSim(n_components=2)),
    "XSimBiclustering": lambda: dcosim.XSimBiclustering(3),
    "XSimClassifier": dcosim.XSimClassifier,
    "XSimClassifier-knn": lambda: dcosim.XSimClassifier(rule="knn"),
    "MultiXSim": lambda: dcosim.MultiXSim(weights=[1, 2]),
}


def fit(kind, **parameters):
    model = KINDS[kind]().set_params(random_state=0, **parameters)
    with warnings.catch_warnings(action="ignore"):
        if kind == "MultiXSim":
            return model.fit({("text", "word"): corpus(), ("text", "class"): np.eye(3)[LABELS]})
        return model.fit(corpus().weighted("log") if kind == "SPLBM" else corpus())


def _as_list(value):
    value = value.compute() if hasattr(value, "dask") else value
    if isinstance(value, pd.Series) and value.dtype.kind == "O":
        # Missing text is None under pandas 2, and NaN under 3.
        value = value.to_numpy(object, na_value=None)
    return np.asarray(value.todense() if hasattr(value, "todense") else value).tolist()


def results_of(model):
    """Every public attribute and answer, as lists."""
    found = {
        n: getattr(model, n)
        for n in dir(model)
        if n[-1] == "_" and n[0] != "_" and hasattr(model, n)
    }
    if "xsim_" in found:
        found["xsim_"] = found["xsim_"].row_similarity_
    found |= {f"similarity_{kind}": each for kind, each in found.pop("similarity_", {}).items()}
    for name in ("predict", "predict_proba", "decision_function", "similarity", "transform"):
        if hasattr(model, name):
            found[name] = getattr(model, name)(texts()[:4])
    if "transform" in found:
        found["transform"] = found["transform"] @ found["transform"].T
    for name in ("row_table", "column_table", "top_columns"):
        if hasattr(model, name):
            found[name] = getattr(model, name)()
    for name in [name for name, value in found.items() if isinstance(value, pd.DataFrame)]:
        found |= {f"{name}.{column}": values for column, values in found.pop(name).items()}
    return {name: _as_list(value) for name, value in found.items()}


def corrected(expected):
    """Recorded answers, less the top columns that set nothing apart, which 0.2.0 also listed."""
    is_kept = [score > 0 for score in expected.get("top_columns.score", [])]
    tops = {n: [*compress(v, is_kept)] for n, v in expected.items() if n.startswith("top_columns.")}
    return expected | tops


def assert_same(found, expected, tolerance=0):
    assert len(expected) > 4
    for name, value in expected.items():
        if tolerance and np.asarray(value).dtype.kind == "f":
            np.testing.assert_allclose(found[name], value, tolerance, tolerance, err_msg=name)
        else:
            assert found[name] == value, name


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    corpus(folder / "Corpus")
    results = {kind: results_of(fit(kind, store=folder / kind)) for kind in KINDS}
    edited = fit("Coclustering", n_clusters=3, store=folder / "edited").merge([0, 1])
    edited.partial_fit(["ant dog newt", "bee elk newt"]).rename({0: "Ants and bees"})
    edited.split(0, [corpus(), dcosim.ingest(["ant dog newt", "bee elk newt"])]).set_aside([2])
    edited.save(folder / "edited")
    results["edited"] = results_of(edited)
    (folder / "results.json").write_text(json.dumps(results))
