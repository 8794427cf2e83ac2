"""The registry of orders, and the code that turns the `order` node into the engine's order and its table."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import permutations
from pathlib import Path

import numpy as np

from basinlab.build.targets import Targets, blamed
from basinlab.config.schema import changed, registered
from basinlab.config.spec import OrderSpec, ResolvedSpec
from basinlab.data import Dataset
from basinlab.data.encoding import input_slices
from basinlab.data.table import all_integers, listing, normalized_name
from basinlab.engine.adaptive import ByLoss, GraB
from basinlab.engine.forks import NEVER, ForkedOrder, Window
from basinlab.engine.orders import (
    FLIP_FLOP,
    LISTED,
    REPLACEMENT,
    RESHUFFLE,
    SHUFFLE_ONCE,
    STORED_ORDER,
    MemberOrder,
    Order,
    StatelessOrder,
)
from basinlab.errors import InputError

MOST_ENUMERATED = 9  # examples: 362,880 orders
NO_TABLE = np.zeros(0, np.uint32)


@dataclass(frozen=True)
class OrderKind:
    """One entry of `ORDERS`.

    Attributes:
        build: Makes the engine's order from the resolved `order` node.
        table: For an order that is listed beforehand, returns the indices of its examples, with the shape
            (orders, epochs, examples). The engine's `LISTED` reads them.
        permutes: Whether every epoch is sure to visit each example once, as the theory of full batches needs.
        sets_orders: Whether the number of orders in that table becomes `population.orders`.
        can_fork: Whether it takes `order.fork_epoch` and `order.rejoin_epoch`. For that, its epochs must be
            independent random draws, so that members can share some of them and not the others.
        full_batch: Whether every update takes all the examples, whatever `order.batch_size` is.
        keys: The keys of the `order` node that only this order uses, each with its value when it is not set.
        resolve: Replaces any `auto` among those keys.
    """

    build: Callable[[OrderSpec], Order]
    table: Callable[[OrderSpec, Dataset], np.ndarray] = lambda order, data: NO_TABLE
    permutes: bool = False
    sets_orders: bool = False
    can_fork: bool = False
    full_batch: bool = False
    keys: Mapping[str, object] = field(default_factory=dict)
    resolve: Callable[[OrderSpec], OrderSpec] = lambda order: order


def _resolve_sorted(order: OrderSpec) -> OrderSpec:
    by = order.by or ("class" if order.column is None else "column")
    return changed(order, by=by, column=order.column if by == "column" else None)


def _sorted_table(order: OrderSpec, data: Dataset) -> np.ndarray:
    if order.by == "loss":  # the engine sorts again in every epoch
        return NO_TABLE
    keys = _sort_keys(order, data)
    return np.argsort(-keys if order.descending else keys, kind="stable").astype(np.uint32)[None, None]


@lru_cache(maxsize=2)
def _every_permutation(examples: int) -> np.ndarray:
    if examples > MOST_ENUMERATED:
        digits = math.lgamma(examples + 1) / math.log(10)
        roughly = f"about {10 ** (digits % 1):.1f}e{int(digits)}"
        count = f"{math.factorial(examples):,}" if examples <= 20 else roughly
        raise InputError(
            f"order=all: {examples:,} examples have {count} orders, and the limit is "
            f"{math.factorial(MOST_ENUMERATED):,} ({MOST_ENUMERATED} examples). Sample them with "
            "order=shuffle_once and population.orders"
        )
    return np.array(list(permutations(range(examples))), np.uint32)[:, None]


def _sort_keys(order: OrderSpec, data: Dataset) -> np.ndarray:
    if order.by == "class":
        if data.labels is None:
            raise InputError(
                "order.by=class needs classes, and this target has none; give order.column or order.by=loss"
            )
        return data.labels.astype(np.int64)
    columns = dict(zip(data.target_names, data.targets.T, strict=True)) if data.classes is None else {}
    for feature, inputs in input_slices(data.features):
        if feature.levels is None:
            columns[feature.name] = data.inputs[:, inputs.start]
        else:  # the indicator that is on gives the level
            indicators = data.inputs[:, inputs] * data.input_scale[inputs] + data.input_offset[inputs]
            columns[feature.name] = indicators.argmax(1)
    if order.column in columns:
        return columns[order.column]
    alike = [name for name in columns if normalized_name(name) == normalized_name(order.column or "")]
    if len(alike) != 1:
        raise InputError(
            f"order.column={order.column}: it takes the name of a column that is trained on: "
            f"{listing(list(columns), 30) or 'there is none'}"
        )
    return columns[alike[0]]


def _read(path: str | None, examples: int) -> np.ndarray:
    if path is None:
        raise InputError("order=file needs order.path: a .npy array or a text file, with one order to a row")
    with blamed(f"order.path={path} must be a .npy array, or text with one order to a line"):
        file = Path(path).expanduser()
        if file.suffix.lower() == ".npy":
            with file.open("rb") as opened:
                rows = np.lib.format.read_array(opened, allow_pickle=False)
        else:
            text = file.read_text("utf-8-sig").replace(",", " ")
            rows = np.loadtxt(text.splitlines()) if text.strip() else np.zeros(0)
    rows = np.atleast_2d(rows)
    fits = rows.shape[1] % examples == 0 if rows.ndim == 2 else rows.shape[2:] == (examples,)
    if not rows.size or not fits:
        raise InputError(
            f"order.path={path}: an order must fill whole epochs of {examples} examples, as in the "
            f"shapes (orders, {examples}) and (orders, epochs, {examples}), and this is {rows.shape}"
        )
    if rows.dtype.kind not in "fiu" or not all_integers(rows):
        raise InputError(f"order.path={path} must hold whole numbers")
    if (outside := (rows < 0) | (rows >= examples)).any():
        raise InputError(
            f"order.path={path}: order {np.argwhere(outside)[0, 0]} names example {rows[outside][0]:.0f}, "
            f"and the examples are 0 to {examples - 1}"
        )
    return rows.reshape(len(rows), -1, examples).astype(np.uint32)


ORDERS: dict[str, OrderKind] = {
    "reshuffle": OrderKind(lambda order: RESHUFFLE, permutes=True, can_fork=True),
    "replacement": OrderKind(lambda order: REPLACEMENT, can_fork=True),
    "batch": OrderKind(lambda order: STORED_ORDER, permutes=True, full_batch=True),
    "cyclic": OrderKind(lambda order: STORED_ORDER, permutes=True),
    "shuffle_once": OrderKind(lambda order: SHUFFLE_ONCE, permutes=True),
    "flip_flop": OrderKind(lambda order: FLIP_FLOP, permutes=True),
    "sorted": OrderKind(
        lambda order: ByLoss(order.descending) if order.by == "loss" else LISTED,
        _sorted_table,
        permutes=True,
        keys={"by": None, "column": None, "descending": False},
        resolve=_resolve_sorted,
    ),
    "grab": OrderKind(lambda order: GraB(), permutes=True),
    "all": OrderKind(
        lambda order: LISTED,
        lambda order, data: _every_permutation(len(data.inputs)),
        permutes=True,
        sets_orders=True,
    ),
    "file": OrderKind(
        lambda order: LISTED,
        lambda order, data: _read(order.path, len(data.inputs)),
        sets_orders=True,
        keys={"path": None},
    ),
}


def _kind(order: OrderSpec) -> OrderKind:
    return registered(ORDERS, "order.name", order.name)


def check_order_keys(orders: Sequence[OrderSpec]) -> None:
    """Refuses a key that belongs to one order if no cell of the sweep has that order."""
    used = {key for order in orders for key in _kind(order).keys}
    if any(order.target for order in orders):  # a user's order may take any of the keys
        return
    for name, kind in ORDERS.items():
        for key, unset in kind.keys.items():
            if key not in used and any(getattr(order, key) != unset for order in orders):
                raise InputError(f"order.{key} is for order={name}, which no cell has")


def resolve_order(order: OrderSpec, data: Dataset) -> tuple[OrderSpec, int | None]:
    """Replaces each `auto` in the `order` node, and clears the keys that belong to other orders.

    Returns:
        The resolved node, and the value of `population.orders` if this order sets it.
    """
    kind, examples = _kind(order), len(data.inputs)
    order = changed(order, batch_size=min(order.batch_size, examples))
    if order.target:
        return order, None
    if kind.full_batch:
        order = changed(order, batch_size=examples)
    unset = {
        key: value for each in ORDERS.values() for key, value in each.keys.items() if key not in kind.keys
    }
    order = kind.resolve(changed(order, **unset))
    return order, len(kind.table(order, data)) if kind.sets_orders else None


def _check_fork(spec: ResolvedSpec, edges: Mapping[str, float]) -> None:
    order, epochs = spec.order, spec.train.epochs
    if order.target or not _kind(order).can_fork:
        takers = " and ".join(f"order={name}" for name, kind in ORDERS.items() if kind.can_fork)
        given = f"order._target_={order.target}" if order.target else f"order={order.name}"
        raise InputError(
            f"{next(iter(edges))} is not defined for {given}. It is for {takers}, whose epochs are "
            "independent random draws"
        )
    for key, epoch in edges.items():
        if epoch > epochs:
            raise InputError(f"{key}={epoch:g} lies outside the training, which has train.epochs={epochs}")
    if order.rejoin_epoch is not None and order.rejoin_epoch <= (order.fork_epoch or 0):
        raise InputError(
            f"order.rejoin_epoch={order.rejoin_epoch:g} must be later than the fork, at "
            f"order.fork_epoch={order.fork_epoch or 0:g}"
        )
    if (spec.population.orders or 1) < 2:
        raise InputError(
            f"{next(iter(edges))} needs population.orders of 2 or more. That is the number of copies into "
            "which each initialization forks"
        )


def build_window(spec: ResolvedSpec, examples: int) -> Window | None:
    """Returns the updates from `order.fork_epoch` to `order.rejoin_epoch`, or None if neither is set.

    Each edge is rounded to the nearest boundary between two batches, and a tie to the later one.

    Raises:
        InputError: If the order cannot fork, or the window is empty or lies outside the training.
    """
    order, steps = spec.order, -(-examples // spec.order.batch_size)
    edges = {"order.fork_epoch": order.fork_epoch, "order.rejoin_epoch": order.rejoin_epoch}
    if not (given := {key: epoch for key, epoch in edges.items() if epoch is not None}):
        return None
    _check_fork(spec, given)
    begin, end = order.fork_epoch or 0, order.rejoin_epoch or spec.train.epochs
    fork, rejoin = (math.floor(epoch * steps + 0.5) for epoch in (begin, end))
    if fork == rejoin and begin < end:  # a fork at the very end is a control, in which nothing differs
        raise InputError(
            f"the window from epoch {begin:g} to {end:g} holds no update once its edges are rounded to a "
            f"batch, since one update is {1 / steps:.3g} of an epoch. Widen it with order.fork_epoch and "
            "order.rejoin_epoch, or lower order.batch_size"
        )
    return Window(fork, NEVER if order.rejoin_epoch is None else rejoin)


def build_order(order: OrderSpec, targets: Targets, window: Window | None, examples: int) -> Order:
    """Returns the engine's order for a resolved `order` node, its window and the size of the training set."""
    if order.target:
        return targets.build("order", order, MemberOrder)
    kind, steps = _kind(order), -(-examples // order.batch_size)
    built = kind.build(order)
    if window is None:
        return built
    assert isinstance(built, StatelessOrder)
    cuts_an_epoch = any(edge % steps for edge in window if edge != NEVER)
    return ForkedOrder(built, order.batch_size, kind.permutes, cuts_an_epoch)


def sequences(order: OrderSpec, data: Dataset) -> np.ndarray:
    """Returns the table (orders, epochs, examples) of an order that is listed beforehand, or NO_TABLE."""
    return NO_TABLE if order.target else _kind(order).table(order, data)
