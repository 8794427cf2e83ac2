"""The census of one population: which minimum each member is in, and a table of the minima."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from basinlab.analysis.census.field import Field
from basinlab.analysis.census.fits import class_disagreement, disagreement, sketched_fits
from basinlab.analysis.census.grouping import EndPoints, group, members_of, symmetric_copies
from basinlab.analysis.census.scales import scales_of
from basinlab.analysis.census.settling import Settled, settle
from basinlab.analysis.census.shapes import MemberFloats, MemberInts
from basinlab.analysis.census.shares import share_columns, summarise
from basinlab.analysis.census.symmetry import Symmetry
from basinlab.analysis.intervals import Design
from basinlab.analysis.parallel import Progress
from basinlab.analysis.unplaced import census_labels
from basinlab.engine.compiler import arithmetic
from basinlab.engine.landscape import Landscape
from basinlab.engine.shapes import WeightMatrix
from basinlab.errors import InputError

SAME_CURVATURE = 1e-3  # relative; the members at one point agree far more closely


@dataclass(frozen=True, eq=False)
class Census:
    """The minima that a population reached. docs/census.md explains the columns.

    Attributes:
        weights: Each member's settled weights.
        members: A row for each member, with its `minimum`, its `copy` and the measurements of `Settled`.
        minima: A row for each group of members, from the lowest loss.
        representatives: Each group's member of lowest loss. `match_minima` compares cells by these.
        summary: The results for the whole population, from `summarise`.
    """

    weights: WeightMatrix
    members: pd.DataFrame
    minima: pd.DataFrame
    representatives: EndPoints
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
    """Finds the minimum that each member ends in, by calling `settle` and then `count_minima`.

    Args:
        landscape: The loss.
        weights: The flat weights of each member, with the shape (members, P).
        design: How the members were sampled. By default they are independent initializations.
        diverged: Marks the members whose training diverged, which are not settled.
        held_out: Inputs on which to compare the members of a group, as in `count_minima`.
        classes: Whether the outputs stand for classes.
        workers: The number of threads.
        progress: Called from time to time with the number of members settled and the number in all.

    Returns:
        The tables of members and of minima, and a summary.

    Example:
        >>> from basinlab.landscapes import SafranShamir, closed_form
        >>> landscape = closed_form(SafranShamir(k=2))
        >>> weights = [[0.9, 0.1, 0.2, 0.8], [1.1, 0.2, 0.1, 0.9], [0.1, 1.2, 0.7, 0.1]]
        >>> take_census(landscape, weights).minima[["verdict", "count", "copies"]]
           verdict  count  copies
        0  minimum      3       2
    """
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
    """Groups settled members up to symmetry, and describes each group.

    A group's `loss` is its lowest, which its representative has. Its other values are medians over its
    members, and the columns that end in `_min` and `_max` give their range. A group that is not a single
    point has no eigenvalues and no `stable_lr` of its own, so those are NaN.

    Args:
        landscape: The loss on which the members settled.
        settled: The result of `settle`.
        design: How the members were sampled. By default they are independent initializations.
        held_out: Inputs with the shape (examples, inputs). The members of a flat valley or of a fit at
            infinity agree only on the training set, and `disagreement` says how far they differ on these.
        classes: Whether the outputs stand for classes. If so, `class_disagreement` is measured too.

    Returns:
        The tables of members and of minima, and a summary.

    Example:
        >>> from basinlab.landscapes import SafranShamir, closed_form
        >>> landscape = closed_form(SafranShamir(k=2))
        >>> settled = settle(landscape, [[0.9, 0.1, 0.2, 0.8], [0.1, 1.2, 0.7, 0.1]])
        >>> count_minima(landscape, settled).members["minimum"].tolist()
        [0, 0]
    """
    design, landscape = design or Design(len(settled.loss)), Field.of(landscape).landscape
    objective, spread = landscape.objective, settled.spread
    with arithmetic("float64"):
        scales = scales_of(landscape)
        shared = Symmetry.of(landscape), scales.loss, objective.loss == "value"
    fit = sketched_fits(landscape, settled.weights[spread])
    ends = EndPoints(*shared, settled.weights, settled.verdict, spread, settled.loss, fit)
    minimum, leaders = group(ends, landscape=landscape)
    representatives = ends.take(leaders)
    members = {"verdict": settled.verdict, "minimum": minimum}
    members["copy"] = symmetric_copies(representatives, settled.weights, minimum)
    members |= {name: values for name, values in vars(settled).items() if name not in ("weights", "spread")}

    groups = members_of(minimum, len(leaders))
    stable_lr = 2 / np.where(settled.eigenvalue_max > 0, settled.eigenvalue_max, np.nan)
    lr_columns = median_and_range_columns("stable_lr", stable_lr, minimum)
    # A continuous symmetry, such as rescaling a ReLU, changes the curvature within a group by weights.
    single_point = ~representatives.spread & ~(
        lr_columns["stable_lr_max"] > (1 + SAME_CURVATURE) * lr_columns["stable_lr_min"]
    )
    minima = share_columns(census_labels(members), design)
    minima |= {"verdict": settled.verdict[leaders], "loss": settled.loss[leaders]}
    minima["loss_max"] = median_and_range_columns("loss", settled.loss, minimum)["loss_max"]
    minima |= median_and_range_columns("data_loss", settled.data_loss, minimum)
    minima |= {name: _medians(members[name], minimum) for name in ("gradient_norm", "flow_time", "last_fall")}
    for name in ("eigenvalue_min", "eigenvalue_max"):
        minima[name] = np.where(single_point, members[name][leaders], np.nan)
    minima |= lr_columns | {"stable_lr": np.where(single_point, stable_lr[leaders], np.nan)}
    placed = minimum >= 0
    minima |= median_and_range_columns(
        "weight_norm", np.linalg.norm(settled.weights[placed], axis=1), minimum[placed]
    )
    minima |= {
        "grouped_by": representatives.grouped_by,
        "copies": np.array([members["copy"][rows].max() + 1 for rows in groups], int),
        "moved": _medians(settled.moved, minimum),
        "lowered": _medians(settled.lowered, minimum),
        "representative": leaders,
    }
    minima["disagreement"], minima["class_disagreement"] = disagreements = np.full((2, len(leaders)), np.nan)
    if held_out is not None and np.size(held_out):
        if np.ndim(held_out) != 2 or np.shape(held_out)[1] != objective.inputs:
            raise InputError(
                f"held-out inputs need the shape (examples, {objective.inputs}), not {np.shape(held_out)}"
            )
        unseen = replace(landscape, inputs=np.asarray(held_out), targets=np.zeros(0))
        for number, rows in enumerate(groups):
            if representatives.spread[number] and len(rows) > 1:
                disagreements[0, number] = disagreement(unseen, settled.weights[rows])
                if classes:
                    disagreements[1, number] = class_disagreement(unseen, settled.weights[rows])
    summary = summarise(members, design, scales.loss)
    return Census(settled.weights, pd.DataFrame(members), pd.DataFrame(minima), representatives, summary)


def median_and_range_columns(name: str, values: MemberFloats, minimum: MemberInts) -> dict[str, np.ndarray]:
    """Describes a value over the members of each group.

    Args:
        name: The name of the value.
        values: One for each member.
        minimum: Each member's group, or a negative number. Every group up to the highest has a member.

    Returns:
        The columns `name` (the median), `name_min` and `name_max`, with a row for each group. NaN values are
        left out.
    """
    groups = pd.Series(values[minimum >= 0], dtype=float).groupby(minimum[minimum >= 0])
    found = {name: groups.median(), f"{name}_min": groups.min(), f"{name}_max": groups.max()}
    return {column: each.to_numpy() for column, each in found.items()}


def _medians(values: MemberFloats, minimum: MemberInts) -> np.ndarray:
    return median_and_range_columns("value", values, minimum)["value"]
