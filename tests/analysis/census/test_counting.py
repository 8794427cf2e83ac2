from itertools import product

import numpy as np
import pandas as pd
import pytest
from analysis.census.cases import forward, network, xor, xor_ends
from scipy.special import expit
from scipy.stats import binomtest

from basinlab.analysis.census import match_minima, take_census
from basinlab.analysis.intervals import Design
from basinlab.errors import InputError

XOR_LEVELS = [0.00458739, 0.00510555, 0.06568453, 0.06709837]


def test_xor_with_decay_has_four_levels_and_six_minima():
    census = take_census(xor(1e-4), xor_ends(1e-4, 400))
    minima = census.minima
    # Swapping the inputs maps each stuck minimum onto another, and each solution onto itself.
    assert minima.loss.round(8).tolist() == [XOR_LEVELS[i] for i in (0, 1, 2, 2, 3, 3)]
    assert set(minima.verdict) == {"minimum"}
    assert minima["count"].tolist() == census.members.minimum.value_counts().sort_index().tolist()
    assert minima.copies[:4].tolist() == [8] * 4
    interval = binomtest(minima["count"][0], 400).proportion_ci(method="wilson")
    assert (minima.share_low[0], minima.share_high[0]) == pytest.approx(tuple(interval))
    assert (census.summary["minima_found"], census.summary["best_share"]) == (6, minima.share[0])
    medians = census.members.groupby("minimum")[["moved", "lowered"]].median()
    np.testing.assert_allclose(minima[["moved", "lowered"]], medians)
    np.testing.assert_array_equal(census.weights[minima.representative], census.representatives.weights)


@pytest.mark.parametrize("l2", [0.0, 1e-4])
def test_the_order_of_the_members_does_not_matter(l2):
    ends, order = xor_ends(l2, 400), np.random.default_rng(0).permutation(400)
    census, shuffled = take_census(xor(l2), ends), take_census(xor(l2), ends[order])
    pd.testing.assert_frame_equal(shuffled.members, census.members.iloc[order].reset_index(drop=True))
    pd.testing.assert_frame_equal(*(c.minima.drop(columns="representative") for c in (census, shuffled)))


@pytest.mark.parametrize("l2", [0.0, 1e-4])
def test_matching_two_halves_groups_as_one_census_does(l2):
    ends = xor_ends(l2, 400)
    halves = [take_census(xor(l2), part) for part in (ends[:30], ends[30:])]
    numbers = match_minima([half.representatives for half in halves]).numbers
    shared = [np.append(n, -1)[half.members.minimum] for n, half in zip(numbers, halves, strict=True)]
    np.testing.assert_array_equal(np.concatenate(shared), take_census(xor(l2), ends).members.minimum)


def test_minima_of_equal_loss_keep_their_numbers_in_another_sample():
    ends = xor_ends(1e-4, 400)
    whole = take_census(xor(1e-4), ends)
    for rows in np.random.default_rng(0).integers(400, size=(6, 200)):
        rows = np.append(rows, whole.members.drop_duplicates("minimum").index)  # so that none is missed
        np.testing.assert_array_equal(
            take_census(xor(1e-4), ends[rows]).members.minimum, whole.members.minimum[rows]
        )


def test_one_fit_is_not_one_function():
    held_out = np.random.default_rng(0).random((9, 2))
    census = take_census(xor(), xor_ends(0.0, 400), held_out=held_out, classes=True)
    solved = census.minima.iloc[0]
    assert (solved.verdict, solved.grouped_by) == ("infinite", "outputs")
    assert solved["count"] == (census.members.loss < 1e-6).sum()
    outputs = expit(forward(xor(), census.weights[census.members.minimum == 0], held_out)[1][:, 0])
    differ = (outputs[:, None] > 0.5) != (outputs > 0.5)
    assert solved.disagreement == pytest.approx(np.sqrt(outputs.var(0, ddof=1).mean()))
    assert solved.class_disagreement == pytest.approx(differ[~np.eye(len(outputs), dtype=bool)].mean())
    assert solved.class_disagreement > 0.05


def test_saturated_outputs_do_not_hide_a_disagreement():
    """On the held-out row both logistic outputs round to 1, and the two members rank them differently."""
    landscape = network(np.array([[1.0, 0], [-1, 0]]), np.eye(2), output="logistic", bias=False)
    starts = [[5, 100, -5, 200], [5, 200, -5, 100]]
    minima = take_census(landscape, starts, held_out=[[0.0, 1.0]], classes=True).minima
    assert minima[["count", "disagreement", "class_disagreement"]].values.tolist() == [[2, 0, 1]]


@pytest.mark.parametrize("d", [1, 5])
def test_one_logistic_unit_has_two_to_the_d_minima(d):
    """Auer, Herbster and Warmuth (1995), figure 3a, on each of d axes."""
    inputs, targets = np.kron(np.eye(d), [[10], [0.7]]), np.tile([[0.55], [0.25]], (d, 1))
    starts = np.random.default_rng(0).uniform(-3, 3, (1500, d))
    census = take_census(network(inputs, targets, output="logistic", bias=False), starts)
    worse, boundary, better = -1.56939733, -0.53071622, 0.01292523
    np.testing.assert_allclose(census.weights, np.where(starts < boundary, worse, better), atol=1e-7)
    assert set(map(tuple, census.representatives.weights.round(8))) == set(product((worse, better), repeat=d))
    assert census.minima.verdict.tolist() == ["minimum"] * 2**d
    assert census.summary["best_share_low"] < 0.5885**d < census.summary["best_share_high"]


@pytest.mark.parametrize("count", [1, 3])
def test_a_cell_in_which_all_diverged_has_no_minima(count):
    census = take_census(xor(), np.full((count, 9), np.nan), held_out=np.ones((2, 2)))
    assert census.minima.empty
    assert census.members[["minimum", "copy"]].eq(-1).all(axis=None)
    assert [census.summary[key] for key in ("minima_found", "best_share", "verdict_diverged")] == [
        0,
        0,
        count,
    ]


def test_a_group_along_a_symmetry_has_a_range_of_stable_learning_rates():
    """The loss (ab − 1)²/2 is least wherever ab = 1, and its largest curvature there is a² + b²."""
    inputs = np.array([[1.0], [-1.0]])
    landscape = network(inputs, inputs, hidden=(1,), activation="linear", output="linear", bias=False)
    (group,) = take_census(landscape, [[1, 1], [2, 0.5]]).minima.to_dict("records")
    assert np.isnan(group["stable_lr"]) and np.isnan(group["eigenvalue_max"])
    assert [group["stable_lr_min"], group["stable_lr_max"]] == pytest.approx([2 / 4.25, 1])
    assert take_census(landscape, [[1, 1], [-1, -1]]).minima.stable_lr.tolist() == pytest.approx([1])


def test_a_design_of_another_size_is_refused():
    with pytest.raises(InputError, match="6 members"):
        take_census(xor(), np.zeros((4, 9)), Design(3, 2))
