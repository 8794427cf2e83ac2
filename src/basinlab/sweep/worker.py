"""What runs on a Dask worker. It reads no file of the user's, and does not import MLflow."""

import pickle
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from basinlab.engine.job import Job
from basinlab.engine.loop import Program
from basinlab.engine.part import Part, trace, train_for
from basinlab.errors import BasinlabError
from basinlab.sweep import keys

_programs: dict[bytes, Program] = {}


@dataclass
class Parcel:
    """A job without its data, which cells share. Its code is unpickled in the task, so that a fault there
    fails the cell with a message.
    """

    program: bytes
    job: bytes
    own_code: keys.OwnCode | None

    @cached_property
    def opened(self) -> Job:
        # Each unpickling makes new functions, and so would mean a new compilation.
        if self.program not in _programs:
            _programs[self.program] = pickle.loads(self.program)
        return replace(pickle.loads(self.job), program=_programs[self.program])


def hold(value: object) -> object:
    """As a task's result, a value stays with the scheduler, which can send it again when a worker dies."""
    return value


def train(
    code: str,
    parcel: Parcel,
    splits: dict[str, tuple[np.ndarray, np.ndarray]],
    begun: Part | np.ndarray,
    seconds: float,
) -> Part:
    """Refuses where the results would not be those that the cell's key stands for."""
    if keys.code(keys.TRAINING_CODE) != code:
        versions = ", ".join(f"{name} {number}" for name, number in keys.libraries().items())
        raise BasinlabError(
            f"a worker has another basinlab, other libraries or another backend than this command: "
            f"{versions} on {keys.backend()}. Give both the same environment"
        )
    job = replace(parcel.opened, splits=splits)
    own = parcel.own_code
    if own and not own.opaque and keys.OwnCode.of(trace(job)[0]) != own:
        raise BasinlabError(
            "your _target_ is other code on a worker than here; install the same version on both"
        )
    return train_for(job, begun, seconds)
