"""The hyperparameters that are arguments of the compiled program, and so can change without compiling."""

from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from jax import Array
from jaxtyping import UInt32

Value = TypeVar("Value")


class Hyperparams(NamedTuple, Generic[Value]):
    """In a job, each value is one float for the whole cell, or an array with one for each member.

    Attributes:
        decay_epochs: The time scale of the learning rate's schedule.
        l2: The weight decay.
        lr: The learning rate.
        optimizer: The optimizer's other arguments, by name.
        scale: The init scale, where it varies by member. It is only recorded; training does not read it.
        stop_grad: The gradient norm at which a member stops, if that rule is in force.
        stop_loss: The loss at which a member stops, if that rule is in force.
        warmup_epochs: The length of the learning rate's warm-up, if it has one.
    """

    decay_epochs: Value
    l2: Value
    lr: Value
    optimizer: dict[str, Value]
    scale: Value | None = None
    stop_grad: Value | None = None
    stop_loss: Value | None = None
    warmup_epochs: Value | None = None

    @property
    def per_member(self) -> dict[str, np.ndarray]:
        """The values that vary by member, under the names of their columns in the members' table."""
        options = {f"optimizer.{name}": value for name, value in self.optimizer.items()}
        named = {"lr": self.lr, "l2": self.l2, **options, "scale": self.scale}
        return {name: value for name, value in named.items() if isinstance(value, np.ndarray)}

    def with_per_member(self, arrays: dict[str, Any]) -> "Hyperparams[Value]":
        """Returns a copy in which these values vary by member. They are named as in `per_member`."""
        fields = {name: array for name, array in arrays.items() if "." not in name}
        options = {name.removeprefix("optimizer."): arrays[name] for name in arrays if name not in fields}
        return self._replace(optimizer=self.optimizer | options, **fields)


class MemberHyperparams(NamedTuple):
    """What distinguishes members besides their initial weights. It does not change during training.

    Attributes:
        values: Each member's hyperparameters.
        order_id: Which of the cell's orders each member has.
        stream: The random stream of that order.
        shared_stream: For a forked order, the stream of the order that is followed outside the window.
        window: For a forked order, the window's first update and the first update after it.
    """

    values: Hyperparams[Array]
    order_id: UInt32[Array, " members"]
    stream: UInt32[Array, "members 2"]
    shared_stream: UInt32[Array, "members 2"] | None = None
    window: UInt32[Array, "members 2"] | None = None

    @property
    def optimizer_stream(self) -> UInt32[Array, "members 2"]:
        """The stream of an optimizer's own noise. It seeds a state, which forked copies share."""
        return self.stream if self.shared_stream is None else self.shared_stream
