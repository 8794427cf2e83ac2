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
    weights. Reading tables and weights never imports a user's `_target_`, but a method that evaluates the
    model does. The examples of the methods use the sweep below.

    Example:
        >>> overrides = ["optimizer.lr=0.3,1", "population.inits=8", "loss.l2=1e-4", "figures.enabled=false"]
        >>> sweep = basinlab.run(overrides, quiet=True)
        >>> len(sweep.cells), len(sweep.members)
        (2, 16)
    """

    def predict(self, cell: int, inputs: Any) -> np.ndarray:
        """Evaluates every member of a cell on new inputs.

        Args:
            cell: The cell's number.
            inputs: n examples in your own units, as an array or as a DataFrame with the input columns.

        Returns:
            The outputs, of shape (members, n, outputs). A member that diverged has NaN.

        Example:
            >>> sweep.predict(0, [[0, 0], [0, 1]]).shape
            (8, 2, 1)
        """
        from basinlab.runner.rebuilding import predict  # imports JAX, which reading does not need

        return predict(self, cell, inputs)

    def replay(self, cell: int, member: int, every: int = 1, until: int | None = None) -> "Replay":
        """Trains one member again, and records its weights and the examples that it saw.

        The member is always trained to its end, so that the replay can be checked against its stored weights.

        Args:
            cell: The cell's number.
            member: The member's number within the cell.
            every: The number of updates between recorded points.
            until: The number of updates after which recording ends. By default it ends with training.

        Returns:
            The path, with its `weights`, `updates` and `examples`.

        Raises:
            ReplayError: If the replay does not end on the stored weights, bit for bit.

        Example:
            >>> sweep.replay(0, member=3, every=2, until=6).updates.tolist()
            [0, 2, 4, 6]
        """
        from basinlab.runner.rebuilding import replay_member

        return replay_member(self, cell, member, every, until)

    def census(self, sample: int | None = None, quiet: bool = False) -> "Sweep":
        """Takes a census of the stored members, without training them again, and adds it to the store.

        Args:
            sample: The number of members to settle in each cell, drawn at random. By default all are settled.
            quiet: Whether to print nothing.

        Returns:
            The sweep with its census. This object is left as it was.

        Example:
            >>> small = ["population.inits=8", "loss.l2=1e-4", "figures.enabled=false"]
            >>> sweep = basinlab.run([*small, "census.enabled=false"], quiet=True)
            >>> len(sweep.minima), int(sweep.census(quiet=True).minima["count"].sum())
            (0, 8)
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
        """Measures the loss along the straight line between two minima, after aligning their hidden units.

        Args:
            cell: A cell with the landscape of both minima.
            first: The number of one minimum, as in `minima`.
            second: The number of the other.

        Returns:
            The barrier's `height` above the chord between the two losses, and the `losses` along the line.

        Example:
            There is no barrier between a minimum and itself.

            >>> sweep.barrier(0, first=0, second=0).height < 1e-9
            True
        """
        from basinlab.analysis.census import barrier
        from basinlab.build.targets import Targets
        from basinlab.runner.rebuilding import stored_job

        ends = (self.minimum_weights(cell, minimum) for minimum in (first, second))
        return barrier(stored_job(self, cell, Targets()).landscape, *ends)

    def compare(self, a: int, b: int) -> "Paired":
        """Compares two cells on the initializations that they share, with paired 95% intervals.

        Args:
            a: The number of one cell.
            b: The number of the other. Differences are b − a.

        Returns:
            The `differences` in each metric, and the `transitions` from each minimum in a to each in b.

        Raises:
            InputError: If the cells have different initializations.

        Example:
            >>> int(sweep.compare(0, 1).differences.loc["loss", "pairs"])
            8
        """
        from basinlab.measurements.paired import compare

        return compare(self, a, b)

    def variance(self, cell: int, column: str | ArrayLike = "loss") -> pd.DataFrame:
        """Splits the variance of a metric into the parts due to initialization, order and their interaction.

        The cell must have been run with `population.orders` of 2 or more.

        Args:
            cell: The cell's number.
            column: The name of a column of `members`, or one value for each member of the cell.

        Returns:
            A row for each `source` and one for the total, with its `variance` and `share`, and intervals.

        Example:
            >>> crossed = ["population.inits=4", "population.orders=2", "effects.pairs=0"]
            >>> sweep = basinlab.run([*crossed, "census.enabled=false", "figures.enabled=false"], quiet=True)
            >>> sweep.variance(0, "loss")["source"].tolist()
            ['init', 'order', 'interaction', 'total']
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
    """Computes the loss along a line or over a plane, with replayed training paths. Nothing is stored.

    Args:
        sweep: The sweep.
        cell: The cell's number.
        **options: The keys of the config node `surface`: `axes`, `members`, `batch`, `center`, `extent`,
            `resolution` and `points`.

    Returns:
        The `loss` on a grid of `coordinates`, with the `paths` projected onto it.

    Raises:
        ReplayError: If a replayed member does not end on its stored weights.

    Example:
        >>> surface = basinlab.error_surface(sweep, members=[0, 1], batch=False, resolution=5)
        >>> surface.loss.shape, len(surface.paths)
        ((5, 5), 2)
    """
    from basinlab.runner.measuring import measure_cell

    return Surface.from_arrays(measure_cell(sweep, cell, "surface", options).arrays)


def perturb(sweep: Results, cell: int = 0, **options: Any) -> pd.DataFrame:
    """Measures how often a perturbation of its weights changes where a member ends. Nothing is stored.

    Args:
        sweep: The sweep.
        cell: The cell's number.
        **options: The keys of the config node `perturb`: `sizes`, `epochs`, `sample` and `by`.

    Returns:
        A row for each kind of outcome (`by`), `epoch` and `size`, with the `share` of members whose outcome
        changed and its 95% interval.

    Raises:
        ReplayError: If the members do not end on their stored weights when they are not perturbed.

    Example:
        >>> basinlab.perturb(sweep, sizes=[0.01, 0.1], by="status")[["size", "pairs", "changed"]]
           size  pairs  changed
        0  0.01      8        0
        1  0.10      8        0
    """
    from basinlab.runner.measuring import measure_cell

    return measure_cell(sweep, cell, "perturb", options).tables["perturbations"]
