"""How good `Coclustering`'s clusters are. Labels are used for scoring alone."""

import warnings
from dataclasses import replace
from functools import cache
from unittest import mock

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.cluster import KMeans
from sklearn.decomposition import NMF, LatentDirichletAllocation
from sklearn.metrics import adjusted_mutual_info_score as ami
from sklearn.metrics import normalized_mutual_info_score as nmi

import dcosim
from dcosim._mixture import candidates, fit

from .baselines import lsa_kmeans
from .cluster_baselines import scanpy_leiden, umap_hdbscan, vectors_kmeans
from .common import corpus, folder_named_by, most_frequent, posts, seconds, show

CORPORA = ["cstr", "classic3", "classic4", "webace", "reviews", "k1b", "ng20", "tdt2"]
SHORT = ["tweet", "banking77-test", "agnews", "stackoverflow"]
CELLS = ["pbmc-sorted", "pbmc3k"]
SEEDS = range(3)


def _texts(name):
    return pd.read_csv(folder_named_by("DCOSIM_DATA") / f"short/{name}.csv.gz", na_filter=False)


@cache
def _vectors(name):
    return dcosim.ingest(_texts(name), encoder=True).vectors.compute()


def _long(name):
    A, labels = corpus(name)
    return dcosim.ingest(A), labels


def _short(name):
    texts = _texts(name)
    return dcosim.ingest(texts), texts["label"]


def _encoded(name):
    texts = _texts(name)
    return dcosim.ingest(texts, vectors=_vectors(name)), texts["label"]


def _cells(name):
    folder = folder_named_by("DCOSIM_DATA") / "cells"
    labels = (folder / f"{name}.labels.txt").read_text().split()
    return dcosim.ingest(scipy.sparse.load_npz(folder / f"{name}.npz")), labels


def _ours(data, n_clusters, seed):
    return dcosim.Coclustering(n_clusters, random_state=seed).fit_predict(data)


def _auto(data, _, seed):
    return _ours(data, "auto", seed)


def _lsa(data, n_clusters, seed):
    return lsa_kmeans(data.to_scipy(), n_clusters, seed)


def _counts_of(data):
    return scipy.sparse.csr_matrix(data.to_scipy(), dtype=np.float32)


def _compare(what, cluster, load, names, score=nmi, seeds=SEEDS):
    """Print the mean score on each set, and the numbers of clusters unless they were given."""
    scores, counts = {}, {}
    for name in names:
        data, labels = load(name)
        found = [cluster(data, len(set(labels)), seed) for seed in seeds]
        scores[name] = np.mean([score(labels, each) for each in found])
        if (used := [len(set(each) - {-1}) for each in found]) != [len(set(labels))] * len(found):
            counts[name] = np.mean(used)
    show(what, **scores, mean=np.mean(list(scores.values())))
    if counts:
        show("  its clusters", **counts)


def long_nmi():
    """NMI on eight corpora of long documents, beside LSA with k-means."""
    _compare("Coclustering", _ours, _long, CORPORA)
    _compare("LSA with k-means", _lsa, _long, CORPORA)


def short_texts():
    """NMI on four sets of short texts, with the encoder and without, beside k-means."""
    _compare("With the encoder", _ours, _encoded, SHORT)
    _compare(
        "The encoder with k-means",
        lambda data, count, seed: vectors_kmeans(data.vectors.compute(), count, seed),
        _encoded,
        SHORT,
    )
    _compare("With no encoder", _ours, _short, SHORT)
    _compare("LSA with k-means", _lsa, _short, SHORT)


def short_auto():
    """Adjusted MI of "auto" on the short texts with the encoder, beside UMAP with HDBSCAN."""
    _compare_levels("auto", _encoded, SHORT)
    _compare(
        "UMAP with HDBSCAN",
        lambda data, _, seed: umap_hdbscan(data.vectors.compute(), seed),
        _encoded,
        SHORT,
        ami,
    )


def cells():
    """NMI on two sets of cells, at the true number and with "auto", beside scanpy."""
    _compare("Coclustering", _ours, _cells, CELLS)
    _compare_levels("auto", _cells, CELLS, nmi)
    _compare("scanpy", lambda data, k, s: scanpy_leiden(_counts_of(data), k, s), _cells, CELLS)
    _compare(
        "scanpy at resolution 1",
        lambda data, _, seed: scanpy_leiden(_counts_of(data), None, seed),
        _cells,
        CELLS,
    )


def left_out():
    """NMI on banking77-train, on which no constant was chosen."""
    names = ["banking77-train"]
    _compare("With the encoder", _ours, _encoded, names)
    _compare("auto", _auto, _encoded, names)
    _compare("With no encoder", _ours, _short, names)
    _compare("LSA with k-means", _lsa, _short, names)


REMOVALS = {
    "nothing": (candidates, {"_VIEWS": candidates._VIEWS}),
    "smoothing over neighbours": (candidates, {"_SMOOTHING_ROUNDS": (0, 0)}),
    "χ-Sim's view in the candidates": (candidates, {"_VIEWS": (("rarity",),)}),
    "the rarity view in the candidates": (candidates, {"_VIEWS": (("xsim",),)}),
    "SPLBM's gain in the merit": (candidates, {"gain": lambda _: 1.0}),
    "cohesion in the merit": (candidates, {"cohesion": lambda *_: 1.0}),
    "the neighbours' say in a tie": (candidates, {"_TIE": 0}),
    "EM, but for its last step": (fit, {"SETTLING": replace(fit.SETTLING, max_iter=0)}),
}


def ablations():
    """NMI at one seed, with each part of the fit removed."""
    kinds = [(_long, CORPORA), (_short, SHORT), (_encoded, SHORT), (_cells, CELLS)]
    for part, (module, changes) in REMOVALS.items():
        with mock.patch.multiple(module, **changes):
            for load, names in kinds:
                _compare(f"Without {part} ({load.__name__[1:]})", _ours, load, names, seeds=[0])


def _compare_levels(what, load, names, score=ami):
    """Print the score of the clusters that "auto" finds and of its best level, and their number."""
    found = {}
    for name in names:
        (data, labels), runs = load(name), []
        for seed in SEEDS:
            model = dcosim.Coclustering(random_state=seed).fit(data)
            levels = [model.row_table(level)["cluster"] for level in range(len(model.levels_))]
            scores = [score(labels, each) for each in levels]
            runs.append([scores[0], max(scores), model.n_clusters_])
        found[name] = np.mean(runs, axis=0)
    for title, line in zip(
        (what, "  its best level", "  its clusters"),
        np.transpose(list(found.values())),
        strict=True,
    ):
        show(title, **dict(zip(names, line, strict=True)), mean=line.mean())


def _noise(n_rows, length):
    shares = 1 / np.arange(1, 3_001)
    words = np.random.default_rng(0).choice(3_000, (n_rows, length), p=shares / shares.sum())
    return [" ".join(f"n{word}x" for word in row) for row in words]


def noise_and_copies():
    """The clusters that "auto" finds in noise, and its NMI on texts beside copies of a reply."""
    for length in 8, 80:
        found = {
            f"{n}:": _auto(_noise(n, length), None, 0).max() + 1 for n in (300, 3_000, 100_000)
        }
        show(f"Clusters in noise of {length} words, by rows", **found)
    reply = "Thanks for writing. Nobody reads this mailbox before next week, so please be patient."
    for name in "banking77-test", "stackoverflow":
        texts, scores = _texts(name), {}
        for share in 0, 0.03, 0.2, 0.5:
            corpus = dcosim.ingest(
                [*texts["text"], *[reply] * round(len(texts) * share / (1 - share))]
            )
            found = [_auto(corpus, None, seed)[: len(texts)] for seed in SEEDS]
            scores[f"{share:.0%}:"] = np.mean([nmi(texts["label"], each) for each in found])
        show(f"NMI of {name}, by the share of copies", **scores)


def show_confidence(what, model, labels):
    """Print the share of rows in their cluster's main class, by tenths of confidence."""
    rows = model.row_table().assign(label=np.asarray(labels)).query("cluster >= 0")
    typical = rows.groupby("cluster")["label"].transform(lambda own: own.mode()[0])
    tenths = pd.qcut(rows["confidence"].rank(method="first"), 10, labels=False)
    means = (
        rows.assign(right=rows["label"] == typical).groupby(tenths)[["confidence", "right"]].mean()
    )
    show(f"{what}, by confidence", **{f"{a:.3f}:": b for a, b in means.to_numpy()})


def confidence():
    """How far confidence can be believed on banking77-test, with the encoder and without."""
    for load in _encoded, _short:
        data, labels = load("banking77-test")
        show_confidence(
            load.__name__[1:], dcosim.Coclustering(77, random_state=0).fit(data), labels
        )


def long_time():
    """Time on ng20, beside LSA with k-means."""
    A = corpus("ng20")[0]
    _ours(A, 20, 0)
    ours, theirs = (seconds(lambda f=f: f(A, 20, 0), 3) for f in (_ours, lsa_kmeans))
    show("ng20 (s)", Coclustering=ours, LSA_with_kmeans=theirs, ratio=ours / theirs)


def encoded_time():
    """Time after encoding on stackoverflow, beside UMAP with HDBSCAN."""
    data, vectors = _encoded("stackoverflow")[0], _vectors("stackoverflow")
    # Both compile on their first call; UMAP's approximate search starts at 4,096 rows.
    _ours(data, 20, 0)
    umap_hdbscan(vectors[:5000])
    given, auto = (seconds(lambda k=k: _ours(data, k, 0), 3) for k in (20, "auto"))
    theirs = seconds(lambda: umap_hdbscan(vectors), 3)
    show("stackoverflow (s)", Coclustering=given, auto=auto, UMAP_with_HDBSCAN=theirs)
    show("Times as fast", Coclustering=theirs / given, auto=theirs / auto)


def automatic_count():
    """The number of clusters that "auto" chooses, on planted corpora and on long documents."""
    for seed, count in enumerate((2, 3, 5, 9, 15, 30, 100, 400)):
        shape = max(4_000, 50 * count), max(3_000, 20 * count)
        planted = dcosim.datasets.make_corpus(*shape, count, random_state=seed)
        show("Planted", true=count, chosen=_auto(planted, None, 0).max() + 1)
    _compare_levels("auto", _long, CORPORA)


def topics():
    """On the raw posts: NMI, coherence beside NMF and LDA, confidence, and prediction."""
    text = dcosim.ingest(posts())
    models = [dcosim.Coclustering(20, random_state=seed).fit(text) for seed in SEEDS]
    show("Raw posts", NMI=np.mean([nmi(text.labels, model.labels_) for model in models]))
    others = {
        "NMF": NMF(20, init="nndsvda", random_state=0).fit(text.weighted("tfidf").to_scipy()),
        "LDA": LatentDirichletAllocation(20, random_state=0).fit(text.to_scipy()),
    }
    tops = {name: np.argsort(-model.components_)[:, :10].tolist() for name, model in others.items()}
    ours = np.mean([dcosim.metrics.coherence(text, model.top_columns(10)) for model in models])
    theirs = {name: dcosim.metrics.coherence(text, top) for name, top in tops.items()}
    show("Coherence", Coclustering=ours, **theirs)

    rows = models[0].row_table().assign(label=text.labels)
    typical = rows.groupby("cluster")["label"].transform(lambda labels: labels.mode()[0])
    bands = pd.cut(rows["confidence"], [0, 0.4, 0.6, 0.8, 0.95, 1])
    for band, right in (rows["label"] == typical).groupby(bands, observed=True):
        show(f"Confidence {band}", share_of_rows=len(right) / len(rows), in_main_class=right.mean())

    splits = dict(list(pd.read_json(posts(), lines=True).groupby("split")))
    train, test, scores = dcosim.ingest(splits["train"]), splits["test"], []
    for seed in SEEDS:
        model = dcosim.Coclustering(20, random_state=seed).fit(train)
        scores.append(
            [nmi(train.labels, model.labels_), nmi(test["label"], model.predict(test["text"]))]
        )
    show("NMI by split", **dict(zip(("training", "test"), np.mean(scores, axis=0), strict=True)))


def groups_nmi():
    """k-means on XSim's embedding of ng20, in its sorted order, with groups and without."""
    A, labels = corpus("ng20")
    weighted, scores = dcosim.ingest(most_frequent(A, 5_000)).weighted("tfidf"), {}
    for name, size in (("exact", None), ("groups_of_2048", 2048)):
        found = []
        for seed in SEEDS:
            settings = {"n_iter": 4, "sides": "rows", "n_components": 40, "random_state": seed}
            with warnings.catch_warnings(action="ignore"):
                points = dcosim.XSim(group_size=size, **settings).fit_transform(weighted)
            found.append(nmi(labels, KMeans(20, n_init=10, random_state=seed).fit_predict(points)))
        scores[name] = np.mean(found)
    show("NMI", **scores)


CASES = [
    long_nmi,
    short_texts,
    short_auto,
    cells,
    left_out,
    ablations,
    long_time,
    encoded_time,
    automatic_count,
    topics,
    noise_and_copies,
    confidence,
    groups_nmi,
]
