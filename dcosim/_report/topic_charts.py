"""The figures of titled clusters: over time, by group, as a tree and on a map."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.patches import Circle
from matplotlib.ticker import PercentFormatter

from .._display.clusters import COLOURS, colour_of
from .._display.text import for_matplotlib, visible, visible_name
from .._results.periods import PERIODS
from .charts import INK, MUTED, RULE, caption, dress, name_rows
from .classes import MISSING
from .kinship import MAP_SIZE, Kinship

MOST_NAMED_LEAVES = 200
_MOST_GROUPS = 20
#: The size of the map's names: in points, and in the map's units at the default size of figure.
_MAP_POINTS, _MAP_UNITS = 8, 11.5


def draw_trends(ax: Axes, trends: pd.DataFrame, period: str, clusters: list[int], of: str) -> None:
    table = trends.pivot(index="period", columns="cluster", values=of)
    starts = pd.period_range(table.index[0], table.index[-1], freq=PERIODS[period]).start_time
    # A period with no rows has no shares, so the lines break there.
    table = table.reindex(starts, fill_value=0 if of == "rows" else float("nan"))
    titles = trends.groupby("cluster")["title"].first()
    style: Any = {"marker": "o", "markersize": 3 if len(table) <= 60 else 1, "linewidth": 1.6}
    lines = [ax.plot(table[c], color=colour_of(n), **style)[0] for n, c in enumerate(clusters)]
    names, properties = for_matplotlib([caption(c, titles[c], 34) for c in clusters])
    place: Any = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.09), "ncols": 2}
    legend = ax.legend(lines, [""] * len(lines), frameon=False, fontsize=8.5, **place)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, **properties)
    ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=9))
    ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    if of == "share":
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set_ylim(bottom=0)
    ax.grid(axis="y", color=RULE, linewidth=0.6)
    dress(ax, "", f"share of the {period}" if of == "share" else f"rows in the {period}")


def draw_breakdown(ax: Axes, breakdown: pd.DataFrame, clusters: pd.DataFrame) -> None:
    codes, values = pd.factorize(breakdown.iloc[:, 0], use_na_sentinel=False)
    shown = breakdown.groupby(codes)["rows"].sum().nlargest(_MOST_GROUPS).index.sort_values()
    some = breakdown[["cluster", "share"]].assign(code=codes).loc[lambda t: t["code"].isin(shown)]
    shares = some.pivot(index="cluster", columns="code", values="share")
    shares = shares.reindex(index=clusters["cluster"], columns=shown).fillna(0)
    image = ax.imshow(shares, cmap="Blues", vmin=0, aspect="auto", interpolation="nearest")
    bar = ax.figure.colorbar(image, ax=ax, shrink=0.6, format=PercentFormatter(1))
    dress(bar.ax, "", "share of the group")
    name_rows(ax, [*map(caption, clusters["cluster"], clusters["title"])])
    names = [MISSING if pd.isna(value) else visible_name(value, 20) for value in values[shown]]
    [field, *names], properties = for_matplotlib([visible(breakdown.columns[0]), *names])
    ax.set_xticks(range(len(names)), names, rotation=45, ha="right", **properties)
    some_values = f": the {len(shown)} commonest of {len(values):,}" * (len(shown) < len(values))
    dress(ax, field + some_values, "", boxed=True)
    ax.xaxis.label.set(**properties)


def draw_tree(ax: Axes, kinship: Kinship) -> None:
    forks, leaves = kinship.forks(), kinship.table.iloc[kinship.leaves]
    colours = [MUTED if colour < 0 else COLOURS[colour] for colour, _ in forks]
    ax.add_collection(LineCollection([corners for _, corners in forks], colors=colours))
    ax.set(xlim=(0, 1.03 * kinship.linkage[:, 2].max(initial=0) or 1), yticks=[])
    ax.set_ylim(len(leaves) - 0.5, -0.5)
    if len(leaves) <= MOST_NAMED_LEAVES:
        name_rows(ax, [*map(caption, leaves["cluster"], leaves["title"])])
    dress(ax, "distance at which clusters join", "")


def draw_map(ax: Axes, kinship: Kinship) -> None:
    for number, place, radius in zip(kinship.numbers, kinship.places, kinship.radii, strict=True):
        colour = COLOURS[kinship.colours[number]]
        ax.add_patch(Circle(place, radius, facecolor=to_rgba(colour, 0.3), edgecolor=colour))
    names, properties = for_matplotlib([visible(title, 20) for title in kinship.table["title"]])
    for line, (x, y) in kinship.name_places(names, _MAP_UNITS).items():
        ax.text(
            x, y, names[line], color=INK, size=_MAP_POINTS, ha="center", va="center", **properties
        )
    ax.set(xlim=(0, MAP_SIZE[0]), ylim=(MAP_SIZE[1], 0), aspect="equal")
    ax.set_axis_off()
