"""Results that 0.2.0 edited and updated answer as they did, and their life goes on."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import revised_stores as old
from fitted import assert_same
from test_cli import run

import dcosim


@pytest.fixture(autouse=True)
def answers(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).parent / "stores/format-2-revised.zip", tmp_path)
    monkeypatch.chdir(tmp_path)
    old.write_inputs()
    return json.loads(Path("results.json").read_text())


@pytest.mark.parametrize("name", [*old.FOLDERS, *old.MODELS])
def test_they_answer_as_they_did_also_after_a_save(answers, name):
    assert_same(old.answers_of(name), answers[name], tolerance=1e-4)
    store = f"{name}/model.zarr" if name in old.FOLDERS else name
    model = dcosim.load(store)
    first = model.cluster_table().iloc[0]
    model.rename({first["cluster"]: first["title"]}).save(store)
    assert_same(old.answers_of(name), answers[name], tolerance=1e-4)


def test_a_folder_is_written_as_it_was_and_takes_edits_and_undo():
    before = pd.read_csv("edited-folder/rows.csv")
    run("edit", "edited-folder", "--split", 0)
    assert pd.read_csv("edited-folder/rows.csv")["cluster"].nunique() == 6
    run("edit", "edited-folder", "--undo")
    pd.testing.assert_frame_equal(pd.read_csv("edited-folder/rows.csv"), before)
    for _ in range(5):
        run("edit", "edited-folder", "--undo")
    assert len(pd.read_csv("edited-folder/rows.csv")) == 150
    assert os.listdir("edited-folder/updates") == []


def test_a_copy_without_dotfiles_asks_before_it_replaces():
    os.remove("edited-folder/.dcosim-results.json")
    assert "--overwrite" in run("edit", "edited-folder", status=2).stderr
    run("edit", "edited-folder", "--overwrite")
    run("edit", "edited-folder", "--rename", "1=Pay")
    assert "Pay" in set(pd.read_parquet("edited-folder/clusters.parquet")["title"])


def test_texts_go_by_their_ids_and_a_matrix_by_its_whole_batches():
    old.tickets(280, 320).to_csv("fourth.csv", index=False)
    run("update", "edited-folder", "fourth.csv")
    assert pd.read_csv("edited-folder/rows.csv")["name"].tolist() == [f"T{n}" for n in range(320)]
    model = dcosim.load("matrix-model")
    assert len(model.partial_fit(old.cells(90, 120)).labels_) == 120
    assert len(model.partial_fit(old.cells(0, 30) + 1).labels_) == 150


def test_the_probabilities_of_a_merge_add():
    model, new = dcosim.load("hinted-model"), ["invoice printer", "toner login", "parcel salary"]

    def by_cluster():
        return pd.DataFrame(model.predict_proba(new), columns=model.cluster_table()["cluster"])

    before = by_cluster()
    model.merge([0, 1, 2])
    np.testing.assert_allclose(by_cluster()[0], before[[0, 1, 2]].sum(axis=1), rtol=1e-5)
