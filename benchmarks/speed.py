"""Speed, each figure beside its baseline."""

import shutil
import tempfile
import time
from functools import partial
from pathlib import Path
from unittest import mock

import dask
import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from threadpoolctl import threadpool_limits

import dcosim
from dcosim._kernels import product

from . import baselines
from .common import corpus, most_frequent, posts, seconds, show


def kernel():
    """GFLOP/s of sparse × dense on one core."""
    A, width = most_frequent(corpus("ng20")[0], 10_000), 960
    dense = np.random.default_rng(0).random((A.shape[1], width), np.float32)
    panel, tiles, square = product.panel_of(dense.T), product.empty(20, width, 960), dense[:4096].T
    product.multiply(A, panel, tiles)
    with threadpool_limits(1):
        show(
            "GFLOP/s on one core",
            dcosim=2e-9 * A.nnz * width / seconds(lambda: product.multiply(A, panel, tiles), 9),
            SciPy=2e-9 * A.nnz * width / seconds(lambda: A @ dense, 3),
            dense_BLAS=2e-9 * square.size * width / seconds(lambda: square @ dense[-4096:], 9),
        )


def _share_outside_kernel(work):
    spent, multiply = [], product._multiply

    def timed(*arguments):
        began = time.perf_counter()
        multiply(*arguments)
        spent.append(time.perf_counter() - began)

    with mock.patch.object(product, "_multiply", timed):
        elapsed = seconds(work)
    return 1 - sum(spent) / (elapsed * dask.system.CPU_COUNT)


def xsim():
    """XSim(n_iter=4) on 10,000 terms of ng20, against SciPy."""
    A, model = most_frequent(corpus("ng20")[0], 10_000), dcosim.XSim(n_iter=4)
    corner = model.fit(A).column_similarity_[:2000, :2000].compute()
    ours, found = seconds(lambda: dcosim.XSim(n_iter=4).fit(A), 3), []
    outside = _share_outside_kernel(lambda: model.fit(A))
    theirs = seconds(lambda: found.append(baselines.scipy_xsim(A, 4)[1][:2000, :2000]))
    show("XSim, 18,846 × 10,000 (s)", dcosim=ours, SciPy=theirs, ratio=theirs / ours)
    gap = np.median(np.abs(corner - found[0])[(corner > 0) & (found[0] > 0)])
    show("That run", share_outside_the_kernel=outside, median_difference_from_SciPy=gap)


def xsim_dask():
    """XSim(n_iter=4) on 8,192 × 5,000 of ng20, against dask.array. Both write to Zarr on disk."""
    A = most_frequent(corpus("ng20")[0][:8192], 5_000)
    with tempfile.TemporaryDirectory() as folder:
        model = dcosim.XSim(n_iter=4, store=f"{folder}/ours", overwrite=True).fit(A)
        ours = seconds(lambda: model.fit(A), 3)
        with threadpool_limits(1):
            theirs = seconds(lambda: baselines.dask_xsim(A, 4, folder))
    show("XSim, 8,192 × 5,000 (s)", dcosim=ours, dask_array=theirs, ratio=theirs / ours)


def xsim_small():
    """XSim() on 500 × 2,000, after the first call."""
    A = most_frequent(corpus("ng20")[0][::37][:500], 2_000)
    dcosim.XSim().fit(A)
    ours = seconds(lambda: dcosim.XSim().fit(A), 15)
    theirs = seconds(lambda: baselines.scipy_xsim(A, 2), 15)
    show("XSim, 500 × 2,000 (ms)", dcosim=1e3 * ours, SciPy=1e3 * theirs, ratio=theirs / ours)


def splbm():
    """Soft SPLBM on ng20 with 20 clusters and 8 starts, per iteration and start."""
    A, starts = corpus("ng20")[0], 8
    labels = np.random.default_rng(0).integers(20, size=A.shape[0])

    def per_iteration(run, few=2, many=42):
        """The difference of two lengths, so that neither side pays for its set-up."""
        return (seconds(lambda: run(many)) - seconds(lambda: run(few))) / (many - few)

    def fit(max_iter):
        settings = {"algorithm": "soft", "init": "random", "n_init": starts, "tol": 0}
        dcosim.SPLBM(20, max_iter=max_iter, random_state=0, **settings).fit(A)

    fit(2)
    # They take turns, so that a slow spell of the machine falls on both.
    runs = fit, partial(baselines.scipy_splbm, A, labels)
    rounds = np.array([[per_iteration(run) for run in runs] for _ in range(7)]) / [starts, 1]
    (ours, theirs), ratios = 1e3 * np.median(rounds, axis=0), rounds[:, 1] / rounds[:, 0]
    spread = {"lowest": ratios.min(), "highest": ratios.max()}
    show("SPLBM iteration (ms)", dcosim=ours, SciPy=theirs, ratio=theirs / ours, **spread)


TOKENS = {
    "min_df": 5,
    "max_df": 0.5,
    "stop_words": sorted(ENGLISH_STOP_WORDS),
    "token_pattern": r"(?u)\b\w\w+\b",
}


def repeated_posts(folder, times=20):
    target = Path(folder) / "posts.jsonl.gz"
    with target.open("wb") as copy:
        for _ in range(times):
            with posts().open("rb") as original:
                shutil.copyfileobj(original, copy)
    return target


def ingest():
    """The newsgroup posts, repeated 20 times, against CountVectorizer."""
    with tempfile.TemporaryDirectory() as folder:
        path, store, found = repeated_posts(folder), f"{folder}/corpus", []
        ours = seconds(lambda: dcosim.ingest(path, store, max_features=10**6, **TOKENS))
        theirs = seconds(lambda: found.append(baselines.count_vectorize(path, **TOKENS)))
        differing = (dcosim.open_corpus(store).to_scipy() != found[0]).nnz
    figures = {"CountVectorizer": theirs, "ratio": theirs / ours, "counts_that_differ": differing}
    show("Ingest of 376,920 posts (s)", dcosim=ours, **figures)


CASES = [kernel, xsim, xsim_dask, xsim_small, splbm, ingest]
