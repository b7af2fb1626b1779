"""A named store keeps what was finished, whatever stops the run, and is never taken for more."""

import errno
import logging
import os
import re
import signal
import sys
from functools import partial
from pathlib import Path

import faults
import numpy as np
import pytest
import workloads
from loopback import exit_code, fork, wait_for
from workloads import COUNTS, ESTIMATORS, assert_identical

import dcosim
from dcosim.errors import StoreError

pytestmark = pytest.mark.filterwarnings("ignore:.*similarities are noisy")
TILE = r"step-2-\d.*/c\.\d+\.\d+$"


@pytest.fixture
def store(tmp_path):
    return tmp_path / "model.zarr"


def changes_of(job):
    """What a job gives, and the paths that it changes."""
    changes = []
    with faults.watching(changes.append):
        return job(), changes


def killed_at(pattern, count, job):
    faults.die_at(pattern, count)
    job()


def kill(job, pattern, count=1):
    assert exit_code(fork(killed_at, pattern, count, job)) == -signal.SIGKILL


def markers(store):
    """The stages that are finished. EM's own marker moves on with each iteration."""
    return {str(path) for path in store.rglob("*.done/zarr.json") if "starts" not in str(path)}


def pipeline(folder):
    """From text files to χ-Sim and a block model."""
    texts, options = str(folder.parent / "texts" / "*.jsonl"), workloads.TEXT_OPTIONS
    with dcosim.config(block_size=workloads.BLOCK_SIZE):
        corpus = dcosim.ingest(texts, folder / "corpus", **options)
    model = workloads.fit(dcosim.Coclustering, corpus, n_clusters=3, store=folder / "model")
    return workloads.read(model, "row_labels_", "column_labels_") | {
        "places": model.transform(corpus),
        "top": model.top_columns(5),
    }


def assert_survives_kills(job, folder, count):
    """Kill the driver at random moments, each in a new store, and repeat the call."""
    expected, changes = changes_of(partial(job, folder / "whole"))
    moments = np.random.default_rng(0).choice(len(changes), count, replace=False) + 1
    for moment in moments.tolist():
        store = folder / f"killed-at-{moment}"
        kill(partial(job, store), "", moment)
        finished = markers(store)
        found, again = changes_of(partial(job, store))
        assert_identical(found, expected)
        assert not finished & set(again)
        assert not list(store.rglob("work-*"))


def test_a_driver_killed_at_ten_random_moments_gives_the_same_result(tmp_path):
    workloads.write_texts(tmp_path / "texts")
    assert_survives_kills(pipeline, tmp_path, 10)


def on_store(name, store):
    return ESTIMATORS[name](store=store)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_estimator_resumes(tmp_path, name):
    assert_survives_kills(partial(on_store, name), tmp_path, 2)


def test_xsim_goes_on_after_its_last_half_step_and_says_so(store, caplog):
    job = partial(workloads.xsim, n_iter=3, store=store)
    kill(job, r"step-3-1/c\.")
    with caplog.at_level(logging.INFO, "dcosim"):
        _, changes = changes_of(job)
    assert {found[1] for path in changes if (found := re.search(r"(step-.-.).*/c\.", path))} == {
        "step-3-1"
    }
    assert f"Resuming {store}" in caplog.text


def test_em_goes_on_after_its_last_checkpoint(store):
    job = partial(workloads.em, store=store, n_init=1, algorithm="stochastic")
    kill(job, r"state-0-4/parameters")
    _, changes = changes_of(job)
    written = [found[1] for path in changes if (found := re.search(r"state-0-(.)/columns", path))]
    assert written == ["4", "5", "6"]


def test_a_run_with_no_seed_resumes_with_the_one_that_it_drew(store):
    job = partial(workloads.em, store=store, random_state=None, algorithm="stochastic")
    kill(job, r"state-0-4/parameters")
    found = job()
    seed = dcosim.load(store).seed_
    assert_identical(found, workloads.em(random_state=seed, algorithm="stochastic"))


def test_a_finished_store_is_not_computed_again(store):
    expected = workloads.xsim(store=store)
    found, changes = changes_of(partial(workloads.xsim, store=store))
    assert_identical(found, expected)
    assert not [path for path in changes if not re.search(r"/(work-\w+|dcosim.lease)$", path)]


def test_other_data_or_parameters_are_refused_with_what_differs(store):
    expected = workloads.xsim(store=store)
    with pytest.raises(StoreError, match=r"n_iter was 2 and is now 1; power was 0\.8 and is now 1"):
        workloads.xsim(store=store, n_iter=1, power=1)
    with pytest.raises(StoreError, match="the input data differs"):
        workloads.fit(dcosim.XSim, COUNTS[1:], store=store)
    with pytest.raises(StoreError, match="block_size was 24 and is now 960"):
        dcosim.XSim(store=store, random_state=0).fit(COUNTS)
    with pytest.raises(StoreError, match="it holds a XSim, not a SPLBM"):
        workloads.em(store=store)
    assert_identical(workloads.read(dcosim.load(store), *expected), expected)


def test_overwrite_starts_again_and_keeps_what_is_not_its_own(store):
    workloads.xsim(store=store)
    (store / "notes.txt").write_text("mine")
    assert_identical(workloads.em(store=store, overwrite=True), workloads.em())
    assert (store / "notes.txt").read_text() == "mine"
    assert len(list(store.glob("results-*"))) <= 1
    assert not list(store.rglob("step-*"))


def test_a_store_whose_overwriting_was_cut_short_holds_neither_run(store):
    workloads.xsim(store=store)
    kill(partial(workloads.xsim, store=store, n_iter=1, overwrite=True), r"results-\w+$")
    with pytest.raises(StoreError, match="is unfinished"):
        dcosim.load(store)
    assert_identical(workloads.xsim(store=store, n_iter=1), workloads.xsim(n_iter=1))


def halting(store, flag):
    def halt():
        flag.touch()
        signal.pause()

    with faults.watching(faults.at(TILE, halt)):
        workloads.xsim(store=store)


def test_a_store_in_use_is_refused_until_its_run_is_killed(store, tmp_path):
    other = fork(halting, store, tmp_path / "halted")
    try:
        wait_for((tmp_path / "halted").exists)
        for overwrite in (False, True):
            with pytest.raises(StoreError, match="in use by another run"):
                workloads.xsim(store=store, overwrite=overwrite)
    finally:
        other.kill()
        other.join()
    assert_identical(workloads.xsim(store=store), workloads.xsim())


def test_an_unfinished_store_never_opens(tmp_path):
    """Each run dies with everything written but the record that calls it whole."""
    model, corpus = tmp_path / "model", tmp_path / "corpus"
    kill(partial(workloads.xsim, store=model), f"{model}/zarr.json", 2)
    kill(partial(workloads.ingest, COUNTS, corpus), f"{corpus}/zarr.json", 2)
    for opening in (
        partial(dcosim.load, model),
        partial(dcosim.open_corpus, corpus),
        partial(dcosim.XSim().fit, corpus),
    ):
        with pytest.raises(StoreError, match="is unfinished"):
            opening()


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("harm", "word"),
    [
        (Path.unlink, "missing"),
        (flip_a_bit, "damaged"),
        (partial(os.truncate, length=0), "damaged"),
    ],
    ids=["deleted", "flipped", "emptied"],
)
def test_a_bad_chunk_is_named(tmp_path, harm, word):
    corpus = dcosim.ingest(COUNTS, tmp_path / "corpus")
    model = workloads.fit(dcosim.XSim, corpus, store=tmp_path / "model")
    tile = next(tmp_path.glob("model/results-*/step-2-0-packed/values/1.0/c.0"))
    for chunk, reading in (
        (tile, lambda: model.column_similarity_.compute()),
        (tmp_path / "corpus/X/data/c.0", lambda: dcosim.SPLBM(3).fit(tmp_path / "corpus")),
    ):
        harm(chunk)
        with pytest.raises(StoreError, match=f"The chunk {chunk} is {word}"):
            reading()


def test_a_full_disk_leaves_a_run_that_resumes(store, monkeypatch):
    def filling(path, mode="r", **options):
        # Each write to this device fails as on a full disk.
        is_full = mode == "wb" and "step-2-1/c." in str(path)
        return open("/dev/full" if is_full else path, mode, **options)

    if not os.path.exists("/dev/full"):
        pytest.skip("there is no /dev/full")
    with monkeypatch.context() as patch:
        patch.setattr("dcosim._storage.folders.open", filling, raising=False)
        with pytest.raises(StoreError, match=f"{os.strerror(errno.ENOSPC)}. Free some space"):
            workloads.xsim(store=store)
    assert_resumes(store)


def assert_resumes(store):
    finished = markers(store)
    found, changes = changes_of(partial(workloads.xsim, store=store))
    assert_identical(found, workloads.xsim())
    assert finished
    assert not finished & set(changes)


def interrupted(store):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with faults.watching(faults.at(TILE, partial(os.kill, os.getpid(), signal.SIGINT))):
        try:
            workloads.xsim(store=store)
        except KeyboardInterrupt:
            sys.exit(130)


def test_ctrl_c_leaves_a_run_that_resumes(store):
    assert exit_code(fork(interrupted, store)) == 130
    assert not list(store.rglob("*.partial"))
    assert_resumes(store)


def noting_sockets(folder):
    def note(event, arguments):
        if event in ("socket.bind", "socket.connect"):
            events.append(event)

    events = []
    sys.addaudithook(note)
    pipeline(folder / "run")
    for job in workloads.WORKLOADS.values():
        job()
    (folder / "events").write_text(repr(events))


def test_without_a_cluster_no_port_is_opened(tmp_path):
    workloads.write_texts(tmp_path / "texts")
    assert exit_code(fork(noting_sockets, tmp_path)) == 0
    assert (tmp_path / "events").read_text() == "[]"
