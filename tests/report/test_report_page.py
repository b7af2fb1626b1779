"""What the report and the notebook reprs say."""

import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from reports import cards_of, report_of, started_from, words_of
from samples import blocks

import dcosim
from dcosim._corpus.corpus import dataset_of
from dcosim._display.text import percent, visible, visible_name
from dcosim._estimators.given_rows import LabelledRows
from dcosim._estimators.notebook import estimator_html
from dcosim._report import classes
from dcosim._report import sample as sampling
from dcosim._report.binning import MOST_BINS, bin_matrix
from dcosim._report.classes import MOST_CLASSES, ClassTable
from dcosim._report.sample import Sample
from dcosim._storage.csr import StoredCSR

CLUSTERERS = ["Coclustering", "SPLBM", "PLBM", "XSimCoclustering", "XSimBiclustering"]


def relabel(model, **labels):
    model._change(_clusters=replace(model._clusters, **labels))


@pytest.fixture(scope="module")
def planted():
    return dcosim.datasets.make_corpus(300, 120, 3, random_state=0)


@pytest.mark.parametrize("method", CLUSTERERS)
def test_each_clusterer_gets_its_own_figures(planted, method):
    model = getattr(dcosim, method)(3, random_state=0).fit(planted)
    page = report_of(model, planted)
    for size in np.bincount(model.row_labels_):
        assert f"<b>{size} {'genes' if method == 'XSimBiclustering' else 'rows'}" in page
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


def test_cards_agree_with_the_models_tables(planted):
    model = started_from(np.minimum(np.arange(300) // 70, 2), planted)
    cards, table, top = cards_of(model, planted), model.cluster_table(), model.top_columns(12)
    shown = [[card.number, card.title, card.size, card.nearest[0][0]] for card in cards]
    assert shown == table[["cluster", "title", "size", "nearest"]].to_numpy().tolist()
    for card in cards:
        expected = top[top["cluster"] == card.number]["name"].astype(str).tolist()
        assert [name for name, _ in card.terms] == expected


def test_edits_carry_into_the_page():
    corpus = dcosim.datasets.make_corpus(300, 120, 5, random_state=0)
    model = dcosim.Coclustering(5, random_state=0).fit(corpus)
    page = report_of(model.merge([1, 3]).set_aside([0]).rename({4: "Lost <cards>"}), corpus)
    assert re.findall(r'id="cluster-(\d+)"', page) == ["1", "2", "4"]
    assert set(re.findall(r'href="#cluster-(\d+)"', page)) == {"1", "2", "4"}
    size, aside = np.sum(model.labels_ == 4), np.sum(model.labels_ < 0)
    for part in ("3 clusters in", f"4 Lost <cards> {size} rows", f"No cluster holds {aside} rows"):
        assert part in words_of(page)
    shown = words_of(estimator_html(model))
    assert f"3 clusters · {aside} rows in none" in shown
    assert (shown.count("●"), "4 Lost <cards>" in shown) == (3, True)
    [lone] = cards_of(model.coarsen(1), corpus)
    assert lone.terms[0][0] == str(corpus.to_scipy().sum(axis=0).argmax())
    assert "1 cluster in" in words_of(report_of(model, corpus))


def test_empty_clusters_are_counted(planted):
    model = started_from(planted.labels, planted)
    relabel(model, labels=np.where(model.row_labels_ == 1, 0, model.row_labels_))
    assert "Only 2 of the clusters received any rows" in words_of(report_of(model, planted))


def test_a_bicluster_lists_all_its_members_and_no_others():
    matrix = pd.DataFrame(blocks(0)[0], [f"g{n}" for n in range(90)], [f"t{n}" for n in range(60)])
    corpus = dcosim.ingest(matrix).select_rows(slice(80))
    model = dcosim.XSimBiclustering(3, n_column_clusters=6).fit(corpus)
    for card, best in zip(cards_of(model, corpus), model.ranking_.itertuples(), strict=True):
        genes = model.row_names_[model.row_labels_ == best.row_cluster]
        conditions = model.column_names_[model.column_labels_ == best.column_cluster]
        assert sorted(each.name for each in card.examples) == sorted(genes)
        assert sorted(name for name, _ in card.terms) == sorted(conditions)
    words = words_of(report_of(model, corpus))
    assert "genes; 10 more filtered out80" in words
    assert set(model.row_names_) <= set(words.split())


def test_cells_and_genes_are_called_so(tmp_path):
    import anndata

    matrix, cells, _ = blocks(0)
    matrix[:, :7] = 0
    dcosim.ingest(anndata.AnnData(matrix), tmp_path / "cells", min_df=1)
    corpus = dcosim.open_corpus(tmp_path / "cells").select_columns(50)
    started_from(cells, corpus).save(tmp_path / "model")
    words = words_of(report_of(dcosim.load(tmp_path / "model"), corpus))
    for part in ("30 cells", "Top genes", "genes; 10 more filtered out50"):
        assert part in words
    assert not re.search(r"\b(rows?|columns?)\b", words)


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
    relabel(model, column_labels=(model.column_labels_ + 1) % 3)
    grid = bin_matrix(Sample.of(model, LabelledRows.of(model, corpus)), model.column_labels_)
    assert max(grid.values.shape) <= MOST_BINS
    places = np.argsort(grid.columns.clusters)[grid.columns.bin_clusters]
    on_diagonal = grid.rows.bin_clusters[:, None] == places
    assert np.quantile(grid.values[on_diagonal], 0.01) > 1
    assert np.quantile(grid.values[~on_diagonal], 0.99) < 1


def test_a_large_corpus_is_sampled_and_no_cluster_is_missed(tmp_path, monkeypatch):
    corpus = dcosim.datasets.make_corpus(20_000, 90, 3, tmp_path / "c.zarr", 20, random_state=0)
    model = started_from(corpus.labels, corpus)
    relabel(model, labels=np.where(np.arange(20_000) == 100, 2, model.row_labels_ % 2))
    read, rows_read = StoredCSR.read, []

    def counting(self, start, stop):
        rows_read.append(stop - start)
        return read(self, start, stop)

    monkeypatch.setattr(sampling, "MOST_ROWS", 640)
    monkeypatch.setattr(StoredCSR, "read", counting)
    words = words_of(report_of(model, corpus))
    assert 640 < sum(rows_read) <= 648
    assert f"a sample of {sum(rows_read)} rows" in words
    assert "Typical rows row 100 " in words


def test_every_class_is_listed_up_to_a_bound_and_missing_ones_left_out(planted, monkeypatch):
    labels = np.array([None if row < 50 else f"class {row}" for row in range(300)])
    model = started_from(planted.labels, planted)
    names, counts = ClassTable.of(labels, model.row_labels_, 3).table()
    assert (len(names), names[-1]) == (MOST_CLASSES, "(211 other classes)")
    assert counts.sum(axis=0).tolist() == np.bincount(model.row_labels_[50:]).tolist()
    corpus = dcosim.Corpus(replace(dataset_of(planted), labels=labels))
    listed = re.compile(r'<th scope="row"><bdi>(.*?)<')
    assert sorted(listed.findall(report_of(model, corpus))) == sorted(labels[50:])
    monkeypatch.setattr(classes, "MOST_LISTED", 100)
    assert listed.findall(report_of(model, corpus))[99:] == ["(151 other classes)"]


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
