"""What 32 cores could gain, and what the driver holds.

DCOSIM_BENCHMARK_SIZE multiplies every size. Made data stays in DCOSIM_BENCHMARK_CACHE.
"""

import contextlib
import io
import json
import os
import re
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from distributed import Client, LocalCluster

import dcosim
from dcosim._cli import main
from dcosim.datasets import make_corpus

from .common import show
from .large import titles
from .task_stream import possible_gain

_COLUMNS, _CLUSTERS, _LENGTH = 20_000, 100, 60
#: A line of the JSON Lines file has about so many bytes.
_TOKENS, _LINE_BYTES = 130, 1_060


def _sized(count):
    return round(count * float(os.environ.get("DCOSIM_BENCHMARK_SIZE", 1)))


def _cache():
    usual = Path(tempfile.gettempdir()) / "dcosim-benchmarks"
    folder = Path(os.environ.get("DCOSIM_BENCHMARK_CACHE", usual))
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _planted(n_rows):
    return make_corpus(n_rows, _COLUMNS, _CLUSTERS, _cache() / f"planted-{n_rows}", _LENGTH, 0)


def _gain_of_fit(what, model, corpus, small_model):
    def warm_up(_):
        small_model.fit(make_corpus(2_000, 300, 3, random_state=0))

    n_rows = corpus.shape[0]
    possible_gain(f"{what}, {n_rows:,} rows", n_rows, lambda _: model.fit(corpus), warm_up)


def _gain_of_clustering(kind):
    corpus, model = _planted(_sized(3 * 10**6)), kind(_CLUSTERS, random_state=0)
    _gain_of_fit(f"{kind.__name__}({_CLUSTERS})", model, corpus, kind(3))
    accuracy = dcosim.metrics.accuracy(corpus.labels, model.labels_)
    show("  The fit", accuracy=accuracy, iterations=model.n_iter_)


def gain_titles():
    """The possible gain on 32 cores: Coclustering(1212) on 1,109,534 forum titles."""
    corpus = dcosim.ingest(titles("titles", "more-titles"), _cache() / "titles", overwrite=True)
    model = dcosim.Coclustering(len(set(corpus.labels)), random_state=0)
    _gain_of_fit(f"Coclustering({model.n_clusters})", model, corpus, dcosim.Coclustering())


def gain_coclustering():
    """The same for Coclustering(100) on 3,000,000 planted rows of length 60."""
    _gain_of_clustering(dcosim.Coclustering)


def gain_splbm():
    """The same for SPLBM(100)."""
    _gain_of_clustering(dcosim.SPLBM)


def gain_top_k():
    """The same for XSim(top_k=10) on 1,000,000 rows, with tf-idf weights."""
    corpus, small = _planted(_sized(10**6)).weighted(), dcosim.XSim(top_k=5, n_iter=2)
    _gain_of_fit("XSim(top_k=10)", dcosim.XSim(top_k=10), corpus, small)


def _planted_texts(n_rows):
    """Return a JSON Lines file whose texts are planted rows, with seven letters for each column."""
    path, step = _cache() / f"texts-{n_rows}.jsonl", 50_000
    if path.exists():
        return path
    letters = np.random.default_rng(0).choice(list("bcdfghklmnprtvz"), (_COLUMNS, 7))
    words = pa.array(["".join(word) for word in letters])
    with path.with_suffix(".partial").open("w") as file:
        for first in range(0, n_rows, step):
            count = max(min(step, n_rows - first), _CLUSTERS)
            rows = make_corpus(count, _COLUMNS, _CLUSTERS, None, _TOKENS, first).to_scipy()
            counts = rows.data.astype(int)
            offsets = np.append(0, np.cumsum(counts))[rows.indptr].astype(np.int32)
            tokens = pa.ListArray.from_arrays(offsets, words.take(rows.indices.repeat(counts)))
            texts = enumerate(pc.binary_join(tokens, " ").to_pylist(), first)
            file.writelines(f'{{"id": {number}, "text": "{text}"}}\n' for number, text in texts)
    return path.with_suffix(".partial").rename(path)


def gain_command():
    """The same for the whole `cocluster` command, on one JSON Lines file of 2 GB."""

    def cocluster(path, folder, scheduler):
        out = tempfile.mkdtemp(dir=folder)
        with contextlib.redirect_stdout(io.StringIO()):
            options = ["--out", out, "--scheduler", scheduler, "--seed", "0", "--quiet"]
            main(["cocluster", str(path), *options], standalone_mode=False)

    n_rows = _sized(2 * 10**9 // _LINE_BYTES)
    large, small = _planted_texts(n_rows), _planted_texts(300)
    what = f"dcosim cocluster, {large.stat().st_size / 1e9:.2f} GB"
    with tempfile.TemporaryDirectory() as folder:
        work, warm_up = (partial(cocluster, path, folder) for path in (large, small))
        possible_gain(what, n_rows, work, warm_up)


def _short_rows(n_rows):
    """Return the store of a planted corpus without its classes, as most corpora are."""
    store = _cache() / f"short-{n_rows}"
    make_corpus(n_rows, 1_000, 5, store, 10, 0)
    table = json.loads((store / "obs/zarr.json").read_text())
    table["attributes"]["column-order"] = []
    (store / "obs/zarr.json").write_text(json.dumps(table))
    return store


def _drive(scheduler, store):
    """Print this process's peak memory after each fit."""
    with Client(scheduler):
        for model in dcosim.SPLBM(5, n_init=1, max_iter=3), dcosim.Coclustering(5):
            model.set_params(random_state=0).fit(store)
            status = Path("/proc/self/status").read_text()
            print(1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1]))


def driver_memory():
    """The driver's peak memory on a cluster, at 1,000,000 and 10,000,000 rows."""
    sizes, peaks = (10**6, max(_sized(10**7), 2 * 10**6)), []
    stores = [_short_rows(n_rows) for n_rows in sizes]
    places = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=2, **places) as cluster:
        for store in stores:
            command = [sys.executable, "-m", __name__, cluster.scheduler_address, store]
            output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
            peaks.append(np.array(output.split(), float))
    for what, few, many in zip(("SPLBM", "Then Coclustering"), *peaks, strict=True):
        show(
            f"{what}, {sizes[0]:,} and {sizes[1]:,} rows",
            few_MiB=few / 2**20,
            many_MiB=many / 2**20,
            bytes_for_each_further_row=(many - few) / (sizes[1] - sizes[0]),
        )


CASES = [gain_titles, gain_coclustering, gain_splbm, gain_top_k, gain_command, driver_memory]

if __name__ == "__main__":
    _drive(*sys.argv[1:])
