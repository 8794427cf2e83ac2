"""What a network computes, as one small array and its chart.

With one or two numeric inputs, that is the output over a grid. With more, it is the predictions for a sample
of the training examples: counted by class, or beside their targets.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from basinlab.data import Dataset
from basinlab.measurements.kit.charts import BLACK, Chart, ChartAxis, Marks, Pixels

if TYPE_CHECKING:
    from basinlab.engine.landscape import Objective

TITLE = "What it computes"
MARGIN = 0.15  # of the inputs' range, added on each side of a grid over two inputs
RESOLUTION = 40  # points along each input
MOST_POINTS, MOST_COUNTED = 200, 2000  # training examples that are drawn, and that are counted by class


def input_axes(data: Dataset, resolution: int) -> np.ndarray:
    """Returns the grid along each input, of shape (inputs, resolution), in the user's units."""
    margin = MARGIN if data.inputs.shape[1] > 1 else 0.0
    low, high = data.inputs.min(0), data.inputs.max(0)
    beyond = np.where(high > low, margin * (high - low), 1.0)
    return (np.linspace(low - beyond, high + beyond, resolution) * data.input_scale + data.input_offset).T


def has_grid(data: Dataset) -> bool:
    """Returns whether there are one or two inputs and they are numeric, so that a grid can cover them."""
    return data.inputs.shape[1] in (1, 2) and all(each.levels is None for each in data.features)


def grid_inputs(data: Dataset, axes: np.ndarray) -> np.ndarray:
    """Returns a network's inputs at each point of the grid `input_axes`. The first axis varies fastest."""
    return data.encode(np.stack(np.meshgrid(*axes), -1).reshape(-1, len(axes)))


def _sample(data: Dataset, most: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(len(data.inputs))[:most])


def _shows_classes(data: Dataset) -> bool:
    """A single output over a grid is shown as it is, since its value says more than its class."""
    return data.classes is not None and (not has_grid(data) or data.targets.shape[1] > 1)


def network_outputs(objective: Objective, data: Dataset, weights: np.ndarray) -> np.ndarray:
    """Returns each network's predicted class or first output, on the grid or on the sample of examples."""
    from basinlab.analysis.classes import class_scores, logit_objective
    from basinlab.engine.evaluation import outputs

    if has_grid(data):
        inputs = grid_inputs(data, input_axes(data, RESOLUTION))
    else:
        inputs = data.inputs[_sample(data, MOST_COUNTED if data.classes else MOST_POINTS)]
    if _shows_classes(data):
        return class_scores(outputs(logit_objective(objective), weights, inputs)).argmax(-1)
    return data.decode(outputs(objective, weights, inputs))[..., 0]


def _on_examples(data: Dataset, values: np.ndarray) -> Chart:
    chosen = _sample(data, len(values))
    which = f"{'the' if len(chosen) == len(data.inputs) else 'a sample of'} {len(chosen):,} training examples"
    if data.classes is None or data.labels is None:
        targets, name = data.decode(data.targets[chosen])[:, 0], data.target_names[0]
        ends = [targets.min(), targets.max()]
        marks = [Marks("line", ends, ends, BLACK, "a perfect fit"), Marks("points", targets, values)]
        return Chart(
            TITLE, f"Its outputs for {which}.", ChartAxis(f"true {name}"), ChartAxis("output"), marks
        )
    counts, places = np.zeros((len(data.classes),) * 2, int), range(len(data.classes))
    np.add.at(counts, (values, data.labels[chosen]), 1)
    return Chart(
        TITLE,
        f"How it classifies {which}: {np.trace(counts):,} match their labels.",
        ChartAxis("label", ticks=data.classes),
        ChartAxis("predicted class", ticks=data.classes),
        images=[Pixels(places, places, counts, "examples")],
    )


def outputs_chart(data: Dataset, values: np.ndarray) -> Chart:
    """Returns the chart of one row of `network_outputs`."""
    if not has_grid(data):
        return _on_examples(data, values)
    axes, chosen, classes = input_axes(data, RESOLUTION), _sample(data, MOST_POINTS), _shows_classes(data)
    inputs, names = data.inputs[chosen] * data.input_scale + data.input_offset, data.input_names
    labels = np.zeros(len(chosen), int) if data.labels is None else data.labels[chosen]
    what = "predicted class" if classes else "output" if data.classes else data.target_names[0]
    up = inputs[:, 1] if len(axes) == 2 else labels if classes else data.decode(data.targets[chosen])[:, 0]
    examples = [
        Marks("points", inputs[labels == number, 0], up[labels == number], number, name)
        for number, name in enumerate(data.classes or ["training examples"])
    ]
    caption = f"Its {'predicted class' if classes else 'output'} for each input. Dots are training examples."
    if len(axes) == 1:
        side = ChartAxis(what, ticks=data.classes if classes else None)
        line = Marks("line", axes[0], values, BLACK, "the network")
        return Chart(TITLE, caption, ChartAxis(names[0]), side, [*examples, line])
    # The palette's second ten colours are the tints of its first ten, so that the dots stand out.
    regions = {number: (name, number + 10) for number, name in enumerate(data.classes or ())}
    image = Pixels(
        axes[0], axes[1], values.reshape(RESOLUTION, -1), what, labels=regions if classes else None
    )
    return Chart(TITLE, caption, ChartAxis(names[0]), ChartAxis(names[1]), examples, [image])
