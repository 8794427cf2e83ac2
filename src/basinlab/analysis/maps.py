"""Turns a grid of initializations into basin maps, one for each order, and measures them."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from basinlab.analysis.basin_measures import basin_entropy, uncertainty_exponent
from basinlab.analysis.box_bounds import entropy_ranges, exponent_range, label_counts
from basinlab.analysis.intervals import (
    UNDEFINED,
    Design,
    Interval,
    interval_columns,
    mean_interval,
    share_interval,
)
from basinlab.analysis.unplaced import (
    DIVERGED,
    UNSETTLED,
    Membership,
    census_labels,
    no_minimum_known,
    spanning,
)

FINISHED, CONVERGED = 0, 1  # the labels of a map by status
COPY_BASE = 2**32  # in a map by symmetric copy, a label is minimum × COPY_BASE + copy
LABELLINGS = ("minimum", "copy", "status")
MEASURES = ("basin_entropy", "boundary_entropy", "uncertainty_exponent")


def member_labels(members: pd.DataFrame, by: str) -> np.ndarray:
    """Returns an integer label for each member, `by` its "minimum", its "copy" or its "status".

    Labels by minimum and by symmetric copy need the columns that a census adds to `members`.
    """
    if by == "status":
        status = members["status"]
        return np.where(status == "diverged", DIVERGED, (status == "converged").to_numpy(np.int64))
    labels = census_labels(members)
    if by == "copy":
        return np.where(labels < 0, labels, labels * COPY_BASE + members["copy"].to_numpy(np.int64))
    return labels


def consensus(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Finds the most common label along the last axis, and the share of members that have it.

    Returns:
        The label and the share. A tie goes to the lowest label. The label is UNSETTLED if the unsettled
        members could make another label more common. The share counts no unsettled member, and is NaN if all
        are unsettled.
    """
    ranked, counts = label_counts(labels)
    commonest = np.take_along_axis(ranked, counts.argmax(-1)[..., None], -1)[..., 0]
    top, second = counts.max(-1), np.sort(counts)[..., -2:-1].sum(-1)
    undecided = second + (labels == UNSETTLED).sum(-1) > top
    return np.where(undecided, UNSETTLED, commonest), np.where(top > 0, top / labels.shape[-1], np.nan)


def most_certainty(labels: np.ndarray, certainty: np.ndarray) -> np.ndarray:
    """Returns the share of `consensus` if every unsettled member joined the most common label."""
    return np.nan_to_num(certainty) + (labels == UNSETTLED).mean(-1)


def mean_certainty(labels: np.ndarray) -> Interval:
    """Averages the share of `consensus` over the pixels, with the range that unsettled members allow."""
    if no_minimum_known(labels):
        return UNDEFINED
    certainty = consensus(labels)[1]
    least = np.nan_to_num(certainty, nan=1 / labels.shape[-1])
    return Interval(
        *map(float, (np.nanmean(certainty), least.mean(), most_certainty(labels, certainty).mean()))
    )


def _measure_map(labels: np.ndarray, box: int, boxes: Sequence[int], saddles: ArrayLike) -> dict[str, float]:
    if (labels == UNSETTLED).any():
        entropies = entropy_ranges(labels, box)
        exponent, margin = exponent_range(labels, boxes) if boxes else (UNDEFINED, math.nan)
    else:
        alpha, _, high = uncertainty_exponent(labels, boxes) if boxes else UNDEFINED
        basin, boundary, exponent = (Interval(v, v, v) for v in (*basin_entropy(labels, box)[:2], alpha))
        entropies, margin = (basin, boundary), high - alpha
    ranges = dict(zip(MEASURES, (*entropies, exponent), strict=True))
    basins = (
        math.nan if no_minimum_known(labels) else int(np.count_nonzero(np.setdiff1d(labels, saddles) >= 0))
    )
    return (
        {"basins": basins}
        | {name: each.value for name, each in ranges.items()}
        | {
            "uncertainty_exponent_low": exponent.low - margin,
            "uncertainty_exponent_high": exponent.high + margin,
        }
        | {f"{name}_least": each.low for name, each in ranges.items()}
        | {f"{name}_most": each.high for name, each in ranges.items()}
    )


def measure_maps(labels: np.ndarray, box: int, boxes: Sequence[int], saddles: ArrayLike = ()) -> pd.DataFrame:
    """Counts the basins of each order's map, and measures its entropies and uncertainty exponent.

    Args:
        labels: The maps, stacked along the last axis.
        box: The side of a box for the entropies, in pixels.
        boxes: The sides for the uncertainty exponent. If there are none, the exponent is NaN.
        saddles: Labels that are not counted as basins.

    Returns:
        One row per order. The columns that end in `_least` and `_most` give the range of each measure over
        all the labels that the unsettled pixels could have.
    """
    maps = np.moveaxis(labels, -1, 0)
    return pd.DataFrame({"order": n} | _measure_map(one, box, boxes, saddles) for n, one in enumerate(maps))


def summarise_maps(measures: pd.DataFrame, sampled: bool) -> dict[str, float]:
    """Averages the result of `measure_maps` over the orders.

    If the orders are `sampled`, each mean has an interval over orders. For the exponent, that interval is
    added in quadrature to the mean interval of the maps' own fits, and maps with no boundary are left out.
    Every interval also covers the range that unsettled pixels allow.
    """
    design = Design(len(measures), random_inits=sampled and len(measures) > 1, random_orders=False)
    summary = {"basins": float(measures["basins"].mean())}
    for name in MEASURES:
        fitted, cases = f"{name}_high" in measures, []
        for end in ("least", "most"):
            mean, low, high = mean_interval(
                measures[f"{name}_{end}"], design, None if fitted else (0, math.inf)
            )
            if fitted:
                fit = (measures[f"{name}_high"] - measures[f"{name}_most"]).mean()
                low, high = mean - math.hypot(mean - low, fit), mean + math.hypot(high - mean, fit)
            cases.append(Interval(mean, low, high))
        value = math.nan if math.isinf(cases[0].value) else mean_interval(measures[name], design).value
        summary |= interval_columns(name, spanning(value, *cases))
    return summary


def area_table(labels: np.ndarray, design: Design) -> pd.DataFrame:
    """Returns each label's share of the map, averaged over the orders, with the largest first.

    The upper bound of a basin's area counts every unsettled pixel as part of that basin.
    """
    labels = labels.reshape(design.shape)
    found, counts = np.unique(labels, return_counts=True)
    table = pd.DataFrame({"label": found, "count": counts, "area": counts / labels.size})
    if design.shape[1] > 1 and any(design.sampled):
        shares = (
            Membership.of(labels == label, labels).share(design)
            if label >= 0
            else share_interval(labels == label, design)
            for label in found
        )
        bounds = np.array([share[1:] for share in shares])
    else:  # there is no sampling error, so the counts are enough
        most = counts + (found >= 0) * np.count_nonzero(labels == UNSETTLED)
        bounds = np.column_stack([counts, most]) / labels.size
    table[["area_low", "area_high"]] = bounds
    return table.sort_values("count", ascending=False, kind="stable", ignore_index=True)
