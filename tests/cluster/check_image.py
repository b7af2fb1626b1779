"""The chart's pods run from the built image, against SeaweedFS. check_image.sh runs this."""

import contextlib
import json
import os
import re
import shutil
import socket
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import s3fs
import workloads
from containers import NETWORK, Node
from loopback import wait_for
from manifests import DEPLOY, objects, pods_of, render, run

import dcosim

#: Long, for each pod compiles the kernels anew.
PATIENCE = 900
BUILT = Path(os.environ["DCOSIM_CHECK"])
IMAGE = json.loads((BUILT / "image.json").read_text())["Docker"]["config"]
STORE, SCHEDULER = f"{NETWORK}.1", f"{NETWORK}.2"
KEYS = {"AWS_ACCESS_KEY_ID": "dummy-key", "AWS_SECRET_ACCESS_KEY": "dummy-secret"}
JOB = "cocluster s3://bucket/texts/*.jsonl --out=s3://bucket/topics --encoder=/model --seed=0 -k 3"
VALUES = {
    "storage": {"s3": {"secret": "s3", "caSecret": "s3-ca", "endpoint": f"https://{STORE}:7333"}},
    "modelVolume": {"persistentVolumeClaim": {"claimName": "model", "readOnly": True}},
    "job": {"args": [*JOB.split(), "--min-df=1", "--max-df=1.0"]},
}


@pytest.fixture
def node(tmp_path, monkeypatch):
    monkeypatch.setattr("loopback.PATIENCE", PATIENCE)
    run(DEPLOY / "certificates.sh", tmp_path / "tls")
    sources = {"topics-tls": tmp_path / "tls", "s3": KEYS, "model": BUILT / "model"}
    root, hosts = (BUILT / "root").resolve(), {"topics-scheduler": SCHEDULER}
    with contextlib.closing(Node(tmp_path, root, IMAGE, sources, hosts)) as started:
        yield started


def listens(address, port):
    with socket.socket() as probe:
        return probe.connect_ex((address, port)) == 0


@pytest.fixture
def bucket(node, tmp_path, monkeypatch):
    """SeaweedFS on the node, over HTTPS, with texts in a bucket."""
    certificate, key = tmp_path / "ca.crt", tmp_path / "s3.key"
    request = f"req -x509 -noenc -subj /CN=store -addext subjectAltName=IP:{STORE}"
    run("openssl", *request.split(), "-out", certificate, "-keyout", key)
    (tmp_path / "s3-ca").mkdir()
    node.sources["s3-ca"] = Path(shutil.copy(certificate, tmp_path / "s3-ca")).parent
    reach = {"AWS_ENDPOINT_URL": f"https://{STORE}:7333", "AWS_CA_BUNDLE": str(certificate)}
    for name, value in (KEYS | reach | {"AWS_EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(name, value)
    options = f"-ip={STORE} -master.telemetry=false -master.volumeSizeLimitMB=64 -volume.max=32"
    # Its sockets in /tmp are named for its ports, so the usual ones could meet another server's.
    options += " -master.port=7331 -volume.port=7332 -s3 -s3.port=7333 -filer.port=7334"
    files = f"-dir={tmp_path}", f"-s3.cert.file={certificate}", f"-s3.key.file={key}"
    with (
        open(tmp_path / "weed.log", "w") as log,
        subprocess.Popen(["weed", "server", *options.split(), *files], stderr=log) as server,
    ):
        try:
            wait_for(lambda: listens(STORE, 7333))
            store = s3fs.S3FileSystem(use_listings_cache=False)
            store.mkdir("bucket")
            for name, content in workloads.text_files().items():
                store.pipe_file(f"bucket/texts/{name}", content.encode())
            yield store
        finally:
            server.kill()
            for left in Path("/tmp").glob("seaweedfs-*733[1-4].sock"):
                left.unlink()


def assert_confined(container):
    pid = json.loads(run("runc", "state", container.name).stdout)["pid"]
    status = Path(f"/proc/{pid}/status").read_text()
    assert "Uid:\t10001\t10001" in status
    assert f"CapBnd:\t{0:016}" in status
    assert os.statvfs(f"/proc/{pid}/root/opt").f_flag & os.ST_RDONLY


def open_ports(container):
    """The ports that others can reach."""
    lines = run("ss", "--net", container.name, "-Hltn").stdout.splitlines()
    addresses = [line.split()[3] for line in lines]
    return {each.rpartition(":")[2] for each in addresses if not each.startswith("127.")}


def test_a_job_that_is_stopped_and_then_killed_ends_as_it_would_on_threads(node, bucket, tmp_path):
    def job_until(path):
        job = node.start(pods["job"])
        wait_for(lambda: job.process.poll() is not None or bucket.exists(f"bucket/topics/{path}"))
        assert job.process.poll() is None, job.log
        return job

    pods = pods_of(objects(render(**VALUES).stdout))
    scheduler, *workers = (node.start(pods[name]) for name in ("scheduler", "worker", "worker"))
    wait_for(lambda: listens(SCHEDULER, 8786))  # the chart's probe

    evicted = job_until("corpus.zarr/zarr.json")
    for container in node.containers:
        assert_confined(container)
    evicted.signal(IMAGE["StopSignal"])
    assert evicted.process.wait(30) == 130, evicted.log  # within a pod's grace period
    assert not bucket.glob("bucket/**/dcosim.lease")
    job_until("model.zarr/zarr.json").signal("SIGKILL")
    last = node.start(pods["job"])
    assert last.process.wait(PATIENCE) == 0, last.log
    assert "Resuming s3://bucket/topics/model.zarr" in last.log

    for container in (*workers, scheduler):
        [port] = open_ports(container)
        assert re.search(rf" at: +tls://[\d.]+:{port}\n", container.log)
        container.signal(IMAGE["StopSignal"])
        assert container.process.wait(30) == 0, container.log
    assert not any(KEYS["AWS_SECRET_ACCESS_KEY"] in each.log for each in node.containers)

    texts = workloads.write_texts(tmp_path / "texts")
    corpus = dcosim.ingest(texts, encoder=BUILT / "model", **workloads.TEXT_OPTIONS)
    stored = dcosim.open_corpus("s3://bucket/topics/corpus.zarr")
    np.testing.assert_allclose(stored.vectors, corpus.vectors, atol=1e-3)
    rows = pd.read_csv(bucket.open("bucket/topics/rows.csv"))
    expected = dcosim.Coclustering(3, random_state=0).fit(corpus).row_labels_
    np.testing.assert_array_equal(rows["cluster"], expected)
    assert bucket.size("bucket/topics/report.html")
