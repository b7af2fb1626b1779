"""Encoding texts, and stripping what they repeat."""

import time

import numpy as np
import pandas as pd
from sklearn.metrics import normalized_mutual_info_score as nmi

import dcosim
from dcosim._corpus.corpus import dataset_of
from dcosim._text.encoders import Encoder
from dcosim._text.model_files import hub_folder
from dcosim._text.sentence_model import _subword_tokenizer

from .cluster_baselines import vectors_kmeans
from .common import folder_named_by, posts, show

SHORT = ["tweet", "banking77-test", "agnews", "stackoverflow"]
SEEDS = range(3)
FOOTER = (
    "This message and any attachments are confidential and intended only for the named recipient. "
    "If you received it in error, please notify the sender immediately."
)


def _table(name):
    return pd.read_csv(folder_named_by("DCOSIM_DATA") / f"{name}.csv.gz", na_filter=False)


class PlainOnnx:
    """The default model's ONNX export in float32, on one thread, in batches of one length."""

    def __init__(self):
        import onnxruntime

        folder, options = hub_folder("Xenova/all-MiniLM-L6-v2", None), onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(folder / "onnx/model.onnx", options)
        self.tokenizer = _subword_tokenizer(folder / "tokenizer.json", 256)

    def encode(self, texts):
        ids = [self.tokenizer.encode(text).ids for text in texts]
        lengths, vectors = np.array([*map(len, ids)]), np.zeros((len(texts), 384), np.float32)
        for length in np.unique(lengths):
            rows = np.flatnonzero(lengths == length)
            for batch in np.array_split(rows, -(-len(rows) // (768 // length))):
                given = np.array([ids[row] for row in batch])
                masks = {"attention_mask": np.ones_like(given), "token_type_ids": 0 * given}
                vectors[batch] = self.session.run(None, {"input_ids": given} | masks)[0].mean(1)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def encoding():
    """Titles encoded in a CPU second, against plain onnxruntime in float32."""
    titles = _table("large/titles")["text"].sample(4_000, random_state=0).tolist()
    encoders = {"dcosim": Encoder.checked(True), "onnxruntime": PlainOnnx()}
    spent = dict.fromkeys(encoders, 0.0)
    # They take turns, so that a slow spell of the machine falls on both.
    for start in range(0, len(titles), 1_000):
        for name, encoder in encoders.items():
            began = time.process_time()
            encoder.encode(titles[start : start + 1_000])
            spent[name] += time.process_time() - began
    rates = {name: len(titles) / total for name, total in spent.items()}
    show("Titles in a CPU second", **rates, ratio=rates["dcosim"] / rates["onnxruntime"])


def _mean_nmi(corpus, cluster):
    count = len(set(corpus.labels))
    return np.mean([nmi(corpus.labels, cluster(corpus, count, seed)) for seed in SEEDS])


def _ours(corpus, count, seed):
    return dcosim.Coclustering(count, random_state=seed).fit_predict(corpus)


def _kmeans(corpus, count, seed):
    return vectors_kmeans(corpus.vectors.compute(), count, seed)


def eight_bits():
    """Cosine and NMI of the default encoder's vectors on the short texts, beside float32."""
    for name in SHORT:
        table = _table(f"short/{name}")
        texts = table["text"].tolist()
        ours, exact = Encoder.checked(True).encode(texts), PlainOnnx().encode(texts)
        cosines = (ours * exact).sum(axis=1)
        show(f"{name}, 1 - cosine", mean=1 - cosines.mean(), most=1 - cosines.min())
        corpora = [dcosim.ingest(table, vectors=vectors) for vectors in (ours, exact)]
        for what, cluster in (("Coclustering", _ours), ("k-means", _kmeans)):
            eight, full = (_mean_nmi(corpus, cluster) for corpus in corpora)
            show(f"  NMI of {what}", eight_bits=eight, float32=full)


def _with_and_without_repeats(what, source):
    plain, stripped = dcosim.ingest(source), dcosim.ingest(source, strip="repeats")
    if count := len(dataset_of(stripped).repeats):
        scores = {"as_written": _mean_nmi(plain, _ours), "stripped": _mean_nmi(stripped, _ours)}
        show(f"NMI of {what}", **scores, passages=count)
    else:
        show(what, passages=0)


def footers():
    """NMI with strip="repeats" and without, on the text sets and with a planted footer."""
    for name in SHORT:
        _with_and_without_repeats(name, _table(f"short/{name}"))
    table = _table("short/banking77-test")
    table.loc[::7, "text"] += f"\n\n{FOOTER}"
    _with_and_without_repeats("banking77-test with a footer on a seventh", table)
    _with_and_without_repeats("the raw posts", posts())


CASES = [encoding, eight_bits, footers]
