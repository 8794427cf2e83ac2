"""The weights of a few members along training, from training them again side by side."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from basinlab.measurements.kit.charts import Chart, Marks, along_training

if TYPE_CHECKING:
    from basinlab.engine.job import Job

POINTS = 80  # epochs, spaced logarithmically; fewer remain where they round to the same one
MOST_WEIGHTS = 10  # lines in a chart, as many as the palette has colours


def training_paths(job: Job, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Trains members again, with the program that has already been compiled for their cell.

    Args:
        job: The cell's job.
        members: The members' numbers, in ascending order.

    Returns:
        The epochs, from 0 to the last, and the weights after them, of shape (members, epochs, P).
    """
    from basinlab.engine.part import initial_part
    from basinlab.engine.training import Training

    epochs = np.unique([0, *np.geomspace(1, job.epochs + 1, POINTS).round().astype(int) - 1])
    job = replace(job, snapshots=tuple(epochs.tolist()), metrics=(), record_every=None)
    paths, capacity = [np.zeros((0, len(epochs), job.program.objective.size))], job.program.layout.capacity
    for first in range(0, len(members), capacity):
        training = Training(job, initial_part(job, members[first : first + capacity]))
        for _ in training:  # `train_for` would stop at a fork
            pass
        paths.append(training.part().snapshots.swapaxes(0, 1))
    return epochs, np.concatenate(paths, dtype=job.program.dtype)


def path_chart(epochs: np.ndarray, path: np.ndarray, member: int) -> Chart:
    """Returns the chart of one member's path (epochs, P), with the weights that move the most."""
    shown = np.sort(np.argsort(-np.ptp(np.nan_to_num(path), axis=0), kind="stable")[:MOST_WEIGHTS])
    marks = [Marks("line", epochs, path[:, each], colour, f"w{each}") for colour, each in enumerate(shown)]
    caption = f"The weights of member {member} during training"
    if len(shown) < path.shape[1]:
        caption += f": the {len(shown)} of {path.shape[1]:,} that move the most"
    return along_training("Training path", f"{caption}.", "weight", marks)
