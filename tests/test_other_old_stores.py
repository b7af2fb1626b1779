"""Old corpora, folders of results and stopped runs open, and their calls can be repeated."""

import json
import shutil
from pathlib import Path

import other_stores as old
import pandas as pd
import pytest
from click.testing import CliRunner
from fitted import assert_same, corrected, results_of

import dcosim
from dcosim._cli import main
from dcosim.errors import StoreError

STORES = Path(__file__).parent / "stores"
ARCHIVES = sorted(STORES.glob("format-*-others.zip"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.stem)
def answers(request, tmp_path, monkeypatch):
    shutil.unpack_archive(request.param, tmp_path)
    monkeypatch.chdir(tmp_path)
    old.write_inputs()
    return json.loads(Path("results.json").read_text())


@pytest.fixture
def old_corpus(answers, monkeypatch, tmp_path):
    """The stored text corpus, as input. Read afresh, it would name its stems by whole words."""
    shutil.unpack_archive(STORES / f"format-{version_of('file')}.zip", tmp_path / "first")
    stored = dcosim.open_corpus(tmp_path / "first" / "Corpus")
    monkeypatch.setattr(old, "corpus", lambda: stored)


def version_of(store):
    content = json.loads(Path(store, "zarr.json").read_text())
    return content["attributes"]["dcosim"]["format_version"]


@pytest.mark.parametrize("name", old.CORPORA)
def test_a_corpus_opens_by_its_path_and_by_the_call_that_made_it(answers, old_corpus, name):
    assert old.content_of(dcosim.open_corpus(name)) == answers[name]
    if version_of(name) > 1:
        assert old.content_of(old.CORPORA[name](name)) == answers[name]


def test_an_old_corpus_is_refused_for_a_changed_file(answers):
    Path("texts.csv").write_text(Path("texts.csv").read_text().replace("ant", "ants"))
    with pytest.raises(StoreError, match="input data differs"):
        old.CORPORA["file"]("file")


@pytest.mark.parametrize("folder", old.COMMANDS)
def test_a_folder_is_written_again_by_its_command(answers, folder):
    before = pd.read_csv(f"{folder}/rows.csv")
    if version_of(f"{folder}/model.zarr") > 1:
        old.run_into(folder)
        after = pd.read_csv(f"{folder}/rows.csv")[before.columns]
        pd.testing.assert_frame_equal(after, before, atol=1e-4)
    else:  # a new fit, which may number the same clusters otherwise
        old.command(f"{old.COMMANDS[folder]} --seed 0 --out {folder} --overwrite")
        after = pd.read_csv(f"{folder}/rows.csv")
        assert after["name"].equals(before["name"])
        answer = "class" if folder == "classes" else "cluster"
        assert dcosim.metrics.accuracy(before[answer], after[answer]) == 1
    assert version_of(f"{folder}/model.zarr") == version_of(f"{folder}/corpus.zarr")


def test_a_folder_takes_a_title_and_gives_it_back(answers):
    for edit, count in (["--rename", "0=Ants"], 1), (["--undo"], 0):
        assert CliRunner().invoke(main, ["edit", "topics", *edit]).exit_code == 0
        assert (pd.read_csv("topics/clusters.csv")["title"] == "Ants").sum() == count


@pytest.mark.parametrize("name", old.SAVED)
def test_a_saved_model_answers_as_it_did(answers, name):
    assert_same(old.saved_results(dcosim.load(name)), corrected(answers[name]), tolerance=1e-4)


@pytest.mark.parametrize("folder", old.COMMANDS)
def test_a_folder_predicts_as_it_did(answers, folder):
    def table(printed):
        return [line.rsplit(",", 1)[0] for line in printed.splitlines()]

    assert table(old.predictions(folder)) == table(answers[folder])


def test_a_stopped_run_resumes(answers, old_corpus):
    with pytest.raises(StoreError, match="unfinished"):
        dcosim.load("stopped")
    assert_same(results_of(old.stoppable("stopped")), answers["stopped"], tolerance=1e-4)


def test_a_fit_of_raw_text_keeps_its_rules_for_tokens(tmp_path):
    shutil.unpack_archive(STORES / "format-1-raw-text.zip", tmp_path)
    assert dcosim.load(tmp_path / "many").column_names_[:3].tolist() == ["ant", "bee", "w0"]
    few = dcosim.load(tmp_path / "few")
    assert "didn" in few.column_names_
    assert few.predict(["didn't"])[0] >= 0
