"""Draws the charts of `measurements.kit.charts` with Matplotlib."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from basinlab.figures.kit import style
from basinlab.figures.kit.axes import category_ticks
from basinlab.figures.kit.labels import plain
from basinlab.figures.kit.palette import chart_colour
from basinlab.measurements.kit.charts import Chart, Marks, Pixels

MOST_NAMED = 10  # entries in a legend


def _image(ax: Axes, image: Pixels) -> None:
    if image.labels is None:
        style.colourbar(ax, ax.pcolormesh(image.x, image.y, image.values, rasterized=True), plain(image.name))
        return
    values, codes = np.unique(image.values, return_inverse=True)
    colours = ListedColormap([chart_colour(image.labels[value][1]) for value in values])
    ax.pcolormesh(image.x, image.y, codes.reshape(image.values.shape), cmap=colours, rasterized=True)


def _marks(ax: Axes, marks: Marks, log_x: bool) -> None:
    x, y, label = np.asarray(marks.x), np.asarray(marks.y), plain(marks.name) or None
    colours = [chart_colour(each) for each in np.atleast_1d(marks.colour)]
    if marks.kind == "line":
        ax.plot(x[(x > 0) | (not log_x)], y[(x > 0) | (not log_x)], color=colours[0], label=label)
    else:
        ax.scatter(x, y, 14, colours, edgecolors="white", linewidths=0.4, label=label)


def chart_figure(charts: Sequence[Chart], title: str) -> Figure:
    """Returns a figure with a panel for each chart of lines, points and images. Call it within `styled`."""
    figure = Figure((style.WIDTHS["double"], 3.1), layout="constrained")
    figure.suptitle(title.replace("$", r"\$"), wrap=True)
    for ax, chart in zip(figure.subplots(1, len(charts), squeeze=False)[0], charts, strict=True):
        for image in chart.images:
            _image(ax, image)
        for marks in chart.marks:
            _marks(ax, marks, chart.x.log)
        for axis, about in ((ax.xaxis, chart.x), (ax.yaxis, chart.y)):
            axis.set_label_text(plain(about.label))
            if about.log:
                style.log_axis(ax, "x" if axis is ax.xaxis else "y")
            if about.ticks:
                category_ticks(axis, [*map(plain, about.ticks)])
        ax.set_title(plain(chart.title))
        if 0 < (named := len(ax.get_legend_handles_labels()[1])) <= MOST_NAMED:
            ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.25), ncols=2 if named < 5 else 3)
    figure.draw_without_rendering()  # legends under the panels need the layout twice
    return figure
