"""A report of a fitted model, made as the command makes it."""

import html
import re

import numpy as np

import dcosim
from dcosim._corpus.corpus import dataset_of
from dcosim._estimators.clusterer import clusters_of
from dcosim._estimators.given_rows import LabelledRows
from dcosim._report.cards import make_cards
from dcosim._report.kinship import Kinship
from dcosim._report.page import page_of
from dcosim._report.sample import Sample


def words_of(page):
    text = re.sub(r"(?s)<style>.*</style>|<script>.*</script>|<[^>]*>", "", page)
    return " ".join(html.unescape(text).split())


def started_from(labels, corpus):
    labels = np.asarray(labels)
    return dcosim.SPLBM(labels.max() + 1, init=labels, algorithm="hard", max_iter=2).fit(corpus)


def cards_of(model, X):
    given = LabelledRows.of(model, X)
    return make_cards(model, given, Sample.of(model, given), Kinship.of(clusters_of(model)))


def report_of(model, corpus, **changes):
    scores = None if corpus.labels is None else {"nmi": 0.625, "ari": 0.5, "accuracy": 0.75}
    summary = {
        "dcosim": dcosim.__version__,
        "input": "input.csv",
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
    given = LabelledRows(dataset_of(corpus), model.labels_, True)
    return page_of(model, given, summary | changes)
