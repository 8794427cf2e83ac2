"""Chooses a cell's layout. Rounding depends on it, so it follows from the config, never from a timing.

For a built-in network, the time for one member and one example is estimated for each layout, and the fastest
is chosen. The constants were fitted to 194 random cells, like those of benchmarks/shapes.py, on one Zen 5
core. There the choice reaches 0.9 of the best layout's speed, as the geometric mean.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from basinlab.engine.compiler import on_cpu
from basinlab.engine.landscape import Objective
from basinlab.engine.layout import NARROW, RUN, Layout
from basinlab.engine.models import BatchModel

FEW_MEMBERS = 64  # all larger cells get the same width, so that one can reuse another's members
MATRIX_BATCH = 8  # from this batch size on, a user's model is faster by matrix products than by a loop
PART_WEIGHTS = 2**18  # in a part, so that its state stays in the L2 cache between calls
GPU_WEIGHTS = 2**24  # in a block; enough to fill the device, within a few GiB
GPU_UPDATE = 2**30  # multiply-adds in one update of a block of CNNs, likewise
SMALL_UPDATE = 2**18  # multiply-adds; members with less work than this share a block's overhead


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
        can_defer: Whether the updates are plain SGD's, and nothing looks at their gradients.
    """

    objective: Objective
    members: int
    batch_size: int
    shared: bool
    dtype: str
    augmented: bool = False
    can_defer: bool = False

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


def _in_lanes(work: Workload) -> tuple[float, Layout]:
    """Returns the estimated nanoseconds per member and example, and the layout. So do the next two."""
    weights, size, inputs = work.objective.size, work.size, work.objective.inputs
    # Wide blocks hide the loop's overhead in small nets, and narrow ones keep a larger net in the L1 cache.
    if work.shared:
        wide = size <= 128 and inputs <= 24
    else:
        wide = weights <= 128 or (size <= 1024 and work.batch_size == work.words == 1)
    width = (
        NARROW
        if work.members <= 48 or not wide
        else 128
        if weights <= 32 and work.members > FEW_MEMBERS
        else 64
    )
    lane = 0.5 + 0.05 * size * (1 + size / 1500) + (0 if work.shared else 0.25 * inputs)
    if size > 1024 and inputs > 32 and work.batch_size == 1:  # lanes took twice their estimate on 64-32-10
        lane *= 2
    filled = 1 if work.members > FEW_MEMBERS else work.members / (math.ceil(work.members / width) * width)
    idle = 0.4 * sum(work.units) * (1 / filled - 1)
    return lane / filled + idle, work.layout(width, lanes=True)


def _one_by_one(work: Workload) -> tuple[float, Layout]:
    weights = work.objective.size
    alone = weights > 2**14 or (weights > 2**10 and work.members < 6)  # a block gains less than another core
    nanoseconds = 5 + 0.1 * work.size + 3.5 * sum(work.units) + 3 * len(work.units)
    return nanoseconds, work.layout(1 if alone else work.even_width(4))


def _in_columns(work: Workload) -> tuple[float, Layout]:
    size, run = work.size, min(work.batch_size, RUN)
    reading = 0.24 * work.objective.inputs
    member = (
        0.015 * size + 0.56 * size / run + 0.4 * sum(work.units) * work.words + reading * (not work.shared)
    )
    block = 800 * len(work.units) / run + reading * work.shared
    width = work.even_width(min(1 + int(16 * block / member), 128 if work.shared else 32))
    return member + block / width, work.layout(width, matrix=True, columns=True)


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
    least = (
        2**10 if work.members >= 8 else 2**12
    )  # in a smaller layer, only a block makes up for the overhead
    large = first.size >= least and first.shape[0] >= 8 and 3 * first.size >= 2 * work.objective.size
    if not (large and work.can_defer and work.batch_size == 1):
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
        return (
            _deferring(work)
            or min(
                (estimate(work) for estimate in (_in_lanes, _one_by_one, _in_columns)),
                key=lambda pair: pair[0],
            )[1]
        )
    if batched:
        return work.layout(work.even_width(min(1 + 2**18 // (weights * work.batch_size), 16)), matrix=True)
    return work.layout(1 if weights > 2**14 else work.even_width(4 if weights > 2**10 else 16))
