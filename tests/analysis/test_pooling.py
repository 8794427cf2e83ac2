import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from basinlab.analysis.intervals import UNDEFINED, Design, Interval
from basinlab.analysis.pooling import CellPool, Overlap, split_overlaps
from basinlab.analysis.summary import summarise

OVERLAPS = {"train": Overlap(120, 150), "test": Overlap(30, 150)}


def pool(count, key="data.seed", design=Design(10)):  # noqa: B008
    return CellPool(list(range(count)), {key: list(map(str, range(count)))}, [design] * count, OVERLAPS)


@pytest.mark.parametrize(
    "changes, ratios",
    [
        ({}, [60 / 40, 10 / 90, 30 / 70]),
        ({"data.test_fraction": 0}, [60 / 10, 10 / 60, 0]),  # a test set of its own
        ({"data.name": "spirals"}, [0, 0, 0]),  # each seed generates new examples
        ({"data.lags": 3}, [0, 0, 0]),
    ],
)
def test_the_overlap_follows_how_each_set_is_drawn(changes, ratios):
    config = {
        "data.name": "file",
        "data.lags": None,
        "data.validation_fraction": 0.1,
        "data.test_fraction": 0.3,
    }
    report = {"rows_kept": 100, "splits": {"train": 60, "validation": 10, "test": 30}}
    assert [each.ratio for each in split_overlaps(config | changes, report).values()] == ratios


def test_perfect_splits_leave_the_doubt_of_their_examples():
    found = pool(2).interval("test_accuracy", [Interval(1, 1, 1)] * 2)
    assert found.low == pytest.approx(stats.binomtest(54, 54).proportion_ci(method="wilson").low)


def test_what_is_unknown_is_left_out_or_blank():
    one = Interval(0.5, 0.4, 0.6)
    assert np.isnan(pool(2).interval("loss", [UNDEFINED] * 2)).all()
    assert np.isnan(pool(2).interval("loss", [one, UNDEFINED])).tolist() == [False, True, True]
    assert pool(3).interval("loss", [one, UNDEFINED, one]) == pytest.approx(one)
    assert pool(2).interval("loss", [one, Interval(math.inf, math.nan, math.nan)]).value == math.inf


def test_crossed_cells_are_replicates_over_seeds_and_unsettled_members_do_not_average_out():
    rng, design = np.random.default_rng(0), Design(4, 3)
    cells = [pd.DataFrame({"status": "finished", "loss": 9 + rng.normal(size=12)}) for _ in range(5)]
    census = {"minima_found": 2, "best_share": 0.2, "best_share_low": 0.1, "best_share_high": 0.9}
    summaries = [summarise(each, design, ["loss"]) | census for each in cells]
    found = pool(5, "seed", design).summary(summaries, pd.concat(cells))
    expected = stats.ttest_1samp([each["loss"].mean() for each in cells], 0).confidence_interval()
    assert (found["loss_low"], found["loss_high"]) == pytest.approx(tuple(expected))
    assert found["best_share_high"] == pytest.approx(0.9) and "minima_found" not in found
