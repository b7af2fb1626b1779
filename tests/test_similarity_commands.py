"""`similarity --top-k`, `neighbors`, `search` and `duplicates`."""

import io
import shutil

import pandas as pd
import pytest
import scipy.sparse
from click.testing import CliRunner

import dcosim
from dcosim._cli import main

TEXTS = {
    "t1": "my card never came in the post",
    "t2": "My card never came in the post!",
    "=t3": "=card lost \x1b[2J in the post last week",
    "t4": "refund for a double charge",
    "t5": "double charge please refund today",
    "t6": "password reset link expired",
}


def run(words, *more, status=0):
    result = CliRunner().invoke(main, [*words.split(), *more], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.fixture(autouse=True)
def tickets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"ticket": list(TEXTS), "body": TEXTS.values()}).to_csv("a.csv", index=False)


@pytest.fixture(params=["--top-k 3", ""])
def store(request):
    run(f"similarity a.csv --text body --id ticket -o alike {request.param}")
    return "alike"


def test_search_shows_ids_and_harmless_snippets(store):
    result = run(f"search {store} -n 1", "lost last week", "zzz")
    assert "=t3" in result.stdout
    assert "card lost \\x1b[2J in the post" in result.stdout
    assert "'zzz'" in result.stderr


def test_a_neighbour_comes_with_its_text(store):
    assert TEXTS["t5"] in run(f"neighbors {store} --row t4 -n 1").stdout


def test_all_neighbours_are_printed_or_written_and_text_stays_text(store):
    printed = run(f"neighbors {store} --all rows -n 1").stdout
    run(f"neighbors {store} --all rows -n 1 --out near.csv")
    table = pd.read_csv("near.csv")
    assert table.equals(pd.read_csv(io.StringIO(printed)))
    assert table["name"].tolist()[:3] == ["t1", "t2", "'=t3"]
    assert "exists" in run(f"neighbors {store} --all rows --out near.csv", status=2).stderr
    assert ".parquet" in run(f"neighbors {store} --all rows --out near.txt", status=2).stderr


def test_duplicates():
    table = pd.read_csv(io.StringIO(run("duplicates a.csv --text body --id ticket").stdout))
    assert table[["group", "name"]].to_numpy().tolist() == [[0, "t1"], [0, "t2"]]
    assert table["snippet"].tolist() == [TEXTS["t1"], TEXTS["t2"]]


def test_numbers_and_emoji_tell_texts_apart():
    texts = ["Order 12345 is late", "Order 99871 is late", "plan a", "plan b", "👍", "👍", "👎"]
    pd.DataFrame({"text": texts}).to_csv("b.csv", index=False)
    assert pd.read_csv(io.StringIO(run("duplicates b.csv").stdout))["name"].tolist() == [4, 5]


def test_duplicates_among_the_rows_of_a_matrix():
    scipy.sparse.save_npz("a.npz", scipy.sparse.csr_array([[1, 0, 2], [0, 1, 0], [2, 0, 4]]))
    assert pd.read_csv(io.StringIO(run("duplicates a.npz").stdout))["name"].tolist() == [0, 2]


def test_similarity_keeps_the_nearest_when_all_pairs_would_not_fit(monkeypatch):
    graph = scipy.sparse.random_array((20_000, 9_000), density=2e-4, rng=0, format="csr")
    scipy.sparse.save_npz("graph.npz", graph)
    with monkeypatch.context() as small_disk:
        usage = shutil.disk_usage(".")._replace(free=500 * 10**6)
        small_disk.setattr("shutil.disk_usage", lambda _: usage)
        assert "the 50 nearest" in run("similarity graph.npz -o alike").stderr
    assert dcosim.load("alike").top_k == 50
    assert "finished already" in run("similarity graph.npz -o alike").stderr
