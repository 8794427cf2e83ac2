"""The options that every figure takes, and the type of one that names a config key."""

import difflib
import re
from contextlib import AbstractContextManager
from typing import Annotated, Any, Literal

from matplotlib.cbook import is_math_text
from matplotlib.mathtext import MathTextParser
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo

from basinlab.figures.kit import fonts
from basinlab.figures.kit.style import WIDTHS, style_settings, styled

Log = Literal["auto", "x", "y", "xy", "none"]

OneOrMore = BeforeValidator(lambda value: [value] if isinstance(value, int | str) else value)


def _known(key: str, info: ValidationInfo) -> str:
    if info.context and key not in info.context:
        guess = "".join(f"; did you mean {near}?" for near in difflib.get_close_matches(key, info.context, 1))
        raise ValueError(f"{key} is not a config key{guess}")
    return key


def _installed(font: str) -> str:
    if font not in {each.name for each in fonts.installed()}:
        raise ValueError("should be the family name of an installed font, such as DejaVu Serif")
    return font


def _readable(style: str) -> str:
    try:
        style_settings(style)
    except (OSError, ValueError) as error:
        raise ValueError(f"should be a Matplotlib style file, or a style such as ggplot ({error})") from None
    return style


_PER_INCH = {"in": 1, "cm": 2.54, "mm": 25.4, "pt": 72.27, "": 1}  # a point is TeX's, as in \columnwidth


def _inches(size: Any) -> float:
    if size in tuple(WIDTHS):
        return WIDTHS[size]
    found = re.fullmatch(r"(\d+\.?\d*) *(in|cm|mm|pt|)", str(size))
    if not (found and 1 <= (inches := float(found[1]) / _PER_INCH[found[2]]) <= 40):
        raise ValueError(
            "should be from 1 to 40 inches, as in 3.25, 86mm, 8.6cm or 234pt, or else single or double"
        )
    return inches


def _typeset(text: str) -> str:
    try:
        for line in filter(is_math_text, text.splitlines()):
            MathTextParser("path").parse(line)
    except ValueError:
        raise ValueError(
            r"should have a valid formula between its dollar signs; \$ is a dollar sign"
        ) from None
    return text


def _apart(limits: tuple[float | None, float | None]) -> tuple[float | None, float | None]:
    if limits[0] == limits[1]:
        raise ValueError("should be two different numbers, of which one may be null")
    return limits


Key = Annotated[str, AfterValidator(_known)]
Inches = Annotated[float, BeforeValidator(_inches)]
Label = Annotated[str, AfterValidator(_typeset)]
Limits = Annotated[tuple[float | None, float | None], AfterValidator(_apart)]


class Arrangement(BaseModel):
    """The options that every figure takes: which cells it shows, its layout, and its look."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    cells: Annotated[list[Annotated[int, Field(ge=0)]] | None, OneOrMore] = None  # cell numbers
    where: dict[Key, Any] = {}  # the cells that have these config values
    panels: Annotated[list[Key] | None, OneOrMore] = None  # a panel for each value of these keys
    columns: Annotated[int, Field(ge=1, le=8)] | None = None
    width: Inches | None = None  # by default, single for one column of panels, and else double
    height: Inches | None = None  # of the whole figure, with its legend
    share: Literal["x", "y", "xy", "none"] | None = None  # the axes whose limits all panels share
    font: Annotated[str, AfterValidator(_installed)] | None = None  # other fonts fill its gaps
    font_size: Annotated[float, Field(ge=3, le=48)] | None = None  # in points
    style: Annotated[str, BeforeValidator(str), AfterValidator(_readable)] | None = None
    title: Label | None = None
    xlabel: Label | None = None
    ylabel: Label | None = None
    xlim: Limits | None = None
    ylim: Limits | None = None
    legend: bool | dict[str, Label] = True  # or new text for some entries, by their old text

    def styled(self) -> AbstractContextManager[None]:
        """Returns the context in which the figure is drawn and saved."""
        return styled(self.font, self.font_size, self.style)


class Reference(BaseModel):
    """Results from elsewhere, to draw beside a sweep's own."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    label: str  # for the legend
    points: Annotated[list[tuple[float, float]], Field(min_length=1)]  # each is (x, y)
    where: dict[Key, Any] = {}  # they are drawn only if every cell of the panel has these config values
    note: str = ""  # for the caption
