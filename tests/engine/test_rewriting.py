"""A model with its convolutions, pooling and products replaced, against the model as it was written."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from jax import lax

from basinlab.engine import layers
from basinlab.engine.compiler import arithmetic
from basinlab.engine.convolution import PADDING, Windows
from basinlab.engine.rewriting import convolves, rewritten

CHANNELS_LAST = ("NHWC", "HWIO", "NHWC")


@given(
    st.integers(1, 9),
    st.integers(1, 4),
    st.integers(1, 3),
    *[st.integers(-1, 3)] * 2,
    *[st.integers(1, 3)] * 2,
)
def test_the_tables_hold_the_windows_of_a_padded_signal(
    size, kernel, stride, before, after, dilation, spread
):
    signal = np.full((size - 1) * spread + 1, PADDING)
    signal[::spread] = range(size)
    signal = np.pad(signal, 3, constant_values=PADDING)[3 - before : len(signal) + 3 + after]
    span = (kernel - 1) * dilation + 1
    assume(span <= len(signal))
    windows = Windows((size,), (kernel,), (stride,), ((before, after),), (dilation,), (spread,))
    expected = np.lib.stride_tricks.sliding_window_view(signal, span)[::stride, ::dilation]
    np.testing.assert_array_equal(windows.sources.T, expected)
    for position, readers in enumerate(windows.readers.T):
        assert set(readers) - {PADDING} == set(np.flatnonzero(position == expected.T))


def conv(x, w, strides=(1, 1), padding="SAME", form=CHANNELS_LAST, **options):
    return lax.conv_general_dilated(x, w, strides, padding, dimension_numbers=form, **options)


def grouped_and_pooled(w, x):
    x = conv(x, w((3, 2, 2, 6)), (2, 1), ((2, 0), (-1, 1)), rhs_dilation=(1, 2), feature_group_count=2)
    x = lax.reduce_window(jax.nn.gelu(x), -jnp.inf, lax.max, (1, 2, 3, 1), (1, 1, 2, 1), "SAME")
    return jax.nn.relu(x - x.mean((0, 1, 2))).reshape(len(x), -1) @ w((54, 3))


def transposed_and_depthwise(w, x):
    x = lax.conv_transpose(x, w((2, 3, 4, 3)), (2, 1), "VALID")
    x = jax.nn.softplus(conv(x, w((3, 3, 1, 3)), feature_group_count=3)) + x
    x = lax.reduce_window(x, 0.0, lax.add, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")
    return jnp.concatenate([x.max((1, 2)), jnp.einsum("bhwc,kc->hbkw", x, w((2, 3))).sum((0, 3))], 1)


def one_example_with_channels_first(w, x):
    def one(image):
        y = conv(image.transpose(2, 0, 1)[None], w((5, 4, 3, 3)), form=("NCHW", "OIHW", "NCHW"))[0]
        y = jax.nn.standardize(jax.nn.relu6(y + w((5, 1, 1))), axis=0)
        return w((3, 210)) @ jnp.where(y > 0, y, jnp.logaddexp(y, w((7,)))).ravel()

    return jax.vmap(one)(x)


def attention_and_a_loop(w, x):
    x = conv(x, w((1, 3, 4, 4)), padding="VALID").reshape(len(x), -1, 4)
    x = jax.nn.softmax(x @ w((4, 4)) @ x.swapaxes(1, 2)) @ x
    matrix = w((4, 4))
    return lax.scan(lambda h, row: (jnp.tanh(h @ matrix + row), None), x[:, 0], x.swapaxes(0, 1))[0]


@pytest.mark.parametrize(
    "model",
    [
        grouped_and_pooled,
        *(
            pytest.param(each, marks=pytest.mark.slow)
            for each in (transposed_and_depthwise, one_example_with_channels_first, attention_and_a_loop)
        ),
    ],
)
def test_values_and_derivatives_are_those_of_the_model_as_written(model):
    random = np.random.default_rng(0)
    flat, x = random.normal(size=900) / 2, random.normal(size=(5, 6 * 7 * 4))

    def as_written(flat, x):
        return model(
            lambda shape: flat[sum(shape) :][: np.prod(shape)].reshape(shape), x.reshape(-1, 6, 7, 4)
        )

    def fast(flat, x, product=layers.times):
        return rewritten(lambda x: as_written(flat, x), x, product)

    def derivatives(function):
        def loss(flat):
            return jnp.sin(function(flat, x)).sum()

        return jax.jit(lambda flat: (function(flat, x), *jax.jvp(jax.grad(loss), (flat,), (flat,))))(flat)

    with arithmetic("float64"):
        assert not convolves(jax.make_jaxpr(fast)(flat, x).jaxpr)
        expected = derivatives(as_written)
        for function in (fast, lambda *args: fast(*args, layers.columns_product)):
            for got, wanted in zip(derivatives(function), expected, strict=True):
                np.testing.assert_allclose(got, wanted, rtol=1e-9, atol=1e-9)
