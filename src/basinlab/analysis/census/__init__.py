"""The census: which local minimum each member of a population ends in, and what share ends in each.

`settle` follows the gradient flow from each member's weights, `count_minima` groups the results up to the
network's symmetries, and `take_census` does both. docs/census.md gives the method.
"""

from basinlab.analysis.census.alignment import align
from basinlab.analysis.census.barriers import Barrier, barrier, barrier_table
from basinlab.analysis.census.cost import census_seconds, is_quick
from basinlab.analysis.census.counting import Census, count_minima, median_and_range_columns, take_census
from basinlab.analysis.census.grouping import EndPoints, MatchedMinima, group, match_minima, symmetric_copies
from basinlab.analysis.census.settling import Settled, settle
from basinlab.analysis.census.shares import (
    at_best,
    best_columns,
    best_membership,
    is_tied,
    lowest_unsettled,
    sample_members,
    summarise,
    unseen_share,
)
from basinlab.analysis.census.symmetry import Symmetry
from basinlab.analysis.census.verdict import VERDICTS

__all__ = [
    "VERDICTS",
    "Barrier",
    "Census",
    "EndPoints",
    "MatchedMinima",
    "Settled",
    "Symmetry",
    "align",
    "at_best",
    "barrier",
    "barrier_table",
    "best_columns",
    "best_membership",
    "census_seconds",
    "count_minima",
    "group",
    "is_quick",
    "is_tied",
    "lowest_unsettled",
    "match_minima",
    "median_and_range_columns",
    "sample_members",
    "settle",
    "summarise",
    "symmetric_copies",
    "take_census",
    "unseen_share",
]
