"""S3 on 127.0.0.1: seaweedfs, and moto behind a door that knows the keys and can fail."""

import contextlib
import io
import logging
import os
import re
import threading
import uuid
from unittest import mock

import s3fs
import workloads
from moto.server import create_backend_app
from werkzeug.serving import make_server

from benchmarks.seaweed import Seaweed

#: What each dummy key may do, in seaweedfs's words.
RIGHTS = {
    "driverkey": ["Admin"],
    "workerkey": ["Admin"],
    "listerkey": ["Read", "List"],
    "readerkey": ["Read"],
}
#: The keys, with their secrets.
KEYS = {who: f"dummy-secret-of-the-{who}" for who in RIGHTS}


def _refuse(respond, status, code):
    respond(status, [("Content-Type", "application/xml")])
    return [f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode()]


def _deny_delete(request, respond):
    """As Amazon does, answer a bulk delete with success, and with an error for each key."""
    if request["REQUEST_METHOD"] == "DELETE":
        return _refuse(respond, "403 Forbidden", "AccessDenied")
    keys = re.findall(rb"<Key>.*?</Key>", request["wsgi.input"].read())
    errors = b"".join(b"<Error>%b<Code>AccessDenied</Code></Error>" % key for key in keys)
    respond("200 OK", [("Content-Type", "application/xml")])
    return [b"<DeleteResult>%b</DeleteResult>" % errors]


class _Server:
    def connect(self, endpoint):
        self.endpoint = endpoint
        self.files = s3fs.S3FileSystem(**self.options("driverkey"), use_listings_cache=False)

    def options(self, key):
        return {"endpoint_url": self.endpoint, "key": key, "secret": KEYS.get(key, "dummy-unknown")}

    def environment(self, key):
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": KEYS[key],
        }

    def new_bucket(self):
        """The URL of a bucket that has documents in texts/."""
        bucket = f"s3://test-{uuid.uuid4().hex[:8]}"
        self.files.mkdir(bucket)
        for name, content in workloads.text_files().items():
            self.files.pipe_file(f"{bucket}/texts/{name}", content.encode())
        return bucket


class ObjectStore(_Server):
    def __init__(self):
        self._moto, self._one_at_a_time = create_backend_app("s3"), threading.Lock()
        self.server = make_server("127.0.0.1", 0, self._answer, threaded=True)
        self.connect(f"http://127.0.0.1:{self.server.port}")
        #: The key, method and path of each request.
        self.requests = []
        #: Given a method and a path, says whether to fail "before" or "after" doing the work.
        self.fault = lambda method, path: None
        #: What becomes of a write's condition: it is "kept", "ignored" or "refused".
        self.conditions = "kept"
        self.may_delete = True

    def _answer(self, request, respond):
        request["wsgi.input"] = io.BytesIO(
            request["wsgi.input"].read(int(request.get("CONTENT_LENGTH") or 0))
        )
        key = re.search(r"Credential=(\w+)|$", request.get("HTTP_AUTHORIZATION", ""))[1]
        method, path = request["REQUEST_METHOD"], request["PATH_INFO"]
        with self._one_at_a_time:
            self.requests.append((key, method, path))
            if key not in KEYS:
                return _refuse(respond, "403 Forbidden", "InvalidAccessKeyId")
            if "Admin" not in RIGHTS[key]:
                return self._answer_reader(RIGHTS[key], request, respond)
            if not self.may_delete and (method == "DELETE" or "delete" in request["QUERY_STRING"]):
                return _deny_delete(request, respond)
            if self.conditions != "kept" and request.pop("HTTP_IF_NONE_MATCH", None):  # noqa: SIM102
                if self.conditions == "refused":
                    return _refuse(respond, "501 Not Implemented", "NotImplemented")
            if (fault := self.fault(method, path)) is None:
                return list(self._moto(request, respond))
            if fault == "after":
                list(self._moto(request, lambda *_: None))
            return _refuse(respond, "500 Internal Server Error", "InternalError")

    def _answer_reader(self, rights, request, respond):
        """As Amazon does, hide that a file is absent from one who may not list its bucket."""
        heads = []
        if request["REQUEST_METHOD"] in ("GET", "HEAD"):
            body = list(self._moto(request, lambda *head: heads.extend(head)))
            is_listing = "/" not in request["PATH_INFO"].strip("/")
            if "List" in rights or not (is_listing or heads[0].startswith("404")):
                respond(*heads)
                return body
        return _refuse(respond, "403 Forbidden", "AccessDenied")


def sealed_environment():
    """This process's environment, with no way to the real AWS and no dask settings."""
    kept = {name: value for name, value in os.environ.items() if not re.match("AWS_|DASK_", name)}
    return kept | {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_DEFAULT_REGION": "us-east-1",
    }


@contextlib.contextmanager
def running_object_store():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    with mock.patch.dict(os.environ, sealed_environment(), clear=True):
        store = ObjectStore()
        threading.Thread(target=store.server.serve_forever, daemon=True).start()
        try:
            yield store
        finally:
            store.server.shutdown()


@contextlib.contextmanager
def running_seaweedfs(program, folder):
    identities = {key: (KEYS[key], rights) for key, rights in RIGHTS.items()}
    with (
        mock.patch.dict(os.environ, sealed_environment(), clear=True),
        contextlib.closing(Seaweed(program, folder, identities)) as started,
    ):
        store = _Server()
        store.connect(started.endpoint)
        yield store
