"""What the report and the notebook reprs say."""

import html
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from reports import report_of
from samples import blocks

import dcosim
from dcosim._corpus.corpus import dataset_of
from dcosim._display.notebook import estimator_html
from dcosim._display.text import percent, visible, visible_name
from dcosim._report import sample as sampling
from dcosim._report.binning import MOST_BINS, bin_matrix
from dcosim._report.cards import make_cards
from dcosim._report.classes import MOST_CLASSES, ClassTable
from dcosim._report.sample import Sample
from dcosim._storage.csr import StoredCSR

CLUSTERERS = ["Coclustering", "SPLBM", "PLBM", "XSimCoclustering", "XSimBiclustering"]


def words_of(page):
    return " ".join(html.unescape(re.sub(r"(?s)<style>.*</style>|<[^>]*>", "", page)).split())


def started_from(labels, corpus):
    model = dcosim.SPLBM(labels.max() + 1, init=labels, algorithm="hard", max_iter=2)
    return model.fit(corpus)


@pytest.fixture(scope="module")
def planted():
    return dcosim.datasets.make_corpus(300, 120, 3, random_state=0)


@pytest.mark.parametrize("method", CLUSTERERS)
def test_each_clusterer_gets_its_own_figures(planted, method):
    model = getattr(dcosim, method)(3, random_state=0).fit(planted)
    page = report_of(model, planted)
    for size in np.bincount(model.row_labels_):
        assert f"<b>{size} rows" in page
    assert ('id="criterion"' in page) == hasattr(model, "criterion_history_")
    assert ("The top biclusters" in page) == (method == "XSimBiclustering")
    assert 'id="cluster-counts"' not in page
    assert "adjusted Rand index0.500" in words_of(page)
    assert set(re.findall(r'href="#([^"]+)"', page)) <= set(re.findall(r'id="([^"]+)"', page))


def test_an_automatic_choice_shows_its_curve(planted):
    assert 'id="cluster-counts"' in report_of(dcosim.Coclustering().fit(planted), planted)


def test_the_page_is_the_same_each_time_and_on_a_cluster(planted):
    from distributed import Client

    model = started_from(planted.labels, planted)
    page = report_of(model, planted)
    with Client(processes=False, n_workers=1, dashboard_address=None):
        assert report_of(model, planted) == page


def test_the_report_needs_no_pyplot_and_notebooks_no_matplotlib():
    code = (
        "import sys, dcosim._display.notebook; print('matplotlib' in sys.modules);"
        "import dcosim._report.page, dcosim.plot; print('matplotlib.pyplot' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).split() == [b"False", b"False"]


def test_cards_agree_with_top_columns(planted):
    model = started_from(planted.labels, planted)
    cards = make_cards(model, dataset_of(planted), Sample.of(model, dataset_of(planted)), None)
    shown = [name for card in cards for name, _ in card.terms]
    assert shown == model.top_columns(12)["name"].tolist()


def test_typical_documents_are_pure_distinct_and_not_mere_words():
    texts = ["cat", "cat dog pet bond", "cat dog pet", "cat dog pet", *["bond fund loan"] * 4]
    corpus = dcosim.ingest([*texts, ""], min_df=1, max_df=1.0)
    model = started_from(np.array([0, 0, 0, 0, 1, 1, 1, 1, -1]), corpus)
    pets, money = make_cards(model, dataset_of(corpus), Sample.of(model, dataset_of(corpus)), None)
    assert [row.name for row in pets.rows] == ["row 2", "row 1", "row 0"]
    assert [piece for piece, is_term in pets.rows[1].snippet if is_term] == ["cat", "dog", "pet"]
    assert len(money.rows) == 1
    assert "No cluster holds the 1 document with no entries" in words_of(report_of(model, corpus))


def test_empty_clusters_are_counted_and_not_listed(planted):
    model = started_from(planted.labels, planted)
    model.row_labels_ = np.where(model.row_labels_ == 1, 0, model.row_labels_)
    page = report_of(model, planted)
    assert "cluster-1" not in page
    assert "Of the model's 3 clusters, only 2 received any rows" in words_of(page)


@pytest.mark.parametrize("method", ["XSimCoclustering", "XSimBiclustering"])
@pytest.mark.parametrize("matrix", [np.ones((4, 3)), np.eye(2), blocks(0)[0] - 1])
def test_flat_tiny_and_signed_matrices_draw(method, matrix):
    corpus = dcosim.ingest(matrix)
    page = report_of(getattr(dcosim, method)(2).fit(corpus), corpus)
    assert "data:image/png" in page
    assert not re.search(r"\bnan\b", words_of(page))


@pytest.mark.parametrize("method", ["SPLBM", "PLBM"])
def test_planted_blocks_lie_on_the_diagonal(method):
    matrix, rows, _ = blocks(0, 900, 600)
    corpus = dcosim.ingest(matrix)
    model = getattr(dcosim, method)(3, init=rows, algorithm="hard").fit(corpus)
    model.column_labels_ = (model.column_labels_ + 1) % 3
    grid = bin_matrix(Sample.of(model, dataset_of(corpus)), model.column_labels_)
    assert max(grid.values.shape) <= MOST_BINS
    places = np.argsort(grid.columns.clusters)[grid.columns.bin_clusters]
    on_diagonal = grid.rows.bin_clusters[:, None] == places
    assert np.quantile(grid.values[on_diagonal], 0.01) > 1
    assert np.quantile(grid.values[~on_diagonal], 0.99) < 1


def test_a_large_corpus_is_sampled_and_no_cluster_is_missed(tmp_path, monkeypatch):
    corpus = dcosim.datasets.make_corpus(20_000, 90, 3, tmp_path / "c.zarr", 20, random_state=0)
    model = started_from(corpus.labels, corpus)
    model.row_labels_ = np.where(np.arange(20_000) == 100, 2, model.row_labels_ % 2)
    read, rows_read = StoredCSR.read, []

    def counting(self, start, stop):
        rows_read.append(stop - start)
        return read(self, start, stop)

    monkeypatch.setattr(sampling, "MOST_ROWS", 640)
    monkeypatch.setattr(StoredCSR, "read", counting)
    words = words_of(report_of(model, corpus))
    assert 640 < sum(rows_read) <= 644
    assert f"a sample of {sum(rows_read)} rows" in words
    assert "Typical rows row 100 " in words


def test_hundreds_of_classes_are_pooled_and_missing_ones_left_out(planted):
    labels = np.array([None if row < 50 else f"class {row}" for row in range(300)])
    model = started_from(planted.labels, planted)
    names, counts = ClassTable.of(labels, model.row_labels_, 3).table()
    assert (len(names), names[-1]) == (MOST_CLASSES, "(211 other classes)")
    assert counts.sum(axis=0).tolist() == np.bincount(model.row_labels_[50:]).tolist()
    assert "(211 other classes)" in report_of(
        model, dcosim.Corpus(replace(dataset_of(planted), labels=labels))
    )


def test_controls_never_reach_the_page():
    names = ["a\x00b", "\x1b[31mred", "\u202eexe.txt", "half\ud800", "中文", "x" * 100_000]
    table = pd.DataFrame(blocks(0, 6, 6, 2, inside=9)[0])
    corpus = dcosim.Corpus(
        replace(dataset_of(dcosim.ingest(table)), column_names=np.array(names, object))
    )
    page = report_of(started_from(np.arange(6) % 2, corpus), corpus, input=names[1])
    assert not re.search("[\x00\x1b\u202e\ud800]|x{100}", page)
    for shown in (r"a\x00b", r"\x1b[31mred", r"\u202eexe.txt", r"half\ud800", "中文"):
        assert shown in page


def test_text_is_one_short_line():
    assert visible(" two\r\n\tlines ") == "two lines"
    assert visible("abcdef", 4) == "abc…"
    assert visible("می\u200cروم") == "می\u200cروم"
    assert visible_name("folder/inside/file.txt", 15) == "folder/in…e.txt"
    shares = [0, 0.0001, 0.052, 0.5, 0.999, 1]
    assert [percent(share) for share in shares] == ["0%", "<0.1%", "5.2%", "50%", ">99%", "100%"]


def test_a_corpus_shows_its_first_rows(tmp_path):
    table = pd.DataFrame({"id": list("abcdefg"), "label": [None, *"xxxyyy"], "text": "cat <b>dog"})
    corpus = dcosim.ingest(table, tmp_path / "c.zarr", min_df=1, max_df=1.0)
    words = words_of(corpus._repr_html_())
    for part in ("7 rows × 2 columns", "2 classes", "cat <b>dog", "2 more rows", "cat, dog"):
        assert part in words


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        *((method, "3 clusters") for method in CLUSTERERS[1:]),
        ("XSim", "rows (300 × 300), columns (120 × 120)"),
        ("XSimClassifier", "Classes: 0, 1, 2"),
        ("MultiXSim", "film (300 × 300), actor (120 × 120)"),
    ],
)
def test_each_fitted_estimator_shows_what_it_learnt(planted, method, expected):
    X = {("film", "actor"): planted} if method == "MultiXSim" else planted
    words = words_of(estimator_html(getattr(dcosim, method)(random_state=0).fit(X)))
    assert words.startswith(f"{method}(random_state=0) Fitted on 300 rows × 120 columns")
    assert expected in words
