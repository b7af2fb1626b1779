"""Sentence models: the real ones, from the hub or its cache."""

import json
import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import numpy as np
import pytest
from conftest import unavailable
from tiny_encoders import write_model

import dcosim
from dcosim._storage.folders import open_folder
from dcosim._storage.state import load_state, save_state
from dcosim._text import encoders
from dcosim._text.encoders import Encoder
from dcosim._text.model_files import hub_folder
from dcosim.errors import InputError

TEXTS = [
    "My card was declined at the shop",
    "The shop would not take my card",
    "Heavy snow is expected tonight",
    "Crème brûlée, 東京 and 🙂",
    "ok",
    "The parcel left the depot on Monday and has not been seen since. " * 12,
]
SUBJECTS = [
    ["I forgot my password", "Ich habe mein Passwort vergessen", "No puedo iniciar sesión"],
    ["Le colis n'est pas arrivé", "Посылка до сих пор не пришла", "我的包裹还没有送到"],
    ["It will rain tomorrow", "Yarın hava fırtınalı olacak", "明日は雪が降るでしょう"],
]


def real(choice, pooling=None):
    try:
        return Encoder.checked(choice, pooling)
    except InputError as error:
        if "pip install" not in str(error) and "could not be downloaded" not in str(error):
            raise
        return unavailable(str(error))


@pytest.fixture(scope="module")
def default():
    return real(True)


@pytest.fixture
def folder(default, tmp_path):
    """The default model as safetensors alone, in a folder whose settings may be rewritten."""
    from huggingface_hub import hf_hub_download

    hf_hub_download(default.name, "model.safetensors", revision=default.revision)
    cached = hub_folder(default.name, default.revision)
    (tmp_path / "1_Pooling").mkdir()
    for file in [*cached.glob("*.json"), *cached.glob("1_*/*"), cached / "model.safetensors"]:
        (tmp_path / file.relative_to(cached)).symlink_to(file)
    return tmp_path


def rewrite(path, content):
    path.unlink()
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def saved_and_loaded(value, path):
    root = open_folder(path)
    save_state(value, root, root / "model")
    return load_state(root, root / "model")


def as_in_format_2(encoder):
    return Encoder(encoder.name, encoder.source, encoder.revision)


def test_safetensors_give_the_vectors_of_the_onnx_export(folder):
    expected, fast = real("Xenova/all-MiniLM-L6-v2", "mean").encode(TEXTS), Encoder.checked(folder)
    np.testing.assert_allclose(as_in_format_2(fast).encode(TEXTS), expected, atol=5e-6)
    assert fast.bits == 8
    assert 0.99 < (fast.encode(TEXTS) * expected).sum(axis=1).mean() < 0.9999


def test_eight_bits_are_preferred_to_an_onnx_file_except_by_format_2(folder, default, tmp_path):
    shutil.copy(write_model(tmp_path / "tiny") / "model.onnx", folder)
    both = Encoder.checked(folder)
    np.testing.assert_array_equal(both.encode(TEXTS), default.encode(TEXTS))
    assert as_in_format_2(both)._in_bits(32).content != both.content
    assert encoders._files_of(as_in_format_2(both), is_format_2=True).is_onnx


def test_a_cached_onnx_file_serves_until_safetensors_can_be_fetched(default, tmp_path, monkeypatch):
    whole = hub_folder(default.name, default.revision)
    begun = tmp_path / whole.relative_to(whole.parents[2])
    shutil.copytree(whole, begun, ignore=shutil.ignore_patterns("*.safetensors"))
    export = real("Xenova/all-MiniLM-L6-v2", "mean")
    (begun / "model.onnx").symlink_to(encoders._files_of(export).weights)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    encoders._load.cache_clear()
    with monkeypatch.context() as offline:
        offline.setattr("huggingface_hub.list_repo_files", None)
        assert Encoder.checked(f"{default.name}@{default.revision}").bits == 32
        with pytest.raises(InputError, match=r"made from the model\.safetensors"):
            default.encode(TEXTS)
    assert Encoder.checked(f"{default.name}@{default.revision}") == default


def test_a_model_that_rounding_would_harm_stays_in_float32(folder):
    from safetensors.numpy import load_file, save_file

    # One huge number that the next layer ignores leaves the others in its row no steps.
    weights = load_file(folder / "model.safetensors")
    weights["encoder.layer.0.intermediate.dense.bias"][0] = 1e4
    weights["encoder.layer.0.output.dense.weight"][:, 0] = 0
    (folder / "model.safetensors").unlink()
    save_file(weights, folder / "model.safetensors")
    assert Encoder.checked(folder).bits == 32


def test_a_corpus_in_float32_goes_on_in_float32(default, tmp_path):
    first = dcosim.ingest(TEXTS, tmp_path / "c", encoder=default._in_bits(32))
    again = dcosim.ingest(TEXTS, tmp_path / "c", encoder=True)
    np.testing.assert_array_equal(again.vectors, first.vectors)
    model = dcosim.Coclustering(2, random_state=0).fit(again)
    for rows in (TEXTS, dcosim.ingest(TEXTS, encoder=True)):
        np.testing.assert_allclose(model.transform(rows), model.transform(first), atol=1e-5)


def test_roberta_counts_positions_from_its_padding(folder, default):
    from safetensors.numpy import load_file, save_file

    weights, name = load_file(folder / "model.safetensors"), "embeddings.position_embeddings.weight"
    weights[name] = np.roll(weights[name], 2, axis=0)
    (folder / "model.safetensors").unlink()
    save_file({f"roberta.{k}": v for k, v in weights.items()}, folder / "model.safetensors")
    config = json.loads((folder / "config.json").read_text())
    rewrite(folder / "config.json", config | {"model_type": "xlm-roberta", "pad_token_id": 1})
    found = Encoder.checked(folder).encode(TEXTS)
    np.testing.assert_allclose(found, default.encode(TEXTS), atol=5e-6)


def test_rows_have_unit_length_and_blanks_are_zero(default):
    vectors = default.encode(["", *TEXTS, " \n", None])
    assert vectors.dtype == np.float32
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), [0, *[1] * 6, 0, 0], atol=1e-6)
    assert vectors[1] @ vectors[2] > 0.6 > 0.2 > vectors[1] @ vectors[3]
    assert default.encode([]).shape == (0, 384)
    assert default.encode([""]).tolist() == [[0] * 384]


def test_a_vector_depends_on_neither_its_batch_nor_its_thread(default, monkeypatch):
    monkeypatch.setattr(encoders, "_WINDOW", 7)
    texts = TEXTS[:5] * 3
    together = default.encode(texts)
    np.testing.assert_allclose(together, [default.encode([t])[0] for t in texts], atol=1e-6)
    with ThreadPoolExecutor(3) as pool:
        assert all((each == together).all() for each in pool.map(default.encode, [texts] * 3))


def test_mixed_languages_group_by_subject():
    encoder = real("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")
    vectors = encoder.encode([text for texts in SUBJECTS for text in texts])
    nearest = np.sort(np.argsort(-vectors @ vectors.T)[:, :3])
    assert (nearest // 3 == np.arange(9)[:, None] // 3).all()


def test_the_stated_length_is_kept(folder):
    rewrite(folder / "sentence_bert_config.json", {"max_seq_length": 5})
    texts = ["one two three", "one two three four" + " five" * 10**6, "one two six"]
    short, long, other = Encoder.checked(folder).encode(texts)
    assert short @ long == pytest.approx(1, abs=1e-6)
    assert short @ other < 0.99


@pytest.mark.parametrize(
    ("config", "pool"),
    [
        ({"pooling_mode_cls_token": True, "include_prompt": True}, lambda states: states[0]),
        ({"pooling_mode": "max"}, lambda states: states.max(0)),
    ],
)
def test_the_stated_pooling_is_used(folder, config, pool):
    rewrite(folder / "1_Pooling/config.json", config)
    encoder = Encoder.checked(str(folder))
    model = encoder._model()
    expected = pool(model._network(model._ids(TEXTS[0])[None])[0])
    assert encoder.encode(TEXTS[:1])[0] @ expected == pytest.approx(np.linalg.norm(expected))


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("model.safetensors", "cut short", "cannot be loaded"),
        ("tokenizer.json", "{", "cannot be loaded"),
        ("config.json", {"model_type": "t5"}, "of type t5"),
        ("modules.json", [{"type": "their_code.Dense"}], "Dense module"),
        ("1_Pooling/config.json", {"pooling_mode_lasttoken": True}, "pools by lasttoken"),
    ],
)
def test_a_model_that_cannot_run_is_refused(folder, file, content, message):
    rewrite(folder / file, content)
    with pytest.raises(InputError, match=message):
        Encoder.checked(folder)


def test_pickled_weights_are_not_read(folder):
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(InputError, match="has no onnx/model"):
        Encoder.checked(folder)


def test_a_saved_encoder_names_its_commit(default, tmp_path):
    assert len(default.revision) == 40
    assert len(pickle.dumps(default)) < 300
    assert saved_and_loaded(default, tmp_path) == default
    assert Encoder.checked(f"{default.name}@{default.revision}") == default


def test_offline_a_cached_model_works_and_another_is_refused(default):
    code = (
        "from dcosim._text.encoders import Encoder\n"
        "print(Encoder.checked(True).encode(['hello']).shape)\n"
        "Encoder.checked('nobody/nothing')"
    )
    environment = os.environ | {"HF_HUB_OFFLINE": "1"}
    done = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True
    )
    assert done.stdout == "(1, 384)\n"
    assert "InputError: The encoder 'nobody/nothing' is not a folder, is not cached" in done.stderr


def test_bfloat16_weights_are_read(folder, default):
    from safetensors.numpy import load_file, save

    weights = load_file(folder / "model.safetensors")
    halves = {
        name: ((values.view(np.uint32) + 0x8000) >> 16).astype(np.uint16)
        if values.dtype == np.float32
        else values
        for name, values in weights.items()
    }
    content = save(halves)
    end = 8 + int.from_bytes(content[:8], "little")
    header = content[8:end].replace(b'"U16"', b'"BF16"')
    (folder / "model.safetensors").unlink()
    (folder / "model.safetensors").write_bytes(
        len(header).to_bytes(8, "little") + header + content[end:]
    )
    found, exact = (as_in_format_2(e).encode(TEXTS) for e in (Encoder.checked(folder), default))
    cosines = (found * exact).sum(axis=1)
    assert cosines.min() > 0.999


@pytest.mark.parametrize(
    "lacking", [["modules.json", "1_Pooling", "sentence_bert_config.json"], ["sentence_bert*"]]
)
def test_a_cache_that_another_library_began_is_completed(default, tmp_path, monkeypatch, lacking):
    whole = hub_folder(default.name, default.revision)
    begun = tmp_path / whole.relative_to(whole.parents[2])
    shutil.copytree(whole, begun, ignore=shutil.ignore_patterns(*lacking))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    assert Encoder.checked(f"{default.name}@{default.revision}").content == default.content


@pytest.mark.usefixtures("default")
def test_a_missing_folder_is_named(tmp_path):
    for choice in (tmp_path / "absent", str(tmp_path / "absent")):
        with pytest.raises(InputError, match="absent"):
            Encoder.checked(choice)


@pytest.mark.parametrize("choice", [3, "", b"model", len, str, np.ones((2, 2))])
def test_other_things_are_no_encoders(choice):
    with pytest.raises(InputError, match="encoder must be"):
        Encoder.checked(choice)


def test_a_missing_package_is_named(monkeypatch):
    monkeypatch.setattr(encoders, "find_spec", lambda name: find_spec(name + "_absent"))
    with pytest.raises(InputError, match=r"pip install .*onnxruntime"):
        Encoder.checked(True)


class Letters:
    def encode(self, texts):
        return [[text.count("a"), text.count("b")] for text in texts]


def test_an_object_reaches_workers_but_no_store(tmp_path):
    encoder = pickle.loads(pickle.dumps(Encoder.checked(Letters())))
    np.testing.assert_allclose(encoder.encode(["aaabbbb", "", "c"]), [[0.6, 0.8], [0, 0], [0, 0]])
    with pytest.raises(InputError, match=r"your own Letters.*ingest\(texts, encoder="):
        saved_and_loaded(encoder, tmp_path).encode(["a"])


@pytest.mark.parametrize("result", [None, [1, 2], [[1]], [[1], [1, 2]], [[1], [np.nan]], "ab"])
def test_an_object_that_gives_no_vectors_is_refused(result):
    broken = Letters()
    broken.encode = lambda texts: result
    with pytest.raises(InputError, match="The encoder Letters"):
        Encoder.checked(broken).encode(["a", "b"])
