"""Trained parts → what is stored for their cell."""

from dataclasses import asdict
from typing import Any

import jax
import numpy as np
import pandas as pd

from basinlab.analysis.summary import summarise
from basinlab.engine.part import DIVERGED, STATUSES, Part
from basinlab.runner import keys
from basinlab.runner.planning.plan import Cell
from basinlab.store.records import Outcome, provenance_tags
from basinlab.store.tracking import FAMILY_TAG, Entry


def state_arrays(part: Part) -> dict[str, np.ndarray]:
    """The optimizer's and the order's own arrays, by their path."""
    leaves = jax.tree.leaves_with_path({"optimizer": part.state.optimizer, "order": part.state.order})
    return {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in leaves}


def outcome_of(cell: Cell, part: Part, provenance: dict[str, str]) -> Outcome:
    """`part` holds all the cell's members."""
    job, numbers = cell.job, np.arange(cell.job.members)
    figures = dict(zip(job.evaluator.names, part.curves, strict=True))
    columns = {
        "member": numbers,
        "init": job.population.init_ids(numbers),
        "order": job.population.order_ids(numbers),
        "status": pd.Categorical.from_codes(part.status, STATUSES).astype(str),
        "epochs": part.epochs.astype(np.int64),
    }
    varying = job.hyperparams.per_member
    last = {name: curve[:, -1].astype(np.float64) for name, curve in figures.items()}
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
        "summary": summarise(members, cell.design, [*figures, *part.state.seen]),
        "provenance": provenance,
    }
    weights = {"start": part.initial_weights, "end": job.program.objective.flatten(part.state.weights, 1)}
    return Outcome(
        about,
        members,
        weights | dict(zip(map(str, job.snapshots), part.snapshots, strict=True)),
        {"epoch": np.array(job.curve_epochs)} | figures,
        state_arrays(part),
        job.stored_arrays,
    )


def entry_of(cell: Cell, outcome: Outcome, built_on: str | None) -> Entry:
    """The cell as MLflow shows it. The means of a few figures have their curves as their history."""
    config, metrics = cell.config, dict[str, Any](outcome.about["summary"])
    sound = (outcome.members["status"] != STATUSES[DIVERGED]).to_numpy()
    for figure in ("loss", "accuracy", "rmse", "validation_loss"):
        if figure in outcome.curves and sound.any():
            means = outcome.curves[figure].mean(axis=0, dtype=np.float64, where=sound[:, None])
            metrics[f"{figure}_mean"] = dict(zip(outcome.curves["epoch"], means, strict=True))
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
