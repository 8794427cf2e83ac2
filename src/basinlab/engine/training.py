"""Trains a part: calls the compiled loop, records the learning curves, and drops stopped members."""

import time
from collections.abc import Callable, Iterator

import jax
import numpy as np
from jaxtyping import Float

from basinlab.engine.compiler import arithmetic, lower
from basinlab.engine.job import Job, divergence_check_epochs
from basinlab.engine.loop import BAD_INDEX, RUNNING, State, advance_within_epoch, compile_advance
from basinlab.engine.metrics import MetricsFn
from basinlab.engine.part import CONVERGED, DIVERGED, FINISHED, Part, initial_part, padded, take
from basinlab.engine.recording import Measured, measure_members
from basinlab.engine.shapes import MemberIds
from basinlab.errors import InputError

DIVERGENCE = 1e12  # a member has diverged when its loss exceeds this many times max(1, its initial loss)
WORK_PER_CALL = 2**31  # multiply-adds; about 0.3 s, which is how long Ctrl-C and progress bars wait
MIN_WORK_PER_CALL = 2**25  # about 5 ms; no shorter call is made just to look for members that have stopped


class Training:
    """An iterator that trains `part` in place to the job's last epoch, and yields the fraction that is done.

    Members that have stopped are dropped from the blocks, but the blocks' width never changes.

    Attributes:
        inside_epoch: Whether the last iteration only recorded a point inside an epoch. The part is then still
            at that epoch's beginning, and resuming it records the epoch's points again.
    """

    def __init__(self, job: Job, part: Part) -> None:
        self.job, self._part = job, part
        self._rows = np.flatnonzero(part.status == FINISHED)  # the part's members that are on the device
        self._state: State | None = None
        self.inside_epoch = False

    def part(self) -> Part:
        """Returns the part in its current state. Call this between iterations, or at the end."""
        if self._state is not None:
            self._copy_from_device(np.flatnonzero(self._part.status[self._rows] == FINISHED))
        return self._part

    def _copy_from_device(self, positions: np.ndarray) -> None:
        """Copies the state at these positions on the device into the part."""
        rows = self._rows[positions]
        for kept, leaf in zip(jax.tree.leaves(self._part.state), jax.tree.leaves(self._state), strict=True):
            kept[rows] = np.asarray(leaf)[positions]

    def _load_running(self) -> None:
        """Fills the blocks on the device with the members that are still training."""
        part = self.part()
        self._rows = np.flatnonzero(part.status == FINISHED)
        rows = padded(self._rows, self.job.program.layout.capacity)
        hyperparams = self.job.member_hyperparams(part.members[rows])
        self._initial_weights = part.initial_weights[self._rows] if self.job.metrics else None
        self._l2 = np.asarray(hyperparams.values.l2)[: len(self._rows)]
        self._state, self._hyperparams = jax.device_put((take(part.state, rows), hyperparams))

    def _blocks(self, members: int) -> int:
        return -(-members // self.job.program.layout.width)

    def _worth_reloading(self, running: int) -> bool:
        return self._blocks(running) <= 0.9 * self._blocks(len(self._rows))

    def _count_running(self) -> int:
        assert self._state is not None
        return int(np.count_nonzero(np.asarray(self._state.stopped)[: len(self._rows)] == RUNNING))

    def __iter__(self) -> Iterator[float]:
        job, part, program = self.job, self._part, self.job.program
        checked = set(divergence_check_epochs(job.epochs))
        with arithmetic(program.dtype):
            shared, splits, target_scale = job.on_device()
            if len(self._rows):
                self._load_running()
                assert self._state is not None
                train = compile_advance(program, self._state, self._hyperparams, shared)
                evaluate = job.evaluator.bind(
                    self._state.weights, splits, target_scale, job.scoring.error_unit
                )

        pauses = np.union1d([*checked, job.shared_epochs], job.curve_updates // job.steps_per_epoch)
        for pause in pauses[pauses > part.epoch].tolist():
            running = int(np.count_nonzero(part.status == FINISHED))
            if running:
                yield from self._record_inside_epoch(evaluate)
            while running and max(part.epoch, 0) < pause:
                with arithmetic(program.dtype):
                    if self._worth_reloading(running):
                        self._load_running()
                    blocks, first = self._blocks(len(self._rows)), max(part.epoch, 0)
                    work = blocks * program.layout.width * (program.objective.cost + 8) * job.examples
                    epochs = WORK_PER_CALL // work
                    if program.stops:
                        epochs = min(epochs, max(first // 16, MIN_WORK_PER_CALL // work))
                    part.epoch = min(pause, first + max(1, epochs))
                    span = np.array([blocks, first, part.epoch], np.uint32)
                    self._state = jax.block_until_ready(train(self._state, self._hyperparams, shared, span))
                    if program.stops and part.epoch < pause and self._worth_reloading(self._count_running()):
                        self._record(evaluate(self._state.weights, self._l2), False)
                        running = int(np.count_nonzero(part.status == FINISHED))
                if part.epoch < pause:
                    yield part.epoch / job.epochs
            part.epoch = pause
            if running:
                with arithmetic(program.dtype):
                    assert self._state is not None
                    self._record(evaluate(self._state.weights, self._l2), pause in checked)
            if pause in job.snapshots:
                part.snapshots[job.snapshots.index(pause)] = program.objective.flatten(
                    self.part().state.weights, 1
                )
            yield pause / job.epochs if job.epochs else 1.0

    def _record_inside_epoch(self, evaluate: MetricsFn) -> Iterator[float]:
        """Records the points that lie inside the next epoch, which it trains on a copy of the state."""
        job, part, program, steps = self.job, self._part, self.job.program, self.job.steps_per_epoch
        points = range(
            *np.searchsorted(job.curve_updates, [part.epoch * steps + 1, (part.epoch + 1) * steps])
        )
        assert self._state is not None
        state, done = self._state, 0
        for point in points:
            until = int(job.curve_updates[point]) - part.epoch * steps
            live = np.flatnonzero(part.status[self._rows] == FINISHED)
            with arithmetic(program.dtype):
                span = np.array([self._blocks(len(self._rows)), part.epoch, done, until], np.uint32)
                args = (state, self._state, self._hyperparams, job.on_device()[0], span)
                state, done = (
                    program.layout.compile(lower(advance_within_epoch, program, *args))(*args),
                    until,
                )
                metrics = self._with_own_metrics(evaluate(state.weights, self._l2), state, live)
            part.curves[:, self._rows[live], point] = metrics[:, live]
            self.inside_epoch = True
            yield job.curve_updates[point] / steps / job.epochs
            self.inside_epoch = False

    def _with_own_metrics(
        self, metrics: Float[np.ndarray, "metrics members"], state: State, positions: np.ndarray
    ) -> Float[np.ndarray, "all_metrics members"]:
        """Adds the job's `metrics` to the evaluator's, for the members at these positions on the device.

        They are NaN for the other members, and where the loss is not finite.
        """
        job = self.job
        with np.errstate(over="ignore"):
            metrics = metrics.astype(self._part.curves.dtype)
        if not job.metrics:
            return metrics
        more = np.full((len(job.metrics), metrics.shape[1]), np.nan, metrics.dtype)
        if len(positions := positions[np.isfinite(metrics[0, positions])]):
            members = Measured(
                state.weights, self._initial_weights, state.optimizer, self._hyperparams.values
            )
            examples = job.on_device()[0].examples
            more[:, positions] = measure_members(
                job.metrics, job.program.objective, members, examples, positions
            )
        return np.concatenate([metrics, more])

    def _record(self, metrics: Float[np.ndarray, "metrics members"], check_divergence: bool) -> None:
        """Records the metrics in the learning curves, and marks the members that converged or diverged.

        For the rest of its curve, a converged member keeps its last metrics, and a diverged one has NaN.
        """
        job, part = self.job, self._part
        assert self._state is not None
        stopped = np.asarray(self._state.stopped)[: len(self._rows)]
        live = part.status[self._rows] == FINISHED
        if (stopped == BAD_INDEX).any():
            raise InputError(f"order: it gave an index outside 0 to {job.examples - 1}")
        point, converged = int(np.searchsorted(job.curve_epochs, part.epoch)), live & (stopped != RUNNING)
        # Between two points of the curves, a later record overwrites all but the members that converged.
        kept = live if job.curve_epochs[point] == part.epoch else converged
        metrics = self._with_own_metrics(metrics, self._state, np.flatnonzero(kept))
        positions: np.ndarray | slice = slice(None) if live.all() else np.flatnonzero(live)
        rows = self._rows[positions]
        part.curves[:, rows, point] = metrics[:, positions]
        part.epochs[rows] = part.epoch

        bound = DIVERGENCE * np.maximum(1, part.curves[0, self._rows, 0], dtype=np.float64)
        diverged = live & ~(np.isfinite(metrics[0]) & (metrics[0] <= bound)) & (converged | check_divergence)
        if (ended := converged | diverged).any():
            self._copy_from_device(np.flatnonzero(ended))
            rows = self._rows[converged]
            part.status[rows], part.epochs[rows] = CONVERGED, stopped[converged]
            part.curves[:, rows, point:] = metrics[:, converged, None]
            part.status[self._rows[diverged]] = DIVERGED
            part.curves[:, self._rows[diverged], point:] = np.nan


def train_for(
    job: Job,
    work: Part | MemberIds,
    seconds: float,
    keep_going: Callable[[float], bool] = lambda fraction: True,
) -> Part:
    """Trains a part until the time is up or the last epoch is over.

    A part that begins before the end of the job's `shared_epochs` stops there, so that it can be copied.

    Args:
        job: The job that the members belong to.
        work: A part to resume, or the ids of members to train from their initial weights.
        seconds: The time after which no new call of the compiled loop is made.
        keep_going: Is called with the fraction that is done, and ends training early by returning False.

    Returns:
        The part as far as it was trained.
    """
    began = time.time()
    part = work if isinstance(work, Part) else initial_part(job, work)
    training, deadline = Training(job, part), time.monotonic() + seconds
    is_shared = max(part.epoch, 0) < job.shared_epochs
    for fraction in training:
        if not keep_going(fraction) or (time.monotonic() > deadline and not training.inside_epoch):
            break
        if is_shared and part.epoch == job.shared_epochs:
            break
    part = training.part()
    part.worked = (began, time.time())
    return part
