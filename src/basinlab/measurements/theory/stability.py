"""The learning rates at which a linear unit is stable, which are known before it trains."""

from collections.abc import Sequence

from basinlab.analysis.stability import GradientDescent, learning_rate_bounds
from basinlab.data.table import listing
from basinlab.measurements.kit.base import CellContext
from basinlab.measurements.kit.checks import is_linear_unit
from basinlab.measurements.kit.text import MOST_NAMED, cells_text

MOST_INPUTS = 4096  # the eigenvalues of a Hessian of this size take about ten seconds


def theory_applies(context: CellContext) -> bool:
    """Returns whether the cell is a linear unit whose theory can be computed.

    Its Hessian must be small enough to diagonalize, and all members must have the same hyperparameters.
    """
    job = context.job
    small = job.program.objective.inputs <= MOST_INPUTS
    return is_linear_unit(context.spec) and small and not job.hyperparams.per_member


def descent_of(context: CellContext) -> GradientDescent | None:
    """Returns the cell's optimizer as gradient descent, or None if the theory does not cover it."""
    node = context.spec.optimizer
    other_options = node.options.keys() - set(GradientDescent._fields)
    if node.target or node.name not in ("sgd", "momentum") or other_options:
        return None
    momentum = node.options.get("momentum", 0.9 * (node.name == "momentum")) or 0.0
    return GradientDescent(momentum, bool(node.options.get("nesterov"))) if 0 <= momentum < 1 else None


def steady_descent(context: CellContext) -> GradientDescent | None:
    """Returns `descent_of` if the learning rate is constant, and a built-in order is the only noise."""
    optimizer, job = context.spec.optimizer, context.job
    varies = optimizer.schedule != "constant" or optimizer.warmup_epochs or job.hyperparams.per_member
    return None if varies or job.program.draws_noise or context.spec.order.target else descent_of(context)


def lr_bounds(context: CellContext) -> dict[str, float]:
    """Returns the bounds on the learning rate that apply to the cell, by their columns in `sweep.cells`."""
    spec, descent = context.spec, descent_of(context)
    if descent is None or not theory_applies(context):
        return {}
    one_example = spec.order.batch_size == 1 < context.job.examples
    return learning_rate_bounds(context.data, spec.model.bias, spec.loss.l2, descent, one_example)


def lr_warnings(contexts: Sequence[CellContext]) -> list[str]:
    """Returns a warning for each stability bound that the learning rate of some cell reaches."""
    beyond: dict[str, list[CellContext]] = {}
    for context in contexts:
        bounds, lr = lr_bounds(context), context.spec.optimizer.lr
        if not bounds:
            continue
        if lr >= bounds["lr_bound"]:
            descent = descent_of(context)
            name = "2/λmax, adjusted for momentum," if descent and descent.momentum else "2/λmax ="
            text = f"{name} {bounds['lr_bound']:.4g}, beyond which an Adaline diverges"
        elif "lms_lr_bound" in bounds and lr >= max(bounds["lms_lr_bound"], bounds["safe_lr_bound"]):
            text = (
                f"{bounds['lms_lr_bound']:.4g}, beyond which LMS on Gaussian inputs diverges. Under "
                f"{bounds['safe_lr_bound']:.4g} every order is stable; batch descent is, up to 2/λmax = "
                f"{bounds['lr_bound']:.4g}"
            )
        else:
            continue
        beyond.setdefault(text, []).append(context)

    def named(cells: list[CellContext]) -> str:
        learning_rates = [f"{each.spec.optimizer.lr:g}" for each in cells]
        where = f" ({cells_text([each.number for each in cells])})" if len(contexts) > 1 else ""
        return listing(list(dict.fromkeys(learning_rates)), MOST_NAMED) + where

    return [f"Warning: optimizer.lr={named(cells)} is not under {text}." for text, cells in beyond.items()]
