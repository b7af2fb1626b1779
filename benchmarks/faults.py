"""Real faults at random moments. After each, the answer must be that of an undisturbed run.

Each case runs in a network namespace of its own, so it needs Linux, `unshare` and `ip`.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np

from .common import folder_named_by, show

MINUTE = 60
KILLS, KILLS_A_RUN = 100, 5
KEY = {"AWS_ACCESS_KEY_ID": "dummykey", "AWS_SECRET_ACCESS_KEY": "dummy-secret"}


def _isolated(name):
    as_root = ["--map-root-user"] if os.geteuid() else []
    subprocess.run(["unshare", "--net", *as_root, sys.executable, "-m", __name__, name], check=True)


def kills():
    """100 kills of workers and drivers."""
    _isolated("kills")


def cut_off():
    """A worker's network drops every packet for a minute."""
    _isolated("cut_off")


def store_away():
    """seaweedfs is killed, or frozen, for a minute."""
    folder_named_by("DCOSIM_KUBE_BIN")
    _isolated("store_away")


def _kills(rig, folder, random):
    cluster = rig.Cluster(folder, connect_timeout="8s")
    workers, seen = [cluster.add_worker() for _ in range(2)], Counter()
    stages = {name: cluster.count_stages(name) for name in rig.JOBS}
    while seen["workers_killed"] + seen["drivers_killed"] < KILLS:
        name = list(rig.JOBS)[seen["runs"] % len(rig.JOBS)]
        start = partial(rig.Driver, cluster, name, folder / f"run-{seen['runs']}")
        driver = start()
        while seen["workers_killed"] + seen["drivers_killed"] < KILLS and driver.reaches(
            random.integers(2 * stages[name] // KILLS_A_RUN + 1), random
        ):
            if (victim := random.integers(4)) < len(workers):
                rig.kill(workers[victim])
                workers[victim] = cluster.add_worker()
                seen["workers_killed"] += 1
            elif rig.kill(driver.process):
                driver = start()
                seen["drivers_killed"] += 1
        seen.update(driver.verdict())
    return seen


def _cut_off(rig, folder, random):
    seen, trials = Counter(), []
    rig.make_bridge()
    for number, name in enumerate([*rig.JOBS, *rig.JOBS]):
        cluster = rig.Cluster(folder, rig.BRIDGE_ADDRESS)
        cluster.add_worker()
        cluster.add_worker(cable=(cable := f"cable{number}"), host=f"10.0.0.{number + 2}")
        stages = cluster.count_stages(name)
        driver = rig.Driver(cluster, name, folder / f"run-{number}")
        seen["struck"] += driver.reaches(random.integers(1, stages - 1), random)
        trials.append((driver, rig.cut(cable, MINUTE)))
    for driver, mending in trials:
        mending.join()
        seen.update(driver.verdict())
    return seen


def _store_away(rig, folder, random):
    from .seaweed import Seaweed

    key, secret = KEY.values()
    weed = Seaweed(folder_named_by("DCOSIM_KUBE_BIN") / "weed", folder, {key: (secret, ["Admin"])})
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(KEY, AWS_ENDPOINT_URL=weed.endpoint, AWS_EC2_METADATA_DISABLED="true")
    try:
        rig.fork(rig.make_bucket, "faults").join()
        cluster, seen = rig.Cluster(folder), Counter()
        for _ in range(2):
            cluster.add_worker()
        freeze = partial(_signal, weed, signal.SIGSTOP), partial(_signal, weed, signal.SIGCONT)
        for name, (leave, come_back) in {"SPLBM": (weed.close, weed.start), "XSim": freeze}.items():
            stages = cluster.count_stages(name)
            driver = rig.Driver(cluster, name, f"s3://faults/{name.lower()}")
            seen["struck"] += driver.reaches(random.integers(1, stages - 1), random)
            leave()
            time.sleep(MINUTE)
            come_back()
            seen.update(driver.verdict())
        return seen
    finally:
        weed.close()


def _signal(weed, sent):
    weed.process.send_signal(sent)


def _run(name):
    from . import fault_rig as rig

    rig.ip("link set lo up")
    case = {"kills": _kills, "cut_off": _cut_off, "store_away": _store_away}[name]
    with tempfile.TemporaryDirectory() as folder, rig.prepared(Path(folder)):
        seen = case(rig, Path(folder), np.random.default_rng())
    show(name, **seen)
    if seen["identical"] < seen["runs"]:
        sys.exit("An answer differed, or a run failed.")


CASES = [kills, cut_off, store_away]

if __name__ == "__main__":
    _run(sys.argv[1])
