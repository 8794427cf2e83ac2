"""Data as trained on, and its stored form."""

import hashlib
import io
import json
import zipfile
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from basinlab.data.description import describe
from basinlab.data.encoding import Feature, expand_given, fill_untrained
from basinlab.data.table import Floats, Ints
from basinlab.errors import InputError, StoreError

FORMAT = 1
_SCALES = ("input_offset", "input_scale", "target_offset", "target_scale")
_OPTIONAL = ("constant", "frequencies")  # keys of a stored feature


@dataclass(frozen=True, eq=False)
class Split:
    inputs: Floats  # (D, N)
    targets: Floats  # (D, K)
    labels: Ints | None  # (D,) positions in `Dataset.classes`

    def __post_init__(self) -> None:
        # Cells share these arrays, and the digest is computed once.
        for array in (self.inputs, self.targets, self.labels):
            if array is not None:
                array.flags.writeable = False


@dataclass(frozen=True, eq=False, repr=False)
class Dataset(Split):
    """The training rows, with the held-out ones and the way to and from the user's units."""

    validation: Split | None
    test: Split | None
    classes: tuple[str, ...] | None
    features: tuple[Feature, ...]
    target_names: tuple[str, ...]  # one an output
    input_offset: Floats
    input_scale: Floats
    target_offset: Floats
    target_scale: Floats
    report: dict[str, Any]

    def __repr__(self) -> str:
        return f"<Dataset: {self.describe()}>"

    @property
    def splits(self) -> dict[str, Split]:
        train = Split(self.inputs, self.targets, self.labels)
        splits = {"train": train, "validation": self.validation, "test": self.test}
        return {name: split for name, split in splits.items() if split is not None}

    @property
    def input_names(self) -> tuple[str, ...]:
        return tuple(name for feature in self.features for name in feature.input_names)

    def encode(self, inputs: Any) -> Floats:
        """(n, N) network inputs, from a DataFrame with the original columns or an array of the ones in use.

        With lags, a row of an array is one example, newest value first; a DataFrame is a series, and gives
        an example for each row that has all its lags.
        """
        expanded = fill_untrained(self.features, expand_given(self.features, inputs))
        return (expanded - self.input_offset) / self.input_scale

    def decode(self, outputs: ArrayLike) -> Floats:
        """Network outputs (…, K) in the targets' own units. Outputs for classes are left as they are."""
        values = np.asarray(outputs, dtype=float)
        if values.shape[-1:] != self.target_scale.shape:
            raise InputError(f"outputs must have shape (…, {len(self.target_scale)}), got {values.shape}")
        return values * self.target_scale + self.target_offset

    def describe(self) -> str:
        return describe(self.report)

    @cached_property
    def digest(self) -> str:
        """SHA-256 of every array and name. The report is left out: it tells how one file was written."""
        arrays = self._arrays()
        shapes = {name: array.shape for name, array in arrays.items()}
        digest = hashlib.sha256(json.dumps([self._names(), shapes], sort_keys=True).encode())
        for name in sorted(arrays):
            digest.update(arrays[name].reshape(-1).data)
        return digest.hexdigest()

    def _names(self) -> dict[str, Any]:
        # The optional keys are left out where they are not set, so that they change no other digest.
        features = [
            {
                key: value
                for key, value in asdict(feature).items()
                if value is not None or key not in _OPTIONAL
            }
            for feature in self.features
        ]
        return {"classes": self.classes, "features": features, "target_names": self.target_names}

    def _arrays(self) -> dict[str, np.ndarray]:
        arrays = {name: np.asarray(getattr(self, name), "<f8") for name in _SCALES}
        for name, split in self.splits.items():
            arrays[f"{name}_inputs"] = np.asarray(split.inputs, "<f8")
            arrays[f"{name}_targets"] = np.asarray(split.targets, "<f8")
            if split.labels is not None:
                arrays[f"{name}_labels"] = np.asarray(split.labels, "<i8")
        return arrays

    def to_bytes(self) -> bytes:
        """An .npz file, laid out as docs/data.md says."""
        meta = json.dumps({"format": FORMAT, **self._names(), "report": self.report})
        file = io.BytesIO()
        arrays: dict[str, Any] = {"meta": np.frombuffer(meta.encode(), np.uint8), **self._arrays()}
        np.savez(file, **arrays)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, stored: bytes) -> "Dataset":
        try:
            with np.load(io.BytesIO(stored), allow_pickle=False) as file:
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
        def parts(name: str) -> tuple[Floats, Floats, Ints | None]:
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
            **{name: arrays[name] for name in _SCALES},
        )
