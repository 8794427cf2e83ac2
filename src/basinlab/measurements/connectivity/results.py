"""Stored connectivity, as other measurements and the figures read it."""

import numpy as np
import pandas as pd

from basinlab.analysis.intervals import Design
from basinlab.analysis.unplaced import DIVERGED, UNSETTLED
from basinlab.measurements.kit.results import Results
from basinlab.store.records import Listing

CLUSTERED, AT_CHANCE, UNPLACED = "clustered", "at chance", "unplaced"  # with "diverged", a `cluster_status`


def census_places_most(cell: Listing) -> bool:
    """Returns whether a cell has a census that left at most half of its members unsettled."""
    summary = cell.summary
    return "census" in cell.analyses and 2 * summary["verdict_unsettled"] <= summary["census_members"]


def flips_by_cluster(cell: Listing) -> bool:
    """Returns whether a cell's flip rates count changes of cluster, and not of minimum."""
    return "connectivity" in cell.analyses and not census_places_most(cell)


def held_out_words(cell: Listing) -> str:
    """Names the set on which a cell's members are compared: "validation", "test" or "training"."""
    return next((name for name in ("validation", "test") if f"{name}_loss_mean" in cell.summary), "training")


def cluster_labels(members: pd.DataFrame) -> np.ndarray:
    """Labels members by cluster, as `census_labels` does by minimum.

    An unplaced member is UNSETTLED, and one that diverged or is outside the sample is DIVERGED. If any member
    learnt, those at chance share the label after the last cluster's, so that failing to learn is a flip too.
    """
    unplaced, guessing = (members["cluster_status"].isin([each]).to_numpy() for each in (UNPLACED, AT_CHANCE))
    cluster = members["cluster"].fillna(-1).to_numpy(np.int64)
    failed = cluster.max() + 1 or DIVERGED
    return np.select([cluster >= 0, unplaced, guessing], [cluster, UNSETTLED, failed], DIVERGED)


def connectivity_sample(results: Results, cell: int) -> tuple[np.ndarray, np.ndarray, Design]:
    """Returns the initializations and the orders that were clustered, and the design of that sample."""
    inits, orders = np.divmod(results.arrays(cell, "connectivity")["members"], results.design(cell).shape[1])
    return np.unique(inits), np.unique(orders), Design(**results.notes(cell, "connectivity")["design"])


def stored_tolerance(results: Results, cell: int) -> tuple[str, float]:
    """Says how to judge the barriers of a cell whose `effects` measured pairs.

    Returns:
        The measure that decides, such as "error_barrier", and the tolerance that it must stay under. That is
        `connectivity.tolerance` if it was set, and else the default for the cell's data.
    """
    listing = results.listing(cell)
    measure = next(
        name
        for name in ("error_barrier", "held_out_barrier", "barrier")
        if f"same_init_{name}" in listing.summary
    )
    return measure, listing.config.get("connectivity.tolerance") or listing.summary["barrier_tolerance"]
