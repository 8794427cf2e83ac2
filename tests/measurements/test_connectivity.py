"""Lines, barriers and clusters of trained members, against NumPy, planted families and the census."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import basinlab
from basinlab import InputError, figures
from basinlab.analysis.census import counting
from basinlab.landscapes import Formula

IRIS = "data=iris data.test_fraction=0.4 model.hidden=[6,5] model.activation=relu loss=cross_entropy"
TRAINED = f"{IRIS} order.batch_size=10 optimizer.lr=0.1 train.epochs=40 loss.l2=1e-3"
ALPHAS = np.linspace(0, 1, 11)


def layers(w):
    return w[:30].reshape(6, 5), w[30:65].reshape(5, 7), w[65:].reshape(3, 6)


def forward(w, x, moments=None):
    """Returns the logits and each hidden layer's pre-activations, which can be given other moments."""
    seen = []
    for depth, layer in enumerate(layers(w.astype(float))):
        z = x @ layer[:, 1:].T + layer[:, 0]
        if moments and depth < 2:
            varies = z.std(0) > 1e-9
            z = (z - z.mean(0)) * np.where(varies, moments[depth][1] / (z.std(0) + ~varies), 1) + moments[
                depth
            ][0]
        seen.append(z)
        x = np.maximum(z, 0)
    return seen[2], seen[:2]


def scores(logits, labels):
    loss = np.mean(np.logaddexp.reduce(logits, axis=1) - logits[np.arange(len(labels)), labels])
    return loss, np.mean(logits.argmax(1) != labels)


def profiles(a, b, split):
    return np.array([scores(forward(a + t * (b - a), split.inputs)[0], split.labels) for t in ALPHAS]).T


def height(values):
    return max(values - np.linspace(values[0], values[-1], len(values)))


@pytest.fixture(scope="module")
def crossed(tmp_path_factory):
    settings = f"{TRAINED} population.inits=4 population.orders=3 figures.enabled=false".split()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("basinlab.analysis.census.cost.AUTO_SECONDS", 0)  # as for a larger network
        return basinlab.run([*settings, f"store='{tmp_path_factory.mktemp('crossed')}'"], quiet=True)


def test_a_line_has_the_metrics_of_its_networks(crossed):
    data, (a, b), line = crossed.data(), crossed.weights()[[1, 7]], crossed.interpolate(0, 1, 7)
    (loss, error), (test_loss, test_error) = profiles(a, b, data), profiles(a, b, data.test)
    penalty = [5e-4 * np.square(a + t * (b - a)).sum() for t in ALPHAS]
    expected = np.c_[ALPHAS, loss + penalty, loss, 1 - error, test_loss, 1 - test_error]
    np.testing.assert_allclose(line, expected, rtol=1e-4)
    np.testing.assert_allclose(
        line.iloc[[0, -1], 1:], crossed.members.loc[[1, 7], line.columns[1:]], rtol=1e-4
    )
    np.testing.assert_allclose(crossed.interpolate(0, a, (0, 7), points=31)[::3], line, rtol=1e-5)
    matched = crossed.align(0, 1, 7)
    assert crossed.interpolate(0, 1, 7, align="weights").equals(crossed.interpolate(0, 1, matched))
    np.testing.assert_allclose(forward(matched, data.inputs)[0], forward(b, data.inputs)[0], atol=1e-9)
    assert np.linalg.norm(matched - a) < np.linalg.norm(b - a)


def test_repair_gives_each_unit_the_interpolated_mean_and_deviation(crossed):
    data, a, b = crossed.data(), crossed.weights()[0], crossed.align(0, 0, 9)
    ends = [[np.array([z.mean(0), z.std(0)]) for z in forward(w, data.inputs)[1]] for w in (a, b)]
    expected = []
    for t in ALPHAS:
        moments = [p + t * (q - p) for p, q in zip(*ends, strict=True)]
        expected.append(scores(forward(a + t * (b - a), data.inputs, moments)[0], data.labels)[0])
    repaired, plain = (crossed.interpolate(0, a, b, repair=on)["data_loss"] for on in (True, False))
    np.testing.assert_allclose(repaired, expected, rtol=1e-3)
    assert abs(repaired - plain).max() > 0.01


def test_pairs_have_barriers_in_loss_and_error_on_both_sets(crossed):
    data, ends, pairs, row = crossed.data(), crossed.weights(), crossed.table("pairs"), crossed.cells.iloc[0]
    assert pairs["shared"].value_counts().to_dict() == {"init": 12, "order": 18, "nothing": 36}
    for pair in pairs[::5].itertuples():
        a, b = ends[[pair.first, pair.second]]
        expected = [*map(height, profiles(a, b, data.test)), height(profiles(a, b, data)[1])]
        assert [pair.held_out_barrier, pair.error_barrier, pair.train_error_barrier] == pytest.approx(
            expected, abs=1e-5
        )
    means = pairs.groupby("shared")["error_barrier"].mean()[["init", "order", "nothing"]]
    assert [
        row[f"{each}_error_barrier"] for each in ("same_init", "same_order", "independent")
    ] == pytest.approx(means.tolist())
    assert row["same_init_error_barrier_high"] < row["same_order_error_barrier"]
    assert row["barrier_tolerance"] == row["connectivity_tolerance"] == 2 / 60


def test_flip_rates_count_clusters_where_the_census_is_skipped(crossed):
    row, labels = crossed.cells.iloc[0], crossed.members["cluster"].to_numpy().reshape(4, 3)
    assert (
        not row["census.enabled"] and row["connectivity.enabled"] and row["connectivity.align"] == "weights"
    )
    for name, table in (("order", labels), ("init", labels.T)):
        flips = [a != b for group in table for a, b in combinations(group, 2)]
        assert row[f"{name}_flip_rate"] == pytest.approx(np.mean(flips))
    assert row["init_flip_rate"] > row["order_flip_rate"] and "commonest_cluster" in crossed.table("starts")
    assert figures.flip_rates.sheet(crossed).figure.axes[0].get_ylabel() == "probability of another cluster"


def test_the_figure_of_lines_shows_what_interpolate_gives(crossed):
    drawn = figures.interpolation.table(crossed)
    assert drawn["pairs"].nunique() == 4
    for label, align in (
        ("sharing an order, unmatched", False),
        ("random pairs, matched by weights", "weights"),
    ):
        line = drawn[drawn["pairs"] == label].head(11)
        expected = crossed.interpolate(0, line["first"].iloc[0], line["second"].iloc[0], align=align)
        np.testing.assert_allclose(line["error"], 1 - expected["test_accuracy"], atol=1e-12)


def renumbered(w, rng):
    (first, second, last), p, q = layers(w), rng.permutation(6), rng.permutation(5)
    parts = first[p], second[q][:, [0, *p + 1]], last[:, [0, *q + 1]]
    return np.concatenate([part.ravel() for part in parts])


def planted(tmp_path, weights):
    np.save(path := tmp_path / "planted.npy", weights)
    return f"{TRAINED} train.epochs=0 init=file init.path='{path}' connectivity.enabled=true"


def test_planted_families_with_members_at_chance_and_diverged(crossed, run, tmp_path, capsys):
    """The second family is the first network with its ReLUs rescaled, which no permutation undoes."""
    rng, data, network = np.random.default_rng(0), crossed.data(), crossed.weights()[0]

    def rescaled():
        first, second, last = layers(copy := network.copy())
        for layer, after in ((first, second), (second, last)):
            factors = 10 ** rng.uniform(-2, 2, len(layer))
            layer *= factors[:, None]
            after[:, 1:] /= factors
        return copy

    def is_apart(other):
        return height(profiles(network, crossed.align(0, network, other), data.test)[1]) > 0.25

    parents = network, next(filter(is_apart, (rescaled() for _ in range(20))))
    families = rng.permutation([0] * 40 + [1] * 16)
    weights = [renumbered(parents[family] * rng.normal(1, 0.02, 83), rng) for family in families]
    weights += [*rng.normal(0, 0.01, (3, 83)), np.full(83, 1e30)]
    sweep = run(f"{planted(tmp_path, weights)} connectivity.align=weights,false", quiet=False)
    row, members, clusters = sweep.cells.iloc[0], sweep.cell_members(0), sweep.cell_table(0, "clusters")
    assert members["cluster"].tolist() == [*families, -1, -1, -1, -1]
    assert members["cluster_status"].tolist()[-5:] == ["clustered", *["at chance"] * 3, "diverged"]
    assert (row["clusters_found"], row["intransitivity"], row["members_at_chance"]) == (2, 0, 3)
    assert row["lines_measured"] == len(sweep.cell_table(0, "connections")) < 56 * 55 / 2 / 3
    assert row["connected_share_low"] < (40 * 39 + 16 * 15) / (56 * 55) < row["connected_share_high"]
    # Wilson's interval for 40 of 60.
    assert clusters.loc[0, ["share", "share_low", "share_high"]].tolist() == pytest.approx(
        [2 / 3, 0.5406, 0.7727], abs=1e-4
    )
    guesses = sweep.predict(0, data.test.inputs * data.input_scale + data.input_offset)[:56].argmax(2)
    for family in (0, 1):
        inside, accuracy = guesses[families == family], members["test_accuracy"][:56][families == family]
        assert clusters["disagreement"][family] == pytest.approx(
            np.mean([a != b for a, b in combinations(inside, 2)])
        )
        assert clusters["test_accuracy_sd"][family] == pytest.approx(accuracy.std())
    assert figures.cluster_shares.table(sweep, cells=[0])["share"].tolist() == pytest.approx(
        [40 / 60, 16 / 60, 3 / 60, 1 / 60]
    )
    assert sweep.cells["connected_share"][1] < 0.1
    printed = " ".join(capsys.readouterr().out.split())
    assert "by their weights, the members ended in several places in cell 0" in printed
    assert "with hidden units unmatched" in printed


def test_every_mean_barrier_leaves_out_the_same_members_at_chance(crossed, run, tmp_path, capsys):
    """Two of five networks are dead. The analyses use different examples, which must not change that."""
    dead = np.random.default_rng(0).normal(0, 1e-3, (2, 83))
    settings = planted(tmp_path, [*crossed.weights()[[0, 3, 6]], *dead])
    sweep = run(f"{settings} population.orders=3 effects.pairs=1000 connectivity.rows=5", quiet=False)
    row, pairs = sweep.cells.iloc[0], sweep.table("pairs")
    assert sweep.members["cluster_status"].eq("at chance").tolist() == [False] * 9 + [True] * 6
    assert pairs["at_chance"].equals(pairs[["first", "second"]].max(axis=1) >= 9)
    pairs = pairs.query("shared == 'order'")
    for name in ("barrier", "held_out_barrier", "error_barrier", "train_error_barrier"):
        assert row[f"same_order_{name}"] == pytest.approx(pairs.query("second < 9")[name].mean())
    assert row["same_order_barrier"] > 1.5 * pairs["barrier"].mean()
    assert row["same_order_distance"] == pytest.approx(pairs["distance"].mean())
    assert f"The barriers leave out {row['pairs_at_chance']} pairs" in capsys.readouterr().out

    row = run(f"{planted(tmp_path, dead)} population.orders=3").cells.iloc[0]
    barriers = row.filter(regex="^(same_init|same_order|independent|connectivity)_.*barrier")
    assert len(barriers) == 48 and barriers.isna().all() and row["same_init_distance"] == 0


def test_a_ring_of_solutions_has_no_clear_clusters(run, tmp_path, capsys):
    """Every linear network (cos θ, sin θ) computes the identity, but only neighbours are connected."""
    angles = np.linspace(0, 2 * np.pi, 40, endpoint=False)
    np.save(path := tmp_path / "ring.npy", np.tile(np.c_[np.cos(angles), np.sin(angles)], 2))
    x = np.linspace(-1, 1, 20)
    sweep = run(
        "model.hidden=[2] model.activation=linear model.bias=false data.task=regression train.epochs=0 "
        f"init=file init.path='{path}' population.orders=2 effects.pairs=0 "
        "connectivity.enabled=true connectivity.align=false",
        data=(x, x),
        quiet=False,
    )
    row, lines = sweep.cells.iloc[0], sweep.table("connections")
    gaps = angles[lines["first"] // 2] - angles[lines["second"] // 2]
    np.testing.assert_allclose(lines["barrier"], np.sin(gaps / 2) ** 4 / 2, atol=1e-5)
    assert row["connectivity_tolerance"] == pytest.approx(0.02 * 0.5)
    assert np.isnan(row["clusters_found"]) and not row["clusters_clear"] and row["intransitivity_low"] > 0.1
    assert (row["init_flip_rate_low"], row["init_flip_rate_high"]) == (0, 1)
    assert "the members form no clear clusters" in " ".join(capsys.readouterr().out.split())


@pytest.mark.slow
def test_the_clusters_of_xor_are_the_two_solutions_that_the_census_finds(run):
    xor = "loss.l2=1e-4 init.scale=2 optimizer.lr=4 order=batch train.epochs=30000 population.inits=60"
    members = run(f"{xor} census.enabled=true connectivity.enabled=true").members
    solved = members[members["settled_loss"] < 0.01]
    assert solved.groupby(["minimum", "cluster"]).ngroups == 2
    assert set(solved["minimum"]) == set(solved["cluster"]) == {0, 1}
    assert set(members.drop(solved.index)["cluster_status"]) == {"at chance"}


@pytest.mark.slow
def test_the_clusters_of_a_loss_without_data_are_its_wells(run):
    wells = Formula(lambda w: ((w**2 - 1) ** 2 + w / 10).sum(), 2)
    settings = "data=none optimizer.lr=0.01 train.epochs=500 init.scale=1 population.inits=40"
    sweep = run(f"{settings} connectivity.enabled=true", model=wells)
    members = sweep.members.assign(well=(sweep.weights() > 0) @ [1, 2])
    assert members.groupby(["well", "cluster"]).ngroups == sweep.cells["clusters_found"][0] == 4


def test_a_line_that_falls_to_chance_has_a_barrier_when_a_class_is_rare(run, tmp_path):
    """Both networks find the 1% of examples above 2.3, and their mean finds none."""
    x = np.r_[np.linspace(-2, 2, 990), np.full(10, 3.0)]
    network = np.array([-23, 10, -5, 10.0])
    np.save(path := tmp_path / "flipped.npy", [network, network * [-1, -1, 1, -1]])
    settings = "data.standardize=false model.hidden=[1] train.epochs=0 connectivity.enabled=true"
    sweep = run(f"{settings} connectivity.align=false,auto init=file init.path='{path}'", data=(x, x > 2.3))
    assert sweep.cells["connectivity_error_barrier"].tolist() == pytest.approx([0.01, 0])
    assert sweep.cells["clusters_found"].tolist() == [2, 1]


def test_untrained_members_form_no_cluster(run, capsys):
    sweep = run(
        "data=digits train.epochs=0 population.inits=30 init.scale=1e-3,0.3 connectivity.enabled=true",
        quiet=False,
    )
    assert (sweep.members["cluster_status"] == "at chance").all() and sweep.table("clusters").empty
    assert sweep.cells["connected_share"].isna().all() and "cannot be compared" in capsys.readouterr().out


def test_it_steps_in_only_where_an_automatic_census_has_no_answer(run, capsys):
    small = "population.inits=4 train.epochs=200 loss.l2=1e-3"
    assert run(f"{small} census.enabled=auto", quiet=False).cells["connectivity.enabled"].tolist() == [False]
    assert "By the census, the members" in capsys.readouterr().out
    sweep = run("data=and model=perceptron census.enabled=auto,false population.inits=10", quiet=False)
    assert sweep.cells["connectivity.enabled"].tolist() == [True, False]
    printed = " ".join(capsys.readouterr().out.split())
    assert "By linear connectivity, the members ended in one place in cell 0." in printed
    assert "The tolerance is above the error of always guessing" in printed


@pytest.mark.slow
def test_it_steps_in_where_the_census_leaves_most_members_unsettled(run, monkeypatch):
    def settle_few(*args, settle=counting.settle, **options):
        settled = settle(*args, **options)
        kept = np.arange(len(settled.loss)) < 3
        return replace(
            settled, verdict=np.where(kept, settled.verdict, "unsettled"), spread=settled.spread & kept
        )

    monkeypatch.setattr(counting, "settle", settle_few)
    sweep = run("loss.l2=1e-4 population.inits=6 population.orders=2 effects.pairs=0 census.enabled=auto")
    row = sweep.cells.iloc[0]
    assert row["verdict_unsettled"] == 9 and row["connectivity_members"] == 12
    assert row["order_flip_rate_high"] < 0.9 and "commonest_cluster" in sweep.table("starts")


@pytest.mark.slow
def test_a_costly_cell_gets_a_sample_that_follows_from_its_config(run, tmp_path):
    wide = (
        "data=digits model.hidden=[200] model.activation=relu loss=cross_entropy train.epochs=1 "
        "order.batch_size=100 optimizer.lr=0.1 population.inits=60 census.enabled=auto"
    )
    sweeps = [run(f"{wide} executor.workers={n} store='{tmp_path / str(n)}'") for n in (1, 2)]
    assert sweeps[0].table("connections").equals(sweeps[1].table("connections"))
    members = sweeps[0].members
    sampled = members["cluster_status"].notna()
    assert 4 < sampled.sum() == sweeps[0].cells["connectivity.sample"][0] < 60
    assert (members["cluster"][~sampled] == -1).all() and members.equals(sweeps[1].members)


def test_a_member_of_another_cell_is_refused_if_it_would_be_another_network_here(run):
    sweep = run(
        "data=iris data.test_fraction=0.2 data.seed=0,1 model.activation=tanh,relu train.epochs=1 "
        "population.inits=2 census.enabled=false"
    )
    cells = sweep.cells.set_index(["data.seed", "model.activation"])["cell"]
    for other, cause in [((0, "relu"), "model.activation"), ((1, "tanh"), "the standardisation")]:
        with pytest.raises(InputError, match=f"differ in {cause}"):
            sweep.interpolate(int(cells[0, "tanh"]), 0, (int(cells[other]), 1))


def test_a_member_that_read_other_columns_is_refused(run):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 3)), columns=["a", "b", "y"])
    settings = "data.target=y data.standardize=false model=adaline train.epochs=0 population.inits=2"
    with pytest.raises(InputError, match="differ in the columns"):
        run(f"{settings} data.features=[a],[b]", data=table).interpolate(0, 0, (1, 1))


def test_members_that_have_no_line_are_refused(crossed, run):
    sweep = run(f"{TRAINED} model.hidden=[6,5],[7] train.epochs=1 population.inits=2 optimizer.lr=0.1,1e30")
    for arguments, cause in [
        (
            (0, 0, (2, 0)),
            "different shapes: the weights of cell 0 have the shapes 6×5, 5×7, 3×6, and those of cell 2",
        ),
        ((0, 0, np.zeros(5)), r"different shapes: cell 0 has flat weights of shape \(83,\)"),
        ((0, 0, np.full(83, np.nan)), "finite weights"),
        ((0, 0, 2), "member must be a whole number from 0 to 1"),
        ((0, 0, (1, 1)), "member 1 of cell 1 diverged"),
        ((0, 0, 1, "units"), "takes 'weights', 'activations', True or False"),
    ]:
        for method in (sweep.align, sweep.interpolate):
            with pytest.raises(InputError, match=cause):
                method(*arguments)
    with pytest.raises(InputError, match="points takes a whole number from 2"):
        crossed.interpolate(0, 0, 1, points=1)


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("connectivity.tolerance=0", "connectivity.tolerance"),
        ("connectivity.align=units", "connectivity.align"),
        ("connectivity.sample=1", "connectivity.sample"),
        ("connectivity.repair=true model.bias=false", "model.bias=false there is none"),
    ],
)
def test_bad_settings_are_refused_before_training(run, trained, overrides, cause):
    with pytest.raises(InputError, match=cause):
        run(overrides)
    assert not trained
