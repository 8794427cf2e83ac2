"""XLA's private options and attributes, which a new release of JAX can drop or ignore without a message."""

import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import basinlab
from basinlab.engine import compiler
from basinlab.engine.layout import Layout

pytestmark = pytest.mark.skipif(not compiler.on_cpu(), reason="the options are those of XLA's CPU backend")


def dispatched_loops(executable):
    """Counts the loops that XLA's runtime steps through, which are those outside every kernel."""
    text = executable.as_text()
    bodies = dict(re.findall(r"^(?:ENTRY )?(%\S+) \(.*?\{\n(.*?)^\}", text, re.MULTILINE | re.DOTALL))

    def count(name):
        lines = [line for line in bodies[name].splitlines() if 'xla_cpu_small_call="true"' not in line]
        called = [each for line in lines for each in re.findall(r"%[\w.-]+", line) if each in bodies]
        return sum(" while(" in line for line in lines) + sum(map(count, called))

    return count(re.search(r"^ENTRY (%\S+)", text, re.MULTILINE)[1])


@pytest.fixture
def executables(monkeypatch):
    """The programs that a run compiles for its layout, by name."""
    found, usual = {}, Layout.compile

    def noted(layout, lowered):
        found[re.match(r"module @jit_+(\w+)", lowered.as_text())[1]] = program = usual(layout, lowered)
        return program

    monkeypatch.setattr(Layout, "compile", noted)
    return found


@pytest.mark.parametrize(
    "overrides",
    [
        "population.inits=300",
        "data=iris optimizer=adam optimizer.schedule=cosine train.stop_grad=1e-9 population.inits=8",
        "data=digits model.hidden=[32] model.activation=relu optimizer=momentum population.inits=4",
        "model=perceptron order=replacement population.inits=8",
    ],
)
def test_training_is_one_kernel(run, executables, overrides):
    run(f"{overrides} train.epochs=1")
    assert dispatched_loops(executables["advance"]) == 0


def test_an_order_that_sorts_leaves_the_updates_in_a_kernel(run, executables):
    """Only the loops over blocks and over epochs hold the sort."""
    run("data=iris order=sorted order.by=loss population.inits=64 train.epochs=1")
    assert dispatched_loops(executables["advance"]) == 2


def test_training_without_the_attribute_is_noticed_and_gives_the_same_weights(
    run, executables, monkeypatch, tmp_path
):
    overrides = "data=iris train.epochs=2 train.precision=float64 population.inits=8"
    usual = run(overrides)
    monkeypatch.setattr(compiler, "set_xla_metadata", lambda value, **attributes: value)
    monkeypatch.setattr(compiler, "_lowered", compiler._lowered.__wrapped__)
    # XLA makes a kernel of some loops unasked, and JAX 0.12 of all of these.
    passes = f"{compiler._SERIAL},small-while-loop-hoisting"
    monkeypatch.setitem(compiler._KERNEL_OPTIONS, "xla_disable_hlo_passes", passes)
    slow = run(f"{overrides} store={tmp_path}/other")
    assert dispatched_loops(executables["advance"]) > 0
    np.testing.assert_allclose(slow.weights(0), usual.weights(0), rtol=1e-10)


def test_a_users_code_is_compiled_again_only_when_it_has_changed(run, executables):
    def trained(factor, seed):
        def optimizer(learning_rate, a=1.0, b=3.0):
            return optax.sgd(learning_rate * {"a": a, "b": b}[factor])

        settings = f"data=iris order=batch train.epochs=2 population.inits=2 seed={seed}"
        sweep = run(f"{settings} +optimizer.a=1.0 +optimizer.b=3.0", optimizer=optimizer)
        return sweep.weights(0), executables["advance"]

    (first, program), (_, again), (edited, other) = trained("a", 0), trained("a", 1), trained("b", 0)
    assert again is program and other is not program
    assert not np.allclose(edited, first)


def test_programs_that_differ_only_in_the_argument_that_they_read_stay_apart():
    def pick(index, arrays):
        return 2 * arrays[index]

    arrays = [np.float32([1]), np.float32([5])]
    programs = [compiler.compile_once(compiler.lower(pick, index, arrays), True) for index in (0, 1)]
    assert [program(arrays).item() for program in programs] == [2, 10]


def doubled():
    return jax.jit(lambda x: 2 * x).lower(jnp.ones(3))


def test_options_that_xla_no_longer_has_are_left_out_and_the_rest_are_kept(monkeypatch):
    monkeypatch.setattr(compiler, "_removed_options", set())
    gone = {"xla_cpu_gone": True, "xla_cpu_gone_too": 1}
    assert compiler._compile_with(doubled(), gone)(jnp.arange(3.0)).tolist() == [0, 2, 4]
    with pytest.raises(jax.errors.JaxRuntimeError, match="xla_cpu_prefer_vector_width"):
        compiler._compile_with(doubled(), gone | {"xla_cpu_prefer_vector_width": "wide"})


def test_this_xla_has_every_option_that_the_bits_or_the_speed_depend_on():
    for matrix in (False, True):
        compiler.compile_once(doubled(), matrix, short_loops=True, quickly=True)
    assert compiler._removed_options <= compiler._QUICK_OPTIONS.keys()


@pytest.mark.parametrize(
    "wrap", [compiler.one_kernel, lambda function, x: function(x)], ids=["asked", "unasked"]
)
def test_a_barrier_in_a_small_loop_never_ends_up_in_a_kernel(wrap):
    """XLA would abort the process."""

    def loop(x):
        return jax.lax.fori_loop(0, 5, lambda _, x: jnp.add(*jax.lax.optimization_barrier((x, 2 * x))), x)

    program = compiler.compile_once(jax.jit(lambda x: wrap(loop, x)).lower(jnp.ones(3)), True)
    assert program(jnp.arange(3.0)).tolist() == [0, 243, 486]
    assert "opt-barrier" in program.as_text()


def test_one_module_names_xlas_options():
    files = Path(basinlab.__file__).parent.rglob("*.py")
    assert [file.name for file in files if "xla_" in file.read_text("utf-8")] == ["compiler.py"]
