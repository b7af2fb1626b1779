"""Schedulers, workers and drivers for `faults`, forked from a process that has done each job."""

import asyncio
import contextlib
import ctypes
import json
import logging
import multiprocessing
import os
import signal
import subprocess
import sys
import time
import traceback
from functools import partial
from unittest import mock

import dask.config
import distributed
import fsspec
import numpy as np

import dcosim
from dcosim._runtime import cluster as runtime
from dcosim._storage.state import fingerprint

BRIDGE_ADDRESS = "10.0.0.1"
#: A run that takes longer has hung.
PATIENCE = 900
_CLONE_NEWNET = 0x40000000
_FORKS = multiprocessing.get_context("fork")
_QUIET = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}

JOBS = {
    "Coclustering": partial(dcosim.Coclustering, 3),
    "SPLBM": partial(dcosim.SPLBM, 3, n_init=2, max_iter=5, tol=0),
    "XSim": partial(dcosim.XSim, sides="both"),
    "sparse XSim": partial(dcosim.XSim, top_k=7),
}
#: The undisturbed answer of each job.
_EXPECTED = {}


def _write_texts(folder):
    random = np.random.default_rng(0)
    terms = np.array([f"term{first}{second}" for first in "abc" for second in "abcdefghijkl"])
    for part in range(3):
        rates = [np.where(np.arange(36) // 12 == row % 3, 1.0, 0.35) for row in range(30)]
        texts = [" ".join(terms.repeat(counts)) for counts in random.poisson(rates)]
        lines = [json.dumps({"text": text}) + "\n" for text in texts]
        (folder / f"{part}.jsonl").write_text("".join(lines))


def _answer(name, place):
    """Ingest the texts, fit, and give a digest of every bit of the result."""
    corpus = dcosim.ingest("*.jsonl", f"{place}/corpus", min_df=1, max_df=1.0)
    model = JOBS[name](store=f"{place}/model", random_state=0).fit(corpus)
    if "XSim" in name:
        results = [model.row_neighbors(7), model.column_neighbors(7)]
    else:
        results = [model.row_labels_, model.column_labels_, model.predict_proba(corpus)]
    return fingerprint(results)


@contextlib.contextmanager
def prepared(folder):
    """Work out the answers with no threads, which a fork would lose. End all children after."""
    _write_texts(folder)
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    idle = {"distributed.worker.profile.enabled": False, "distributed.admin.tick.interval": "1s"}
    with contextlib.chdir(folder), dask.config.set(idle), dcosim.config(block_size=24, scratch="."):
        with dask.config.set(scheduler="synchronous"):
            _EXPECTED.update({name: _answer(name, f"expected/{name}") for name in JOBS})
        try:
            yield
        finally:
            for process in _FORKS.active_children():
                kill(process)


def fork(function, *arguments):
    process = _FORKS.Process(target=function, args=arguments, daemon=True)
    process.start()
    return process


def kill(process):
    """Return whether it was this that ended the process."""
    process.kill()
    process.join()
    return process.exitcode == -signal.SIGKILL


def ip(*words):
    subprocess.run(["ip", *" ".join(words).split()], check=True)


def make_bridge():
    ip("link add bridge0 up type bridge")
    ip(f"address add {BRIDGE_ADDRESS}/24 dev bridge0")


def cut(cable, seconds):
    """Take a cable off the bridge, which neither end notices. Gives the process that mends it."""

    def mend():
        time.sleep(seconds)
        # A worker that has given up on its scheduler has exited, and its cable is gone with it.
        subprocess.run(["ip", "link", "set", cable, "master", "bridge0"], stderr=subprocess.DEVNULL)

    ip(f"link set {cable} nomaster")
    return fork(mend)


def make_bucket(name):
    fsspec.filesystem("s3").mkdir(name)


def _plug_in(cable, host):
    """Move this process to a network of its own, whose cable leads to the parent's bridge."""
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "unshare failed")
    ip(f"link add eth0 type veth peer name {cable} netns {os.getppid()}")
    outside = ["nsenter", "--net", f"--target={os.getppid()}"]
    subprocess.run([*outside, "ip", "link", "set", cable, "up", "master", "bridge0"], check=True)
    ip(f"address add {host}/24 dev eth0")
    ip("link set eth0 up")
    ip("link set lo up")


class Cluster:
    def __init__(self, folder, host="127.0.0.1", connect_timeout="30s"):
        self.folder, self.host = folder, host
        dask.config.set({"distributed.comm.timeouts.connect": connect_timeout})
        self.address = self._start(partial(distributed.Scheduler, host=host, port=0, **_QUIET))[1]

    def _start(self, make, prepare=lambda: None):
        async def serve():
            async with make() as server:
                sender.send(server.address)
                await server.finished()

        receiver, sender = _FORKS.Pipe(duplex=False)
        process = fork(lambda: (prepare(), asyncio.run(serve())))
        sender.close()
        return process, receiver.recv()

    def add_worker(self, cable=None, host=None):
        options = {"nthreads": 1, "memory_limit": "4GB", "local_directory": str(self.folder)}
        make = partial(
            distributed.Worker, self.address, host=host or self.host, **options, **_QUIET
        )
        return self._start(make, lambda: cable and _plug_in(cable, host))[0]

    def count_stages(self, name):
        """Run a job undisturbed."""
        driver = Driver(self, name, self.folder / f"undisturbed-{time.monotonic_ns()}")
        if not driver.verdict()["identical"]:
            sys.exit(f"{name} differs on a cluster, with no fault.")
        return driver.stages.value


class Driver:
    """A process that does a job on the cluster, and counts the stages that it begins."""

    def __init__(self, cluster, name, place):
        self.name, self.place, self.stages = name, place, _FORKS.RawValue("i")
        self.began = time.monotonic()
        self.process = fork(self._drive, cluster.address)

    def _drive(self, address):
        compute = runtime.compute

        def counting(*arguments):
            self.stages.value += 1
            return compute(*arguments)

        with distributed.Client(address), mock.patch.object(runtime, "compute", counting):
            try:
                answer = _answer(self.name, self.place)
            except Exception:
                traceback.print_exc()
                os._exit(1)
            os._exit(0 if answer == _EXPECTED[self.name] else 2)

    def reaches(self, more_stages, random):
        """Wait for a random moment after so many more stages. Return whether the run still goes."""
        wanted, deadline = self.stages.value + more_stages, time.monotonic() + PATIENCE
        while self.process.is_alive() and self.stages.value < wanted:
            if time.monotonic() > deadline:
                sys.exit(f"{self.name} hung.")
            time.sleep(0.01)
        a_stage = (time.monotonic() - self.began) / (self.stages.value + 1)
        self.process.join(random.uniform(0, min(a_stage, 2)))
        return self.process.is_alive()

    def verdict(self):
        self.process.join(PATIENCE)
        if (code := self.process.exitcode) != 0:
            outcome = {None: "hung", 2: "gave another answer"}.get(code, "failed")
            print(f"{self.name} {outcome}", file=sys.stderr)
        found = {"runs": 1, "identical": int(code == 0)}
        if not isinstance(self.place, str):
            litter = [*self.place.rglob("*.partial"), *self.place.glob("*/work-*")]
            found["leftovers"] = len(litter)
            for path in litter:
                print(f"{self.name} left {path}", file=sys.stderr)
        return found
