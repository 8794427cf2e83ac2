"""The figures of a landscape, beside its tables and an independent NumPy network."""

import numpy as np
import oracle
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.colors import to_hex

from basinlab import figures
from basinlab.analysis.saddles import disconnectivity_tree, true_barriers

XOR = (
    "loss.l2=1e-4 init.scale=2 population.inits=24 train.epochs=100 census.enabled=true saddles.enabled=true"
)


@given(
    st.lists(st.tuples(st.integers(0, 20), st.integers(0, 7), st.integers(0, 7)), max_size=14),
    st.lists(st.integers(0, 7), min_size=1, unique=True),
)
def test_each_branch_ends_at_the_lowest_way_down_and_crosses_no_other(edges, minima):
    saddles = (
        pd.DataFrame(edges, columns=["loss", "minimum_a", "minimum_b"]).rename_axis("saddle").reset_index()
    )
    tree = disconnectivity_tree(saddles, minima)
    assert sorted(tree["minimum"]) == sorted(minima)
    tops, order = tree["saddle_loss"].fillna(np.inf), tree["minimum"].tolist()
    for row in tree.itertuples():
        lower = pd.DataFrame({"other_minimum": minima[: minima.index(row.minimum)]}).assign(
            minimum=row.minimum
        )
        np.testing.assert_equal(row.saddle_loss, true_barriers(saddles, lower)["saddle_loss"].min())
        if row.joins >= 0:
            left, right = sorted([row.Index, order.index(row.joins)])
            assert (tops[left + 1 : right] <= row.saddle_loss).all()
            assert tops[order.index(row.joins)] >= row.saddle_loss


@pytest.mark.slow
def test_the_figures_of_xor_show_its_shares_barriers_functions_and_hops(run):
    sweep = run(f"{XOR} optimizer.lr=1,8 hops.enabled=true hops.members=16")
    sheet = figures.disconnectivity.sheet(sweep)
    colours = {bar.get_label(): to_hex(bar[0].get_facecolor()) for bar in figures.shares(sweep).containers}
    for cell, ax in enumerate(sheet.figure.axes):
        leaves = sheet.table.query(f"cell == {cell} and minimum >= 0").set_index("minimum").sort_index()
        minima = sweep.minima.query("cell == @cell").set_index("minimum")
        assert leaves["y0"].equals(minima["loss"]) and leaves["share"].equals(minima["share"])
        tops = leaves.sort_values("y0")["y1"].round(9).tolist()[1:]
        assert tops == [0.066209044, *[0.066121899] * 2, *[0.067116265] * 2, 0.125000081]
        marks = {line.get_xdata()[0]: line for line in ax.lines if len(line.get_xdata())}
        reached = leaves.query("count > 0")
        areas = [marks[x].get_markersize() ** 2 for x in reached["x0"]] / reached["share"]
        assert np.ptp(areas) < 1e-9
        for row in reached.itertuples():
            assert marks[row.x0].get_color() == colours[f"minimum {row.Index} (loss {row.y0:.3g})"]
        heights = ax.transData.transform(leaves[["x0", "y1"]]) - ax.transData.transform(leaves[["x0", "y0"]])
        assert heights[:, 1].min() > 0.03 * ax.bbox.height  # even the barrier of 8e-8 shows
    few = figures.disconnectivity.sheet(sweep, most=2, scale="linear")
    assert (few.table["minimum"] >= 0).sum() == 4 and "Only 2 minima" in few.note

    net, table = oracle.Net(sweep), figures.minimum_functions.table(sweep)
    assert table["minimum"].nunique() == 7
    for minimum, rows in table.groupby("minimum"):
        expected = net.outputs(sweep.minimum_weights(0, minimum), rows[["x", "y"]].to_numpy())
        np.testing.assert_allclose(rows["output"], expected[:, 0], atol=1e-5)

    for when, share in (("first", "share"), ("final", "final_share")):
        bars = figures.hop_matrix(sweep, cell=1, when=when).containers
        shares = sweep.cell_table(1, "hops").query(f"{share} > 0")[share]
        np.testing.assert_allclose([-bar[0].get_height() / 0.88 for bar in bars], shares)
    last = [line.get_ydata()[-1] for line in figures.hop_times(sweep, cell=1).lines]
    np.testing.assert_allclose(last, 1 - sweep.cell_table(1, "exits").sort_values("minimum")["hop_share"])

    both = figures.disconnectivity.table({"this": sweep, "another": run(f"{XOR} seed=1 population.inits=2")})
    levels = both.query("minimum >= 0").groupby("minimum")["y0"]
    assert levels.size().tolist() == [3] * 7 and levels.std().max() < 1e-12


@pytest.mark.slow
def test_the_functions_of_one_input_are_in_the_users_units(run):
    sweep = run(
        "data=curve model.hidden=[2] loss.l2=1e-3 population.inits=4 train.epochs=2 census.enabled=true "
        "saddles.enabled=true saddles.steps=5000"
    )
    for minimum, rows in figures.minimum_functions.table(sweep).groupby("minimum"):
        expected = sweep.network(0, minimum=minimum)(rows[["x"]].to_numpy())
        np.testing.assert_allclose(rows["output"], expected[:, 0], atol=1e-4)
