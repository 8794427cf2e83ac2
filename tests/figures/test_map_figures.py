import numpy as np
import pytest
from matplotlib.colors import to_rgb
from scipy.spatial.distance import cdist

import basinlab
from basinlab import InputError, figures
from basinlab.figures.kit import style


def pixels(sheet, panel=0):
    return np.asarray(sheet.figure.axes[panel].collections[0].get_array())


def legend(sheet):
    return [text.get_text() for text in sheet.figure.legends[0].get_texts()]


def test_a_minimum_keeps_its_colour_in_every_panel(run):
    sweep = run(
        "loss.l2=1e-3 optimizer.lr=4 train.epochs=100 order=batch init=plane init.axes=random init.scale=1 "
        "init.resolution=16 init.extent=8,0.2 census.enabled=true"
    )
    sheet = figures.basin_map.sheet(sweep)
    assert sweep.listing(1).minima[0] != 0  # the zoom misses the best minimum, so its own numbers differ
    for cell in range(2):
        expected = [to_rgb(style.colour(minimum)) for minimum in sweep.cell_members(cell)["minimum"]]
        np.testing.assert_allclose(pixels(sheet, cell).reshape(-1, 3), expected)
    copies = pixels(figures.basin_map.sheet(sweep, colour="copy")).reshape(-1, 3)
    assert len(np.unique(copies, axis=0)) == sweep.cell_members(0).groupby(["minimum", "copy"]).ngroups
    assert figures.map_numbers.table(sweep)["value"].tolist() == sweep.cells["basin_entropy"].tolist()


def test_a_map_without_a_census_says_what_it_shows(run):
    sweep = run(
        "data=linear data.size=8 data.noise=0 model=adaline init=plane init.axes=[optimizer.lr,init.scale] "
        "init.resolution=16 population.orders=3 train.epochs=20 train.stop_loss=1e-4"
    )
    sheet, values = figures.basin_map.sheet(sweep), basinlab.basin_map(sweep, by="epochs").values
    title = sheet.figure.axes[0].get_title()
    assert "epochs to converge" in title and "no census" in title
    assert legend(sheet) == ["did not converge", "diverged"]
    for mask, colour in ((np.isinf(values), style.DIVERGED), (np.isnan(values), style.UNSETTLED)):
        np.testing.assert_array_equal((pixels(sheet) == to_rgb(colour)).all(-1), mask)
    assert figures.map_certainty.table(sweep)["certainty"].mean() == sweep.cells["status_certainty"][0] < 1
    with pytest.raises(InputError, match="census of every pixel"):
        figures.basin_map.sheet(sweep, colour="minimum")


def test_a_line_of_perceptrons_with_perturbations_and_a_surface(run):
    sweep = run(
        "data=and model=perceptron init=plane init.axes=[1] init.resolution=64 train.epochs=4 "
        "perturb.enabled=true perturb.epochs=[0,2] "
        "surface.enabled=true surface.axes=[1,2] surface.resolution=9"
    )
    assert pixels(figures.basin_map.sheet(sweep, colour="status")).shape == (1, 64, 3)
    for plot in (figures.sensitivity, figures.decision):
        sheet = plot.sheet(sweep)
        assert "status" in sheet.figure.axes[0].get_ylabel() and len(sheet.table) == 16
    farthest = sweep.table("surface_paths")["off_max"][0]
    assert f"reshuffle {farthest:.2g}" in figures.surface.sheet(sweep).figure.axes[0].get_title()


def test_a_symmetric_copy_keeps_its_shade_in_every_panel(run):
    sweep = run(
        "loss.l2=1e-3 optimizer.lr=4 train.epochs=100 order=batch init=plane init.axes=random init.scale=1 "
        "init.resolution=16 init.extent=0.2,8,2 census.enabled=true"
    )
    sheet, members = figures.basin_map.sheet(sweep, colour="copy"), sweep.members
    strict = (members["verdict"] == "minimum").to_numpy()
    settled = np.vstack([sweep.weights(cell, "settled") for cell in range(3)])[strict]
    same_point = cdist(settled, settled) < 1e-3

    def alike(values):
        return cdist(*[np.reshape(values, (len(members), -1))[strict]] * 2) == 0

    assert (alike(sheet.table["label"]) != same_point).any()  # the cells' own numbers disagree
    np.testing.assert_array_equal(alike(sheet.table["shared_label"]), same_point)
    np.testing.assert_array_equal(alike([pixels(sheet, cell) for cell in range(3)]), same_point)
    alone = figures.basin_map.sheet(sweep, colour="copy", cells=2)
    np.testing.assert_array_equal(pixels(alone), pixels(sheet, 2))
