"""A data set in the form that networks are trained on, and its stored format."""

import hashlib
import io
import json
import zipfile
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike

from basinlab.data.description import describe
from basinlab.data.encoding import Feature, expand_user_inputs, fill_untrained
from basinlab.data.table import FloatArray, IntArray
from basinlab.errors import InputError, StoreError

FORMAT = 1
_SCALES = ("input_offset", "input_scale", "target_offset", "target_scale")
_OPTIONAL = ("constant", "frequencies")  # the keys that a stored feature may omit


@dataclass(frozen=True, eq=False)
class Split:
    """A training, validation or test set of D examples. Its arrays are read-only.

    Attributes:
        inputs: The network's inputs, of shape (D, N). They are float64, except that large sets of images
            are float32.
        targets: The encoded targets, of shape (D, K).
        labels: Each example's class as an index into `Dataset.classes`, of shape (D,). It is None for
            regression.

    Example:
        >>> Split(np.eye(2), np.ones((2, 1)), None).inputs[0, 0] = 5
        Traceback (most recent call last):
        ValueError: assignment destination is read-only
    """

    inputs: FloatArray
    targets: FloatArray
    labels: IntArray | None

    def __post_init__(self) -> None:
        # The arrays must not change, because cells share them and the digest is computed only once.
        for array in (self.inputs, self.targets, self.labels):
            if array is not None:
                array.flags.writeable = False


@dataclass(frozen=True, eq=False, repr=False)
class Dataset(Split):
    """The training set, the held-out sets, and the conversion to and from the data's original units.

    `inputs`, `targets` and `labels` are those of the training set: see `Split`.

    Attributes:
        validation: The validation set, or None.
        test: The test set, or None.
        classes: The names of the classes, or None for regression.
        features: The source column and the encoding of each input.
        target_names: A name for each output of the network.
        input_offset: The value that was subtracted from each input, of shape (N,).
        input_scale: The value that each input was then divided by.
        target_offset: The value that was subtracted from each target, of shape (K,).
        target_scale: The value that each target was then divided by.
        report: What was read, dropped and decided. `describe` puts it into words.
        shape: The shape of one example as (length, channels) or (height, width, channels), or None if the
            inputs are separate columns. `inputs.reshape(-1, *shape)` gives the signals or images.

    Example:
        The inputs 1 and 3 have mean 2 and standard deviation 1. The targets have mean 20 and deviation 10.

        >>> from basinlab.data import DataSpec, load
        >>> spec = DataSpec(
        ...     name="file", task="regression", standardize=True,
        ...     validation_fraction=0, test_fraction=0, seed=0,
        ... )
        >>> data = load(spec, ([1, 3], [10, 30])).prepare("linear")
        >>> data.inputs.tolist()
        [[-1.0], [1.0]]
        >>> data.encode([[5]]).tolist(), data.decode([[0.5]]).tolist()
        ([[3.0]], [[25.0]])
        >>> print(data.describe())
        2 rows kept, 0 dropped.
        Regression of y from 1 standardised input: x.
        >>> Dataset.from_bytes(data.to_bytes()).digest == data.digest
        True
    """

    validation: Split | None
    test: Split | None
    classes: tuple[str, ...] | None
    features: tuple[Feature, ...]
    target_names: tuple[str, ...]
    input_offset: FloatArray
    input_scale: FloatArray
    target_offset: FloatArray
    target_scale: FloatArray
    report: dict[str, Any]
    shape: tuple[int, ...] | None = None

    def __repr__(self) -> str:
        return f"<Dataset: {self.describe()}>"

    @property
    def splits(self) -> dict[str, Split]:
        """The sets that are present, under the names "train", "validation" and "test"."""
        train = Split(self.inputs, self.targets, self.labels)
        splits = {"train": train, "validation": self.validation, "test": self.test}
        return {name: split for name, split in splits.items() if split is not None}

    @property
    def input_names(self) -> tuple[str, ...]:
        """A name for each input of the network, such as "mass", "colour=red" or "x[t-1]"."""
        return tuple(name for feature in self.features for name in feature.input_names)

    def encode(self, inputs: Any) -> FloatArray:
        """Converts inputs from their original units to the network's inputs.

        Args:
            inputs: A DataFrame with the original columns, or an array of the columns in use. With lags, each
                row of an array is one example, with the newest value first. A DataFrame is then a time
                series, which gives an example for each row that has all its lags.

        Returns:
            The encoded and standardised inputs, of shape (examples, N).
        """
        expanded = fill_untrained(self.features, expand_user_inputs(self.features, inputs))
        return (expanded - self.input_offset) / self.input_scale

    def decode(self, outputs: ArrayLike) -> FloatArray:
        """Converts the network's outputs to the original units of the targets.

        Args:
            outputs: The outputs, of shape (..., K).

        Returns:
            outputs × target_scale + target_offset. Outputs for classes are unchanged.
        """
        values = np.asarray(outputs, dtype=float)
        if values.shape[-1:] != self.target_scale.shape:
            raise InputError(f"outputs must have shape (…, {len(self.target_scale)}), got {values.shape}")
        return values * self.target_scale + self.target_offset

    def describe(self) -> str:
        """Returns a few lines that say what was read, and how it was interpreted."""
        return describe(self.report)

    @cached_property
    def digest(self) -> str:
        """The SHA-256 hash of every array and name, which identifies the data.

        The report is not hashed, so the same data has the same digest whatever file format it came from.
        """
        arrays = self._arrays()
        shapes = {name: array.shape for name, array in arrays.items()}
        digest = hashlib.sha256(json.dumps([self._names(), shapes], sort_keys=True).encode())
        for name in sorted(arrays):
            digest.update(arrays[name].reshape(-1).data)
        return digest.hexdigest()

    def _names(self) -> dict[str, Any]:
        # Optional keys are omitted when they are not set, so that they do not change the digest of data that
        # does not use them.
        features = [
            {
                key: value
                for key, value in asdict(feature).items()
                if value is not None or key not in _OPTIONAL
            }
            for feature in self.features
        ]
        names = {"classes": self.classes, "features": features, "target_names": self.target_names}
        return names | ({"shape": self.shape} if self.shape else {})

    def _arrays(self) -> dict[str, np.ndarray]:
        arrays = {name: np.asarray(getattr(self, name), "<f8") for name in _SCALES}
        for name, split in self.splits.items():
            arrays[f"{name}_inputs"] = np.asarray(split.inputs, f"<f{split.inputs.itemsize}")
            arrays[f"{name}_targets"] = np.asarray(split.targets, "<f8")
            if split.labels is not None:
                arrays[f"{name}_labels"] = np.asarray(split.labels, "<i8")
        return arrays

    def to_bytes(self) -> bytes:
        """Returns the data set as the contents of an .npz file, in the format of docs/data.md."""
        self.write(file := io.BytesIO())
        return file.getvalue()

    def write(self, file: BinaryIO | Path) -> None:
        """Writes what `to_bytes` returns to an open file or an .npz path, with no copy of it in memory."""
        meta = json.dumps({"format": FORMAT, **self._names(), "report": self.report})
        arrays: dict[str, Any] = {"meta": np.frombuffer(meta.encode(), np.uint8), **self._arrays()}
        np.savez(file, **arrays)

    @classmethod
    def from_bytes(cls, stored: bytes) -> "Dataset":
        """Restores a data set.

        Args:
            stored: The result of `to_bytes`.

        Returns:
            The data set, with the digest that it had before.

        Raises:
            StoreError: The bytes are damaged, or have a format that this version cannot read.
        """
        return cls.read(io.BytesIO(stored))

    @classmethod
    def read(cls, stored: BinaryIO | Path) -> "Dataset":
        """Restores a data set from the file that `write` wrote. It fails as `from_bytes` does."""
        try:
            with np.load(stored, allow_pickle=False) as file:
                meta = json.loads(file["meta"].tobytes())
                if meta["format"] != FORMAT:
                    raise StoreError(
                        f"the stored data has format {meta['format']}, and this basinlab reads format "
                        f"{FORMAT}; upgrade basinlab"
                    )
                return cls._restored(meta, dict(file))
        except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise StoreError(f"the stored data is damaged: {error!r}") from error

    @classmethod
    def _restored(cls, meta: dict[str, Any], arrays: dict[str, np.ndarray]) -> "Dataset":
        def parts(name: str) -> tuple[FloatArray, FloatArray, IntArray | None]:
            return arrays[f"{name}_inputs"], arrays[f"{name}_targets"], arrays.get(f"{name}_labels")

        def tupled(value: Any) -> Any:
            return tuple(value) if isinstance(value, list) else value

        return cls(
            *parts("train"),
            validation=Split(*parts("validation")) if "validation_inputs" in arrays else None,
            test=Split(*parts("test")) if "test_inputs" in arrays else None,
            classes=tupled(meta["classes"]),
            features=tuple(Feature(**{k: tupled(v) for k, v in each.items()}) for each in meta["features"]),
            target_names=tuple(meta["target_names"]),
            report=meta["report"],
            shape=tupled(meta.get("shape")),
            **{name: arrays[name] for name in _SCALES},
        )
