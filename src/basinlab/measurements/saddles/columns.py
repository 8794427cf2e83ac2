"""What each column of a search for saddles means."""

from basinlab.measurements.kit.columns import ColumnDescriptions

CAPTIONS = {
    "saddles": (
        "Saddles between the minima",
        "Each row is a transition state, counted once up to the network's symmetries. Cells with the same "
        "landscape list the same ones.",
    )
}
WORDS = {
    "transition state": (
        "A saddle of the loss with exactly one downhill direction: the top of a pass between two minima."
    ),
    "disconnectivity graph": (
        "A tree whose leaves are the minima. Two branches join at the lowest loss at which a known path "
        "connects them."
    ),
}
MAIN_COLUMNS = {"saddles": ("cell", "saddle", "loss", "minimum_a", "minimum_b")}

COLUMNS: ColumnDescriptions = {
    "cells": {
        "transition_states": "The number of transition states found on the landscape, up to symmetry.",
        "graph_minima": "The number of strict minima that training or the search found on the landscape.",
        "unreached_minima": "The number of those minima that no member of this cell reached.",
        "unconnected_minima": "The number of those minima that no known path joins to the lowest one.",
        "saddle_searches": "The number of searches for a transition state that were made.",
        "saddle_searches_converged": "The number of those searches that ended on a verified one.",
        "saddle_searches_since_new": "The number of searches made since the last round that found a new one.",
        "saddle_steps": "The number of steps that the searches took. Each evaluates one Hessian.",
        "saddle_search_exhausted": "1 if searching ended because nothing new turned up, and otherwise 0.",
        "unseen_saddle_share": "The estimated chance that one more successful search finds a new saddle.",
        "lines_below_paths": (
            "The number of pairs of minima whose straight line is lower than their lowest known path. Any "
            "such pair shows that a saddle is missing."
        ),
    },
    "saddles": {
        "saddle": "The saddle's number, from the lowest loss.",
        "loss": "The training loss at the saddle, with any weight decay.",
        "eigenvalue_min": "The Hessian's one negative eigenvalue.",
        "gradient_norm": "The norm of the gradient at the saddle.",
        "minimum_a": "The lower of the minima to which the gradient flow leads from the saddle's two sides.",
        "minimum_b": "The other one, or −1 if the flow on that side reaches no strict minimum.",
        "to_own_copy": "Whether the saddle joins a minimum to a symmetric copy of itself.",
        "times_found": "The number of searches that ended on the saddle, or on a copy of it.",
    },
    "minima": {
        "component": "Minima with the same number are joined by known paths. The lowest minimum has 0.",
        "transition_states": "The number of known saddles that lead to this minimum.",
        "lowest_saddle_loss": "The loss at the lowest of those saddles.",
        "searches": "The number of searches for a saddle that set out from this minimum.",
    },
    "barriers": {
        "line_loss": "The highest loss on the straight line.",
        "saddle_loss": "The highest loss on the lowest known path between the two. Blank if none is known.",
        "saddle": "The number of the saddle at which the path has that loss, or −1.",
        "saddles_crossed": "The number of saddles on that path.",
    },
}
