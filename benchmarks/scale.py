"""Runs under a memory cap that counts the page cache too. Each is a process of its own."""

import json
import resource
import subprocess
import sys
import tempfile
import threading
import warnings
from pathlib import Path

import dask.array
import numpy as np
import psutil
import sparse

import dcosim

from .common import corpus, folder_named_by, per_iteration, posts, seconds, show
from .speed import TOKENS, repeated_posts


def _size(folder):
    total = 0
    for path in Path(folder).rglob("*"):
        try:
            total += path.stat().st_size
        except FileNotFoundError:
            continue
    return total


def _bytes_moved():
    counters = psutil.Process().io_counters()
    return counters.read_chars + counters.write_chars


def _watched(work, folder):
    """The time of the work, the most that it kept in the folder, and what it read and wrote."""
    sizes, done = [0], threading.Event()

    def watch():
        while not done.wait(2):
            try:
                sizes.append(_size(folder))
            except FileNotFoundError:
                continue

    threading.Thread(target=watch, daemon=True).start()
    before, elapsed = _bytes_moved(), seconds(work)
    done.set()
    moved = _bytes_moved() - before
    return {"seconds": elapsed, "scratch_GB": max(sizes) / 1e9, "moved_GB": moved / 1e9}


def _with_copies(folder, n_rows, n_columns):
    """A planted corpus whose last hundredth are near copies of other rows, and those rows.

    A copy loses a tenth of its terms, and gains as many from another row.
    """
    count, random = n_rows // 100, np.random.default_rng(0)
    planted = dcosim.datasets.make_corpus(n_rows - count, n_columns, 20, f"{folder}/planted", 60, 0)
    originals, others = np.sort(random.choice(n_rows - count, (2, count), replace=False))
    kept, added = (planted.select_rows(rows).to_scipy() for rows in (originals, others))
    kept.data *= random.random(kept.nnz) >= 0.1
    added.data *= random.random(added.nnz) < 0.1 * np.repeat(
        np.diff(kept.indptr) / np.diff(added.indptr), np.diff(added.indptr)
    )
    copies = dask.array.from_array(sparse.COO(kept + added), chunks=-1)
    whole = dask.array.concatenate([planted.to_dask(), copies])
    return dcosim.ingest(whole, f"{folder}/corpus"), originals


def _find_copies(folder, scratch, n_rows, n_columns):
    corpus, originals = _with_copies(folder, n_rows, n_columns)
    model = dcosim.XSim(top_k=10)
    figures = _watched(lambda: model.fit(corpus.weighted()), scratch)
    first = n_rows - len(originals)
    near = model.row_neighbors(10, of=np.arange(first, n_rows))
    found = (originals[near["name"] - first] == near["neighbor"]).sum() / len(originals)
    return figures | {"terms_a_row": corpus.nnz / n_rows, "percent_of_copies_found": 100 * found}


def _job(kind, folder, n_rows=0, n_columns=0):
    scratch = Path(folder) / "scratch"
    dcosim.config(scratch=scratch)
    warnings.filterwarnings("ignore", ".*noisy")
    # The first call loads the kernels, which is no part of how time grows.
    tiny = dcosim.datasets.make_corpus(300, 100, 3)
    if kind in ("posts", "copies"):
        dcosim.XSim(top_k=5, neighbors="approximate").fit(tiny), dcosim.XSim(top_k=5).fit(tiny)
    else:
        dcosim.Coclustering(3).fit(tiny)
    if kind == "copies":
        return _find_copies(folder, scratch, n_rows, n_columns)
    if kind == "posts":
        weighted, model = dcosim.ingest(posts()).weighted(), dcosim.XSim(top_k=n_rows or None)
        return _watched(lambda: model.fit(weighted), scratch) | {"terms": weighted.shape[1]}
    if kind == "exact":
        A = corpus("ng20")[0]
        return _watched(lambda: dcosim.XSim(n_iter=4).fit(A), scratch)
    if kind == "ingest":
        path = repeated_posts(folder)
        return _watched(lambda: dcosim.ingest(path, scratch, **TOKENS), scratch)
    # 130 tokens make about 100 distinct terms.
    planted = dcosim.datasets.make_corpus(n_rows, n_columns, 20, f"{folder}/planted", 130, 0)
    model = {
        "splbm": dcosim.SPLBM(20, random_state=0),
        "coclustering": dcosim.Coclustering(20, random_state=0),
        "groups": dcosim.XSim(n_iter=4, group_size=512, sides="columns", random_state=0),
    }[kind]
    with per_iteration(lambda: psutil.Process().io_counters().read_chars) as bytes_read:
        figures = _watched(lambda: model.fit(planted), scratch)
    figures |= {"terms_a_row": planted.nnz / n_rows, "CSR_GiB": 8 * planted.nnz / 2**30}
    if kind == "splbm":
        reads = max(bytes_read) / (8 * planted.nnz)
        figures |= {"iterations": len(bytes_read), "most_reads_of_the_data_in_one": reads}
    if kind != "groups":
        figures["accuracy"] = dcosim.metrics.accuracy(planted.labels, model.labels_)
    return figures


def run_capped(cap, kind, *shape):
    prefix = [folder_named_by("DCOSIM_TOOLS") / "capped", cap] if cap else []
    with tempfile.TemporaryDirectory() as folder:
        command = [*prefix, sys.executable, "-m", __name__, kind, folder, *map(str, shape)]
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    figures = json.loads(output)
    show(f"{kind} {' × '.join(f'{n:,}' for n in shape)}, cap {cap}", **figures)
    return figures["seconds"]


def _growth(kind, n_columns):
    """The sizes take turns, so that a slow spell of the machine falls on both."""
    times = [
        [run_capped("2G", kind, n_rows, n_columns) for n_rows in (10**5, 10**6)] for _ in range(3)
    ]
    few, many = np.median(times, axis=0)
    show("Ten times the rows, medians (s)", few=few, many=many, ratio=many / few)


def capped_xsim():
    """Exact XSim(n_iter=4) on all of ng20, under 1 GiB and with no cap."""
    show("Capped against uncapped", ratio=run_capped("1G", "exact") / run_capped(None, "exact"))


def capped_splbm():
    """SPLBM on a planted corpus of over 4 GiB, under 1 GiB."""
    run_capped("1G", "splbm", 5_400_000, 20_000)


def capped_coclustering():
    """Coclustering on 100,000 and 1,000,000 planted rows, under 2 GiB."""
    _growth("coclustering", 20_000)


def ten_million():
    """Coclustering on 10,000,000 planted rows, under 2 GiB."""
    run_capped("2G", "coclustering", 10**7, 20_000)


def capped_groups():
    """XSim with groups on 100,000 and 1,000,000 planted rows, under 2 GiB."""
    _growth("groups", 5_000)


def capped_ingest():
    """Ingest of the posts, repeated 20 times, under 1 GiB."""
    run_capped("1G", "ingest")


CASES = [capped_xsim, capped_splbm, capped_coclustering, ten_million, capped_groups, capped_ingest]

if __name__ == "__main__":
    result = _job(sys.argv[1], sys.argv[2], *map(int, sys.argv[3:]))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps(result | {"peak_resident_MiB": peak}))
