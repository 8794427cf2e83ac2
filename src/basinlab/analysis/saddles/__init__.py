"""The saddles between the minima: transition states, the graph that they form, and hops of SGD across it.

`find_saddles` explores a landscape, and `true_barriers` and `lowest_path` read the lowest paths off its
result. docs/saddles.md gives the method.
"""

from basinlab.analysis.saddles.exploring import SaddleGraph, find_saddles
from basinlab.analysis.saddles.limits import why_no_saddles
from basinlab.analysis.saddles.paths import SaddlePath, highest_on_line, lowest_path
from basinlab.analysis.saddles.routes import disconnectivity_tree, merging_saddles, true_barriers

__all__ = [
    "SaddleGraph",
    "SaddlePath",
    "disconnectivity_tree",
    "find_saddles",
    "highest_on_line",
    "lowest_path",
    "merging_saddles",
    "true_barriers",
    "why_no_saddles",
]
