"""The landscape between the minima: its disconnectivity graph, what each minimum computes, and hops."""

import math
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm, Normalize, to_rgb
from matplotlib.patches import Rectangle
from matplotlib.ticker import FixedLocator, FuncFormatter
from pydantic import Field

from basinlab.data import Dataset
from basinlab.errors import InputError
from basinlab.figures.fits import class_points, example_points
from basinlab.figures.kit import captions, series, style
from basinlab.figures.kit.axes import category_ticks
from basinlab.figures.kit.base import figure, having
from basinlab.figures.kit.labels import plain
from basinlab.figures.kit.minima import minimum_colour, minimum_label, on_one_landscape
from basinlab.figures.kit.sheets import Sheet
from basinlab.measurements.kit.minima import minimum_id
from basinlab.measurements.kit.results import Results
from basinlab.measurements.saddles.graph import graph_segments, hides_a_branch, stretched_levels
from basinlab.store.results import position

WHOLE_LEAF, SMALLEST_LEAF = 17.0, 2.0  # diameters in points: of a share of 1, and of any share above 0
MOST_TICKS = 14
_HOLLOW: dict[str, Any] = {"marker": "o", "markersize": 3, "markerfacecolor": "white", "markeredgewidth": 0.7}
_BARRIERS = LinearSegmentedColormap.from_list("barriers", ["#ffffff", "#a6a6a6"])


def _has_graph(results: Results, cell: int) -> bool:
    return having("saddles")(results, cell) and results.listing(cell).summary["graph_minima"] > 0


def _stretch(ax: Axes, levels: np.ndarray, places: np.ndarray) -> None:
    """Puts each level at its place on the y axis, with a tick."""
    span = levels[-1] - levels[0]
    knots = np.r_[levels[0] - 10 * span, levels, levels[-1] + 10 * span], np.r_[-10, places, 11]
    ax.set_yscale(
        "function", functions=(lambda y: np.interp(y, *knots), lambda y: np.interp(y, *knots[::-1]))
    )
    ticks = levels[np.unique(np.linspace(0, len(levels) - 1, MOST_TICKS).round().astype(int))]

    def label(level: float, _: int | None) -> str:
        alone = (n for n in range(3, 12) if sum(f"{t:.{n}g}" == f"{level:.{n}g}" for t in ticks) < 2)
        return f"{level:.{next(alone, 12)}g}".replace("-", "−")

    ax.yaxis.set(major_locator=FixedLocator(list(ticks)), major_formatter=FuncFormatter(label))


def _percent(share: float) -> str:
    if 0 < share < 0.01 or 0.99 < share < 1:
        return "<1%" if share < 0.01 else ">99%"
    return f"{share:.0%}"


def _panel_points(ax: Axes) -> float:
    """Estimates a panel's width in points, before the page is laid out. Each y axis takes 0.8 inches."""
    columns = grid.ncols if (grid := ax.get_gridspec()) else 1
    y_axes = 1 if len(ax.get_shared_y_axes().get_siblings(ax)) > 1 else columns
    return 72 * (style.WIDTHS["single" if columns == 1 else "double"] - 0.8 * y_axes) / columns


def _draw_leaf(ax: Axes, row: dict[Any, Any], colour: str, name: str, room: float) -> None:
    """Draws a leaf, with its name and share below it. They are turned upright where there is little room."""
    size = max(WHOLE_LEAF * row["share"] ** 0.5, SMALLEST_LEAF) if row["count"] else _HOLLOW["markersize"]
    look = {"marker": "o", "markersize": size, "markeredgewidth": 0} if row["count"] else _HOLLOW
    ax.plot(row["x0"], row["y0"], color=colour, zorder=3, clip_on=False, **look)
    upright = room < 14
    text = name + ((": " if upright else "\n") + _percent(row["share"]) if row["count"] else "")
    below: dict[str, Any] = {"xytext": (0, -size / 2 - 1.5), "textcoords": "offset points", "va": "top"}
    if room > 5.5:
        ax.annotate(text, (row["x0"], row["y0"]), size=6, ha="center", rotation=90 * upright, **below)


def _shared_axes(results: Results, cells: list[int]) -> str:
    return "y" if on_one_landscape(results, cells) else "none"


def _graph_shows(results: Results, sheet: Sheet) -> str:
    title = f"The minima, and the saddles that join them{captions.for_cells(results, sheet)}."
    branches = sheet.table.query("minimum >= 0 and saddle >= 0")
    if (barriers := branches["y1"] - branches["y0"]).empty:
        return f"{title} No two are known to be joined."
    heights = " to ".join(dict.fromkeys(f"{each:.3g}" for each in (barriers.min(), barriers.max())))
    return f"{title} The barrier to a lower minimum is {heights}."


@figure(
    suits=_has_graph,
    needs="saddles.enabled=true",
    default=True,
    aspect=1.15,
    share=_shared_axes,
    shows=_graph_shows,
)
def disconnectivity(
    ax: Axes,
    results: Results,
    cell: int,
    *,
    most: Annotated[int, Field(ge=1, le=500)] = 16,
    scale: Literal["auto", "linear", "stretched"] = "auto",
) -> pd.DataFrame:
    """The disconnectivity graph. Each leaf is a minimum, with its number, and its area is the share of
    members that settle there. Its branch rises to the lowest loss at which a known path joins it to a lower
    minimum, so the branch's length is that true barrier. Symmetric copies count as one minimum.

    Args:
        most: How many minima to show. They are the lowest one and the most common others.
        scale: Of the loss. `stretched` leaves room between all the levels, so that a tiny barrier shows.
            `auto` chooses it where a linear scale would hide a branch.
    """
    table = graph_segments(results, cell, most)
    leaves, links = table[table["minimum"] >= 0], table[table["minimum"] < 0]
    levels, places = stretched_levels(table)
    stretched = len(levels) > 1 and (scale == "stretched" or (scale == "auto" and hides_a_branch(table)))
    if stretched:
        _stretch(ax, levels, places)
    ax.hlines(links["y0"], links["x0"], links["x1"], "#4d4d4d", linewidth=0.7, zorder=2.5)
    apart = leaves.index[leaves["saddle"] < 0][1:]  # the first tree has the lowest minimum
    room = _panel_points(ax) / (len(leaves) + 0.4)
    for index, row in leaves.to_dict("index").items():
        colour, name = (each(results, cell, row["minimum"]) for each in (minimum_colour, minimum_id))
        ax.vlines(row["x0"], row["y0"], row["y1"], colour, ":" if index in apart else "-", linewidth=1.2)
        _draw_leaf(ax, row, colour, name, room)
    for share in (0.02, 0.1, 0.25):
        key = {"markersize": WHOLE_LEAF * share**0.5, "markeredgewidth": 0}
        ax.plot([], [], "o", color="#808080", label=f"{share:.0%} of members", **key)
    if (leaves["count"] == 0).any():
        ax.plot([], [], color="#808080", linestyle="", label="no member", **_HOLLOW)
    if len(apart):
        ax.plot([], [], ":", color="#808080", label="no path known")
    top = table["y1"].max()
    ax.set(xlim=(-0.7, len(leaves) - 0.3), ylim=(levels[0] - 0.17 * (top - levels[0]), top), xticks=[])
    ax.set_ylabel("training loss (stretched scale)" if stretched else "training loss")
    ax.spines["bottom"].set_visible(False)

    summary, notes = results.listing(cell).summary, []
    if len(leaves) < summary["graph_minima"]:
        notes.append(f"Only {most} minima are drawn: the lowest, and the most common others.")
    if leaves["count"].sum() < summary["census_members"]:
        notes.append("Some members ended in none of the minima that are drawn.")
    if not summary["saddle_search_exhausted"]:
        notes.append("A search ended at its budget, so lower paths may exist.")
    table.attrs["note"] = " ".join(notes)
    return table


def _has_functions(results: Results, cell: int) -> bool:
    return having("saddles")(results, cell) and results.notes(cell, "saddles")["has_functions"]


def _class_image(data: Dataset, outputs: np.ndarray) -> np.ndarray:
    """Colours each point by its class. The colour fades to white as the two highest outputs come to agree."""
    scores = (outputs - data.targets.min()) / np.ptp(data.targets)
    scores = np.concatenate([1 - scores, scores], -1) if scores.shape[-1] == 1 else scores
    lead = np.diff(np.sort(scores, -1)[..., -2:]).clip(0, 1)
    colours = np.array([to_rgb(style.colour(number)) for number in range(scores.shape[-1])])
    return 1 - 0.6 * lead * (1 - colours[scores.argmax(-1)])


def _thumbnails(ax: Axes, count: int) -> list[Axes]:
    """Fills the panel with a grid of small axes, each with room for a title."""
    columns = math.ceil(count**0.5)
    rows = -(-count // columns)
    ax.set(xticks=[], yticks=[], frame_on=False)
    corners = ((place % columns / columns, 1 - (place // columns + 1) / rows) for place in range(count))
    small = [ax.inset_axes((x + 0.04 / columns, y, 0.92 / columns, 1 / rows - 0.07)) for x, y in corners]
    for each in small:
        each.set(xticks=[], yticks=[])
        each.spines[:].set(visible=True, linewidth=1.5)
    return small


@figure(
    suits=_has_functions,
    needs="one or two numeric inputs, and saddles.enabled=true",
    default=True,
    panels=series.landscape_keys,
    shows=lambda results, sheet: f"The output of each minimum's network{captions.for_cells(results, sheet)}.",
    aspect=1.0,
)
def minimum_functions(ax: Axes, results: Results, cells: list[int], *, output: int = 0) -> pd.DataFrame:
    """What each minimum computes. Dots are training examples. With two inputs, each minimum has a map that
    is framed in its colour and titled with its number and loss. A class's colour fades where the network is
    undecided, and the colours of a real output span the range of the targets.

    Args:
        output: The index of the output to draw, unless the figure shows classes over two inputs.
    """
    if not on_one_landscape(results, cells):
        raise InputError("minimum_functions draws one landscape in a panel; choose with where or panels")
    cell, data = cells[0], results.data(cells[0])
    saved = results.arrays(cell, "saddles", "shown", "axes", "outputs")
    minima, axes = np.array(results.listing(cell).minima)[saved["shown"]], saved["axes"]
    output = position("output", output, data.targets.shape[1])
    values = data.decode(saved["outputs"])[..., output]
    losses = results.cell_table(cell, "minima").set_index("minimum")["loss"]
    if len(axes) == 1:
        example_points(ax, data, output)
        ax.locator_params(nbins=5)
        for minimum, curve in zip(minima, values, strict=True):
            label = minimum_label(results, cell, minimum)
            ax.plot(axes[0], curve, color=minimum_colour(results, cell, minimum), linewidth=1, label=label)
    else:
        look: dict[str, Any] = {"extent": axes[:, [0, -1]].ravel(), "origin": "lower", "aspect": "auto"}
        targets = data.decode(data.targets)[:, output]
        norm = Normalize(targets.min(), targets.max())
        for place, small in enumerate(_thumbnails(ax, len(minima))):
            minimum, picture = minima[place], saved["outputs"][place]
            image = small.imshow(
                _class_image(data, picture) if data.classes else values[place], norm=norm, **look
            )
            if data.classes:
                class_points(small, data, shrink=len(minima) ** -0.5)
            small.spines[:].set_color(minimum_colour(results, cell, minimum))
            small.set(xlabel="", ylabel="")
            small.set_title(f"{minimum_id(results, cell, minimum)}: {losses[minimum]:.3g}", size=6, pad=2.5)
        for number, name in enumerate(data.classes or ()):
            style.swatch(ax, style.colour(number), f"class {plain(name)}")
        if not data.classes:
            style.colourbar(ax, image, plain(data.target_names[output]))
        names = [
            f"{plain(n)}, {x[0]:.3g} to {x[-1]:.3g}" for n, x in zip(data.input_names, axes, strict=True)
        ]
        ax.set(xlabel=names[0], ylabel=names[1])
    grid = {name: np.tile(x.ravel(), len(minima)) for name, x in zip("xy", np.meshgrid(*axes), strict=False)}
    table = pd.DataFrame({"minimum": minima.repeat(values[0].size)} | grid | {"output": values.ravel()})
    if len(minima) < results.listing(cell).summary["graph_minima"]:
        table.attrs["note"] = f"Only {len(minima)} minima are drawn: the lowest, and the most common others."
    return table


def _has_hops(results: Results, cell: int) -> bool:
    return bool(results.listing(cell).tables.get("hops"))


@figure(
    suits=_has_hops,
    needs="hops.enabled=true",
    default=True,
    aspect=0.9,
    shows=lambda results, sheet: f"Hops between the minima's basins{captions.for_cells(results, sheet)}.",
)
def hop_matrix(
    ax: Axes, results: Results, cell: int, *, when: Literal["first", "final"] = "first"
) -> pd.DataFrame:
    """Where members that begin in each minimum go. Each bar is a share of its row, with its 95% interval,
    and a full square is 100%. The grey behind it is the true barrier between the two minima, and a frame
    marks the minimum behind the row's lowest saddle. The diagonal holds hops to a symmetric copy.

    Args:
        when: `first` shows where members were first seen outside their basin, and `final` where they ended.
    """
    table = results.cell_table(cell, "hops")
    prefix = "final_" if when == "final" else ""
    origins, minima = np.unique(table["minimum"]), np.unique(table["to_minimum"][table["to_minimum"] >= 0])
    others = table["end"][table["to_minimum"] < 0].unique().tolist()
    table["row"] = np.searchsorted(origins, table["minimum"])
    table["column"] = np.searchsorted(minima, table["to_minimum"])
    for place, end in enumerate(others):
        table.loc[table["end"] == end, "column"] = len(minima) + place

    barriers = table.pivot(index="row", columns="column", values="barrier").to_numpy(float)
    if (barriers > 0).any():
        known = barriers[barriers > 0]
        norm = LogNorm(known.min() / 1.5, known.max() * 1.5)
        style.colourbar(ax, ax.imshow(barriers, _BARRIERS, norm, aspect="auto"), "true barrier")
    for row in table.to_dict("records"):
        x, floor = row["column"], row["row"] + 0.44
        if row["behind_lowest_saddle"]:
            corner = x - 0.45, row["row"] - 0.45
            ax.add_patch(Rectangle(corner, 0.9, 0.9, fill=False, linewidth=0.8, zorder=4, clip_on=False))
        if row[f"{prefix}count"]:
            to = row["minimum"] if row["end"] == "stayed" else row["to_minimum"]
            colour = minimum_colour(results, cell, to, row["end"] == "diverged")
            share, low, high = (0.88 * row[f"{prefix}share{end}"] for end in ("", "_low", "_high"))
            ax.bar(x, -share, 0.7, floor, color=colour)
            ax.vlines(x, floor - low, floor - high, color="black", linewidth=0.6)
    ax.hlines(np.arange(len(origins)) + 0.5, -0.5, barriers.shape[1] - 0.5, "#808080", linewidth=0.3)
    names = [minimum_id(results, cell, minimum) for minimum in minima]
    ax.set_xticks(range(barriers.shape[1]), [*names, *others])
    for label in ax.get_xticklabels()[len(minima) :]:
        label.set_rotation(90)
    category_ticks(ax.yaxis, [minimum_id(results, cell, minimum) for minimum in origins], most=30)
    ax.tick_params(length=0)
    ax.set(xlim=(-0.5, barriers.shape[1] - 0.5), ylim=(len(origins) - 0.5, -0.5), ylabel="from minimum")
    ax.set_xlabel("in the end, at minimum" if prefix else "first hop, to minimum")
    return table.drop(columns=["row", "column"])


@figure(suits=_has_hops, needs="hops.enabled=true", default=True, share="xy")
def hop_times(ax: Axes, results: Results, cell: int) -> pd.DataFrame:
    """The share of the members from each minimum that have not yet been seen outside its basin, with 95%
    intervals. Basins are checked only at some epochs, so a brief excursion can be missed.
    """
    table = results.cell_table(cell, "stays")
    for minimum in np.unique(table["minimum"]):
        curve = table[table["minimum"] == minimum][["epoch", "survival", "survival_low", "survival_high"]]
        epochs, share, low, high = curve.to_numpy().T
        colour, label = minimum_colour(results, cell, minimum), minimum_label(results, cell, minimum)
        style.steps(ax, epochs, share, low, high, colour, label=label)
    style.log_axis(ax, "x")
    ax.set(xlabel="epoch", ylabel="share still in the basin", ylim=(-0.02, 1.02))
    return table
