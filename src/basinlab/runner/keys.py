"""The key under which a cell is stored: all that its results depend on, and nothing else.

Workers import this module, so it stays clear of Hydra and MLflow.
"""

import hashlib
import json
import platform
import re
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cache, lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.stages import Lowered

from basinlab.engine.compiler import arithmetic, calls_python, lower, process_settings
from basinlab.engine.initializers import FixedInit
from basinlab.engine.job import Job
from basinlab.engine.landscape import Objective
from basinlab.engine.losses import example_loss
from basinlab.engine.part import trace_metric

# Files and folders of the package. After a change to the code that only summarises a cell, the cell is stored
# anew from its stored weights, with no training.
WEIGHTS_CODE = (
    "engine/",
    "build/",
    "runner/training/resuming.py",
    "runner/training/outcome.py",
    "analysis/directions.py",
)
TRAINING_CODE = (*WEIGHTS_CODE, "analysis/summary.py", "analysis/selection.py", "analysis/intervals.py")
ANALYSIS_CODE = ("engine/", "analysis/", "config/", "build/", "measurements/", "runner/")
FIGURE_CODE = ("figures/", "build/models.py", "measurements/", "analysis/", "store/")

# Read now, because a file that is edited while a notebook is open is not the code that the notebook runs.
_PACKAGE = Path(__file__).parents[1]
_SOURCES = {
    path.relative_to(_PACKAGE).as_posix(): path.read_text("utf-8") for path in _PACKAGE.rglob("[!.]*.py")
}

# Each pattern's group is a string literal, which is kept whatever it holds.
_TRIPLE = r'"""(?:[^"\\]+|\\.|"(?!""))*+"""'
_STRING = "|".join([_TRIPLE, _TRIPLE.replace('"', "'"), r'"(?:[^"\\\n]+|\\.)*+"', r"'(?:[^'\\\n]+|\\.)*+'"])
_COMMENT = re.compile(rf"({_STRING})| *#[^\n]*", re.DOTALL)
_DOCSTRING_OR_BLANK = re.compile(rf"(?<=:)\n\s*r?{_TRIPLE}(?=\n)|\n(?=\n)|({_STRING})", re.DOTALL)


def digest(*parts: Any) -> str:
    """Returns the SHA-256 digest of values that are made of JSON types and NumPy arrays."""

    def plain(value: np.ndarray) -> list[Any]:
        return [value.shape, value.dtype.str, hashlib.sha256(np.ascontiguousarray(value).data).hexdigest()]

    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=plain).encode()).hexdigest()


def libraries() -> dict[str, str]:
    """Returns the versions of the numerical libraries."""
    return {name: version(name) for name in ("jax", "jaxlib", "optax", "numpy", "scipy")}


def without_remarks(source: str) -> str:
    """Removes the comments, docstrings and blank lines from a module of this package.

    Python's own parser takes 0.2 s of every command, and this 0.03 s. A test holds this function to it.

    Args:
        source: The module's text.

    Returns:
        Text that changes whenever the module's code does.
    """
    uncommented = _COMMENT.sub(r"\1", source)
    return _DOCSTRING_OR_BLANK.sub(r"\1", f":\n{uncommented}")


@cache
def _installed(places: tuple[str, ...]) -> str:
    # A figure's docstring is its caption in the report.
    source = [
        text if path.startswith("figures/") else without_remarks(text)
        for path, text in sorted(_SOURCES.items())
        if path.startswith(places)
    ]
    return digest(source, libraries(), backend())


def code(places: tuple[str, ...]) -> str:
    """Returns a digest of these source files, the numerical libraries, the backend and JAX's settings."""
    return digest(_installed(places), process_settings())


def backend() -> str:
    """Returns the kind of device and the processor's architecture."""
    return f"{jax.devices()[0].device_kind} {platform.machine()}"


@dataclass(frozen=True)
class OwnCode:
    """A fingerprint of a user's components, taken from their traced programs.

    A traced program holds every helper, constant and array that the components use, wherever it was defined.

    Attributes:
        digest: The digest of the programs.
        opaque: Whether they call back into Python. What such a callback does is not in the digest.
        parts: The `part_digest` of the user's model and loss, for the methods that need only those.
        metrics: The fingerprint of the user's metrics. It is kept apart, since no analysis needs them.
    """

    digest: str
    opaque: bool
    parts: dict[str, str | None] = field(default_factory=dict, compare=False)
    metrics: "OwnCode | None" = field(default=None, compare=False)

    @property
    def with_metrics(self) -> "OwnCode":
        """One fingerprint of the components and the metrics."""
        if self.metrics is None:
            return self
        return OwnCode(digest(self.digest, self.metrics.digest), self.opaque or self.metrics.opaque)

    @classmethod
    def of(cls, programs: Sequence[Lowered]) -> "OwnCode":
        """Returns the fingerprint of a job's traced programs."""
        each = [_own_code(program) for program in programs]
        return cls(digest([one.digest for one in each]), any(one.opaque for one in each))


@lru_cache(maxsize=128)
def _own_code(program: Lowered) -> OwnCode:
    text = program.as_text()
    return OwnCode(digest(text), calls_python(text))


def metrics_code(job: Job) -> OwnCode | None:
    """Returns the fingerprint of the user's metrics, or None if the job has none."""
    programs = [trace_metric(job, metric) for metric in job.metrics if metric.is_users]
    return OwnCode.of(programs) if programs else None


def _example_loss(objective: Objective, logits: jax.Array, target: jax.Array) -> jax.Array:
    return example_loss(objective.loss, objective.output, logits, target)


def part_digest(group: str, objective: Objective, dtype: str) -> str | None:
    """Returns the digest of the traced "model" or "loss" alone, or None if it calls back into Python."""
    shapes = [(objective.size,), (2, objective.inputs)] if group == "model" else [(objective.outputs,)] * 2
    with arithmetic(dtype):
        function = Objective.logits if group == "model" else _example_loss
        code = _own_code(lower(function, objective, *(jax.ShapeDtypeStruct(s, dtype) for s in shapes)))
    return None if code.opaque else code.digest


def own_code(job: Job, programs: Sequence[Lowered], groups: Collection[str]) -> OwnCode | None:
    """Returns the fingerprint of all the user's code in a job, or None if it has none.

    Args:
        job: The job.
        programs: Its traced programs.
        groups: The components that are the user's own, such as "model" or "order".
    """
    if not ((metrics := metrics_code(job)) or groups):
        return None
    objective, dtype = job.program.objective, job.program.dtype
    parts = {group: part_digest(group, objective, dtype) for group in ("model", "loss") if group in groups}
    return replace(OwnCode.of(programs), parts=parts, metrics=metrics)


def cell_keys(training: dict[str, Any], data: str, job: Job, design: Any, own: str | None) -> tuple[str, str]:
    """Computes the keys under which a cell is stored. Files count by their content, and not by their name.

    Args:
        training: The resolved training settings, as JSON.
        data: The digest of the data.
        job: The cell's job.
        design: How its members were sampled.
        own: The digest of the user's components, if there are any.

    Returns:
        The cell's key, and that of its family: the cells that differ only in epochs, snapshots and members.
    """
    settings = training | {
        "init": _without(training["init"], "path", "grid", "sweep", "cell", "minima", "store")
    }
    if not settings["order"]["_target_"]:
        settings["order"] = _without(settings["order"], "path")
    layout, initializer = job.program.layout, job.population.initializer
    fixed = initializer.weights if isinstance(initializer, FixedInit) else np.zeros(0)
    shared = _without(settings, "population") | {"train": _without(settings["train"], "epochs", "snapshots")}
    blocks = asdict(replace(layout, blocks=0))  # how many a part has plays no part in the rounding
    family = digest(shared, data, fixed[:1], job.stored_arrays, blocks, own, code(WEIGHTS_CODE))
    return digest(family, settings, fixed, asdict(layout), asdict(design), code(TRAINING_CODE)), family


def _without(node: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in node.items() if key not in keys}
