"""How good `Coclustering`'s clusters are. Labels are used for scoring alone."""

import warnings

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.decomposition import NMF, LatentDirichletAllocation
from sklearn.metrics import normalized_mutual_info_score as nmi

import dcosim

from .baselines import lsa_kmeans
from .common import corpus, most_frequent, posts, seconds, show

CORPORA = ["cstr", "classic3", "classic4", "webace", "reviews", "k1b", "ng20", "tdt2"]
SEEDS = range(5)


def coclustering(A, n_clusters, seed):
    return dcosim.Coclustering(n_clusters, random_state=seed).fit_predict(A)


def _scores(cluster):
    """Seeds × corpora."""
    scores = {}
    for name in CORPORA:
        A, labels = corpus(name)
        scores[name] = [nmi(labels, cluster(A, len(set(labels)), seed)) for seed in SEEDS]
    return pd.DataFrame(scores)


def _show_means(what, scores):
    show(what, **scores.mean(), mean=scores.mean().mean())


def recipe_nmi():
    """NMI on eight corpora over five seeds, beside LSA with k-means."""
    ours = _scores(coclustering)
    _show_means("Coclustering", ours)
    show("Its standard deviation", **ours.std())
    _show_means("LSA with k-means", _scores(lsa_kmeans))


def recipe_time():
    """Time on ng20, beside LSA with k-means."""
    A = corpus("ng20")[0]
    coclustering(A, 20, 0)
    ours, theirs = (seconds(lambda f=f: f(A, 20, 0), 3) for f in (coclustering, lsa_kmeans))
    show("ng20 (s)", Coclustering=ours, LSA_with_kmeans=theirs, ratio=ours / theirs)


def automatic_count():
    """The number of clusters that "auto" chooses."""
    for seed, count in enumerate((3, 4, 5, 7, 9, 12, 15, 20, 25, 30)):
        planted = dcosim.datasets.make_corpus(4_000, 3_000, count, random_state=seed)
        show(
            "Planted",
            true=count,
            chosen=dcosim.Coclustering(random_state=0).fit(planted).n_clusters_,
        )
    for name in CORPORA:
        A, labels = corpus(name)
        chosen = [dcosim.Coclustering(random_state=seed).fit(A).n_clusters_ for seed in SEEDS]
        show(name, classes=len(set(labels)), fewest=min(chosen), most=max(chosen))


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


CASES = [recipe_nmi, recipe_time, automatic_count, topics, groups_nmi]
