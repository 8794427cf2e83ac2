"""The geometry of a cell's disconnectivity graph, for its figure and for the report."""

import numpy as np
import pandas as pd

from basinlab.measurements.kit.minima import landscapes
from basinlab.measurements.kit.results import Results

SAME_LEVEL = 1e-10  # relative
SHORTEST_BRANCH = 0.03  # of the axis; a shorter one can hardly be seen


def _leaves(results: Results, cell: int, most: int) -> pd.DataFrame:
    """Returns the lowest minimum and the commonest others, which are the same in each cell of a landscape."""
    minima = results.minima.dropna(subset="component")
    own = minima[minima["cell"] == cell].set_index("minimum")
    alike = minima[minima["cell"].isin(landscapes(results)[results.listing(cell).landscape or 0])]
    alike = alike.groupby("minimum").agg({"loss": "min", "share": "sum"}).loc[own.index]
    levels = _levels(alike["loss"].to_numpy())
    by_loss = alike.index[np.argsort(np.searchsorted(levels, alike["loss"], "right"), kind="stable")]
    commonest = alike["share"][by_loss].sort_values(ascending=False, kind="stable").index
    return own.loc[by_loss[by_loss.isin([*dict.fromkeys([by_loss[0], *commonest])][:most])]]


def _levels(losses: np.ndarray) -> np.ndarray:
    """Returns the distinct losses in order. Those that only rounding errors tell apart count once."""
    levels = np.sort(losses[~np.isnan(losses)])
    return levels[np.diff(levels, prepend=-np.inf) > SAME_LEVEL * abs(levels)]


def graph_segments(results: Results, cell: int, most: int = 16) -> pd.DataFrame:
    """Lays out a cell's disconnectivity graph.

    Args:
        results: The sweep.
        cell: A cell whose search found a minimum.
        most: The most leaves. They are the landscape's lowest minimum and its commonest others.

    Returns:
        A row for each line, from (`x0`, `y0`) to (`x1`, `y1`), where y is the loss. An upright line begins at
        the leaf of its `minimum`, whose `count` and `share` it has, and a level line has the `minimum` −1.
        `saddle` is the saddle at the line's end, or −1 for a branch that joins no lower one.
    """
    from basinlab.analysis.saddles import disconnectivity_tree  # imports JAX

    leaves, about = _leaves(results, cell, most), ["count", "share", "share_low", "share_high"]
    tree = disconnectivity_tree(results.cell_table(cell, "saddles"), leaves.index.tolist())
    tree = tree.join(leaves[["loss", *about]], on="minimum")
    levels = _levels(tree[["loss", "saddle_loss"]].to_numpy().ravel())
    top = levels[-1] + 0.05 * (np.ptp(levels) or abs(levels[0]) or 1.0)
    branches = tree.assign(x0=tree.index, y0=tree["loss"], x1=tree.index, y1=tree["saddle_loss"].fillna(top))
    joined, places = branches[branches["joins"] >= 0], pd.Series(tree.index, tree["minimum"])
    links = joined[["x0", "y1", "saddle"]].assign(y0=joined["y1"], x1=joined["joins"].map(places), minimum=-1)
    segments = pd.concat([branches, links], ignore_index=True)
    return segments[["x0", "y0", "x1", "y1", "minimum", "saddle", *about]]


def hides_a_branch(segments: pd.DataFrame) -> bool:
    """Returns whether a branch of `graph_segments` is too short to see on a linear scale."""
    branches = segments[(segments["minimum"] >= 0) & (segments["saddle"] >= 0)]
    height = segments["y1"].max() - segments["y0"].min()
    return bool(((branches["y1"] - branches["y0"]) < SHORTEST_BRANCH * height).any())


def stretched_levels(segments: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Returns the losses of the leaves and joins, and heights from 0 to 1 that leave room between any two."""
    levels = _levels(segments["y0"].to_numpy())
    return levels, 0.4 * (levels - levels[0]) / (np.ptp(levels) or 1) + 0.6 * np.linspace(0, 1, len(levels))
