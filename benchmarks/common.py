"""Finding the data, timing, and printing."""

import contextlib
import gc
import os
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
import scipy.sparse

from dcosim._blockmodel import em


def folder_named_by(variable):
    if not os.environ.get(variable):
        sys.exit(f"Set {variable}; see docs/development.md.")
    return Path(os.environ[variable])


def corpus(name):
    """A labelled matrix of counts."""
    folder = folder_named_by("DCOSIM_DATA") / "corpora"
    matrix = scipy.sparse.csr_array(scipy.sparse.load_npz(folder / f"{name}.npz"), dtype=np.float32)
    return matrix, np.array((folder / f"{name}.labels.txt").read_text().split())


def posts():
    return folder_named_by("DCOSIM_DATA") / "text" / "20ng.jsonl.gz"


def most_frequent(matrix, count):
    df = np.bincount(matrix.indices, minlength=matrix.shape[1])
    return matrix[:, np.sort(np.argsort(-df, kind="stable")[:count])]


def seconds(work, repeats=1):
    """The median time."""
    times = []
    for _ in range(repeats):
        gc.collect()
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return float(np.median(times))


@contextlib.contextmanager
def per_iteration(counter):
    """Gives a list, which gets the counter's rise in each EM iteration."""
    rises, advance = [], em.Loop.advance

    def counted(*arguments):
        before = counter()
        advance(*arguments)
        rises.append(counter() - before)

    with mock.patch.object(em.Loop, "advance", counted):
        yield rises


def show(what, **figures):
    listed = (
        f"{name.replace('_', ' ')} {round(value) if value >= 1000 else f'{value:.3g}'}"
        for name, value in figures.items()
    )
    print(f"{what}: {', '.join(listed)}", flush=True)
