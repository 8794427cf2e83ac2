"""`basinlab.run` with dictionaries, grids and objects, and what a sweep needs after `load`."""

import re
import shlex
import sys
from functools import partial
from importlib import import_module

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from commands import assert_same_bits, trained  # noqa: F401

import basinlab
from basinlab import InputError
from basinlab.cli import main

X = np.random.default_rng(0).normal(3, 2, (30, 2))
Y = 10 + X[:, 0] * X[:, 1]


def small(store, **more):
    plain = {"census.enabled": False, "figures.enabled": False, "population.inits": 3, "train.epochs": 2}
    return {"store": store, **plain, **more}


def keys(sweep):
    return [each.key for each in sweep.manifest.cells]


def words(sweep):
    return shlex.split(sweep.provenance["command"])[3:]


def scaled_error(factor):
    return lambda outputs, targets: factor * jnp.sum((outputs - targets) ** 2)


class Linear:
    def __init__(self, gain=1.0):
        self.gain = gain

    def init(self, key, inputs, outputs):
        return {"bias": jnp.zeros(outputs), "matrix": jnp.zeros((outputs, inputs))}

    def apply(self, weights, x):
        return self.gain * (weights["matrix"] @ x) + weights["bias"]


def own_objects(gain=0.5, factor=0.25, momentum=0.5, shift=1):
    return {
        "model": Linear(gain),
        "loss": scaled_error(factor),
        "optimizer": lambda lr: optax.sgd(lr, momentum),
        "order": lambda view: jnp.roll(jnp.arange(view.examples), shift),
    }


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    settings = small(tmp_path_factory.mktemp("own"), **{"optimizer.lr": 0.05})
    return basinlab.run(settings, data=(X, Y), quiet=True, **own_objects())


def test_a_dictionary_and_a_grid_are_the_command(store, run, trained):  # noqa: F811
    typed = run("population.inits=3 train.epochs=2 'model.hidden=[3]' optimizer.lr=0.1,1 seed=0,1")
    trained.clear()
    grid = {"optimizer.lr": np.array([0.1, 1]), "seed": range(2)}
    sweep = basinlab.run(small(store, model={"hidden": (3,)}, seed=7), grid=grid, quiet=True)
    assert keys(sweep) == keys(typed) and sweep.varied == ["optimizer.lr", "seed"] and not trained
    assert keys(basinlab.run(words(sweep), quiet=True)) == keys(typed)


def test_a_function_of_a_module_is_its_target_in_a_command(store, tmp_path, monkeypatch):
    (tmp_path / "api_losses.py").write_text(
        "def absolute(outputs, targets):\n    return abs(outputs - targets).sum()"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "api_losses", raising=False)
    sweep = basinlab.run(
        small(store), loss=import_module("api_losses").absolute, optimizer=optax.adam, quiet=True
    )
    assert {"loss._target_=api_losses.absolute", "optimizer._target_=optax.adam"} <= set(words(sweep))
    assert main(["run", "-q", *words(sweep)]) == 0
    again = basinlab.load(store=store)
    assert again.id != sweep.id and keys(again) == keys(sweep)
    np.testing.assert_allclose(again.landscape(0).loss(again.weights(0)), sweep.members["loss"], 1e-5)


def test_objects_train_as_a_numpy_loop_does(own):
    data, (bias, *matrix) = own.data(0), own.weights(0, "start")[0].astype(float)
    weights, velocity = np.array([bias, *matrix]), 0
    for index in np.tile(np.roll(np.arange(30), 1), 2):
        features = np.array([1, *0.5 * data.inputs[index]])
        velocity = 0.5 * velocity + 0.5 * (weights @ features - data.targets[index, 0]) * features
        weights = weights - 0.05 * velocity
    np.testing.assert_allclose(own.weights(0)[0], weights, 1e-4)


@pytest.mark.parametrize("change", [{}, {"gain": 0.6}, {"factor": 0.3}, {"momentum": 0.6}, {"shift": 2}])
def test_a_stored_cell_serves_only_closures_over_the_same_values(own, change):
    settings = small(str(own.store.location), **{"optimizer.lr": 0.05})
    assert basinlab.dry_run(settings, data=(X, Y), **own_objects(**change))["stored"][0] == (not change)


def test_a_closure_whose_array_changes_in_place_is_trained_anew(store):
    factors = np.ones(5000, np.float32)

    def loss(outputs, targets):
        return jnp.asarray(factors).mean() * jnp.sum((outputs - targets) ** 2)

    sweep = basinlab.run(small(store), loss=loss, quiet=True)
    factors[2500] = 2
    assert not basinlab.dry_run(small(store), loss=loss)["stored"][0]
    with pytest.raises(InputError, match="has changed since cell 0"):
        sweep.landscape(0)


def test_a_loaded_sweep_says_what_it_needs_and_checks_what_it_gets(own):
    loaded, objects = basinlab.load(own.id, str(own.store.location)), own_objects()
    assert "3 members" in repr(loaded)
    with pytest.raises(InputError, match="Pass it again as model="):
        loaded.predict(0, X)
    with pytest.raises(InputError, match="Pass it again as loss="):
        loaded.landscape(0, model=objects["model"])
    with pytest.raises(InputError, match="model=…, loss=…, optimizer=…, order=…"):
        loaded.replay(0, 1)
    np.testing.assert_array_equal(loaded.predict(0, X, model=objects["model"]), own.predict(0, X))
    whole = basinlab.load(own.id, str(own.store.location), **objects)
    np.testing.assert_array_equal(whole.replay(0, 1).weights[-1], own.weights(0)[1])

    # A change of 0.01% would pass any comparison of the losses.
    with pytest.raises(InputError, match="another model"):
        loaded.network(0, 0, model=Linear(0.50005))
    with pytest.raises(InputError, match="another loss"):
        whole.landscape(0, loss=scaled_error(0.250025))
    with pytest.raises(InputError, match="pass the same optimizer and order"):
        whole.replay(0, 1, order=own_objects(shift=2)["order"])
    with pytest.raises(TypeError, match="modle"):
        loaded.predict(0, X, modle=Linear())


def test_after_an_upgrade_the_losses_tell_objects_apart(own, monkeypatch):
    monkeypatch.setattr("basinlab.runner.keys.code", lambda places: "another version")
    assert own.predict(0, X).shape == (3, 30, 1)
    with pytest.raises(InputError, match="now have another loss"):
        own.predict(0, X, model=Linear(0.7))


def test_the_recorded_command_refuses_without_the_same_objects(own):
    with pytest.raises(InputError, match="is an object from Python"):
        basinlab.dry_run(words(own), data=(X, Y))
    with pytest.raises(InputError, match="your own code differs"):
        basinlab.dry_run(words(own), data=(X, Y), **own_objects(factor=1))
    assert basinlab.run(words(own), data=(X, Y), quiet=True, **own_objects()).provenance == own.provenance


def test_a_grid_can_mix_names_and_closures(store):
    losses = [scaled_error(0.5), scaled_error(1.5)]
    settings, grid = small(store, **{"optimizer.lr": 0.5}), {"loss": ["mse", *losses]}
    sweep = basinlab.run(settings, grid=grid, quiet=True)
    assert sweep.settings()["loss.name"].tolist() == ["mse", "python:lambda", "python:lambda-2"]
    first = sweep.curves.query("epoch == 0").groupby("cell")["loss"].mean()
    np.testing.assert_allclose(first / first[0], [1, 1, 3], 1e-5)
    loaded = basinlab.load(store=store, loss=losses)
    np.testing.assert_allclose(
        loaded.landscape(2).loss(sweep.weights(2)), sweep.cell_members(2)["loss"], 1e-5
    )
    with pytest.raises(InputError, match="the same grid"):
        basinlab.dry_run(words(sweep))
    assert basinlab.dry_run(words(sweep), grid=grid)["stored"].all()


def test_a_list_of_grids_is_their_union(store):
    grid = [{"optimizer": ["sgd"], "optimizer.lr": [0.1, 1]}, {"optimizer": ["adam"]}]
    cells = basinlab.dry_run(small(store), grid=grid)
    assert cells[["optimizer.name", "optimizer.lr"]].values.tolist() == [
        ["sgd", 0.1],
        ["sgd", 1],
        ["adam", 0.01],
    ]


def test_a_ready_made_optimizer_has_no_learning_rate_to_report(store):
    ready = basinlab.run(small(store), optimizer=optax.sgd(0.25), quiet=True)
    named = basinlab.run(small(store, **{"optimizer.lr": 0.25}), quiet=True)
    np.testing.assert_allclose(ready.weights(0), named.weights(0), 1e-5)
    assert ready.configs[0]["optimizer.lr"] is None


def test_a_partial_keeps_the_arguments_that_it_was_given(store):
    def wide(hidden):
        model = Linear()
        model.init = lambda key, inputs, outputs: (
            Linear().init(key, inputs, outputs) | {"z": jnp.zeros(hidden)}
        )
        return model

    assert basinlab.dry_run(small(store), model=partial(wide, hidden=(7,)))["weights"][0] == 3 + 7


def test_held_out_arrays_are_scored_and_are_part_of_the_recorded_command(store):
    sets = {"validation": (X[20:25], Y[20:25]), "test": (X[25:], Y[25:])}
    sweep = basinlab.run(small(store), data=(X[:20], Y[:20]), quiet=True, **sets)
    for name, (x, y) in sets.items():
        errors = np.sqrt(((sweep.predict(0, x)[..., 0] - y) ** 2).mean(1))
        np.testing.assert_allclose(sweep.members[f"{name}_rmse"], errors, 1e-4)
    with pytest.raises(InputError, match=r"its data, .* differ"):
        basinlab.dry_run(words(sweep), data=(X[:20], Y[:20]), validation=sets["test"], test=sets["test"])


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({"optimizer.lr": [0.1, 1]}, {}, "optimizer.lr=[0.1, 1]: it takes one value"),
        ({"model.hidden": [[2], [3]]}, {}, "grid="),
        ({"optimizer": ["sgd", "adam"]}, {}, "optimizer takes one value, and was given a list of 2"),
        (["optimizer=[sgd,adam]"], {}, "optimizer takes one value, and not a list"),
        ({}, {"model": [Linear(), Linear()]}, "grid={'model'"),
        ({}, {"grid": {"optimizer.lr": 0.1}}, "a list of one or more values for optimizer.lr"),
        ({}, {"grid": {"data": "iris"}}, "a list of one or more values for data"),
        ({}, {"grid": {"seed": range(10**9)}}, "more than 100,000 cells"),
        ({}, {"grid": {"loss": ["mse"]}, "loss": scaled_error(1)}, "loss is given twice"),
        ({"optimizer.rate": 1}, {}, "optimizer.rate is not a key"),
        ({"model.activation": jax.nn.relu}, {}, "model.activation takes a number, text"),
        ({"data": (X, Y)}, {}, "your own examples in data="),
        ({}, {"loss": 3}, "loss takes the name of a built-in one"),
        ({}, {"loss": lambda outputs, targets: outputs}, "one number for an example"),
        ({}, {"optimizer": optax.adam(1.0), "grid": {"optimizer.lr": [1, 2]}}, "would have no effect"),
        ({}, {"optimizer": partial(optax.adam, learning_rate=1)}, "would replace the learning_rate"),
        ({}, {"metrics": [lambda params, landscape: 0.0]}, "a name for each function"),
        ({}, {"data": (X, Y), "test": (np.ones((4, 3)), Y[:4])}, "test"),
        ("seed=1", {}, "must be a dictionary"),
    ],
)
def test_a_fault_is_named_before_any_training(settings, arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=re.escape(message)):
        basinlab.run(settings, quiet=True, **arguments)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_objects_give_the_same_bits_on_dask_workers(store, tmp_path):
    offset = np.arange(3.0)
    objects = own_objects() | {"metrics": {"far": lambda params, landscape: params["bias"][0] + offset.sum()}}
    here = basinlab.run(small(tmp_path / "here"), data=(X, Y), quiet=True, **objects)
    settings = small(store, executor="dask", **{"executor.workers": 1})
    assert_same_bits(basinlab.run(settings, data=(X, Y), quiet=True, **objects), here)
