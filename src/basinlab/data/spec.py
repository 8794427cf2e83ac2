"""The schema of the `data` section of the config. Its defaults are in conf/."""

import os
from collections.abc import Collection
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictFloat,
    StrictInt,
    StrictStr,
    field_validator,
)

from basinlab.errors import InputError

Name = Literal[
    "xor", "and", "or", "parity", "iris", "digits", "vowels", "spirals", "curve", "linear", "ar",
    "noise_cancel", "mnist1d", "mnist", "fashion_mnist", "file", "none",
]  # fmt: skip
ColumnKey = StrictStr | StrictInt  # a name, or a 0-based position
FILE_KEYS = ("header", "skip", "decimal", "sheet")  # the keys that say how a file is laid out
# The optional keys that suit any source of examples.
GENERAL_KEYS = ("shape", "train_size", "label_noise", "augment", "max_shift")


def _listed(value: Any) -> Any:
    return (value,) if isinstance(value, str | int | float) else value


ColumnKeys = Annotated[tuple[ColumnKey, ...], BeforeValidator(_listed)]
FloatList = Annotated[tuple[float, ...], BeforeValidator(_listed), Field(min_length=1, max_length=1000)]
Shape = Annotated[
    tuple[Annotated[StrictInt, Field(ge=1)], ...], BeforeValidator(_listed), Field(min_length=1)
]


class DataSpec(BaseModel):
    """The `data` settings, which say where the data comes from and how it is prepared.

    The attributes below are required. The others apply only to some sources, and None means that they are not
    set. docs/data.md describes every key.

    Attributes:
        name: A built-in task, "file", or "none" for a loss that needs no data.
        task: "classification", "regression", or "auto" to decide from the targets.
        standardize: Whether to scale the inputs to mean 0 and variance 1 over the training set.
        validation_fraction: The share of the examples that is held out for validation.
        test_fraction: The share of the examples that is held out for testing.
        seed: The seed for generating and splitting the data.

    Example:
        >>> spec = DataSpec(
        ...     name="iris", drop=1, task="auto", standardize=True,
        ...     validation_fraction=0, test_fraction=0, seed=0,
        ... )
        >>> spec.drop  # a single column becomes a tuple
        (1,)
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: Name
    task: Literal["auto", "classification", "regression"]
    standardize: bool
    validation_fraction: float = Field(ge=0, lt=1)
    test_fraction: float = Field(ge=0, lt=1)
    seed: StrictInt = Field(ge=0)

    # Any source
    shape: Shape | None = None
    train_size: StrictInt | StrictFloat | None = None
    label_noise: float | None = Field(default=None, ge=0, le=1)

    # Augmentation happens in the training loop, and changes nothing that is loaded.
    augment: Annotated[tuple[Literal["shift", "flip"], ...], BeforeValidator(_listed)] | None = None
    max_shift: StrictInt | None = Field(default=None, ge=1)

    # Tables
    target: ColumnKeys | None = Field(default=None, min_length=1)
    features: ColumnKeys | None = Field(default=None, min_length=1)
    drop: ColumnKeys | None = None
    categorical: ColumnKeys | None = None
    lags: StrictInt | None = Field(default=None, ge=1, le=10_000)
    missing: Annotated[tuple[StrictStr | float, ...], BeforeValidator(_listed)] | None = None

    # Files
    path: str | None = None
    test_path: str | None = None
    header: bool | None = None
    skip: StrictInt | None = Field(default=None, ge=0)
    decimal: Literal["point", "comma"] | None = None
    sheet: ColumnKey | None = None

    # MNIST and Fashion-MNIST
    download: bool | None = None
    url: str | None = Field(default=None, pattern="^https?://")

    # Generated tasks
    size: StrictInt | None = Field(default=None, ge=2, le=10_000_000)
    noise: float | None = Field(default=None, ge=0, le=1e6)
    bits: StrictInt | None = Field(default=None, ge=1, le=20)
    turns: float | None = Field(default=None, gt=0)
    cycles: float | None = Field(default=None, gt=0)
    period: float | None = Field(default=None, gt=2)
    eigenvalues: FloatList | None = None
    coefficients: FloatList | None = None

    @field_validator("path", "test_path", mode="before")
    @classmethod
    def _path_as_text(cls, value: Any) -> Any:
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    @field_validator("train_size")
    @classmethod
    def _count_or_share(cls, value: float | None) -> float | None:
        if value is not None and (value <= 0 or (value > 1 and value % 1)):
            raise ValueError("should be a whole number of examples, or a share between 0 and 1")
        return int(value) if value and value > 1 else value

    def check_keys(self, what: str, needed: Collection[str], allowed: Collection[str]) -> None:
        """Raises InputError if a needed key is not set, or if a key is set that has no effect.

        Args:
            what: The source of the data, as error messages name it.
            needed: The optional keys that this source requires.
            allowed: The other optional keys that it uses.
        """
        for key, field in type(self).model_fields.items():
            if field.is_required() or key in GENERAL_KEYS:
                continue
            if getattr(self, key) is None:
                if key in needed:
                    raise InputError(f"{what} needs data.{key}")
            elif key not in needed and key not in allowed:
                takes = ", ".join(f"data.{other}" for other in (*needed, *allowed))
                hint = "; your own file is read by data=file" if key == "path" and self.name != "file" else ""
                raise InputError(
                    f"data.{key} does not apply to {what}" + (hint or (takes and f", which takes {takes}"))
                )
