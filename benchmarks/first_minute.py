"""What a new user waits for, in CPU seconds. DCOSIM_BASELINE names a checkout to compare."""

import compileall
import os
import resource
import shlex
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from dcosim._display.tables import csv_of

from .common import seconds, show

PROJECT = Path(__file__).parents[1]
FIRST = "cocluster tickets.xlsx --text body --id ticket --time opened -k 7 --excel --seed 0 --out"
EDIT = "edit warm --rename '0=App trouble' --merge 2,4 --split 3"


def _cpu_seconds(folder, arguments):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(
        [sys.executable, *shlex.split(arguments)],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": folder, "NUMBA_CACHE_DIR": f"{folder}/kernels"},
        stdout=subprocess.DEVNULL,
        check=True,
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def first_commands():
    """The README's first command with no compiled kernels and with them, and then its edit."""
    for checkout in filter(None, [PROJECT, os.environ.get("DCOSIM_BASELINE")]):
        with tempfile.TemporaryDirectory() as folder:
            # As pip leaves a package: with bytecode, and no kernels.
            no_caches = shutil.ignore_patterns("__pycache__")
            shutil.copytree(f"{checkout}/dcosim", f"{folder}/dcosim", ignore=no_caches)
            compileall.compile_dir(folder, quiet=1)
            run = partial(_cpu_seconds, folder)
            run(shlex.quote(f"{PROJECT}/examples/tickets.py"))
            cold, warm = (run(f"-m dcosim {FIRST} {out} --quiet") for out in ("cold", "warm"))
            edit = run(f"-m dcosim {EDIT} --quiet")
        show(f"{checkout} (CPU s)", cold=cold, warm=warm, edit=edit)


def rows_csv():
    """A million lines like those of rows.csv, on one core, against pandas with no formula guard."""
    random, count = np.random.default_rng(0), 2**20
    clusters = random.integers(1_000, size=count)
    titles = np.array([f"title of cluster {n}" for n in range(1_000)], object)
    columns = {
        "index": np.arange(count),
        "name": [f"T{n}" for n in range(count)],
        "cluster": clusters,
        "confidence": random.random(count).round(4),
        "title": titles[clusters],
        "level_1": clusters // 10,
        "level_1_title": titles[clusters // 10],
    }
    table = pd.DataFrame(columns)
    pieces = [table[start : start + 2**15] for start in range(0, count, 2**15)]
    ours = seconds(lambda: [csv_of(piece, False) for piece in pieces])
    theirs = seconds(lambda: [piece.to_csv(index=False, header=False) for piece in pieces])
    show("rows.csv (s)", dcosim=ours, pandas=theirs, ratio=theirs / ours)


CASES = [first_commands, rows_csv]
