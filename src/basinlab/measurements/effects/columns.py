"""What each column of the effects of initialization and order means."""

from basinlab.analysis.pairs import Shared
from basinlab.measurements.connectivity.columns import LINE_COLUMNS, PAIR_COLUMNS, PAIR_MEASURES
from basinlab.measurements.kit.columns import METRICS, ColumnDescriptions

_SHARED = {"init": "initialization", "order": "order"}
_SOURCES = _SHARED | {"interaction": "interaction of initialization and order"}
# For each thing that a pair can share, how its summary metrics begin, and how its members are described.
PREFIXES: dict[Shared, str] = {"init": "same_init", "order": "same_order", "nothing": "independent"}
SHARING = {"init": "an initialization", "order": "an order", "nothing": "nothing"}
_SHARING_COLUMN = {"shared": "What the two members have in common: init, order or nothing."}
_AT_CHANCE_COLUMN = {
    "at_chance": "Whether either does little better than guessing. The mean barriers leave such pairs out."
}
_PLACES = "minima, or to different clusters where the census did not place most members"
_RANKED = {
    "column": "The metric that the row describes.",
    "left_out": "The number of members with no value, such as those that diverged.",
}

COLUMNS: ColumnDescriptions = {
    "cells": {
        **{
            f"distinct_{key}s": f"The number of {word}s that are not copies." for key, word in _SHARED.items()
        },
        **{f"{name}_total_variance": f"The variance of {name} over the members." for name in METRICS},
        **{
            f"{name}_{source}_{kind}": f"The {part} of {name} that is due to the {words}."
            for name in METRICS
            for source, words in _SOURCES.items()
            for kind, part in (("variance", "variance"), ("share", "share of the variance"))
        },
        "order_flip_rate": f"The chance that two orders take one initialization to different {_PLACES}.",
        "init_flip_rate": f"The chance that one order takes two initializations to different {_PLACES}.",
        **{
            f"{prefix}_{name}": f"The mean {words} of two members that share {SHARING[shared]}."
            for shared, prefix in PREFIXES.items()
            for name, words in PAIR_MEASURES.items()
        },
        "pairs_at_chance": "The number of pairs with a member at chance, which the mean barriers leave out.",
        "barrier_tolerance": "The default height under which a barrier does not count, on this data.",
    },
    "variance": {
        "column": _RANKED["column"],
        "source": "What the variance is due to: init, order, their interaction, or the total.",
        "due_to": "The source in words. Under a fork, init is the initialization and its shared order.",
        "variance": "An unbiased estimate of that component, which can be negative.",
        "share": "Its share of the sum of the components, where a negative one counts as 0.",
        "members": "The number of members that the estimate uses.",
    },
    "starts": _RANKED
    | {
        "init": "The initialization's number. The one that depends most on the order comes first.",
        "sd": "The standard deviation of the metric over the orders.",
        "lowest": "The metric's lowest value over the orders.",
        "highest": "The metric's highest value over the orders.",
        "flip_rate": "The share of pairs of orders that lead to different minima or clusters.",
        "minima": "The number of different minima that the orders led to.",
        "commonest_minimum": "The minimum that most orders led to, or −1 if there is none.",
        "unsettled": "The number of members that the census could not settle.",
        "clusters": "The number of clusters that the orders led to. Ending at chance counts as one.",
        "commonest_cluster": "The cluster that most orders led to, or −1 if there is none.",
        "unplaced": "The number of members that were compared but placed in no cluster.",
    },
    "orders": _RANKED
    | {
        "rank": "The order's rank by effect, from the best. More diverged members mean a worse rank.",
        "order": "The order's number.",
        "sequence": "The examples in the order in which they are seen.",
        "mean": "The metric's mean over the initializations.",
        "effect": "The metric's mean difference from each initialization's own mean.",
    },
    "pairs": _SHARING_COLUMN | PAIR_COLUMNS | _AT_CHANCE_COLUMN,
    "pair_lines": _SHARING_COLUMN | LINE_COLUMNS,
}
