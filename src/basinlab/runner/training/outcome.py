"""Turns a cell's trained members into the records that are stored for it."""

from dataclasses import asdict
from typing import Any

import jax
import numpy as np
import pandas as pd

from basinlab.analysis.summary import summarise
from basinlab.engine.job import Job
from basinlab.engine.part import DIVERGED, STATUSES, Part
from basinlab.runner import keys
from basinlab.runner.planning.plan import Cell
from basinlab.store.records import Outcome, provenance_tags
from basinlab.store.runs import Entry
from basinlab.store.tracking import FAMILY_TAG

MOST_LOGGED = 1000  # points of a curve in MLflow, which takes about 0.1 ms for each; `sweep.curves` has all


def state_arrays(part: Part) -> dict[str, np.ndarray]:
    """Returns the arrays of the optimizer's state and the order's state, by their path in the pytree."""
    leaves = jax.tree.leaves_with_path({"optimizer": part.state.optimizer, "order": part.state.order})
    return {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in leaves}


def outcome_of(cell: Cell, part: Part, provenance: dict[str, str]) -> Outcome:
    """Returns what is stored for a cell, given the part that holds all its trained members."""
    job, ids = cell.job, np.arange(cell.job.members)
    curves = dict(zip(job.metric_names, part.curves, strict=True))
    columns = {
        "member": ids,
        "init": job.population.init_ids(ids),
        "order": job.population.order_ids(ids),
        "status": pd.Categorical.from_codes(part.status, STATUSES).astype(str),
        "epochs": part.epochs.astype(np.int64),
    }
    varying = job.hyperparams.per_member
    last = {name: curve[:, -1].astype(np.float64) for name, curve in curves.items()}
    members = pd.DataFrame(columns | varying | last | part.state.seen, copy=False)
    about = {
        "key": cell.key,
        "config": cell.config,
        "training": cell.spec.model_dump(mode="json"),
        "own_code": cell.own_code and asdict(cell.own_code),
        "code": keys.code(keys.TRAINING_CODE),
        "layout": asdict(job.program.layout),
        "design": asdict(cell.design),
        "data": {"digest": cell.data.digest, "report": cell.data.report},
        "summary": summarise(members, cell.design, [*curves, *part.state.seen]),
        "provenance": provenance,
    }
    weights = {"start": part.initial_weights, "end": job.program.objective.flatten(part.state.weights, 1)}
    return Outcome(
        about,
        members,
        weights | dict(zip(map(str, job.snapshots), part.snapshots, strict=True)),
        {"epoch": job.curve_epochs} | curves,
        state_arrays(part),
        job.stored_arrays,
    )


def _histories(job: Job, outcome: Outcome) -> dict[str, dict[int, float]]:
    """Returns each metric's mean curve by MLflow's step, over the members that did not diverge.

    A step must be an integer. It is the epoch, unless a point lies inside an epoch: then it is the number of
    updates, and the metric `epoch` gives the epoch at each step.
    """
    epochs, kept = job.curve_epochs, (outcome.members["status"] != STATUSES[DIVERGED]).to_numpy()
    if not kept.any():
        return {}
    points = np.unique(np.linspace(0, len(epochs) - 1, min(len(epochs), MOST_LOGGED)).round().astype(int))
    with np.errstate(invalid="ignore"):
        means = {
            f"{name}_mean": outcome.curves[name].mean(axis=0, dtype=np.float64, where=kept[:, None])
            for name in job.metric_names
        }
    steps, axis = (epochs, {}) if epochs.dtype.kind == "i" else (job.curve_updates, {"epoch": epochs})
    return {
        name: dict(zip(steps[points], curve[points], strict=True)) for name, curve in (means | axis).items()
    }


def entry_of(cell: Cell, outcome: Outcome, built_on: str | None) -> Entry:
    """Returns the cell's MLflow run. Each metric's mean learning curve is logged as its history."""
    config, metrics = cell.config, dict[str, Any](outcome.about["summary"])
    metrics |= _histories(cell.job, outcome)
    # MLflow sorts parameters as text, so the usual axes are metrics too.
    hidden = [] if config["model._target_"] else config["model.hidden"]
    axes = {
        "width": max(hidden, default=0),
        "depth": len(hidden),
        "rate": config["optimizer.lr"],
        "scale": config["init.scale"],
        "epochs": config["train.epochs"],
    }
    metrics |= {name: value for name, value in axes.items() if value is not None}
    tags = provenance_tags(outcome.about["provenance"]) | {
        "basinlab.data_digest": cell.data.digest,
        "basinlab.data": cell.data.describe(),
        FAMILY_TAG: cell.family,
    }
    tags |= {"basinlab.built_on": built_on} if built_on else {}
    params = {key: value for key, value in config.items() if value is not None}
    return Entry("cell", cell.key, cell.name, params, metrics, tags)
