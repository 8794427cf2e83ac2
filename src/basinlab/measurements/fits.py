"""The members' outputs over a grid of one input or two, saved so that drawing needs no model."""

from typing import Annotated

import numpy as np
from pydantic import Field

from basinlab.config.schema import Count, NonNegativeInt, changed
from basinlab.data import Dataset
from basinlab.errors import InputError
from basinlab.measurements.figures import wanted
from basinlab.measurements.kit.base import CellContext, Measurement, Resources, Settings
from basinlab.measurements.kit.results import Results
from basinlab.store.records import Findings

MARGIN = 0.15  # of the inputs' range, added on each side of a map of regions
AUTO_WORK = 1e9  # multiplications


class FitSettings(Settings):
    members: Annotated[Count, Field(le=1000)]
    member: NonNegativeInt | None
    resolution: Annotated[Count, Field(ge=2, le=1000)]


def _kind(data: Dataset) -> str | None:
    if any(feature.levels is not None for feature in data.features):
        return None
    return {1: "functions", 2: "regions" if data.classes else None}.get(data.inputs.shape[1])


def _work(settings: FitSettings, context: CellContext) -> float:
    points = settings.resolution ** context.data.inputs.shape[1] * min(settings.members, context.job.members)
    return points * context.job.program.objective.size


def _resolve(settings: FitSettings, context: CellContext) -> FitSettings:
    kind = _kind(context.data)
    if settings.enabled and not kind:
        raise InputError("fits.enabled=true takes data with one numeric input, or classes over two")
    if settings.member is not None and settings.member >= context.job.members:
        raise InputError(
            f"fits.member takes a member from 0 to {context.job.members - 1}, not {settings.member}"
        )
    if settings.enabled is not None:
        return settings
    return changed(
        settings, enabled=bool(kind and wanted(context, [kind], _work(settings, context) <= AUTO_WORK))
    )


def _axes(data: Dataset, resolution: int, margin: float) -> np.ndarray:
    """(inputs, resolution), in the user's units."""
    low, high = data.inputs.min(0), data.inputs.max(0)
    beyond = np.where(high > low, margin * (high - low), 1.0)
    return (np.linspace(low - beyond, high + beyond, resolution) * data.input_scale + data.input_offset).T


def _run(settings: FitSettings, context: CellContext, results: Results, resources: Resources) -> Findings:
    from basinlab.analysis.classes import class_scores, logit_objective
    from basinlab.engine.evaluation import outputs

    data, objective, weights = context.data, context.job.program.objective, results.weights(context.number)
    members = results.cell_members(context.number)
    sound = members[members["status"] != "diverged"]
    rng = np.random.default_rng(context.spec.seed)
    chosen = np.sort(rng.permutation(sound["member"].to_numpy(copy=True))[: settings.members])
    if _kind(data) == "functions":
        (x,) = _axes(data, settings.resolution, 0.0)
        found = data.decode(outputs(objective, weights[chosen], data.encode(x[:, None])))
        return Findings(arrays={"members": chosen, "x": x, "outputs": found}, notes={"kind": "functions"})

    x, y = _axes(data, settings.resolution, MARGIN)
    grid = data.encode(np.stack(np.meshgrid(x, y), -1).reshape(-1, 2))

    def scores(member: int) -> np.ndarray:
        """(classes, y, x)."""
        nets = outputs(logit_objective(objective), weights[[member]], grid)[0]
        return class_scores(nets).T.reshape(-1, len(y), len(x))

    by_loss = sound.sort_values("loss", kind="stable")["member"].tolist() or [0]
    shown = by_loss[(len(by_loss) - 1) // 2] if settings.member is None else settings.member
    own = scores(shown)
    votes = np.zeros(own.shape, np.uint16)
    for member in chosen:
        votes += scores(member).argmax(0) == np.arange(len(own))[:, None, None]
    arrays = {"members": chosen, "x": x, "y": y, "votes": votes, "scores": own}
    return Findings(arrays=arrays, notes={"kind": "regions", "member": shown})


MEASUREMENT = Measurement(
    FitSettings,
    _resolve,
    _run,
    uses=("figures",),
    seconds=lambda settings, context: 0.05 + _work(settings, context) / 2e9,
)
