"""The rates at which a linear unit is stable, known before it trains."""

from collections.abc import Sequence

from basinlab.analysis.stability import Descent, stable_rates
from basinlab.data.table import listing
from basinlab.measurements.kit.base import Subject

MOST_INPUTS = 4096  # their eigenvalues take about ten seconds
MOST_NAMED = 8  # cells, in one warning


def is_linear(subject: Subject) -> bool:
    """Whether it is one linear layer under the squared error, with the same settings for all members."""
    from basinlab.engine.models import Network

    objective = subject.job.program.objective
    unit = type(objective.model) is Network and not objective.model.hidden
    quadratic = (objective.output, objective.loss) == ("linear", "mse")
    return unit and quadratic and objective.inputs <= MOST_INPUTS and not subject.job.hyperparams.per_member


def descent_of(subject: Subject) -> Descent | None:
    """None for an optimizer that the theory does not cover."""
    node = subject.spec.optimizer
    if node.target or node.name not in ("sgd", "momentum") or node.options.keys() - set(Descent._fields):
        return None
    momentum = node.options.get("momentum", 0.9 * (node.name == "momentum")) or 0.0
    return Descent(momentum, bool(node.options.get("nesterov"))) if 0 <= momentum < 1 else None


def rate_bounds(subject: Subject) -> dict[str, float]:
    """Those that apply to the cell, by their columns' names."""
    spec, descent = subject.spec, descent_of(subject)
    if descent is None or not is_linear(subject):
        return {}
    single = spec.order.batch_size == 1 < subject.job.examples
    return stable_rates(subject.data, spec.model.bias, spec.loss.l2, descent, single)


def rate_warnings(subjects: Sequence[Subject]) -> list[str]:
    """One for each bound that some cells' rates are not under."""
    beyond: dict[str, list[Subject]] = {}
    for subject in subjects:
        bounds, lr = rate_bounds(subject), subject.spec.optimizer.lr or 0.0
        if not bounds:
            continue
        if lr >= bounds["lr_bound"]:
            descent = descent_of(subject)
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
        beyond.setdefault(text, []).append(subject)

    def named(cells: list[Subject]) -> str:
        rates = [f"{each.spec.optimizer.lr:g}" for each in cells]
        numbers = listing([str(each.number) for each in cells], MOST_NAMED)
        where = f" (cell{'s' * (len(cells) > 1)} {numbers})" if len(subjects) > 1 else ""
        return listing(list(dict.fromkeys(rates)), MOST_NAMED) + where

    return [f"Warning: optimizer.lr={named(cells)} is not under {text}." for text, cells in beyond.items()]
