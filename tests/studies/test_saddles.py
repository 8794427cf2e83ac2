"""The studies of saddles and hops, beside an independent NumPy network and SciPy's integrator."""

from dataclasses import replace

import numpy as np
import oracle
import pytest
from analysis.census.cases import scipy_flow, xor, xor_gradient
from scipy import stats


def test_a_third_unit_removes_the_poor_minima_of_xor_and_decay_thins_the_rest(run):
    sweep = run("experiment=xor_landscape model.hidden=[2],[3] population.inits=200")
    assert sweep.cells["saddle_search_exhausted"].all() and not sweep.cells["unconnected_minima"].any()
    found = sweep.cells.set_index(["loss.l2", sweep.cells["model.hidden"].str[0]])["graph_minima"]
    assert (found[1e-3] < found[1e-4]).all()
    for cell, config in enumerate(sweep.configs):
        minima = sweep.cell_table(cell, "minima").set_index("minimum").sort_values("loss")
        zero, others = minima.iloc[-1], minima.iloc[:-1]
        assert abs(sweep.minimum_weights(cell, zero.name)).max() < 1e-9 and zero["share"] < 0.02
        solved = others["accuracy"] == 1
        if config["model.hidden"] == [2]:
            path = sweep.lowest_path(cell, *others.index[solved])
            assert not solved[path.minima[1]] and 0.3 < others["share"][~solved].sum() < 0.6
        else:
            paths = [sweep.lowest_path(cell, others.index[0], other) for other in others.index[1:]]
            path = max(paths, key=lambda each: each.saddle_loss)
            assert solved.all() and path.saddle_loss < 1.4 * others["loss"].min()
        assert max(map(oracle.Net(sweep, cell).loss, path.weights)) == pytest.approx(path.saddle_loss)


def test_lower_barriers_give_way_at_lower_learning_rates(run):
    exits = run("experiment=sgd_hops hops.members=24 hops.checks=8").table("exits")
    left = exits.assign(left=exits["hop_share"] > 0.2).sort_values("lowest_barrier").groupby("cell")["left"]
    assert left.is_monotonic_decreasing.all()
    assert (np.diff(left.sum().to_numpy().reshape(2, 3)) > 0).all()


def test_sgd_jumps_from_a_shallow_minimum_to_a_poor_one_that_no_saddle_joins_it_to(run):
    """Every epoch is checked, and NumPy's SGD with LSODA's basins ends in the same places."""
    sweep = run(
        "experiment=sgd_hops order=replacement optimizer.lr=8 hops.members=60 hops.epochs=200 hops.checks=200"
    )
    level = sweep.minima.set_index("minimum")["loss"].round(4)
    shallow, poor = level.index[level == 0.0671], level.index[level == 0.0657]
    saddles, hops = sweep.table("saddles"), sweep.table("hops")
    assert not (saddles["minimum_a"].isin(poor) & saddles["minimum_b"].isin(shallow)).any()
    hops = hops[hops["minimum"].isin(shallow) & (hops["end"] != "stayed")]
    to_poor = hops[hops["to_minimum"].isin(poor)]
    assert to_poor["count"].sum() > 0.6 * hops["count"].sum() > 20
    assert hops.query("behind_lowest_saddle")["count"].sum() < 0.3 * hops["count"].sum()

    landscape, rng, net = xor(1e-4), np.random.default_rng(0), oracle.Net(sweep)
    examples = [
        replace(landscape, inputs=x[None], targets=t[None])
        for x, t in zip(landscape.inputs, landscape.targets, strict=True)
    ]
    weights = np.tile(sweep.minimum_weights(0, shallow[0]), (60, 1))
    for drawn in rng.integers(4, size=(4 * 200, 60)):
        weights -= 8 * np.array([xor_gradient(each, weights) for each in examples])[drawn, range(60)]
    ended = sum(round(net.loss(scipy_flow(landscape, w, 1e7)), 4) == 0.0657 for w in weights)
    measured = to_poor["final_count"].sum()
    assert ended > 10 and stats.fisher_exact([[ended, 60 - ended], [measured, 120 - measured]]).pvalue > 0.01
