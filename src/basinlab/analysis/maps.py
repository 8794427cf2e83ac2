"""A grid of members as labelled maps, one for each order, and their numbers."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from basinlab.analysis.basin_measures import basin_entropy, uncertainty_exponent
from basinlab.analysis.intervals import Design, mean_interval, share_interval

# Labels below 0 mean the same in every labelling.
UNSETTLED, DIVERGED = -1, -2
FINISHED, CONVERGED = 0, 1  # by status
COPY_BASE = 2**32  # by copy, a label is minimum × COPY_BASE + copy
LABELLINGS = ("minimum", "copy", "status")


def labels_of(members: pd.DataFrame, by: str) -> np.ndarray:
    """A whole number for each member. Labels by minimum and by copy need the columns of a census."""
    diverged = (members["status"] == "diverged").to_numpy()
    if by == "status":
        return np.where(diverged, DIVERGED, (members["status"] == "converged").to_numpy(np.int64))
    labels = members["minimum"].to_numpy(np.int64)
    if by == "copy":
        labels = np.where(labels < 0, labels, labels * COPY_BASE + members["copy"].to_numpy(np.int64))
    return np.where(diverged | (members["verdict"] == "diverged").to_numpy(), DIVERGED, labels)


def consensus(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Along the last axis: the commonest label (the lowest of those that tie), and the share that has it."""
    ranked, place = np.sort(labels, axis=-1), np.arange(labels.shape[-1])
    opens = np.ones(ranked.shape, bool)
    opens[..., 1:] = ranked[..., 1:] != ranked[..., :-1]
    run = place + 1 - np.maximum.accumulate(np.where(opens, place, 0), axis=-1)
    commonest = np.take_along_axis(ranked, run.argmax(-1)[..., None], -1)[..., 0]
    return commonest, run.max(-1) / len(place)


def measure_maps(labels: np.ndarray, box: int, boxes: Sequence[int], saddles: ArrayLike = ()) -> pd.DataFrame:
    """A row for each order, which the last axis of `labels` counts. Without `boxes` the exponent is NaN.

    The labels in `saddles` are not counted among the basins.
    """
    rows = [
        (
            order,
            np.count_nonzero(np.setdiff1d(one, saddles) >= 0),
            *basin_entropy(one, box)[:2],
            *(uncertainty_exponent(one, boxes) if boxes else [math.nan] * 3),
        )
        for order, one in enumerate(np.moveaxis(labels, -1, 0))
    ]
    exponent = [f"uncertainty_exponent{end}" for end in ("", "_low", "_high")]
    return pd.DataFrame(rows, columns=["order", "basins", "basin_entropy", "boundary_entropy", *exponent])


def summarise_maps(measures: pd.DataFrame, sampled: bool) -> dict[str, float]:
    """Means over the orders' maps, with intervals over orders where those are `sampled`.

    The exponent's interval joins that one, in quadrature, with the mean interval of the maps' own fits.
    Maps with no exponent are left out of its mean.
    """
    design = Design(len(measures), random_inits=sampled and len(measures) > 1, random_orders=False)
    summary = {"basins": float(measures["basins"].mean())}
    for name in ("basin_entropy", "boundary_entropy", "uncertainty_exponent"):
        fitted = f"{name}_high" in measures
        value, low, high = mean_interval(measures[name], design, None if fitted else (0, math.inf))
        if fitted:
            fit = (measures[f"{name}_high"] - measures[name]).mean()
            low, high = value - math.hypot(value - low, fit), value + math.hypot(high - value, fit)
        summary |= {name: value, f"{name}_low": low, f"{name}_high": high}
    return summary


def area_table(labels: np.ndarray, design: Design) -> pd.DataFrame:
    """Each label's share of the map, averaged over the orders, largest first."""
    found, codes = np.unique(labels, return_inverse=True)
    codes = codes.reshape(design.shape)
    counts = np.bincount(codes.ravel())
    table = pd.DataFrame({"label": found, "count": counts, "area": counts / codes.size})
    bounds = np.tile(table["area"], (2, 1)).T
    if design.shape[1] > 1 and any(design.sampled):
        bounds = np.array([share_interval(codes == code, design)[1:] for code in range(len(found))])
    table[["area_low", "area_high"]] = bounds
    return table.sort_values("count", ascending=False, kind="stable", ignore_index=True)
