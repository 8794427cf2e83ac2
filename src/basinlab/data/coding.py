"""Encodes the targets of a data set for a model's output activation."""

from dataclasses import dataclass, field, replace

import numpy as np

from basinlab.data.dataset import Dataset, Split
from basinlab.data.encoding import moments
from basinlab.data.limits import check_values
from basinlab.data.table import FloatArray
from basinlab.errors import InputError

# For each output activation, the target for the other classes and the target for an example's own class.
TARGET_RANGES = {"linear": (-1, 1), "logistic": (0, 1), "tanh": (-1, 1), "softmax": (0, 1), "sign": (-1, 1)}


@dataclass(frozen=True, eq=False)
class Source:
    """Data that has been split and standardised, but whose targets are not yet encoded.

    `load` returns it. The encoding depends on the model's output activation, so `prepare` is a separate step,
    and models with different outputs can share one source.

    Example:
        >>> from basinlab.data import DataSpec, load
        >>> spec = DataSpec(
        ...     name="xor", task="auto", standardize=False, validation_fraction=0, test_fraction=0, seed=0
        ... )
        >>> load(spec).prepare("tanh").targets.ravel().tolist()
        [-1.0, 1.0, 1.0, -1.0]
    """

    _unencoded: Dataset  # regression targets are in their original units; classes have only labels
    _standardize: bool
    _prepared: dict[str, Dataset] = field(default_factory=dict, repr=False)

    @property
    def classes(self) -> tuple[str, ...] | None:
        """The names of the classes, or None for regression."""
        return self._unencoded.classes

    def prepare(self, output: str) -> Dataset:
        """Returns the data with its targets encoded for an output activation.

        Classes are one-hot encoded with the values in TARGET_RANGES. Two classes need only one output, except
        under softmax. Regression targets are standardised only for a linear output, and only with
        `data.standardize`.

        Args:
            output: "linear", "logistic", "tanh", "softmax" or "sign" (a threshold unit).

        Returns:
            The data set to train on. Each call with the same output returns the same object.

        Raises:
            InputError: The output cannot represent the targets.
        """
        if output not in TARGET_RANGES:
            raise InputError(f"the output must be one of {', '.join(TARGET_RANGES)}, got {output!r}")
        if output not in self._prepared:
            self._prepared[output] = (
                self._encode_classes(output, self.classes) if self.classes else self._encode_numbers(output)
            )
        return self._prepared[output]

    def _encode_classes(self, output: str, classes: tuple[str, ...]) -> Dataset:
        data = self._unencoded
        if output == "sign" and len(classes) > 2:
            raise InputError(f"a threshold unit separates two classes, and the target has {len(classes)}")
        check_values(len(data.inputs), len(classes), "the coded classes", "is it data.task=regression?")
        units = np.arange(len(classes))[1 if len(classes) == 2 and output != "softmax" else 0 :]
        low, high = map(float, TARGET_RANGES[output])
        targets = {
            name: np.where(np.asarray(split.labels)[:, None] == units, high, low)
            for name, split in data.splits.items()
        }
        names = tuple(classes[unit] for unit in units)
        return self._with_targets(targets, names, np.zeros(len(units)), np.ones(len(units)))

    def _encode_numbers(self, output: str) -> Dataset:
        data = self._unencoded
        if output in ("softmax", "sign"):
            what = "a threshold unit" if output == "sign" else "model.output=softmax"
            raise InputError(
                f"{what} needs classes, but the target is numbers. Use a linear output, or set "
                f"data.task=classification if the numbers are classes"
            )
        if output != "linear":
            low, high = TARGET_RANGES[output]
            every = np.vstack([split.targets for split in data.splits.values()])
            for name, lowest, highest in zip(data.target_names, every.min(0), every.max(0), strict=True):
                if lowest < low or highest > high:
                    raise InputError(
                        f"a {output} output lies between {low} and {high}, but the target {name!r} runs from "
                        f"{lowest:g} to {highest:g}. Use model.output=linear, or rescale the target"
                    )
        if output != "linear" or not self._standardize:
            return data
        offset, scale = moments(data.targets, data.target_names)
        targets = {name: (split.targets - offset) / scale for name, split in data.splits.items()}
        return self._with_targets(targets, data.target_names, offset, scale)

    def _with_targets(
        self, targets: dict[str, FloatArray], names: tuple[str, ...], offset: FloatArray, scale: FloatArray
    ) -> Dataset:
        splits = self._unencoded.splits
        encoded = {name: Split(split.inputs, targets[name], split.labels) for name, split in splits.items()}
        return replace(
            self._unencoded,
            targets=targets["train"],
            validation=encoded.get("validation"),
            test=encoded.get("test"),
            target_names=names,
            target_offset=offset,
            target_scale=scale,
        )
