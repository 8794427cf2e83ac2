"""One member, update by update."""

from typing import Annotated, Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from pydantic import Field

from basinlab.build.models import network, stored_model_kind
from basinlab.figures.kit import series, style
from basinlab.figures.kit.base import figure, having
from basinlab.figures.kit.labels import plain
from basinlab.measurements.kit.base import stored_spec
from basinlab.measurements.kit.checks import is_linear_unit
from basinlab.measurements.kit.results import Results
from basinlab.store.results import position

UpdateNumber = Annotated[int, Field(ge=0)]
_NEEDS = "online.enabled=true"


@figure(suits=having("online"), needs=_NEEDS, default=True, aspect=0.4, share="xy")
def signals(
    ax: Axes,
    results: Results,
    cell: int,
    *,
    show: Literal["error", "output"] = "error",
    unit: int = 0,
    first: UpdateNumber = 0,
    last: UpdateNumber | None = None,
) -> pd.DataFrame:
    """One member as an online filter. Each example is evaluated with the weights from before its own update.

    Args:
        show: Whether to draw the "error" or the "output" beside the target.
        unit: The index of the output unit.
        first: The first update to draw.
        last: The last update to draw. By default, the last one that was saved.
    """
    data, config = results.data(cell), results.listing(cell).config
    table = results.cell_table(cell, "online")
    chosen = table["unit"] == position("unit", unit, data.targets.shape[1])
    table = table[chosen & table["update"].between(first, np.inf if last is None else last)]
    name = plain(data.target_names[unit])
    ax.plot(table["update"], table["target"], color="#b0b0b0", linewidth=0.6, label=name)
    ax.plot(
        table["update"], table[show], color=style.colour(0), linewidth=0.8, label=f"{show} before the update"
    )
    if config["data.name"] == "noise_cancel" and show == "error":
        table = table.assign(signal=np.sin(2 * np.pi * table["example"] / config["data.period"]))
        ax.plot(table["update"], table["signal"], label="noise-free signal", **style.THEORY)
    style.whole_ticks(ax)
    ax.set(xlabel="update", ylabel=name, xmargin=0)
    return table


def _weight_names(results: Results, cell: int, count: int) -> list[str]:
    """A single unit's weights are named after its inputs, and any others by their flat index."""
    config = results.listing(cell).config
    names = ["bias"] * config["model.bias"] + list(results.data(cell).input_names)
    built_in = stored_model_kind(config).build is network and not config["model._target_"]
    single = built_in and len(names) == count and not config["model.hidden"]
    return names if single else [f"w{index}" for index in range(count)]


@figure(suits=having("online"), needs=_NEEDS, default=True, share="y")
def weight_paths(
    ax: Axes, results: Results, cell: int, *, first: UpdateNumber = 0, last: UpdateNumber | None = None
) -> pd.DataFrame:
    """One member's weights after each update. For a linear unit, the dashed lines are the least-squares
    weights.

    Args:
        first: The first update to draw.
        last: The last update to draw. By default, the last one that was saved.
    """
    config, data = results.listing(cell).config, results.data(cell)
    weights = results.arrays(cell, "online")["weights"][first : None if last is None else last + 1]
    updates, names = first + np.arange(len(weights)), _weight_names(results, cell, weights.shape[1])
    shown, note = series.thinned(range(len(names)), "weights", hint="")
    optimum = np.full(len(names), np.nan)
    if is_linear_unit(stored_spec(results, cell)):
        from basinlab.analysis.linear_theory import linear_modes  # imports SciPy's optimizers

        optimum = linear_modes(
            data.inputs, data.targets, config["model.bias"], config["loss.l2"]
        ).optimum.ravel()
    tables = []
    for number, index in enumerate(shown):
        # Each thinner than the last, so that weights which coincide all stay visible.
        width = 2.4 - 0.8 * number if len(shown) <= 3 and len(updates) <= 100 else 0.9
        look = {"color": style.colour(number), "linewidth": width, "label": plain(names[index])}
        ax.step(updates, weights[:, index], where="post", **look)  # type: ignore[arg-type]
        if np.isfinite(optimum[index]):
            ax.axhline(optimum[index], **style.THEORY | {"linewidth": 0.6})
        columns = {"weight": names[index], "value": weights[:, index], "least_squares": optimum[index]}
        tables.append(pd.DataFrame({"update": updates} | columns))
    style.whole_ticks(ax)
    ax.set(xlabel="update", ylabel="weight")
    table = pd.concat(tables)
    table.attrs["note"] = note
    return table
