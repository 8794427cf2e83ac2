"""Compares members by their outputs, in memory that does not grow with members × examples.

A member's *fit* is its outputs on the training set, flattened and divided by their natural scale.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from jaxtyping import Float

from basinlab.analysis.census.chunks import CHUNK_VALUES
from basinlab.analysis.census.field import Field
from basinlab.analysis.census.scales import output_scale
from basinlab.analysis.census.shapes import MemberFloats, WeightVector
from basinlab.analysis.census.values import outputs
from basinlab.analysis.classes import class_scores, logit_objective
from basinlab.engine.landscape import Landscape
from basinlab.engine.shapes import WeightMatrix

SKETCH_VALUES = 2048  # sketches are stored, so this number and `sketch` are part of the store's format

Fits = Float[np.ndarray, "members values"]


def sketch(fits: Fits) -> Fits:
    """Reduces each fit to at most `SKETCH_VALUES` values. A fit that is no longer than that stays as it is.

    Two sketches never differ by more than their fits do in some output, so they can prove that fits differ.
    Half of the values are random outputs, which show small differences on many examples. The others are means
    of the outputs with random signs, which show large differences on a few.
    """
    count, half = fits.shape[1], SKETCH_VALUES // 2
    if count <= SKETCH_VALUES:
        return fits
    random = np.random.RandomState(0)  # unlike `default_rng`, its stream is the same in every NumPy
    picked, signs = random.randint(count, size=half), random.choice([-1.0, 1.0], count)
    edges = np.arange(half + 1) * count // half
    return np.hstack([fits[:, picked], np.add.reduceat(fits * signs, edges[:-1], axis=1) / np.diff(edges)])


def sketched_fits(landscape: Landscape, weights: WeightMatrix) -> Fits:
    """Returns the `sketch` of each member's fit."""
    values = np.shape(landscape.inputs)[0] * landscape.objective.outputs
    sketches = [sketch(fits) for fits in _fits(landscape, weights)]
    return np.concatenate([np.zeros((0, min(values, SKETCH_VALUES))), *sketches])


def fit_distances(landscape: Landscape, reference: WeightVector, weights: WeightMatrix) -> MemberFloats:
    """Returns the largest difference between each member's whole fit and that of `reference`."""
    (fit,) = _fits(landscape, reference[None])
    return np.concatenate([abs(fits - fit).max(1) for fits in _fits(landscape, weights)])


def disagreement(landscape: Landscape, weights: WeightMatrix) -> float:
    """Returns an output's standard deviation over members, as a root mean square of examples and outputs."""
    (first,) = _outputs(landscape, weights[:1])
    total, squares = np.zeros(first.shape[1:]), 0.0
    for batch in _outputs(landscape, weights):
        deviations = batch - first  # which keeps a small variance from being lost in rounding
        total, squares = total + deviations.sum(0), squares + (deviations**2).sum(0).mean()
    return float(np.sqrt((squares - (total**2).mean() / len(weights)) / (len(weights) - 1)))


def class_disagreement(landscape: Landscape, weights: WeightMatrix) -> float:
    """Returns the chance that two of the members classify an example differently, averaged over examples."""
    batches = _outputs(replace(landscape, objective=logit_objective(landscape.objective)), weights)
    votes = sum(
        (scores.argmax(2)[..., None] == np.arange(scores.shape[2])).sum(0)
        for scores in map(class_scores, batches)
    )
    return float(1 - np.sum(votes * (votes - 1), 1).mean() / (len(weights) * (len(weights) - 1)))


def _outputs(
    landscape: Landscape, weights: WeightMatrix
) -> Iterator[Float[np.ndarray, "members examples outputs"]]:
    """Yields the outputs of a few members at a time."""
    field = Field.of(landscape)
    most = max(CHUNK_VALUES // (np.shape(landscape.inputs)[0] * landscape.objective.outputs), 1)
    return (outputs(field, weights[first : first + most]) for first in range(0, len(weights), most))


def _fits(landscape: Landscape, weights: WeightMatrix) -> Iterator[Fits]:
    scale = output_scale(landscape)
    return (batch.reshape(len(batch), -1) / scale for batch in _outputs(landscape, weights))
