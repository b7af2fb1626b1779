"""The small figures: curves, cluster sizes, and clusters against classes."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from .._display.clusters import COLOURS, colour_of
from .._display.text import for_matplotlib, visible, visible_name
from .._estimators.clusterer import clusters_of
from .._types import Array
from .classes import ClassTable

INK, MUTED, RULE = "#1b2330", "#5b6675", "#d9dee6"
#: More bars than this leave no room for a name beside each.
MOST_BARS = 30


def dress(ax: Axes, x_label: str, y_label: str, boxed: bool = False) -> None:
    ax.set_xlabel(x_label, color=MUTED, fontsize=9.5)
    ax.set_ylabel(y_label, color=MUTED, fontsize=9.5)
    ax.tick_params(length=0, labelcolor=MUTED, labelsize=8.5)
    for name, spine in ax.spines.items():
        spine.set(color=RULE, visible=boxed or name == "bottom")


def _draw_curve(ax: Axes, x: Array, y: Array) -> None:
    marker = "o" if len(x) <= 30 else ""
    ax.plot(x, y, color=COLOURS[0], linewidth=1.8, marker=marker, markersize=3.5)
    ax.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_locator(MaxNLocator(5))
    # A criterion is a huge number whose last digits change: an offset would hide its size.
    if np.abs(y[np.isfinite(y)]).max(initial=0) >= 1e4:
        ax.yaxis.set_major_formatter(EngFormatter(sep=" "))
    else:
        ax.ticklabel_format(axis="y", useOffset=False)
    ax.grid(axis="y", color=RULE, linewidth=0.6)
    ax.set_axisbelow(True)


def draw_criterion(ax: Axes, history: Array) -> None:
    _draw_curve(ax, np.arange(1, len(history) + 1), np.asarray(history))
    dress(ax, "iteration", "criterion")


def draw_cluster_counts(ax: Axes, model: Any) -> None:
    scores = model.cluster_count_scores_.sort_values("n_clusters")
    # Edits change the number of clusters, but not what the fit chose.
    best = scores["n_clusters"][scores["score"].idxmax()]
    chosen = best if clusters_of(model).history else model.n_clusters_
    _draw_curve(ax, scores["n_clusters"].to_numpy(), scores["score"].to_numpy())
    ax.axvline(chosen, color=COLOURS[1], linewidth=1.2, linestyle="--", zorder=1)
    ax.text(
        chosen, 1.02, f"chosen: {chosen}", transform=ax.get_xaxis_transform(),
        color=COLOURS[1], fontsize=9, horizontalalignment="center",
    )  # fmt: skip
    dress(ax, "number of clusters", "score")


def name_rows(ax: Axes, lines: list[str]) -> None:
    lines, properties = for_matplotlib(lines)
    ax.set_yticks(range(len(lines)), lines, **properties)
    ax.set_ylim(len(lines) - 0.5, -0.5)


def caption(cluster: int, title: str, limit: int = 44) -> str:
    return f"{visible(title, limit)}  ({cluster})"


def draw_clusters(ax: Axes, model: Any) -> None:
    table = model.cluster_table()
    shown = table.head(MOST_BARS)
    ax.barh(range(len(shown)), shown["size"], 0.7, color=[*map(colour_of, shown["cluster"])])
    name_rows(ax, [*map(caption, shown["cluster"], shown["title"])])
    some = f"the {len(shown)} largest of {len(table):,} clusters" if len(shown) < len(table) else ""
    dress(ax, "rows", some)


def draw_comparison(ax: Axes, comparison: ClassTable) -> None:
    names, counts = comparison.table()
    shares = counts.toarray() / counts.sum(axis=1)[:, None]
    image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    dress(ax.figure.colorbar(image, ax=ax, shrink=0.6).ax, "", "share of the class")
    name_rows(ax, [visible_name(name, 30) for name in names])
    ax.xaxis.set_major_locator(MaxNLocator(20, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    if comparison.has_unassigned:
        last = counts.shape[1] - 1
        ax.xaxis.set_major_formatter(lambda x, _: f"{x:.0f}" * bool(x < last))
        ax.axvline(last - 0.5, color=MUTED, linewidth=0.8)
    label = "cluster; the last column has the rows in none" if comparison.has_unassigned else ""
    dress(ax, label or "cluster", "", boxed=True)
