"""Turns composed configs into cells that are resolved, checked and ready to train."""

import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

from basinlab.analysis.intervals import Design
from basinlab.build.initializations import initial_population
from basinlab.build.job import build_job
from basinlab.build.models import model_kind
from basinlab.build.objects import is_ready_optimizer
from basinlab.build.orders import check_order_keys
from basinlab.build.targets import Targets, UserComponent, blamed
from basinlab.config.compose import Composed
from basinlab.config.schema import changed
from basinlab.config.spec import ResolvedSpec, Spec, dotted, parse, spec_with
from basinlab.data import DataSpec, Source, load
from basinlab.engine.job import Job
from basinlab.engine.orders import MemberOrder
from basinlab.engine.part import trace
from basinlab.errors import InputError
from basinlab.measurements.kit.base import CellContext
from basinlab.measurements.kit.text import value_text
from basinlab.measurements.registry import FIND_MINIMA, MEASUREMENTS, resolve_settings
from basinlab.runner import keys
from basinlab.runner.arguments import Passed
from basinlab.runner.machine import local_threads
from basinlab.runner.planning import limits
from basinlab.runner.planning.analyses import check_measurements
from basinlab.runner.planning.defaults import resolve_cell
from basinlab.runner.planning.metrics import check_metrics
from basinlab.runner.planning.resolve import check_used, own_components
from basinlab.store.settings import derived_keys, training_keys

SCHEMA = spec_with({key: each.settings for key, each in MEASUREMENTS.items()})


@dataclass(frozen=True, eq=False)
class Cell(CellContext):
    """A cell that has been checked and is ready to train. Its `spec` and its `settings` are resolved.

    Attributes:
        requested: The whole config as it was requested, with each `auto` still open.
        name: The cell's name, which is also that of its MLflow run.
        key: The key under which its results are stored.
        family: The key that it shares with the stored cells whose training it can continue.
        own_code: The fingerprint of the user's components, if it has any.
        has_learning_rate: False for an optimizer that was passed ready-made, whose learning rate is unknown.
    """

    requested: Spec
    name: str
    key: str
    family: str
    own_code: keys.OwnCode | None
    has_learning_rate: bool = True

    @cached_property
    def asked(self) -> dict[str, dict[str, Any]]:
        """Each measurement's settings, before `auto` was resolved."""
        return self.requested.model_dump(mode="json", include=set(MEASUREMENTS))

    @cached_property
    def config(self) -> dict[str, Any]:
        """The resolved config by dotted key. A component that `_target_` replaces is named after it."""
        tree = self.requested.model_dump(mode="json", exclude={"store"})  # its address may hold a password
        tree |= self.spec.model_dump(mode="json", exclude={"augment"})  # which the data node holds
        tree |= {key: settings.model_dump(mode="json") for key, settings in self.settings.items()}
        tree["data"] |= self.requested.data_target.model_dump(mode="json")
        tree["data"]["shape"] = self.data.report.get("shape")  # an array of images sets it
        for node in tree.values():
            if isinstance(node, dict) and node.get("_target_"):
                node["name"] = node["_target_"]
        if own_loss := model_kind(self.spec.model).own_loss:
            tree["loss"]["name"] = own_loss
        if not self.has_learning_rate:
            tree["optimizer"]["lr"] = None
        # A hyperparameter that varies over a map's pixels has no single value.
        mapped = [axis for axis in self.spec.init.axes or () if isinstance(axis, str) and "." in axis]
        return dotted(tree) | dict.fromkeys(mapped)


def _check_figures(entries: Sequence[Any] | None, known_keys: Collection[str] = ()) -> None:
    if entries:
        from basinlab.figures import catalogue  # imports Matplotlib

        catalogue.parse(entries, known_keys)


def check_figure_keys(cells: Sequence[Cell]) -> None:
    """Refuses a chosen figure that names a config key which no cell of the whole sweep has."""
    chosen = {repr(draw): draw for cell in cells if (draw := cell.settings["figures"].draw)}
    _check_figures(
        [entry for draw in chosen.values() for entry in draw], {key for c in cells for key in c.config}
    )


class Planner:
    """Plans the cells of one sweep. It reads each file, and builds each user's component, only once."""

    def __init__(self, passed: Passed) -> None:
        self._passed, self.targets, self._memory = passed, Targets(passed.objects), limits.SweepMemory()
        self._source, self._initial_population = cache(self._load), cache(initial_population)
        self._threads = cache(lambda executor: 0 if executor.address else local_threads(executor))
        self._deterministic: set[str] = set()  # orders that are known to trace the same way twice
        self._nonce = os.urandom(16).hex()  # makes a new key for code whose changes cannot be seen

    def _load(self, spec: DataSpec, own: UserComponent | None) -> Source:
        given = self._passed.data if own is None else own.component
        return load(spec, given, validation=self._passed.validation, test=self._passed.test)

    def _has_learning_rate(self, requested: Spec) -> bool:
        """Returns False for a ready-made optimizer, and refuses the settings that could not reach it."""
        node = requested.optimizer
        if not (node.target and is_ready_optimizer(self.targets.find("optimizer", node))):
            return True
        scheduled = node.schedule != "constant" or node.warmup_epochs
        if node.lr is not None or scheduled or "optimizer.lr" in (requested.init.axes or ()):
            raise InputError(
                "this optimizer was built with its own learning rate, so optimizer.lr and its schedule would "
                "have no effect. Pass a function of the learning rate, such as optimizer=optax.adam or "
                "optimizer=lambda lr: optax.adam(lr, b1=0.8)"
            )
        return False

    def _trace(self, spec: ResolvedSpec, job: Job, threads: int) -> keys.OwnCode | None:
        """Traces and checks a job. Returns the fingerprint of the user's code, if it has any."""
        own = own_components(spec)
        named = ", ".join(f"{group}._target_={target}" for group, target in own.items())
        with blamed(named or f"optimizer.name={spec.optimizer.name}"):
            programs, state_bytes = trace(job)
        limits.check_job(job, state_bytes, threads)
        check_metrics(job)
        code = keys.own_code(job, programs, own)
        if code and not code.opaque and "order" in own and own["order"] not in self._deterministic:
            again = replace(job.program, order=MemberOrder(job.program.order.order))  # type: ignore[attr-defined]
            if keys.OwnCode.of(trace(replace(job, program=again))[0]) != code:
                raise InputError(
                    f"{named} draws different random numbers each time it is traced, and one trace serves "
                    "all members and epochs: draw with jax.random from view.key"
                )
            self._deterministic.add(own["order"])
        return code

    def cell(self, number: int, name: str, requested: Spec) -> Cell:
        """Resolves one cell's settings, builds and traces its job, and computes its keys."""
        own = self.targets.build("data", requested.data_target) if requested.data_target.target else None
        source = self._source(requested.data, own)
        has_learning_rate = self._has_learning_rate(requested)
        spec, data, objective = resolve_cell(requested, source, self.targets)
        limits.check_initializations(spec, objective.size)
        initial = self._initial_population(
            spec.init, spec.population, spec.seed, objective, data, FIND_MINIMA
        )
        spec = changed(spec, init=initial.init, population=initial.population)
        job = build_job(spec, data, objective, initial.initializer, self.targets).with_arrays(
            initial.per_member
        )
        threads = self._threads(requested.executor)
        limits.check_job(job, 0, threads)
        self._memory.add(job)

        code = self._trace(spec, job, threads)
        design = Design(
            job.population.inits,
            job.population.orders,
            # Fixed initializations are no longer a fixed set once each has a random order of its own.
            initial.random or (job.has_shared_order and job.population.inits > 1),
            job.program.order.random or job.program.draws_noise,
        )
        context = CellContext(number, spec, data, job, design, {})
        _check_figures(requested.figures.draw)  # type: ignore[attr-defined]
        for key, measurement in MEASUREMENTS.items():
            measurement.check(getattr(requested, key), context)
        resolve_settings({key: getattr(requested, key) for key in MEASUREMENTS}, context)
        check_measurements(context, threads)
        own_key = code.with_metrics.digest + self._nonce * code.with_metrics.opaque if code else None
        key, family = keys.cell_keys(spec.model_dump(mode="json"), data.digest, job, design, own_key)
        return Cell(
            **vars(context),
            requested=requested,
            name=name,
            key=key,
            family=family,
            own_code=code,
            has_learning_rate=has_learning_rate,
        )


def _named_in_full(cells: Sequence[Cell], composed: Sequence[Composed]) -> list[Cell]:
    """Adds to each cell's name the automatically chosen values that tell it from the other cells."""
    configs, swept = [cell.config for cell in cells], {key for each in composed for key in each.swept}
    derived = training_keys(derived_keys(configs, [*swept, *(f"{key}.name" for key in swept)]), configs)
    named = []
    for cell, config, each in zip(cells, configs, composed, strict=True):
        automatic = [key for key, value in each.swept.items() if value == "auto" != config.get(key)]
        chosen = [key for key in (*automatic, *derived) if config.get(key) is not None]
        words = [f"{key}={value_text(config[key])}" for key in chosen]
        named.append(replace(cell, name=" ".join([cell.name, *words])) if words else cell)
    return named


def plan(
    composed: Sequence[Composed], passed: Passed | None = None, planned: Callable[[], None] = lambda: None
) -> list[Cell]:
    """Validates and resolves the cells of a sweep, and builds their jobs. Nothing is trained.

    Args:
        composed: The config of each cell.
        passed: Any data and objects from Python.
        planned: Is called after each cell.

    Returns:
        The cells, in the same order.

    Raises:
        InputError: For the first cell that cannot be trained.
    """
    planner, cells = Planner(passed or Passed()), []
    specs = [parse(each.config, SCHEMA) for each in composed]
    check_used(specs)
    check_order_keys([spec.order for spec in specs])
    for key in ("store", "executor"):
        if any(getattr(spec, key) != getattr(specs[0], key) for spec in specs):
            raise InputError(f"{key} takes one value for the whole sweep")
    for number, (each, spec) in enumerate(zip(composed, specs, strict=True)):
        name = " ".join(f"{key}={value}" for key, value in each.swept.items())
        plain = f"{spec.model.target or spec.model.name} on {spec.data.name}"
        try:
            cells.append(planner.cell(number, name or plain, spec))
        except InputError as error:
            if not name:
                raise
            raise InputError(f"{error} (cell {number}: {name})") from error.__cause__
        planned()
    for key in ("hidden", "activation", "bias"):
        ignored = all(
            s.model.target and key not in planner.targets.taken.get(s.model.target, ()) for s in specs
        )
        if ignored and any(f"model.{key}" in each.swept for each in composed):
            raise InputError(f"model.{key} is swept, but {specs[0].model.target} has no argument {key}")
    return _named_in_full(cells, composed)
