"""The pictures of the matrix: all of it, and its top biclusters."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Rectangle

from .._display.clusters import COLOURS, is_biclustering
from .._display.text import plural
from .._types import Array
from .binning import Grid, Side, bin_matrix
from .charts import INK, RULE, dress
from .sample import Sample

TOP_BICLUSTERS = 6
#: The least distance between two clusters' numbers, as a share of the axis.
_LABEL_GAP = 0.034
#: With more clusters than this, lines between them would hide the cells.
_MOST_RULED = 40


def _tinted(grid: Grid, colours: dict[int, int]) -> Array:
    """Return each cell's colour: its row cluster's, from white if usual to full if densest."""
    # The blocks of k clusters cover about 1/k of the grid: their denser part sets the scale.
    low, high = np.quantile(grid.values, [0.2, 1 - 0.2 / max(len(grid.rows.clusters), 4)])
    high = high if high > low else grid.values.max()
    depth = np.clip((grid.values - low) / (high - low), 0, 1) if high > low else grid.values > 0
    tints = to_rgba_array([COLOURS[colours[cluster]] for cluster in grid.rows.bin_clusters])[:, :3]
    return 1 - depth[:, :, None] * (1 - tints[:, None, :])


def _number_clusters(axis: Axis, side: Side) -> None:
    """Number as many clusters as there is room for, the largest first."""
    middles, gap = (side.borders[:-1] + side.borders[1:]) / 2, _LABEL_GAP * side.borders[-1]
    if axis.axis_name == "x":  # type: ignore[attr-defined]
        gap *= max(1, 0.7 * len(str(side.clusters.max())))
    shown: list[int] = []
    for place in np.argsort(-np.diff(side.borders), kind="stable"):
        if np.all(np.abs(middles[shown] - middles[place]) >= gap):
            shown.append(place)
    shown.sort()
    axis.set_ticks(middles[shown], [str(cluster) for cluster in side.clusters[shown]])


def _draw_grid(ax: Axes, grid: Grid, legend: str, colours: dict[int, int]) -> None:
    rows, columns = grid.rows, grid.columns
    if grid.is_signed:
        reach = np.quantile(np.abs(grid.values), 0.98) or 1.0
        mesh = ax.pcolormesh(
            columns.edges, rows.edges, grid.values, cmap="RdBu_r", vmin=-reach, vmax=reach
        )
        bar = ax.figure.colorbar(mesh, ax=ax, fraction=0.04, pad=0.02, shrink=0.6, aspect=24)
        dress(bar.ax, "", legend)
    else:
        mesh = ax.pcolormesh(columns.edges, rows.edges, _tinted(grid, colours))
    mesh.set_rasterized(True)
    rule = {"color": "white", "lw": 1.2} if grid.is_signed else {"color": RULE, "lw": 0.5}
    if max(len(rows.clusters), len(columns.clusters)) <= _MOST_RULED:
        ax.hlines(rows.borders[1:-1], 0, columns.borders[-1], **rule)  # type: ignore[arg-type]
        ax.vlines(columns.borders[1:-1], 0, rows.borders[-1], **rule)  # type: ignore[arg-type]
    ax.set(xlim=(0, columns.borders[-1]), ylim=(rows.borders[-1], 0))
    _number_clusters(ax.xaxis, columns)
    _number_clusters(ax.yaxis, rows)


def draw_matrix(
    ax: Axes, model: Any, sample: Sample, nouns: tuple[str, str], colours: dict[int, int]
) -> None:
    legend = "standardised value" if is_biclustering(model) else "mean value"
    _draw_grid(ax, bin_matrix(sample, model.column_labels_), legend, colours)
    dress(ax, f"{plural(nouns[1])}, by cluster", f"{plural(nouns[0])}, by cluster", boxed=True)


def draw_biclusters(
    ax: Axes, model: Any, sample: Sample, nouns: tuple[str, str], count: int = TOP_BICLUSTERS
) -> None:
    top = model.ranking_[sample.sizes[model.ranking_["row_cluster"]] > 0].head(count)
    grid = bin_matrix(sample, model.column_labels_, top["row_cluster"].to_numpy(), even=True)
    _draw_grid(ax, grid, "standardised value", {})
    for rows, columns in zip(top["row_cluster"], top["column_cluster"], strict=True):
        if rows in grid.rows.clusters and columns in grid.columns.clusters:
            (low, high), (left, right) = grid.rows.span(rows), grid.columns.span(columns)
            frame = Rectangle((left, low), right - left, high - low, fill=False, clip_on=False)
            frame.set(edgecolor=INK, linewidth=1.3, zorder=3)
            ax.add_patch(frame)
    dress(ax, f"{plural(nouns[1])}, by cluster", f"{nouns[0]} clusters, best first", boxed=True)
