"""Sparse χ-Sim: its speed, its growth, its recall, and how good its neighbours are."""

import tempfile
from unittest import mock

import dask
import numpy as np
import scipy.sparse
from click.testing import CliRunner

import dcosim
from dcosim._cli import main
from dcosim._neighbors import candidates

from .common import corpus, folder_named_by, posts, seconds, show
from .scale import run_capped

COSINE = {"n_iter": 1, "power": 1, "prune": 0, "sides": "rows"}
SHORT, LONG = ("tweet", "banking77-test", "agnews", "stackoverflow"), ("ng20", "webace", "k1b")


def _short(name):
    return folder_named_by("DCOSIM_DATA") / "short" / f"{name}.csv.gz"


def top_ten():
    """The exact top 10 by cosine of every row of ng20, against sparse_dot_topn."""
    from sparse_dot_topn import sp_matmul_topn

    A, found = dcosim.ingest(corpus("ng20")[0]).weighted().to_scipy(), {}
    A = scipy.sparse.csr_matrix(A)  # sparse_dot_topn takes no sparse array
    transposed, model = A.T.tocsr(), dcosim.XSim(top_k=10, neighbors="exact", **COSINE)

    def ours():
        found["ours"] = model.fit(A).row_neighbors(10)

    def theirs():
        found["theirs"] = sp_matmul_topn(A, transposed, 11, n_threads=dask.system.CPU_COUNT)

    ours()
    own, other = np.median([[seconds(ours), seconds(theirs)] for _ in range(3)], axis=0)
    gap = found["ours"]["score"].sum() / (found["theirs"].sum() - np.sum(A.sum(axis=1) > 0)) - 1
    show("Top 10 (s)", dcosim=own, sparse_dot_topn=other, ratio=other / own, gap_in_scores=gap)


def _recall(found, exact):
    """A neighbour counts if it is as near as the last exact one, for ties fall either way."""
    least = exact.groupby("name")["score"].min()
    return (found["score"] >= found["name"].map(least) - 1e-5).sum() / len(exact)


def recall():
    """Approximate against exact top 10, with candidates even where exact would be cheaper."""
    for name, source in (("ng20", corpus("ng20")[0]), ("stackoverflow", _short("stackoverflow"))):
        weighted, figures = dcosim.ingest(source).weighted(), {}
        for label, settings in (("cosine", COSINE), ("two_iterations", {"sides": "rows"})):
            with mock.patch.object(candidates, "_OVERHEAD", 0):
                found, exact = (
                    dcosim.XSim(top_k=10, neighbors=how, **settings).fit(weighted).row_neighbors()
                    for how in ("approximate", "exact")
                )
            figures[label] = _recall(found, exact)
        show(f"Recall on {name}", **figures)


def _share_in_class(source, labels, *options):
    """Of ten places for each row, the share that neighbours of its class fill."""
    with tempfile.TemporaryDirectory() as folder:
        words = [str(source), "-o", folder, "-q", "--sides", "rows", "--weighting", "tfidf"]
        result = CliRunner().invoke(main, ["similarity", *words, "--top-k", "50", *options])
        assert result.exit_code == 0, result.output
        model = dcosim.load(folder)
        near = model.row_neighbors(10)
    classes = dict(zip(model.row_names_.tolist(), labels, strict=True))
    return (near["name"].map(classes) == near["neighbor"].map(classes)).sum() / (10 * len(labels))


def same_class():
    """The share of a row's ten nearest that have its class, from `similarity --top-k 50`."""
    for name in (*SHORT, *LONG):
        matrix = folder_named_by("DCOSIM_DATA") / "corpora" / f"{name}.npz"
        source = matrix if name in LONG else _short(name)
        labels = corpus(name)[1] if name in LONG else dcosim.ingest(source).labels
        show(
            name,
            cosine=_share_in_class(source, labels, "--n-iter", "1"),
            plain_XSim=_share_in_class(source, labels, "--expand", "0", "--power", "0.8"),
            the_command=_share_in_class(source, labels),
        )


def one_text():
    """`search` and `predict` of one text, on the newsgroups, once the model is open."""
    counts, text = dcosim.ingest(posts()), ["Which doctor should I see about the pain in my knee?"]
    alike = dcosim.XSim(top_k=50, sides="rows", power=1, expand=3).fit(counts.weighted())
    topics = dcosim.Coclustering(20, random_state=0).fit(counts)
    show(
        "One text (ms)",
        first_search=1e3 * seconds(lambda: alike.search(text)),
        search=1e3 * seconds(lambda: alike.search(text), 21),
        predict=1e3 * seconds(lambda: topics.predict(text), 21),
    )


def capped_top_k():
    """Both sides of the raw newsgroups with top_k=50 under 1 GiB, and dense with no cap."""
    show("Sparse against dense", ratio=run_capped("1G", "posts", 50) / run_capped(None, "posts"))


def million_neighbors():
    """XSim(top_k=10) on 100,000 and 1,000,000 rows × 200,000 columns with copies, under 2 GiB."""
    few, many = (run_capped("2G", "copies", n_rows, 200_000) for n_rows in (10**5, 10**6))
    show("Ten times the rows", ratio=many / few)


CASES = [top_ten, recall, same_class, one_text, capped_top_k, million_neighbors]
