"""Credentials go only where they were meant to, and no message repeats them."""

import contextlib
import http.server
import threading
import traceback
import warnings
from functools import partial

import pytest

import dcosim
from dcosim._storage import remote
from dcosim._storage.folders import open_folder, without_secrets
from dcosim._storage.options import options_for
from dcosim.errors import InputError

aiohttp = pytest.importorskip("aiohttp")
pytestmark = pytest.mark.filterwarnings("ignore:The 'auth' parameter is deprecated")
SECRET = "made-up"


@pytest.mark.parametrize(
    ("location", "shown"),
    [
        ("https://example.org/t.csv?X-Amz-Signature=abc#top", "https://example.org/t.csv"),
        ("https://ann:p@ss@example.org:8443/t.csv", "https://example.org:8443/t.csv"),
        ("s3://key:se/cr?et@bucket/t.csv", "s3://bucket/t.csv"),
        ("https://token@example.org/t.csv", "https://example.org/t.csv"),
        ("http://example.org:81?to=a@b&key=abc", "http://example.org:81"),
        ("http://[::1]:81/t.csv?to=a@b&key=abc", "http://[::1]:81/t.csv"),
        ("zip://a.csv::https://u:p@host/a.zip?k=1", "zip://a.csv::https://host/a.zip"),
        ("s3://bucket/ann@home/t.csv", "s3://bucket/ann@home/t.csv"),
        ("s3://bucket/week #1/part-?.csv", "s3://bucket/week #1/part-?.csv"),
        ("az://container/t.csv?sv=1&sig=abc", "az://container/t.csv"),
        ("/data/what? #1@home.csv", "/data/what? #1@home.csv"),
    ],
)
def test_a_location_is_shown_without_its_secrets(location, shown):
    assert without_secrets(location) == shown


class Handler(http.server.SimpleHTTPRequestHandler):
    def send_head(self):
        self.server.heard.append(f"{self.path} {self.headers}")
        if self.server.fails:
            return self.send_error(500)
        if self.server.redirect is None or self.path.partition("?")[0] != "/t.csv":
            return super().send_head()
        self.send_response(302)
        self.send_header("Location", self.server.redirect)
        self.send_header("Content-Length", "0")
        return self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def serve(tmp_path):
    """Starts servers of t.csv and moved.csv, which note each request in `heard`."""
    for name in "t.csv", "moved.csv":
        (tmp_path / name).write_text("a,b\n1,2\n3,4\n")

    def start(redirect=None):
        handler = partial(Handler, directory=tmp_path)
        server = stack.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler))
        server.heard, server.redirect, server.fails = [], redirect, False
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        stack.callback(server.shutdown)
        return server

    with contextlib.ExitStack() as stack:
        yield start


with warnings.catch_warnings(action="ignore"):  # deprecated, but fsspec's own example
    LOGIN = aiohttp.BasicAuth("ann", SECRET)
#: Options, and what a server hears of them.
CREDENTIALS = [
    ({"headers": {"Authorization": SECRET}}, SECRET),
    ({"headers": {"X-Api-Key": SECRET}}, SECRET),
    ({"cookies": {"session": SECRET}}, SECRET),
    ({"params": {"key": SECRET}}, SECRET),
    ({"auth": LOGIN}, LOGIN.encode()),
    ({"client_kwargs": {"headers": {"Private-Token": SECRET}}}, SECRET),
    ({"client_kwargs": {"cookies": {"session": SECRET}}}, SECRET),
    ({"client_kwargs": {"auth": LOGIN}}, LOGIN.encode()),
]


@pytest.mark.parametrize(("options", "sign"), CREDENTIALS)
def test_credentials_reach_their_server_alone(serve, options, sign):
    other = serve()
    own = serve(redirect=f"{other.url}/t.csv")
    with dcosim.config(storage_options={f"{own.url}/": options}):
        for server in own, other:
            assert dcosim.ingest(f"{server.url}/t.csv").shape == (2, 2)
    assert {sign in request for request in own.heard} == {True}
    assert {sign in request for request in other.heard} == {False}


def test_headers_follow_a_redirect_within_their_server(serve):
    own = serve(redirect="/moved.csv")
    with dcosim.config(storage_options={own.url: {"headers": {"X-Api-Key": SECRET}}}):
        dcosim.ingest(f"{own.url}/t.csv")
    assert {SECRET in request for request in own.heard if "moved" in request} == {True}


@pytest.mark.parametrize(("options", "sign"), CREDENTIALS)
def test_credentials_for_https_are_not_sent_in_the_clear(serve, options, sign):
    plain = serve()
    encrypted = plain.url.replace("http", "https")
    with dcosim.config(storage_options={"https": options, encrypted: options}):
        dcosim.ingest(f"{plain.url}/t.csv")
    assert {sign in request for request in plain.heard} == {False}


@pytest.mark.parametrize("options", [options for options, _ in CREDENTIALS])
def test_credentials_that_name_no_server_are_refused(serve, options):
    server = serve()
    for given in options, {"http": options}:
        refused = pytest.raises(InputError, match=f"storage_options={{'{server.url}': ")
        with dcosim.config(storage_options=given), refused as caught:
            dcosim.ingest(f"{server.url}/t.csv")
        assert SECRET not in str(caught.value)
    assert server.heard == []


@pytest.mark.parametrize(
    ("given", "url"),
    [
        ({"https": {"headers": {"X-Key": SECRET}}}, "https://host/a"),
        ({"http": {"headers": {"X-Key": SECRET}}}, "zip://a::https://host/a.zip"),
        ({"ftp": {"username": "ann", "password": SECRET}}, "ftp://host/a"),
    ],
)
def test_the_same_holds_for_other_protocols_and_in_chains(given, url):
    with dcosim.config(storage_options=given), pytest.raises(InputError, match="for every"):
        options_for(url, {})


@pytest.mark.parametrize(
    ("url", "is_meant"),
    [
        ("https://host.org/a?b", True),
        ("https://HOST.org:443/a", True),
        ("zip://a::https://host.org/a.zip", True),
        ("https://host.org:8443/a", False),
        ("https://host.org.other.org/a", False),
        ("https://host.org@other.org/a", False),
        ("https://other.org?@host.org", False),
    ],
)
def test_a_server_is_its_protocol_host_and_port(url, is_meant):
    with dcosim.config(storage_options={"https://host.org": {"headers": {"X-Key": SECRET}}}):
        assert (SECRET in str(options_for(url, {}))) == is_meant


@pytest.mark.parametrize("key", ["https://host/private", f"https://ann:{SECRET}@host"])
def test_a_key_with_more_than_a_server_is_refused(key):
    with pytest.raises(InputError, match="Give 'https://host' alone") as caught:
        dcosim.config(storage_options={key: {}})
    assert SECRET not in str(caught.value)


def test_errors_leave_out_a_urls_query(serve, monkeypatch):
    monkeypatch.setattr(remote, "PATIENCE_SECONDS", 0)
    server = serve()
    url, absent = (f"{server.url}/{name}?sig={SECRET}" for name in ("t.csv", "absent"))
    opened = remote.call(url, {}, "open", "rb")
    server.fails = True
    for fail in (
        opened.read,
        partial(remote.call, url, {}, "cat_file"),
        partial(remote.call, absent, {}, "info"),
        partial(open_folder(absent).read, "chunk"),
        partial(remote.filesystem, f"nothing://host/a?sig={SECRET}"),
    ):
        with pytest.raises((InputError, FileNotFoundError)) as caught:
            fail()
        assert "://" in str(caught.value)
        assert SECRET not in "".join(traceback.format_exception(caught.value))
