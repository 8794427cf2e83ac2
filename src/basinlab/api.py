"""Runs and loads sweeps. Whatever needs JAX or Hydra is imported when it is called, so loading is quick."""

import copy
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from basinlab.analysis.slices import Surface
from basinlab.errors import InputError
from basinlab.measurements.kit.results import Results
from basinlab.store import records

if TYPE_CHECKING:
    from basinlab.analysis.census import Barrier
    from basinlab.engine.replay import Replay
    from basinlab.measurements.paired import Paired


class Sweep(Results):
    """The results of a sweep, as `run` and `load` return them.

    A cell is one configuration, and a member is one training run of it. Shapes use P for the number of
    weights and K for the number of outputs. Reading tables and weights never imports a user's `_target_`, but
    a method that evaluates the model does. The examples of the methods use the sweep below.

    Example:
        >>> overrides = ["optimizer.lr=0.3,1", "population.inits=8", "loss.l2=1e-4", "figures.enabled=false"]
        >>> sweep = basinlab.run(overrides, quiet=True)
        >>> len(sweep.cells), len(sweep.members)
        (2, 16)
    """

    def predict(self, cell: int, inputs: Any) -> np.ndarray:
        """Evaluates every trained member of a cell on new inputs.

        Args:
            cell: The cell's number.
            inputs: n examples, in the data's original units.

        Returns:
            The outputs, of shape (members, n, K). They are NaN for a member that diverged.

        Example:
            >>> sweep.predict(0, [[0, 1], [1, 1]]).shape
            (8, 2, 1)
        """
        from basinlab.runner.rebuilding import predict  # imports JAX, which reading does not need

        return predict(self, cell, inputs)

    def replay(self, cell: int, member: int, every: int = 1, until: int | None = None) -> "Replay":
        """Trains one member again, and records its weights along the way.

        Args:
            cell: The cell's number.
            member: The member's number within the cell.
            every: The number of updates between recorded points.
            until: The last update to record. The member is always trained to its end.

        Returns:
            The recorded weights, with the examples that the member saw.

        Raises:
            ReplayError: The replay did not end on the stored weights, bit for bit.

        Example:
            >>> sweep.replay(0, member=3, every=2, until=4).updates.tolist()
            [0, 2, 4]
        """
        from basinlab.runner.rebuilding import replay_member

        return replay_member(self, cell, member, every, until)

    def census(self, sample: int | None = None, quiet: bool = False) -> "Sweep":
        """Follows the gradient flow from the trained members, groups them by minimum, and stores the result.

        Args:
            sample: How many members of each cell to settle, drawn at random. By default, all.
            quiet: Whether to print nothing.

        Returns:
            The sweep with its census. This object is not changed.

        Example:
            >>> int(sweep.census(quiet=True).minima["count"].sum())
            16
        """
        from basinlab.report.summary import show_sweep
        from basinlab.report.terminal import Terminal
        from basinlab.runner.measuring import add_measurement
        from basinlab.runner.publishing import publish

        self.store.open_for_writing()
        before = Results(self.store, self.id, records.read_sweep(self.store, self.id))
        sweep, terminal = Sweep(self.store, self.id, copy.deepcopy(self.manifest)), Terminal(quiet)
        add_measurement(sweep, "census", {"sample": sample}, terminal)
        show_sweep(terminal, sweep)
        publish(sweep, terminal, before)
        sweep.raise_failures()
        return sweep

    def barrier(self, cell: int, first: int, second: int) -> "Barrier":
        """Measures the loss barrier on the straight line between two minima, after aligning their units.

        Args:
            cell: The cell's number.
            first: A minimum's number in `minima`.
            second: The other minimum's number.

        Returns:
            The barrier's height and position, with the loss along the line.

        Example:
            >>> bool(sweep.barrier(0, 0, 0).height < 1e-9)
            True
        """
        from basinlab.analysis.census import barrier
        from basinlab.build.targets import Targets
        from basinlab.runner.rebuilding import stored_job

        ends = (self.minimum_weights(cell, minimum) for minimum in (first, second))
        return barrier(stored_job(self, cell, Targets()).landscape, *ends)

    def compare(self, a: int, b: int) -> "Paired":
        """Compares two cells, member by member, on the initializations that they share.

        Args:
            a: The number of the baseline cell.
            b: The number of the other cell.

        Returns:
            The differences b − a with their intervals, and which minimum in a became which in b.

        Example:
            >>> "loss" in sweep.compare(0, 1).differences.index
            True
        """
        from basinlab.measurements.paired import compare

        return compare(self, a, b)

    def variance(self, cell: int, column: str | ArrayLike = "loss") -> pd.DataFrame:
        """Splits a metric's variance between the initialization, the example order and their interaction.

        Args:
            cell: The number of a cell with `population.orders` of 2 or more.
            column: A column of `members`, or an array with one value for each member.

        Returns:
            A row for each source of variance, with its share and a 95% interval.

        Example:
            >>> overrides = ["population.inits=4", "population.orders=2", "train.epochs=5"]
            >>> crossed = basinlab.run([*overrides, "census.enabled=false", "figures.enabled=false"],
            ...     quiet=True)
            >>> crossed.variance(0)["source"].tolist()
            ['init', 'order', 'interaction']
        """
        from basinlab.measurements.effects.results import stored_variance

        return stored_variance(self, cell, column)


def load(sweep: str | None = None, store: str | os.PathLike[str] | None = None) -> Sweep:
    """Opens a stored sweep.

    Args:
        sweep: The sweep's id, or the first characters of it. By default, the latest sweep.
        store: A folder or a tracking URI. By default `MLFLOW_TRACKING_URI`, or else the folder `results`.

    Returns:
        The sweep.

    Raises:
        StoreError: The store cannot be read, or has no such sweep.

    Example:
        >>> basinlab.load(sweep.id[:8]).varied
        ['optimizer.lr']
    """
    if not isinstance(sweep, str | None):
        raise InputError(f"a sweep's id is text, such as 'c4869f3d', not {sweep!r}")
    return Sweep.open(sweep, store)


def run(
    overrides: Sequence[str] = (),
    *,
    data: Any = None,
    config_dir: str | os.PathLike[str] | None = None,
    config_name: str = "config",
    quiet: bool = False,
) -> Sweep:
    """Trains and stores every cell of a sweep that is not stored yet.

    Args:
        overrides: Settings in Hydra's grammar, such as `["data=iris", "optimizer.lr=0.01,0.1"]`.
        data: A DataFrame, or a pair (inputs, targets), to train on.
        config_dir: A folder with group and experiment files of your own.
        config_name: The name of the primary config.
        quiet: Whether to print nothing.

    Returns:
        The sweep.

    Raises:
        InputError: A cell's settings or data are invalid. Nothing has been trained.
        SweepError: Some cells failed in training. The others are stored.

    Example:
        >>> overrides = ["optimizer.lr=0.3,1", "population.inits=8", "loss.l2=1e-4", "figures.enabled=false"]
        >>> basinlab.run(overrides, quiet=True).cells["optimizer.lr"].tolist()
        [0.3, 1.0]
    """
    from basinlab.runner.sweeping import run_sweep

    results = run_sweep(overrides, data, config_dir, config_name, quiet)
    return Sweep(results.store, results.id, results.manifest)


def error_surface(sweep: Results, cell: int = 0, **options: Any) -> Surface:
    """Computes the loss along a line or over a plane in weight space, with members' training paths.

    Args:
        sweep: The sweep.
        cell: The cell's number.
        **options: The config keys of `surface`, such as `axes` and `members`.

    Returns:
        The surface, which is not stored.

    Example:
        >>> basinlab.error_surface(sweep, axes=[0, 1], resolution=5).loss.shape
        (5, 5)
    """
    from basinlab.runner.measuring import measure_cell

    return Surface.from_arrays(measure_cell(sweep, cell, "surface", options).arrays)


def perturb(sweep: Results, cell: int = 0, **options: Any) -> pd.DataFrame:
    """Measures how often a perturbation of the weights changes where a member ends.

    Args:
        sweep: The sweep.
        cell: The cell's number.
        **options: The config keys of `perturb`, such as `sizes` and `epochs`.

    Returns:
        A row for each perturbation size, epoch and kind of outcome (`by`), with the share of members whose
        outcome changed. It is not stored.

    Example:
        >>> basinlab.perturb(sweep, sizes=[0.01, 0.1], by="status")["size"].tolist()
        [0.01, 0.1]
    """
    from basinlab.runner.measuring import measure_cell

    return measure_cell(sweep, cell, "perturb", options).tables["perturbations"]
