"""Runs and loads sweeps. Whatever needs JAX or Hydra is imported when it is called, so loading is quick."""

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from basinlab.analysis.slices import Surface
from basinlab.build.objects import COMPONENTS, Objects
from basinlab.errors import InputError
from basinlab.measurements.kit.results import Results
from basinlab.store import records
from basinlab.store.records import Manifest
from basinlab.store.tracking import Store

if TYPE_CHECKING:
    from basinlab.analysis.census import Barrier
    from basinlab.analysis.saddles import SaddlePath
    from basinlab.build.targets import Targets
    from basinlab.engine.landscape import Landscape
    from basinlab.engine.probe import LandscapeView
    from basinlab.engine.replay import Replay
    from basinlab.measurements.connectivity.members import End
    from basinlab.measurements.paired import Paired
    from basinlab.runner.network import TrainedNetwork


class Sweep(Results):
    """The results of a sweep, as `run` and `load` return them.

    A cell is one configuration, and a member is one training run of it. Shapes use P for the number of
    weights. Reading tables and weights never imports a user's `_target_`, but a method that evaluates the
    model does. Objects that were passed to `run` are not stored. After `load`, such a method takes them
    again, as in `sweep.predict(0, x, model=model)`, and checks them. The examples of the methods use the
    sweep below.

    Example:
        >>> overrides = ["optimizer.lr=0.3,1", "population.inits=8", "loss.l2=1e-4", "figures.enabled=false"]
        >>> sweep = basinlab.run(overrides, quiet=True)
        >>> len(sweep.cells), len(sweep.members)
        (2, 16)
    """

    def __init__(
        self, store: Store, sweep_id: str, manifest: Manifest, objects: Objects | None = None
    ) -> None:
        super().__init__(store, sweep_id, manifest)
        self._objects = objects or {}

    def __repr__(self) -> str:
        from basinlab.report.display import as_text

        return as_text(self)

    def _repr_html_(self) -> str:
        from basinlab.report.display import as_html

        return as_html(self)

    def landscape(self, cell: int = 0, **objects: Any) -> "LandscapeView":
        """Returns a cell's training loss as a function of the weights, in the cell's precision.

        Args:
            cell: The cell's number.
            **objects: The sweep's own `model`, `loss`, `optimizer` or `order`, if it was loaded without them.

        Returns:
            The landscape, with the methods `loss`, `gradient`, `hvp`, `sharpness`, `unflatten` and `predict`.
            They take flat weights of shape (P,) or (n, P). The loss includes the penalty `loss.l2`.

        Example:
            >>> losses = sweep.landscape(0).loss(sweep.weights(0))
            >>> np.allclose(losses, sweep.cell_members(0)["loss"])
            True
        """
        from basinlab.runner.rebuilding import landscape_view

        return landscape_view(self, cell, _targets(self, objects))

    def network(
        self, cell: int = 0, member: int | None = None, *, minimum: int | None = None, **objects: Any
    ) -> "TrainedNetwork":
        """Returns one member or one minimum as a function, with its preprocessing.

        Args:
            cell: The cell's number.
            member: The member's number within the cell.
            minimum: In place of a member, a minimum's number in `minima`.
            **objects: The sweep's own `model`, `loss`, `optimizer` or `order`, if it was loaded without them.

        Returns:
            The network. `net(inputs)` takes and gives your own units, `net.params` is its pytree, and
            `net.save(path)` writes a file that other code can load without basinlab.

        Raises:
            InputError: The member diverged.

        Example:
            >>> sweep.network(1, minimum=0)([[0, 0], [0, 1]]).round().tolist()
            [[0.0], [1.0]]
        """
        from basinlab.runner.rebuilding import stored_network

        return stored_network(self, cell, member, minimum, _targets(self, objects))

    def predict(self, cell: int, inputs: Any, **objects: Any) -> np.ndarray:
        """Evaluates every member of a cell on new inputs.

        Args:
            cell: The cell's number.
            inputs: n examples in your own units, as an array or as a DataFrame with the input columns.
            **objects: The sweep's own `model`, `loss`, `optimizer` or `order`, if it was loaded without them.

        Returns:
            The outputs, of shape (members, n, outputs). A member that diverged has NaN.

        Example:
            >>> sweep.predict(0, [[0, 0], [0, 1]]).shape
            (8, 2, 1)
        """
        from basinlab.runner.rebuilding import predict  # imports JAX, which reading does not need

        return predict(self, cell, inputs, _targets(self, objects))

    def replay(
        self, cell: int, member: int, every: int = 1, until: int | None = None, **objects: Any
    ) -> "Replay":
        """Trains one member again, and records its weights and the examples that it saw.

        The member is always trained to its end, so that the replay can be checked against its stored weights.

        Args:
            cell: The cell's number.
            member: The member's number within the cell.
            every: The number of updates between recorded points.
            until: The number of updates after which recording ends. By default it ends with training.
            **objects: The sweep's own `model`, `loss`, `optimizer` or `order`, if it was loaded without them.

        Returns:
            The path, with its `weights`, `updates` and `examples`.

        Raises:
            ReplayError: If the replay does not end on the stored weights, bit for bit.

        Example:
            >>> sweep.replay(0, member=3, every=2, until=6).updates.tolist()
            [0, 2, 4, 6]
        """
        from basinlab.runner.rebuilding import replay_member

        return replay_member(self, cell, member, every, until, _targets(self, objects))

    def census(self, sample: int | None = None, quiet: bool = False, **objects: Any) -> "Sweep":
        """Takes a census of the stored members, without training them again, and adds it to the store.

        Args:
            sample: The number of members to settle in each cell, drawn at random. By default all are settled.
            quiet: Whether to print nothing.
            **objects: The sweep's own `model`, `loss`, `optimizer` or `order`, if it was loaded without them.

        Returns:
            The sweep with its census. This object is left as it was.

        Example:
            >>> small = ["population.inits=8", "loss.l2=1e-4", "figures.enabled=false"]
            >>> sweep = basinlab.run([*small, "census.enabled=false"], quiet=True)
            >>> len(sweep.minima), int(sweep.census(quiet=True).minima["count"].sum())
            (0, 8)
        """
        return _with_measurement(self, "census", {"sample": sample}, quiet, objects)

    def saddles(self, steps: int | None = None, quiet: bool = False, **objects: Any) -> "Sweep":
        """Searches each landscape for the saddles between its minima, and adds them to the store.

        Nothing is trained again. docs/saddles.md describes the results.

        Args:
            steps: The budget of each search, as `saddles.steps`. By default it follows from the sizes.
            quiet: Whether to print nothing.
            **objects: The sweep's own `model`, `loss`, `optimizer` or `order`, if it was loaded without them.

        Returns:
            The sweep with `table("saddles")`. This object is left as it was.

        Raises:
            InputError: The loss has kinks or minima at infinity, or the model is too large.

        Example:
            >>> small = ["population.inits=8", "loss.l2=1e-4", "figures.enabled=false"]
            >>> sweep = basinlab.run(small, quiet=True).saddles(steps=5000, quiet=True)
            >>> float(sweep.table("saddles")["loss"].min().round(6))
            0.066122
        """
        return _with_measurement(self, "saddles", {"steps": steps}, quiet, objects)

    def saddle_weights(self, cell: int, saddle: int) -> np.ndarray:
        """Reads the weights of a transition state.

        Args:
            cell: The cell's number.
            saddle: The saddle's number in `table("saddles")`.

        Returns:
            The flat weights, of shape (P,).

        Example:
            >>> small = ["population.inits=8", "loss.l2=1e-4", "figures.enabled=false"]
            >>> sweep = basinlab.run([*small, "saddles.enabled=true", "saddles.steps=5000"], quiet=True)
            >>> sweep.saddle_weights(0, saddle=0).shape
            (9,)
        """
        from basinlab.measurements.saddles.results import stored_saddle

        return stored_saddle(self, cell, saddle)

    def lowest_path(self, cell: int, first: int, second: int, **objects: Any) -> "SaddlePath":
        """Traces the lowest known path between two minima, down the gradient flow from each of its saddles.

        Args:
            cell: A cell that was searched for saddles.
            first: The number of one minimum, as in `minima`.
            second: The number of the other.
            **objects: The sweep's own `model`, `loss`, `optimizer` or `order`, if it was loaded without them.

        Returns:
            The path's highest loss `saddle_loss`, the `minima` and `saddles` on it, and the `weights`,
            `distances` and `losses` of its points.

        Raises:
            InputError: No known path joins the two.

        Example:
            >>> small = ["population.inits=8", "loss.l2=1e-4", "figures.enabled=false"]
            >>> sweep = basinlab.run([*small, "saddles.enabled=true", "saddles.steps=5000"], quiet=True)
            >>> round(sweep.lowest_path(0, first=0, second=1).saddle_loss, 6)
            0.066209
        """
        from basinlab.measurements.saddles.results import stored_path

        return stored_path(self, cell, first, second, _landscapes(self, objects)(cell))

    def barrier(self, cell: int, first: int, second: int, **objects: Any) -> "Barrier":
        """Measures the loss along the straight line between two minima, after aligning their hidden units.

        Args:
            cell: A cell with the landscape of both minima.
            first: The number of one minimum, as in `minima`.
            second: The number of the other.
            **objects: The sweep's own `model`, `loss`, `optimizer` or `order`, if it was loaded without them.

        Returns:
            The barrier's `height` above the chord between the two losses, and the `losses` along the line.

        Example:
            There is no barrier between a minimum and itself.

            >>> sweep.barrier(0, first=0, second=0).height < 1e-9
            True
        """
        from basinlab.analysis.census import barrier
        from basinlab.runner.rebuilding import stored_landscape

        ends = (self.minimum_weights(cell, minimum) for minimum in (first, second))
        return barrier(stored_landscape(self, cell, _targets(self, objects)), *ends)

    def align(self, cell: int, a: "End", b: "End", by: str | bool = "weights", **objects: Any) -> np.ndarray:
        """Reorders one member's hidden units to match another's. Its function stays the same.

        Args:
            cell: The cell's number.
            a: The member to match: its number, a pair (cell, member) from another cell, or flat weights.
            b: The member to rearrange, in any of the same forms.
            by: "weights" or "activations", to reorder the units by those. True matches the weights, and also
                uses the model's other symmetries, such as the sign flips of tanh units.
            **objects: The sweep's own `model`, `loss`, `optimizer` or `order`, if it was loaded without them.

        Returns:
            The flat weights of `b`, rearranged.

        Raises:
            InputError: The two have different shapes, one diverged, or the model's symmetries are unknown.

        Example:
            >>> landscape, matched = sweep.landscape(0), sweep.align(0, 2, 3)
            >>> np.allclose(landscape.loss(matched), landscape.loss(sweep.weights(0)[3]))
            True
        """
        from basinlab.measurements.connectivity.members import aligned_member

        return aligned_member(self, cell, a, b, by, _landscapes(self, objects))

    def interpolate(
        self,
        cell: int,
        a: "End",
        b: "End",
        align: str | bool = False,
        points: int = 11,
        repair: bool = False,
        **objects: Any,
    ) -> pd.DataFrame:
        """Evaluates the networks on the straight line from one member to another, on all the cell's data.

        A model's batch statistics are recomputed at every point.

        Args:
            cell: The cell's number.
            a: The member at α = 0: its number, a pair (cell, member) from another cell, or flat weights.
            b: The member at α = 1, in any of the same forms.
            align: False, or how to match b's hidden units to a's first, as in `align`.
            points: The number of evenly spaced points, with both ends.
            repair: Whether to restore each hidden unit's mean and variance between the ends (REPAIR).
            **objects: The sweep's own `model`, `loss`, `optimizer` or `order`, if it was loaded without them.

        Returns:
            A row for each point, with `alpha`, and the losses and accuracies or errors that `members` has.

        Raises:
            InputError: The two have different shapes, one diverged, or the model cannot be aligned or
                repaired.

        Example:
            >>> line = sweep.interpolate(0, 2, 3, align="weights", points=5)
            >>> list(line), line["alpha"].tolist()
            (['alpha', 'loss', 'data_loss', 'accuracy'], [0.0, 0.25, 0.5, 0.75, 1.0])
        """
        from basinlab.measurements.connectivity.members import interpolation

        return interpolation(self, cell, a, b, align, points, repair, _landscapes(self, objects))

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


def _targets(sweep: Results, given: Mapping[str, Any]) -> "Targets":
    """Returns what builds a sweep's own components, from the objects that it holds and those given now."""
    from basinlab.runner.rebuilding import given_targets  # imports JAX, which reading does not need

    return given_targets(sweep, getattr(sweep, "_objects", {}), given)


def _landscapes(sweep: Results, given: Mapping[str, Any]) -> "Callable[[int], Landscape]":
    """Returns a function that rebuilds the landscape of any of a sweep's cells."""
    from basinlab.runner.rebuilding import stored_landscape

    targets = _targets(sweep, given)
    return lambda cell: stored_landscape(sweep, cell, targets)


def _with_measurement(
    stored: Sweep, key: str, options: dict[str, Any], quiet: bool, objects: Mapping[str, Any]
) -> Sweep:
    """Adds a measurement to a stored sweep, and returns the sweep with it."""
    from basinlab.report.terminal import Terminal
    from basinlab.runner.measuring import add_measurement
    from basinlab.runner.publishing import publish

    targets = _targets(stored, objects)
    stored.store.open_for_writing()
    before = Results.read(stored.store, stored.id)  # it may have got another measurement in the meantime
    sweep = Sweep(stored.store, stored.id, copy.deepcopy(before.manifest), targets.objects)
    add_measurement(sweep, key, options, terminal := Terminal(quiet), targets)
    publish(sweep, terminal, before)
    sweep.raise_failures()
    return sweep


def _measured(sweep: Results, cell: int, key: str, options: dict[str, Any]) -> records.Findings:
    """Runs a measurement on one cell. `options` holds its settings, and any objects that are given again."""
    from basinlab.runner.measuring import measure_cell

    given = {group: options.pop(group) for group in (*COMPONENTS, "metrics") if group in options}
    return measure_cell(sweep, cell, key, options, _targets(sweep, given))


def load(sweep: str | None = None, store: str | os.PathLike[str] | None = None, **objects: Any) -> Sweep:
    """Opens a stored sweep.

    Args:
        sweep: The sweep's id, or the first characters of it. By default, the latest sweep.
        store: A folder, a tracking URI or a bundle. By default `MLFLOW_TRACKING_URI`, or else `results`.
        **objects: The `model`, `loss`, `optimizer` or `order` that was passed to `run`, for the methods that
            need it. If the grid had several of a kind, pass the list of them.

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
    opened = Sweep.open(sweep, store)
    if objects:
        opened._objects = _targets(opened, objects).objects
    return opened


def run(
    overrides: Mapping[str, Any] | Sequence[str] = (),
    *,
    grid: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    data: Any = None,
    validation: Any = None,
    test: Any = None,
    model: Any = None,
    loss: Any = None,
    optimizer: Any = None,
    order: Any = None,
    metrics: Mapping[str, Callable[..., Any] | str] | Sequence[Callable[..., Any] | str] | None = None,
    config_dir: str | os.PathLike[str] | None = None,
    config_name: str = "config",
    quiet: bool = False,
) -> Sweep:
    """Trains and stores every cell of a sweep that is not stored yet.

    Args:
        overrides: The settings, as a dictionary such as `{"data": "iris", "model.hidden": [8, 4]}`, in which
            a list is one value. Or overrides in Hydra's grammar, such as `["optimizer.lr=0.01,0.1"]`.
        grid: The values to sweep over, as in scikit-learn's `param_grid`: a dictionary of lists, or a list
            of such dictionaries. The last key changes fastest. The values can be objects too.
        data: A DataFrame, or a pair (inputs, targets), to train on.
        validation: The validation set, in the same form.
        test: The test set, in the same form.
        model: An object with `init` and `apply`, a Flax NNX or Equinox module, or what builds one of those.
        loss: A function (outputs, targets) -> scalar, for one example.
        optimizer: A function from the learning rate to an Optax transformation, such as `optax.adam`. Or a
            transformation itself, which then takes no `optimizer.lr`.
        order: A function from an `OrderView` to the indices of an epoch's examples, or an order with state.
            Each of these four can also be the name of a built-in one.
        metrics: Functions (params, landscape) -> scalar by their names, or a list of built-in names. They are
            recorded along training, beside those of `train.metrics`.
        config_dir: A folder with group and experiment files of your own.
        config_name: The name of the primary config.
        quiet: Whether to print nothing.

    Returns:
        The sweep.

    Raises:
        InputError: A cell's settings or data are invalid. Nothing has been trained.
        SweepError: Some cells failed in training. The others are stored.

    Example:
        >>> settings = {"population.inits": 8, "loss.l2": 1e-4, "figures.enabled": False}
        >>> basinlab.run(settings, grid={"optimizer.lr": [0.3, 1]}, quiet=True).cells["optimizer.lr"].tolist()
        [0.3, 1.0]
    """
    from basinlab.runner.arguments import Passed, compose_call
    from basinlab.runner.sweeping import run_sweep

    passed = Passed(data, validation, test)
    own = {"model": model, "loss": loss, "optimizer": optimizer, "order": order}
    results = run_sweep(compose_call(overrides, grid, passed, own, metrics, config_dir, config_name), quiet)
    return Sweep(results.store, results.id, results.manifest, passed.objects)


def error_surface(sweep: Results, cell: int = 0, **options: Any) -> Surface:
    """Computes the loss along a line or over a plane, with replayed training paths. Nothing is stored.

    Args:
        sweep: The sweep.
        cell: The cell's number.
        **options: The keys of the config node `surface`: `axes`, `members`, `batch`, `center`, `extent`,
            `resolution` and `points`. Also any objects that the sweep was loaded without.

    Returns:
        The `loss` on a grid of `coordinates`, with the `paths` projected onto it.

    Raises:
        ReplayError: If a replayed member does not end on its stored weights.

    Example:
        >>> surface = basinlab.error_surface(sweep, members=[0, 1], batch=False, resolution=5)
        >>> surface.loss.shape, len(surface.paths)
        ((5, 5), 2)
    """
    return Surface.from_arrays(_measured(sweep, cell, "surface", options).arrays)


def perturb(sweep: Results, cell: int = 0, **options: Any) -> pd.DataFrame:
    """Measures how often a perturbation of its weights changes where a member ends. Nothing is stored.

    Args:
        sweep: The sweep.
        cell: The cell's number.
        **options: The keys of the config node `perturb`: `sizes`, `epochs`, `sample` and `by`. Also any
            objects that the sweep was loaded without.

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
    return _measured(sweep, cell, "perturb", options).tables["perturbations"]
