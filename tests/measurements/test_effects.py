"""Crossed designs on real training, against plain loops over the members."""

from itertools import combinations

import numpy as np
import pytest

from basinlab import InputError

XOR = "loss.l2=1e-4 init.scale=2 optimizer.lr=4 train.epochs=300"


def flip_rate(labels):
    pairs = [(a, b) for row in labels for a, b in combinations(row[row >= 0], 2)]
    return np.mean([a != b for a, b in pairs])


def grid(sweep, column, cell=0):
    return sweep.cell_members(cell).pivot(index="init", columns="order", values=column).to_numpy()


def test_a_sampled_design_against_the_analysis_of_variance(run):
    sweep = run(f"{XOR} population.inits=12 population.orders=5 census.enabled=true effects.pairs=1000")
    row, loss, minima = sweep.cells.iloc[0], grid(sweep, "loss"), grid(sweep, "minimum")
    residuals = loss - loss.mean(0) - loss.mean(1, keepdims=True) + loss.mean()
    noise = (residuals**2).sum() / (11 * 4)
    parts = [loss.mean(1).var(ddof=1) - noise / 5, loss.mean(0).var(ddof=1) - noise / 12, noise]
    for source, part in zip(("init", "order", "interaction"), parts, strict=True):
        assert row[f"loss_{source}_variance"] == pytest.approx(part)
        assert row[f"loss_{source}_share"] == pytest.approx(max(part, 0) / np.maximum(parts, 0).sum())
    assert 0 < row["order_flip_rate"] == pytest.approx(flip_rate(minima))
    assert row["init_flip_rate"] == pytest.approx(flip_rate(minima.T))
    assert row["order_flip_rate_low"] < row["order_flip_rate"] < row["order_flip_rate_high"]
    metrics = sweep.store.client.get_run(row["run_id"]).data.metrics
    for name in ("order_flip_rate", "init_flip_rate", "loss_order_share", "same_init_barrier"):
        assert metrics[name] == row[name]

    ends = sweep.weights().astype(float).reshape(12, 5, 9)
    for shared, groups in (("init", ends), ("order", ends.swapaxes(0, 1))):
        distances = [np.linalg.norm(a - b) for group in groups for a, b in combinations(group, 2)]
        assert row[f"same_{shared}_distance"] == pytest.approx(np.mean(distances))

    starts, orders = sweep.table("starts"), sweep.table("orders")
    assert list(orders["order"]) == list(loss.mean(0).argsort())
    assert list(starts["flip_rate"]) == pytest.approx([flip_rate(minima[[n]]) for n in starts["init"]])
    assert starts["flip_rate"].is_monotonic_decreasing
    np.testing.assert_allclose(sweep.variance(0, 3 * loss)["variance"], 9 * np.array([*parts, sum(parts)]))
    assert sweep.variance(0, "settled_loss")["members"].tolist() == [60] * 4
    with pytest.raises(InputError, match="no numeric column 'status'"):
        sweep.variance(0, "status")

    sampled = sweep.census(sample=20, quiet=True)
    labels = grid(sampled, "minimum")
    assert (labels >= 0).sum() == 20
    assert sampled.cells["init_flip_rate"][0] == pytest.approx(flip_rate(labels.T))


def test_enumerated_orders_are_their_own_population(run, tmp_path):
    np.save(path := tmp_path / "starts.npy", np.random.default_rng(0).normal(0, 2, (3, 9))[[0, 1, 2, 0]])
    sweep = run(f"{XOR} order=all init=file init.grid=true init.path='{path}' effects.pairs=0")
    row, loss = sweep.cells.iloc[0], grid(sweep, "loss")[:3]
    assert (row["distinct_inits"], row["distinct_orders"]) == (3, 24)
    assert row["loss_order_variance"] == pytest.approx(loss.mean(0).var())
    assert row["loss_order_variance_low"] == row["loss_order_variance_high"]
    assert sweep.table("orders").set_index("order")["sequence"][[0, 23]].tolist() == ["0 1 2 3", "3 2 1 0"]


def test_orders_that_cannot_differ_have_no_effect_at_all(run):
    sweep = run(
        f"{XOR} order=batch,reshuffle order.batch_size=4 population.inits=12 population.orders=5 "
        "census.enabled=true effects.pairs=5"
    )
    zero = sweep.cells.filter(regex="^(loss_order|loss_interaction|order_flip_rate|same_init)")
    assert zero.shape == (2, 24) and (zero == 0).all(axis=None)
    assert (sweep.cells["distinct_orders"] == 1).all() and (sweep.cells["init_flip_rate"] > 0).all()


@pytest.mark.parametrize(
    "order", ["order=shuffle_once", "order=all order.batch_size=2", "order=replacement order.batch_size=4"]
)
def test_copies_are_the_orders_that_replay_alike(run, order):
    sweep = run(f"{XOR} {order} train.epochs=1 population.inits=2 population.orders=24 effects.pairs=1000")
    met = [str([sorted(batch) for batch in sweep.replay(0, number).examples]) for number in range(24)]
    assert sweep.cells["distinct_orders"][0] == len(set(met)) < 24
    pairs = sweep.table("pairs").query("shared == 'init'")
    assert len(pairs) == len(set(met)) * (len(set(met)) - 1)
    assert all(met[a % 24] != met[b % 24] for a, b in zip(pairs["first"], pairs["second"], strict=True))


def test_pairs_of_a_net_too_large_for_a_census(run):
    rng = np.random.default_rng(0)
    labels = np.arange(80) % 10
    inputs = rng.normal(size=(80, 784)) + 0.15 * rng.normal(size=(10, 784))[labels]
    sweep = run(
        "data.task=classification data.validation_fraction=0.25 model.hidden=[100] loss=cross_entropy "
        "order.batch_size=20 optimizer.lr=0.3 train.epochs=4 population.inits=3 population.orders=3 "
        "census.enabled=auto",
        data=(inputs, labels),
    )
    row, data, ends = sweep.cells.iloc[0], sweep.data(), sweep.weights().astype(float)
    assert not row["census.enabled"] and "validation_accuracy_order_share" in row

    def logits(w, x):
        first, second = w[:78500].reshape(100, 785), w[78500:].reshape(10, 101)
        return np.tanh(x @ first[:, 1:].T + first[:, 0]) @ second[:, 1:].T + second[:, 0]

    def loss(w):
        z = logits(w, data.inputs)
        return np.mean(np.log(np.exp(z).sum(1)) - z[np.arange(60), data.labels])

    for pair in sweep.table("pairs").iloc[[0, -1]].itertuples():
        a, b = ends[pair.first], ends[pair.second]
        line = [loss(a + t * (b - a)) - loss(a) - t * (loss(b) - loss(a)) for t in np.linspace(0, 1, 51)]
        assert pair.barrier == pytest.approx(max(line), rel=0.01, abs=1e-9)
        guesses = [logits(w, data.validation.inputs).argmax(1) for w in (a, b)]
        assert pair.disagreement == pytest.approx(np.mean(guesses[0] != guesses[1]))
    assert row["same_init_distance"] < row["same_order_distance"] / 2
    assert row["same_init_disagreement"] < row["same_order_disagreement"]


def test_aligning_removes_a_renumbering_of_units(run, tmp_path):
    start = np.random.default_rng(0).normal(size=9)
    np.save(path := tmp_path / "starts.npy", [start, start[[3, 4, 5, 0, 1, 2, 6, 8, 7]]])
    sweep = run(f"{XOR} train.epochs=5 init=file init.path='{path}' order=all effects.align=false,true")
    apart, aligned = sweep.cells["same_order_distance"]
    assert aligned < 1e-4 and apart > 1


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("effects.enabled=true", "needs population.orders"),
        ("population.orders=2 effects.columns=rmse", "takes loss, data_loss, accuracy, not rmse"),
    ],
)
def test_bad_settings_are_refused(run, overrides, cause):
    with pytest.raises(InputError, match=cause):
        run(overrides)


def test_a_sampled_census_of_fixed_sets_has_a_sampling_error(run):
    grid_by_all = "init=plane init.resolution=6 order=all effects.pairs=0"
    sweep = run(f"{XOR} {grid_by_all} census.enabled=true census.sample=100")
    found, settled = sweep.variance(0, "settled_loss"), grid(sweep, "settled_loss")
    table = settled[np.ix_(np.isfinite(settled).any(1), np.isfinite(settled).any(0))]
    residuals = table - table.mean(0) - table.mean(1, keepdims=True) + table.mean()
    unbiased = table.mean(0).var(ddof=1) - (residuals**2).sum() / (9 * 9) / 10
    assert found["variance"][1] == pytest.approx(unbiased)
    assert (found["variance_low"] < found["variance_high"]).all()
    exact = sweep.variance(0, "loss")
    assert exact["variance_low"].equals(exact["variance_high"])
    starts = sweep.table("starts").dropna(subset="flip_rate")
    assert len(starts) == 10 and (starts["flip_rate_low"] < starts["flip_rate_high"]).all()


def test_an_order_drawn_twice_by_chance_says_nothing_of_orders(run):
    pairs_of_two = f"{XOR} order.batch_size=2 population.inits=4 census.enabled=true effects.pairs=5"
    sweep = run(f"{pairs_of_two} order=shuffle_once population.orders=2 seed=2")
    row = sweep.cells.iloc[0]
    assert row["distinct_orders"] == 1
    assert row.filter(regex="^(loss_order|loss_interaction|order_flip_rate|same_init)").isna().all()
    assert sweep.variance(0)["variance"][1:3].isna().all()

    sweep = run(f"{pairs_of_two} order=all census.sample=4 seed=0")
    settled = sweep.members.dropna(subset="verdict")["order"]
    assert len(set(sweep.arrays(0, "effects")["order_ids"][settled])) == 1 < sweep.cells["distinct_orders"][0]
    assert np.isnan(sweep.cells["order_flip_rate"][0])
