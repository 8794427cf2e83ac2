import numpy as np
import pytest
from matplotlib.colors import to_hex

from basinlab import InputError, figures

XOR = "loss.l2=1e-4 init.scale=2 population.inits=48 train.epochs=50 census.enabled=true census.barriers=0"


def test_shares_add_up_and_a_minimum_keeps_its_colour(run):
    sweep = run(f"{XOR} optimizer.lr=10,0.1,1")
    sheet, along = figures.shares.sheet(sweep, most=3), figures.shares_along.sheet(sweep, most=3)
    counts = sweep.members.groupby(["cell", "minimum"]).size()
    for table in (sheet.table, along.table):
        np.testing.assert_allclose(table.groupby("cell")["share"].sum(), 1)
        named = table[table["end"] == "minimum"].set_index(["cell", "minimum"])
        assert named["count"].tolist() == counts.reindex(named.index, fill_value=0).tolist()
        assert (table["low"] <= table["share"]).all() and (table["share"] < table["high"]).all()
        assert "other minima" in set(table["end"])

    lines = {line.get_label(): line for line in along.figure.axes[0].lines}
    assert lines["minimum 0 (loss 0.00459)"].get_xdata().tolist() == [0.1, 1, 10]
    assert len({line.get_color() for line in lines.values()}) == len(lines)
    for ax in sheet.figure.axes:
        assert len(ax.containers) >= 3
        for bar in ax.containers:
            assert to_hex(bar[0].get_facecolor()) == lines[bar.get_label()].get_color()


def test_minima_are_not_followed_from_one_landscape_to_another(run):
    sweep = run(f"{XOR} loss.l2=1e-4,1e-3,1e-2")
    assert figures.shares.applies(sweep) and not figures.shares_along.applies(sweep)
    with pytest.raises(InputError, match="changes the landscape"):
        figures.shares_along.sheet(sweep)
