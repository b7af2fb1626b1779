"""How work spreads over the workers of a cluster."""

import contextlib
import tempfile
from functools import partial
from unittest import mock

import numpy as np
import scipy.sparse
from distributed import Client, LocalCluster
from distributed.comm import tcp

import dcosim
from dcosim._kernels.product import panel_of, times

from .common import corpus, most_frequent, per_iteration, seconds, show


@contextlib.contextmanager
def _cluster(n_workers):
    places = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    cluster = LocalCluster(n_workers=n_workers, threads_per_worker=1, **places)
    with cluster, Client(cluster) as client:
        dcosim.SPLBM(3).fit(dcosim.datasets.make_corpus(30_000, 100, 3))
        dcosim.XSim().fit(dcosim.datasets.make_corpus(3_000, 100, 3))
        yield client


def _em(planted, max_iter):
    settings = {"algorithm": "soft", "init": "random", "tol": 0, "random_state": 0}
    return dcosim.SPLBM(20, max_iter=max_iter, **settings).fit(planted)


def _xsim(text):
    dcosim.XSim(n_iter=4).fit(text)


def _multiply(repeats):
    rows = scipy.sparse.random_array((8_000, 20_000), density=0.005, dtype=np.float32, rng=0)
    rows, panel = rows.tocsr(), panel_of(np.ones((160, 20_000)))
    for _ in range(repeats):
        times(rows, panel, 160)


def _two_lone_tasks(client, repeats):
    """Run the control: two equal tasks, with no serial part and no store."""
    client.gather(client.map(_multiply, [repeats] * 2, pure=False))


def _two_against_one(what, work):
    found = []
    # The clusters take turns, so that a slow spell of the machine falls on both.
    for n_workers in (1, 2) * 7:
        with _cluster(n_workers) as client:
            _two_lone_tasks(client, 1)
            found.append([seconds(work), seconds(partial(_two_lone_tasks, client, 500))])
    _show_ratio(what, np.array(found)[:, 0])
    _show_ratio("  Two independent tasks, on the same clusters", np.array(found)[:, 1])


def _show_ratio(what, durations):
    pairs = np.reshape(durations, (-1, 2))
    (one, two), ratios = np.median(pairs, axis=0), pairs[:, 0] / pairs[:, 1]
    spread = {"lowest": ratios.min(), "highest": ratios.max()}
    show(what, one_worker=one, two_workers=two, ratio=one / two, **spread)


def two_workers():
    """Two single-threaded workers against one."""
    with tempfile.TemporaryDirectory() as folder:
        text = dcosim.ingest(most_frequent(corpus("ng20")[0], 10_000), f"{folder}/text")
        planted = dcosim.datasets.make_corpus(10**6, 20_000, 20, f"{folder}/planted", 130, 0)
        # χ-Sim comes last: its gigabytes of scratch keep the machine busy after it has ended.
        _two_against_one("SPLBM, 5 iterations, 1,000,000 × 20,000 (s)", partial(_em, planted, 5))
        _two_against_one("XSim(n_iter=4), 18,846 × 10,000 (s)", partial(_xsim, text))


def _bytes_by_iteration(work):
    """What the client receives. The scheduler shares its process, but does not deserialise."""
    sizes, decode = [], tcp.from_frames

    async def counting(frames, **options):
        if options.get("deserialize", True):
            sizes.append(sum(memoryview(frame).nbytes for frame in frames))
        return await decode(frames, **options)

    with mock.patch.object(tcp, "from_frames", counting), per_iteration(lambda: sum(sizes)) as each:
        work()
    return each


def driver_bytes():
    """The bytes that reach the driver in each EM iteration."""
    with tempfile.TemporaryDirectory() as folder, _cluster(2):
        for n_rows in (50_000, 500_000):
            planted = dcosim.datasets.make_corpus(n_rows, 2_000, 20, f"{folder}/{n_rows}", 130, 0)
            totals = _bytes_by_iteration(partial(_em, planted, 5))
            show(f"EM on {n_rows:,} rows", kB_to_the_driver_an_iteration=np.median(totals) / 1e3)


CASES = [two_workers, driver_bytes]
