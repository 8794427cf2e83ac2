"""What each column of a map means."""

from basinlab.measurements.kit.columns import ColumnDescriptions

RANKED_AREAS = 8

CAPTIONS = {
    "basins": ("Basins", "The area of each basin on each map."),
    "map_measures": ("Measures of the maps", "How far the basins are mixed, for each order of the examples."),
}
WORDS = {
    "basin": "All the initializations from which training leads to one minimum.",
    "pixel": "One point of a map's grid, from which a member was trained.",
    "basin entropy": "The entropy of the pixels' labels in a small box, averaged over all the map's boxes.",
    "uncertainty exponent": "It is 1 for a smooth boundary between basins, and lower for a fractal one.",
}

_BY = {"by": "What labels a pixel: its minimum, its symmetric copy or its status."}
_MEASURES = {
    "basins": "The number of basins on the map",
    "basin_entropy": "The mean entropy of the labels in boxes of side maps.box",
    "boundary_entropy": "The mean entropy of the boxes that hold several labels",
    "uncertainty_exponent": "The slope of log(share of mixed boxes) on log(side of a box)",
}
_CERTAINTY = {"certainty": "The mean share of orders that agree with a pixel's commonest label"}

COLUMNS: ColumnDescriptions = {
    "cells": {
        **{
            f"{by}_{name}".removeprefix("minimum_"): f"{words}, with pixels labelled by {by}."
            for by in ("minimum", "copy", "status")
            for name, words in (_MEASURES | _CERTAINTY).items()
        },
        **{
            f"basin_area_rank{rank}": f"The share of the map in the basin that ranks {rank} by area."
            for rank in range(1, RANKED_AREAS + 1)
        },
        "unsettled_area": "The share of pixels that the census could not settle.",
    },
    "basins": _BY
    | {
        "kind": "Whether the label is a basin, a saddle, unsettled, diverged, converged or finished.",
        "minimum": "The number of the basin's minimum, or −1.",
        "copy": "The number of its symmetric copy, or −1.",
        "count": "The number of members with the label.",
        "area": "The label's share of the map, averaged over the orders.",
    },
    "map_measures": _BY
    | {
        "order": "The order under which the map was trained.",
        **{name: f"{words}." for name, words in _MEASURES.items()},
        **{
            f"{name}_{end}": f"The {end} that {name} could be, whatever the unsettled pixels' labels."
            for name in _MEASURES
            for end in ("least", "most")
        },
    },
}
