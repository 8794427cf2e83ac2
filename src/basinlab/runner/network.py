"""One trained network, as a function and as a file that other code can load."""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
from safetensors.numpy import save as safetensors_bytes

from basinlab.build.targets import blamed
from basinlab.data import Dataset
from basinlab.engine.compiler import arithmetic
from basinlab.engine.evaluation import outputs
from basinlab.engine.landscape import Objective
from basinlab.engine.models import Weights
from basinlab.errors import InputError
from basinlab.store.disk import Writer, write_whole
from basinlab.store.files import arrays_file

FORMAT = 1


def _safetensors_file(arrays: dict[str, Any]) -> Writer:
    return lambda path: path.write_bytes(safetensors_bytes(arrays))


_WRITERS = {".npz": arrays_file, ".safetensors": _safetensors_file}


@dataclass(frozen=True, eq=False, repr=False)
class TrainedNetwork:
    """One member or one minimum, as a function from inputs to outputs, both in your own units.

    Attributes:
        objective: The model, with its output activation.
        weights: The flat weights, of shape (P,).
        data: The data that it was trained on. `data.encode` is its preprocessing, and `data.decode` turns
            its outputs into your units.
        origin: The `sweep`, the `cell`, and the `member` or the `minimum`.
        config: The cell's resolved config, by dotted key.

    Example:
        >>> net = sweep.network(0, member=3)
        >>> net([[0, 1], [1, 1]]).shape, [layer.shape for layer in net.params]
        ((2, 1), [(2, 3), (1, 3)])
    """

    objective: Objective
    weights: np.ndarray
    data: Dataset
    origin: dict[str, Any]
    config: dict[str, Any]

    def __repr__(self) -> str:
        origin = ", ".join(f"{name} {str(value)[:8]}" for name, value in self.origin.items())
        return f"<Network {self.config['model.name']} of {len(self.weights):,} weights: {origin}>"

    @property
    def params(self) -> Weights:
        """The weights as the model's own pytree, of NumPy arrays."""
        return self.objective.unflatten(self.weights.copy())

    @property
    def classes(self) -> tuple[str, ...] | None:
        """The names of the classes, or None for regression."""
        return self.data.classes

    def __call__(self, inputs: Any) -> np.ndarray:
        """Evaluates the network, in evaluation mode.

        Args:
            inputs: n examples in your own units, as an array or as a DataFrame with the input columns.

        Returns:
            The outputs, of shape (n, outputs).
        """
        return self.data.decode(outputs(self.objective, self.weights[None], self.data.encode(inputs))[0])

    def _program(self) -> bytes:
        """Serializes the forward pass, as a function of the list of parameters and any number of examples."""
        objective, dtype = self.objective, self.weights.dtype

        def forward(leaves: list[jax.Array], inputs: jax.Array) -> jax.Array:
            flat = objective.flatten(leaves)
            # One example at a time, because a model's code need not accept a batch of unknown length.
            return jax.lax.map(lambda example: objective.predict(flat, example[None])[0], inputs)

        leaves = [jax.ShapeDtypeStruct(leaf.shape, dtype) for leaf in jax.tree.leaves(objective.template)]
        inputs = jax.ShapeDtypeStruct(jax.export.symbolic_shape(f"n, {objective.inputs}"), dtype)
        with arithmetic(dtype), blamed("JAX cannot export this model"):
            return bytes(
                jax.export.export(jax.jit(forward), platforms=("cpu", "cuda"))(leaves, inputs).serialize()
            )

    def _scaling(self) -> dict[str, np.ndarray]:
        data = self.data
        # A column that was constant in training is replaced by that constant, as `Dataset.encode` does.
        constant = np.array([each.constant for each in data.features for _ in each.input_names], float)
        return {
            "input_gain": np.where(np.isnan(constant), 1 / data.input_scale, 0.0),
            "input_bias": (np.nan_to_num(constant) - data.input_offset) / data.input_scale,
            "output_gain": data.target_scale,
            "output_bias": data.target_offset,
        }

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Writes the weights, the preprocessing and the forward pass into one file of plain arrays.

        Loading it needs neither basinlab nor your model's code. docs/python.md has the format and a recipe.

        Args:
            path: The file, which is replaced if it exists. Its name ends in .npz or .safetensors. A name with
                no ending gets .npz.

        Returns:
            The path that was written.

        Example:
            >>> path = sweep.network(0, member=3).save("net.npz")
            >>> np.load(path)["params/0"].shape
            (2, 3)
        """
        file = Path(path).expanduser()
        file = file if file.suffix else file.with_suffix(".npz")
        if file.suffix not in _WRITERS:
            raise InputError(f"a network is saved as {' or '.join(_WRITERS)}, not as {file.name}")
        params = {
            f"params/{jax.tree_util.keystr(place, simple=True, separator='/')}".rstrip("/"): leaf
            for place, leaf in jax.tree.leaves_with_path(self.params)
        }
        about = {
            "format": FORMAT,
            **self.origin,
            "params": list(params),
            "dtype": self.weights.dtype.name,
            "output_activation": self.objective.output,
            "inputs": self.data.input_names,
            "outputs": self.data.target_names,
            "classes": self.classes,
            "features": [asdict(each) for each in self.data.features],
            "config": self.config,
        }
        encoded = {"about": json.dumps(about).encode(), "program": self._program()}
        arrays = params | self._scaling() | {k: np.frombuffer(v, np.uint8) for k, v in encoded.items()}
        arrays = {name: np.array(array, order="C") for name, array in arrays.items()}
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            write_whole(file.parent, {file.name: _WRITERS[file.suffix](arrays)}, file.parent)
        except OSError as error:
            raise InputError(f"cannot write {file}: {error.strerror}") from error
        return file
