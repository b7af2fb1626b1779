"""Old corpora, folders of results and stopped runs open, and their calls can be repeated."""

import json
import shutil
from pathlib import Path

import other_stores as old
import pytest
from fitted import assert_same, results_of

import dcosim
from dcosim.errors import StoreError

ARCHIVES = sorted((Path(__file__).parent / "stores").glob("format-*-others.zip"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.stem)
def answers(request, tmp_path, monkeypatch):
    shutil.unpack_archive(request.param, tmp_path)
    monkeypatch.chdir(tmp_path)
    old.write_inputs()
    return json.loads(Path("results.json").read_text())


@pytest.mark.parametrize("name", old.CORPORA)
def test_a_corpus_opens_by_its_path_and_by_the_call_that_made_it(answers, name):
    assert old.content_of(dcosim.open_corpus(name)) == answers[name]
    if name != "file":  # format 1 knows a file by its whole path
        assert old.content_of(old.CORPORA[name](name)) == answers[name]


@pytest.mark.parametrize("name", old.SAVED)
def test_a_saved_model_answers_as_it_did(answers, name):
    assert_same(old.saved_results(dcosim.load(name)), answers[name], tolerance=1e-4)


@pytest.mark.parametrize("folder", old.COMMANDS)
def test_a_folder_predicts_as_it_did(answers, folder):
    def table(printed):
        return [line.rsplit(",", 1)[0] for line in printed.splitlines()]

    assert table(old.predictions(folder)) == table(answers[folder])


def test_a_stopped_run_resumes(answers):
    with pytest.raises(StoreError, match="unfinished"):
        dcosim.load("stopped")
    assert_same(results_of(old.stoppable("stopped")), answers["stopped"], tolerance=1e-4)
