"""Composed configs → cells that are checked, keyed and ready to train."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import psutil

from basinlab.analysis.intervals import Design
from basinlab.data import DataSpec, Source, load
from basinlab.engine.job import Job
from basinlab.engine.part import trace
from basinlab.errors import InputError
from basinlab.sweep import build, keys
from basinlab.sweep.analyses import ANALYSES
from basinlab.sweep.analyses.base import Subject
from basinlab.sweep.compose import Composed
from basinlab.sweep.resolve import output_unit, resolve
from basinlab.sweep.schema import changed
from basinlab.sweep.spec import Spec, dotted, parse
from basinlab.sweep.starts import MAX_MEMBERS, beginning
from basinlab.sweep.targets import Own, Targets, blamed


@dataclass(frozen=True, eq=False)
class Cell(Subject):
    spec: Spec  # resolved
    name: str
    key: str
    asked: dict[str, dict[str, Any]]  # each analysis's settings, before `auto` was resolved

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
            f"{job.members:,} members of {weights:,} weights need about {needed / 2**30:,.0f} GiB, and "
            "this machine has "
            f"{there / 2**30:.0f}; lower population.inits, model.hidden or the number of train.snapshots"
        )


class Planner:
    """Reads each file, and builds each of the user's components, once for a sweep."""

    def __init__(self, given: Any = None) -> None:
        self.given, self.targets = given, Targets()
        self._source, self._beginning = cache(self._load), cache(beginning)
        self._digest = cache(lambda lowered: keys.digest(lowered.as_text()))

    def _load(self, spec: DataSpec, own: Own | None) -> Source:
        return load(spec, self.given if own is None else own.component)

    def cell(self, number: int, name: str, spec: Spec) -> Cell:
        own = self.targets.build("data", spec.data_target) if spec.data_target.target else None
        source = self._source(spec.data, own)
        output = output_unit(spec, source.classes)
        data = source.prepare(output)
        spec = resolve(spec, output, data)
        objective = build.build_objective(spec, data, self.targets)
        begun = self._beginning(spec.init, spec.population, spec.seed, objective, data)
        spec = changed(spec, init=begun.init, population=begun.population)
        job = build.build_job(spec, data, objective, begun.starts, self.targets).with_given(begun.numbers)
        if job.members > MAX_MEMBERS:
            raise InputError(f"population.inits × population.orders must be at most {MAX_MEMBERS:,}")
        _check_memory(job, 0)

        nodes = {group: getattr(spec, group) for group in ("model", "loss", "optimizer", "order")}
        culprits = [f"{group}._target_={node.target}" for group, node in nodes.items() if node.target]
        with blamed(", ".join(culprits) or f"optimizer.name={spec.optimizer.name}"):
            programs, state_bytes = trace(job)
        _check_memory(job, state_bytes)
        # The traced programs are a user's code exactly, with its helpers and constants, in a notebook too.
        own_code = keys.digest([self._digest(program) for program in programs]) if culprits else None
        design = Design(
            job.inits, job.orders, begun.random, job.program.order.random or job.program.optimizer.random
        )
        subject = Subject(number, spec, data, job, design, {})
        for key, analysis in ANALYSES.items():
            subject.settings[key] = analysis.resolve(getattr(spec, key), subject)
        asked = {key: getattr(spec, key).model_dump(mode="json") for key in ANALYSES}
        spec = changed(spec, **subject.settings)
        return Cell(
            number,
            spec,
            data,
            job,
            design,
            subject.settings,
            name,
            keys.cell_key(spec, data, job, own_code),
            asked,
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
