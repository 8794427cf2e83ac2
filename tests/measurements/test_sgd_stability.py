"""The columns of `sweep.minima` on the stability of SGD."""

import numpy as np
import pytest

LINEAR = (
    "data=linear data.size=12 data.noise=0 model=adaline order.batch_size=3 optimizer.lr=0.1 "
    "population.inits=4 train.epochs=300 census.enabled=true theory.enabled=false"
)


def test_a_linear_unit_has_the_published_criterion_and_training_is_left_in_its_minimum(run):
    sweep = run(f"{LINEAR} order=reshuffle,replacement train.epochs=300,1")
    x = np.c_[np.ones(12), sweep.data(0).inputs]
    hessians = x[:, :, None] * x[:, None]
    mean = hessians.mean(0)
    step, spread = np.eye(len(mean)) - 0.1 * mean, (hessians @ hessians).mean(0) - mean @ mean
    minima = sweep.minima.merge(sweep.cells[["cell", "order.name", "train.epochs"]])
    shares = minima["order.name"].map({"reshuffle": 9 / 33, "replacement": 1 / 3})
    expected = [np.linalg.eigvalsh(step @ step + 0.01 * share * spread)[-1] for share in shares]
    np.testing.assert_allclose(minima["sgd_stability"], expected, rtol=1e-6)
    assert (minima["sgd_stable_lr"] < minima["stable_lr"]).all() and (minima["share"] == 1).all()
    assert minima["trained_share"].tolist() == (minima["train.epochs"] == 300).astype(float).tolist()


@pytest.mark.parametrize(
    "overrides",
    [
        "data.noise=0.1",
        "loss.l2=0.01",
        *(
            pytest.param(each, marks=pytest.mark.slow)
            for each in ("optimizer=momentum", "optimizer=adam", "optimizer.schedule=cosine", "order=cyclic")
        ),
    ],
)
def test_it_is_blank_where_the_criterion_does_not_hold(run, overrides):
    minima = run(f"{LINEAR} {overrides}").minima
    assert minima["stable_lr"].notna().all() and len(minima) == 1
    assert minima.filter(like="sgd_").isna().all(axis=None) and "sgd_stability" in minima


@pytest.mark.slow
def test_full_batches_in_a_valley_have_the_range_of_two_over_the_sharpness(run):
    sweep = run(
        "data=xor model.hidden=[4] model.output=linear order=batch optimizer.lr=0.2 train.epochs=3000 "
        "population.inits=6 census.enabled=true"
    )
    (valley,) = sweep.minima.to_dict("records")
    assert valley["verdict"] == "flat" and valley["sgd_stability_max"] == 1
    assert valley["sgd_stable_lr_min"] < valley["sgd_stable_lr"] < valley["sgd_stable_lr_max"]
    for end in ("min", "max"):
        assert valley[f"sgd_stable_lr_{end}"] == pytest.approx(valley[f"stable_lr_{end}"], rel=1e-5)
