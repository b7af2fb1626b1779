"""How much 32 cores could gain on a piece of work, measured with two.

One worker of 32 threads is pinned to one core. While n tasks run, 32 cores would be n times as
fast, so the possible gain is the run's time over ∫ dt / max(1, n). Time on the driver is serial.
It is a bound: real threads also share a GIL, memory and a store.
"""

import contextlib
import gc
import os
import threading
import time
from collections import Counter

import numpy as np
import pandas as pd
import psutil
from dask.utils import key_split
from distributed import Client, LocalCluster, SchedulerPlugin

from dcosim._runtime import stage
from dcosim._storage.folders import LocalFolder

from .common import show

THREADS = 32
_TRAFFIC = Counter()


class _Stream(SchedulerPlugin):
    """Dask's own record keeps only the latest tasks."""

    def __init__(self):
        self.tasks = []

    def transition(self, key, start, finish, *_, startstops=(), **__):
        runs = (each for each in startstops if each["action"] == "compute")
        name = key_split(key).removeprefix("dcosim_")
        self.tasks += [(name, run["start"], run["stop"]) for run in runs]


def _prepare_worker(core, dask_worker):
    for thread in psutil.Process().threads():
        os.sched_setaffinity(thread.id, {core})
    # It shares the driver's clock, and a busy worker misjudges the difference.
    type(dask_worker).scheduler_delay = property(lambda _: 0, lambda *_: None)
    # A task that waited for memory inside its thread would be counted as running.
    admit = stage._GATE.admit
    stage._GATE.admit = lambda memory, _: admit(memory, np.inf)
    get, put = LocalFolder.get, LocalFolder.put

    def counted_get(*arguments, **options):
        content = get(*arguments, **options)
        _TRAFFIC.update(requests=1, bytes=len(content))
        return content

    def counted_put(folder, name, parts):
        parts = list(parts)
        _TRAFFIC.update(requests=1, bytes=sum(memoryview(part).nbytes for part in parts))
        put(folder, name, parts)

    LocalFolder.get, LocalFolder.put = counted_get, counted_put
    return os.getpid()


def _take_traffic():
    taken = dict(_TRAFFIC)
    _TRAFFIC.clear()
    return taken


@contextlib.contextmanager
def _cpu_clocks(worker):
    """Gives a list, which gets the time with the CPU seconds of the worker and of this process."""
    readings, done = [], threading.Event()

    def read():
        own = time.process_time() - time.thread_time()
        readings.append((time.time(), sum(worker.cpu_times()[:2]), own))

    def watch():
        read()
        started.set()
        while not done.wait(0.02):
            read()
        read()

    started, watcher = threading.Event(), threading.Thread(target=watch)
    watcher.start()
    started.wait()
    try:
        yield readings
    finally:
        done.set()
        watcher.join()


def intervals(tasks, began, ended):
    """Cut the run wherever a task starts or stops. Give the borders, and each piece's tasks."""
    events = [(start, 1, name) for name, start, _ in tasks]
    events = sorted(events + [(stop, -1, name) for name, _, stop in tasks])
    running, counts, stages = Counter(), [], []
    for _, change, name in events:
        counts.append(running.total())
        stages.append(max(running, key=running.get) if counts[-1] else f"driver, before {name}")
        running[name] += change
    borders = np.array([began, *(at for at, *_ in events), ended])
    return borders, pd.DataFrame({"n": [*counts, 0], "stage": [*stages, "driver, at the end"]})


def _report(what, tasks, readings, traffic, n_rows):
    clock, worker, driver = np.transpose(readings)
    borders, table = intervals(tasks, clock[0], clock[-1])
    on_worker, on_driver = (np.diff(np.interp(borders, clock, cpu)) for cpu in (worker, driver))
    at_once = np.maximum(table["n"], 1)
    table = table.assign(seconds=np.diff(borders), cpu=on_worker + on_driver * (table["n"] == 0))
    table = table.assign(on_32=table["seconds"] / at_once, cpu_on_32=table["cpu"] / at_once)
    stages = table.drop(columns="n").groupby("stage").sum()
    total = stages.sum()
    show(
        what,
        possible_gain=total["seconds"] / total["on_32"],
        seconds=total["seconds"],
        on_32_cores=total["on_32"],
    )
    show(
        "  By CPU time, which other work on the machine disturbs less",
        possible_gain=total["cpu"] / total["cpu_on_32"],
        seconds=total["cpu"],
        on_32_cores=total["cpu_on_32"],
        with_no_task=table["cpu"][table["n"] == 0].sum(),
        driver_and_scheduler=on_driver.sum(),
        tasks=len(tasks),
    )
    show(
        "  The workers' use of the store",
        bytes_a_row=traffic["bytes"] / n_rows,
        requests_for_1000_rows=1000 * traffic["requests"] / n_rows,
    )
    stages["tasks"] = pd.Series(Counter(name for name, *_ in tasks))
    stages["lost"] = stages["cpu_on_32"] - stages["cpu"] / THREADS
    worst = stages.sort_values("lost", ascending=False).fillna(0).astype({"tasks": int})
    print(worst.head(16).round(2).to_string(), flush=True)


def possible_gain(what, n_rows, work, warm_up):
    """Print the gain, and the stages that lose most. Both functions get the scheduler's address."""
    cores, stream = sorted(os.sched_getaffinity(0)), _Stream()
    places = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    cluster = LocalCluster(n_workers=1, threads_per_worker=THREADS, memory_limit=0, **places)
    with cluster, Client(cluster) as client:
        [pid] = client.run(_prepare_worker, cores[-1]).values()
        warm_up(cluster.scheduler_address)
        # The warm-up's imports have made a full collection due, which takes a fifth of a second.
        gc.collect()
        client.run(_take_traffic)
        cluster.scheduler.add_plugin(stream)
        with _cpu_clocks(psutil.Process(pid)) as readings:
            work(cluster.scheduler_address)
        [traffic] = client.run(_take_traffic).values()
    _report(what, stream.tasks, readings, traffic, n_rows)
