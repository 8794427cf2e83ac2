"""The columns of `sweep.minima` that say whether training can stay in a minimum, and how often it did."""

import numpy as np

from basinlab.analysis import census
from basinlab.analysis.census import sgd
from basinlab.analysis.census.shares import share_columns
from basinlab.analysis.intervals import Design
from basinlab.analysis.unplaced import DIVERGED, census_labels
from basinlab.build.orders import ORDERS
from basinlab.measurements.kit.base import CellContext
from basinlab.measurements.theory.stability import descent_of

ARRIVED = (
    1e-4  # of the loss's natural scale: a member that the flow lowers by less was in its minimum already
)


def _batch_variance(context: CellContext) -> float | None:
    """Returns the variance of the cell's batches, or None unless it is plain SGD on random or full ones."""
    spec, job, descent = context.spec, context.job, descent_of(context)
    plain = descent is not None and not descent.momentum and spec.optimizer.schedule == "constant"
    if not plain or job.hyperparams.per_member or job.program.draws_noise or spec.order.target:
        return None
    order = spec.order.name
    if order in ("reshuffle", "replacement") or (job.steps_per_epoch == 1 and ORDERS[order].permutes):
        return sgd.batch_variance(job.examples, job.program.batch_size, order == "replacement")
    return None


def sgd_columns(context: CellContext, found: census.Census) -> dict[str, np.ndarray]:
    """Returns `sgd_stability` and `sgd_stable_lr` with their ranges, or NaN where they do not apply.

    A group that is not a single point is measured at each member's settled weights.
    """
    job, minima, variance = context.job, found.minima, _batch_variance(context)
    minimum, leaders = found.members["minimum"].to_numpy(), minima["representative"].to_numpy(int)
    values, objective = np.full((len(minimum), 2), np.nan), job.program.objective
    smooth = minima["verdict"].isin(["minimum", "flat"]).to_numpy()
    # With running statistics, the loss of a batch is not a mean of its examples' own losses.
    suits = objective.size <= sgd.MOST_WEIGHTS and objective.trainable is None
    if variance is not None and suits and smooth.any():
        fits = sgd.fits_every_example(job.landscape, found.weights[leaders[smooth]])
        for group in np.flatnonzero(smooth)[fits]:
            single_point = np.isfinite(minima["stable_lr"][group])
            for row in [leaders[group]] if single_point else np.flatnonzero(minimum == group):
                values[row] = sgd.sgd_stability(
                    job.landscape, found.weights[row], float(job.hyperparams.lr), variance
                )
    factors = census.median_and_range_columns("sgd_stability", values[:, 0], minimum)
    return factors | census.median_and_range_columns("sgd_stable_lr", values[:, 1], minimum)


def trained_share_columns(found: census.Census, design: Design) -> dict[str, np.ndarray]:
    """Returns the share of members that training itself left in each minimum, with its interval."""
    labels = census_labels(found.members)
    arrived = found.members["lowered"].to_numpy() <= ARRIVED * found.representatives.loss_scale
    labels = np.where((labels >= 0) & ~arrived, DIVERGED, labels)  # the label of those in no minimum
    shares = share_columns(labels, design, len(found.minima))
    return {f"trained_{name}": shares[name] for name in ("share", "share_low", "share_high")}
