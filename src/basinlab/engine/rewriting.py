"""Evaluates a user's model with the convolutions, pooling and matrix products of the built-in networks.

The model is traced, and its operations are then applied again one by one. The fast operations want the
examples on the last axis, and transposing around each one would cost as much as the operation. So an array
stays transposed for as long as the operations that follow do not care about the order of its axes.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import cycle
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, jaxprs_in_params
from jaxtyping import Float

from basinlab.engine.compiler import on_cpu
from basinlab.engine.convolution import Windows, convolve, max_pool, patches
from basinlab.engine.layers import Product

_ELEMENTWISE = frozenset(
    """abs add and clamp convert_element_type copy cos div eq erf erfc exp expm1 ge gt integer_pow le log
    log1p logistic lt max min mul ne neg not or pow rsqrt select_n sign sin sqrt square stop_gradient sub
    tanh""".split()  # noqa: SIM905
)
_REDUCTIONS = frozenset(("reduce_sum", "reduce_max", "reduce_min"))
_MOST_POOLED = 64  # taps; the maximum of a window is unrolled


class _Stored(NamedTuple):
    """An array that is held transposed: axis i of `array` is the model's axis `axes[i]`."""

    array: Any
    axes: tuple[int, ...]

    @classmethod
    def plain(cls, array: Any) -> "_Stored":
        return cls(array, tuple(range(np.ndim(array))))

    @property
    def is_plain(self) -> bool:
        return list(self.axes) == sorted(self.axes)

    def arranged(self, axes: Sequence[int] | None = None) -> Any:
        """Returns the array with the model's axes in this order, or by default in their own."""
        axes = sorted(self.axes) if axes is None else axes
        if not self.axes or tuple(axes) == self.axes:
            return self.array
        return lax.transpose(self.array, [self.axes.index(axis) for axis in axes])


def _equations(jaxpr: Jaxpr) -> Iterator[JaxprEqn]:
    for equation in jaxpr.eqns:
        yield equation
        for inner in jaxprs_in_params(equation.params):
            yield from _equations(inner)


def _shape(variable: Any) -> tuple[int, ...]:
    return tuple(variable.aval.shape)


def _bind(equation: JaxprEqn, arrays: Sequence[Any], **changes: Any) -> list[Any]:
    primitive = equation.primitive
    with equation.ctx.manager:
        results = primitive.bind(*arrays, **primitive.get_bind_params(equation.params | changes))
    return list(results) if primitive.multiple_results else [results]


def _convolution(equation: JaxprEqn, x: _Stored, kernel: _Stored, product: Product) -> _Stored | None:
    params, dtype = equation.params, equation.outvars[0].aval.dtype  # type: ignore[attr-defined]
    if params["batch_group_count"] > 1 or not jnp.issubdtype(dtype, jnp.floating):
        return None
    (batch, *rest), kernel_axes, (out_batch, *out_rest) = params["dimension_numbers"]
    images, weights = x.arranged((*rest, batch)).astype(dtype), kernel.arranged(kernel_axes).astype(dtype)
    windows = Windows(
        images.shape[1:-1],
        weights.shape[2:],
        *(params[key] for key in ("window_strides", "padding", "rhs_dilation", "lhs_dilation")),
    )
    groups, count = params["feature_group_count"], images.shape[-1]
    one_group = partial(convolve, windows, product=product)
    matrices = weights.reshape(groups, len(weights) // groups, -1)
    inputs = images.reshape(groups, len(images) // groups, -1, count)
    maps = one_group(matrices[0], inputs[0]) if groups == 1 else jax.vmap(one_group)(matrices, inputs)
    return _Stored(maps.reshape(len(weights), *windows.out_size, count), (*out_rest, out_batch))


def _dense(equation: JaxprEqn, values: list[_Stored], product: Product) -> _Stored | None:
    """Computes a product of a matrix and a batch, as in a fully connected layer."""
    (summed, shared), dtype = equation.params["dimension_numbers"], equation.outvars[0].aval.dtype  # type: ignore[attr-defined]
    if shared[0] or len(summed[0]) != 1 or not jnp.issubdtype(dtype, jnp.floating):
        return None
    # Either operand could be taken for the matrix. One that is transposed comes from the examples.
    side = int(values[1].is_plain and values[1].array.ndim == 2)
    matrix, x, (inner,), (x_inner,) = values[side], values[1 - side], summed[side], summed[1 - side]
    if matrix.array.ndim != 2:
        return None
    free = [axis for axis in x.axes if axis != x_inner]
    columns = x.arranged((x_inner, *free)).astype(dtype)
    result = product(matrix.arranged((1 - inner, inner)).astype(dtype), columns.reshape(len(columns), -1))
    places = [sorted(free).index(axis) + 1 - side for axis in free]
    return _Stored(result.reshape(-1, *columns.shape[1:]), (len(free) * side, *places))


def _pooling(equation: JaxprEqn, x: _Stored) -> _Stored | None:
    keys = ("window_dimensions", "window_strides", "padding", "window_dilation", "base_dilation")
    settings = [tuple(equation.params[key][axis] for key in keys) for axis in x.axes]
    pooled = [place for place, each in enumerate(settings) if each != (1, 1, (0, 0), 1, 1)]
    if not pooled or math.prod(each[0] for each in settings) > _MOST_POOLED:
        return None
    shape, first, last = x.array.shape, pooled[0], pooled[-1] + 1
    windows = Windows(shape[first:last], *zip(*settings[first:last], strict=True))
    maps = x.array.reshape(math.prod(shape[:first]), -1, math.prod(shape[last:]))
    if equation.primitive.name == "reduce_window_max":
        maps = max_pool(windows, maps)
    else:
        maps = sum(jnp.unstack(patches(windows, maps), axis=1))
    return _Stored(maps.reshape(*shape[:first], *windows.out_size, *shape[last:]), x.axes)


def _custom_derivative(
    equation: JaxprEqn, values: list[_Stored], axes: tuple[int, ...], product: Product
) -> _Stored:
    """Applies a function such as `jax.nn.relu`. It and its derivative were traced for untransposed arrays."""
    shapes = tuple(jax.ShapeDtypeStruct(_shape(each), each.aval.dtype) for each in equation.invars)  # type: ignore[attr-defined]

    def evaluate(traced: ClosedJaxpr, arrays: Sequence[Array]) -> tuple[Array, ...]:
        args = [_Stored(array, value.axes) for array, value in zip(arrays, cycle(values))]
        return tuple(result.arranged(axes) for result in _evaluate(traced, args, product))

    def derivative(primals: tuple, tangents: tuple) -> Any:
        traced = jax.make_jaxpr(partial(jax.jvp, lambda *args: _bind(equation, args)[0]))(shapes, shapes)
        return evaluate(traced, (*primals, *tangents))

    function = jax.custom_jvp(lambda *arrays: evaluate(equation.params["call_jaxpr"], arrays)[0])
    function.defjvp(derivative)
    return _Stored(function(*(value.array for value in values)), axes)


def _reshaped(x: _Stored, before: tuple[int, ...], after: tuple[int, ...]) -> _Stored | None:
    """Reshapes an array, if that only adds or removes axes of length 1, or if it keeps the first axis."""
    old, new = ([axis for axis, length in enumerate(shape) if length != 1] for shape in (before, after))
    if [before[axis] for axis in old] == [after[axis] for axis in new]:
        units = [axis for axis in range(len(after)) if axis not in new]
        axes = (*units, *(new[old.index(axis)] for axis in x.axes if axis in old))
        return _Stored(x.array.reshape([after[axis] for axis in axes]), axes)
    if before[:1] == after[:1] and x.axes[-1] == 0:
        return _Stored(x.arranged(_first_last(before)).reshape(*after[1:], after[0]), _first_last(after))
    return None


def _first_last(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (*range(1, len(shape)), 0)


def _while_transposed(equation: JaxprEqn, values: list[_Stored], product: Product) -> _Stored | None:
    """Applies an operation without moving its largest transposed argument back, if it can be."""
    name, params, shape = equation.primitive.name, equation.params, _shape(equation.outvars[0])
    x = max((value for value in values if not value.is_plain), key=lambda value: value.array.size)
    if name in _ELEMENTWISE:
        return _Stored(_bind(equation, [value.arranged(x.axes) for value in values])[0], x.axes)
    if name == "custom_jvp_call" and len(equation.outvars) == 1 and len(shape) == len(x.axes):
        dtypes = [each.aval.dtype for each in (*equation.invars, *equation.outvars)]  # type: ignore[attr-defined]
        if all(jnp.issubdtype(dtype, jnp.floating) for dtype in dtypes):
            return _custom_derivative(equation, values, x.axes, product)
    if name in _REDUCTIONS:
        gone = params["axes"]
        kept = [axis for axis in x.axes if axis not in gone]
        result = _bind(equation, [x.array], axes=tuple(sorted(map(x.axes.index, gone))))[0]
        return _Stored(result, tuple(map(sorted(kept).index, kept)))
    if name == "transpose":
        return _Stored(x.array, tuple(map(params["permutation"].index, x.axes)))
    before = _shape(equation.invars[0])
    if name == "squeeze" or (name == "reshape" and params["dimensions"] is None):
        return _reshaped(x, before, shape)
    if name == "broadcast_in_dim" and math.prod(before) == math.prod(shape):
        kept = list(params["broadcast_dimensions"])
        return _reshaped(x, before, shape) if kept == sorted(kept) else None
    return None


def _as_it_is(equation: JaxprEqn, values: list[_Stored]) -> list[Any]:
    arrays = [value.arranged() for value in values]
    nested = (each for inner in jaxprs_in_params(equation.params) for each in _equations(inner))
    if not any(each.primitive.name == "dot_general" for each in (equation, *nested)):
        return _bind(equation, arrays)
    # An extra axis makes XLA put each gradient's product in the standard form that YNNPACK takes. Without it
    # the product goes to Eigen, whose rounding depends on the number of threads.
    stacked = jax.vmap(partial(_bind, equation))([jnp.asarray(array)[None] for array in arrays])
    return [result[0] for result in stacked]


def _apply(equation: JaxprEqn, values: list[_Stored], product: Product) -> list[_Stored]:
    name, result = equation.primitive.name, None
    if name == "jit":
        return _evaluate(equation.params["jaxpr"], values, product)
    if not all(math.prod(_shape(variable)) for variable in (*equation.invars, *equation.outvars)):
        pass  # an empty array
    elif name == "conv_general_dilated":
        result = _convolution(equation, values[0], values[1], product)
    elif name == "dot_general":
        result = _dense(equation, values, product)
    elif name in ("reduce_window_max", "reduce_window_sum"):
        result = _pooling(equation, values[0])
    elif not all(value.is_plain for value in values) and equation.outvars:
        result = _while_transposed(equation, values, product)
    return list(map(_Stored.plain, _as_it_is(equation, values))) if result is None else [result]


def _evaluate(traced: ClosedJaxpr, args: list[_Stored], product: Product) -> list[_Stored]:
    jaxpr = traced.jaxpr
    known = dict(
        zip((*jaxpr.constvars, *jaxpr.invars), (*map(_Stored.plain, traced.consts), *args), strict=True)
    )

    def read(variables: Sequence[Any]) -> list[_Stored]:
        return [_Stored.plain(each.val) if isinstance(each, Literal) else known[each] for each in variables]

    for equation in jaxpr.eqns:
        known.update(zip(equation.outvars, _apply(equation, read(equation.invars), product), strict=True))
    return read(jaxpr.outvars)


def convolves(jaxpr: Jaxpr) -> bool:
    """Returns whether a traced function has a convolution."""
    return any(equation.primitive.name == "conv_general_dilated" for equation in _equations(jaxpr))


def rewritten(function: Callable[[Array], Any], x: Float[Array, "batch inputs"], product: Product) -> Any:
    """Returns `function(x)`, up to rounding. On a GPU, it is called as it is.

    Args:
        function: Runs a model on a batch. Convolutions inside its own loops, branches or custom rules of
            differentiation stay as they are.
        x: The batch.
        product: What multiplies a matrix of weights and a matrix with the examples in its columns.
    """
    if not on_cpu():
        return function(x)
    traced, shapes = jax.make_jaxpr(function, return_shape=True)(x)
    results = _evaluate(traced, [_Stored(x.T, (1, 0))], product)
    return jax.tree.unflatten(jax.tree.structure(shapes), [result.arranged() for result in results])


def example_sizes(jaxpr: Jaxpr, examples: int) -> tuple[int, int]:
    """Measures a model from its trace on a batch.

    Returns:
        For one example, the multiply-adds of its convolutions and matrix products, and the number of values
        that they read and write, counting patches.
    """
    multiply_adds = values = 0
    for equation in _equations(jaxpr):
        if equation.primitive.name == "conv_general_dilated":
            kernel, outputs = _shape(equation.invars[1]), math.prod(_shape(equation.outvars[0]))
            units = kernel[equation.params["dimension_numbers"].rhs_spec[0]]
            terms = math.prod(kernel) // units
            values += outputs + outputs // units * terms * equation.params["feature_group_count"]
        elif equation.primitive.name == "dot_general":
            left, outputs = _shape(equation.invars[0]), math.prod(_shape(equation.outvars[0]))
            terms = math.prod(left[axis] for axis in equation.params["dimension_numbers"][0][0])
            values += outputs
        else:
            continue
        multiply_adds += outputs * terms
    return multiply_adds // examples, values // examples
