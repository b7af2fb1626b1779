"""The stores that `fitted.py` leaves out: other corpora, folders of results, and a stopped run.

`python tests/other_stores.py FOLDER` writes them, with the answers that they must keep giving.
"""

import contextlib
import json
import os
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from click.testing import CliRunner
from fitted import LABELS, WORDS, corpus, counts, results_of, texts

import dcosim
from dcosim._cli import main

#: Archives round the times of files, and a store of format 1 knows its input by that time.
INPUT_TIME = 1_700_000_000
COMMANDS = {
    "topics": "cocluster texts.csv -k 3",
    "blocks": "cocluster counts.csv -k 3 --method splbm --weighting tfidf --keep-columns 9",
    "classes": "classify texts.csv",
}


def write_inputs():
    ids = pd.Index(range(100, 118), name="id")
    pd.DataFrame({"label": LABELS, "text": texts()}, ids).to_csv("texts.csv")
    pd.DataFrame(counts(), "d" + ids.astype(str), WORDS).to_csv("counts.csv")
    for name in ("texts.csv", "counts.csv"):
        os.utime(name, (INPUT_TIME, INPUT_TIME))


def long_table():
    rows, columns = np.nonzero(counts())
    return pd.DataFrame({"row": 10 * rows, "column": np.array(WORDS)[columns]})


CORPORA = {
    "bare": lambda store: dcosim.ingest(counts(), store),
    "signed-doubles": lambda store: dcosim.ingest(counts() / 3 - np.eye(18, 12), store),
    "long": lambda store: dcosim.ingest(long_table(), store),
    "view": lambda store: dcosim.ingest(corpus().select_columns(9).weighted(), store),
    "file": lambda store: dcosim.ingest("texts.csv", store, ngram_range=(1, 2)),
    "planted": lambda store: dcosim.datasets.make_corpus(20, 10, 2, store, 8, random_state=0),
}
SAVED = {
    "columns-only": lambda: dcosim.XSim(sides="columns", random_state=0),
    "k-means": lambda: dcosim.XSimCoclustering(3, method="kmeans", random_state=0),
    "given-k": lambda: dcosim.Coclustering(3, random_state=0),
}


def content_of(stored):
    found = {"matrix": stored.to_scipy().toarray(), "labels": stored.labels}
    found |= {"rows": stored.row_names, "columns": stored.column_names, "nnz": stored.nnz}
    return {name: np.asarray(value).tolist() for name, value in found.items()}


def saved_results(model):
    if getattr(model, "sides", None) == "columns":
        table = model.column_neighbors(2)
        found = {**table, "C": model.column_similarity_, "names": model.column_names_}
        return {name: np.asarray(value).tolist() for name, value in found.items()}
    return results_of(model)


def command(words):
    result = CliRunner().invoke(main, [*words.split(), "-q"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def run_into(folder):
    return command(f"{COMMANDS[folder]} --seed 0 --out {folder}")


def predictions(folder):
    return command(f"predict {folder} {COMMANDS[folder].split()[1]}")


def stoppable(store):
    return dcosim.XSim(n_iter=3, n_components=2, store=store, random_state=0).fit(corpus())


def write_all():
    write_inputs()
    answers = {name: content_of(write(name)) for name, write in CORPORA.items()}
    for name, make in SAVED.items():
        make().fit(corpus()).save(name)
        answers[name] = saved_results(dcosim.load(name))
    for folder in COMMANDS:
        run_into(folder)
        answers[folder] = predictions(folder)
    stop = mock.patch("dcosim._matrix.matrix.BlockMatrix.write", side_effect=KeyboardInterrupt)
    with stop, contextlib.suppress(KeyboardInterrupt):
        stoppable("stopped")
    answers["stopped"] = results_of(stoppable(None))
    Path("results.json").write_text(json.dumps(answers))


if __name__ == "__main__":
    with contextlib.chdir(sys.argv[1]):
        write_all()
