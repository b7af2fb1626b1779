"""Searching a corpus or a folder of results, with no fit."""

import math
import os
import pickle
import shutil
import unicodedata
from collections import Counter
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import Stemmer
from hypothesis import given
from hypothesis import strategies as st
from test_similarity_commands import run

import dcosim
from dcosim._retrieval import search, word_index
from dcosim._retrieval.words import Words, folded_words
from dcosim._storage.folders import LocalFolder
from dcosim._storage.remote import DeniedError
from dcosim.errors import InputError

SUBJECTS = {
    "card": "card cards stolen lost wallet thief the my",
    "printer": "printer printers toner paper jammed tray the my",
    "login": "password login locked reset resetting token the my",
}
FILLER = "Nothing much to say here. " * 30
CODED = f"{FILLER}The printer update fails with 0x80070005 again. {FILLER}"


def made_up(count, seed=0):
    draw, subjects = np.random.default_rng(seed), [each.split() for each in SUBJECTS.values()]
    return [" ".join(draw.choice(subjects[n % 3], draw.integers(3, 12))) for n in range(count)]


class Meanings:
    """An encoder that knows some words which no text uses."""

    def encode(self, texts):
        subjects = [set(each.split()[:-2]) for each in SUBJECTS.values()]
        subjects[0] |= {"nicked", "plastic"}
        return [[0.1 + len(own & set(text.split())) for own in subjects] for text in texts]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def in_files(texts, size):
    """Write the texts so that the corpus has a part for each `size` of them."""
    os.mkdir("parts")
    for start in range(0, len(texts), size):
        part = pd.DataFrame({"text": texts[start : start + size]})
        part.to_parquet(f"parts/{start:05}.parquet")
    return "parts"


def bm25(texts, query):
    stem = Stemmer.Stemmer("english").stemWord
    rows, scores, total = [text.split() for text in texts], np.zeros(len(texts)), 0
    mean = np.mean([len(row) for row in rows])
    for key, weight in ((stem, 1), (str, 0.25)):
        for term in {key(word) for word in query.split()}:
            uses = sum(len({word for word in row if key(word) == term}) for row in rows)
            idf = weight * math.log((len(rows) + 1) / (np.clip(uses, 1, len(rows)) + 0.5))
            total += idf
            for number, row in enumerate(rows):
                count = Counter(map(key, row))[term]
                scores[number] += idf * count * 2.2 / (count + 0.3 + 0.9 * len(row) / mean)
    return scores / total


@given(st.lists(st.text("aB 1+#'_.\n\t`é́कि東京👍", max_size=12) | st.text(max_size=6), max_size=6))
def test_the_quick_way_to_words_agrees_with_the_plain_one(texts):
    words = Words.of(pa.array(["skipped", *texts], pa.large_string())[1:])
    found = [[words.distinct[code] for code in own] for own in np.split(words.codes, words.offsets)]
    assert found[1:-1] == [folded_words(text) for text in texts]


def test_scores_are_bm25_across_parts_batches_and_tasks(monkeypatch):
    monkeypatch.setattr(search, "_QUERIES_AT_ONCE", 2)
    monkeypatch.setattr(search, "_TASK_SIZE", 50)
    texts, queries = made_up(90), ["stolen cards", "the printer unheard", "reset reset tray"]
    found = dcosim.ingest(in_files(texts, 25)).search(queries, 7)
    assert list(found) == ["query", "name", "score"]
    for number, query in enumerate(queries):
        own, wanted = found[found["query"] == number], bm25(texts, query)
        np.testing.assert_allclose(own["score"], np.sort(wanted)[::-1][:7], rtol=1e-5)
        np.testing.assert_allclose(own["score"], wanted[own["name"]], rtol=1e-5)


@pytest.mark.parametrize("encoder", [None, Meanings()])
def test_what_one_text_holds_finds_it(encoder):
    rare = {
        "0X80070005": CODED,
        "firmware": "toner firmware",
        "48213": "my card of order 48213",
        unicodedata.normalize("NFD", "REÇU"): "le reçu",
        "猫": "我的猫很好",
        "C++": "login in C++",
    }
    corpus = dcosim.ingest([*rare.values(), "login in C#", *made_up(300)], encoder=encoder)
    assert corpus.search(list(rare), 1)["name"].tolist() == list(range(len(rare)))
    assert corpus.search("my toner shows 0x80070005", 1)["name"].tolist() == [0]


def test_meaning_finds_what_shares_no_word(monkeypatch):
    monkeypatch.setattr(search, "_VECTORS_AT_ONCE", 20)
    source, query = in_files([*made_up(91), "toner somebody"], 35), "somebody nicked plastic"
    assert dcosim.ingest(source).search(query)["name"].tolist() == [91]
    found = dcosim.ingest(source, encoder=Meanings()).search(query)
    assert (found["name"] % 3).tolist() == [0] * 10


def test_own_vectors_are_searched_by_a_corpus_of_queries(caplog):
    vectors = np.random.default_rng(0).normal(size=(60, 40))
    corpus = dcosim.ingest(made_up(60), vectors=5 * vectors)
    asked = dcosim.ingest(["unheard", "unseen"], vectors=vectors[[41, 7]], min_df=1)
    assert corpus.search(asked, 1)["name"].tolist() == [41, 7]
    assert corpus.select_rows(slice(None, None, -1)).search(asked, 1)["name"].tolist() == [41, 7]
    matrix = dcosim.ingest(np.eye(60), vectors=vectors)
    assert matrix.search(asked, 1)["name"].tolist() == [41, 7]
    assert len(corpus.search("toner")) == 10
    assert "words alone" in caplog.text
    with pytest.raises(InputError, match="same kind"):
        corpus.search(dcosim.ingest(["unheard"], vectors=np.ones((1, 3)), min_df=1))


def test_a_view_finds_only_its_own_rows():
    corpus, chosen = dcosim.ingest(in_files(made_up(90), 25)), [80, 3, 6, 4, 78, 9]
    whole = corpus.search("my stolen card", 90)
    found = corpus.select_rows(chosen).weighted().search("my stolen card", 90)
    assert len(found) > 2
    assert found.equals(whole[whole["name"].isin(chosen)].reset_index(drop=True))


def test_the_index_is_made_once_and_goes_with_its_corpus(monkeypatch):
    corpus = dcosim.ingest([CODED, *made_up(30)], "a.zarr")
    found = corpus.search("0x80070005")
    assert anndata.read_zarr("a.zarr").shape == corpus.shape
    shutil.move("a.zarr", "b.zarr")
    with monkeypatch.context() as unable:
        unable.setattr(word_index, "_pages", None)
        assert dcosim.open_corpus("b.zarr").search("0x80070005").equals(found)
    other = dcosim.ingest(made_up(30), "b.zarr", overwrite=True)
    assert not list(Path("b.zarr").rglob("pages"))
    assert other.search("0x80070005").empty


def test_a_read_only_store_and_a_pickle_are_searched(monkeypatch):
    put = LocalFolder.put

    def guarded(folder, *arguments):
        if "a.zarr" in folder.path:
            raise DeniedError("read-only")
        put(folder, *arguments)

    corpus = dcosim.ingest([CODED, *made_up(30)], "a.zarr")
    monkeypatch.setattr(LocalFolder, "put", guarded)
    assert corpus.search("0x80070005")["name"].tolist() == [0]
    assert pickle.loads(pickle.dumps(corpus)).search("0x80070005")["name"].tolist() == [0]


def test_odd_queries():
    corpus = dcosim.ingest(made_up(9))
    assert corpus.search([]).empty
    assert corpus.search(["", " "]).empty
    assert set(corpus.search(pd.Series(["", "toner"], [5, 6]))["query"]) == {1}
    assert not corpus.search(iter(["toner"])).empty
    for wrong in (7, None, [None], b"toner", pd.DataFrame({"text": ["toner"]})):
        with pytest.raises(InputError, match="takes a text"):
            corpus.search(wrong)
    with pytest.raises(InputError, match="at least 1"):
        corpus.search("toner", 0)
    with pytest.raises(InputError, match="neither texts nor vectors"):
        dcosim.ingest(np.eye(3)).search("toner")


def test_the_commands_look_things_up_in_a_folder():
    texts = [*made_up(90), CODED]
    pd.DataFrame({"id": [f"t{n}" for n in range(91)], "text": texts}).to_csv("a.csv", index=False)
    pd.DataFrame({"id": ["late"], "text": ["toner tray firmware"]}).to_csv("b.csv", index=False)
    run("cocluster a.csv -k 3 --seed 0 -o out")
    run("update out b.csv")
    topic = pd.read_csv("out/rows.csv")["cluster"].iloc[-1]
    run("edit out --rename", f"{topic}=Printers")
    printed = run("search out -n 1 0x80070005 FIRMWARE").stdout.splitlines()
    assert printed[1].split()[:2] == ["0x80070005", "t90"]
    assert "fails with 0x80070005 again" in printed[1]
    assert printed[2].split()[:2] + printed[2].split()[3:5] == [
        "FIRMWARE",
        "late",
        f"{topic}",
        "Printers",
    ]
    run("search out/corpus.zarr =toner -o found.csv")
    assert set(pd.read_csv("found.csv")["query_text"]) == {"'=toner"}

    run("neighbors out --column TONER -n 3 -o terms.csv")
    assert set(pd.read_csv("terms.csv")["neighbor"]) < set(SUBJECTS["printer"].split())
    run("neighbors out --row late -n 3 -o rows.csv")
    assert [int(name[1:]) % 3 for name in pd.read_csv("rows.csv")["neighbor"]] == [1, 1, 1]
    run("neighbors out --all rows -n 3 -o all.csv")
    every = pd.read_csv("all.csv").query("name == 'late'")
    np.testing.assert_allclose(every["score"], pd.read_csv("rows.csv")["score"], rtol=1e-5)
    assert "no rows" in run("search out/model.zarr toner", status=2).stderr
    assert "ingest" in run("search a.csv toner", status=2).stderr


def test_neighbours_go_by_vectors_whose_dimensions_may_be_all_but_unused():
    vectors = [[1, 0, 1e-33], [0, 1, 1e-33], [1, 0.1, 1e-33]]
    dcosim.ingest(["lost card", "lost card", "toner"], "a.zarr", vectors=vectors)
    assert "toner" in run("neighbors a.zarr --row 0 -n 1").stdout
    assert "no column named" in run("neighbors a.zarr --column tonic", status=2).stderr


@pytest.mark.parametrize("top_k", ["--top-k 5", ""])
def test_similarity_keeps_rare_words_and_takes_any_case(top_k):
    pd.DataFrame({"text": [*made_up(180), "toner firmware upgrade fails"]}).to_csv(
        "a.csv", index=False
    )
    run(f"similarity a.csv -o alike {top_k}")
    assert dcosim.load("alike").search("firmware", 1)["name"].tolist() == [180]
    assert "toner" in run("neighbors alike --column Firmware").stdout
