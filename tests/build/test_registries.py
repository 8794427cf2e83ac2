"""Follows the recipes of docs/development.md, with the code that is printed there."""

import re
from pathlib import Path

import numpy as np
import optax
import pytest

from basinlab import InputError
from basinlab.build import models, optimizers, orders
from basinlab.config.compose import Composer
from basinlab.engine import models as engine_models
from basinlab.engine import orders as engine_orders
from basinlab.runner.planning.plan import plan

GUIDE = (Path(__file__).parents[2] / "docs/development.md").read_text()
CURVE = "data=curve data.size=12 train.precision=float64 population.inits=3 optimizer.lr=0.02 train.epochs=5"


def defined(section, block, module):
    """The names that a block of the guide defines, if it is written in this module."""
    text = GUIDE.split(f"## {section}\n")[1].split("\n## ")[0]
    names = dict(vars(module))
    exec(re.findall(r"```python\n(.*?)```", text, re.DOTALL)[block], names)
    return names


def conf_with(folder, group, name):
    (folder / "conf" / group).mkdir(parents=True)
    (folder / "conf" / group / f"{name}.yaml").write_text(f"name: {name}\n")
    return folder / "conf"


def lms(weights, features, targets, sequence):
    weights = weights.copy()
    for i in sequence:
        weights -= 0.02 * np.outer(weights @ features[i] - targets[i], features[i])
    return weights


def test_adding_a_model(run, monkeypatch, tmp_path):
    quadratic = defined("Adding a model", 0, engine_models)["Quadratic"]
    monkeypatch.setattr(engine_models, "Quadratic", quadratic, raising=False)
    monkeypatch.setitem(models.MODELS, "quadratic", defined("Adding a model", 1, models)["QUADRATIC"])
    sweep = run(
        f"{CURVE} model=quadratic order=cyclic census.enabled=true",
        config_dir=conf_with(tmp_path, "model", "quadratic"),
    )
    x, y = sweep.data(0).inputs[:, 0], sweep.data(0).targets[:, 0]
    expected = lms(sweep.weights(0, "start"), np.vander(x, 3, increasing=True), y, [*range(len(x))] * 5)
    np.testing.assert_allclose(sweep.weights(0), expected, atol=1e-12)
    np.testing.assert_allclose(sweep.weights(0, "settled"), [np.polyfit(x, y, 2)[::-1]] * 3, atol=1e-6)
    assert not sweep.listing(0).config["theory.enabled"]  # which is for a linear unit


def test_adding_an_order(run, monkeypatch, tmp_path):
    order = defined("Adding an order", 0, engine_orders)["BACK_AND_FORTH"]
    monkeypatch.setitem(orders.ORDERS, "back_and_forth", orders.OrderKind(lambda node: order))
    sweep = run(
        f"{CURVE} model=adaline order=back_and_forth",
        config_dir=conf_with(tmp_path, "order", "back_and_forth"),
    )
    x, y = sweep.data(0).inputs[:, 0], sweep.data(0).targets[:, 0]
    forth = list(range(len(x)))
    sequence = (forth + forth[::-1]) * 2 + forth
    expected = lms(sweep.weights(0, "start"), np.vander(x, 2, increasing=True), y, sequence)
    np.testing.assert_allclose(sweep.weights(0), expected, atol=1e-12)


def test_adding_an_optimizer(run, monkeypatch):
    def scaled(learning_rate, factor=1.0):
        return optax.sgd(learning_rate * factor)

    monkeypatch.setitem(optimizers.OPTIMIZERS, "scaled", optimizers.OptimizerKind(scaled, 0.005))
    sweep = run(
        f"{CURVE} model=adaline order=cyclic optimizer.name=scaled +optimizer.factor=4 optimizer.lr=auto"
    )
    x, y = sweep.data(0).inputs[:, 0], sweep.data(0).targets[:, 0]
    expected = lms(sweep.weights(0, "start"), np.vander(x, 2, increasing=True), y, [*range(len(x))] * 5)
    np.testing.assert_allclose(sweep.weights(0), expected, atol=1e-12)


@pytest.mark.parametrize("group", ["model", "order", "optimizer"])
def test_a_config_file_without_a_registration_is_an_error(run, tmp_path, group):
    with pytest.raises(InputError, match=f"{group}.name=novel"):
        run(f"{group}=novel", config_dir=conf_with(tmp_path, group, "novel"))


@pytest.mark.parametrize(
    "optimizer",
    [
        "optimizer.name=dpsgd +optimizer.l2_norm_clip=1e9 +optimizer.noise_multiplier=0",
        "optimizer.name=noisy_sgd +optimizer.eta=0",
        "optimizer._target_=optax.sgd",
    ],
)
def test_sgd_under_another_name_gets_the_learning_rate_of_sgd(optimizer):
    plain, other = (plan(Composer().cells(f"data=iris {each}".split()))[0] for each in ("", optimizer))
    assert other.spec.optimizer.lr == plain.spec.optimizer.lr > optimizers.USUAL_LEARNING_RATE
