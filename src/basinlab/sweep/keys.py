"""The key under which a cell is stored: all that its results depend on, and nothing else."""

import hashlib
import json
import platform
from collections.abc import Iterable
from dataclasses import asdict
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import numpy as np

from basinlab.data import Dataset
from basinlab.engine.job import Job
from basinlab.engine.starts import Given
from basinlab.sweep.spec import Training

_PACKAGE = Path(__file__).parents[1]
TRAINING_CODE = (
    "engine/*.py",
    "sweep/build.py",
    "sweep/optimizers.py",
    "sweep/starts.py",
    "sweep/outcome.py",
    "analysis/summary.py",
    "analysis/intervals.py",
)


def digest(*parts: Any) -> str:
    def plain(value: np.ndarray) -> list[Any]:
        return [value.shape, value.dtype.str, hashlib.sha256(np.ascontiguousarray(value).data).hexdigest()]

    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=plain).encode()).hexdigest()


def _source(patterns: Iterable[str]) -> str:
    return digest(
        [path.read_text("utf-8") for pattern in patterns for path in sorted(_PACKAGE.glob(pattern))]
    )


@cache
def code(patterns: tuple[str, ...]) -> str:
    """The source files, the numerical libraries and the backend."""
    libraries = {name: version(name) for name in ("jax", "jaxlib", "optax", "numpy", "scipy")}
    return digest(_source(patterns), libraries, backend())


def backend() -> str:
    return f"{jax.devices()[0].device_kind} {platform.machine()}"


def cell_key(spec: Training, data: Dataset, job: Job, own_code: str | None) -> str:
    """Files count by their content. `own_code` stands for a user's components."""
    settings = spec.model_dump(mode="json", include=set(Training.model_fields))
    del settings["init"]["path"]
    given = job.starts.weights if isinstance(job.starts, Given) else None
    return digest(
        settings, data.digest, given, job.given, asdict(job.program.layout), own_code, code(TRAINING_CODE)
    )
