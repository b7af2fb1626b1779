"""Made-up sentence models that look up a vector for each word, and stores that use them.

`python tests/tiny_encoders.py FOLDER` writes the stores, with the answers that they must keep.
"""

import contextlib
import json
import sys
from pathlib import Path

import numpy as np

import dcosim

WORDS = ["?", "oak", "elm", "fir", "cod", "eel", "ray", "about"]
TEXTS = ["oak elm", "elm fir fir", "fir oak", "cod eel", "eel ray", "ray ray cod"] * 3
NEW_TEXTS = ["fir elm oak", "ray eel", "cod oak oak"]
_FLOAT, _INTEGER = 1, 7


def _encoded(*fields):
    """Return a protobuf message, from pairs of a field's number and its value."""

    def varint(number):
        digits = [number >> shift & 127 for shift in range(0, max(number.bit_length(), 1), 7)]
        return bytes([digit + 128 for digit in digits[:-1]] + digits[-1:])

    def field(number, value):
        if isinstance(value, int):
            return varint(8 * number) + varint(value)
        content = value if isinstance(value, bytes) else value.encode()
        return varint(8 * number + 2) + varint(len(content)) + content

    return b"".join(field(*pair) for pair in fields)


def _graph(table, outputs, data_file):
    """Return an ONNX model. Outputs named for a sentence are the largest over its words."""

    def typed(name, kind):
        return _encoded((1, name), (2, _encoded((1, _encoded((1, kind))))))

    where = [(9, table.tobytes())]
    if data_file:
        where = [(13, _encoded((1, "location"), (2, data_file))), (14, 1)]
    weights = _encoded(*((1, side) for side in table.shape), (2, _FLOAT), (8, "table"), *where)
    nodes = [_encoded((1, "table"), (1, "input_ids"), (2, "words"), (4, "Gather"))]
    over_words = [
        (5, _encoded((1, "axes"), (8, 1), (20, 7))),
        (5, _encoded((1, "keepdims"), (3, 0), (20, 2))),
    ]
    for name in outputs:
        how = [(4, "Neg" if name == "logits" else "Identity")]
        how = [(4, "ReduceMax"), *over_words] if name.startswith(("sentence", "pooler")) else how
        nodes.append(_encoded((1, "words"), (2, name), *how))
    ports = [(11, typed("input_ids", _INTEGER)), *((12, typed(name, _FLOAT)) for name in outputs)]
    graph = _encoded(*((1, node) for node in nodes), (2, "lookup"), (5, weights), *ports)
    return _encoded((1, 8), (7, graph), (8, _encoded((2, 13))))


def write_json(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps(content))


def table_of(seed):
    return np.random.RandomState(seed).normal(size=(len(WORDS), 5)).astype("<f4")


def write_model(
    folder, seed=0, pooling="mean", outputs=("last_hidden_state",), prompt=None, data_file=None
):
    """Write a model, and return its folder."""
    folder, table = Path(folder), table_of(seed)
    words = {"type": "WordLevel", "vocab": {w: n for n, w in enumerate(WORDS)}, "unk_token": "?"}
    rest = {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "Whitespace"}}
    write_json(folder / "tokenizer.json", rest | {"model": words})
    (folder / "model.onnx").write_bytes(_graph(table, outputs, data_file))
    if data_file:
        (folder / data_file).write_bytes(table.tobytes())
    if pooling:
        write_json(folder / "modules.json", [{"type": "models.Pooling", "path": "1_Pooling"}])
        write_json(folder / "1_Pooling/config.json", {"pooling_mode": pooling})
    if prompt:
        prompts = {"prompts": {"usual": prompt, "other": "eel "}, "default_prompt_name": "usual"}
        write_json(folder / "config_sentence_transformers.json", prompts)
    return folder


class Lookup:
    """A user's own encoder, which fails on a word that it does not know."""

    def __init__(self, seed):
        self.table = dict(zip(WORDS, table_of(seed), strict=True))

    def encode(self, texts):
        return [sum(self.table[word] for word in text.split()) for text in texts]


#: Each is a model that dcosim 0.2.0 ran otherwise than its files say, or by a guess.
STORED = {
    "unstated": {"pooling": None},
    "prompted": {"pooling": "cls", "prompt": "about "},
    "two-outputs": {"outputs": ("last_hidden_state", "sentence_embedding")},
    "logits": {"outputs": ("logits",)},
}


def write_all():
    answers = {}
    for name, options in [*STORED.items(), ("object", None)]:
        encoder = write_model(f"{name}/encoder", **options) if options else Lookup(0)
        corpus = dcosim.ingest(TEXTS, f"{name}/corpus", encoder=encoder)
        model = dcosim.Coclustering(2, random_state=0).fit(corpus)
        model.save(f"{name}/model")
        answers[name] = {
            "vectors": corpus.vectors.compute().tolist(),
            "transform": model.transform(NEW_TEXTS).tolist(),
            "predict": model.predict(NEW_TEXTS).tolist(),
        }
    # So that the archive opens anywhere, its folders are named from the working directory.
    for record in Path().rglob("zarr.json"):
        record.write_text(record.read_text().replace(f"{Path.cwd()}/", ""))
    write_json("results.json", answers)


if __name__ == "__main__":
    with contextlib.chdir(sys.argv[1]):
        write_all()
