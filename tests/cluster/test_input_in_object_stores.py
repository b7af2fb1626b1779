"""Input as object stores keep it: with markers of folders, and without the right to list."""

import io

import pandas as pd
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from fsspec.registry import _registry
from loopback import running_cluster
from object_store import running_object_store

import dcosim
from dcosim._ingest.readers import files
from dcosim.errors import InputError, StoreError

POSTS = pd.DataFrame({"id": range(60), "text": [f"red\nwine{i % 3}" for i in range(60)]})
CSV = POSTS.to_csv(index=False).encode()


@pytest.fixture(scope="module")
def s3():
    with running_object_store() as started:
        yield started


@pytest.fixture
def bucket(s3):
    with dcosim.config(storage_options=s3.options("driverkey")):
        yield s3.new_bucket()


def test_markers_of_folders_are_no_input(s3, bucket):
    for key in ("docs/", "docs/a/", "docs/empty/", "table/", "table/day=1/"):
        s3.files.call_s3("put_object", Bucket=bucket.removeprefix("s3://"), Key=key, Body=b"")
    for name, content in (("docs/a/x", b"red"), ("docs/a/none", b""), ("table/day=1/0.csv", CSV)):
        s3.files.pipe_file(f"{bucket}/{name}", content)
    for pattern in ("", "/*", "/**"):
        names = dcosim.ingest(f"{bucket}/docs{pattern}", format="folder").row_names
        assert [name.removeprefix("a/") for name in names] == ["none", "x"]
        assert dcosim.ingest(f"{bucket}/table{pattern}").shape[0] == 60
    with pytest.raises(InputError, match="holds no files"):
        dcosim.ingest(f"{bucket}/docs/empty")


class Azure(MemoryFileSystem):
    """Blobs, of which some mark folders. A search by prefix finds a folder's neighbours too."""

    protocol, cachable = "az", False
    BLOBS = (
        *(("docs", b""), ("docs/a", b""), ("docs/a/none", b""), ("docs/a/x", b"red")),
        *(("docs/empty", b""), ("docs2", b"wine")),
    )

    @classmethod
    def _strip_protocol(cls, path):
        return path.removeprefix("az://").rstrip("/")

    def find(self, path, maxdepth=None, detail=False, **_):
        found = {
            f"c/{name}": {"name": f"c/{name}", "type": "file", "size": len(content)}
            | {"metadata": {"Hdi_isfolder": "true"} if name == "docs/empty" else None}
            for name, content in self.BLOBS
            if f"c/{name}".startswith(path)
        }
        return found if detail else list(found)

    def ls(self, path, **_):
        return list(self.find(path, detail=True).values())

    def info(self, path, **_):
        if path not in (found := self.find(path, detail=True)):
            raise FileNotFoundError(path)
        return found[path]

    def open(self, path, *_, **__):
        return io.BytesIO(dict(self.BLOBS)[path.removeprefix("c/")])


@pytest.mark.parametrize("pattern", ["", "/*", "/**"])
def test_azures_markers_are_no_input(monkeypatch, pattern):
    monkeypatch.setitem(_registry, "az", Azure)
    names = dcosim.ingest(f"az://c/docs{pattern}", format="folder").row_names
    assert [name.removeprefix("a/") for name in names] == ["none", "x"]


def test_one_object_is_read_without_the_right_to_list(s3, bucket, monkeypatch):
    monkeypatch.setattr(files, "SPAN_BYTES", 500)
    s3.files.pipe_file(f"{bucket}/x.csv", CSV)
    s3.files.pipe_file(f"{bucket}/x.labels.txt", b"a\nb\n" * 30)
    with dcosim.config(storage_options=s3.options("readerkey")):
        corpus = dcosim.ingest(f"{bucket}/x.csv")
        with pytest.raises(StoreError, match="rights to list"):
            dcosim.ingest(f"{bucket}/*.csv")
    assert (list(corpus.row_names), list(corpus.labels)) == (list(range(60)), list("ab" * 30))


def test_workers_read_shares_and_tell_the_first_fault(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "SPAN_BYTES", 4000)
    (tmp_path / "x.csv").write_bytes(many := CSV + CSV.partition(b"\n")[2] * 19)
    (tmp_path / "y.csv").write_bytes(many + (b"1,2,3\n" + b"1,red\n" * 99) * 50)
    with running_cluster(tmp_path, n_workers=1):
        corpus = dcosim.ingest(tmp_path / "x.csv", tmp_path / "x")
        with pytest.raises(InputError, match="line 2402 has 3 cells"):
            dcosim.ingest(tmp_path / "y.csv", tmp_path / "y")
    assert list(corpus.row_names) == list(range(60)) * 20
