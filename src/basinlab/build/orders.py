"""The `order` node → the engine's order, and the table of sequences that it reads."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import permutations
from pathlib import Path

import numpy as np

from basinlab.build.targets import Targets, blamed
from basinlab.config.schema import changed
from basinlab.config.spec import OrderSpec
from basinlab.data import Dataset
from basinlab.data.table import all_integers, listing, normalized_name
from basinlab.engine.adaptive import ByLoss, GraB
from basinlab.engine.orders import LISTED, ORDERS, MemberOrder, Order
from basinlab.errors import InputError

MOST_ENUMERATED = 9  # examples: 362,880 orders

# The keys that belong to one order, each with its value when it is not set.
OWN_KEYS: dict[str, dict[str, object]] = {
    "sorted": {"by": None, "column": None, "descending": False},
    "file": {"path": None},
}


def check_order_keys(orders: Sequence[OrderSpec]) -> None:
    """A key of one order may ride along in a sweep over several, but some cell must use it."""
    for name, keys in OWN_KEYS.items():
        if not any(order.name == name or order.target for order in orders):
            for key, unset in keys.items():
                if any(getattr(order, key) != unset for order in orders):
                    raise InputError(f"order.{key} is for order={name}, which no cell has")


def resolve_order(order: OrderSpec, data: Dataset) -> tuple[OrderSpec, int | None]:
    """The node with its `auto` settled, and the number of orders where it sets that."""
    examples = len(data.inputs)
    whole = order.name == "batch" and not order.target
    order = changed(order, batch_size=examples if whole else min(order.batch_size, examples))
    if order.target:
        return order, None
    for name, unset in OWN_KEYS.items():
        if name != order.name:
            order = changed(order, **unset)
    if order.name == "sorted":
        by = order.by or ("class" if order.column is None else "column")
        order = changed(order, by=by, column=order.column if by == "column" else None)
    return order, len(sequences(order, data)) if order.name in ("all", "file") else None


def build_order(order: OrderSpec, targets: Targets) -> Order:
    if order.target:
        return targets.build("order", order, MemberOrder)
    if order.name == "grab":
        return GraB()
    return ByLoss(order.descending) if order.by == "loss" else ORDERS.get(order.name, LISTED)


def sequences(order: OrderSpec, data: Dataset) -> np.ndarray:
    """Training rows by order, epoch and place, for an order that is listed beforehand. Otherwise empty."""
    if order.target or order.name not in ("sorted", "all", "file") or order.by == "loss":
        return np.zeros(0, np.uint32)
    if order.name == "all":
        return _every_permutation(len(data.inputs))
    if order.name == "file":
        return _read(order.path, len(data.inputs))
    keys = _sort_keys(order, data)
    return np.argsort(-keys if order.descending else keys, kind="stable").astype(np.uint32)[None, None]


@lru_cache(maxsize=2)
def _every_permutation(examples: int) -> np.ndarray:
    if examples > MOST_ENUMERATED:
        digits = math.lgamma(examples + 1) / math.log(10)
        count = (
            f"{math.factorial(examples):,}"
            if examples <= 20
            else f"about {10 ** (digits % 1):.1f}e{int(digits)}"
        )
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
    first = 0
    for feature in data.features:
        inputs = slice(first, first := first + len(feature.input_names))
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
    file = Path(path).expanduser()
    with blamed(f"order.path={path} must be a .npy array, or text with one order to a line"):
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
            f"order.path={path}: an order must fill whole epochs of {examples} training rows, as in the "
            f"shapes (orders, {examples}) and (orders, epochs, {examples}), and this is {rows.shape}"
        )
    if rows.dtype.kind not in "fiu" or not all_integers(rows):
        raise InputError(f"order.path={path} must hold whole numbers")
    if (outside := (rows < 0) | (rows >= examples)).any():
        raise InputError(
            f"order.path={path}: order {np.argwhere(outside)[0, 0]} names row {rows[outside][0]:.0f}, and "
            f"the training rows are 0 to {examples - 1}"
        )
    return rows.reshape(len(rows), -1, examples).astype(np.uint32)
