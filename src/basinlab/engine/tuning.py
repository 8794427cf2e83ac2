"""Chooses a cell's layout. Rounding depends on it, so it follows from the config, never from a timing.

For a built-in MLP, the time for one member and one example is estimated for each layout, and the fastest is
chosen. benchmarks/layouts.py fitted the estimates to 310 cells on one Zen 5 core. On cells that are held out
of the fit, the choice reaches 0.93 of the best layout's speed, as the geometric mean.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from basinlab.engine.compiler import on_cpu
from basinlab.engine.landscape import Objective
from basinlab.engine.layout import RUN, Layout
from basinlab.engine.models import BatchModel

FEW_MEMBERS = 64  # all larger cells get the same width, so that one can reuse another's members
MATRIX_BATCH = 8  # from this batch size on, a user's model is faster by matrix products than by a loop
PART_WEIGHTS = 2**18  # in a part, so that its state stays in the L2 cache between calls
GPU_WEIGHTS = 2**24  # in a block; enough to fill the device, within a few GiB
GPU_UPDATE = 2**30  # multiply-adds in one update of a block of CNNs, likewise
SMALL_UPDATE = 2**18  # multiply-adds; members with less work than this share a block's overhead
LANE_WORDS = 2**13  # in one member; the estimates for lanes were not fitted to larger networks
LANE_SUM = 256  # terms, which are unrolled in lanes; 2,000 took two minutes to compile

KINDS = ("one by one", "columns", "16 lanes", "32 lanes", "wide lanes")
# The nanoseconds that each of the `Workload.terms` takes, in each of the KINDS of layout.
COSTS = {
    "example": (5.9, 0, 0.44, 0, 0),
    "weights": (0.042, 0.012, 0.079, 0.065, 0.049),
    "uncached": (0.03, 0.032, 0.24, 0.3, 0.21),
    "units": (3.2, 0.73, 0.48, 0.64, 0.49),
    "unit_updates": (5.8, 12, 0.71, 2.2, 0.52),
    "calls": (51, 410, 65, 0, 0),
    "weight_updates": (0, 0.05, 0.022, 0, 0.1),
    "state": (0.15, 0.2, 0.24, 0.054, 0.096),
    "observed": (0.36, 0, 0.23, 0.54, 0.24),
    "own_example": (0, 11, 2.8, 3.3, 2.1),
    "own_inputs": (0.31, 0.088, 0.59, 0.69, 0.5),
    "shared_inputs": (1.1, 0.53, 0, 0, 2.5),
}


def power_of_two(count: int) -> int:
    """Returns the smallest power of two that is at least `count`."""
    return 1 << (count - 1).bit_length()


@dataclass(frozen=True)
class Workload:
    """What the choice of a layout depends on.

    Attributes:
        objective: The model and its loss.
        members: The number of members in the cell.
        batch_size: The number of examples in one update.
        shared: Whether all members see the same examples in the same sequence.
        dtype: "float32" or "float64".
        augmented: Whether the examples are changed at random.
        plain_sgd: Whether an update only subtracts the learning rate times the gradient.
        order_observes: Whether the order looks at each example's gradient.
        has_observer: Whether statistics are accumulated at every update.
    """

    objective: Objective
    members: int
    batch_size: int
    shared: bool
    dtype: str
    augmented: bool = False
    plain_sgd: bool = True
    order_observes: bool = False
    has_observer: bool = False

    @property
    def size(self) -> int:
        """The size of one member's weights, in 32-bit words."""
        return self.objective.size * self.words

    @property
    def words(self) -> int:
        """The size of one weight, in 32-bit words."""
        return np.dtype(self.dtype).itemsize // 4

    def layout(self, width: int, lanes: bool = False, matrix: bool = False, columns: bool = False) -> Layout:
        """Returns the layout of this width and kind, with as many blocks in a part as fit in the cache."""
        room = power_of_two(PART_WEIGHTS // (self.objective.size * width) + 1)
        return Layout(width, min(power_of_two(-(-self.members // width)), room, 256), lanes, matrix, columns)

    def even_width(self, most: int) -> int:
        """Returns a width of at most `most` that leaves little of the last block empty."""
        if self.members > FEW_MEMBERS:
            return max(width for width in (1, 2, 4, 5, 10, 16, 25, 50, 100) if width <= most)
        return math.ceil(self.members / math.ceil(self.members / most))

    @property
    def units(self) -> list[int]:
        """The number of units in each layer of a built-in network."""
        return [layer.shape[0] for layer in self.objective.template]

    def terms(self, width: int) -> dict[str, float]:
        """Counts the kinds of work that one member does for one example, in a block of this width."""
        size, units, updates = self.size, sum(self.units), 1 / min(self.batch_size, RUN)
        inputs = self.objective.inputs
        counts = {
            "example": 1,
            "weights": size,
            "uncached": size * min(1, size * width / PART_WEIGHTS),
            "units": units * self.words,
            "unit_updates": units * updates,
            "calls": len(self.units) * updates / width,
            "weight_updates": size * updates,
            "state": size * updates * (not self.plain_sgd or self.order_observes),
            "observed": size * self.order_observes,
            "own_example": not self.shared,
            "own_inputs": inputs * (not self.shared),
            "shared_inputs": inputs * self.shared / width,
        }
        # The empty places of the last block take time too.
        places = 1 if self.members > FEW_MEMBERS else math.ceil(self.members / width) * width / self.members
        return {name: count * places for name, count in counts.items()}


def _columns_width(work: Workload) -> int:
    """Returns the width at which a block's own overhead is a sixteenth of its members' time."""
    size, run, reading = work.size, min(work.batch_size, RUN), 0.24 * work.objective.inputs
    member = (
        0.015 * size + 0.56 * size / run + 0.4 * sum(work.units) * work.words + reading * (not work.shared)
    )
    block = 800 * len(work.units) / run + reading * work.shared
    return work.even_width(min(1 + int(16 * block / member), 128 if work.shared else 32))


def candidates(work: Workload) -> dict[str, Layout]:
    """Returns the layouts that could be the fastest for a built-in MLP, by their names in `KINDS`."""
    weights = work.objective.size
    alone = weights > 2**14 or (weights > 2**10 and work.members < 6)  # a block gains less than another core
    layouts = {
        "one by one": work.layout(1 if alone else work.even_width(4)),
        "columns": work.layout(_columns_width(work), matrix=True, columns=True),
    }
    small = work.size <= LANE_WORDS and max(work.objective.inputs, *work.units) <= LANE_SUM
    widths = {"16 lanes": (16, 2), "32 lanes": (32, 17)}  # and the fewest members for each
    if max(work.units) < 22:  # with a larger layer, wide lanes took up to 5 times as long as 32
        widths["wide lanes"] = (128 if weights <= 32 and work.members > FEW_MEMBERS else 64, 33)
    for name, (width, fewest) in widths.items():
        if work.members >= fewest and small:
            layouts[name] = work.layout(width, lanes=True)
    return layouts


def _fastest(work: Workload) -> Layout:
    layouts = candidates(work)

    def nanoseconds(name: str) -> float:
        terms = work.terms(layouts[name].width)
        return sum(count * COSTS[term][KINDS.index(name)] for term, count in terms.items())

    return layouts[min(layouts, key=nanoseconds)]


def _in_batches(work: Workload) -> Layout:
    """Returns the layout for what only a `ColumnBlock` can train: a `BatchModel`, or augmented examples."""
    update = work.objective.cost * work.batch_size
    if not on_cpu():
        width = min(power_of_two(work.members), power_of_two(GPU_UPDATE // update + 1), 1024)
        return Layout(width, 1, False, True, True)
    layout = work.layout(work.even_width(min(1 + SMALL_UPDATE // update, 32)), matrix=True, columns=True)
    # A part's blocks reach an epoch together, so slow members finish and are saved sooner in short parts.
    return layout if layout.width > 1 else replace(layout, blocks=1)


def _deferring(work: Workload) -> Layout | None:
    """Returns the layout of `engine.gram`, if the first layer is large and holds most of the weights."""
    first = work.objective.template[0]
    least = 2**10 if work.members >= 8 else 2**12  # a smaller layer needs a block to share the overhead
    large = first.size >= least and first.shape[0] >= 8 and 3 * first.size >= 2 * work.objective.size
    if not (large and work.plain_sgd and work.batch_size == 1) or work.order_observes or work.has_observer:
        return None
    layout = work.layout(work.even_width(min(1 + 2**15 // first.size, 10)), matrix=True, columns=True)
    return replace(layout, deferred=16 if first.size < 2**14 else 32)


def choose_layout(work: Workload) -> Layout:
    """Returns the layout that is expected to train this workload fastest."""
    weights, batched = work.objective.size, work.batch_size >= MATRIX_BATCH
    if work.augmented or isinstance(work.objective.model, BatchModel):
        return _in_batches(work)
    if not on_cpu():
        width = min(power_of_two(work.members), power_of_two(GPU_WEIGHTS // weights + 1), 2**18)
        return Layout(width, 1, work.objective.is_vectorized and weights <= 1024 and not batched, batched)
    if work.objective.is_vectorized:
        return _deferring(work) or _fastest(work)
    if batched:
        return work.layout(work.even_width(min(1 + 2**18 // (weights * work.batch_size), 16)), matrix=True)
    return work.layout(1 if weights > 2**14 else work.even_width(4 if weights > 2**10 else 16))
