"""The memory, the threads and the workers decide how fast a run is, and nothing else."""

import contextlib
import logging
import pickle
import platform
import resource
import sys
import threading
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from unittest import mock

import dask.config
import distributed
import numpy as np
import oracles
import pytest
import threadpoolctl
import workloads
from loopback import LOOPBACK, on_threads, running_cluster, wait_for
from samples import assert_close, counts
from workloads import WORKLOADS, assert_identical

import dcosim
from dcosim._matrix.matrix import BlockMatrix
from dcosim._runtime import cluster as runtime
from dcosim._runtime.run import discard, remove_by_tasks, unnamed_run
from dcosim._runtime.stage import Reduction, run_here, run_stage, single_threaded_blas
from dcosim._storage.csr import StoredCSR
from dcosim._storage.folders import LocalFolder, open_folder

pytestmark = pytest.mark.filterwarnings("ignore:.*similarities are noisy")


@cache
def expected(name):
    with dask.config.set(scheduler="synchronous"):
        return WORKLOADS[name]()


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("cluster")) as started:
        yield started


def resized(cluster, count):
    """The cluster's client, with this many workers that differ in threads and memory."""
    present = sorted(cluster.client.nthreads())
    for address in present[count:]:
        cluster.processes[address].kill()
    for number in range(len(present), count):
        cluster.add_worker(threads=1 + number % 2, memory=f"{4 - number}GB")
    wait_for(lambda: len(cluster.client.nthreads()) == count)
    return cluster.client


@pytest.mark.parametrize("name", WORKLOADS)
def test_threads_and_memory_limits_change_nothing(name, monkeypatch):
    with on_threads(), dask.config.set(num_workers=3):
        assert_identical(WORKLOADS[name](), expected(name))
        # As in a process that has used up its limit: all on disk, and one task at a time.
        for module in ("plan", "stage"):
            monkeypatch.setattr(f"dcosim._runtime.{module}.memory_in_use", lambda: 500 * 10**6)
        with dcosim.config(memory_limit="500MB"):
            assert dcosim.XSim().plan(workloads.COUNTS).disk > 0
            assert_identical(WORKLOADS[name](), expected(name))


@pytest.mark.parametrize("name", WORKLOADS)
@pytest.mark.parametrize("n_workers", [1, 3])
def test_workers_change_nothing(shared, n_workers, name):
    client = resized(shared, n_workers)
    before = tasks_done(client)
    assert_identical(WORKLOADS[name](), expected(name))
    assert tasks_done(client) > before


def tasks_done(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def blas_threads():
    pools = threadpoolctl.ThreadpoolController().select(user_api="blas")
    return {pool["num_threads"] for pool in pools.info()}


def test_tasks_have_one_blas_thread_whichever_thread_ran_one_before(shared):
    with threadpoolctl.threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as other, on_threads():
        for _ in range(2):
            assert run_stage(None, [blas_threads]) == [{1}]
            assert other.submit(run_stage, None, [blas_threads]).result() == [{1}]
            assert blas_threads() == {2}
    resized(shared, 2)
    assert run_stage(None, [blas_threads] * 8) == [{1}] * 8


def test_blas_gets_its_threads_back_from_the_last_task_to_end():
    first, last = single_threaded_blas(), single_threaded_blas()
    with threadpoolctl.threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as other:
        with first:
            other.submit(last.__enter__).result()
        assert blas_threads() == {1}
        other.submit(last.__exit__, None, None, None).result()
        assert blas_threads() == {2}


def test_a_call_leaves_no_result_on_the_workers(shared, monkeypatch):
    client = resized(shared, 1)
    monkeypatch.setattr(runtime, "_MOMENT", 3600)
    monkeypatch.setattr(runtime, "_LISTED", weakref.WeakKeyDictionary())
    workloads.em()
    wait_for(lambda: not client.futures)


def test_a_reduction_is_bracketed_alike_anywhere(shared):
    resized(shared, 2)
    letters = [partial(str, letter) for letter in "abcdefghijklmnopqrs"]
    jobs = [Reduction(letters[:count], lambda a, b: f"({a}{b})") for count in range(1, 20)]
    on_workers = run_stage(None, jobs)
    assert on_workers[4] == "((ab)(c(de)))"
    with on_threads():
        assert run_stage(None, jobs) == run_here(jobs) == on_workers


@pytest.mark.parametrize("count", [65, 131, 300])
def test_a_long_reduction_takes_fewer_tasks_and_is_bracketed_alike(shared, count):
    client = resized(shared, 2)
    job = Reduction([partial(str, n) for n in range(count)], lambda a, b: f"({a} {b})", str.split)
    before = tasks_done(client)
    assert run_stage(None, [job]) == run_here([job])
    assert 0 < tasks_done(client) - before < count


def test_each_warning_of_the_tasks_reaches_the_driver_once(shared, caplog):
    def task(number):
        logging.getLogger("dcosim").warning("%d%% of the rows are odd", number % 2)
        warnings.warn("A column is rare", FutureWarning, stacklevel=1)
        return number

    def nested():
        return run_stage(None, [partial(task, 3), partial(task, 5)])

    resized(shared, 2)
    tasks = [partial(task, number) for number in range(10)]
    for jobs, results, shares in (
        (tasks, list(range(10)), [0, 1]),
        ([Reduction(tasks, max, str), partial(abs, -1)], ["9", 1], [0, 1]),
        ([nested], [[3, 5]], [1]),
    ):
        caplog.clear()
        with pytest.warns(FutureWarning, match="A column is rare") as caught:
            assert run_stage(None, jobs) == results
        assert len(caught.list) == 1
        logged = [record.message for record in caplog.records if record.name == "dcosim"]
        assert logged == [f"{share}% of the rows are odd" for share in shares]


def test_a_task_that_fails_is_heard_too(shared):
    class Unusual(RuntimeWarning):
        def __init__(self, *, line):
            super().__init__(f"Line {line} is odd")

    def task():
        warnings.warn(Unusual(line=7), stacklevel=1)
        raise KeyError("text")

    resized(shared, 2)
    with pytest.warns(RuntimeWarning, match="Line 7 is odd"), pytest.raises(KeyError):
        run_stage(None, [task])


def test_each_client_asks_once_whether_its_workers_see_a_corpus(shared, tmp_path):
    client = resized(shared, 1)
    with on_threads():
        corpus = dcosim.datasets.make_corpus(100, 20, 2, tmp_path / "corpus", random_state=0)
    rows = BlockMatrix.stored(StoredCSR.open(open_folder(tmp_path / "corpus/X"))).rows
    assert rows.shape == corpus.shape
    other = distributed.Client(client.scheduler.address, set_as_default=False)
    with other, mock.patch.object(runtime, "check_visible", wraps=runtime.check_visible) as check:
        for each in client, client, other, other:
            rows.for_workers(each)
    assert [call.args[0] for call in check.call_args_list] == [client, other]


@pytest.mark.parametrize("fails", [False, True])
def test_a_run_goes_on_while_it_discards_but_does_not_end(shared, tmp_path, monkeypatch, fails):
    resized(shared, 2)
    spent, may_go, remove = open_folder(tmp_path / "spent"), threading.Event(), LocalFolder.remove
    spent.write("0", b"chunk")

    def slowly(folder):
        if folder == spent:
            may_go.wait(30)
        remove(folder)

    monkeypatch.setattr(LocalFolder, "remove", slowly)
    with contextlib.suppress(KeyError), unnamed_run(in_memory=False):
        discard(spent)
        assert spent.exists("0")
        threading.Timer(0.3, may_go.set).start()
        if fails:
            raise KeyError
    assert not spent.exists("0")


def test_workers_delete_a_large_folder_and_nothing_that_it_links_to(shared, tmp_path):
    client, work, other = resized(shared, 2), tmp_path / "work", tmp_path / "other"
    for number in range(200):
        (open_folder(work) / (number % 7)).write(str(number), b"chunk")
    open_folder(other).put("kept", [b"text"])
    (work / "folder").symlink_to(other)
    (work / "file").symlink_to(other / "kept")
    before = tasks_done(client)
    remove_by_tasks(open_folder(work))
    assert tasks_done(client) > before
    assert not work.exists()
    assert (other / "kept").read_bytes() == b"text"


def test_the_driver_deletes_what_a_failing_cluster_cannot(shared, tmp_path, monkeypatch):
    resized(shared, 2)
    for number in range(200):
        open_folder(tmp_path / "work").write(str(number), b"chunk")
    failing = mock.Mock(side_effect=dcosim.errors.ClusterError("The scheduler is gone."))
    monkeypatch.setattr(runtime, "compute", failing)
    remove_by_tasks(open_folder(tmp_path / "work"))
    assert failing.called
    assert not (tmp_path / "work").exists()


def test_xsim_on_two_workers_agrees_with_the_oracle(shared):
    resized(shared, 2)
    A = counts(0, (45, 38))
    with dcosim.config(block_size=16):
        model = dcosim.XSim(n_iter=3, prune=0).fit(A)
    R, C = oracles.xsim(A, 3)
    assert_close(model.row_similarity_, R)
    assert_close(model.column_similarity_, C)


def test_workers_ingest_files_into_a_named_store(shared, tmp_path):
    resized(shared, 2)
    files = workloads.write_texts(tmp_path / "texts")
    found = workloads.ingest(files, tmp_path / "corpus.zarr", **workloads.TEXT_OPTIONS)
    np.testing.assert_array_equal(found["whole"], workloads.COUNTS.toarray())


def test_a_model_in_memory_works_beside_a_cluster_and_is_not_sent(shared, monkeypatch):
    resized(shared, 2)
    with on_threads():
        model = workloads.fit(dcosim.XSim, n_components=4, quantile="exact")
    stages = traffic(monkeypatch)
    assert_identical(workloads.use_xsim(model), expected("neighbours and transform"))
    assert 0 < max(task for _, _, task, _ in stages) < 4 * 50 * 50  # the smaller similarity


def traffic(monkeypatch):
    """A list that is given the bytes of each stage's largest task, and of all its results."""
    stages, compute = [], runtime.compute

    def measured(client, graph, keys, advance):
        results = compute(client, graph, keys, advance)
        largest = max(len(pickle.dumps(task)) for task in graph.values())
        names = {key.split("-")[0] for key in graph}
        stages.append((names, len(graph), largest, len(pickle.dumps(results))))
        return results

    monkeypatch.setattr(runtime, "compute", measured)
    return stages


@pytest.mark.parametrize(
    "estimator",
    [
        dcosim.XSim(n_iter=1),
        dcosim.XSim(group_size=200, sides="columns"),
        dcosim.SPLBM(3, n_init=1, max_iter=2),
        dcosim.Coclustering(3),
    ],
    ids=repr,
)
def test_no_matrix_is_in_a_task_or_comes_back(shared, monkeypatch, estimator):
    resized(shared, 2)
    stages = traffic(monkeypatch)
    with dcosim.config(block_size=256):
        estimator.fit(counts(0, (600, 500), density=0.9))
    # One tile is 250 kB, one block of rows 700 kB, and the matrix 2 MB.
    assert max(max(task, results) for _, _, task, results in stages) < 100_000


def test_what_reaches_the_driver_in_em_does_not_grow_with_the_rows(shared, monkeypatch):
    resized(shared, 2)
    stages, sweeps = traffic(monkeypatch), []
    # Spans follow the threads. With many, the rows alone decide how many there are.
    monkeypatch.setattr(runtime, "parallel_tasks", lambda: 64)
    for n_rows in (100, 1600):
        stages.clear()
        workloads.fit(dcosim.SPLBM, counts(0, (n_rows, 40)), init="random", n_init=1, max_iter=2)
        sweeps.append(next(stage for stage in stages if "dcosim_sweep" in stage[0]))
    (_, few_tasks, _, few_bytes), (_, many_tasks, _, many_bytes) = sweeps
    assert many_tasks >= 8 * few_tasks
    assert many_bytes == few_bytes < 1000


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the setting is glibc's")
def test_a_worker_under_a_nanny_reuses_its_arrays():
    def page_faults():
        before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
        for _ in range(100):
            np.ones(2**18)
        return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before

    with distributed.Client(
        n_workers=1, threads_per_worker=1, set_as_default=False, **LOOPBACK
    ) as client:
        [fresh] = client.run(page_faults).values()
        with dask.config.set(scheduler=client):
            dcosim.XSim().fit(counts(0))
        [reused] = client.run(page_faults).values()
    assert reused < fresh / 10


def test_the_profiler_is_stopped_only_where_it_can_freeze_a_worker():
    def is_sampling(dask_worker):
        return dask_worker.periodic_callbacks["profile"].is_running()

    with (
        dask.config.set({"distributed.worker.profile.enabled": True}),
        distributed.Client(
            n_workers=1, processes=False, protocol="tcp", set_as_default=False, **LOOPBACK
        ) as client,
    ):
        assert all(client.run(is_sampling).values())
        with dask.config.set(scheduler=client):
            dcosim.XSim().fit(counts(0))
        assert list(client.run(is_sampling).values()) == [sys.version_info >= (3, 12)]
