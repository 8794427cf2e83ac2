"""What each column of a census means."""

from basinlab.analysis.kinds import KINDS
from basinlab.measurements.kit.columns import METRICS, ColumnDescriptions

CAPTIONS = {
    "minima": (
        "Minima and other ends of the gradient flow",
        "Each row is a group of members that settle in the same place. Its metrics are measured "
        "after the gradient flow, so they can differ widely from those of the trained networks in the table "
        "of cells. The upper bound of a share counts all unsettled members.",
    ),
    "barriers": (
        "Loss barriers between minima",
        "How far the loss rises on the straight line between two minima. A curved path can be lower.",
    ),
}

MAIN_COLUMNS = {
    "cells": ("minima_found", "best_share"),
    "minima": ("minimum", "verdict", "share", "loss", "accuracy", "rmse"),
}

_RANGED = METRICS | {
    "stable_lr": "stable learning rate",
    "sgd_stability": "factor by which SGD can grow a squared displacement in one update (above 1: unstable)",
    "sgd_stable_lr": "highest learning rate at which SGD is linearly stable, at the cell's batch size",
}
_FLOW = {
    "eigenvalue_min": "The Hessian's smallest eigenvalue, apart from the continuous symmetries.",
    "eigenvalue_max": "The Hessian's largest eigenvalue, which is the sharpness.",
    "moved": "How far the gradient flow moved the weights after training ended.",
    "lowered": "How far the gradient flow lowered the loss after training ended.",
    "flow_time": "For weights that grow without end: how long the gradient flow was followed.",
    "last_fall": "For weights that grow without end: how far the loss fell in the last decade of flow_time.",
}

COLUMNS: ColumnDescriptions = {
    "cells": {
        "census_members": "The number of members that the census tried to settle.",
        "minima_found": "The number of distinct local minima at finite weights, up to symmetry.",
        **{kind.column: f"The number of distinct {kind.plural}." for kind in KINDS.values()},
        "best_loss": "The lowest settled loss, saddles aside, in any cell with this landscape.",
        "best_share": "The share of members that settle at the best loss.",
        "unseen_share": "The estimated chance that a new initialization ends where no member did.",
        "unsettled_loss_min": "The lowest loss of a member that the census could not settle.",
        "moved_median": "The median distance that the gradient flow moved the weights after training.",
        "lowered_median": "The median amount by which the gradient flow lowered the loss after training.",
        **{
            f"verdict_{key}": f"The number of members that ended at a {kind.name}."
            for key, kind in KINDS.items()
        },
        "verdict_unsettled": "The number of members whose end the census could not tell.",
        "verdict_diverged": "The number of members in the census that diverged.",
    },
    "members": _FLOW
    | {
        "verdict": "The kind of place where the gradient flow took the member.",
        "minimum": "The number of the member's group in sweep.minima, or −1 if it has none.",
        "copy": "Which symmetric copy of that minimum the member reached.",
        "settled_loss": "The training loss after settling, with any weight decay.",
        "settled_data_loss": "The training loss after settling, without weight decay.",
        "settled_gradient_norm": "The norm of the gradient after settling.",
        "settled_steps": "The number of steps that settling took.",
    },
    "minima": _FLOW
    | {
        **{
            name + suffix: (
                f"The {words}, measured after the gradient flow and not at the end of training: its "
                f"{statistic} over the group's members."
            )
            for name, words in _RANGED.items()
            for suffix, statistic in (("", "median"), ("_min", "lowest value"), ("_max", "highest value"))
        },
        "minimum": "The group's number, which holds in every cell with this landscape.",
        "count": "The number of members in the group.",
        "share": "The share of the census's members that are in the group.",
        "verdict": "Its kind: a strict minimum, kink, flat valley, fit at infinity (infinite) or saddle.",
        "loss": "The group's lowest training loss after the gradient flow, with any weight decay.",
        "gradient_norm": "The median norm of the gradient after settling.",
        "stable_lr": "2 / eigenvalue_max. Batch descent at a higher learning rate cannot stay here.",
        "lr_over_stable": "The cell's learning rate divided by stable_lr.",
        "trained_share": "The share of members that training itself left here, before any settling.",
        "grouped_by": "What the group's members agree in: their weights, their outputs or their loss.",
        "copies": "The number of symmetric copies of the minimum that members reached.",
        "representative": "The member whose settled weights stand for the group.",
        "disagreement": "The standard deviation of a held-out output over the members (root mean square).",
        "class_disagreement": "The chance that two of the members classify a held-out example differently.",
    },
    "barriers": {
        "minimum": "The group at which the straight line begins.",
        "other_minimum": "The group at which it ends, after the hidden units are aligned.",
        "barrier": "The most that the loss rises above its chord along the line.",
        "at": "The fraction of the way at which it does so.",
        "distance": "The length of the line.",
        "representative": "The member at whose settled weights the line begins.",
        "other_representative": "The member at whose settled weights it ends.",
    },
}
