"""A folder of results through undo, interruptions, moves and losses."""

import json
import os
import pickle
import shutil
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest
from test_cli import run
from test_edit_commands import READING, folder, made, tables  # noqa: F401
from test_updates import FIRST, SECOND, notes

import dcosim
from dcosim._results import history
from dcosim._storage.folders import open_folder
from dcosim.errors import StoreError


def titles(store="out/model.zarr"):
    return set(dcosim.load(store).cluster_table()["title"])


def files_with(word, root="out"):
    files = (path for path in Path(root).rglob("*") if path.is_file())
    return {path.parts[1] for path in files if word.encode() in path.read_bytes()}


def size_of(root):
    return sum(path.stat().st_size for path in Path(root).rglob("*") if path.is_file())


@pytest.mark.parametrize("edit", ["--undo", "--split 0", "--merge 0,1"])
def test_repeating_an_interrupted_edit_makes_it_once(edit):
    run("edit", "out", "--rename", "0=Mine"), run("update", "out", "second.csv")
    shutil.copytree("out", "twin")
    run("edit", "twin", *edit.split())
    with mock.patch("dcosim._cli.topics.page_of", side_effect=KeyboardInterrupt):
        assert "Repeat the command" in run("edit", "out", *edit.split(), status=130).stderr
    run("edit", "out", *edit.split())
    assert Path("out/rows.csv").read_text() == Path("twin/rows.csv").read_text()
    assert "Mine" in titles()


def test_a_save_does_not_bring_back_what_was_undone():
    run("edit", "out", "--rename", "0=Wrong")
    model = dcosim.load("out/model.zarr")
    run("edit", "out", "--undo")
    for stale in model, model.rename({1: "Other"}), pickle.loads(pickle.dumps(model)):
        with pytest.raises(StoreError, match="had a change undone"):
            stale.save("out/model.zarr")
    assert "Wrong" not in titles()


def test_an_undone_batch_leaves_the_folder():
    run("update", "out", "second.csv")
    assert {"updates", "model.zarr"} <= files_with("bitcoin")
    run("edit", "out", "--undo")
    assert files_with("bitcoin") == set()


def test_history_is_bounded_and_what_it_keeps_can_be_undone(monkeypatch):
    monkeypatch.setattr(history, "STATES_KEPT", 4)
    model, past = (
        dcosim.load("out/model.zarr"),
        history.History(open_folder("out/model.zarr")),
    )
    for week in range(1, 7):
        model.partial_fit(notes([5, 5, 5], week)).save("out/model.zarr")
    for n_rows in 225, 210, 195:
        past.undo()
        assert len(dcosim.load("out/model.zarr").row_table()) == n_rows
    assert "3 updates at most" in run("edit", "out", "--undo", status=2).stderr
    assert len(os.listdir("out/updates")) == 3
    model = dcosim.load("out/model.zarr")
    for number in range(6):
        model.rename({0: f"Title {number}"}).save("out/model.zarr")
    for _ in range(4):
        past.undo()
    assert "Title 1" in titles()
    with pytest.raises(StoreError, match="last 4 changes"):
        past.undo()


def test_updates_store_little_more_than_one_fit():
    corpus = dcosim.datasets.make_corpus(3_000, 2_000, 12, random_state=0).to_scipy()
    dcosim.Coclustering(12, random_state=0).fit(corpus).save("once")
    model = dcosim.Coclustering(12, random_state=0, store="grown").fit(corpus[:2_000])
    for start in range(2_000, 3_000, 100):
        model.partial_fit(corpus[start : start + 100]).save("grown")
    assert size_of("grown") < 3 * size_of("once")


@pytest.mark.parametrize("lost", ["summary.json", "dcosim.json", ".*"])
def test_a_folder_outlives_the_loss_of_a_file(lost):
    run("update", "out", "second.csv")
    shutil.copytree("out", "copy", ignore=shutil.ignore_patterns(lost))
    run("edit", "copy", "--rename", "0=Mine", *["--overwrite"] * (lost == "dcosim.json"))
    assert set(os.listdir("copy")) == set(os.listdir("out"))
    assert json.loads(Path("copy/summary.json").read_text())["input"] == "first.csv"
    assert len(pd.read_parquet("copy/rows.parquet").query("title == 'Mine'")) == 80


def test_a_folder_finds_its_corpus_store_whichever_of_them_moves():
    run("ingest", "first.csv", "project/corpus", *READING)
    run("cocluster", "project/corpus", "-k", 3, "-o", "project/out")
    shutil.copytree("project/out", "alone")
    run("edit", "alone", "--split", 0)
    shutil.move("project", "moved")
    run("edit", "moved/out", "--split", 0)
    run("ingest", "second.csv", "moved/corpus", *READING, "--overwrite")
    assert "Put that store back" in run("edit", "moved/out", "--merge", "0,1", status=2).stderr


def test_an_update_from_python_equals_the_commands():
    shutil.copytree("out", "twin")
    run("update", "twin", "second.csv")
    batch = dcosim.ingest("second.csv", "week", text="text", id="id", time="day", keep="stars")
    model = dcosim.load("out/model.zarr").partial_fit(batch)
    shutil.rmtree("week")
    model.save("out/model.zarr")
    for each in "out", "twin":
        run("edit", each, "--merge", "0,3", "--split", 0)
    assert Path("out/rows.csv").read_text() == Path("twin/rows.csv").read_text()


def test_a_folder_goes_on_without_a_batch():
    run("update", "out", "second.csv")
    shutil.rmtree("out/updates")
    notes([9, 9, 9], 2).to_csv("third.csv", index=False)
    run("update", "out", "third.csv")
    rows = pd.read_excel("out/results.xlsx", "Rows")
    assert rows["cluster"].tolist() == rows["stars"].tolist()
    assert rows["text"].isna().tolist() == [False] * 150 + [True] * 85 + [False] * 27
    assert "lacks a batch" in run("edit", "out", "--split", 0, status=2).stderr


def test_an_overlapping_export_is_one_table_in_every_file():
    pd.concat([FIRST[100:].assign(stars=9), SECOND]).to_csv("both.csv", index=False)
    run("update", "out", "both.csv")
    expected = [*FIRST["stars"][:100], *[9] * 50, *SECOND["stars"]]
    for rows in pd.read_csv("out/rows.csv"), pd.read_parquet("out/rows.parquet"):
        assert rows["stars"].tolist() == expected
    run("edit", "out", "--split", 0)


def test_the_report_has_the_titles_of_the_table_and_info_its_count():
    SECOND.assign(text=SECOND["text"] + " corner pilot" * 3).to_csv("other.csv", index=False)
    run("update", "out", "other.csv"), run("edit", "out", "--merge", "0,1")
    table, page = pd.read_csv("out/clusters.csv"), Path("out/report.html").read_text()
    assert all(f">{title}<" in page for title in table["title"])
    assert f"clusters:       {len(table)}\n" in run("info", "out").stdout


def test_a_title_that_is_not_unicode_is_refused():
    before = tables()
    assert "UTF-8" in run("edit", "out", "--rename", "0=Caf\udce9", status=2).stderr
    assert tables() == before


def test_no_file_holds_the_path_of_the_input_and_the_summary_names_those_with_texts():
    os.mkdir("private")
    shutil.copy("first.csv", "private")
    pd.DataFrame({"x": FIRST["stars"] + 1, "y": 1}).to_csv("private/v.csv", index=False)
    paths = [os.path.abspath("private/first.csv"), "--vectors", os.path.abspath("private/v.csv")]
    run("cocluster", *paths, "-k", 3, "-o", "shared", *READING)
    assert files_with("private", "shared") == set()
    run("update", "out", "second.csv")
    listed = json.loads(Path("out/summary.json").read_text())["files_with_texts"]
    assert listed == {
        "whole": ["corpus.zarr", "updates"],
        "excerpts": ["report.html", "results.xlsx", "clusters.csv", "clusters.parquet"],
    }
    assert files_with(FIRST["text"][0]) | files_with(SECOND["text"][0]) <= {
        *listed["whole"],
        *listed["excerpts"],
    }


def test_pieces_of_a_parquet_file_share_their_types(monkeypatch):
    monkeypatch.setattr("dcosim._results.row_tables._ROWS_A_PIECE", 40)
    SECOND.assign(stars=0.5, note="late").to_csv("noted.csv", index=False)
    run("update", "out", "noted.csv", "--keep", "stars", "--keep", "note")
    run("edit", "out", "--set-aside", 0)
    rows = pd.read_parquet("out/rows.parquet")
    assert rows["stars"].tolist() == [*FIRST["stars"], *[0.5] * 85]
    assert rows["note"].isna().tolist() == [True] * 150 + [False] * 85


@pytest.mark.parametrize(
    "words",
    [
        "classify first.csv -o new --label stars --encoder",
        "classify first.csv -o new --label stars --n-neighbors 5",
        "cocluster first.csv -o new -k 3 --method splbm --vectors v.npy",
        "bicluster first.csv -o new --encoder",
        "similarity first.csv -o new --keep stars",
        "similarity first.csv -o new --label stars",
        "duplicates first.csv --time day",
        "predict out second.csv --vectors v.npy",
        "update out second.csv --vectors v.npy",
    ],
)
def test_an_option_with_no_effect_is_refused(words):
    assert "would be ignored" in run(*words.split(), status=2).stderr
    assert not os.path.exists("new")
