"""Results that have had a life: folders and models that were edited and updated.

`python tests/revised_stores.py FOLDER` writes them, with the answers that they must keep giving.
"""

import contextlib
import io
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from other_stores import command

import dcosim

SUBJECTS = [
    "invoice refund payment charge receipt billing overdue balance",
    "printer toner paper tray cartridge jammed duplex scanner",
    "password login locked reset account username token expired",
    "parcel courier delivery tracking depot shipment customs address",
    "salary payslip pension bonus overtime holiday contract leave",
    "laptop battery screen keyboard charger hinge webcam speaker",
]
FOLDERS = ("edited-folder", "vector-folder")
MODELS = ("matrix-model", "hinted-model")


def tickets(start, stop, n_subjects=5):
    """Made by arithmetic, so that no generator's changes can alter them."""
    numbers = np.arange(start, stop)
    words = [SUBJECTS[n % n_subjects].split() for n in numbers]
    texts = [
        " ".join(each[(n * n // 7 + step * (1 + n // 11)) % 8] for step in range(5))
        for n, each in zip(numbers, words, strict=True)
    ]
    columns = {"id": [f"T{n}" for n in numbers], "text": texts, "score": numbers % 5}
    return pd.DataFrame(
        columns | {"opened": pd.Timestamp("2024-01-01") + numbers * pd.Timedelta("12h")}
    )


def vectors(start, stop):
    rows, columns = np.indices((stop - start, 6))
    return ((rows + start) % 5 == columns) + ((rows * 3 + columns * 5) % 7) / 30


def cells(start, stop):
    rows, genes = np.indices((stop - start, 30))
    counts = 4 * ((rows + start) % 3 == genes // 10) + ((rows + start) * 7 + genes * 3) % 4
    return pd.DataFrame(counts, [f"c{n}" for n in range(start, stop)], [f"g{n}" for n in range(30)])


def write_inputs():
    tickets(0, 150).to_csv("first.csv", index=False)
    tickets(150, 270, n_subjects=6).to_csv("second.csv", index=False)
    tickets(270, 300).to_csv("third.csv", index=False)
    np.save("first.npy", vectors(0, 150))
    np.save("third.npy", vectors(270, 300))


def answers_of(name):
    """What a folder or a model says of its own rows, and of new ones."""
    model = dcosim.load(f"{name}/model.zarr" if name in FOLDERS else name)
    new = cells(200, 230) if name == "matrix-model" else tickets(400, 430, 6)
    if name == "vector-folder":
        new = dcosim.ingest(new, text="text", vectors=vectors(400, 430))
    found = {
        "names": model.row_names_,
        "labels": model.row_labels_,
        "column_labels": model.column_labels_,
        "confidence": model.row_table()["confidence"],
        "predict": model.predict(new),
        "reject": model.predict(new, reject=True),
        "novelty": model.novelty(new),
        "transform": model.transform(new) @ model.transform(new).T,
        **model.cluster_table()[["cluster", "title", "size", "nearest"]],
    }
    if name == "edited-folder":
        found["command"] = pd.read_csv(io.StringIO(command(f"predict {name} third.csv")))["cluster"]
    else:  # a merge's probabilities have been corrected since 0.2.0
        found["predict_proba"] = model.predict_proba(new)
    return {key: np.asarray(value).tolist() for key, value in found.items()}


def write_all():
    write_inputs()
    reading = "--id id --time opened --keep score -k 5 --seed 0"
    command(f"cocluster first.csv {reading} --excel --parquet --out edited-folder")
    command("edit edited-folder --rename 0=Mine --merge 1,2")
    command("update edited-folder second.csv")
    command("edit edited-folder --split 1 --set-aside 4")
    command("edit edited-folder --merge 0,3")
    command("update edited-folder third.csv")
    command(f"cocluster first.csv {reading} --vectors first.npy --out vector-folder")
    command("update vector-folder third.csv --vectors third.npy")
    grown = dcosim.Coclustering(3, random_state=0, store="matrix-model").fit(cells(0, 90))
    grown.partial_fit(cells(90, 120)).save("matrix-model")
    hints = {"Printers": ["toner", "printer"]}
    dcosim.Coclustering(hints=hints, random_state=0).fit(tickets(0, 150)).save("hinted-model")
    answers = {name: answers_of(name) for name in (*FOLDERS, *MODELS)}
    Path("results.json").write_text(json.dumps(answers))


if __name__ == "__main__":
    with contextlib.chdir(sys.argv[1]):
        write_all()
