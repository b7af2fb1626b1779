"""Working on a result. Labels choose what is held back and score the result, no more."""

import time
from dataclasses import replace

import numpy as np
import scipy.sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import normalized_mutual_info_score as nmi
from sklearn.metrics import roc_auc_score

import dcosim
from dcosim._corpus.corpus import dataset_of
from dcosim._estimators.clusterer import clusters_of
from dcosim._results.samples import with_phrases
from dcosim.datasets import make_corpus

from .common import folder_named_by, seconds, show
from .quality import SEEDS, _texts, _vectors


def _corpus(name, encoded, rows=slice(None)):
    vectors = _vectors(name)[rows] if encoded else None
    return dcosim.ingest(_texts(name)["text"].to_numpy()[rows].tolist(), vectors=vectors)


def misfits():
    """Fitted on banking77-train: how well novelty tells stackoverflow from banking77-test."""
    for encoded in False, True:
        model = dcosim.Coclustering(77, random_state=0).fit(_corpus("banking77-train", encoded))
        like, unlike = (_corpus(name, encoded) for name in ("banking77-test", "stackoverflow"))
        is_unlike = np.repeat([0, 1], [like.shape[0], unlike.shape[0]])
        show(
            "With the encoder" if encoded else "With no encoder",
            AUROC=roc_auc_score(is_unlike, np.append(model.novelty(like), model.novelty(unlike))),
            like_rejected=np.mean(model.predict(like, reject=True) < 0),
            unlike_rejected=np.mean(model.predict(unlike, reject=True) < 0),
        )


def _in_batches(name, encoded, n_late, seed):
    labels, random = _texts(name)["label"].to_numpy(), np.random.default_rng(seed)
    classes = np.unique(labels)
    late = random.choice(classes, n_late, replace=False)
    batches = np.array_split(random.permutation(np.flatnonzero(~np.isin(labels, late))), 5)
    batches[-1] = random.permutation(np.append(batches[-1], np.flatnonzero(np.isin(labels, late))))
    model, counts = dcosim.Coclustering(len(classes) - n_late, random_state=seed), []
    for rows in batches:
        counts.append(model.partial_fit(_corpus(name, encoded, rows)).n_clusters_)
    truth, found = labels[np.concatenate(batches)], model.labels_
    # A class has a new cluster if it is the commonest there.
    new = model.last_update_.query("is_new")["cluster"]
    commonest = {max(classes, key=truth[found == cluster].tolist().count) for cluster in new}
    whole = dcosim.Coclustering(len(classes), random_state=seed).fit(_corpus(name, encoded))
    return {
        "NMI": nmi(truth, found),
        "one_fit": nmi(labels, whole.labels_),
        f"of_{n_late}_with_a_new_cluster": len(commonest & set(late)),
        "clusters_opened_by_the_last_batch": len(new),
        "by_the_three_before": counts[-2] - counts[0],
    }


def updates():
    """Five shuffled batches with some classes only in the last, beside one fit."""
    for name, n_late in ("banking77-train", 10), ("stackoverflow", 3):
        for encoded in True, False:
            runs = [_in_batches(name, encoded, n_late, seed) for seed in SEEDS]
            means = {key: np.mean([run[key] for run in runs]) for key in runs[0]}
            show(f"{name}, {'with the' if encoded else 'no'} encoder", **means)


def update_time():
    """The time to take in 10,000 planted rows, after 10,000 and after a million."""
    planted = make_corpus(1_040_000, 20_000, 20, random_state=0)
    for n_rows in 10_000, 1_000_000:
        model = dcosim.Coclustering(20, random_state=0).fit(planted.select_rows(slice(n_rows)))
        batches = [
            planted.select_rows(slice(at, at + 10_000)) for at in range(10**6, 1_030_000, 10_000)
        ]
        times = [seconds(lambda m=model, batch=batch: m.partial_fit(batch)) for batch in batches]
        show(f"After {n_rows:,} rows", seconds=np.median(times), clusters=model.n_clusters_)


def _f1(found, members):
    return 2 * (found & members).sum() / (found.sum() + members.sum())


def hints():
    """F1 on ten intents of banking77-test with three terms for each, and with none.

    The terms stand in for what a user knows: each intent's heaviest in banking77-train. With no
    hints, an intent is given whichever cluster suits it best.
    """
    train, texts = _texts("banking77-train"), _texts("banking77-test")
    weigher = TfidfVectorizer(stop_words="english")
    weights, terms = weigher.fit_transform(train["text"]), weigher.get_feature_names_out()
    for data in dcosim.ingest(texts), dcosim.ingest(texts, encoder=True):
        scores = []
        for seed in SEEDS:
            intents = np.random.default_rng(seed).choice(train["label"].unique(), 10, replace=False)
            means = {i: weights[(train["label"] == i).to_numpy()].mean(axis=0) for i in intents}
            given = {i: terms[np.argsort(-np.ravel(m))[:3]].tolist() for i, m in means.items()}
            plain = dcosim.Coclustering(77, random_state=seed).fit_predict(data)
            titles = dcosim.Coclustering(77, hints=given, random_state=seed).fit(data).row_table()
            for intent in intents:
                members = (texts["label"] == intent).to_numpy()
                best = max(_f1(plain == cluster, members) for cluster in set(plain[members]))
                scores.append([_f1(titles["title"].to_numpy() == intent, members), best])
        hinted, plain = np.mean(scores, axis=0)
        show(
            "With no encoder" if data.vectors is None else "With the encoder",
            hints=hinted,
            none=plain,
        )


def titles():
    """Whether each title is a phrase of its cluster's texts, and the share of a fit's CPU time."""
    data = folder_named_by("DCOSIM_DATA")
    for path, count, options in (
        ("short/banking77-test.csv.gz", 77, {}),
        ("short/headlines.csv.gz", 27, {"text": "Title", "encoding": "cp1252"}),
        ("text/20ng.jsonl.gz", 20, {"strip": True}),
    ):
        corpus = dcosim.ingest(data / path, **options)
        dcosim.Coclustering(2).fit(corpus.select_rows(slice(300)))  # loads the kernels
        began = time.process_time()
        model = dcosim.Coclustering(count, random_state=0).fit(corpus)
        fitted, clusters = time.process_time(), replace(clusters_of(model), phrases=None)
        with_phrases(clusters, dataset_of(corpus), clusters.labels, clusters.numbers)
        share = (time.process_time() - fitted) / (fitted - began)
        texts, found = corpus.to_pandas()["text"].str.casefold(), []
        for level in range(len(model.levels_)):
            table, groups = model.cluster_table(level), model.row_table(level)["cluster"]
            for group, title in zip(table["cluster"], table["title"], strict=True):
                occurs = texts[groups == group].str.contains(title.casefold(), regex=False).any()
                found.append((occurs, " " in title, (table["title"] == title).sum() > 1))
        figures = zip(("phrases", "several_words", "repeated"), np.mean(found, 0), strict=True)
        show(f"{path}, {len(found)} titles", **dict(figures), share_of_fit=share)


def mixtures():
    """On ng20: 1,000 other rows, against 1,400 sums of two whose classes and clusters differ."""
    folder = folder_named_by("DCOSIM_DATA") / "corpora"
    counts = scipy.sparse.load_npz(folder / "ng20.npz").tocsr().astype(np.float32)
    classes = np.array((folder / "ng20.labels.txt").read_text().split())
    order = np.random.default_rng(1).permutation(len(classes))
    fitted, singles, rest = np.split(order, [15_000, 16_000])
    model = dcosim.Coclustering(20, random_state=0).fit(counts[fitted])
    labels, pairs = model.predict(counts), rest.reshape(-1, 2)
    pairs = pairs[np.not_equal(*classes[pairs].T) & np.not_equal(*labels[pairs].T)][:1_400]
    rows = scipy.sparse.vstack([counts[singles], counts[pairs[:, 0]] + counts[pairs[:, 1]]])
    for method in model.mixtures, model.predict_proba:
        shares = method(rows)
        second, first = np.sort(shares)[:, -2:].T
        on_top = model.cluster_table()["cluster"].to_numpy()[np.argsort(shares)[1_000:, -2:]]
        show(
            method.__name__,
            AUROC=roc_auc_score(np.arange(len(first)) >= 1_000, second / (first + 1e-12)),
            both_on_top=(np.sort(on_top) == np.sort(labels[pairs])).all(axis=1).mean(),
        )


CASES = [misfits, updates, update_time, hints, titles, mixtures]
