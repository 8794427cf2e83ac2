"""What an analysis is, and what it is given."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from basinlab.analysis.intervals import Design
from basinlab.config.schema import Auto, Node
from basinlab.data import Dataset
from basinlab.engine.job import Job
from basinlab.store.records import Findings
from basinlab.store.results import Results

if TYPE_CHECKING:
    from basinlab.config.spec import Training


class Settings(Node):
    enabled: Annotated[bool | None, Auto]


@dataclass(frozen=True, eq=False)
class Subject:
    """A cell that has been planned, or rebuilt from the store."""

    number: int
    spec: "Training"
    data: Dataset
    job: Job
    design: Design
    settings: dict[str, Any]  # of each analysis, resolved


@dataclass(frozen=True)
class Effort:
    workers: int
    done: Callable[[float], None]  # takes the share of the cell's analysis that is done


@dataclass(frozen=True)
class Analysis:
    """Its findings are stored in the cell's run, under a key of its settings, the code and what it uses.

    `resolve` runs before any training. It turns each `auto` into a value, or raises InputError. `run` sees
    the cell as stored, with the findings of `uses` and the cell's own numbers for its minima. `seconds`
    estimates its time on one core. Without `run` it only has settings, and stores nothing with a cell.
    """

    settings: type[Settings]
    resolve: Callable[[Any, Subject], Settings]
    run: Callable[[Any, Subject, Results, Effort], Findings] | None
    uses: tuple[str, ...] = ()
    seconds: Callable[[Any, Subject], float] = lambda settings, subject: 0.1
