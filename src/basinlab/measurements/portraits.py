"""For each minimum of a cell, what its network computes and one training path that leads there.

They are saved while the sweep runs, so that the report can show them without the model.
"""

from typing import Annotated

import numpy as np
from pydantic import Field

from basinlab.config.schema import Count, changed
from basinlab.errors import InputError
from basinlab.measurements.kit.base import CellContext, Measurement, Resources, Settings, training_seconds
from basinlab.measurements.kit.charts import BLACK, Card, Exploration, Marks
from basinlab.measurements.kit.minima import lowest_and_commonest
from basinlab.measurements.kit.outputs import network_outputs, outputs_chart
from basinlab.measurements.kit.paths import path_chart, training_paths
from basinlab.measurements.kit.results import Results, own_minima
from basinlab.measurements.maps.exploring import TITLE as MAP
from basinlab.store.records import Findings

_CLICKABLE = ("maps", "saddles")


class PortraitSettings(Settings):
    """The config node `portraits`."""

    minima: Annotated[Count, Field(le=1000)]


def _resolve(settings: PortraitSettings, context: CellContext) -> PortraitSettings:
    enabled = {key for key, other in context.settings.items() if other.enabled}
    if settings.enabled and "census" not in enabled:
        raise InputError("portraits.enabled=true needs the minima of a census; set census.enabled=true")
    wanted = {"census", "figures"} <= enabled and not enabled.isdisjoint(_CLICKABLE)
    return changed(settings, enabled=wanted if settings.enabled is None else settings.enabled)


def _run(
    settings: PortraitSettings, context: CellContext, results: Results, resources: Resources
) -> Findings:
    cell, job = context.number, context.job
    minima = results.cell_table(cell, "minima")
    kept = lowest_and_commonest(minima, settings.minima)
    members = minima["representative"].to_numpy(int)[kept]
    trained = np.sort(members[members >= 0])
    epochs, paths = training_paths(job, trained)
    # Another processor or version can round differently. Such a path is not the one that was trained.
    same = (paths[:, -1] == results.weights(cell)[trained]).all(1)
    arrays = {"minima": kept, "members": members, "epochs": epochs}
    arrays |= {"path_members": trained[same], "paths": paths[same]}
    if len(kept) and context.data.report["task"] != "none":
        weights = own_minima(results, cell)[kept]
        arrays["outputs"] = network_outputs(job.program.objective, context.data, weights)
    return Findings(arrays=arrays)


def _on_map(results: Results, cell: int, member: int, path: np.ndarray) -> tuple[list[Marks], str]:
    """Projects a path on the cell's map. Along an axis that is a hyperparameter, the path stays in place."""
    plane = results.arrays(cell, "maps", "coordinates", "directions")
    pixel, resolution = member // results.design(cell).shape[1], plane["coordinates"].shape[1]
    start = [values[pixel // resolution**k % resolution] for k, values in enumerate(plane["coordinates"])]
    projected = start + (path - path[0]).astype(float) @ plane["directions"].T
    x, y = projected[:, 0], projected[:, 1] if len(start) > 1 else np.zeros(len(path))
    marks = [Marks("points", x[:1], y[:1], BLACK, f"member {member} starts here")]
    remark = f"On the map, member {member} starts at the dot."
    if plane["directions"].any():
        marks.append(Marks("line", x, y, BLACK, f"the path of member {member}"))
        remark += " The line is its path, projected on the map's plane, which the weights can leave."
    return marks, remark


def _explore(results: Results, cell: int) -> Exploration:
    saved, listing = results.arrays(cell, "portraits"), results.listing(cell)
    unsaved = f"Only {len(saved['minima'])} minima of this cell have their function and a path saved."
    cards = dict.fromkeys(listing.minima or (), Card(remarks=[unsaved]))
    paths = dict(zip(saved["path_members"].tolist(), saved["paths"], strict=True))
    for row, (own, member) in enumerate(zip(saved["minima"], saved["members"].tolist(), strict=True)):
        charts = [outputs_chart(results.data(cell), saved["outputs"][row])] if "outputs" in saved else []
        remarks, overlays = [], {}
        if member < 0:
            remarks.append("No member of this cell settled here, so there is no training path to show.")
        elif member not in paths:
            remarks.append(f"Training member {member} again gave other weights, so its path is not shown.")
        else:
            charts.append(path_chart(saved["epochs"], paths[member], member))
            remarks.append(
                f"The path shown is that of member {member}, which is one of those that settle here."
            )
            if "maps" in listing.analyses:
                overlays[MAP], remark = _on_map(results, cell, member, paths[member])
                remarks.append(remark)
        cards[(listing.minima or [])[own]] = Card(charts=charts, remarks=remarks, overlays=overlays)
    return Exploration(cards=cards)


def _seconds(settings: PortraitSettings, context: CellContext) -> float:
    job = context.job
    members = min(job.members, max(settings.minima, job.program.layout.width))
    return 0.2 + training_seconds(job, members, job.epochs)


MEASUREMENT = Measurement(
    PortraitSettings,
    _resolve,
    _run,
    computes="an example network for each minimum",
    uses=("census", "figures", "maps", "saddles"),
    seconds=_seconds,
    explore=_explore,
)
