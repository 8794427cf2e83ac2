"""What the trained networks compute, over one input or two."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from basinlab.data import Dataset
from basinlab.figures.kit import captions, style
from basinlab.figures.kit.base import Suits, figure
from basinlab.figures.kit.labels import plain
from basinlab.figures.kit.sheets import Sheet
from basinlab.measurements.kit.results import Results
from basinlab.store.results import position

MOST_POINTS = 2000  # training examples on one panel


def _saved(kind: str) -> Suits:
    def suits(results: Results, cell: int) -> bool:
        return "fits" in results.listing(cell).analyses and results.notes(cell, "fits")["kind"] == kind

    return suits


def _enough(results: Results, cells: list[int]) -> bool:
    """Whether these cells are a quarter of the sweep. The first few cells of a large one say little."""
    return 4 * len(cells) >= len(results.manifest.cells)


def _training_sample(data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Returns the indices of a seeded sample of training examples, and their unscaled inputs."""
    chosen = np.sort(np.random.default_rng(0).permutation(len(data.inputs))[:MOST_POINTS])
    return chosen, data.inputs[chosen] * data.input_scale + data.input_offset


def example_points(ax: Axes, data: Dataset, output: int) -> None:
    """Draws the training examples of a task with one input, against one of their targets."""
    chosen, inputs = _training_sample(data)
    targets = data.decode(data.targets[chosen])[:, output]
    ax.scatter(inputs[:, 0], targets, 4, "#777777", lw=0, label="training examples")
    ax.set(xlabel=plain(data.input_names[0]), ylabel=plain(data.target_names[output]))


def class_points(ax: Axes, data: Dataset, shrink: float = 1.0) -> None:
    """Draws the training examples of a task with two inputs, with a marker and a colour for each class."""
    assert data.classes is not None and data.labels is not None
    chosen, inputs = _training_sample(data)
    size = shrink * (30 if len(chosen) <= 16 else 9 if len(chosen) <= 300 else 4)
    look: dict[str, Any] = {"edgecolors": "black", "linewidths": 0.2, "zorder": 3}
    for number, name in enumerate(data.classes):
        x, y = inputs[data.labels[chosen] == number].T
        label = plain(name) if len(data.classes) <= 30 else None
        ax.scatter(x, y, s=size, c=style.colour(number), marker=style.marker(number), label=label, **look)
    ax.set(xlabel=plain(data.input_names[0]), ylabel=plain(data.input_names[1]))


def _regions_show(results: Results, sheet: Sheet) -> str:
    title = captions.over_axes(results, sheet, "the class that the trained networks predict")
    if "agreement" not in sheet.table:
        return title
    means = sheet.table.groupby("cell")["agreement"].mean().reset_index()
    subject = "Averaged over the area, the share of members that agree with the majority"
    return f"{title} {captions.extremes(results, means, 'agreement', subject)}"


@figure(
    suits=_saved("regions"),
    shows=_regions_show,
    needs="classes over two inputs, and fits.enabled=true",
    default=_enough,
    aspect=0.9,
)
def regions(ax: Axes, results: Results, cell: int) -> pd.DataFrame:
    """Decision regions, with the training examples on top. The colour is the class that most members predict,
    and is paler where they disagree. The lines are the decision boundaries of one member, by default the one
    with the median loss.
    """
    data, saved = results.data(cell), results.arrays(cell, "fits")
    assert data.classes is not None
    x, y, votes, scores = saved["x"], saved["y"], saved["votes"], saved["scores"]
    class_points(ax, data)
    ax.set(xlim=(x[0], x[-1]), ylim=(y[0], y[-1]))
    if not len(saved["members"]):
        ax.set_title("all diverged")
        return pd.DataFrame({"cell": []}, dtype=int)
    winner, agreement, chance = votes.argmax(0), votes.max(0) / len(saved["members"]), 1 / len(votes)
    colours = np.array([to_rgb(style.colour(number)) for number in range(len(votes))])
    strength = 0.5 * (agreement - chance)[..., None] / (1 - chance)
    half = (x[1] - x[0]) / 2, (y[1] - y[0]) / 2
    extent = (x[0] - half[0], x[-1] + half[0], y[0] - half[1], y[-1] + half[1])
    ax.imshow(1 - strength * (1 - colours[winner]), extent=extent, origin="lower", aspect="auto")
    names, (across, up) = np.array(data.classes), np.meshgrid(x, y)
    columns = {"x": across, "y": up, "class": names[winner], "agreement": agreement}
    table = pd.DataFrame({name: values.ravel() for name, values in columns.items()})
    if results.cell_members(cell)["status"][results.notes(cell, "fits")["member"]] == "diverged":
        table.attrs["note"] = "The member in fits.member diverged, so it has no boundaries."
        return table.assign(member_class=None)
    own = scores.argmax(0)
    for number in np.unique(own)[:-1]:  # the last class's boundaries are all another's too
        lead = scores[number] - np.delete(scores, number, 0).max(0)
        ax.contour(x, y, lead, [0], colors="black", linewidths=0.6)
    return table.assign(member_class=names[own].ravel())


@figure(
    suits=_saved("functions"), needs="one numeric input, and fits.enabled=true", default=_enough, share="xy"
)
def functions(ax: Axes, results: Results, cell: int, *, output: int = 0) -> pd.DataFrame:
    """The fitted functions and the training examples. The band holds the middle 90% of the members. It shows
    their spread, and is not a confidence interval for the true function.

    Args:
        output: The index of the output to draw.
    """
    data, saved = results.data(cell), results.arrays(cell, "fits")
    output = position("output", output, data.targets.shape[1])
    example_points(ax, data, output)
    if not len(saved["members"]):
        ax.set_title("all diverged")
        return pd.DataFrame({"cell": []}, dtype=int)
    low, median, high = np.quantile(saved["outputs"][..., output], [0.05, 0.5, 0.95], axis=0)
    style.band(ax, saved["x"], median, low, high, style.colour(0), label="median of the members")
    return pd.DataFrame({"x": saved["x"], "median": median, "quantile_05": low, "quantile_95": high})
