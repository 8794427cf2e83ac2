"""`init=plane`, and the numbers of its maps."""

import numpy as np
import pytest
from mlflow import MlflowClient

import basinlab
from basinlab import InputError

XOR = "loss.l2=1e-3 optimizer.lr=4 train.epochs=100"
# Auer, Herbster and Warmuth's unit, once on each of two inputs, and the pass between its two minima.
TWO_MINIMA = np.kron(np.eye(2), [[10.0], [0.7]]), np.tile([0.55, 0.25], 2)
PASS = -0.53071622
UNIT = "model=soft_threshold model.bias=false data.task=regression data.standardize=false"


def test_the_first_axis_varies_along_a_row(run):
    center = np.arange(9) / 4
    sweep = run(
        f"init=plane init.axes=[7,2] init.extent=2 init.resolution=5 'init.center={center.tolist()}' "
        "init.offset=null,[1,-3] train.epochs=1"
    )
    for cell, (right, up) in enumerate([(0, 0), (1, -3)]):
        expected = []
        for row in np.linspace(-2, 2, 5):
            for column in np.linspace(-2, 2, 5):
                expected.append(center + (column + right) * np.eye(9)[7] + (row + up) * np.eye(9)[2])
        np.testing.assert_array_equal(sweep.weights(cell, "start"), expected)
        found = basinlab.basin_map(sweep, cell, "loss")
        np.testing.assert_array_equal(found.coordinates[0], np.array(expected)[:5, 7])
        np.testing.assert_array_equal(found.values.ravel(), sweep.cell_members(cell)["loss"])
    assert sweep.cells[["population.inits", "population.orders"]].to_numpy().tolist() == [[25, 1]] * 2
    first, last = (np.concatenate(sweep.replay(0, member).examples) for member in (0, 24))
    np.testing.assert_array_equal(first, last)


def test_random_directions_are_orthonormal_about_the_seeded_draw(run):
    sweep = run(
        "init=plane init.axes=random,[random,3] init.extent=1 init.resolution=3 train.epochs=0 seed=0,1"
    )
    drawn = run("init=normal population.inits=9 train.epochs=0 seed=0,1")
    steps = []
    for cell in range(4):
        starts = sweep.weights(cell, "start")
        np.testing.assert_array_equal(starts[4], drawn.weights(cell % 2, "start")[0])
        steps.append(starts[[5, 7]] - starts[4])
        np.testing.assert_allclose(steps[-1] @ steps[-1].T, np.eye(2), atol=1e-6)
    assert abs(steps[0] - steps[1]).max() > 0.1
    np.testing.assert_allclose(steps[2][1], np.eye(9)[3], atol=1e-6)


def test_a_drawn_start_can_have_a_centre(run):
    sweep = run("model=adaline init=uniform init.center=null,[1,2,3] init.scale=0.5 train.epochs=0")
    np.testing.assert_allclose(
        sweep.weights(1, "start"), sweep.weights(0, "start") + np.array([1, 2, 3]), 1e-6
    )


def test_the_logistic_unit_has_its_boundary_at_the_known_weight(run, store):
    sweep = run(
        f"{UNIT} init=plane init.center=[0,0] init.extent=3 init.resolution=64 order=batch optimizer.lr=0.05 "
        "train.epochs=20 census.enabled=true",
        data=TWO_MINIMA,
    )
    found = basinlab.basin_map(sweep)
    x, y = np.meshgrid(*found.coordinates)
    minima = np.array([sweep.minimum_weights(0, minimum) for minimum in range(4)])
    expected = np.where(np.stack([x, y], -1) < PASS, -1.56939733, 0.01292523)
    np.testing.assert_allclose(minima[found.values], expected, atol=1e-6)

    left = np.mean(np.linspace(-3, 3, 64) < PASS)
    areas = [(1 - left) ** 2, left * (1 - left), left * (1 - left), left**2]
    table = sweep.table("basins").query("by == 'minimum'").sort_values("minimum")
    np.testing.assert_allclose(table[["area", "area_low", "area_high"]].T, [areas] * 3)
    # A grid under one order has no sampling error, and says nothing about unseen minima.
    row = sweep.cells.iloc[0]
    assert row["best_share_low"] == row["best_share_high"] == row["basin_area_rank1"] == areas[0]
    assert np.isnan(row["unseen_share"])

    # The pass falls after 26 pixels, so it cuts 11 + 11 boxes of 5 at one fifth, and one box both ways.
    cut = -(0.2 * np.log(0.2) + 0.8 * np.log(0.8))
    metrics = MlflowClient(f"sqlite:///{store}/mlflow.db").get_run(row["run_id"]).data.metrics
    for numbers in (row, metrics):
        assert numbers["basin_entropy"] == pytest.approx(24 * cut / 144)
        assert numbers["boundary_entropy"] == pytest.approx(24 * cut / 23)
        assert numbers["uncertainty_exponent_low"] < numbers["uncertainty_exponent"]
        assert numbers["uncertainty_exponent"] == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(
    "axis, column, values",
    [("init.scale", "scale", [0.5, 1, 2]), ("loss.l2", "l2", [0.01, 0.02, 0.04])],
)
@pytest.mark.slow
def test_a_map_over_settings_is_one_cell_that_trains_as_many_would(run, axis, column, values):
    common = "train.epochs=5 train.precision=float64 population.orders=2 init.scale=1"
    sweep = run(
        f"{common} init=plane init.axes=[optimizer.lr,{axis}] init.resolution=3 "
        f"init.ranges=[[0.1,10],[{values[0]},{values[-1]}]]"
    )
    apart = run(f"{common} population.inits=1 {axis}={','.join(map(str, values))} optimizer.lr=0.1,1,10")
    assert len(sweep.cells) == 1 and sweep.cells["optimizer.lr"].isna().all()
    np.testing.assert_allclose(sweep.weights(0), np.vstack([apart.weights(cell) for cell in range(9)]), 1e-9)
    np.testing.assert_allclose(sweep.members[column], np.repeat(values, 6))
    np.testing.assert_array_equal(sweep.replay(0, 11).weights[-1], sweep.weights(0)[11])


def test_a_map_over_adams_decay_rate_gives_each_member_its_own(run):
    common = "train.epochs=5 train.precision=float64 optimizer=adam"
    sweep = run(
        f"{common} init=plane init.axes=[optimizer.lr,optimizer.b1] init.resolution=2 "
        "init.ranges=[[0.01,0.1],[0.5,0.8]]"
    )
    apart = run(f"{common} population.inits=1 optimizer.b1=0.5,0.8 optimizer.lr=0.01,0.1")
    np.testing.assert_allclose(sweep.weights(0), np.vstack([apart.weights(cell) for cell in range(4)]), 1e-9)
    np.testing.assert_array_equal(sweep.replay(0, 3).weights[-1], sweep.weights(0)[3])


def test_rate_against_momentum_diverges_past_the_closed_form(run):
    """Heavy-ball descent on a quadratic is stable exactly for lr × λmax < 2 (1 + momentum)."""
    sweep = run(
        "data=linear data.size=8 model=adaline order=batch optimizer=momentum train.epochs=2000 init=plane "
        "init.axes=[optimizer.lr,optimizer.momentum] init.ranges=[[0.5,2.5],[0,0.9]] init.resolution=32"
    )
    found = basinlab.basin_map(sweep, by="status")
    rate, momentum = np.meshgrid(*found.coordinates)
    ratio = rate * 2 / (2 * (1 + momentum))
    clear = abs(ratio - 1) > 0.01
    assert found.log == [True, False]
    np.testing.assert_array_equal((found.values == -2)[clear], (ratio > 1)[clear])


def test_several_orders_give_each_pixel_a_certainty(run):
    sweep = run(
        f"{XOR} init=plane init.axes=random init.resolution=16 population.orders=4 census.enabled=true"
    )
    labels = sweep.members["minimum"].to_numpy().reshape(16, 16, 4)
    found, row = basinlab.basin_map(sweep), sweep.cells.iloc[0]
    np.testing.assert_array_equal(found.certainty, (labels == found.values[..., None]).mean(-1))
    np.testing.assert_array_equal(basinlab.basin_map(sweep, order=3).values, labels[..., 3])
    assert found.certainty.min() < row["certainty"] == found.certainty.mean() < 1
    each = [basinlab.basin_entropy(labels[..., order], 5).Sb for order in range(4)]
    assert row["basin_entropy_low"] < row["basin_entropy"] == pytest.approx(np.mean(each))


def test_a_plane_through_three_minima_is_keyed_by_them(run):
    census = f"{XOR} order=batch init.scale=2 population.inits=256 census.enabled=true"
    plane = f"{XOR} order=batch init=plane init.axes=minima init.resolution=16"
    earlier = run(census)
    sweep = run(f"{plane} census.enabled=true")
    assert sweep.cells["init.sweep"][0] == earlier.id and sweep.cells["init.store"].isna().all()
    found, arrays = basinlab.basin_map(sweep), sweep.arrays(0, "maps")
    points = arrays["center"] + found.points @ arrays["directions"]
    np.testing.assert_allclose(points[0], earlier.minimum_weights(0, 0), atol=1e-12)
    for minimum, place in enumerate(found.points):
        copy = np.sort(abs(points[minimum]))
        np.testing.assert_allclose(copy, np.sort(abs(earlier.minimum_weights(0, minimum))), atol=1e-12)
        column, row = abs(found.coordinates - place[:, None]).argmin(1)
        reached = sweep.minima.set_index("minimum")["loss"][found.values[row, column]]
        assert reached == pytest.approx(earlier.minima["loss"][minimum])

    again = f"{plane} \"init.sweep='{run(census).id}'\""
    runs = [run(f"{again} init.minima={minima}").cells["run_id"][0] for minima in ("[0,1,2]", "[0,2,1]")]
    assert runs[0] == sweep.cells["run_id"][0] != runs[1]
    for other, cause in [
        ("model.activation=logistic", "model.activation=tanh"),
        ("loss=cross_entropy", "loss.name=mse"),
        ("loss.l2=2e-3", "loss.l2=0.001"),
        ("data=and", "other data"),
    ]:
        with pytest.raises(InputError, match=cause):
            run(f"{again} {other}")
    with pytest.raises(InputError, match="other data or another model"):
        run(f"{plane} \"init.sweep='{earlier.id}'\" model.hidden=[3]")
    with pytest.raises(InputError, match="has no census"):
        run(plane)


def test_a_saddle_is_not_counted_among_the_basins(run):
    """The second hidden unit starts at zero and stays there, which leaves saddles of the whole network."""
    flat = f"init=plane init.axes=[1,7] init.center=[{'0,' * 8}0] init.resolution=5"
    sweep = run(f"{XOR} loss.l2=1e-4 order=batch {flat} census.enabled=true")
    row, minima = sweep.cells.iloc[0], sweep.minima.set_index("minimum")
    assert row["verdict_saddle"] and row["basins"] == row["copy_basins"] == row["minima_found"] == 1
    assert row["basin_area_rank1"] == row["verdict_minimum"] / 25 and "basin_area_rank2" not in row
    table = sweep.table("basins").query("by == 'minimum'")
    assert set(table.query("kind == 'saddle'")["minimum"]) == set(minima.query("verdict == 'saddle'").index)


def test_without_a_whole_census_nothing_passes_for_a_basin_of_a_minimum(run):
    sweep = run(f"{XOR} order=batch init=plane init.resolution=16 census.enabled=true census.sample=20")
    assert "basin_entropy" not in sweep.cells and sweep.cells["status_basin_entropy"][0] == 0
    with pytest.raises(InputError, match="census of every pixel"):
        basinlab.basin_map(sweep)
    assert sweep.census(quiet=True).cells["basin_entropy"][0] > 0


def test_a_map_that_all_diverged(run):
    sweep = run(
        "model=adaline optimizer.lr=100 init=plane init.resolution=27 train.epochs=30 census.enabled=true"
    )
    row = sweep.cells.iloc[0]
    assert (row["basins"], row["basin_entropy"], row["boundary_entropy"]) == (0, 0, 0)
    assert np.isnan(row["uncertainty_exponent"])
    assert sweep.table("basins")[["kind", "area"]].to_numpy().tolist() == [["diverged", 1]] * 3


@pytest.mark.parametrize(
    "overrides, message",
    [
        ("init.axes=[0,9]", "0 to 8"),
        ("init.axes=[-1,2]", "0 to 8"),
        ("init.axes=[1,1]", "two different"),
        ("init.axes=[0,1,2]", "one or two"),
        ("init.axes=[0.5,1]", "one or two"),
        ("init.axes=[0,seed]", "optimizer.lr"),
        ("init.axes=[0,minima]", "both axes"),
        ("init.axes=minima", "needs a census"),
        ("init.axes=minima model=adaline init.points=[[0,0,0],[1,1,1],[2,2,2]]", "on one line"),
        ("init.minima=[0,1,2]", "goes with init.axes=minima"),
        ("init.center=[1,2]", "9 numbers"),
        ("init.offset=[1]", "here 2"),
        ("init.extent=0", "greater than 0"),
        ("init.extent=1e-6", "float64"),
        ("init.extent=1e39", "too large"),
        ("init.resolution=1", "init.resolution"),
        ("init.resolution=100000", "the limit is"),
        ("init.ranges=[[1,2]]", "each hyperparameter"),
        ("init.axes=[0,optimizer.lr] init.ranges=[[2,1]]", "low < high"),
        ("init.axes=[0,optimizer.lr] init.ranges=[[0,1]] init.spacing=log", "above 0"),
        ("init.axes=[0,optimizer.momentum]", "give the optimizer that option"),
        ("init.axes=[0,loss.l2] census.enabled=true", "one landscape"),
        ("init.resolution=8 maps.box=9", "up to init.resolution=8"),
        ("maps.boxes=[4,4]", "two different sides"),
        ("init=normal +init.extent=3", "goes with init=plane"),
        ("init=normal maps.enabled=true", "needs init=plane"),
    ],
)
def test_bad_planes(run, overrides, message):
    with pytest.raises(InputError, match=message):
        run(f"init=plane {overrides}")


def test_a_weight_that_the_init_scale_also_moves_is_labelled_by_its_change(run):
    sweep = run(
        "init=plane init.axes=[2,init.scale] init.resolution=3 init.extent=1 init.ranges=[[1,4]] "
        "train.epochs=0 census.enabled=false"
    )
    found, weight = basinlab.basin_map(sweep, 0, "loss"), sweep.weights(0, "start")[:, 2].reshape(3, 3)
    assert found.axes[0] == "change in weight 2"
    np.testing.assert_allclose(weight, np.outer([1, 2, 4], weight[0, 1]) + found.coordinates[0], atol=1e-6)
