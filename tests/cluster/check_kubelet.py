"""The manual's steps, from install.sh to remove.sh, under a kubelet. check_kubelet.sh runs this."""

import json
import os
import re
import socket
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import s3fs
import workloads
from manifests import DEPLOY, run

import dcosim

#: Long, for the node's processor is emulated.
PATIENCE = 1_800
MODEL = Path(os.environ["DCOSIM_CHECK"], "node/opt/model")
#: This machine's loopback, as the node sees it.
STORE = "10.0.2.2"
KEYS = {"AWS_ACCESS_KEY_ID": "dummy-key", "AWS_SECRET_ACCESS_KEY": "dummy-secret"}
JOB = ["cocluster", "s3://bucket/texts/*.jsonl", "--seed=0", "-k3", "--min-df=1", "--max-df=1.0"]
VALUES = {
    "storage": {"s3": {"secret": "s3", "caSecret": "s3-ca", "endpoint": f"https://{STORE}:7333"}},
    "modelVolume": {"persistentVolumeClaim": {"claimName": "model", "readOnly": True}},
    "workers": {"replicas": 2, "threads": 1, "memory": "2Gi"},
    "scheduler": {"cpu": "400m", "memory": "1Gi"},
    "job": {"cpu": "400m", "memory": "2Gi"},
}
MODEL_VOLUME = """
apiVersion: v1
kind: PersistentVolume
metadata: {name: model}
spec: {capacity: {storage: 1Gi}, accessModes: [ReadOnlyMany], hostPath: {path: /opt/model}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: model}
spec: {resources: {requests: {storage: 1Gi}}, accessModes: [ReadOnlyMany]}
"""


def kubectl(*arguments, **options):
    return run("kubectl", "--namespace=dcosim", *arguments, **options).stdout


def pods(component=None, *options):
    selector = [f"--selector=app.kubernetes.io/component={component}"] if component else []
    return kubectl("get", "pods", "--output=name", *selector, *options).split()


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, kubectl("describe", "pods")
        time.sleep(1)


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """SeaweedFS beside the node, over HTTPS, with texts in a bucket."""
    certificate, key = tmp_path / "ca.crt", tmp_path / "s3.key"
    request = f"req -x509 -noenc -subj /CN=store -addext subjectAltName=IP:{STORE},IP:127.0.0.1"
    run("openssl", *request.split(), "-out", certificate, "-keyout", key)
    reach = {"AWS_ENDPOINT_URL": "https://127.0.0.1:7333", "AWS_CA_BUNDLE": str(certificate)}
    for name, value in (KEYS | reach | {"AWS_EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(name, value)
    options = "-ip=127.0.0.1 -master.telemetry=false -master.volumeSizeLimitMB=64 -volume.max=32"
    # Its sockets in /tmp are named for its ports, so the usual ones could meet another server's.
    options += " -master.port=7331 -volume.port=7332 -s3 -s3.port=7333 -filer.port=7334"
    files = f"-dir={tmp_path}", f"-s3.cert.file={certificate}", f"-s3.key.file={key}"
    with (
        open(tmp_path / "weed.log", "w") as log,
        subprocess.Popen(["weed", "server", *options.split(), *files], stderr=log) as server,
    ):
        try:
            wait_for(lambda: listens(7333))
            store = s3fs.S3FileSystem(use_listings_cache=False)
            store.mkdir("bucket")
            for name, content in workloads.text_files().items():
                store.pipe_file(f"bucket/texts/{name}", content.encode())
            yield store
        finally:
            server.kill()
            for left in Path("/tmp").glob("seaweedfs-*733[1-4].sock"):
                left.unlink()


def follow(log):
    """Start follow.sh, with its output in a file."""
    with log.open("w") as file:
        return subprocess.Popen([DEPLOY / "follow.sh"], stdout=file, stderr=file)


def assert_confined(pod):
    inside = kubectl("exec", pod, "--", "cat", "/proc/1/status", "/proc/mounts", "/proc/net/tcp")
    for line in "Uid:\t10001\t10001", f"CapBnd:\t{0:016}", "Seccomp:\t2", "overlay / overlay ro,":
        assert line in inside
    assert "serviceaccount" not in inside
    listening = re.findall(r": (\w{8}):(\w{4}) 0{8}:0{4} 0A", inside)
    [port] = [int(port, 16) for address, port in listening if address != "0100007F"]
    assert re.search(rf" at: +tls://[\d.]+:{port}\n", kubectl("logs", pod))


def assert_as_on_threads(bucket, out, corpus):
    rows = pd.read_csv(bucket.open(f"bucket/{out}/rows.csv"))
    expected = dcosim.Coclustering(3, random_state=0).fit(corpus).row_labels_
    np.testing.assert_array_equal(rows["cluster"], expected)
    assert bucket.size(f"bucket/{out}/report.html")


def test_jobs_end_as_they_would_on_threads_even_if_pods_are_lost(bucket, tmp_path):
    texts, log = workloads.write_texts(tmp_path / "texts"), tmp_path / "follow.log"
    run(DEPLOY / "install.sh", "localhost/dcosim:check", "--values=-", input=json.dumps(VALUES))
    keys = [f"--from-literal={name}={value}" for name, value in KEYS.items()]
    kubectl("create", "secret", "generic", "s3", *keys)
    kubectl("create", "secret", "generic", "s3-ca", "--from-file", tmp_path / "ca.crt")
    kubectl("apply", "--filename=-", input=MODEL_VOLUME)

    run(DEPLOY / "submit.sh", *JOB, "--out=s3://bucket/disturbed")
    following = follow(log)
    for component, begun in ("worker", "corpus.zarr"), ("job", "model.zarr"):
        marker = f"bucket/disturbed/{begun}/zarr.json"
        wait_for(lambda marker=marker: following.poll() is not None or bucket.exists(marker))
        assert following.poll() is None, log.read_text()
        kubectl(
            "delete", pods(component, "--field-selector=status.phase=Running")[0], "--wait=false"
        )
    assert following.wait(PATIENCE) == 0, log.read_text()
    assert "Resuming s3://bucket/disturbed/model.zarr" in log.read_text()
    assert KEYS["AWS_SECRET_ACCESS_KEY"] not in log.read_text()
    assert "Warning" not in log.read_text()
    assert_as_on_threads(bucket, "disturbed", dcosim.ingest(texts, **workloads.TEXT_OPTIONS))
    for pod in pods("scheduler") + pods("worker"):
        assert_confined(pod)
    for pod in pods("worker"):  # the kernels that it used came with the image
        kubectl("exec", pod, "--", "diff", "--recursive", "--brief", "/opt/kernels", "/tmp/numba")

    run(DEPLOY / "submit.sh", *JOB, "--out=s3://bucket/encoded", "--encoder=/model")
    assert follow(log).wait(PATIENCE) == 0, log.read_text()
    assert len(pods("job")) == 1, log.read_text()
    # The node's kind of processor rounds eight bits differently, which can move a row.
    local = dcosim.ingest(texts, encoder=MODEL, **workloads.TEXT_OPTIONS)
    stored = dcosim.open_corpus("s3://bucket/encoded/corpus.zarr")
    assert (stored.vectors * local.vectors).sum(axis=1).min().compute() > 0.99
    assert_as_on_threads(bucket, "encoded", stored)

    run(DEPLOY / "remove.sh")
    wait_for(lambda: not pods())
    assert kubectl("get", "secrets", "--output=name").split() == ["secret/s3", "secret/s3-ca"]
