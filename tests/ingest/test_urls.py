"""A URL's query hides nothing about its file, and is never shown."""

import gzip
import logging
import threading
import traceback
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from dcosim import ingest
from dcosim._ingest.reading import file_kind
from dcosim.errors import InputError

POSTS = "id,text\n7,red wine\n9,red tea\n"


@pytest.fixture
def site(tmp_path):
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("ending", ["?raw=true", "#top", "?sig=a/b&c=*#top"])
@pytest.mark.parametrize("name", ["x.csv", "x.csv.gz", "export"])
def test_the_format_is_that_of_the_path(tmp_path, site, name, ending):
    content = POSTS.encode()
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    corpus = ingest(f"{site}/{name}{ending}")
    assert (list(corpus.row_names), corpus.labels) == ([7, 9], None)


def test_labels_beside_a_url_with_a_query(tmp_path, site):
    (tmp_path / "x.csv").write_text(POSTS)
    (tmp_path / "x.labels.txt").write_text("a\nb\n")
    assert list(ingest(f"{site}/x.csv?raw=true").labels) == ["a", "b"]


@pytest.mark.parametrize(
    "location",
    [
        "https://example.org/a.CSV.gz?sig=b.c#d",
        "https://example.org/a.csv#top",
        "https://example.org/get.php?file=a.csv&raw=1",
        "s3://bucket/a.csv?versionId=3.1",
        "s3://bucket/a#1.csv",
        "what?.csv",
    ],
)
def test_the_kind_of_a_file(location):
    assert file_kind(location) == ".csv"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("x.csv", POSTS + "1,2,3\n"),
        ("x.csv", "a,b\nc,d\n"),
        ("x.jsonl", '{"a": "b"}\n'),
        ("x.parquet", "no table"),
        ("x.xlsx", "no workbook"),
        ("x.h5ad", "no cells"),
        ("x.npy", None),
    ],
)
def test_no_message_shows_the_query(tmp_path, site, caplog, name, content):
    if content is not None:
        (tmp_path / name).write_text(content)
    url = f"{site}/{name}?signature=hush"
    with caplog.at_level(logging.INFO, "dcosim"), pytest.raises(InputError, match=name) as caught:
        ingest(url)
    assert "hush" not in "".join(traceback.format_exception(caught.value)) + caplog.text
