"""Vectors that are given, and those that an encoder makes."""

import pickle
import zlib
from pathlib import Path
from unittest import mock

import dask.array
import numpy as np
import pandas as pd
import pytest
from conftest import unavailable
from test_cli import printed_table, run
from test_coclustering import little_texts

import dcosim
from dcosim._estimators.base import NewRows
from dcosim._runtime import stage
from dcosim._text.encoders import _PROBES, Encoder
from dcosim.errors import InputError, StoreError

TEXTS = little_texts(0)[0]
VECTORS = np.random.default_rng(0).normal(size=(30, 5)).astype(np.float32)
FRAME = pd.DataFrame({"id": [f"d{n}" for n in range(30)], "text": TEXTS})
MODEL = "Xenova/all-MiniLM-L6-v2"


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class NeedsVectors(dcosim.SPLBM):
    _USES_VECTORS = True


def vectors_of(texts):
    rows = [np.random.default_rng(zlib.crc32(text.encode())).normal(size=6) for text in texts]
    return np.array([row / np.linalg.norm(row) for row in rows])


class Recorder:
    """An encoder that notes the rows' texts, and is interrupted after `patience` calls."""

    def __init__(self, patience=np.inf):
        self.seen, self.patience = [], patience

    def encode(self, texts):
        if tuple(texts) == _PROBES:
            return vectors_of(texts)
        self.patience -= 1
        if self.patience < 0:
            raise KeyboardInterrupt
        self.seen += texts
        return vectors_of(texts)


def assert_vectors(found, expected):
    found = found.compute() if isinstance(found, dask.array.Array) else found.to_scipy().toarray()
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_vectors_come_from_arrays_files_and_fields():
    np.save("vectors.npy", VECTORS)
    by_name = pd.DataFrame(VECTORS, FRAME.id).iloc[::-1]
    FRAME.assign(emb=VECTORS.tolist()).to_csv("a.csv", index=False)
    FRAME.assign(emb=list(VECTORS)).to_parquet("a.parquet")
    lazy, lists = dask.array.from_array(VECTORS, (7, 5)), pd.Series(list(VECTORS))
    for given in (VECTORS, VECTORS.tolist(), lists, lazy, by_name, "vectors.npy"):
        assert_vectors(dcosim.ingest(FRAME, vectors=given).vectors, VECTORS)
    for source in ("a.csv", "a.parquet", FRAME.assign(emb=list(VECTORS))):
        corpus = dcosim.ingest(source, vectors="emb")
        assert_vectors(corpus.vectors, VECTORS)
        assert corpus.fields.shape == (30, 0)


def test_views_and_copies_keep_the_vectors():
    run_length = 40_000  # more than one task's share, at this width
    vectors = np.random.default_rng(1).normal(size=(run_length, 64)).astype(np.float32)
    corpus = dcosim.ingest(np.ones((run_length, 1)), "corpus", vectors=vectors)
    assert_vectors(dcosim.open_corpus("corpus").vectors, vectors)
    view = corpus.weighted().select_rows([39_999, 2, 5])
    for found in (view, dcosim.ingest(view, "copy"), dcosim.ingest("copy")):
        assert_vectors(found.vectors, vectors[[39_999, 2, 5]])


def test_other_vectors_are_other_input():
    dcosim.SPLBM(3, store="model").fit(dcosim.ingest(FRAME, "corpus", vectors=VECTORS))
    with pytest.raises(StoreError, match="vectors was"):
        dcosim.ingest(FRAME, "corpus", vectors=-VECTORS)
    with pytest.raises(StoreError, match="input data differs"):
        dcosim.SPLBM(3, store="model").fit(dcosim.ingest(FRAME, vectors=-VECTORS))


@pytest.mark.parametrize(
    ("vectors", "message"),
    [
        (VECTORS[1:], "29 vectors for 30 rows"),
        (VECTORS[:, 0], r"shape \(30,\)"),
        ([[1, 2], [3]], "one length"),
        (np.where(np.arange(30)[:, None] == 7, np.nan, VECTORS), "row 7 holds NaN"),
        (pd.DataFrame(VECTORS, FRAME.id)[1:], "no row named 'd0'"),
        ("ragged", "from 1 to 2 numbers"),
        ("gaps", "from 0 to 2 numbers"),
        ("text", "does not hold vectors"),
        ("absent", "no field 'absent'"),
        ("absent.npy", "absent.npy"),
    ],
)
def test_bad_vectors(vectors, message):
    frame = FRAME.assign(ragged=[[1.0], [1.0, 2.0]] * 15, gaps=[None, [1.0, 2.0]] * 15)
    with pytest.raises(dcosim.errors.DcosimError, match=message):
        dcosim.ingest(frame, vectors=vectors)


def many_texts():
    texts = [f"word{n % 700} again" for n in np.random.default_rng(0).permutation(1500)]
    for part in range(3):
        Path(f"{part}.txt").write_text("\n".join(texts[500 * part : 500 * part + 500]))
    return texts


def test_copies_are_encoded_once_across_parts():
    texts, encoder = many_texts(), Recorder()
    assert_vectors(dcosim.ingest("*.txt", encoder=encoder).vectors, vectors_of(texts))
    assert sorted(encoder.seen) == sorted(set(texts))


@pytest.mark.parametrize("overwrite", [False, True])
def test_encoding_resumes(overwrite):
    texts, first, second = many_texts(), Recorder(patience=3), Recorder()
    if overwrite:
        dcosim.ingest(TEXTS, "corpus")
    with pytest.raises(KeyboardInterrupt):
        dcosim.ingest("*.txt", "corpus", encoder=first, overwrite=overwrite)
    corpus = dcosim.ingest("*.txt", "corpus", encoder=second, overwrite=overwrite)
    assert_vectors(corpus.vectors, vectors_of(texts))
    assert first.seen
    assert sorted(first.seen + second.seen) == sorted(set(texts))


def test_a_view_of_a_corpus_can_be_encoded_later():
    view = dcosim.ingest(TEXTS).select_rows([9, 2, 9])
    expected = vectors_of([TEXTS[9], TEXTS[2], TEXTS[9]])
    assert_vectors(dcosim.ingest(view, encoder=Recorder()).vectors, expected)
    with pytest.raises(InputError, match="no text"):
        dcosim.ingest(VECTORS, encoder=Recorder())


def test_new_rows_are_encoded_as_the_fitted_ones_were():
    encoder, new = Recorder(), ["<p>moon</p> orbit", "rocket fuel"]
    corpus = dcosim.ingest(TEXTS, "corpus", encoder=encoder, strip="markup")
    model, plain = NeedsVectors(3).fit(corpus), dcosim.SPLBM(3).fit(corpus)
    expected = dcosim.ingest(new, encoder=encoder, strip="markup").vectors.compute()
    assert not any("<p>" in text for text in encoder.seen)
    for form in (new, pd.Series(new), dcosim.ingest(new)):
        assert_vectors(model._align(form).vectors, expected)
        assert plain._align(form).vectors is None
    model.save("model")
    restored = dcosim.load("model")
    with pytest.raises(InputError, match=r"ingest\(texts, encoder="):
        restored.predict(new)
    again = dcosim.ingest(new, encoder=encoder, strip="markup")
    assert_vectors(restored._align(again).vectors, expected)


def test_new_rows_need_vectors_like_the_given_ones():
    frame = FRAME.assign(emb=list(VECTORS))
    model = NeedsVectors(3).fit(dcosim.ingest(frame, vectors="emb"))
    assert_vectors(model._align(frame[:4]).vectors, VECTORS[:4])
    np.save("vectors.npy", VECTORS)
    assert_vectors(model._align(NewRows(TEXTS, {"vectors": "vectors.npy"})).vectors, VECTORS)
    with pytest.raises(InputError, match="new rows have none"):
        model.predict(FRAME)
    with pytest.raises(InputError, match="have 2 numbers"):
        model.predict(dcosim.ingest(FRAME, vectors=VECTORS[:, :2]))


@pytest.mark.real
def test_the_command_with_a_real_model():
    try:
        encoder = Encoder.checked(MODEL, "mean")
    except dcosim.errors.DcosimError as error:
        unavailable(str(error))
    FRAME.to_csv("a.csv", index=False)
    assert "--encoder" in run("cocluster", "a.csv", "-k", 3, "-o", "out").stderr
    assert "--pooling" in run("ingest", "a.csv", "c", "--encoder", MODEL, status=2).stderr
    choice = ("--encoder", MODEL, "--pooling", "mean")
    tight = ("ingest", "a.csv", "c", "--dry-run", "--memory-limit", "560MB", *choice)
    assert "'encode' needs" in run(*tight, status=2).stderr  # it would fit, but for the weights
    options = ("-o", "out", "--overwrite", *choice)
    with mock.patch.object(stage, "progress", wraps=stage.progress) as shown:
        assert "--encoder" not in run("cocluster", "a.csv", "-k", 2, *options).stderr
        run("cocluster", "a.csv", "-k", 3, *options)
    assert [call.args[0] for call in shown.call_args_list].count("Encoding") == 1
    assert MODEL in run("info", "out/corpus.zarr").stdout
    expected = encoder.encode(TEXTS)
    assert_vectors(dcosim.open_corpus("out/corpus.zarr").vectors, expected)
    assert_vectors(dcosim.load("out/model.zarr")._align("a.csv").vectors, expected)
    clusters = printed_table(run("predict", "out", "a.csv"))["cluster"]
    assert clusters.equals(pd.read_csv("out/rows.csv")["cluster"])


def test_the_command_prints_only_the_largest_of_many_clusters(capsys):
    from dcosim._cli.topics import print_topics

    clusters = [
        {"cluster": n, "size": n + 1, "top_columns": ["a"], "is_named": False} for n in range(300)
    ]
    plain = {"unassigned_rows": 0, "scores": None, "has_phrases": False, "levels": []}
    print_topics({"clusters": clusters} | plain)
    lines = capsys.readouterr().out.splitlines()
    assert lines[1].split() == ["299", "300", "a"]
    assert len(lines) < 50
    assert "Smaller clusters: 260, with 33,930 rows" in lines[-1]


def test_a_series_of_vectors_is_matched_by_its_index():
    backwards = pd.Series(list(VECTORS), FRAME["id"])[::-1]
    np.testing.assert_array_equal(dcosim.ingest(FRAME, vectors=backwards).vectors, VECTORS)


SHUFFLED = FRAME.assign(emb=list(VECTORS)).sample(frac=1, random_state=0)


@pytest.mark.parametrize("form", [pd.Series, lambda s: pd.DataFrame(np.stack(s), s.index)])
@pytest.mark.parametrize(
    ("table", "vectors"),
    [
        (table := SHUFFLED.assign(id=range(30)), table["emb"]),
        (table := SHUFFLED.assign(id=range(1, 31)), table["emb"]),
        (table := SHUFFLED.reset_index(drop=True).assign(id=SHUFFLED.index), table["emb"]),
        (table, table.set_index("id")["emb"].sort_index()),
        (table := table.rename(columns={"id": "no"}), table.set_index("no")["emb"].sort_index()),
        (SHUFFLED, SHUFFLED["emb"][::-1]),
        (SHUFFLED[:20], SHUFFLED["emb"].sort_index()),
        (SHUFFLED[:20], SHUFFLED["emb"][:20].reset_index(drop=True)),
        (SHUFFLED.sort_index().assign(id=range(30)), SHUFFLED["emb"]),
    ],
)
def test_each_row_of_a_table_gets_its_own_vector(table, vectors, form):
    corpus = dcosim.ingest(table.drop(columns="emb"), text="text", vectors=form(vectors))
    assert_vectors(corpus.vectors, np.stack(table["emb"]))


def test_an_index_that_could_mean_two_things_is_refused():
    numbered = SHUFFLED.drop(columns="emb").assign(id=range(30))
    numbered.to_csv("a.csv", index=False)
    for source, vectors in (
        ("a.csv", SHUFFLED["emb"]),
        (numbered, SHUFFLED["emb"][::-1]),
        (SHUFFLED["text"], SHUFFLED["emb"].sort_index()),
        (SHUFFLED["text"].reset_index(drop=True), SHUFFLED["emb"]),
    ):
        with pytest.raises(InputError, match="more than one way"):
            dcosim.ingest(source, vectors=vectors)


def test_a_corpus_is_encoded_again_if_it_was_stripped_otherwise():
    pages = [f"<p>{text}</p>" for text in TEXTS]
    NeedsVectors(3).fit(dcosim.ingest(pages, strip=True, encoder=Recorder())).save("model")
    found = dcosim.load("model")._align(dcosim.ingest(pages, encoder=Recorder()))
    assert_vectors(found.vectors, vectors_of(TEXTS))


def test_a_pickle_keeps_the_users_own_encoder_and_tokenizer():
    model = NeedsVectors(3).fit(dcosim.ingest(TEXTS, encoder=Recorder(), tokenizer=str.split))
    twin = pickle.loads(pickle.dumps(model))
    assert twin.predict(TEXTS).tolist() == model.predict(TEXTS).tolist()
    assert_vectors(twin._align(TEXTS).vectors, vectors_of(TEXTS))
