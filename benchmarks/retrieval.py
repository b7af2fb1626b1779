"""Search of a corpus, copies and export, each beside its baseline."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet
from sklearn.feature_extraction.text import TfidfVectorizer

import dcosim

from .common import folder_named_by, posts, seconds, show

TEMPLATE = (
    "Thank you for booking with us your reference is {} and we will write again a week before "
    "you travel to confirm the time and place at which we meet"
)
QUERIES = [
    "how do I get my cat to stop scratching the sofa",
    "best budget mechanical keyboard",
    "what is the meaning of this tattoo",
    "windows update error 0x80070005",
    "my first attempt at sourdough bread",
]


def _short(name):
    return pd.read_csv(folder_named_by("DCOSIM_DATA") / "short" / f"{name}.csv.gz")


def _titles():
    return [
        folder_named_by("DCOSIM_DATA") / "large" / f"{n}.csv.gz" for n in ("titles", "more-titles")
    ]


def _all_titles():
    """The command's words for both files."""
    return _titles()[0].with_name("*titles.csv.gz"), "--text", "text"


def _vectors(texts):
    return dcosim.ingest(texts["text"].tolist(), encoder=True).vectors.compute()


def share_in_class(name, rows, queries, vectors):
    """Of ten places for each query, the share that rows of its class fill."""
    same = queries["label"].to_numpy()[:, None] == rows["label"].to_numpy()

    def of_scores(scores):
        return np.take_along_axis(same, np.argpartition(-scores, 10)[:, :10], 1).mean()

    def of_search(own, asked):
        corpus = dcosim.ingest(rows["text"].tolist(), vectors=own)
        found = corpus.search(dcosim.ingest(queries["text"].tolist(), vectors=asked))
        return same[found["query"], found["name"]].sum() / (10 * len(queries))

    tfidf = TfidfVectorizer(sublinear_tf=True, dtype=np.float32).fit(rows["text"])
    cosines = tfidf.transform(queries["text"]) @ tfidf.transform(rows["text"]).T
    show(
        name,
        tfidf=of_scores(cosines.toarray()),
        search_by_words=of_search(None, None),
        vectors_alone=of_scores(vectors[1] @ vectors[0].T),
        search_with_vectors=of_search(*vectors),
    )


def search_quality():
    """The share of a query's ten best that have its class, against tf-idf and the vectors."""
    train, test = _short("banking77-train"), _short("banking77-test")
    share_in_class("banking77", train, test, (_vectors(train), _vectors(test)))
    for name in ("tweet", "stackoverflow"):
        texts = _short(name)
        vectors, asks = _vectors(texts), np.arange(len(texts)) % 10 == 0
        share_in_class(name, texts[~asks], texts[asks], (vectors[~asks], vectors[asks]))


def templates():
    """A template of 30 words with a changing number, among 20,000 titles."""
    others = _short("stackoverflow")["text"].tolist()
    for count in (5, 50, 200, 2_000, 20_000):
        corpus = dcosim.ingest(others + [TEMPLATE.format(100_000 + n) for n in range(count)])
        found = corpus.duplicates().query(f"name >= {len(others)}")
        show(f"{count:,} copies", found=len(found), groups=found["group"].nunique())


def planted_posts(is_word):
    """The newsgroups, and then copies of 2,000 in which each word is changed one time in 30."""
    texts, random = pd.read_json(posts(), lines=True)["text"].tolist(), np.random.default_rng(0)
    words = np.array([*filter(is_word, " ".join(texts[::50]).split())], object)
    originals = random.choice(len(texts), 2_000, replace=False)
    for original in originals:
        own = np.array(texts[original].split(), object)
        changed = random.random(len(own)) < 1 / 30
        own[changed] = random.choice(words, changed.sum())
        texts.append(" ".join(own))
    return texts, originals


def planted_copies():
    """The newsgroups with 2,000 planted copies: the share that are in their original's group."""
    # Anything between spaces may be an address or a whole line of an encoded picture.
    for what, is_word in (("words", str.isalpha), ("anything between spaces", bool)):
        texts, originals = planted_posts(is_word)
        corpus, first = dcosim.ingest(texts), len(texts) - len(originals)
        for neighbors in ("exact", "approximate"):
            began, table = time.process_time(), corpus.duplicates(neighbors=neighbors)
            groups = table.set_index("name")["group"].reindex(range(len(texts))).to_numpy()
            show(
                f"Changed to {what}, {neighbors}",
                percent_found=100 * np.mean(groups[first:] == groups[originals]),
                other_rows_dropped=len(table.query(f"name < {first} and not keep")),
                CPU_seconds=time.process_time() - began,
            )


def _measured(*command, cap=None):
    """Run Python in a process of its own, and return its costs."""
    prefix = [folder_named_by("DCOSIM_TOOLS") / "capped", cap] if cap else []
    began = time.perf_counter()
    process = subprocess.Popen([*prefix, sys.executable, "-m", *map(str, command)])
    _, status, used = os.wait4(process.pid, 0)
    assert status == 0, command
    return {
        "seconds": time.perf_counter() - began,
        "CPU_seconds": used.ru_utime + used.ru_stime,
        "peak_resident_MiB": used.ru_maxrss / 1024,
    }


def _clean_by_rensa(out):
    """The same job in memory: read, keep the first of each group of copies, and write."""
    from rensa import RMinHashDeduplicator

    table = pd.concat(pd.read_csv(path, na_filter=False) for path in _titles())
    seen = RMinHashDeduplicator(threshold=0.8, num_perm=128, use_lsh=True, num_bands=16)
    is_new = seen.add_pairs((str(n), text.lower().split()) for n, text in enumerate(table["text"]))
    table.loc[is_new, ["id", "label", "text"]].to_parquet(out)


def _n_rows(path):
    return pyarrow.parquet.read_metadata(path).num_rows


def clean_titles():
    """`duplicates --cleaned` of 1.1 million titles under 2 GiB, against rensa in memory."""
    with tempfile.TemporaryDirectory() as folder:
        kept, listed, theirs = (Path(folder) / f"{name}.parquet" for name in "abc")
        words = ["duplicates", *_all_titles(), "--cleaned", kept, "-o", listed, "-q"]
        costs = _measured("dcosim", *words, cap="2G")
        dropped = (~pd.read_parquet(listed)["keep"]).sum()
        show("dcosim", **costs, kept=_n_rows(kept), dropped=dropped, sum=_n_rows(kept) + dropped)
        show("rensa", **_measured(__name__, theirs), kept=_n_rows(theirs))


def export_titles():
    """`export` of 1.1 million titles under 2 GiB, and one query of them once they are open."""
    with tempfile.TemporaryDirectory() as folder:
        results, out = Path(folder) / "results", Path(folder) / "out.parquet"
        # Any topics will do, so they are the quickest to fit.
        quick = ["--method", "splbm", "-k", 2, "--seed", 0, "-q"]
        _measured("dcosim", "cocluster", *_all_titles(), "-o", results, *quick)
        costs = _measured("dcosim", "export", results, "-o", out, "-q", cap="2G")
        labels = dcosim.load(results / "model.zarr").row_labels_
        left_out = (labels < 0).sum()
        show(
            f"Export of {len(labels):,} rows", **costs, written=_n_rows(out), with_no_topic=left_out
        )

        corpus, began = dcosim.open_corpus(results / "corpus.zarr"), time.process_time()
        corpus.search("first")
        show("The index", CPU_seconds=time.process_time() - began)
        for query in QUERIES:
            spent = []
            for _ in range(9):
                began = time.process_time()
                corpus.search(query)
                spent.append(time.process_time() - began)
            wall = seconds(lambda query=query: corpus.search(query), 3)
            show(query, ms=1e3 * wall, CPU_ms=1e3 * np.median(spent))


CASES = [search_quality, templates, planted_copies, clean_titles, export_titles]

if __name__ == "__main__":
    _clean_by_rensa(sys.argv[1])
