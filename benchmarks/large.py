"""`Coclustering` on large real corpora, beside a randomised SVD with faiss. One seed each."""

import subprocess
import sys
import tempfile
import time

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.metrics import normalized_mutual_info_score as nmi

import dcosim

from .baselines import svd_faiss
from .common import folder_named_by, show
from .quality import show_confidence


def _large(name):
    return folder_named_by("DCOSIM_DATA") / "large" / name


def titles(*names):
    tables = [pd.read_csv(_large(f"{name}.csv.gz"), na_filter=False) for name in names]
    return pd.concat(tables, ignore_index=True)[["text", "label"]]


def _timed(what, labels, cluster):
    """Print the score and the time of a clustering, and return its seconds."""
    began, used = time.perf_counter(), time.process_time()
    found = cluster()
    elapsed, used = time.perf_counter() - began, time.process_time() - used
    show(what, NMI=nmi(labels, found), clusters=found.max() + 1, seconds=elapsed, CPU_seconds=used)
    return elapsed


def _script(corpus, labels):
    counts = corpus.to_scipy()
    return _timed("SVD with faiss", labels, lambda: svd_faiss(counts, len(set(labels))))


def _compare(corpus, labels):
    """Return the model with the true number of clusters."""
    dcosim.Coclustering().fit(corpus.select_rows(slice(0, None, 300)))  # compiles
    models = [dcosim.Coclustering(count, random_state=0) for count in (len(set(labels)), "auto")]
    for model in models:
        _timed(f"Coclustering({model.n_clusters})", labels, lambda m=model: m.fit_predict(corpus))
    return models[0]


def large_posts():
    """92,180 long posts of 363 forums, with the true number and with "auto"."""
    corpus = dcosim.ingest(scipy.sparse.load_npz(_large("posts.npz")))
    labels = _large("posts.labels.txt").read_text().splitlines()
    show_confidence("Posts", _compare(corpus, labels), labels)
    _script(corpus, labels)


def large_titles():
    """354,930 titles of 366 forums, with the true number and with "auto"."""
    corpus = dcosim.ingest(titles("titles"))
    _compare(corpus, corpus.labels)
    _script(corpus, corpus.labels)


def encoded_titles():
    """The same titles with the encoder."""
    corpus = dcosim.ingest(titles("titles"), encoder=True)
    _compare(corpus, corpus.labels)


_FIT = """
import sys, numpy, dcosim
model = dcosim.Coclustering(int(sys.argv[2]), random_state=0).fit(sys.argv[1] + "/corpus")
numpy.save(sys.argv[1] + "/labels.npy", model.labels_)
"""


def million_titles():
    """1,109,534 titles of 1,212 forums, in a process of its own under 2 GiB. faiss has no cap."""
    with tempfile.TemporaryDirectory() as folder:
        corpus = dcosim.ingest(titles("titles", "more-titles"), f"{folder}/corpus")
        capped = [folder_named_by("DCOSIM_TOOLS") / "capped", "2G", sys.executable, "-c", _FIT]

        def fit():
            subprocess.check_call([*capped, folder, str(len(set(corpus.labels)))])
            return np.load(f"{folder}/labels.npy")

        ours = _timed("Coclustering, cap 2G", corpus.labels, fit)
        show("Times as fast", Coclustering=_script(corpus, corpus.labels) / ours)


CASES = [large_posts, large_titles, encoded_titles, million_titles]
