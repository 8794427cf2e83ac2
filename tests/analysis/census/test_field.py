"""The field's derivatives, whole and in chunks, against JAX's of the formula written out."""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from basinlab.analysis.census import chunks, values
from basinlab.analysis.census.field import Field
from basinlab.engine.compiler import arithmetic, compile_once, lower
from basinlab.engine.landscape import Landscape, Objective
from basinlab.engine.models import Network

ROUNDING = 0.05


@dataclass(frozen=True)
class Waves:
    def init(self, key, inputs, outputs):
        return [jnp.zeros((5, inputs + 1)), jnp.zeros((outputs, 6))]

    def apply(self, weights, x):
        return weights[1] @ jnp.r_[1, jnp.sin(weights[0] @ jnp.r_[1, x])]


def layers(landscape, flat):
    """The pre-activations of each layer, with the shape (examples, units)."""
    model, x, found = landscape.objective.model, landscape.inputs, []
    for layer in landscape.objective.unflatten(flat):
        found.append(z := x @ layer[:, -x.shape[1] :].T + layer[:, 0] * getattr(model, "bias", True))
        band = ROUNDING * jnp.sqrt((z**2).mean(0))
        relu = band * jnp.logaddexp(z / band, 0)
        x = {"relu": relu, "tanh": jnp.tanh(z), None: jnp.sin(z)}[getattr(model, "activation", None)]
    return found


def written_out(landscape, flat):
    logits = layers(landscape, flat)[-1]
    return -(landscape.targets * jax.nn.log_softmax(logits)).sum(1).mean() + landscape.l2 * flat @ flat / 2


@pytest.mark.parametrize(
    ("model", "l2", "chunked"),
    [
        (Network((4,), "relu"), 0.0, False),
        (Network((4,), "relu", bias=False), 0.0, True),
        pytest.param(Network((4,), "relu"), 0.1, True, marks=pytest.mark.slow),
        pytest.param(Network((3, 3), "relu"), 0.0, True, marks=pytest.mark.slow),
        pytest.param(Network((3, 3), "tanh"), 0.1, True, marks=pytest.mark.slow),
        pytest.param(Waves(), 0.1, True, marks=pytest.mark.slow),
    ],
)
def test_the_derivatives_are_those_of_the_formula(model, l2, chunked, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_VALUES", 1 if chunked else 2**22)  # 16 examples, which leave a rest
    rng, objective = np.random.default_rng(0), Objective(model, 4, 3, "softmax", "cross_entropy")
    inputs = rng.normal(size=(53, 4)) @ rng.normal(size=(4, 4)) + 1
    landscape = Landscape(objective, inputs, np.eye(3)[rng.integers(3, size=53)], l2)
    field, point = Field.of(landscape, ROUNDING), rng.normal(0, 0.5, objective.size)

    def formula(flat):
        return written_out(landscape, flat)

    with jax.enable_x64(True):
        expected = jax.jit(lambda w: (*jax.value_and_grad(formula)(w), jax.hessian(formula)(w)))(point)
        found = jax.jit(lambda w: (*field.expand(w), field.gradient(w)))(point[:, None])
        *hidden, logits = map(np.asarray, jax.jit(lambda w: layers(landscape, w))(point))
    for ours, theirs in zip(found, (*expected, expected[1]), strict=True):
        np.testing.assert_allclose(ours[..., 0], theirs, rtol=0, atol=1e-13 * np.abs(theirs).max())

    if isinstance(model, Network):
        z = np.hstack([*hidden, logits - logits.max(1, keepdims=True)])
        np.testing.assert_allclose(values.extremes(field, point[None])[0], [z.min(0), z.max(0)], atol=1e-12)
    if getattr(model, "activation", None) == "relu":
        z = np.hstack(hidden)
        margin = (abs(z) / np.sqrt((z**2).mean(0))).min()
        assert values.margins(field, point[None]) == pytest.approx([margin])
    else:
        outputs = values.outputs(replace(field, rounding=np.zeros(())), point[None])[0]
        np.testing.assert_allclose(outputs, np.exp(logits) / np.exp(logits).sum(1, keepdims=True))


def second_derivatives(_, field, block):
    product = field.hessian_times(block)
    return field.expand(block), jax.lax.fori_loop(0, 10, lambda _, vector: product(vector), block)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model", [Network((16, 16)), Network((16, 16), "relu"), Network((1000,), "relu"), Waves()], ids=str
)
def test_the_second_derivatives_hold_no_activations_of_all_the_examples(model):
    """The compiler says how much memory a program needs, so nothing has to run."""
    objective, needs = Objective(model, 2, 1), []
    for examples in (200_000, 800_000):
        inputs = np.random.default_rng(0).normal(size=(examples, 2))
        field = Field.of(Landscape(objective, inputs, inputs[:, :1]), ROUNDING)
        with arithmetic("float64"):
            lowered = lower(second_derivatives, None, field, np.zeros((objective.size, 1)))
            needs.append(compile_once(lowered, True, quickly=True).memory_analysis().temp_size_in_bytes)
    assert needs[1] < 1.5 * needs[0]
