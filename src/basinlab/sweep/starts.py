"""The `init` and `population` nodes → a cell's starts."""

from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from basinlab.data import Dataset
from basinlab.engine import starts
from basinlab.engine.landscape import Objective
from basinlab.engine.models import Network
from basinlab.errors import InputError
from basinlab.sweep.schema import Auto, Count, Node, Size, Text, changed
from basinlab.sweep.targets import blamed

MAX_MEMBERS = 100_000_000


class InitSpec(Node):
    name: Literal["normal", "uniform", "glorot", "he", "lecun", "zeros", "file", "model"]
    scale: Annotated[Size | None, Auto]
    path: Text | None


class PopulationSpec(Node):
    inits: Annotated[Count, Field(le=MAX_MEMBERS)]
    orders: Annotated[Count, Field(le=MAX_MEMBERS)] | None


@dataclass(frozen=True, eq=False)
class Beginning:
    init: InitSpec  # resolved
    population: PopulationSpec
    starts: starts.Starts
    random: bool  # whether the starts are a sample
    numbers: dict[str, np.ndarray] = field(default_factory=dict)  # the job's, where they vary by member


@lru_cache(maxsize=8)
def input_power(data: Dataset) -> tuple[float, float]:
    """The mean and the largest ‖x‖², with the bias input."""
    squares = 1 + np.einsum("ij,ij->i", data.inputs, data.inputs)
    return float(squares.mean()), float(squares.max())


def _read(path: str, size: int) -> np.ndarray:
    with blamed(f"init.path={path} must be a .npy array"), Path(path).expanduser().open("rb") as file:
        array = np.lib.format.read_array(file, allow_pickle=False)
    if array.ndim != 2 or array.dtype.kind not in "fiu" or not len(array) or array.shape[1] != size:
        got = f"{array.dtype} of shape {array.shape}"
        raise InputError(f"init.path={path} must hold numbers of shape (starts, {size}), not {got}")
    if not np.isfinite(array).all():
        raise InputError(f"init.path={path}: row {np.isfinite(array).all(1).argmin()} is not finite")
    return array.astype(np.float64)


def beginning(
    init: InitSpec, population: PopulationSpec, seed: int, objective: Objective, data: Dataset
) -> Beginning:
    built_in = isinstance(objective.model, Network)
    if (init.name == "file") != (init.path is not None):
        raise InputError("init=file and init.path go together: a .npy array (starts, P) of flat weights")
    if init.name == "model" and built_in:
        raise InputError("init=model is for a model._target_; a built-in model takes any other init")
    if init.name in starts.VARIANCES and not built_in:
        raise InputError(
            f"init={init.name} is for built-in models; yours takes model, normal, uniform or file"
        )

    if init.name in ("zeros", "file", "model"):
        init = changed(init, scale=None)
    elif init.scale is None:  # so that a first-layer unit's net input has a variance of about 1
        spread = float(f"{input_power(data)[0] ** -0.5:.1g}")
        init = changed(init, scale=1.0 if init.name in starts.VARIANCES else spread)

    if init.path is not None:
        given = _read(init.path, objective.size)
        return Beginning(init, changed(population, inits=len(given)), starts.Given(given), False)
    if init.name == "model":
        return Beginning(init, population, starts.from_model(objective, seed, population.inits), True)
    return Beginning(
        init, population, starts.Drawn(objective, init.name, init.scale or 0.0, seed), bool(init.scale)
    )
