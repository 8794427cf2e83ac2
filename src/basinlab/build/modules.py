"""Turns what a user gives as the model into the engine's model."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import jax
import numpy as np

from basinlab.build.targets import Targets, UserComponent, blamed, signature_of
from basinlab.config.spec import ResolvedModel
from basinlab.config.spelling import is_module_with_state
from basinlab.data import Dataset
from basinlab.engine.compiler import arithmetic
from basinlab.engine.models import Model
from basinlab.engine.modules import ConvolvingModel, EquinoxModule, LibraryModule, MakeModule, adapter_of
from basinlab.errors import one_line

_RANDOM_ARGUMENTS = ("rngs", "key", "rng", "rng_key", "prng_key")
_SIZES = ("inputs", "outputs")  # the arguments by which a function that makes a module asks for them


def user_model(node: ResolvedModel, data: Dataset, targets: Targets) -> Model:
    """Builds a `model._target_`.

    Args:
        node: The `model` node. Its target is an object with `init` and `apply`, a Flax NNX or Equinox module,
            Equinox's pair (module, state), or a class or function that makes one of these. One that makes a
            module can take a random key or `rngs`, and the numbers of `inputs` and `outputs`.
        data: The data, which gives the shape of an example.
        targets: Builds each target once.

    Returns:
        The model. Equal nodes and shapes give the same object.
    """
    given = targets.build("model", node, call=False)
    with blamed(f"model._target_={node.target}"):
        if _random_argument(given.component) is None:
            given = targets.build("model", node)
        return _adapted(given, data.shape, data.inputs.shape[1], data.targets.shape[1])


def _random_argument(found: Any) -> str | None:
    """Returns the argument by which a class or function that makes a module takes its key or its `rngs`."""
    bare = found.func if isinstance(found, partial) else found
    if not (inspect.isclass(bare) or inspect.isroutine(bare)) or _has_init_and_apply(bare):
        return None
    parameters, given = signature_of(found).parameters, getattr(found, "keywords", {})
    unset = [name for name, each in parameters.items() if each.default is each.empty and name not in _SIZES]
    if len(unset) == 1 and getattr(bare, "__name__", "") == "<lambda>":  # whatever it calls its one argument
        return unset[0]
    return next((name for name in _RANDOM_ARGUMENTS if name in parameters and name not in given), None)


def _has_init_and_apply(model: Any) -> bool:
    return hasattr(model, "init") and hasattr(model, "apply")


def _joined(made: Any) -> Any:
    """Puts the state of an Equinox pair (module, state) back into its module. All else is unchanged."""
    if not is_module_with_state(made):
        return made
    from equinox.nn import StateIndex

    module, state = made
    return jax.tree.map(
        lambda node: StateIndex(state.get(node)) if isinstance(node, StateIndex) else node,
        module,
        is_leaf=lambda node: isinstance(node, StateIndex),
    )


def _maker(factory: Callable[..., Any], argument: str, sizes: dict[str, int]) -> MakeModule:
    parameters = signature_of(factory).parameters
    sizes = {name: size for name, size in sizes.items() if name in parameters}
    takes_rngs = argument in ("rngs", "r") or "Rngs" in str(parameters[argument].annotation)

    def make(key: Any) -> Any:
        if takes_rngs:
            from flax import nnx

            key = nnx.Rngs(key)
        return _joined(factory(**sizes, **{argument: key}))

    return make


@lru_cache(maxsize=32)
def _adapted(given: UserComponent, shape: tuple[int, ...] | None, inputs: int, outputs: int) -> Any:
    module, make = given.component, None
    if argument := _random_argument(module):
        make = _maker(module, argument, dict(zip(_SIZES, (inputs, outputs), strict=True)))
    with arithmetic("float32"):
        module = make(jax.random.key(0)) if make else _joined(module)
        if _has_init_and_apply(module):
            model = UserComponent(module) if make else given
            with suppress(Exception):  # a faulty model is reported when its objective is checked
                return ConvolvingModel.if_needed(model, inputs, outputs)
            return model
        if (adapter := adapter_of(module)) is None:
            raise TypeError(
                "a model must be a Flax NNX module, an Equinox module, or an object with the methods init "
                f"and apply, and this is a {type(module).__name__}"
            )
        fitted = _fitted(partial(adapter, module, make), adapter is EquinoxModule, shape, inputs, outputs)
        in_evaluation, fitted.couples_examples = fitted.mixes_examples()
        if in_evaluation:
            raise TypeError(
                "in evaluation mode, its outputs for one example depend on the other examples of the batch, "
                "so it has no loss on a data set. Let its batch normalisation use running statistics there"
            )
        return fitted


def _fitted(
    adapt: Callable[..., LibraryModule],
    channels_first: bool,
    shape: tuple[int, ...] | None,
    inputs: int,
    outputs: int,
) -> LibraryModule:
    """Returns the module with the first arrangement of an example's inputs that it accepts.

    They are `data.shape`, with the channels where the library's convolutions want them; `data.shape` as it
    is; that without a single channel; and a flat vector.
    """
    arrangements: list[tuple[tuple[int, ...], bool]] = [((inputs,), False)]
    if shape is not None:
        bare = shape[:-1] if shape[-1] == 1 else shape
        arrangements = [(shape, channels_first), (shape, False), (bare, False), *arrangements]
    failures = []
    for each, moved in dict.fromkeys(arrangements):
        model = adapt(each, moved)
        try:
            weights = jax.eval_shape(lambda: model.init(jax.random.key(0), inputs, outputs))  # noqa: B023
            got = jax.eval_shape(model.evaluate, weights, np.zeros((2, inputs), np.float32)).shape[0]
            if got == outputs:
                return model
            reason = f"it has {got} outputs, and the task needs {outputs}"
        except Exception as error:  # whatever the user's code raises for a shape that it does not take
            reason = one_line(error)
        failures.append(f"on examples of shape {(each[-1], *each[:-1]) if moved else each}, {reason}")
    raise TypeError("; ".join(failures))
