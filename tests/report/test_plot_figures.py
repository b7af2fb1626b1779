"""`dcosim.plot`."""

import io
import warnings

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from reports import started_from
from samples import blocks
from scipy.cluster.hierarchy import dendrogram
from scipy.spatial.distance import pdist, squareform
from sklearn.exceptions import NotFittedError

import dcosim
from dcosim import plot
from dcosim._report.kinship import Kinship
from dcosim.errors import InputError

MATRIX, CLASSES, _ = blocks(0)


@pytest.fixture
def ax():
    return Figure(layout="constrained").add_subplot()


@pytest.fixture(scope="module")
def model():
    return dcosim.SPLBM(3, init=CLASSES, algorithm="soft").fit(MATRIX)


def row_names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def test_the_matrix_is_drawn_at_its_own_size(model, ax):
    assert plot.matrix(model, MATRIX, ax=ax) is ax
    assert (ax.get_xlim(), ax.get_ylim()) == ((0, 60), (90, 0))
    assert row_names(ax) == ["0", "1", "2"]


def test_the_top_biclusters_are_framed_in_order(ax):
    model = dcosim.XSimBiclustering(3, n_column_clusters=3).fit(MATRIX)
    assert plot.biclusters(model, MATRIX, n=2, ax=ax) is ax
    top = model.ranking_.head(2)
    assert row_names(ax) == top["row_cluster"].astype(str).tolist()
    widths = np.bincount(model.column_labels_)[top["column_cluster"]]
    assert [frame.get_width() for frame in ax.patches] == widths.tolist()


def test_bars_are_cluster_sizes(model, ax):
    assert plot.clusters(model, ax=ax) is ax
    assert [bar.get_width() for bar in ax.patches] == [30, 30, 30]


def test_the_comparison_is_ordered_to_a_diagonal(model, ax):
    assert plot.comparison(model, [["c", "a", "b"][k] for k in CLASSES], ax=ax) is ax
    np.testing.assert_array_equal(ax.images[0].get_array(), np.eye(3))
    assert row_names(ax) == ["c", "a", "b"]


def test_the_curve_of_counts_marks_the_choice(ax):
    model = dcosim.Coclustering(random_state=0).fit(MATRIX)
    curve, choice = plot.cluster_counts(model, ax=ax).lines
    np.testing.assert_array_equal(curve.get_ydata(), model.cluster_count_scores_["score"])
    assert choice.get_xdata()[0] == model.n_clusters_


def test_without_axes_the_criterion_gets_new_ones(model):
    matplotlib.use("agg")
    import matplotlib.pyplot as plt

    ax = plot.criterion(model)
    assert ax is plt.gca()
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), model.criterion_history_)
    plt.close(ax.figure)


def test_any_name_is_drawn_as_text(ax):
    names = [r"$\bad{$", "中文", "a\x00\u202e", "x" * 5_000, "\U0010fffd", "é"]
    table = pd.DataFrame(blocks(0, 6, 6, 2, inside=9)[0], columns=names)
    model = dcosim.SPLBM(2, init=np.arange(6) % 2).fit(table)
    other = Figure(layout="constrained").add_subplot()
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        drawn(plot.clusters(model, ax=ax))
        drawn(plot.comparison(model, names, ax=other))
    assert {r"$\bad{$", r"a\x00\u202e", r"\U0010fffd", "é"} <= set(row_names(other))


@pytest.fixture(scope="module")
def dated():
    """Three clusters with odd titles: cats give way to bonds, and no row is from March."""
    rows = [("cat dog", 1, "_web")] * 6 + [("cat dog", 2, "$x^$")] * 3 + [("bond fund", 2, None)]
    rows += [("bond fund", 4, "_web")] * 4 + [("rain snow", 1, "_web")] * 2
    table = pd.DataFrame(rows, columns=["text", "month", "$\\by$"])
    table["day"] = pd.to_datetime([f"2024-0{month}-15" for month in table["month"]])
    corpus = dcosim.ingest(table, time="day", keep=["$\\by$"], min_df=1)
    model = started_from(pd.factorize(table["text"])[0], corpus)
    return model.rename({0: r"$\bad{$", 1: "_bonds", 2: "rain"})


def drawn(ax):
    ax.figure.savefig(io.BytesIO())
    return ax


def test_trends_are_lines_of_shares_or_rows(dated, ax):
    legend = drawn(plot.trends(dated, "month", ax=ax)).get_legend()
    names = [text.get_text() for text in legend.get_texts()]
    assert names == ["_bonds  (1)", "rain  (2)", r"$\bad{$  (0)"]
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), [0, 0.25, np.nan, 1])
    [line] = plot.trends(dated, "month", 0, share=False, ax=Figure().add_subplot()).lines
    assert line.get_ydata().tolist() == [6, 3, 0, 0]
    assert len(plot.trends(dated, "year", ax=Figure().add_subplot()).lines) == 3


def test_a_breakdown_has_each_groups_shares(dated, ax):
    drawn(plot.breakdown(dated, "$\\by$", ax=ax))
    assert [label.get_text() for label in ax.get_xticklabels()] == ["$x^$", "_web", "(missing)"]
    expected = [[1, 6 / 12, 0], [0, 4 / 12, 1], [0, 2 / 12, 0]]
    np.testing.assert_allclose(ax.images[0].get_array(), expected)


def test_the_tree_is_scipys(dated, ax):
    expected = dendrogram(dated.linkage_, no_plot=True)
    drawn(plot.tree(dated, ax=ax))
    assert [name[-2] for name in row_names(ax)] == expected["ivl"]
    forks = sorted(fork.T.tolist() for fork in ax.collections[0].get_segments())
    places = (np.array(expected["icoord"]) - 5) / 10
    np.testing.assert_allclose(forks, sorted(np.stack([expected["dcoord"], places], 1).tolist()))


def test_discs_have_the_clusters_sizes_and_titles(dated, ax):
    areas = np.array([disc.radius**2 for disc in drawn(plot.map(dated, ax=ax)).patches])
    np.testing.assert_allclose(areas / areas.sum(), [9 / 16, 5 / 16, 2 / 16])
    assert [text.get_text() for text in ax.texts] == [r"$\bad{$", "_bonds", "rain"]


@pytest.mark.parametrize("count", [6, 40])
def test_the_map_keeps_families_together_and_discs_apart(count):
    families = np.arange(count) % 3
    cosines = 0.8 * (families[:, None] == families) + 0.2 * np.eye(count)
    table = pd.DataFrame({"cluster": range(count), "size": 5})
    kinship = Kinship(table, cosines, np.empty((0, 4)))
    distances = squareform(pdist(kinship.places)) + 1e9 * np.eye(count)
    assert families[distances.argmin(axis=1)].tolist() == families.tolist()
    assert distances.min() > 1.9 * kinship.radii[0]


def test_errors_say_what_to_do(model):
    ward = dcosim.XSimCoclustering(3).fit(MATRIX)
    for message, draw in {
        "XSimCoclustering does not have. Fit Coclustering, SPLBM": lambda: plot.criterion(ward),
        "Fit XSimBiclustering": lambda: plot.biclusters(model, MATRIX),
        "n_clusters='auto'": lambda: plot.cluster_counts(model),
        "this XSim does not have": lambda: plot.clusters(dcosim.XSim().fit(MATRIX)),
        "cannot label new ones": lambda: plot.matrix(ward, MATRIX[:10]),
        "No row of X falls in a cluster": lambda: plot.matrix(model, 0 * MATRIX[:10]),
        "have no dates": lambda: plot.trends(model),
        "No field 'channel' was kept": lambda: plot.breakdown(model, "channel"),
        "takes a fitted model first": lambda: plot.matrix(MATRIX, model),
        "each of the 90 rows, but it is None": lambda: plot.comparison(model, None),
        "nothing to compare": lambda: plot.comparison(model, [None] * 90),
    }.items():
        with pytest.raises(InputError, match=message):
            draw()
    with pytest.raises(NotFittedError):
        plot.criterion(dcosim.SPLBM())
