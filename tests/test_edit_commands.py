"""`edit`, `update`, `--hints`, `--excel` and `--reject`."""

import shutil
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest
from test_cli import printed_table, run
from test_updates import FIRST, SECOND

import dcosim
from dcosim._results import history

READING = ["--text", "text", "--id", "id", "--time", "day", "--keep", "stars"]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    FIRST.to_csv(folder / "first.csv", index=False)
    SECOND.to_csv(folder / "second.csv", index=False)
    common = ["-k", 3, "--seed", 0, "--excel", "--parquet", *READING]
    run("cocluster", folder / "first.csv", "-o", folder / "out", *common)
    return folder


@pytest.fixture(autouse=True)
def folder(made, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(made, tmp_path / "moved"))


def tables():
    return [Path("out", name).read_text() for name in ("rows.csv", "clusters.csv", "columns.csv")]


def test_edits_reach_every_file_and_can_be_undone():
    first = tables()
    printed = run("edit", "out", "--rename", "2==Sport, =", "--merge", "0,2", "--set-aside", 1)
    assert "=Sport, =" in printed.stdout
    assert pd.read_csv("out/clusters.csv")[["cluster", "title", "size"]].to_numpy().tolist() == [
        [0, "'=Sport, =", 100]
    ]
    for rows in pd.read_parquet("out/rows.parquet"), pd.read_excel("out/results.xlsx", "Rows"):
        assert rows["title"].value_counts().to_dict() == {"=Sport, =": 100}
    assert "=Sport, =" in Path("out/report.html").read_text()
    assert set(printed_table(run("predict", "out", "first.csv"))["cluster"]) == {0, -1}
    second = tables()
    run("edit", "out", "--split", 0)
    assert set(pd.read_csv("out/rows.csv")["cluster"]) == {0, -1, 3}
    for expected in second, first:
        run("edit", "out", "--undo")
        assert tables() == expected
    assert "nothing to undo" in run("edit", "out", "--undo", status=2).stderr


@pytest.mark.parametrize("path", ["out/clusters.csv", "semicolons.csv", "book.xlsx"])
def test_titles_come_back_from_a_spreadsheet(path):
    run("edit", "out", "--rename", "2==Same")
    table = pd.read_csv("out/clusters.csv")
    table.loc[0, "title"], table.loc[1, "level_1_title"] = "Flüge; all, late", "Broad"
    if path.endswith("xlsx"):
        table.replace("'=Same", "").to_excel(path, index=False)
    else:
        table.to_csv(path, sep=";" if "semi" in path else ",", index=False, encoding="utf-8-sig")
    run("edit", "out", "--titles", path)
    model = dcosim.load("out/model.zarr")
    assert model.cluster_table()["title"].tolist() == [
        "Flüge; all, late",
        table["title"][1],
        "=Same",
    ]
    assert set(model._clusters.named) == {0, 2}
    assert set(pd.read_csv("out/rows.csv").query("cluster == 1")["level_1_title"]) == {"Broad"}


@pytest.mark.parametrize(
    ("flag", "content", "message"),
    [
        ("--titles", b"", "needs a column named cluster"),
        ("--titles", b"cluster,title\n0,Fine\nx,No", "line 3: cluster must be a number"),
        ("--titles", b"cluster,title\n0,One\n0,Other", "second new title"),
        ("--titles", b"cluster,title\n0,Late, lost", "line 2 has more cells"),
        ("--titles", b"cluster,title\n0,Caf\xe9", "UTF-8"),
        ("--titles", b"cluster,title\n0,Fine\n9,No", "9 does not exist"),
        ("--moves", b"name,cluster\n0-1,1\n0-1,2", "two clusters"),
        ("--moves", b"name,cluster\n0-1,1\nnobody,2", "nobody"),
    ],
)
def test_a_bad_table_changes_nothing(flag, content, message):
    first = tables()
    Path("table.csv").write_bytes(content)
    assert message in run("edit", "out", flag, "table.csv", status=2).stderr
    assert tables() == first


def test_an_edit_that_changes_nothing_offers_no_undo():
    assert "--undo" in run("edit", "out", "--rename", "0=Mine").stderr
    said = run("edit", "out", "--titles", "out/clusters.csv").stderr
    assert "Nothing changed" in said
    assert "--undo" not in said


def test_a_column_of_notes_is_not_lost_with_the_file():
    pd.read_csv("out/clusters.csv").assign(notes="mine").to_csv("out/clusters.csv", index=False)
    assert "has been changed" in run("edit", "out", "--titles", "out/clusters.csv", status=2).stderr


def test_corrections_outlast_an_update_and_can_be_undone():
    first, rows = tables(), pd.read_csv("out/rows.csv")
    rows.loc[1, "cluster"] = 2
    rows.to_csv("out/rows.csv", index=False)
    run("edit", "out", "--moves", "out/rows.csv", "--move", "0-2=-1", "--dissolve", 1)
    run("update", "out", "second.csv")
    labels = pd.read_csv("out/rows.csv")["cluster"]
    assert (labels[:4].tolist(), 1 in set(labels)) == ([0, 2, -1, 0], False)
    run("edit", "out", "--undo")
    run("edit", "out", "--undo")
    assert tables() == first


def test_levels_and_mixtures():
    assert "Broad" in run("edit", "out", "--level", 1, "--rename", "0=Broad").stdout
    assert "level 0" in run("edit", "out", "--level", 1, "--merge", "0,1", status=2).stderr
    assert "no level 4" in run("predict", "out", "first.csv", "--level", 4, status=2).stderr
    rows, found = pd.read_csv("out/rows.csv"), run("predict", "out", "first.csv", "--level", 1)
    pairs = printed_table(found)[["cluster", "title"]].to_numpy()
    assert pairs.tolist() == rows[["level_1", "level_1_title"]].to_numpy().tolist()
    Path("mixed.csv").write_text("text\nsoup oven garlic flight gate\nzebra\n")
    mixed, unknown = printed_table(run("predict", "out", "mixed.csv", "--mixtures")).itertuples()
    assert (mixed.part_1, mixed.part_2, mixed.part_3, unknown.part_1) == (1, 0, -1, -1)
    assert mixed.share_1 == pytest.approx(0.6, abs=0.1)


def test_an_update_says_what_changed_and_counts_once():
    assert "new  " in run("update", "out", "second.csv").stdout
    assert "already" in run("update", "out", "second.csv").stderr
    run("edit", "out", "--merge", "0,3", "--split", 0)
    rows = pd.read_csv("out/rows.csv")
    assert rows["name"].tolist() == [*FIRST["id"], *SECOND["id"]]
    assert rows["cluster"].tolist() == rows["stars"].replace(3, 4).tolist()
    assert "bitcoin" in Path("out/report.html").read_text()
    run("cocluster", "first.csv", "-o", "out", "-k", 2, "--overwrite", *READING)
    assert not list(Path("out/updates").iterdir())


@pytest.mark.parametrize(
    "where", ["dcosim._storage.state.create_group", "dcosim._cli.topics.page_of"]
)
def test_an_interrupted_update_is_whole_or_nothing(where):
    save = history.save_revised_state

    def fail_inside(*arguments, **notes):
        with mock.patch(where, side_effect=KeyboardInterrupt):
            save(*arguments, **notes)

    is_early = where.endswith("create_group")
    early = mock.patch.object(history, "save_revised_state", fail_inside)
    with early if is_early else mock.patch(where, side_effect=KeyboardInterrupt):
        run("update", "out", "second.csv", status=130)
    assert len(dcosim.load("out/model.zarr").labels_) == (150 if is_early else 235)
    run("update", "out", "second.csv")
    assert pd.read_csv("out/rows.csv")["cluster"].value_counts().tolist() == [80, 70, 60, 25]


def test_a_refused_edit_changes_nothing():
    first = tables()
    assert "9 does not" in run("edit", "out", "--merge", "0,1", "--split", 9, status=2).stderr
    assert "not like 3=TITLE" in run("edit", "out", "--rename", "Sport", status=2).stderr
    assert "lacks model.zarr" in run("edit", "elsewhere", "--coarsen", 2, status=2).stderr
    assert tables() == first
    Path("out/clusters.csv").write_text("my notes")
    assert "has been changed" in run("edit", "out", "--coarsen", 2, status=2).stderr
    assert dcosim.load("out/model.zarr").n_clusters_ == 3


def test_a_corpus_store_and_its_view_are_found_again():
    run("ingest", "first.csv", "corpus.zarr", *READING)
    run("cocluster", "corpus.zarr", "-o", "out", "-k", 2, "--keep-columns", 20, "--overwrite")
    run("update", "out", "second.csv")
    sizes = pd.read_csv("out/clusters.csv", index_col="cluster")["size"]
    run("edit", "out", "--split", largest := sizes.idxmax())
    model, rows = dcosim.load("out/model.zarr"), pd.read_csv("out/rows.csv")
    assert (len(rows), model.n_features_in_) == (235, 20)
    assert (rows["cluster"] == largest).sum() < sizes[largest]


def test_other_methods_can_only_be_renamed():
    run("cocluster", "first.csv", "-o", "splbm", "-k", 3, "--method", "splbm", *READING)
    assert "Named" in run("edit", "splbm", "--rename", "1=Named").stdout
    assert "--method auto" in run("edit", "splbm", "--merge", "0,1", status=2).stderr


@pytest.mark.parametrize("text", ['{"Food": ["soup", "oven"]}', "\ufeffFood: soup, oven\r\n\r\n"])
def test_hints_and_reject(text):
    Path("hints").write_text(text, encoding="utf-8")
    run("cocluster", "first.csv", "-o", "hinted", "-k", 3, "--hints", "hints", *READING)
    rows = printed_table(run("predict", "hinted", "second.csv", "--reject"))
    assert set(rows.query("stars == 1 and cluster >= 0")["title"]) == {"Food"}
    assert (rows.query("stars == 3")["novelty"] == 1).all()


def test_tasks_write_the_table_that_one_would(monkeypatch):
    run("update", "out", "second.csv")
    whole = tables()
    monkeypatch.setattr("dcosim._results.row_tables._ROWS_A_PIECE", 40)
    run("edit", "out")
    assert tables() == whole
