"""Which landscapes have transition states that can be searched for, and what a search costs."""

import numpy as np

from basinlab.analysis.census.field import Field, has_kinks
from basinlab.analysis.census.scales import scales_of
from basinlab.analysis.census.symmetry import Symmetry
from basinlab.analysis.census.values import derivatives
from basinlab.analysis.census.verdict import ASYMPTOTES
from basinlab.engine.compiler import arithmetic
from basinlab.engine.landscape import Landscape

MAX_WEIGHTS = 200  # every step diagonalizes the Hessian
MAX_WORK = 2_000_000  # weights × examples
AUTO_SECONDS = 30  # the estimated time, on one core, of the budget that is chosen by default
FEWEST_STEPS, MOST_STEPS = 30_000, 1_000_000  # of that budget
LINES, LINE_POINTS, ZOOMS = 3, 33, 3  # of the test for kinks
CONNECTIVITY = (
    "connectivity.enabled=true works for any network, and measures the loss barriers on the straight lines "
    "between trained networks (docs/connectivity.md)"
)


def step_seconds(size: int, examples: int) -> float:
    """Estimates the time of one step of a search on one core, from the numbers of weights and examples."""
    return 3e-6 + 8e-8 * size**2 + 2e-10 * size**3 + 1e-8 * size * examples


def default_steps(size: int, examples: int) -> int:
    """Returns the default budget of steps. It depends on sizes alone, so every machine has the same."""
    return int(round(np.clip(AUTO_SECONDS / step_seconds(size, examples), FEWEST_STEPS, MOST_STEPS), -4))


def why_no_saddles(landscape: Landscape) -> str | None:
    """Says why a landscape cannot be searched for transition states.

    Args:
        landscape: The loss.

    Returns:
        The reason and what to do instead, or None if it can be searched.

    Example:
        >>> from basinlab.landscapes import Formula, closed_form
        >>> why_no_saddles(closed_form(Formula(lambda w: abs(w).sum(), size=2)))
        'your loss has kinks, ...'
    """
    reason = _too_large(landscape) or _not_smooth(landscape) or _unbounded(landscape)
    return reason and f"{reason}. Otherwise, {CONNECTIVITY}"


def _too_large(landscape: Landscape) -> str | None:
    size, examples = landscape.objective.size, np.shape(landscape.inputs)[0]
    if size > MAX_WEIGHTS:
        return (
            f"the model has {size:,} weights, and the search takes at most {MAX_WEIGHTS}. Use a smaller one"
        )
    if size * examples > MAX_WORK:
        return (
            f"the search takes at most {MAX_WORK // size:,} training examples for a model of {size} weights, "
            f"and there are {examples:,}. Use fewer examples"
        )
    return None


def _not_smooth(landscape: Landscape) -> str | None:
    objective, field = landscape.objective, Field.of(landscape)
    if objective.has_threshold_output:
        return "a perceptron's output is a step, so its loss has no saddles. Use model=soft_threshold"
    if has_kinks(objective):
        return (
            "ReLU gives the loss kinks, where it has no Hessian and transition states are not defined. Use a "
            "smooth activation, such as model.activation=tanh"
        )
    if (callable(objective.loss) or not field.is_mlp) and _gradient_jumps(field):
        return (
            "your loss has kinks, at which its gradient jumps and transition states are not defined. Replace "
            "any ReLU, maximum or absolute value with a smooth function"
        )
    return None


def _unbounded(landscape: Landscape) -> str | None:
    objective, symmetry = landscape.objective, Symmetry.of(Field.of(landscape).landscape)
    if symmetry.penalised or not Field.of(landscape).is_mlp:
        return None
    low, high = ASYMPTOTES.get(objective.output, (-np.inf, np.inf))
    targets = np.asarray(landscape.targets)
    if symmetry.activation in ("", "linear") and ((low < targets) & (targets < high)).all():
        return None
    return (
        "without weight decay this loss can have its minima at infinite weights, and saddles between those "
        "are not defined. Add weight decay, such as loss.l2=1e-3"
    )


def _gradient_jumps(field: Field) -> bool:
    """Looks for a kink along a few random lines, in a function that is known only by its values.

    Between two close points, the slope of a smooth function changes by what its curvature predicts. Each
    zoom on the worst interval shrinks that error 32³-fold, unless a kink lies inside. A kink that none of the
    lines crosses is missed.
    """
    rng, size = np.random.default_rng(0), field.landscape.objective.size
    with arithmetic("float64"), np.errstate(all="ignore"):
        scales = scales_of(field.landscape)
        for first, last in rng.normal(size=(LINES, 2, size)) * scales.weights:
            line, errors = 2 * (last - first), []
            at = np.linspace(-0.25, 0.75, LINE_POINTS)
            for _ in range(ZOOMS):
                _, gradient, hessian = derivatives(field, first + at[:, None] * line)
                slope, curvature = gradient @ line, hessian @ line @ line
                error = np.nan_to_num(
                    abs(np.diff(slope) - (curvature[1:] + curvature[:-1]) / 2 * np.diff(at))
                )
                errors.append(error.max())
                at = np.linspace(at[error.argmax()], at[error.argmax() + 1], LINE_POINTS)
            if errors[-1] > max(errors[-2] / 5, 1e-7 * (scales.loss + abs(slope).max())):
                return True
    return False
