"""A run survives its workers, or stops with a message that names the trouble."""

import contextlib
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import dask.config
import distributed
import faults
import pytest
import workloads
from loopback import LOOPBACK, SETTINGS, exit_code, fork, on_threads, running_cluster, wait_for
from workloads import COUNTS, assert_identical

import dcosim
from dcosim.errors import ClusterError, PlanError

#: A tile of the second iteration, and a checkpoint of the third.
TILE, CHECKPOINT = r"step-2-\d.*/c\.\d+\.\d+$", r"state-\d+-3/columns"
#: This path leads each process to its own working directory, as /data would on many machines.
UNSHARED = "/proc/self/cwd"
needs_proc = pytest.mark.skipif(not os.path.exists(UNSHARED), reason="there is no /proc")


@pytest.fixture
def cluster(tmp_path):
    """A cluster with no workers yet."""
    with running_cluster(tmp_path) as started:
        yield started


def undisturbed(job):
    with on_threads():
        return job()


@pytest.mark.parametrize(
    ("job", "place"),
    [(workloads.xsim, TILE), (workloads.sparse_xsim, r"/nearest/\d+$"), (workloads.em, CHECKPOINT)],
)
def test_a_killed_worker_changes_nothing(cluster, tmp_path, job, place):
    for _ in range(2):
        cluster.add_worker(partial(faults.first_dies_at, place, tmp_path / "died"))
    assert_identical(job(), undisturbed(job))
    assert [each.exitcode for each in cluster.processes.values()].count(-signal.SIGKILL) == 1


def test_a_run_waits_for_a_new_worker_when_its_last_one_dies(cluster):
    only = cluster.add_worker(partial(faults.die_at, TILE, 3))

    def replace():
        code = cluster.exit_code(only)
        cluster.add_worker()
        return code

    with ThreadPoolExecutor(1) as pool:
        replaced = pool.submit(replace)
        assert_identical(workloads.xsim(), undisturbed(workloads.xsim))
    assert replaced.result() == -signal.SIGKILL


def test_workers_join_and_leave(cluster, tmp_path):
    first = cluster.add_worker()

    def change_hands():
        cluster.add_worker(threads=2)
        cluster.add_worker(memory="2GB")
        wait_for(lambda: cluster.client.retire_workers([first], close_workers=True))

    with faults.watching(faults.at(r"starts\.done", change_hands, count=3)):
        found = workloads.em(store=tmp_path / "model.zarr")
    assert cluster.exit_code(first) == 0
    assert_identical(found, undisturbed(workloads.em))


def test_an_adaptive_cluster_is_woken_from_no_workers_each_time(tmp_path):
    expected = workloads.xsim(n_iter=1)
    options = {"n_workers": 0, "threads_per_worker": 1, "processes": False, "protocol": "tcp"}
    options |= {name: LOOPBACK[name] for name in ("host", "dashboard_address")}
    with (
        dask.config.set(SETTINGS),
        dcosim.config(scratch=tmp_path),
        distributed.LocalCluster(local_directory=tmp_path, **options) as elastic,
        distributed.Client(elastic) as client,
    ):
        elastic.adapt(minimum=0, maximum=2, interval="50ms", wait_count=10)
        # The driver waits between two stages until the idle workers are gone.
        lull = faults.at(r"tiles\.done", lambda: wait_for(lambda: not client.nthreads()))
        with faults.watching(lull):
            assert_identical(workloads.xsim(n_iter=1, store=tmp_path / "model"), expected)
        wait_for(lambda: not client.nthreads())


def test_a_task_that_kills_every_worker_is_reported(cluster):
    for _ in range(4):
        cluster.add_worker(partial(faults.die_at, r"state-0-1/columns"))
    with pytest.raises(ClusterError, match="Workers died again and again"):
        workloads.em(n_init=1, init="random")


def test_a_cluster_with_no_workers_is_reported(cluster):
    with dcosim.config(worker_timeout=0.3), pytest.raises(ClusterError, match="had no workers for"):
        workloads.xsim()


def test_a_run_that_loses_all_its_workers_stops_and_can_be_resumed(cluster, tmp_path):
    cluster.add_worker(partial(faults.die_at, TILE, 3))
    job = partial(workloads.xsim, store=tmp_path / "model.zarr")
    with dcosim.config(worker_timeout=0.3), pytest.raises(ClusterError, match="no workers"):
        job()
    cluster.add_worker()
    assert_identical(job(), undisturbed(workloads.xsim))


def test_a_run_that_loses_its_scheduler_stops_and_can_be_resumed(cluster, tmp_path):
    scheduler = cluster.processes[cluster.address]
    cluster.add_worker(partial(faults.kill_at, TILE, scheduler.pid))
    job = partial(workloads.xsim, store=tmp_path / "model.zarr")
    with pytest.raises(ClusterError, match=r"scheduler .*(lost|gone)"):
        job()
    cluster.close()
    assert_identical(undisturbed(job), undisturbed(workloads.xsim))


def drive(address, store, scratch, signal_number):
    """Run χ-Sim until a worker sends this process a signal."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with dask.config.set(SETTINGS), dcosim.config(scratch=scratch):
        distributed.Client(address).run(faults.kill_at, TILE, os.getpid(), signal_number)
        with contextlib.suppress(KeyboardInterrupt):
            workloads.xsim(store=store)
            sys.exit("the run was not stopped")


@pytest.mark.parametrize(("sent", "code"), [(signal.SIGKILL, -signal.SIGKILL), (signal.SIGINT, 0)])
def test_a_driver_that_is_stopped_amid_its_tasks_resumes(cluster, tmp_path, sent, code):
    cluster.add_worker(threads=2)
    store = tmp_path / "model.zarr"
    assert exit_code(fork(drive, cluster.address, store, tmp_path, sent)) == code
    assert_identical(workloads.xsim(store=store), undisturbed(workloads.xsim))


WRONG_WORKERS = pytest.mark.parametrize(
    ("prepare", "message"),
    [
        (faults.without_dcosim, "does not have dcosim"),
        (partial(faults.with_version, "0.0.1"), "has dcosim 0.0.1, but the driver has"),
    ],
    ids=["no dcosim", "another version"],
)


@WRONG_WORKERS
def test_a_wrong_worker_is_named(cluster, prepare, message):
    cluster.add_worker()
    wrong = cluster.add_worker(prepare)
    with pytest.raises(ClusterError, match=f"The worker at {wrong} {message}"):
        workloads.xsim()


def swapping(cluster, prepare):
    """In the middle of χ-Sim, put a prepared worker in the place of a sound one."""
    sound = cluster.add_worker()

    def swap():
        cluster.processes[sound].kill()
        cluster.add_worker(prepare)

    return faults.watching(faults.at(r"tiles\.done", swap))


@WRONG_WORKERS
def test_a_wrong_worker_that_joins_later_is_reported(cluster, tmp_path, prepare, message):
    with (
        dcosim.config(worker_timeout=0.3),
        swapping(cluster, prepare),
        pytest.raises(ClusterError, match=message),
    ):
        workloads.xsim(store=tmp_path / "model.zarr")


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    """Prepares a worker whose UNSHARED is not the driver's."""
    for name in ("driver", "worker"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "driver")
    return partial(os.chdir, tmp_path / "worker")


@needs_proc
def test_paths_that_a_worker_cannot_see_are_named(cluster, tmp_path, elsewhere):
    workloads.write_texts(tmp_path / "driver" / "texts")
    with on_threads():
        corpus = dcosim.ingest(COUNTS, f"{UNSHARED}/corpus.zarr")
        model = workloads.fit(dcosim.XSim, store=f"{UNSHARED}/fitted.zarr")
    blind = cluster.add_worker(elsewhere)

    def refused(name):
        return pytest.raises(ClusterError, match=f"{blind} cannot see {UNSHARED}/{name}")

    with refused("model.zarr"):
        workloads.xsim(store=f"{UNSHARED}/model.zarr")
    with refused("scratch"), dcosim.config(scratch=f"{UNSHARED}/scratch"):
        workloads.xsim()
    with refused("texts"):
        dcosim.ingest(f"{UNSHARED}/texts/*.jsonl")
    with refused("corpus.zarr"):
        dcosim.SPLBM(3).fit(corpus)
    with refused("fitted.zarr"):
        model.column_neighbors(3)


@needs_proc
def test_a_worker_that_joins_later_and_cannot_see_the_store_is_named(cluster, elsewhere):
    with swapping(cluster, elsewhere), pytest.raises(ClusterError, match="cannot see"):
        workloads.xsim(store=f"{UNSHARED}/model.zarr")


def test_workers_that_are_too_small_are_refused_before_any_work(cluster, tmp_path):
    cluster.add_worker(memory="400MB")
    with pytest.raises(PlanError, match=r"needs workers with .* but one has"):
        workloads.xsim(store=tmp_path / "model.zarr")
    assert not (tmp_path / "model.zarr").exists()
