"""Single units: the perceptron's hyperplanes and mistakes, and the stability of the linear unit."""

from functools import partial
from typing import Annotated, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from pydantic import Field

from basinlab.analysis.intervals import mean_interval
from basinlab.analysis.perceptron_theory import mistake_bound, widest_margin
from basinlab.build.models import stored_model_kind
from basinlab.errors import InputError
from basinlab.figures.fits import class_points
from basinlab.figures.kit import series, style
from basinlab.figures.kit.axes import spans_decades
from basinlab.figures.kit.base import figure
from basinlab.figures.kit.cells import LEARNING_RATE
from basinlab.figures.kit.labels import key_label
from basinlab.measurements.kit.base import stored_spec
from basinlab.measurements.kit.checks import is_linear_unit
from basinlab.measurements.kit.results import Results
from basinlab.store import records

_PLAIN_DESCENT = {"optimizer.name": "sgd", "optimizer.schedule": "constant", "optimizer.momentum": None}


def _has(results: Results, cell: int, settings: dict[str, Any]) -> bool:
    """Whether a cell has these settings and one learning rate, which `init=plane` may vary."""
    config = results.listing(cell).config
    same = all(config.get(key) == value for key, value in settings.items())
    same = same and not (config.get("optimizer.warmup_epochs") or config.get("data.augment"))
    return same and config["init.name"] != "plane" and config[LEARNING_RATE] > 0


def _one_boundary(results: Results, cell: int) -> bool:
    if not stored_model_kind(results.listing(cell).config).is_single_layer:
        return False
    data = results.data(cell)
    return data.classes is not None and (data.inputs.shape[1], data.targets.shape[1]) == (2, 1)


@figure(suits=_one_boundary, needs="a single unit that divides two classes over two inputs", aspect=0.9)
def hyperplanes(
    ax: Axes, results: Results, cell: int, *, members: Annotated[int, Field(ge=1, le=1000)] = 40
) -> pd.DataFrame:
    """The decision boundary of each of the first members, at the end of its training.

    Args:
        members: How many members to draw.
    """
    data, table = results.data(cell), results.cell_members(cell)[["member", "status"]].head(members)
    weights = results.weights(cell)[:members].astype(float)
    slopes = weights[:, -2:] / data.input_scale
    constant = weights[:, :-2].sum(1) - slopes @ data.input_offset
    for axis, feature in enumerate(data.features):
        if feature.constant is not None:  # the network sees this value whatever the input is
            constant += slopes[:, axis] * feature.constant
            slopes[:, axis] = 0
    class_points(ax, data)
    ax.margins(0.3)
    ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())
    for (a, b), c, status in zip(slopes, constant, table["status"], strict=True):
        if status != "diverged" and (a or b):
            nearest = -c * np.array([a, b]) / (a * a + b * b)
            along = nearest + np.array([-b, a]) / np.hypot(a, b)
            ax.axline(tuple(nearest), tuple(along), color="#444444", alpha=0.45, linewidth=0.6)
    return table.assign(constant=constant, x_weight=slopes[:, 0], y_weight=slopes[:, 1])


def _rosenblatt(results: Results, cell: int) -> bool:
    separates = stored_model_kind(results.listing(cell).config).stop_rule == "separated"
    return separates and _has(results, cell, _PLAIN_DESCENT | {"order.batch_size": 1, "loss.l2": 0})


@figure(suits=_rosenblatt, needs="a perceptron under plain SGD on single examples", panels=series.crowded)
def mistakes(ax: Axes, results: Results, cells: list[int]) -> pd.DataFrame:
    """Each member's mistakes, against Novikoff's bound for its initialization, which is (R/γ)² for zero
    weights. Classes that are not linearly separable have no bound, and are marked at the right edge.
    """

    def draw(cell: int, line: series.Line) -> pd.DataFrame:
        data, config = results.data(cell), results.listing(cell).config
        margin = widest_margin(data.inputs, data.targets, config["model.bias"])
        bound = mistake_bound(margin, results.weights(cell, "start"), config[LEARNING_RATE])
        table = results.cell_members(cell).assign(cell=cell, bound=bound)
        look = dict[str, Any](color=line.colour, linestyle="", label=line.label, alpha=0.6, mew=0)
        if margin.margin:
            ax.plot(bound, table["mistakes"], marker=line.marker, rasterized=len(table) > 1000, **look)
        else:
            edge: dict[str, Any] = {"transform": ax.get_yaxis_transform(), "clip_on": False}
            ax.plot(np.ones(len(table)), table["mistakes"], marker=">", **look | edge)
        return table[["cell", "member", "status", "mistakes", "bound"]]

    table = series.by_line(results, cells, draw)
    if (bounds := table["bound"][np.isfinite(table["bound"])]).size:
        wide = spans_decades(bounds) and table["mistakes"].min() > 0
        ends = [bounds.min() if wide else 0, bounds.max()]
        ax.plot(ends, ends, label="Novikoff's bound", **style.THEORY)
        if wide:
            style.log_axis(ax, "xy")
    ax.set(xlabel="bound on the mistakes", ylabel="mistakes made")
    return table


def _batch_adaline(results: Results, cell: int) -> bool:
    batch_descent = _has(results, cell, _PLAIN_DESCENT | {"order.name": "batch"})
    trained = results.listing(cell).config["train.epochs"] > 0
    return batch_descent and trained and is_linear_unit(stored_spec(results, cell))


def _factors(results: Results, cell: int, optimum: float) -> np.ndarray:
    """Each member's factor per epoch, over its last recorded stretch that rounding has not spoilt."""
    arrays = results.files(cell).arrays(records.CURVES, "epoch", "loss")
    loss, epochs = arrays["loss"], arrays["epoch"]
    excess, stopped = loss.astype(float) - optimum, results.cell_members(cell)["epochs"].to_numpy()
    rounding = np.finfo(loss.dtype).eps * (1000 * optimum + np.finfo(loss.dtype).eps * 1e6 * excess[:, :1])
    clear = np.logical_and.accumulate(
        np.isfinite(excess) & (excess > rounding) & (epochs <= stopped[:, None]), 1
    )
    last, members = clear.sum(1) - 1, np.arange(len(loss))
    with np.errstate(all="ignore"):
        ratio = excess[members, last] / excess[members, last - 1]
        return np.where(last >= 1, ratio ** (0.5 / (epochs[last] - epochs[last - 1])), np.nan)


@figure(
    suits=_batch_adaline,
    needs="an Adaline under plain full-batch gradient descent",
    panels=partial(series.all_but, x=LEARNING_RATE),
    share="y",
)
def stability(ax: Axes, results: Results, cells: list[int]) -> pd.DataFrame:
    """The factor by which an epoch multiplies the distance to the optimum, once the slowest mode dominates.
    The points are measured from the members' losses, with 95% intervals. The dashed line is the largest
    absolute value of 1 − ηλ, for the learning rate η and the Hessian's eigenvalues λ.
    """
    from basinlab.analysis.linear_theory import linear_modes  # imports SciPy's optimizers

    rows = []
    for line in series.lines(results, cells, [LEARNING_RATE]):
        if tied := series.landscape_keys(results, line.cells):
            raise InputError(f"{tied[0]} changes with the learning rate, so no one prediction fits all cells")
        data, config = results.data(line.cells[0]), results.listing(line.cells[0]).config
        modes = linear_modes(data.inputs, data.targets, config["model.bias"], config["loss.l2"])
        # A direction that no input spans holds no loss, so it cannot be seen to shrink.
        values = modes.eigenvalues[modes.eigenvalues > 1e-10 * modes.eigenvalues[-1]]
        lrs, edge = np.array(series.values(results, line.cells, LEARNING_RATE)), 2 / values[-1]
        found = [
            mean_interval(_factors(results, cell, modes.loss), results.design(cell)) for cell in line.cells
        ]
        mean, low, high = zip(*found, strict=True)
        style.bars(ax, lrs, mean, low, high, line.colour, linestyle="", label=line.label or "measured")
        span = np.array([0, 2 / (values[0] + values[-1]), max(edge, lrs.max())])  # its ends and its corner
        predicted = np.abs(1 - np.outer(np.r_[span, lrs], values)).max(1)
        ax.plot(span, predicted[:3], label="predicted", **style.THEORY)
        ax.axvline(edge, color=style.colour(3), linewidth=0.8, label="2/λmax")
        rows += [(c, *f, p, edge) for c, f, p in zip(line.cells, found, predicted[3:], strict=True)]
    ax.axhline(1, color="#999999", linewidth=0.5)
    ax.set(xlabel=key_label(LEARNING_RATE), ylabel="convergence factor per epoch")
    return pd.DataFrame(rows, columns=["cell", "factor", "low", "high", "predicted", "lr_bound"])
