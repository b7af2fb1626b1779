"""Inputs and stores on S3: faults, credentials and leases."""

import logging
import os
import pickle
import signal
import threading
import traceback
from collections import Counter
from functools import partial

import faults
import fsspec.asyn
import pytest
import workloads
from loopback import exit_code, fork, running_cluster, wait_for
from object_store import KEYS, running_object_store
from workloads import TEXT_OPTIONS, assert_identical

import dcosim
from dcosim._runtime import cluster as runtime
from dcosim._runtime.run import discard, finishing_discards, scratch_folder
from dcosim._storage import lease, remote
from dcosim._storage.folders import open_folder
from dcosim.errors import InputError, StoreError

#: So that whatever is retried, dcosim retries.
ONE_TRY = {"config_kwargs": {"retries": {"total_max_attempts": 1}}}


@pytest.fixture(scope="module")
def s3():
    with running_object_store() as started:
        yield started


@pytest.fixture
def cluster(tmp_path):
    """A cluster with no workers yet."""
    with running_cluster(tmp_path) as started:
        yield started


@pytest.fixture
def bucket(s3):
    s3.fault = lambda method, path: None
    with dcosim.config(storage_options=s3.options("driverkey") | ONE_TRY):
        yield s3.new_bucket()


def job(store=None, data=workloads.COUNTS[:40, :30]):
    model = workloads.fit(dcosim.XSim, data, sides="columns", store=store)
    return workloads.read(model, "column_similarity_", "thresholds_")


def test_passing_faults_are_retried(s3, bucket, tmp_path):
    tries, failed = Counter(), Counter()

    def fault(method, path):
        """Each kind of request fails twice for the inputs, the record, the lease and a chunk."""
        tries[method, path] += 1
        is_chosen = path.endswith(("0.jsonl", "corpus/zarr.json", "lease", "data/c.0"))
        if is_chosen and tries[method, path] <= 2:
            failed[method] += 1
            return "after" if tries[method, path] == 1 else "before"
        return None

    s3.fault = fault
    found = workloads.ingest(f"{bucket}/texts/*.jsonl", f"{bucket}/corpus", **TEXT_OPTIONS)
    assert_identical(found, workloads.ingest(workloads.write_texts(tmp_path), **TEXT_OPTIONS))
    assert {"GET", "PUT", "HEAD"} <= failed.keys()


def test_a_lasting_fault_stops_a_run_that_can_be_resumed(s3, bucket, monkeypatch):
    s3.fault = lambda method, path: "before" if "step-2-0/c." in path else None
    with monkeypatch.context() as patch:
        patch.setattr(remote, "PATIENCE_SECONDS", 0.2)
        with pytest.raises(StoreError, match=f"Cannot reach {bucket}/model/.*repeat the call"):
            job(f"{bucket}/model")
    s3.fault = lambda method, path: None
    s3.requests.clear()
    assert_identical(job(f"{bucket}/model"), job())
    assert not [path for _, method, path in s3.requests if method == "PUT" and "step-1" in path]


def test_a_store_that_has_answered_is_waited_for_longer(s3, bucket, monkeypatch):
    monkeypatch.setattr(remote, "_PATIENCE_AT_FIRST", 0)
    monkeypatch.setattr(remote, "ADDRESSES_ARE_TRIED", threading.Event())
    folder, faults_to_come = open_folder(bucket), ["before"]
    s3.fault = lambda method, path: faults_to_come.pop() if faults_to_come else None
    with pytest.raises(StoreError, match="Cannot reach"):
        folder.put("a", [b"1"])
    folder.put("a", [b"2"])
    faults_to_come.append("before")
    assert folder.get("a").tobytes() == b"2"


def test_a_missing_bucket_or_chunk_is_named(s3, bucket):
    with pytest.raises(StoreError, match=r"Cannot reach s3://absent/model.*bucket does not exist"):
        job("s3://absent/model")
    corpus = dcosim.ingest(workloads.COUNTS, f"{bucket}/corpus")
    s3.files.rm_file(f"{bucket}/corpus/X/data/c.0")
    with pytest.raises(StoreError, match=f"The chunk {bucket}/corpus/X/data/c.0 is missing"):
        corpus.to_scipy()


def test_a_model_is_saved_to_a_url_and_loaded(bucket):
    model = workloads.fit(dcosim.SPLBM, n_clusters=3, max_iter=2)
    model.save(f"{bucket}/model")
    names = "row_labels_", "gamma_"
    assert_identical(
        workloads.read(dcosim.load(f"{bucket}/model"), *names), workloads.read(model, *names)
    )


@pytest.mark.parametrize("name", ["texts", "texts/0.jsonl", "run[1]"])
def test_a_denied_delete_is_an_error(s3, bucket, monkeypatch, name):
    (open_folder(bucket) / "run[1]").put("chunk", [b"text"])
    doomed = open_folder(bucket) / name
    with monkeypatch.context() as denying:
        denying.setattr(s3, "may_delete", False)
        with pytest.raises(StoreError, match=r"Cannot delete .* still there"):
            doomed.remove()
        (open_folder(bucket) / "absent").remove()
    doomed.remove()
    assert not open_folder(bucket).exists(name)


def test_a_run_that_cannot_delete_its_work_says_so(s3, bucket, monkeypatch, caplog):
    monkeypatch.setattr(s3, "may_delete", False)
    with pytest.raises(StoreError, match=f"Cannot delete {bucket}/corpus/work-"):
        dcosim.ingest(f"{bucket}/texts/0.jsonl", f"{bucket}/corpus")
    assert f"Cannot delete {bucket}/corpus/dcosim.lease" in caplog.text


def test_a_delete_that_is_denied_in_the_background_ends_the_run(s3, bucket, cluster, monkeypatch):
    monkeypatch.setattr(s3, "may_delete", False)
    with pytest.raises(StoreError, match=f"Cannot delete {bucket}/texts"), finishing_discards():
        discard(open_folder(bucket) / "texts")


def test_errors_tell_no_secret(s3, bucket, monkeypatch):
    def told(store, **options):
        with dcosim.config(storage_options=options), pytest.raises(InputError) as caught:
            job(store)
        return "".join(traceback.format_exception(caught.value))

    secret = KEYS["driverkey"]
    refusal = told(f"{bucket}/model", **s3.options("stranger") | {"secret": secret})
    assert "every process has credentials" in refusal
    in_url = told(f"s3://key:{secret}/with-a-slash@bucket/model", **s3.options("driverkey"))
    assert "The URL holds a password" in in_url
    assert secret not in refusal + in_url


def test_each_process_uses_its_own_credentials_and_tells_no_other(
    s3, bucket, cluster, monkeypatch, caplog
):
    graphs, compute = [], runtime.compute

    def noting(client, graph, *others):
        graphs.append(pickle.dumps(graph))
        return compute(client, graph, *others)

    monkeypatch.setattr(runtime, "compute", noting)
    cluster.add_worker(
        partial(faults.with_environment, dict(os.environ) | s3.environment("workerkey"))
    )
    s3.requests.clear()
    with caplog.at_level(logging.DEBUG, "dcosim"):
        corpus = dcosim.ingest(f"{bucket}/texts/0.jsonl", f"{bucket}/corpus", max_features=20)
        model = workloads.fit(dcosim.XSim, corpus, n_iter=1, store=f"{bucket}/model")
    tile_writers = {
        key for key, method, path in s3.requests if method == "PUT" and "/step-1-0/c." in path
    }
    assert tile_writers == {"workerkey"}
    assert {key for key, _, path in s3.requests if path.endswith("lease")} == {"driverkey"}
    kept = [*graphs, pickle.dumps(model), pickle.dumps(corpus), caplog.text.encode()]
    for content in [*kept, *s3.files.cat(s3.files.find(bucket)).values()]:
        assert not any(word.encode() in content for pair in KEYS.items() for word in pair)


@pytest.fixture
def short_leases(monkeypatch):
    monkeypatch.setattr(lease, "RENEW_SECONDS", 0.1)


def test_a_store_in_use_is_refused(bucket, short_leases):
    refusals = []

    def intrude():
        with pytest.raises(StoreError, match="in use by another run") as refusal:
            job(f"{bucket}/model")
        refusals.append(refusal)

    with faults.watching(faults.at(r"tiles\.done", intrude)):
        assert_identical(job(f"{bucket}/model"), job())
    assert refusals


def killed(environment, store):
    faults.with_environment(environment)
    faults.die_at(r"step-2-0/c\.")
    job(store)


def test_the_lease_of_a_killed_run_lapses(s3, bucket, short_leases, monkeypatch):
    store, environment = f"{bucket}/model", dict(os.environ) | s3.environment("driverkey")
    assert exit_code(fork(killed, environment, store)) == -signal.SIGKILL
    assert s3.files.exists(f"{store}/dcosim.lease")
    monkeypatch.setattr(lease, "LAPSE_SECONDS", 0.3)
    assert_identical(job(store), job())
    assert not s3.files.exists(f"{store}/dcosim.lease")


def test_a_run_whose_store_was_taken_over_stops_and_leaves_the_lease(s3, bucket, monkeypatch):
    monkeypatch.setattr(lease, "RENEW_SECONDS", threading.TIMEOUT_MAX)  # as if it were paused
    file = f"{bucket}/model/dcosim.lease"
    take_over = partial(s3.files.pipe_file, file, b"another run")
    with (
        faults.watching(faults.at(r"step-2-0/c\.", take_over)),
        pytest.raises(StoreError, match="Another run took over"),
    ):
        job(f"{bucket}/model")
    assert s3.files.cat_file(file) == b"another run"


def test_scratch_goes_even_if_it_is_collected_on_the_thread_that_talks_to_the_store(bucket, caplog):
    with dcosim.config(scratch=f"{bucket}/scratch"):
        held = [scratch_folder()]
    held[0].put("data", [b"passing"])
    same = open_folder(str(held[0]))
    assert same.exists("data")
    fsspec.asyn.get_loop().call_soon_threadsafe(held.clear)
    wait_for(lambda: "Cannot" in caplog.text or not same.exists("data"))
    assert not same.exists("data")
