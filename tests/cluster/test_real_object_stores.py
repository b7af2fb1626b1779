"""What object stores really do, on moto and on seaweedfs: markers, rights, names and options."""

import base64
import functools
import http.server
import json
import os
import threading
import warnings
from pathlib import Path

import dask.config
import pytest
import workloads
from click.testing import CliRunner
from conftest import unavailable
from fsspec.implementations.memory import MemoryFileSystem
from object_store import running_object_store, running_seaweedfs
from workloads import COUNTS, assert_identical

import dcosim
from dcosim._cli import main
from dcosim._storage import lease, remote
from dcosim._storage.folders import open_folder
from dcosim._storage.options import options_for, public_options
from dcosim.errors import InputError, MissingFileError, StoreError

SMALL = COUNTS[:20, :12]


@pytest.fixture(scope="module", params=["moto", "seaweedfs"])
def s3(request, tmp_path_factory):
    program = Path(os.environ.get("DCOSIM_KUBE_BIN", ""), "weed").absolute()
    if request.param == "moto":
        running = running_object_store()
    elif program.exists():
        running = running_seaweedfs(program, tmp_path_factory.mktemp("seaweedfs"))
    else:
        unavailable("DCOSIM_KUBE_BIN does not name a folder with seaweedfs's weed")
    with running as started:
        started.bucket = started.new_bucket()
        yield started


@pytest.fixture
def place(s3, request):
    """A URL with nothing at it."""
    with dcosim.config(storage_options=s3.options("driverkey")):
        yield f"{s3.bucket}/{request.node.name.translate(str.maketrans('[]', '--'))}"


def job(store=None):
    model = dcosim.XSim(n_iter=1, sides="columns", store=store, random_state=0).fit(SMALL)
    return workloads.read(model, "column_similarity_")


def mark_folder(s3, url):
    bucket, _, key = url.removeprefix("s3://").partition("/")
    s3.files.call_s3("put_object", Bucket=bucket, Key=f"{key}/", Body=b"")


def test_a_folder_made_in_a_console_is_empty(s3, place):
    for folder in (place, f"{place}/empty"):
        mark_folder(s3, folder)
    with pytest.raises(MissingFileError, match="There is no store"):
        dcosim.load(place)
    assert dcosim.ingest(SMALL, place).shape == SMALL.shape


def test_markers_within_a_store_are_no_files(s3, place):
    open_folder(place).put("X/data/c.0", [b"content"])
    for folder in (place, f"{place}/X", f"{place}/X/data"):
        mark_folder(s3, folder)
    assert open_folder(place).files() == ["X/data/c.0"]


def test_a_file_deep_in_a_folder_still_makes_it_foreign(s3, place):
    s3.files.pipe_file(f"{place}/a/b/notes.txt", b"mine")
    with pytest.raises(StoreError, match="files that dcosim did not write, such as 'a'"):
        job(place)


def test_azure_lists_markers_without_a_slash_and_neighbours_too(monkeypatch):
    """The listings are those that adlfs makes of blobs named run/, run/X/, run/X/c and run10."""

    def blob(name, size):
        return {"name": name, "type": "file", "size": size}

    listed = [blob("/c/run", 0), blob("/c/run10", 5)]
    monkeypatch.setattr(MemoryFileSystem, "ls", lambda *_, **__: listed)
    monkeypatch.setattr(MemoryFileSystem, "find", lambda *_: ["/c/run", "/c/run/X", "/c/run/X/c"])
    assert open_folder("memory://c/run").names() == []
    assert open_folder("memory://c/run").files() == ["X/c"]


def test_brackets_are_no_pattern(s3, place):
    s3.files.pipe({f"{place}/run1/{name}": b"mine" for name in ("X/data/c.0", "dcosim.lease")})
    neighbour = s3.files.cat(s3.files.find(f"{place}/run1"))
    dcosim.ingest(SMALL, f"{place}/run[1]")
    corpus = dcosim.ingest(SMALL[:7], f"{place}/run[1]", overwrite=True)
    assert (corpus.to_scipy() != SMALL[:7]).nnz == 0
    assert not [name for name in open_folder(f"{place}/run[1]").files() if "work-" in name]
    open_folder(f"{place}/run[1]").remove()
    assert s3.files.cat(s3.files.find(place)) == neighbour


def test_a_store_is_read_without_the_right_to_list(s3, place):
    dcosim.ingest(SMALL, f"{place}/corpus")
    expected = job(f"{place}/model")
    with dcosim.config(storage_options=s3.options("readerkey")):
        assert (dcosim.open_corpus(f"{place}/corpus").to_scipy() != SMALL).nnz == 0
        assert_identical(workloads.read(dcosim.load(f"{place}/model"), *expected), expected)
        assert_identical(job(f"{place}/model"), expected)
        with pytest.raises(StoreError, match="with the rights to list, read, write and delete"):
            job(f"{place}/new")
    with dcosim.config(storage_options=s3.options("stranger")), pytest.raises(StoreError):
        open_folder(f"{place}/model").exists("zarr.json")


@pytest.mark.parametrize("s3", ["seaweedfs"], indirect=True, scope="module")
def test_a_finished_command_is_printed_again_without_the_right_to_write(s3, place):
    command = f"classify {s3.bucket}/texts/0.jsonl --out {place} --quiet"
    first = CliRunner().invoke(main, command.split())
    with dcosim.config(storage_options=s3.options("listerkey")):
        again = CliRunner().invoke(main, command.split())
    assert (first.exit_code, again.exit_code) == (0, 0), again.output
    assert again.stdout == first.stdout != ""


def test_the_lease_is_exclusive(s3, place):
    with warnings.catch_warnings(action="error", category=UserWarning):
        winner = lease._Lease(open_folder(place))
        winner.take()
        assert lease._Lease(open_folder(place))._create_if_absent()
    assert winner.is_held()


@pytest.mark.parametrize("s3", ["moto"], indirect=True, scope="module")
@pytest.mark.parametrize("conditions", ["ignored", "refused"])
def test_a_store_without_conditional_writes_is_named(s3, place, conditions, monkeypatch):
    monkeypatch.setattr(s3, "conditions", conditions)
    monkeypatch.setattr(lease, "RENEW_SECONDS", 0.1)
    with (
        pytest.warns(UserWarning, match="lacks conditional writes"),
        lease.lease(open_folder(place)),
        pytest.raises(StoreError, match="in use by another run"),
    ):
        job(place)


def test_a_region_may_be_given_beside_the_other_options(s3, place):
    with dcosim.config(storage_options=s3.options("driverkey") | {"region_name": "eu-west-1"}):
        open_folder(place).put("a", [b"content"])
        assert remote.filesystem(place)[0].s3.meta.region_name == "eu-west-1"
        travelling = public_options()
    with dcosim.config(storage_options=None):
        assert options_for(place, travelling)["client_kwargs"] == {"region_name": "eu-west-1"}


@pytest.fixture
def web(tmp_path):
    """The URL of a file on a web server, and the headers of each request for it."""
    heard = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            heard.append(dict(self.headers))

    workloads.write_texts(tmp_path)
    handler = functools.partial(Handler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/0.jsonl", heard
        server.shutdown()


def test_each_protocol_gets_its_own_options(web):
    url, heard = web
    for_s3 = {"key": "dummy", "secret": "dummy", "endpoint_url": url, "region_name": "eu-west-1"}
    options = for_s3 | {url.rpartition("/")[0]: {"headers": {"X-Team": "ours"}}}
    with dcosim.config(storage_options=options):
        assert dcosim.ingest(url).shape[0] == 50
    assert {headers.get("X-Team") for headers in heard} == {"ours"}


@pytest.mark.parametrize(
    ("given", "url", "expected"),
    [
        ({"endpoint_url": "e", "anon": True}, "http://h/a", {}),
        ({"client_kwargs": {"region_name": "r"}}, "https://h/a", {}),
        ({"headers": {"Accept": "b"}}, "https://h/a", {"headers": {"Accept": "b"}}),
        ({"client_kwargs": {"trust_env": 1}}, "http://h/a", {"client_kwargs": {"trust_env": 1}}),
        ({"key": "k", "secret": "s", "token": "t"}, "memory://a", {}),
        ({"https": {"headers": {}}}, "memory://a", {}),
        (
            {"cache_storage": "c", "anon": True},
            "simplecache::s3://b/a",
            {
                "cache_storage": "c",
                "s3": {"anon": True, "use_listings_cache": False, "max_concurrency": 1},
            },
        ),
    ],
)
def test_options_that_name_no_protocol_go_where_they_belong(given, url, expected):
    with dcosim.config(storage_options=given):
        assert options_for(url, {}) == expected


def test_dask_hands_no_credential_to_the_workers_that_it_starts():
    secrets = {"secret": "dummy-1", "client_kwargs": {"aws_session_token": "dummy-2"}}
    others = {"https://h": {"headers": {"X-Key": "dummy-3"}}, "endpoint_url": "http://store"}
    with dcosim.config(storage_options=secrets | others):
        # As SSHCluster writes it on a command line.
        handed = base64.urlsafe_b64decode(dask.config.serialize(dask.config.global_config))
        with dcosim.config(storage_options={"secret": "dummy-4"}):
            assert options_for("s3://bucket", {})["secret"] == "dummy-4"
        assert options_for("s3://bucket", {})["secret"] == "dummy-1"
    assert b"dummy-" not in handed
    assert json.loads(handed)["dcosim"]["storage_options"]["s3"] == {"endpoint_url": "http://store"}


def test_options_put_into_dasks_configuration_by_hand_still_serve():
    with dask.config.set({"dcosim.storage_options": {"secret": "dummy"}}):
        assert options_for("s3://bucket", {})["secret"] == "dummy"
    with pytest.raises(InputError, match="storage_options must be a dict, not a str"):
        dcosim.config(storage_options="dummy")
