"""The members' outputs over a grid of one input or two, saved so that drawing needs no model."""

from typing import Annotated

import numpy as np
from pydantic import Field

from basinlab.config.schema import Count, NonNegativeInt, changed
from basinlab.data import Dataset
from basinlab.errors import InputError
from basinlab.measurements.figures import any_figure_wanted
from basinlab.measurements.kit.base import CellContext, Measurement, Resources, Settings
from basinlab.measurements.kit.checks import check_member
from basinlab.measurements.kit.outputs import grid_inputs, has_grid, input_axes
from basinlab.measurements.kit.results import Results
from basinlab.store.records import Findings

AUTO_MULTIPLICATIONS = 1e9  # the most that `auto` spends on a figure that the user did not ask for


class FitSettings(Settings):
    """The config node `fits`."""

    members: Annotated[Count, Field(le=1000)]
    member: NonNegativeInt | None
    resolution: Annotated[Count, Field(ge=2, le=1000)]


def _figure_name(data: Dataset) -> str | None:
    """Returns the figure that can show a fit to these data, or None."""
    if not has_grid(data):
        return None
    return "functions" if data.inputs.shape[1] == 1 else "regions" if data.classes else None


def _multiplications(settings: FitSettings, context: CellContext) -> float:
    points = settings.resolution ** context.data.inputs.shape[1] * min(settings.members, context.job.members)
    return points * context.job.program.objective.size


def _resolve(settings: FitSettings, context: CellContext) -> FitSettings:
    kind = _figure_name(context.data)
    if settings.enabled and not kind:
        raise InputError("fits.enabled=true needs one numeric input, or a classification with two")
    check_member("fits.member", settings.member or 0, context.job.members)
    if settings.enabled is not None:
        return settings
    cheap = _multiplications(settings, context) <= AUTO_MULTIPLICATIONS
    return changed(settings, enabled=bool(kind and any_figure_wanted(context, [kind], cheap)))


def _run(settings: FitSettings, context: CellContext, results: Results, resources: Resources) -> Findings:
    from basinlab.analysis.classes import class_scores, logit_objective
    from basinlab.engine.evaluation import outputs

    data, objective, weights = context.data, context.job.program.objective, results.weights(context.number)
    members = results.cell_members(context.number)
    not_diverged = members[members["status"] != "diverged"]
    rng = np.random.default_rng(context.spec.seed)
    chosen = np.sort(rng.permutation(not_diverged["member"].to_numpy(copy=True))[: settings.members])
    axes = input_axes(data, settings.resolution)
    grid, arrays = grid_inputs(data, axes), {"members": chosen} | dict(zip("xy", axes, strict=False))
    if _figure_name(data) == "functions":
        arrays["outputs"] = data.decode(outputs(objective, weights[chosen], grid))
        return Findings(arrays=arrays, notes={"kind": "functions"})

    def scores(member: int) -> np.ndarray:
        """Returns a member's class scores on the grid, of shape (classes, y, x)."""
        logits = outputs(logit_objective(objective), weights[[member]], grid)[0]
        return class_scores(logits).T.reshape(-1, settings.resolution, settings.resolution)

    by_loss = not_diverged.sort_values("loss", kind="stable")["member"].tolist() or [0]
    shown = by_loss[(len(by_loss) - 1) // 2] if settings.member is None else settings.member
    shown_scores = scores(shown)
    votes = np.zeros(shown_scores.shape, np.uint16)
    for member in chosen:
        votes += scores(member).argmax(0) == np.arange(len(shown_scores))[:, None, None]
    arrays |= {"votes": votes, "scores": shown_scores}
    return Findings(arrays=arrays, notes={"kind": "regions", "member": shown})


def _memory(settings: FitSettings, context: CellContext, threads: int) -> int:
    from basinlab.analysis.census.chunks import example_values

    points = settings.resolution ** context.data.inputs.shape[1]
    return 2 * 8 * points * example_values(context.job.program.objective)


MEASUREMENT = Measurement(
    FitSettings,
    _resolve,
    _run,
    computes="the networks' outputs over a grid of inputs",
    uses=("figures",),
    seconds=lambda settings, context: 0.05 + _multiplications(settings, context) / 2e9,
    memory=_memory,
    sized_by=("fits.resolution",),
)
