"""A report of a fitted model, made as the command makes it."""

import numpy as np

import dcosim
from dcosim._corpus.corpus import dataset_of
from dcosim._report.page import render


def report_of(model, corpus, **changes):
    scores = None if corpus.labels is None else {"nmi": 0.625, "ari": 0.5, "accuracy": 0.75}
    summary = {
        "dcosim": dcosim.__version__,
        "input": "folder/input.csv",
        "method": type(model).__name__,
        "n_rows": corpus.shape[0],
        "n_columns": corpus.shape[1],
        "nnz": corpus.nnz,
        "seed": model.seed_,
        "settings": model.get_params(deep=False),
        "seconds": 1.25,
        "unassigned_rows": int(np.sum(model.row_labels_ < 0)),
        "scores": scores,
    }
    return render(model, dataset_of(corpus), summary | changes)
