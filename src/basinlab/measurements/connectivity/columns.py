"""What each column of linear connectivity means."""

from basinlab.measurements.kit.columns import METRICS, ColumnDescriptions

_HELD_OUT = "validation data, or else test data"
PAIR_MEASURES = {
    "distance": "Euclidean distance between the final weights",
    "barrier": "barrier in the training loss on the straight line between the final weights",
    "held_out_barrier": f"barrier in the held-out loss ({_HELD_OUT})",
    "error_barrier": f"barrier in the classification error (on {_HELD_OUT}, or else training data)",
    "train_error_barrier": "barrier in the classification error on the training set",
    "disagreement": "held-out disagreement (in classes, or the root mean square difference of outputs)",
}
_MEMBERS = {"first": "The number of one member.", "second": "The number of the other."}
PAIR_COLUMNS = _MEMBERS | {name: f"The {words} of the two members." for name, words in PAIR_MEASURES.items()}
LINE_COLUMNS = _MEMBERS | {
    "alpha": "The fraction of the way from the first member to the second.",
    "loss": "The training loss at that point, with any weight decay.",
    "held_out_loss": f"The loss there on {_HELD_OUT}.",
    "error": f"The classification error there on {_HELD_OUT}, or else training data.",
    "train_error": "The classification error there on the training set.",
}

WORDS = {
    "barrier": (
        "How far the loss or the error rises, on the straight line between two networks' weights, above the "
        "interpolation of its values at the two ends."
    ),
    "connected": "Two networks are connected if the barrier between them is under the tolerance.",
    "cluster": "One member, its centre, together with the members that are connected to it.",
}
CAPTIONS = {
    "clusters": (
        "Clusters of linearly connected members",
        "Each cluster is a centre and the members that are connected to it. Where clusters_clear is 0 in the "
        "table of cells, the lines contradict this grouping, and another choice of centres would change it.",
    ),
    "connections": ("Pairs whose connection was measured", "Only the random pairs have every measure."),
    "lines": ("Metrics along some of the lines", "These are the lines of a few of the random pairs."),
}
MAIN_COLUMNS = {
    "cells": ["clusters_found", "connected_share"],
    "clusters": ["cluster", "count", "share", "loss", "disagreement"],
}

_STATISTICS = {"": "mean", "_sd": "standard deviation", "_min": "lowest value", "_max": "highest value"}

COLUMNS: ColumnDescriptions = {
    "cells": {
        "connectivity_members": "The number of members in the sample that was clustered.",
        "connectivity_tolerance": "Two members are connected if their barrier is under this height.",
        "clusters_found": "The number of clusters. It is blank if they are unclear or members are unplaced.",
        "clusters_clear": "1 if the intransitivity is at most 0.1, and 0 if there are no clear clusters.",
        "largest_cluster_share": "The share of members in the largest cluster, if the clusters are clear.",
        "connected_share": "The share of random pairs of members that are connected.",
        "intransitivity": "Of the pairs that share a cluster or are connected, the share that do only one.",
        "members_at_chance": "The number of sampled members that do little better than guessing.",
        "members_compared": "The number of sampled members that neither diverged nor are at chance.",
        "members_unplaced": "The number of members that were in no cluster when the limit on pairs was met.",
        "lines_measured": "The number of pairs of members whose barrier was measured.",
        "lines_connected": "The number of those that are connected.",
        **{
            f"connectivity_{name}": f"The mean {words} of a random pair, aligned by connectivity.align."
            for name, words in PAIR_MEASURES.items()
        },
    },
    "members": {
        "cluster": "The number of the member's cluster within its cell, or −1 if it has none.",
        "cluster_status": "clustered, at chance, diverged or unplaced. It is blank outside the sample.",
    },
    "clusters": {
        "cluster": "The cluster's number within its cell, from the largest.",
        "count": "The number of members in the cluster.",
        "share": "The share of the sampled members that are in the cluster.",
        **{
            name + suffix: f"The final {words}: its {statistic} over the cluster's members."
            for name, words in METRICS.items()
            for suffix, statistic in _STATISTICS.items()
        },
        "disagreement": (
            "The share of examples that two of its members classify differently, or the root mean square "
            "difference of their outputs, on the data that the barriers are measured on."
        ),
        "centre": "The member to which all the others are connected.",
    },
    "connections": PAIR_COLUMNS
    | {
        "connected": "Whether the deciding barrier is under the tolerance.",
        "random": "Whether the pair is in the random sample. The others build and check the clusters.",
    },
    "lines": LINE_COLUMNS,
}
