"""Draws one member of a stored sweep, which needs no new sweep and writes nothing to the store."""

from pathlib import Path

import numpy as np

from basinlab.build.targets import Targets
from basinlab.figures import drawings
from basinlab.figures.kit.charts import chart_figure
from basinlab.figures.kit.fonts import fill_gaps
from basinlab.figures.kit.options import Arrangement
from basinlab.figures.kit.sheets import Sheet
from basinlab.measurements.kit.charts import BLACK, Chart, ChartAxis, Marks, loss_chart
from basinlab.measurements.kit.checks import check_replay
from basinlab.measurements.kit.minima import minimum_name
from basinlab.measurements.kit.outputs import network_outputs, outputs_chart
from basinlab.measurements.kit.paths import path_chart, training_paths
from basinlab.measurements.kit.results import Results
from basinlab.measurements.kit.settings import cell_words
from basinlab.runner.rebuilding import stored_job, stored_objective
from basinlab.store import records
from basinlab.store.disk import bytes_files
from basinlab.store.outputs import write_outputs
from basinlab.store.results import position

MOST_WEIGHTS = 2000  # points in a panel


def _weights_chart(initial: np.ndarray, final: np.ndarray) -> Chart:
    shown = np.random.default_rng(0).permutation(len(initial))[:MOST_WEIGHTS]
    ends = [initial.min(), initial.max()]
    name = "a weight" if len(shown) == len(initial) else f"{len(shown):,} random weights"
    marks = [
        Marks("line", ends, ends, BLACK, "unchanged"),
        Marks("points", initial[shown], final[shown], 0, name),
    ]
    caption = "Each weight after training, against its initial value."
    return Chart("Weights", caption, ChartAxis("initial weight"), ChartAxis("final weight"), marks)


def member_charts(results: Results, cell: int, member: int, path: bool) -> tuple[list[Chart], list[str]]:
    """Returns a member's learning curve, its weights and what it computes, and why any of them is missing.

    Args:
        results: The sweep.
        cell: The cell's number.
        member: The member's number within the cell.
        path: Whether to train the member again, and show its weights along the way. Only then is any
            `_target_` imported.

    Raises:
        ReplayError: If the path does not end on the stored weights.
    """
    files, data, targets = results.files(cell), results.data(cell), Targets({})
    status = files.table(records.MEMBERS)["status"]
    member = position("member", member, len(status))
    final, charts = results.weights(cell)[member], [loss_chart(files.arrays(records.CURVES), member)]
    if path:
        job = stored_job(results, cell, targets)
        epochs, (weights,) = training_paths(job, np.array([member]))
        check_replay(results, cell, member, weights[-1])
        if (trainable := job.program.objective.trainable) is not None:  # the rest are running statistics
            weights = weights[:, trainable]
        charts.append(path_chart(epochs, weights, member))
    else:
        charts.append(_weights_chart(results.weights(cell, "start")[member], final))
    if status[member] == "diverged":
        return charts, ["The member diverged, so it has no trained network to draw."]
    if data.report["task"] == "none":
        return charts, []
    config = results.listing(cell).config
    if not path and (config.get("model._target_") or config.get("loss._target_")):
        return charts, ["What the network computes needs your own model or loss, which only --path imports."]
    objective = stored_objective(results, cell, targets, needs_loss=False)
    return [*charts, outputs_chart(data, network_outputs(objective, data, final[None])[0])], []


def write_member(
    results: Results, cell: int, member: int, path: bool, folder: Path
) -> tuple[list[Path], list[str]]:
    """Draws `member_charts` into a folder in every format. Returns the files, and the lines of a caption."""
    charts, remarks = member_charts(results, cell, member, path)
    row = results.cell_members(cell).iloc[member]
    ending = (
        f"diverged by epoch {row['epochs']}" if row["status"] == "diverged" else f"loss {row['loss']:.4g}"
    )
    if row.get("minimum", -1) >= 0:
        ending += f", settles in {minimum_name(results, cell, row['minimum'], row['verdict'])}"
    with Arrangement().styled():
        figure = chart_figure(charts, f"Member {member} of {cell_words(results, cell)}: {ending}")
        sheet = Sheet(figure, row.to_frame().T, [cell], fill_gaps(figure), Arrangement())
    contents = {
        f"member-{cell}-{member}.{suffix}": sheet.rendered(suffix, drawings.PRINT_DPI)
        for suffix in drawings.FORMATS
    }
    captions = [f"{chart.title}: {chart.caption}" for chart in charts]
    files = write_outputs(folder, bytes_files(contents), results)
    return files, [*captions, *remarks, *filter(None, [sheet.note])]
