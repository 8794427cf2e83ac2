"""Short, seeded runs of the simulations in benchmarks/coverage.py."""

import runpy
from pathlib import Path

import numpy as np
import pytest

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "coverage.py"))


@pytest.mark.parametrize(
    ("family", "name"),
    [
        ("crossed", "20 × 20, interaction alone"),
        ("crossed", "20 × 20, main effects"),
        ("crossed", "20 fixed initializations × 20"),
        ("variance", "no effect"),
        ("variance", "interaction alone, initialization × order"),
        ("variance", "main effects"),
        ("variance", "all t3"),
        ("variance", "20% missing"),
        ("variance", "24 enumerated orders"),
        ("pairs", "main effects"),
        ("pairs", "order decides"),
        ("paired", "own orders against 20 × 20"),
        ("survival", "100 members, dropouts"),
    ],
)
def test_intervals_cover_about_95_percent(family, name):
    found = list(BENCHMARK["coverage"](BENCHMARK["FAMILIES"][family][name], runs=300).values())
    assert min(found) >= 0.9  # four standard errors of 300 runs below 95%
    assert np.mean(found) < 0.99


@pytest.mark.slow
@pytest.mark.parametrize("name", ["4 × 2, binary", "16 × 2, binary", "8 × 3, normal"])
def test_the_shares_of_small_designs_are_covered(name):
    assert min(BENCHMARK["coverage"](BENCHMARK["FAMILIES"]["small"][name], runs=200).values()) >= 0.89


@pytest.mark.parametrize("name", ["lognormal, 32 members", "two levels, 32 members"])
def test_skewed_losses_are_covered_where_students_interval_fails(name):
    ours, students = BENCHMARK["coverage"](BENCHMARK["FAMILIES"]["independent"][name], runs=2000).values()
    assert students < 0.9 and 0.92 < ours < 0.98
