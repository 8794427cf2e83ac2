"""The options that every figure takes, and the type of one that names a config key."""

import difflib
from typing import Annotated, Any, Literal

from matplotlib import font_manager
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo

Log = Literal["auto", "x", "y", "xy", "none"]
By = Literal["auto", "minimum", "copy", "status"]

OneOrMore = BeforeValidator(lambda value: [value] if isinstance(value, int | str) else value)


def _known(key: str, info: ValidationInfo) -> str:
    if info.context and key not in info.context:
        guess = "".join(f"; did you mean {near}?" for near in difflib.get_close_matches(key, info.context, 1))
        raise ValueError(f"{key} is not a config key{guess}")
    return key


def _installed(font: str) -> str:
    if font not in font_manager.get_font_names():
        raise ValueError("should be the family name of an installed font, such as DejaVu Serif")
    return font


Key = Annotated[str, AfterValidator(_known)]


class Arrangement(BaseModel):
    """The options that every figure takes: which cells it shows, and how its panels are laid out."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    cells: Annotated[list[Annotated[int, Field(ge=0)]] | None, OneOrMore] = None  # cell numbers
    where: dict[Key, Any] = {}  # the cells that have these config values
    panels: Annotated[list[Key] | None, OneOrMore] = None  # a panel for each value of these keys
    columns: Annotated[int, Field(ge=1, le=8)] | None = None
    width: Literal["single", "double"] | None = None  # by default, single for one column of panels
    share: Literal["x", "y", "xy", "none"] | None = None  # the axes whose limits all panels share
    font: Annotated[str, AfterValidator(_installed)] | None = None  # DejaVu Sans fills its gaps


class Reference(BaseModel):
    """Results from elsewhere, to draw beside a sweep's own."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    label: str  # for the legend
    points: Annotated[list[tuple[float, float]], Field(min_length=1)]  # each is (x, y)
    where: dict[Key, Any] = {}  # they are drawn only if every cell of the panel has these config values
    note: str = ""  # for the caption
