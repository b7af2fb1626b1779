"""Fill numba's cache by running the usual commands on made-up tickets. The Dockerfile runs this."""

import contextlib
import tempfile

import numpy as np
from tickets import SUBJECTS, tickets

from dcosim._cli import main

COMMANDS = (
    "ingest old.csv corpus.zarr --text body",
    "cocluster corpus.zarr --out topics",
    "edit topics --split 0",
    "update topics new.csv",
    "cocluster old.csv --text body --vectors vectors.npy -k 7 --out meanings",
    "cocluster corpus.zarr --method splbm -k 7 --out blocks",
    "similarity corpus.zarr --top-k 10 --out alike.zarr",
    "search alike.zarr refund",
    "duplicates old.csv --text body --out copies.csv",
)

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        tickets(1_500, 1, "2025-01-01", 365, list(SUBJECTS)[:-1], 0).to_csv("old.csv", index=False)
        tickets(200, 1_501, "2026-01-01", 7, list(SUBJECTS), 1).to_csv("new.csv", index=False)
        np.save("vectors.npy", np.random.default_rng(0).standard_normal((1_500, 32), np.float32))
        for command in COMMANDS:
            main(command.split(), standalone_mode=False)
