"""Compiles programs so that they run fast and give the same bits on any number of threads.

This is the only module that names XLA's private options and attributes. An option that the installed XLA no
longer has is left out. Every option is set for one program at a time, so nothing needs `XLA_FLAGS`, or
depends on whether JAX had started before basinlab was imported.
"""

import os
import re
import sys
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from hashlib import sha256
from typing import Any
from weakref import WeakValueDictionary

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import Jaxpr, jaxprs_in_params
from jax.stages import Compiled, Lowered

# Eigen's matrix products and YNNPACK's reductions round differently as the thread pool grows.
# YNNPACK's matrix products and XLA's own reductions do not.
# xla_cpu_copy_insertion_use_region_analysis saves a copy of the weights, but miscompiles a kernel's loops.
_SERIAL = "cpu-parallel-task-assigner"
_OPTIONS: dict[str, Any] = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_parallel_codegen_split_count": 1,  # splitting a module costs a fifth more processor time
}
# XLA's older emitters compiled the census's gradient flow in half the time, to code as fast. JAX 0.11 has
# dropped them.
_QUICK_OPTIONS = {"xla_cpu_use_fusion_emitters": False}
_KERNEL_OPTIONS = _OPTIONS | {
    "xla_cpu_experimental_ynn_fusion_type": "",
    "xla_disable_hlo_passes": _SERIAL,
    **_QUICK_OPTIONS,
}
_MATRIX_OPTIONS = _OPTIONS | {
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
    "xla_disable_hlo_passes": f"{_SERIAL},transpose-folding",
}
# Without the first of these passes, an optimization barrier also stops fusion, which `engine.convolution`
# relies on. The second makes a kernel of any small loop, and XLA aborts on a kernel that holds a barrier.
_AGAINST_BARRIERS = "cse_barrier_expander,small-while-loop-hoisting"
# This pass makes a long sum more accurate, and up to 8 times as slow.
_LONG_SUMS = "tree_reduction_rewriter"

# The operations that XLA can emit inside one kernel. Sorts, scatters, convolutions, library calls and
# optimization barriers cannot.
_KERNEL_PRIMITIVES = frozenset(
    """abs acos add add_any and argmax argmin asin atan atan2 broadcast_in_dim ceil clamp concatenate cond
    convert_element_type copy cos cosh custom_jvp_call custom_vjp_call div dot_general dynamic_slice
    dynamic_update_slice eq erf erf_inv exp exp2 expm1 floor gather ge gt integer_pow iota is_finite jit le
    log log1p logistic lt max min mul mulhi ne neg not one_minus_square or pad pow
    reduce_and reduce_max reduce_min reduce_or reduce_prod reduce_sum rem reshape rev round rsqrt scan
    select_n shift_left shift_right_arithmetic shift_right_logical sign sin sinh slice split sqrt square
    squeeze stack stop_gradient sub tan tanh transpose unstack while xor""".split()  # noqa: SIM905
)

# LAPACK on a batch of matrices waits on XLA's thread pool from inside it. Two such programs can deadlock.
_BATCHED_LAPACK = re.compile(r'@lapack_.*num_batch_dims = "[1-9]')

# JAX's settings that change random draws or rounding, and that it offers no way to fix for one thread.
_PROCESS_SETTINGS = (
    "jax_random_seed_offset",
    "jax_high_dynamic_range_gumbel",
    "jax_disable_jit",
    "jax_disable_most_optimizations",
    "jax_optimization_level",
    "jax_exec_time_optimization_effort",
    "jax_use_direct_linearize",
    "jax_use_simplified_jaxpr_constants",
)
# XLA's flags for diagnostics, threads and paths. Any other may change the rounding.
_HARMLESS_FLAG = re.compile(
    r"-*(xla_dump_|xla_force_host_platform_device_count|xla_cpu_multi_thread_eigen|xla_gpu_cuda_data_dir"
    r"|in(tra|ter)_op_parallelism_threads)"
)

_compiling, _in_lapack = threading.Lock(), threading.Lock()
_removed_options: set[str] = set()  # those that the installed XLA has refused
_distinct_programs: WeakValueDictionary[Hashable, Lowered] = WeakValueDictionary()


@contextmanager
def arithmetic(dtype: np.dtype | str) -> Iterator[None]:
    """Fixes this thread's precision and random number generator, whatever JAX is set to.

    Inside the context, JAX computes in `dtype` and never in TF32. The settings that JAX offers no way to fix
    for one thread are listed by `process_settings`.
    """
    with (
        jax.enable_x64(np.dtype(dtype) == np.float64),
        jax.default_matmul_precision("highest"),
        jax.default_prng_impl("threefry2x32"),
        jax.threefry_partitionable(True),
        jax.softmax_custom_jvp(False),
    ):
        yield


def process_settings() -> tuple[str, ...]:
    """Lists the settings of this process that can change a result, and that `arithmetic` cannot fix.

    Returns:
        JAX's settings as `name=value`, and then the flags in `XLA_FLAGS`. They are part of a cell's key.
    """
    values, flags = jax.config.values, os.environ.get("XLA_FLAGS", "").split()
    return (
        *(f"{name}={values.get(name)}" for name in _PROCESS_SETTINGS),
        *(flag for flag in flags if not _HARMLESS_FLAG.match(flag)),
    )


def on_cpu() -> bool:
    """Returns whether JAX runs programs on the CPU."""
    return jax.default_backend() == "cpu"


def has_fast_vector_products() -> bool:
    """Returns whether XLA vectorizes a matrix-vector product inside a kernel. Only its older emitters do."""
    return jax.__version_info__ < (0, 11) or not on_cpu()


def _fits_a_kernel(jaxpr: Jaxpr) -> bool:
    return all(
        equation.primitive.name in _KERNEL_PRIMITIVES
        and all(map(_fits_a_kernel, jaxprs_in_params(equation.params)))
        for equation in jaxpr.eqns
    )


def reads_its_argument(function: Callable[[Any], Any], argument: Any) -> bool:
    """Returns whether any operation leads from the argument to the result."""
    traced = jax.make_jaxpr(function)(argument).jaxpr
    reached = set(map(id, traced.invars))
    for equation in traced.eqns:
        if reached.intersection(map(id, equation.invars)):
            reached.update(map(id, equation.outvars))
    return bool(reached.intersection(map(id, traced.outvars)))


def one_kernel(function: Callable[..., Any], *args: Any) -> Any:
    """Calls `function(*args)` so that it compiles to one native function, with its loops inside it.

    XLA's runtime usually dispatches each fused operation separately, which takes longer than a small
    network's whole update. A function that cannot be one kernel is called in that usual way.

    Args:
        function: A function that JAX can trace.
        *args: Its arguments, as pytrees of traced arrays.

    Returns:
        What the function returns.
    """
    traced, shapes = jax.make_jaxpr(function, return_shape=True)(*args)
    # XLA aborts on a kernel that is handed a constant array, so those stay inside it.
    outer = [i for i, const in enumerate(traced.consts) if isinstance(const, jax.core.Tracer)]
    values = [*(traced.consts[i] for i in outer), *jax.tree.leaves(args)]

    def evaluate(values: list[Any]) -> list[Any]:
        consts = dict(enumerate(traced.consts)) | dict(zip(outer, values, strict=False))
        return jax.core.eval_jaxpr(traced.jaxpr, list(consts.values()), *values[len(outer) :])

    @jax.jit
    def kernel(used: dict[int, Any]) -> tuple[list[Any], jax.Array]:
        # XLA aborts on a kernel with an argument that nothing reads, so this result reads them all.
        witness = jnp.stack([value.ravel()[0].astype(jnp.float32) for value in used.values()])
        return evaluate(
            [used[i] if v.size else jnp.zeros(v.shape, v.dtype) for i, v in enumerate(values)]
        ), witness

    plain = not any(jax.dtypes.issubdtype(value.dtype, jax.dtypes.extended) for value in values)
    if on_cpu() and plain and _fits_a_kernel(traced.jaxpr):
        results, witness = kernel({i: value for i, value in enumerate(values) if value.size})
        witness = set_xla_metadata(witness, xla_cpu_small_call="true", inlineable="false")  # marks the call
        results, _ = jax.lax.optimization_barrier((results, witness))
    else:
        results = evaluate(values)
    return jax.tree.unflatten(jax.tree.structure(shapes), results)


@lru_cache(maxsize=128)
def _lowered(
    function: Callable[..., Any], static: Hashable, shapes: tuple, tree: Any, settings: tuple[str, ...]
) -> Lowered:
    """`settings` is only part of the cache's key, since a notebook can change them between two commands."""
    args = tree.unflatten(jax.ShapeDtypeStruct(*shape) for shape in shapes)
    bound = partial(function, static)
    bound.__name__ = function.__name__  # type: ignore[attr-defined]
    _forget_converted_arrays()
    with _constants_in_the_program():
        # Without the unused arguments, the text would not tell which of two alike ones the program reads.
        lowered = jax.jit(bound, keep_unused=True).lower(*args)
    # A user's model is traced anew in every call, since it may have changed. Compiling it again is needless.
    text = lowered.as_text()
    if calls_python(text):
        return lowered
    identity = sha256(text.encode()).digest(), lowered.in_tree, lowered.out_tree, settings
    return _distinct_programs.setdefault(identity, lowered)


def _forget_converted_arrays() -> None:
    """Makes the next trace see a float64 NumPy array that a user has changed in place since the last one.

    JAX reuses its float32 copy of such an array for as long as any traced program holds it. From JAX 0.11 on,
    one private cache holds them for ever. The public `jax.clear_caches` would drop all executables too.
    """
    if cached := getattr(sys.modules.get("jax._src.interpreters.pxla"), "_dce_jaxpr", None):
        cached.cache_clear()


def calls_python(text: str) -> bool:
    """Returns whether a lowered program calls back into Python, whose code its text does not show."""
    return re.search(r"custom_call @\w*python\w*callback", text) is not None


@contextmanager
def _constants_in_the_program() -> Iterator[None]:
    """Stops JAX from passing large arrays that a user's code closes over as hidden arguments.

    JAX 0.12 does that by default. The arrays would be missing from the program's text, which is what a cell's
    key covers, so a cell would be reused after one of them had changed.
    """
    name = "jax_embedded_constants_max_bytes"
    before = jax.config.values[name]
    jax.config.update(name, 2**62)
    try:
        yield
    finally:
        jax.config.update(name, before)


def lower(function: Callable[..., Any], static: Hashable, *args: Any) -> Lowered:
    """Traces and lowers `function(static, *args)`, once for each `static` and each set of shapes.

    Args:
        function: The function to compile.
        static: Its first argument, which is compiled in.
        *args: Its other arguments, as pytrees of arrays or of `jax.ShapeDtypeStruct`.

    Returns:
        The lowered program, for `compile_once`.
    """
    leaves, tree = jax.tree.flatten(args)
    with _compiling:
        shapes = tuple((leaf.shape, leaf.dtype) for leaf in leaves)
        return _lowered(function, static, shapes, tree, process_settings())


def _compile_with(lowered: Lowered, options: dict[str, Any]) -> Compiled:
    """Compiles with those of `options` that the installed XLA has. It offers no list of them."""
    options = {name: value for name, value in options.items() if name not in _removed_options}
    try:
        return lowered.compile(options)
    except jax.errors.JaxRuntimeError as error:
        removed = {name for name in options if f"No such compile option: '{name}'" in str(error)}
        if not removed:
            raise
    _removed_options.update(removed)
    return _compile_with(lowered, options)


@lru_cache(maxsize=128)
def _compiled(
    lowered: Lowered, matrix: bool, short_loops: bool, quickly: bool, short_sums: bool
) -> Callable[..., Any]:
    options: dict[str, Any] = dict(_MATRIX_OPTIONS if matrix else _KERNEL_OPTIONS)
    options |= _QUICK_OPTIONS if quickly else {}
    # At its highest level LLVM unrolls a loop of up to 32 steps, and then does not vectorize it.
    options["xla_backend_optimization_level"] = 2 if short_loops or (matrix and not quickly) else 3
    text = lowered.as_text()
    if matrix and "stablehlo.optimization_barrier" in text:
        options["xla_disable_hlo_passes"] += f",{_AGAINST_BARRIERS}"
    if short_sums:
        options["xla_disable_hlo_passes"] += f",{_LONG_SUMS}"
    program = _compile_with(lowered, options if on_cpu() else {})
    if not _BATCHED_LAPACK.search(text):
        return program

    def one_at_a_time(*args: Any) -> Any:
        with _in_lapack:
            return jax.block_until_ready(program(*args))

    return one_at_a_time


def compile_once(
    lowered: Lowered,
    matrix: bool,
    *,
    short_loops: bool = False,
    quickly: bool = False,
    short_sums: bool = False,
) -> Callable[..., Any]:
    """Compiles a lowered program, or returns the executable that an equal call compiled earlier.

    The settings below apply on a CPU only.

    Args:
        lowered: The result of `lower`.
        matrix: Whether matrix products go to a matrix library. Then no `one_kernel` may hold one.
        short_loops: Whether the innermost loops, over lanes or a layer's inputs, can have 32 steps or fewer.
        quickly: Whether to use the code generator that compiles sooner, where XLA still has it. A program
            without `matrix` always does.
        short_sums: Whether no sum has so many terms that they must be added as a tree.

    Returns:
        A function of the arguments that the program was lowered for, without the static one.
    """
    with _compiling:
        return _compiled(lowered, matrix, short_loops, quickly, short_sums)
