"""Rebuilds a stored cell to evaluate its model and loss, or to replay one of its members."""

from collections.abc import Mapping
from functools import partial
from numbers import Integral
from typing import Any

import jax.numpy as jnp
import numpy as np

from basinlab.analysis.parallel import map_rows
from basinlab.build.job import build_job, build_objective
from basinlab.build.objects import COMPONENTS, Objects
from basinlab.build.targets import Targets, blamed
from basinlab.config.schema import changed
from basinlab.config.spelling import is_listed
from basinlab.engine.compiler import arithmetic
from basinlab.engine.evaluation import outputs
from basinlab.engine.initializers import FixedInit
from basinlab.engine.job import Job
from basinlab.engine.landscape import Landscape, Objective
from basinlab.engine.layout import Layout
from basinlab.engine.part import trace
from basinlab.engine.probe import LandscapeView
from basinlab.engine.replay import Replay, replay
from basinlab.errors import InputError
from basinlab.measurements.kit.base import CellContext, stored_spec
from basinlab.measurements.kit.checks import check_replay
from basinlab.measurements.kit.results import Results, trained_weights
from basinlab.runner import keys
from basinlab.runner.machine import cores
from basinlab.runner.network import TrainedNetwork
from basinlab.runner.planning.resolve import own_components
from basinlab.store import records
from basinlab.store.results import position

CHECKED = 4  # members, whose stored losses a user's model and loss must reproduce


def given_targets(results: Results, held: Objects, given: Mapping[str, Any]) -> Targets:
    """Puts objects that are passed again in the place of a stored sweep's `_target_`s.

    Args:
        results: The sweep.
        held: The objects that are known already, by their `_target_`.
        given: By config group, one object, or a list with one for each that the sweep's grid had. It may
            hold whatever else `run` was given for a component or for `metrics`, which is not needed.

    Returns:
        What builds the user's components. They are checked when a cell is rebuilt.
    """
    if unknown := sorted(given.keys() - {*COMPONENTS, "metrics"}):
        raise TypeError(
            f"unexpected keyword argument {unknown[0]!r}; objects are {', '.join(COMPONENTS)}, metrics"
        )
    objects = dict(held)
    for group in COMPONENTS:
        if isinstance(value := given.get(group), str | None):
            continue
        names = list(dict.fromkeys(filter(None, (each.get(f"{group}._target_") for each in results.configs))))
        if not names:
            raise InputError(f"this sweep was trained with a built-in {group}, so it takes no {group}=")
        values = list(value) if is_listed(value) else [value] * len(names)
        if len(values) != len(names):
            raise InputError(f"{group}= takes one object, or one for each of {', '.join(names)}")
        objects |= dict(zip(names, values, strict=True))
    return Targets(objects)


def _comparable_code(results: Results, cell: int) -> dict[str, Any]:
    """Returns the stored fingerprint of the user's code, or nothing if basinlab or JAX has changed since."""
    record = results.files(cell).json(records.CELL)
    return record["own_code"] or {} if record.get("code") == keys.code(keys.TRAINING_CODE) else {}


def _was_passed(target: str | None, targets: Targets) -> bool:
    """Returns whether a target is an object in this process, which its name alone does not identify."""
    return target in targets.objects or (target or "").startswith("__main__.")


def _gives_stored_losses(results: Results, cell: int, objective: Objective) -> bool:
    data = results.data(cell)
    members = results.files(cell).table(records.MEMBERS).query("status != 'diverged'").head(CHECKED)
    weights, stored = results.weights(cell)[members["member"]], members["data_loss"].to_numpy()
    with arithmetic(weights.dtype):
        loss = Landscape(objective, data.inputs, data.targets).data_loss
        return weights.shape[1] == objective.size and np.allclose(
            [loss(jnp.asarray(w)) for w in weights], stored, rtol=1e-3, atol=1e-5
        )


def stored_objective(results: Results, cell: int, targets: Targets, needs_loss: bool = True) -> Objective:
    """Rebuilds a stored cell's model and loss.

    An object from Python must trace to the same program as in training. Where that cannot be compared, and
    for code that is imported, the model and the loss must give the stored losses.

    Args:
        results: The sweep.
        cell: The cell's number.
        targets: Builds the user's own components.
        needs_loss: With False, only the model of the result may be used.

    Raises:
        InputError: If the user's own model or loss is missing, or is not the one that was trained.
    """
    spec, stored = stored_spec(results, cell), _comparable_code(results, cell).get("parts", {})
    own = {group: target for group, target in own_components(spec).items() if group in ("model", "loss")}
    traced = {group for group, target in own.items() if stored.get(group) and _was_passed(target, targets)}
    if not needs_loss and own.keys() - traced <= {"loss"} and targets.lacks(own.get("loss")):
        spec = changed(spec, loss=changed(spec.loss, target=None))
        del own["loss"]
    objective = build_objective(spec, results.data(cell), targets)
    for group in sorted(traced):
        with blamed(f"{group}._target_={own[group]}"):
            found = keys.part_digest(group, objective, spec.train.precision)
        if found != stored[group]:
            raise InputError(
                f"{own[group]} has changed since cell {cell} was trained, or this is another {group}: it "
                "does not trace to the same program"
            )
    rest = [target for group, target in own.items() if group not in traced]
    if rest and not _gives_stored_losses(results, cell, objective):
        raise InputError(
            f"{rest[0]} has changed since cell {cell} was trained: its weights now have another loss"
        )
    return objective


def check_own_code(results: Results, cell: int, job: Job, advice: str) -> None:
    """Refuses a rebuilt job unless the user's own code in it is unchanged, as far as that can be known."""
    own = results.files(cell).json(records.CELL)["own_code"]
    # The digest covers basinlab's part of the program too. After an upgrade, only the losses can tell.
    with blamed(f"the code of cell {cell}"):
        differs = _comparable_code(results, cell) and keys.OwnCode.of(trace(job)[0]).digest != own["digest"]
    if differs or (own and own["opaque"]):
        raise InputError(
            f"cell {cell} was trained with other code of yours than this, or its code calls back into "
            f"Python; {advice}"
        )


def stored_job(results: Results, cell: int, targets: Targets) -> Job:
    """Rebuilds the job that trained a stored cell, with its stored initial weights, orders and layout."""
    files, data = results.files(cell), results.data(cell)
    record = files.json(records.CELL)
    spec = stored_spec(results, cell)
    own = own_components(spec)
    if len(missing := [f"{group}=…" for group, target in own.items() if targets.lacks(target)]) > 1:
        raise InputError(
            f"cell {cell} was trained with objects from Python, which are not stored. Pass them again as "
            f"{', '.join(missing)}, to basinlab.load or to this method"
        )
    initializer = FixedInit(results.weights(cell, "start")[:: spec.population.orders or 1])
    job = build_job(
        spec, data, stored_objective(results, cell, targets), initializer, targets, Layout(**record["layout"])
    )
    job = job.with_arrays(files.arrays(records.GIVEN))
    passed = [group for group in ("optimizer", "order") if _was_passed(own.get(group), targets)]
    if passed and not record["own_code"]["opaque"]:
        check_own_code(results, cell, job, f"pass the same {' and '.join(passed)} as in training")
    return job


def stored_context(results: Results, cell: int, targets: Targets) -> CellContext:
    """Rebuilds what a measurement needs to know about a stored cell, with no settings resolved yet."""
    job = stored_job(results, cell, targets)
    return CellContext(cell, stored_spec(results, cell), results.data(cell), job, results.design(cell), {})


def stored_landscape(results: Results, cell: int, targets: Targets) -> Landscape:
    """Rebuilds a stored cell's loss on its training set. It needs neither the optimizer nor the order."""
    data, l2 = results.data(cell), results.listing(cell).config["loss.l2"]
    if l2 is None:
        raise InputError(f"loss.l2 varies over the members of cell {cell}, so they share no landscape")
    return Landscape(stored_objective(results, cell, targets), data.inputs, data.targets, l2)


def landscape_view(results: Results, cell: int, targets: Targets) -> LandscapeView:
    """Returns a stored cell's landscape, as `Sweep.landscape` describes."""
    data, precision = results.data(cell), results.listing(cell).config["train.precision"]
    return LandscapeView(
        stored_landscape(results, cell, targets),
        data.encode,
        lambda outputs: outputs * data.target_scale.astype(precision) + data.target_offset.astype(precision),
        precision,
        partial(map_rows, workers=cores()),
    )


def stored_network(
    results: Results, cell: int, member: int | None, minimum: int | None, targets: Targets
) -> TrainedNetwork:
    """Returns one member or one minimum, as `Sweep.network` describes."""
    if minimum is not None and member is None:
        weights, which = results.minimum_weights(cell, minimum), {"minimum": int(minimum)}
    elif member is not None and minimum is None:
        weights, which = trained_weights(results, cell, member), {"member": int(member)}
    else:
        raise InputError("network takes either member= or minimum=, as in sweep.network(0, member=3)")
    objective = stored_objective(results, cell, targets, needs_loss=False)
    origin = {"sweep": results.id, "cell": int(cell), **which}
    return TrainedNetwork(objective, weights.copy(), results.data(cell), origin, dict(results.configs[cell]))


def predict(results: Results, cell: int, inputs: Any, targets: Targets) -> np.ndarray:
    """Evaluates every member on new inputs, as `Sweep.predict` describes."""
    files, data = results.files(cell), results.data(cell)
    objective = stored_objective(results, cell, targets, needs_loss=False)
    predicted = data.decode(outputs(objective, results.weights(cell), data.encode(inputs)))
    predicted[files.table(records.MEMBERS)["status"] == "diverged"] = np.nan
    return predicted


def replay_member(
    results: Results, cell: int, member: int, every: int, until: int | None, targets: Targets
) -> Replay:
    """Trains one member again and records its path, as `Sweep.replay` describes."""
    counts = ((every, 1), (0 if until is None else until, 0))
    if not all(isinstance(count, Integral) and count >= least for count, least in counts):
        raise InputError(
            f"every takes a whole number from 1, and until one from 0, not {every!r} and {until!r}"
        )
    job, files = stored_job(results, cell, targets), results.files(cell)
    member = position("member", member, job.members)
    path, end = replay(job, member, int(files.table(records.MEMBERS)["epochs"][member]), every, until)
    check_replay(results, cell, member, end)
    return path
