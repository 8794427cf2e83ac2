"""Each order's defining property, on the indices that `replay` returns."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from basinlab import InputError
from basinlab.build.orders import sequences
from basinlab.config.spec import OrderSpec
from basinlab.data import DataSpec, load

LINEAR = "data=linear data.size=11 data.noise=1 model=adaline train.precision=float64 optimizer.lr=0.05"
# Members in lanes, one by one, and through matrix products.
LAYOUTS = [(40, 1), (40, 3), (2, 1), (2, 8)]


def epochs_of(sweep, cell=0, member=0):
    return np.concatenate(sweep.replay(cell, member).examples).reshape(-1, len(sweep.data(cell).inputs))


def with_bias(data):
    return np.pad(data.inputs, ((0, 0), (1, 0)), constant_values=1), data.targets[:, 0]


def test_flip_flop_reverses_each_fresh_shuffle(run):
    sweep = run("order=flip_flop order.batch_size=3 population.inits=40 train.epochs=960")
    epochs = epochs_of(sweep, member=37)
    assert (epochs[1::2] == epochs[::2, ::-1]).all()
    seen = pd.Series(map(tuple, epochs[::2])).value_counts()
    assert set(seen.index) == set(permutations(range(4)))
    assert stats.chisquare(seen).pvalue > 0.01


def test_all_enumerates_in_lexicographic_order(run):
    sweep = run("order=all population.inits=2 train.epochs=3")
    assert sweep.cells["population.orders"].item() == 24 and len(sweep.members) == 48
    for number, order in enumerate(permutations(range(4))):
        assert (epochs_of(sweep, member=24 + number) == order).all()


@pytest.mark.parametrize(
    ("data", "count"), [("data=linear data.size=12", "479,001,600"), ("data=iris", "about 5.7e262")]
)
def test_all_refuses_with_the_count(run, data, count):
    with pytest.raises(InputError, match=f"{count} orders"):
        run(f"{data} order=all")


def test_sorted_keeps_ties_in_row_order_either_way(run):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "Size": rng.integers(3, size=30) / 10,
            "colour": rng.choice(["red", "blue", "green"], 30),
            "kind": rng.choice(["b", "a", "c"], 30),
        }
    )
    sweep = run(
        "order=sorted order.column=null,size,colour order.descending=false,true order.batch_size=4 "
        "population.inits=2 train.epochs=2",
        data=frame,
    )
    for cell, column in enumerate(np.repeat(["kind", "Size", "colour"], 2)):
        expected = sorted(range(30), key=frame[column].get, reverse=bool(cell % 2))  # Python's sort is stable
        assert (epochs_of(sweep, cell, 1) == expected).all()


@given(st.lists(st.sampled_from([-0.0, 0.0, 0.1, 0.3, -7.0, 1e6]), min_size=3, max_size=20), st.booleans())
def test_standardising_neither_makes_nor_breaks_ties(column, descending):
    spec = DataSpec(
        name="file", task="regression", standardize=True, validation_fraction=0, test_fraction=0, seed=0
    )
    data = load(spec, (np.array(column), np.arange(len(column)) / 2)).prepare("linear")
    order = OrderSpec(name="sorted", batch_size=1, by="column", column="x", descending=descending, path=None)
    expected = sorted(range(len(column)), key=column.__getitem__, reverse=descending)
    assert sequences(order, data).ravel().tolist() == expected


def test_sorted_by_a_numeric_target(run):
    sweep = run(f"{LINEAR} order=sorted order.column=y population.inits=2 train.epochs=1")
    assert (np.diff(sweep.data().targets[epochs_of(sweep)[0], 0]) > 0).all()


@pytest.mark.parametrize(("inits", "batch"), LAYOUTS[1:])
def test_sorted_by_current_loss(run, inits, batch):
    descending = batch > 1
    sweep = run(
        f"{LINEAR} order=sorted order.by=loss order.descending={descending} order.batch_size={batch} "
        f"population.inits={inits} train.epochs=5"
    )
    (x, t), epochs = with_bias(sweep.data()), epochs_of(sweep, member=1)
    beginnings = sweep.replay(0, 1, every=-(-11 // batch)).weights[:-1]
    errors = abs(beginnings @ x.T - t)
    assert (epochs == np.argsort(-errors if descending else errors)).all()
    assert len(np.unique(epochs, axis=0)) > 1


@pytest.mark.parametrize(("inits", "batch"), LAYOUTS)
def test_grab_follows_the_papers_rule(run, inits, batch):
    sweep = run(f"{LINEAR} order=grab order.batch_size={batch} population.inits={inits} train.epochs=6")
    (x, t), epochs = with_bias(sweep.data()), epochs_of(sweep, member=1)
    weights = sweep.replay(0, 1).weights[:-1].reshape(6, -1, 3)
    assert sorted(epochs[0]) == list(range(11)) and (epochs[0] != epochs_of(sweep, member=0)[0]).any()
    mean = 0
    for epoch, order in enumerate(epochs[:-1]):
        gradients = [(weights[epoch, place // batch] @ x[i] - t[i]) * x[i] for place, i in enumerate(order)]
        total, front, back = np.zeros(3), [], []
        for i, g in zip(order, np.array(gradients) - mean, strict=True):
            if np.linalg.norm(total + g) < np.linalg.norm(total - g):
                total, front = total + g, [*front, i]
            else:
                total, back = total - g, [i, *back]
        assert list(epochs[epoch + 1]) == front + back
        mean = np.mean(gradients, axis=0)


def test_grab_ends_nearer_the_optimum_than_reshuffling(run):
    sweep = run(f"{LINEAR} data.size=100 optimizer.lr=0.002 order=reshuffle,grab train.epochs=200")
    shuffled, balanced = sweep.cells["loss_mean"] - 0.5  # the optimum's loss is noise² / 2
    assert 0 < balanced < shuffled / 4


def test_a_file_replays_when_it_is_gone_and_counts_by_its_content(run, tmp_path):
    rows = np.random.default_rng(0).integers(4, size=(3, 2, 4))
    np.save(path := tmp_path / "orders.npy", rows)
    command = f"order=file order.path='{path}' order.batch_size=3 population.inits=2 train.epochs=5"
    first = run(command)
    np.save(path, rows[::-1])
    second = run(command)
    path.unlink()
    assert first.cells["population.orders"].item() == 3
    for number in range(3):
        assert (epochs_of(first, member=3 + number) == rows[number, [0, 1, 0, 1, 0]]).all()
        assert (epochs_of(second, member=number) == rows[2 - number, [0, 1, 0, 1, 0]]).all()


@pytest.mark.parametrize("text", ["3,1,0,2\r\n", "\ufeff# mine\n3 1 0 2", "3.0e0\n1\n0\n2\n"])
def test_a_text_file_of_one_order(run, tmp_path, text):
    (path := tmp_path / "order.csv").write_text(text, "utf-8")
    sweep = run(f"order=file order.path='{path}' population.inits=2 train.epochs=2")
    assert (epochs_of(sweep, member=1) == [3, 1, 0, 2]).all()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0 1 2 3\n1 2 3 4", "order 1 names example 4, and the examples are 0 to 3"),
        ("0 1 -1 3", "names example -1"),
        ("0 1 2", "whole epochs of 4"),
        ("", "whole epochs of 4"),
        ("0 1 2.5 3", "whole numbers"),
        ("0 1 nan 3", "whole numbers"),
        ("a b c d", "could not convert"),
        ("0 1 2 3\n0 1", "number of columns changed"),
    ],
)
def test_a_bad_file_is_refused(run, tmp_path, text, cause):
    (path := tmp_path / "order.txt").write_text(text)
    with pytest.raises(InputError, match=f"order.path=.*{cause}"):
        run(f"order=file order.path='{path}'")


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("order=file", "needs order.path"),
        ("order=file order.path=missing.npy", "missing.npy"),
        ("order=sorted data=curve", "needs classes"),
        ("order=sorted order.column=x7", "order.column=x7.*x0, x1"),
        ("order=sorted order.by=column", "order.column"),
        ("order=sorted order.by=size", "'class', 'column' or 'loss'"),
        ("order.by=loss", "order.by is for order=sorted"),
        ("order=cyclic,sorted order.path=a.npy", "order.path is for order=file"),
    ],
)
def test_bad_settings_are_refused(run, overrides, cause):
    with pytest.raises(InputError, match=cause):
        run(overrides)


def test_one_orders_keys_do_not_touch_another(run):
    plain = run("population.inits=2 train.epochs=2")
    both = run("order=reshuffle,sorted order.descending=true population.inits=2 train.epochs=2")
    assert both.cells["run_id"][0] == plain.cells["run_id"][0]
