"""Composed configs → cells that are checked, keyed and ready to train."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import psutil

from basinlab.analysis.intervals import Design
from basinlab.data import Dataset, DataSpec, Source, load
from basinlab.engine.job import Job
from basinlab.engine.part import trace
from basinlab.errors import InputError
from basinlab.sweep import build, keys
from basinlab.sweep.compose import Composed
from basinlab.sweep.resolve import output_unit, resolve
from basinlab.sweep.spec import Spec, dotted, parse
from basinlab.sweep.targets import Own, Targets, blamed


@dataclass(frozen=True, eq=False)
class Cell:
    number: int
    name: str
    spec: Spec  # resolved
    data: Dataset
    job: Job
    design: Design
    key: str

    @property
    def config(self) -> dict[str, Any]:
        """By dotted key. A part that `_target_` replaces is named after it. `store` may hold a password."""
        tree = self.spec.model_dump(mode="json", exclude={"store"})
        tree["data"] |= self.spec.data_target.model_dump(mode="json")
        for node in tree.values():
            if isinstance(node, dict) and node.get("_target_"):
                node["name"] = node["_target_"]
        if self.job.program.objective.loss == "perceptron":
            tree["loss"]["name"] = "perceptron"
        return dotted(tree)


def _check_memory(job: Job, state_bytes: int) -> None:
    weights, item = job.program.objective.size, np.dtype(job.program.dtype).itemsize
    each = (
        state_bytes
        + item * (weights * (2 + len(job.snapshots)) + len(job.meter.names) * len(job.curve_epochs))
        + 200
    )
    needed, there = job.members * each, psutil.virtual_memory().total
    if needed > 0.8 * there:
        raise InputError(
            f"{job.members:,} members of {weights:,} weights need about {needed / 2**30:,.0f} GiB, and this machine has "
            f"{there / 2**30:.0f}; lower population.inits, model.hidden or the number of train.snapshots"
        )


class Planner:
    """Reads each file, and builds each of the user's components, once for a sweep."""

    def __init__(self, given: Any = None) -> None:
        self.given, self.targets = given, Targets()
        self._source, self._starts = cache(self._load), cache(build.read_starts)
        self._digest = cache(lambda lowered: keys.digest(lowered.as_text()))

    def _load(self, spec: DataSpec, own: Own | None) -> Source:
        return load(spec, self.given if own is None else own.component)

    def cell(self, number: int, name: str, spec: Spec) -> Cell:
        own = self.targets.build("data", spec.data_target) if spec.data_target.target else None
        source = self._source(spec.data, own)
        output = output_unit(spec, source.classes)
        data, from_file = source.prepare(output), self._starts(spec.init)
        spec = resolve(spec, output, data, None if from_file is None else len(from_file))
        objective = build.build_objective(spec, data, self.targets)
        job = build.build_job(
            spec, data, objective, build.build_starts(spec, objective, from_file), self.targets
        )
        _check_memory(job, 0)

        nodes = {group: getattr(spec, group) for group in ("model", "loss", "optimizer", "order")}
        culprits = [f"{group}._target_={node.target}" for group, node in nodes.items() if node.target]
        with blamed(", ".join(culprits) or f"optimizer.name={spec.optimizer.name}"):
            programs, state_bytes = trace(job)
        _check_memory(job, state_bytes)
        # The traced programs are a user's code exactly, with its helpers and constants, in a notebook too.
        own_code = keys.digest([self._digest(program) for program in programs]) if culprits else None
        return Cell(
            number,
            name,
            spec,
            data,
            job,
            build.build_design(spec, job),
            keys.cell_key(spec, data, job, own_code),
        )


def plan(composed: Sequence[Composed], given: Any = None) -> list[Cell]:
    """Raises InputError for the first cell that cannot be trained."""
    planner, cells = Planner(given), []
    specs = [parse(each.config) for each in composed]
    for key in ("store", "executor"):
        if any(getattr(spec, key) != getattr(specs[0], key) for spec in specs):
            raise InputError(f"{key} takes one value for the whole sweep")
    for number, (each, spec) in enumerate(zip(composed, specs, strict=True)):
        name = " ".join(f"{key}={value}" for key, value in each.swept.items())
        try:
            cells.append(
                planner.cell(
                    number, name or f"{spec.model.target or spec.model.name} on {spec.data.name}", spec
                )
            )
        except InputError as error:
            if not name:
                raise
            raise InputError(f"{error} (cell {number}: {name})") from error.__cause__
    return cells
