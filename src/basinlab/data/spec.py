"""The `data` node of the config. Its defaults are in conf/; here, None means that a key is not set."""

import os
from collections.abc import Collection
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictInt, StrictStr, field_validator

from basinlab.errors import InputError

Name = Literal[
    "xor", "and", "or", "parity", "iris", "digits", "vowels", "spirals", "curve", "linear", "ar",
    "noise_cancel", "file", "none",
]  # fmt: skip
ColumnKey = StrictStr | StrictInt  # a name, or a 0-based position
FILE_KEYS = ("header", "skip", "decimal", "sheet")  # the keys that say how a file is laid out


def _listed(value: Any) -> Any:
    return (value,) if isinstance(value, str | int | float) else value


Columns = Annotated[tuple[ColumnKey, ...], BeforeValidator(_listed)]
Numbers = Annotated[tuple[float, ...], BeforeValidator(_listed), Field(min_length=1, max_length=1000)]


class DataSpec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: Name
    task: Literal["auto", "classification", "regression"]
    standardize: bool
    validation_fraction: float = Field(ge=0, lt=1)
    test_fraction: float = Field(ge=0, lt=1)
    seed: StrictInt = Field(ge=0)

    # Tables
    target: Columns | None = Field(default=None, min_length=1)
    features: Columns | None = Field(default=None, min_length=1)
    drop: Columns | None = None
    categorical: Columns | None = None
    lags: StrictInt | None = Field(default=None, ge=1, le=10_000)
    missing: Annotated[tuple[StrictStr | float, ...], BeforeValidator(_listed)] | None = None

    # Files
    path: str | None = None
    test_path: str | None = None
    header: bool | None = None
    skip: StrictInt | None = Field(default=None, ge=0)
    decimal: Literal["point", "comma"] | None = None
    sheet: ColumnKey | None = None

    # Generated tasks
    size: StrictInt | None = Field(default=None, ge=2, le=10_000_000)
    noise: float | None = Field(default=None, ge=0, le=1e6)
    bits: StrictInt | None = Field(default=None, ge=1, le=20)
    turns: float | None = Field(default=None, gt=0)
    cycles: float | None = Field(default=None, gt=0)
    period: float | None = Field(default=None, gt=2)
    eigenvalues: Numbers | None = None
    coefficients: Numbers | None = None

    @field_validator("path", "test_path", mode="before")
    @classmethod
    def _path_as_text(cls, value: Any) -> Any:
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    def check_keys(self, what: str, needed: Collection[str], allowed: Collection[str]) -> None:
        """Refuse an optional key that `what` would ignore, and the lack of one that it needs."""
        for key, field in type(self).model_fields.items():
            if field.is_required():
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
