"""How a sentence model is run, and how it is known again. None of these needs a download."""

import json
import shutil
import zlib
from pathlib import Path

import numpy as np
import pytest
from conftest import unavailable
from tiny_encoders import NEW_TEXTS, STORED, TEXTS, Lookup, table_of, write_json, write_model

import dcosim
from dcosim._text import encoders
from dcosim.errors import InputError, StoreError

ARCHIVE = Path(__file__).parents[1] / "stores" / "format-2-encoder.zip"
OAK_ELM, COMMIT = table_of(0)[1:3], "c" * 40


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    try:
        encoders._require_packages()
    except InputError as error:
        unavailable(str(error))
    monkeypatch.chdir(tmp_path)
    as_in_a_new_process()


def as_in_a_new_process():
    encoders._load.cache_clear()


def assert_oak_elm_is(expected, encoder, **options):
    found = dcosim.ingest(["oak elm"], encoder=encoder, **options).vectors.compute()[0]
    np.testing.assert_allclose(found, expected / np.linalg.norm(expected), atol=1e-6)


def saved_model(encoder):
    model = dcosim.Coclustering(2, random_state=0).fit(dcosim.ingest(TEXTS, "c", encoder=encoder))
    model.save("model")
    return model


def test_pooling_is_found_or_asked_for():
    folder = write_model("m", pooling=None)
    with pytest.raises(InputError, match="give pooling"):
        dcosim.ingest(TEXTS, encoder=folder)
    for name, expected in (("mean", OAK_ELM.mean(0)), ("cls", OAK_ELM[0]), ("max", OAK_ELM.max(0))):
        assert_oak_elm_is(expected, folder, pooling=name)
    write_json("m/1_Pooling/config.json", {"pooling_mode_cls_token": True})
    assert_oak_elm_is(OAK_ELM[0], folder)
    assert_oak_elm_is(OAK_ELM[0], folder, pooling="cls")


def test_a_given_pooling_is_remembered():
    corpus = dcosim.ingest(TEXTS, "c", encoder=write_model("m", pooling=None), pooling="max")
    model = dcosim.Coclustering(2, random_state=0).fit(corpus)
    model.save("model")
    np.testing.assert_allclose(dcosim.load("model").transform(TEXTS), model.transform(corpus), 1e-5)
    with pytest.raises(StoreError, match="other vectors"):
        dcosim.ingest(TEXTS, "c", encoder="m", pooling="mean")


def test_a_pooling_that_cannot_apply_is_refused():
    for encoder, pooling, message in (
        (write_model("a"), "cls", "pools by mean, not cls"),
        ("a", "sum", "pooling must be"),
        (write_model("b", pooling=None, outputs=["sentence_embedding"]), "cls", "its own pooling"),
        (Lookup(0), "cls", "its own pooling"),
        (None, "cls", "Name one with encoder"),
    ):
        with pytest.raises(InputError, match=message):
            dcosim.ingest(TEXTS, encoder=encoder, pooling=pooling)


def test_an_output_is_chosen_by_its_name():
    folder = write_model("a", pooling=None, outputs=["token_embeddings", "sentence_embedding"])
    write_json("a/modules.json", [{"type": "models.Dense", "path": "2_Dense"}])
    assert_oak_elm_is(OAK_ELM.max(0), folder)
    folder = write_model("b", outputs=["logits", "pooler_output", "last_hidden_state"])
    assert_oak_elm_is(OAK_ELM.mean(0), folder)
    with pytest.raises(InputError, match="logits, pooler_output, and no embedding"):
        dcosim.ingest(TEXTS, encoder=write_model("c", outputs=["logits", "pooler_output"]))


def test_the_default_prompt_goes_first():
    assert_oak_elm_is(table_of(0)[[7, 1, 2]].mean(0), write_model("m", prompt="about "))
    write_json("m/1_Pooling/config.json", {"pooling_mode": "mean", "include_prompt": False})
    with pytest.raises(InputError, match="leaves its prompt out"):
        dcosim.ingest(TEXTS, encoder="m")


@pytest.mark.parametrize("data_file", [None, "weights.bin"])
@pytest.mark.parametrize("change", [{"seed": 1}, {"pooling": "max"}, {"prompt": "about "}], ids=str)
def test_another_model_in_the_same_folder_is_noticed(change, data_file):
    before = saved_model(write_model("m", data_file=data_file)).transform(TEXTS)
    write_model("m", data_file=data_file, **change)
    with pytest.raises(StoreError, match="other vectors"):
        dcosim.ingest(TEXTS, "c", encoder="m")
    other = dcosim.ingest(TEXTS, encoder="m")
    assert not np.allclose(other.vectors, dcosim.open_corpus("c").vectors)
    if data_file is None:  # then the earlier model is still in memory
        np.testing.assert_allclose(dcosim.load("model").transform(other), before, atol=1e-5)
        as_in_a_new_process()
    for rows in (TEXTS, other):
        with pytest.raises(InputError, match="has changed"):
            dcosim.load("model").predict(rows)


def test_the_same_model_in_another_folder_is_accepted():
    expected = saved_model(write_model("here")).transform(TEXTS)
    shutil.move("here", "there")
    as_in_a_new_process()
    for store in (None, "c"):
        corpus = dcosim.ingest(TEXTS, store, encoder="there")
        np.testing.assert_allclose(dcosim.load("model").transform(corpus), expected, atol=1e-5)
    assert len(dcosim.Coclustering(2).fit(corpus).predict(NEW_TEXTS)) == 3
    with pytest.raises(InputError, match="new place"):
        dcosim.load("model").predict(TEXTS)


class Hashing:
    """An encoder of any text, which rounds a little differently at each call."""

    def __init__(self, seed):
        self.seed, self.noise = seed, np.random.default_rng(id(self))

    def encode(self, texts):
        draws = (np.random.default_rng([self.seed, zlib.crc32(t.encode())]) for t in texts)
        return [draw.normal(size=5) + self.noise.normal(0, 1e-4, 5) for draw in draws]


@pytest.mark.parametrize("kind", [Lookup, Hashing])
def test_an_object_is_known_by_what_it_gives(kind):
    model = saved_model(kind(0))
    expected, other = model.transform(TEXTS), dcosim.ingest(TEXTS, encoder=kind(1))
    np.testing.assert_allclose(model.transform(other), expected, atol=1e-2)
    same = dcosim.ingest(TEXTS, "c", encoder=kind(0))
    np.testing.assert_allclose(dcosim.load("model").transform(same), expected, atol=1e-2)
    with pytest.raises(InputError, match="other vectors"):
        dcosim.load("model").predict(other)
    with pytest.raises(StoreError, match="other vectors"):
        dcosim.ingest(TEXTS, "c", encoder=kind(1))


def test_a_store_checks_an_object_on_its_own_texts_too():
    dcosim.ingest(TEXTS, "c", encoder=Hashing(0))
    tuned, plain = Hashing(0), Hashing(0)
    tuned.encode = lambda texts: plain.encode([text.replace("oak", "elm") for text in texts])
    with pytest.raises(StoreError, match="other vectors"):
        dcosim.ingest(TEXTS, "c", encoder=tuned)


def test_a_cached_model_is_used_only_when_its_settings_are_known(tmp_path, monkeypatch):
    whole, cache = write_model("whole", pooling="cls", prompt="about "), tmp_path / "cache"
    begun = write_model(cache / "models--a--b/snapshots" / COMMIT, pooling=None)

    def listing(*_, **__):
        return [file.relative_to(whole).as_posix() for file in whole.rglob("*.*")]

    def fetch(_, file, revision):
        write_json(begun / file, json.loads((whole / file).read_text()))

    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(cache))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", fetch)
    monkeypatch.setattr("huggingface_hub.list_repo_files", offline)
    with pytest.raises(InputError, match=r"only part.*modules\.json"):
        dcosim.ingest(TEXTS, encoder=f"a/b@{COMMIT}", pooling="mean")
    for hub in (listing, offline):
        monkeypatch.setattr("huggingface_hub.list_repo_files", hub)
        assert_oak_elm_is(table_of(0)[7], f"a/b@{COMMIT}")


@pytest.fixture
def answers():
    shutil.unpack_archive(ARCHIVE)
    return json.loads(Path("results.json").read_text())


@pytest.mark.parametrize("name", [*STORED, "object"])
def test_a_model_of_format_2_encodes_as_it_did(answers, name):
    dcosim.load(f"{name}/model").save("again")
    forms = [dcosim.ingest(NEW_TEXTS, encoder=Lookup(0))]
    forms += [NEW_TEXTS, iter(NEW_TEXTS)] * (name != "object")
    for rows in forms:
        found = dcosim.load("again").transform(rows)
        np.testing.assert_allclose(found, answers[name]["transform"], atol=1e-4)
    assert dcosim.load(f"{name}/model").predict(forms[0]).tolist() == answers[name]["predict"]
    corpus = dcosim.open_corpus(f"{name}/corpus")
    np.testing.assert_array_equal(corpus.vectors, answers[name]["vectors"])


def test_a_corpus_of_format_2_knows_its_encoder_by_its_vectors(answers):
    for name, same, other in (
        ("unstated", {"pooling": "mean"}, {"pooling": "cls"}),
        ("object", {"encoder": Lookup(0)}, {"encoder": Lookup(1)}),
    ):
        usual = {"store": f"{name}/corpus", "encoder": f"{name}/encoder"}
        found = dcosim.ingest(TEXTS, **usual | same).vectors
        np.testing.assert_array_equal(found, answers[name]["vectors"])
        with pytest.raises(StoreError, match="other vectors"):
            dcosim.ingest(TEXTS, **usual | other)
