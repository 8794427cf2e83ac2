"""The built-in tasks. Each function makes a table from the `data` settings and a random generator."""

import csv
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.resources import files

import numpy as np
from numpy.random import Generator

from basinlab.data.limits import check_values
from basinlab.data.spec import DataSpec
from basinlab.data.table import Column, FloatArray, RawTable
from basinlab.errors import InputError


def _table(spec: DataSpec, task: str, inputs: dict[str, FloatArray], target: Column) -> RawTable:
    columns = (*(Column(name, values) for name, values in inputs.items()), target)
    return RawTable(f"data={spec.name}", columns, inputs=tuple(range(len(inputs))), task=task)


def _numbered(inputs: FloatArray) -> dict[str, FloatArray]:
    return {f"x{index}": values for index, values in enumerate(inputs)}


def boolean(spec: DataSpec, rng: Generator) -> RawTable:
    """Returns the truth table of XOR, AND, OR or parity. The inputs count up in binary from zero."""
    bits = spec.bits or 2
    inputs = (np.arange(2**bits) >> np.arange(bits)[::-1, None]) & 1
    ones = inputs.sum(0)
    target = {"and": ones == bits, "or": ones > 0}.get(spec.name, ones % 2)
    return _table(spec, "classification", _numbered(inputs.astype(float)), Column("truth", target * 1.0))


def shipped(spec: DataSpec, rng: Generator) -> RawTable:
    """Reads a real data set from files/, whose README credits its source. The last column is the class."""
    text = (files("basinlab.data") / "files" / f"{spec.name}.csv").read_text(encoding="utf-8")
    *inputs, (target, *labels) = zip(*csv.reader(text.splitlines()), strict=True)
    numbers = {name: np.array(cells, dtype=float) for name, *cells in inputs}
    table = _table(spec, "auto", numbers, Column.of_text(target, labels))
    if spec.name == "vowels":
        return replace(table, inputs=(table.names.index("f1"), table.names.index("f2")))
    return table


def spirals(spec: DataSpec, rng: Generator) -> RawTable:
    """Generates two arms of an Archimedean spiral in the unit disc, half a turn apart.

    The examples alternate between the arms.
    """
    assert spec.size and spec.turns and spec.noise is not None
    step, arm = np.divmod(np.arange(spec.size), 2)
    radius = (step + 1) / (step[-1] + 1)
    angle = 2 * np.pi * spec.turns * radius + np.pi * arm
    points = radius * np.array([np.cos(angle), np.sin(angle)]) + rng.normal(0, spec.noise, (2, spec.size))
    return _table(spec, "classification", _numbered(points), Column("arm", arm * 1.0))


def curve(spec: DataSpec, rng: Generator) -> RawTable:
    """Generates y = sin(π·cycles·x) + noise, for evenly spaced x from −1 to 1."""
    assert spec.size and spec.cycles and spec.noise is not None
    x = np.linspace(-1, 1, spec.size)
    y = np.sin(np.pi * spec.cycles * x) + rng.normal(0, spec.noise, spec.size)
    return _table(spec, "regression", {"x": x}, Column("y", y))


def _orthonormal(rows: FloatArray) -> FloatArray:
    # Gram–Schmidt, twice over for accuracy. LAPACK's QR may round differently with the number of threads.
    for index, row in enumerate(rows):
        for _ in range(2):
            row -= np.einsum("i,ij->j", np.einsum("ij,j->i", rows[:index], row), rows[:index])
        row /= np.sqrt(np.square(row).sum())
    return rows


def linear(spec: DataSpec, rng: Generator) -> RawTable:
    """Generates y = coefficients·x + noise, with exact sample moments.

    The Gaussian draws are whitened. So over all the examples, the inputs have mean 0, and R = (1/D) Σ x xᵀ
    has exactly the requested eigenvalues, along random axes. The noise is uncorrelated with the inputs, and
    its root mean square is `noise`. A bias input adds the eigenvalue 1. If examples are held out, all of this
    holds only approximately for the training set.
    """
    assert spec.size and spec.eigenvalues and spec.noise is not None
    width = len(spec.eigenvalues)
    weights = np.array(spec.coefficients or (1.0,) * width)
    if min(spec.eigenvalues) < 0:
        raise InputError(f"data.eigenvalues must be 0 or more, got {list(spec.eigenvalues)}")
    if len(weights) != width:
        raise InputError(f"data.coefficients needs one number for each of the {width} data.eigenvalues")
    if spec.size < width + 2:
        raise InputError(f"data.size must be at least {width + 2} for {width} data.eigenvalues")
    check_values(spec.size, width, "data=linear", "lower data.size")
    axes = _orthonormal(rng.normal(size=(width, width)))
    draws = np.vstack([np.ones(spec.size), rng.normal(size=(width + 1, spec.size))])
    white = _orthonormal(draws)[1:] * math.sqrt(spec.size)
    x = np.einsum("ki,kd->id", axes * np.sqrt(spec.eigenvalues)[:, None], white[:-1])
    y = np.einsum("i,id->d", weights, x) + spec.noise * white[-1]
    return _table(spec, "regression", _numbered(x), Column("y", y))


def ar(spec: DataSpec, rng: Generator) -> RawTable:
    """Generates the stationary autoregressive series x[t] = Σₖ coefficients[k]·x[t−1−k] + noise.

    The series is long enough to give `size` examples.
    """
    from scipy.signal import lfilter

    assert spec.size and spec.lags and spec.coefficients and spec.noise is not None
    if spec.noise == 0:
        raise InputError("data.noise must be above 0 for data=ar: the noise is all that drives the series")
    polynomial = np.array([1, *(-value for value in spec.coefficients)])
    radius = float(np.abs(np.roots(polynomial)).max())
    if radius > 0.9999:
        raise InputError(
            f"data.coefficients={list(spec.coefficients)} give no stationary series: the largest root has "
            f"modulus {radius:.5g}, and at most 0.9999 is accepted"
        )
    burn_in = len(polynomial) + int(20 / (1 - radius))  # the initial state decays by a factor of e⁻²⁰
    series = lfilter([1], polynomial, rng.normal(0, spec.noise, burn_in + spec.lags + spec.size))
    return _table(spec, "regression", {}, Column("x", series[burn_in:]))


def noise_cancel(spec: DataSpec, rng: Generator) -> RawTable:
    """Generates an adaptive noise-cancelling task: a sine wave buried in filtered noise.

    The input `reference` is white noise, before the filter. The target of example t is primary[t] =
    sin(2πt/period) + Σₖ coefficients[k]·reference[t−k]. The optimal weights on the lags of the reference are
    the coefficients, and the error that they leave is the sine wave.
    """
    assert spec.size and spec.lags and spec.coefficients and spec.period and spec.noise is not None
    time = np.arange(1 - spec.lags, spec.size)
    reference = rng.normal(0, spec.noise, len(time) + len(spec.coefficients) - 1)
    primary = np.sin(2 * np.pi * time / spec.period) + np.convolve(reference, spec.coefficients, "valid")
    return _table(spec, "regression", {"reference": reference[-len(time) :]}, Column("primary", primary))


@dataclass(frozen=True)
class Task:
    """A built-in task.

    Attributes:
        make: The function that generates its table.
        needs: The optional `data` keys that it requires.
        allows: The other optional keys that it uses.
    """

    make: Callable[[DataSpec, Generator], RawTable]
    needs: tuple[str, ...] = ()
    allows: tuple[str, ...] = ()


_REAL = Task(shipped, allows=("target", "features", "drop"))
TASKS = {
    "xor": Task(boolean),
    "and": Task(boolean),
    "or": Task(boolean),
    "parity": Task(boolean, ("bits",)),
    "iris": _REAL,
    "digits": _REAL,
    "vowels": _REAL,
    "spirals": Task(spirals, ("size", "noise", "turns")),
    "curve": Task(curve, ("size", "noise", "cycles")),
    "linear": Task(linear, ("size", "noise", "eigenvalues"), ("coefficients",)),
    "ar": Task(ar, ("size", "noise", "coefficients", "lags")),
    "noise_cancel": Task(noise_cancel, ("size", "noise", "coefficients", "period", "lags")),
}
