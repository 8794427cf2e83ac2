import numpy as np
import pytest

from basinlab import InputError, figures


def test_regions_are_the_members_own_classes_in_the_users_units(run):
    sweep = run(
        "data=iris data.features=[petal_length,petal_width] model.hidden=[3] population.inits=7 "
        "train.epochs=5 fits.enabled=true fits.resolution=20"
    )
    table, classes = figures.regions.table(sweep), np.array(sweep.data().classes)
    assert table["x"].min() < 1 and table["x"].max() > 6.9  # centimetres
    chosen = classes[sweep.predict(0, table[["x", "y"]].to_numpy()).argmax(2)]
    np.testing.assert_allclose(table["agreement"], (chosen == table["class"].to_numpy()).mean(0))
    assert (table["member_class"] == chosen[np.argsort(sweep.members["loss"])[3]]).all()
    assert table["class"].nunique() == 3 and table["agreement"].min() < 1


def test_one_output_is_two_classes(run):
    sweep = run("data=and model=perceptron population.inits=8 fits.enabled=true fits.member=5")
    table = figures.regions.table(sweep)
    bias, *weights = sweep.weights()[5]
    assert ((table["member_class"] == "1") == (bias + table[["x", "y"]] @ weights > 0)).all()


def test_a_member_that_diverged_has_no_class(run, tmp_path):
    np.save(tmp_path / "weights.npy", [[0, 1, 1], [1e30, 1e30, 1e30]])
    sweep = run(
        f"data=and model=adaline init=file init.path='{tmp_path}/weights.npy' train.epochs=2 "
        "fits.enabled=true fits.member=1 fits.resolution=5"
    )
    sheet = figures.regions.sheet(sweep)
    assert sheet.table["member_class"].isna().all() and sheet.table["class"].notna().all()
    assert "diverged" in sheet.note


def test_functions_are_the_quantiles_of_the_members_predictions(run):
    x = np.linspace(100, 200, 30)
    sweep = run(
        "population.inits=9 train.epochs=3 fits.enabled=true", data=(x[:, None], 1000 + (x - 150) ** 2)
    )
    table = figures.functions.table(sweep)
    assert table["x"].iloc[[0, -1]].tolist() == pytest.approx([100, 200])
    expected = np.quantile(sweep.predict(0, table["x"].to_numpy())[..., 0], [0.05, 0.5, 0.95], axis=0)
    np.testing.assert_allclose(table[["quantile_05", "median", "quantile_95"]].T, expected, rtol=1e-6)


@pytest.mark.parametrize("data, name", [("curve", "functions"), ("xor", "regions")])
def test_a_cell_in_which_all_diverged_says_so(run, data, name):
    sweep = run(
        f"data={data} model=adaline optimizer.lr=100 population.inits=8 train.epochs=20 fits.enabled=true"
    )
    assert getattr(figures, name).sheet(sweep).figure.axes[0].get_title() == "all diverged"


@pytest.mark.parametrize(
    "overrides, message",
    [
        ("data=iris fits.enabled=true", "one numeric input, or a classification with two"),
        ("fits.member=100", "from 0 to 99"),
        ("order=batch online.enabled=true", "order.batch_size=1"),
        ("online.member=100", "from 0 to 99"),
    ],
)
def test_what_cannot_be_saved_is_refused(run, overrides, message):
    with pytest.raises(InputError, match=message):
        run(overrides)
