"""What runs on a Dask worker. It reads no file of the user's, and does not import MLflow."""

import pickle
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np
from distributed import get_client

from basinlab.analysis.parallel import Columns
from basinlab.analysis.serial import one_thread
from basinlab.engine.job import Job
from basinlab.engine.part import Part, trace
from basinlab.engine.training import train_for
from basinlab.errors import BasinlabError
from basinlab.runner import keys


@dataclass(frozen=True)
class Parcel:
    """A pickle, or the name under which the scheduler keeps it.

    It is unpickled inside the task, so that an error in unpickling fails only its own cell.
    """

    name: str
    content: bytes | None = field(compare=False)

    def open(self) -> Any:
        """Returns the unpickled value."""
        return pickle.loads(self.content or get_client().get_dataset(self.name))


# Each opening makes new functions, and so would mean a new compilation.
_program = lru_cache(maxsize=128)(Parcel.open)
_splits = lru_cache(maxsize=2)(Parcel.open)
_function = lru_cache(maxsize=2)(Parcel.open)


@lru_cache(maxsize=2)
def _job(bare: Parcel, program: Parcel, splits: Parcel) -> Job:
    return replace(bare.open(), program=_program(program), splits=_splits(splits))


def train(
    code: str, own: keys.OwnCode | None, parcels: list[Parcel], item: Part | np.ndarray, seconds: float
) -> Part:
    """Runs `train_for` on a worker, after checking that the worker has the same code as the command.

    Args:
        code: The command's digest of the training code and the libraries.
        own: The command's fingerprint of the user's components, if there are any.
        parcels: The job without its program and data, the program, and the data.
        item: A part to continue, or the ids of the members to train.
        seconds: How long to train before returning the part.

    Returns:
        The part, as far as it has been trained.
    """
    _check_libraries(keys.TRAINING_CODE, code)
    _check_own_code(own, parcels)
    return train_for(_job(*parcels), item, seconds)


def analyse(
    code: str, own: keys.OwnCode | None, parcels: list[Parcel], function: Parcel, part: Columns
) -> Columns:
    """Runs one part of an analysis's `map_rows` on a worker, after the same checks as `train`.

    Args:
        code: The command's digest of the analyses' code and the libraries.
        own: The command's fingerprint of the user's components, if there are any.
        parcels: As for `train`. They are needed only to check `own`.
        function: The analysis's function, bound to what all its parts share.
        part: The rows to work on.
    """
    _check_libraries(keys.ANALYSIS_CODE, code)
    _check_own_code(own, parcels)
    with one_thread():
        return list(_function(function)(*part))


def _check_libraries(places: tuple[str, ...], code: str) -> None:
    if keys.code(places) != code:
        versions = ", ".join(f"{name} {number}" for name, number in keys.libraries().items())
        raise BasinlabError(
            f"a worker has another basinlab, other libraries or another backend than this command: "
            f"{versions} on {keys.backend()}. Give both the same environment"
        )


def _check_own_code(own: keys.OwnCode | None, parcels: list[Parcel]) -> None:
    if own and not own.with_metrics.opaque:
        job = _job(*parcels)
        if (keys.OwnCode.of(trace(job)[0]), keys.metrics_code(job)) != (own, own.metrics):
            raise BasinlabError(
                "your _target_ is other code on a worker than here; install the same version on both"
            )
