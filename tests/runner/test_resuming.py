"""A cell that builds on earlier work is compared with the same cell trained from nothing."""

import numpy as np
import pytest
from commands import assert_same_bits, member_epochs
from hypothesis import given, settings
from hypothesis import strategies as st

from basinlab.errors import StoreError
from basinlab.store.checkpoints import Checkpoints

ADAM = "optimizer=adam optimizer.lr=0.2 train.stop_loss=0.01"
WIDE = "data=iris model.hidden=[140] data.validation_fraction=0.2"  # past the size that trains in lanes

# What both have, the stored cell, the new one, and the epochs of single members that are left to train.
CASES = {
    "epochs": (f"{ADAM} population.inits=100", "train.epochs=25", "train.epochs=70", 100 * 45),
    "starts, to a part of more blocks": (
        f"{ADAM} train.epochs=30",
        "population.inits=100",
        "population.inits=300",
        200 * 30,
    ),
    "fewer starts": (f"{ADAM} train.epochs=30", "population.inits=300", "population.inits=100", 0),
    "starts, orders and epochs": (
        ADAM,
        "population.inits=20 population.orders=5 train.epochs=10",
        "population.inits=25 population.orders=16 train.epochs=30",
        400 * 30 - 100 * 10,
    ),
    "snapshots that were kept": (
        f"{ADAM} population.inits=100",
        "train.epochs=25 train.snapshots=[5,7]",
        "train.epochs=40 train.snapshots=[0,7,25,30]",
        100 * 15,
    ),
    "a snapshot that was not": (
        f"{ADAM} population.inits=100",
        "train.epochs=25",
        "train.epochs=40 train.snapshots=[7]",
        100 * 40,
    ),
    "fewer epochs": (f"{ADAM} population.inits=100", "train.epochs=40", "train.epochs=25", 100 * 25),
    "a curve that drops early points": (
        f"{ADAM} population.inits=100",
        "train.epochs=25",
        "train.epochs=200000",
        None,
    ),
    "another width of block": (
        f"{ADAM} train.epochs=30",
        "population.inits=20",
        "population.inits=100",
        100 * 30,
    ),
    "a fixed schedule": (
        "optimizer.schedule=cosine optimizer.decay_epochs=50",
        "train.epochs=20",
        "train.epochs=50",
        100 * 30,
    ),
    "a schedule that follows the epochs": (
        "optimizer.schedule=cosine",
        "train.epochs=20",
        "train.epochs=50",
        100 * 50,
    ),
    "an order with a state": (
        "order=grab train.precision=float64",
        "train.epochs=7",
        "train.epochs=12",
        100 * 5,
    ),
    "a perceptron's mistakes": ("model=perceptron data=and", "train.epochs=3", "train.epochs=30", 100 * 27),
    "members that are not in lanes": (
        WIDE,
        "population.inits=7 train.epochs=2",
        "population.inits=18 train.epochs=3",
        18 * 3 - 7 * 2,
    ),
    "matrix products": (
        f"{WIDE} order.batch_size=16",
        "population.inits=65 train.epochs=1",
        "population.inits=83 train.epochs=2",
        83 * 2 - 65,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_cell_built_on_a_stored_one_has_the_bits_of_a_new_one(run, afresh, trained, case):
    shared, before, after, left = CASES[case]
    first = run(f"{shared} {before}")
    kept = first.weights(0)
    trained.clear()
    second = run(f"{shared} {after}")
    assert member_epochs(trained) == left if left is not None else trained[0][1] == 25
    assert_same_bits(second, afresh(f"{shared} {after}"))
    np.testing.assert_array_equal(first.weights(0), kept)
    assert run(f"{shared} {before}").cells["run_id"][0] == first.cells["run_id"][0]


def test_members_that_diverged_at_the_stored_cells_last_epoch_train_on(run, afresh, trained):
    """The longer cell does not look for divergence at epoch 27, so there they diverge at 32."""
    shared = "model=adaline order=batch optimizer.lr=1.72 population.inits=64"
    first = run(f"{shared} train.epochs=27").members
    late = (first["status"] == "diverged") & (first["epochs"] == 27)
    assert 0 < late.sum() < 64
    trained.clear()
    second = run(f"{shared} train.epochs=40")
    assert member_epochs(trained) == 64 * 13 + late.sum() * 27
    assert (second.members["epochs"][late] == 32).all()
    assert_same_bits(second, afresh(f"{shared} train.epochs=40"))


def test_only_the_rows_of_a_file_of_starts_that_are_unchanged_are_built_on(run, afresh, trained, tmp_path):
    starts = np.random.default_rng(0).normal(size=(120, 9))
    overrides = f"init=file init.path={tmp_path / 'starts.npy'} train.epochs=10"
    np.save(tmp_path / "starts.npy", starts[:100])
    run(overrides)
    starts[50, 3] += 1e-3
    np.save(tmp_path / "starts.npy", starts)
    trained.clear()
    second = run(overrides)
    assert member_epochs(trained) == 21 * 10
    assert_same_bits(second, afresh(overrides))


@settings(max_examples=8)
@given(
    st.lists(st.tuples(st.integers(65, 128), st.integers(1, 60)), min_size=2, max_size=2),
    st.integers(0, 10**6),
)
def test_whatever_is_stored_a_cell_has_the_bits_of_a_new_one(run, afresh, sizes, seed):
    for inits, epochs in sorted(sizes, key=lambda size: size[1]):
        overrides = f"{ADAM} population.inits={inits} train.epochs={epochs} seed={seed}"
        sweep = run(overrides)
    assert_same_bits(sweep, afresh(overrides))


def interrupt(run, monkeypatch, overrides, saves):
    """Leaves checkpoints behind, as a command does that ends after so many."""
    usual, made = Checkpoints.save, []

    def save(*args):
        if len(made) == saves:
            raise StoreError("enough")
        made.append(usual(*args))

    with monkeypatch.context() as patch, pytest.raises(StoreError, match="enough"):
        patch.setattr(Checkpoints, "save", save)
        run(f"{overrides} executor.checkpoint_seconds=0")


def test_a_cell_goes_on_from_any_pause(run, afresh, trained, monkeypatch):
    overrides = f"{ADAM} population.inits=100 train.epochs=45 train.snapshots=[0,5,40]"
    for _ in range(12):
        interrupt(run, monkeypatch, overrides, 1)
    trained.clear()
    sweep = run(overrides)
    assert trained == [(100, 32, 45)]
    assert_same_bits(sweep, afresh(overrides))


def test_finished_parts_are_kept_and_a_damaged_one_is_done_again(run, store, afresh, trained, monkeypatch):
    overrides = "population.inits=100000 train.epochs=1 executor.workers=1"
    interrupt(run, monkeypatch, overrides, 6)
    first, *others = sorted(store.glob("checkpoints/*/*.npz"))
    finished = sum(len(file["members"]) for file in map(np.load, others) if file["epoch"] == 1)
    first.write_bytes(first.read_bytes()[:-100])
    trained.clear()
    sweep = run(overrides)
    assert finished and member_epochs(trained) == 100000 - finished
    assert_same_bits(sweep, afresh(overrides))
