"""What a search optimizes: a summary of each cell, and the direction in which it is better."""

import math
import re
from dataclasses import dataclass
from enum import Enum

from basinlab.analysis.unplaced import cautious_score
from basinlab.config.compose import Request
from basinlab.errors import InputError
from basinlab.measurements.kit.results import Results
from basinlab.store.records import Listing

_STATISTIC = re.compile(r"_(mean|median|min|low|high|share|score)$")
_HIGHER_IS_BETTER = re.compile(r"(\w+_)?accuracy|converged|best")
_LOWER_IS_BETTER = re.compile(r"(\w+_)?(loss|rmse)|diverged")


def _natural_direction(name: str) -> str:
    metric = _STATISTIC.sub("", name)
    if _HIGHER_IS_BETTER.fullmatch(metric):
        return "maximize"
    if _LOWER_IS_BETTER.fullmatch(metric):
        return "minimize"
    raise InputError(
        f"basinlab does not know whether a higher or a lower sweep.objective={name} is better. Check its "
        "spelling, and set hydra.sweeper.direction to maximize or minimize"
    )


def _direction(request: Request, name: str) -> str:
    sweeper = request.hydra.sweeper
    if "direction" not in sweeper:
        if _natural_direction(name) == "maximize":
            raise InputError(
                f"sweep.objective={name} should be maximized, but this sweeper has no "
                "hydra.sweeper.direction; choose a loss or an error as the objective"
            )
        return "minimize"
    direction = sweeper.direction
    # A command line or a YAML file gives text, and only the default is an Enum.
    if isinstance(direction, Enum):
        return _natural_direction(name) if direction.name == "minimize" else direction.name
    for word in ("maximize", "minimize"):
        if direction in (word, [word]):
            return word
    raise InputError(f"hydra.sweeper.direction={direction}: should be maximize or minimize")


@dataclass(frozen=True)
class SearchObjective:
    """The summary that a sweeper such as Optuna optimizes.

    Attributes:
        name: A summary column of `sweep.cells`, such as `validation_accuracy_mean`.
        direction: "maximize" or "minimize".
    """

    name: str
    direction: str

    @classmethod
    def of(cls, request: Request) -> "SearchObjective":
        """Reads the objective from a request. Its direction is the metric's, unless the user set one."""
        name = request.sweep.objective
        if name is None or name.startswith("test_"):
            raise InputError(
                "sweep.objective must name the summary to optimize, such as validation_accuracy_score; "
                "never a test_ one"
            )
        return cls(name, _direction(request, name))

    @property
    def _worst(self) -> float:
        return -math.inf if self.direction == "maximize" else math.inf

    def score(self, listing: Listing) -> float:
        """Returns a cell's value of the objective, or the worst possible one where it has no usable value."""
        if listing.error:
            return self._worst
        if self.name not in listing.summary:
            raise InputError(
                f"sweep.objective={self.name} is not a summary; it takes {', '.join(listing.summary)}"
            )
        value = cautious_score(listing.summary, self.name, self.direction == "maximize")
        # A mean leaves out the members that diverged, which would reward a setting for losing its worst ones.
        of_survivors = f"{_STATISTIC.sub('', self.name)}_mean" in listing.summary and self.name.endswith(
            ("_mean", "_low", "_high")
        )
        return self._worst if math.isnan(value) or (of_survivors and listing.summary["diverged"]) else value

    def verdict(self, results: Results) -> str:
        """Returns a sentence that names the best cell of a finished search."""
        scores = {each.cell: self.score(each) for each in results.manifest.cells}
        choose, word = (max, "highest") if self.direction == "maximize" else (min, "lowest")
        cell = choose(scores, key=scores.__getitem__)
        if scores[cell] == self._worst:
            return f"No cell has a usable {self.name}: each failed, or had members that diverged."
        return (
            f"The best {self.name} is {scores[cell]:.6g}, in cell {cell}: {results.listing(cell).name} "
            f"(the search looked for the {word} value)"
        )
