"""Checks on a cell that several measurements and figures need."""

import numpy as np
from numpy.typing import ArrayLike

from basinlab.build.models import model_kind, network
from basinlab.config.spec import ResolvedSpec
from basinlab.errors import InputError, ReplayError
from basinlab.measurements.kit.results import Results
from basinlab.store import records


def is_linear_unit(spec: ResolvedSpec) -> bool:
    """Returns whether a cell is a least-squares problem: one linear layer under the squared error.

    The model's name plays no part, so an MLP with no hidden layer and a linear output counts too. A user's
    own model or loss never does, since nothing is known about it.
    """
    model, kind = spec.model, model_kind(spec.model)
    one_layer = kind.build is network and not (model.target or model.hidden)
    squared_error = spec.loss.name == "mse" and not (spec.loss.target or kind.own_loss)
    return one_layer and model.output == "linear" and squared_error and spec.augment is None


def check_member(key: str, member: int, members: int) -> None:
    """Raises InputError unless `member`, the value of the config key `key`, is one of this many members."""
    if member >= members:
        raise InputError(f"{key} takes a member from 0 to {members - 1}, not {member}")


def check_replay(results: Results, cell: int, members: ArrayLike, replayed: np.ndarray) -> None:
    """Checks that members which were trained again ended on their stored weights, bit for bit.

    Args:
        results: The sweep.
        cell: The members' cell.
        members: The number of one member, or the numbers of several.
        replayed: Their final weights in the replay, of shape (P,) or (members, P).

    Raises:
        ReplayError: If any weight differs. The message says which versions and backend trained the cell.
    """
    members, replayed = np.atleast_1d(members), np.atleast_2d(replayed)
    for member, end, stored in zip(members, replayed, results.weights(cell)[members], strict=True):
        if not np.array_equal(end, stored, equal_nan=True):
            provenance = results.files(cell).json(records.CELL)["provenance"]
            raise ReplayError(
                f"the replay of cell {cell}, member {member} misses its stored weights by "
                f"{np.abs(end - stored).max():.3g}, so it is not the path that was trained. The code, the "
                "libraries or the processor differ; the cell was trained with "
                f"{provenance['versions']} on {provenance['backend']}"
            )
