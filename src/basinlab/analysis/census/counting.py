"""The census of one population: which minimum each member is in, and a table of the minima."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from basinlab.analysis.census.field import Field, in_float64, outputs
from basinlab.analysis.census.grouping import Ends, group, members_of, symmetric_copies
from basinlab.analysis.census.scales import scales_of
from basinlab.analysis.census.settling import Progress, Settled, settle
from basinlab.analysis.census.shares import minimum_shares, summarise
from basinlab.analysis.census.symmetry import Symmetry
from basinlab.analysis.intervals import Design
from basinlab.engine.compiler import arithmetic
from basinlab.engine.landscape import Landscape
from basinlab.errors import InputError


@dataclass(frozen=True, eq=False)
class Census:
    weights: np.ndarray  # (members, P), settled
    members: pd.DataFrame  # a row a member: minimum, copy, and the columns of `Settled`
    minima: pd.DataFrame  # a row a minimum, from the lowest loss
    representatives: Ends  # a row a minimum: save these to match minima between cells
    summary: dict[str, float]


def take_census(
    landscape: Landscape,
    weights: ArrayLike,
    design: Design | None = None,
    *,
    diverged: ArrayLike | None = None,
    held_out: ArrayLike | None = None,
    classes: bool = False,
    workers: int = 1,
    progress: Progress | None = None,
) -> Census:
    """`settle`, then `count_minima`."""
    if design is not None:
        design.table(np.zeros(np.shape(weights)[:1]))  # refuse a wrong design before the long part
    settled = settle(landscape, weights, diverged=diverged, workers=workers, progress=progress)
    return count_minima(landscape, settled, design, held_out=held_out, classes=classes)


def count_minima(
    landscape: Landscape,
    settled: Settled,
    design: Design | None = None,
    *,
    held_out: ArrayLike | None = None,
    classes: bool = False,
) -> Census:
    """Group settled members up to symmetry, and describe each group by its member of lowest loss.

    `design` defaults to independent starts. Given `held_out` inputs, each group that is one fit and not one
    function reports its `disagreement` there and, if the outputs code `classes`, its `class_disagreement`.
    """
    design, landscape = design or Design(len(settled.loss)), in_float64(landscape)
    objective, spread = landscape.objective, settled.spread
    with arithmetic("float64"):
        scales = scales_of(landscape)
        fit = outputs(Field(landscape), settled.weights[spread]) / scales.outputs
        fit = fit.reshape(spread.sum(), np.shape(landscape.inputs)[0] * objective.outputs)
        shared = Symmetry.of(landscape), scales.loss, objective.loss == "value"
    ends = Ends(*shared, settled.weights, settled.verdict, spread, settled.loss, fit)
    minimum, leaders = group(ends)
    representatives = ends.take(leaders)
    members = settled.to_frame().drop(columns="spread")
    members.insert(1, "minimum", minimum)
    members.insert(2, "copy", symmetric_copies(representatives, settled.weights, minimum))

    described = ["verdict", "loss", "data_loss", "gradient_norm", "eigenvalue_min", "eigenvalue_max"]
    by_minimum = members[minimum >= 0].groupby("minimum")
    minima = pd.concat(
        [minimum_shares(minimum, design), members.loc[leaders, described].reset_index(drop=True)], axis=1
    )
    minima = minima.assign(
        stable_lr=2 / minima.eigenvalue_max.where(minima.eigenvalue_max > 0),
        weight_norm=np.linalg.norm(representatives.weights, axis=1),
        grouped_by=representatives.grouped_by,
        copies=by_minimum["copy"].nunique().to_numpy(),
        moved=by_minimum["moved"].median().to_numpy(),
        lowered=by_minimum["lowered"].median().to_numpy(),
        representative=leaders,
        disagreement=np.nan,
        class_disagreement=np.nan,
    )
    if held_out is not None and np.size(held_out):
        if np.ndim(held_out) != 2 or np.shape(held_out)[1] != objective.inputs:
            raise InputError(
                f"held-out inputs need the shape (rows, {objective.inputs}), not {np.shape(held_out)}"
            )
        field = Field(in_float64(replace(landscape, inputs=np.asarray(held_out))))
        for number, rows in enumerate(members_of(minimum, len(leaders))):
            if representatives.spread[number] and len(rows) > 1:
                size, share = _disagreement(field, settled.weights[rows])
                minima.loc[number, ["disagreement", "class_disagreement"]] = (
                    size,
                    share if classes else np.nan,
                )
    return Census(settled.weights, members, minima, representatives, summarise(members, design, scales.loss))


def _disagreement(field: Field, weights: np.ndarray) -> tuple[float, float]:
    """How far members that agree on the training rows differ on other rows.

    First the standard deviation of an output over members, as a root mean square over rows and outputs. Then
    the chance that two of the members put a row in different classes, averaged over rows.
    """
    with arithmetic("float64"):
        found = outputs(field, weights)
    if found.shape[2] > 1:
        labels = found.argmax(2)
    else:
        labels = found[..., 0] > (0.5 if field.landscape.objective.output == "logistic" else 0.0)
    votes = np.stack([(labels == label).sum(0) for label in np.unique(labels)])
    agreeing = (votes * (votes - 1)).sum(0) / (len(found) * (len(found) - 1))
    return float(np.sqrt(found.var(0, ddof=1).mean())), float(1 - agreeing.mean())
