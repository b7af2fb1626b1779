"""`Coclustering` on large planted corpora: small clusters, many clusters, and vectors."""

import subprocess
import sys
import tempfile

import numpy as np
import scipy.sparse

import dcosim
from dcosim.datasets import make_corpus
from dcosim.metrics import accuracy

from .common import folder_named_by, seconds, show

SIZES = [50, 100, 200, 300, 400, 600, 800, 1_000, 1_500, 2_000]


def _with_new_terms(n_rows):
    """Each small cluster's rows are half a usual row, and 20 tokens of 50 terms of its own."""
    large = make_corpus(n_rows, 5_000, 8, mean_length=40, random_state=0).to_scipy()
    random, small = np.random.default_rng(0), np.arange(len(SIZES)).repeat(SIZES)
    usual = large[random.choice(n_rows, len(small))]
    usual.data *= random.random(usual.nnz) < 0.5
    rows = np.arange(len(small)).repeat(20)
    places = rows, 50 * small[rows] + random.integers(50, size=len(rows))
    own = scipy.sparse.csr_array((np.ones(len(rows), np.float32), places))
    counts = scipy.sparse.block_array([[large, None], [usual, own]], format="csr")
    return counts, np.append(np.full(n_rows, -1), small)


def _with_shared_terms(n_rows):
    """The small clusters are planted as the large ones are, on terms that all rows may use."""
    count = 8 + len(SIZES)
    planted = make_corpus(n_rows * count // 8, 5_000, count, mean_length=60, random_state=0)
    labels = np.asarray(planted.labels, int) - 8
    kept = [np.flatnonzero(labels == k)[:size] for k, size in enumerate(SIZES)]
    rows = np.sort(np.concatenate([np.flatnonzero(labels < 0), *kept]))
    return planted.select_rows(rows).to_scipy(), labels[rows]


def _f1(found, members):
    shared = np.bincount(found[members])
    return 2 * shared.max() / (members.sum() + (found == shared.argmax()).sum())


def small_clusters():
    """F1 of ten clusters of 50 to 2,000 rows, beside eight that share a million."""
    for plant in _with_new_terms, _with_shared_terms:
        counts, truth = plant(10**6)
        for n_clusters in 8 + len(SIZES), "auto":
            model = dcosim.Coclustering(n_clusters, random_state=0).fit(counts)
            scores = {f"{size}:": _f1(model.labels_, truth == k) for k, size in enumerate(SIZES)}
            show(f"{plant.__name__[1:]}, {n_clusters}", clusters=model.n_clusters_, **scores)


def many_clusters():
    """Accuracy and time of 100 and 1,000 clusters on 200,000 rows."""
    dcosim.Coclustering(3).fit(make_corpus(300, 100, 3))
    times = []
    for count in 100, 1_000:
        planted = make_corpus(200_000, 20_000, count, random_state=0)
        model = dcosim.Coclustering(count, random_state=0)
        times.append(seconds(lambda model=model, planted=planted: model.fit(planted)))
        show(f"k = {count}", seconds=times[-1], accuracy=accuracy(planted.labels, model.labels_))
    show("Ten times the clusters", ratio=times[1] / times[0])


_FIT = """
import sys, numpy, dcosim
corpus = dcosim.open_corpus(sys.argv[1])
model = dcosim.Coclustering(20, random_state=0).fit(corpus)
print(dcosim.metrics.accuracy(numpy.load(sys.argv[2]), model.labels_))
"""


def million_with_vectors(n_rows=10**6):
    """A million short rows with vectors of 384 numbers, under 2 GiB."""
    planted = make_corpus(n_rows, 20_000, 20, mean_length=12, random_state=0)
    random, labels = np.random.default_rng(0), np.asarray(planted.labels, int)
    vectors = 3 * random.standard_normal((n_rows, 384), np.float32)
    vectors += random.standard_normal((20, 384), np.float32)[labels]
    with tempfile.TemporaryDirectory() as folder:
        store, truth = f"{folder}/corpus", f"{folder}/labels.npy"
        dcosim.ingest(planted.to_scipy(), store, vectors=vectors)
        np.save(truth, labels)
        capped = [folder_named_by("DCOSIM_TOOLS") / "capped", "2G"]
        command, printed = [*capped, sys.executable, "-c", _FIT, store, truth], []
        elapsed = seconds(lambda: printed.append(subprocess.check_output(command)))
    show(f"{n_rows:,} rows with vectors, cap 2G", seconds=elapsed, accuracy=float(printed[0]))


CASES = [small_clusters, many_clusters, million_with_vectors]
