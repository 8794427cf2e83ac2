"""The look that all figures share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Literal

import matplotlib.style
import numpy as np
from cycler import cycler
from matplotlib import colormaps, rc_params_from_file
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.colors import LogNorm, to_hex
from matplotlib.patches import Rectangle
from matplotlib.ticker import Formatter, LogLocator, MaxNLocator, NullLocator
from numpy.typing import ArrayLike

from basinlab.figures.kit import palette

WIDTHS = {"single": 3.4, "double": 7.0}  # inches: 86 and 178 mm, a journal's column and page

PALETTE, DIVERGED, UNSETTLED = palette.PALETTE, palette.DIVERGED, palette.UNSETTLED
MARKERS = "osD^vPX<>p"
THEORY: dict[str, Any] = {"color": "black", "linestyle": "--", "linewidth": 0.8}  # of a predicted line
SEQUENTIAL = "viridis"
_BAND = 0.22  # its opacity

_RC: dict[Any, Any] = {
    "font.family": "DejaVu Sans",  # comes with Matplotlib, so it is the same on every machine
    "font.size": 7.5,
    "axes.titlesize": 7.5,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
    "legend.handlelength": 1.6,
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
    "image.cmap": SEQUENTIAL,
    "image.interpolation": "nearest",
    "pdf.fonttype": 42,  # embedded TrueType; journals refuse Type 3
    "svg.fonttype": "path",
    "svg.hashsalt": "basinlab",  # otherwise the ids are random
}


_SIZES = (
    "font.size",
    "axes.titlesize",
    "axes.labelsize",
    "xtick.labelsize",
    "ytick.labelsize",
    "legend.fontsize",
)
_own_colours = ContextVar[Sequence[Any]]("own_colours", default=())  # those of the user's style


def style_settings(name: str) -> dict[Any, Any]:
    """Reads one of Matplotlib's own styles, or else a style file. The name is never taken for an address."""
    if name in matplotlib.style.available:
        return dict(matplotlib.style.library[name])
    return dict(rc_params_from_file(Path(name).expanduser(), fail_on_error=True, use_default_template=False))


@contextmanager
def styled(
    font: str | None = None, font_size: float | None = None, style: str | None = None
) -> Iterator[None]:
    """Applies basinlab's style on top of Matplotlib's defaults, ignoring any matplotlibrc.

    Args:
        font: A family to use before the style's.
        font_size: The size of all text, in points.
        style: A Matplotlib style, by name or path, which is applied on top of basinlab's.
    """
    own = style_settings(style) if style else {}
    sizes = dict.fromkeys(_SIZES, own["font.size"]) if "font.size" in own else {}
    rc = _RC | sizes | own | (dict.fromkeys(_SIZES, font_size) if font_size else {})
    rc["font.family"] = [
        *dict.fromkeys([*([font] if font else own.get("font.family", ())), _RC["font.family"]])
    ]
    rc["savefig.bbox"] = None  # "tight" would change the size that was asked for
    before = _own_colours.set(
        own["axes.prop_cycle"].by_key().get("color", ()) if "axes.prop_cycle" in own else ()
    )
    try:
        with matplotlib.style.context(["default", rc]):
            yield
    finally:
        _own_colours.reset(before)


def colour(number: int) -> str:
    """Returns a numbered colour: one of the user's style while those last, and else one of the palette."""
    own = _own_colours.get()
    return to_hex(own[number]) if 0 <= number < len(own) else palette.colour(number)


def marker(number: int) -> str:
    """Returns the marker of a numbered line or class."""
    return MARKERS[number % len(MARKERS)]


def ramp(count: int) -> list[str]:
    """Returns colours for ordered values, from dark to light, without the yellow that fades on white."""
    return [to_hex(tuple(rgba)) for rgba in colormaps[SEQUENTIAL](np.linspace(0, 0.88, count))]


def swatch(ax: Axes, face: str, label: str, **look: Any) -> None:
    """Adds a legend entry for a colour that no labelled artist has, such as an image's."""
    ax.add_artist(Rectangle((0, 0), 0, 0, facecolor=face, label=label, in_layout=False, **look))


def band(ax: Axes, x: ArrayLike, mean: ArrayLike, low: Any, high: Any, color: str, **line: Any) -> None:
    """Draws a line, with its interval as a band."""
    x, mean, low, high = map(np.asarray, (x, mean, low, high))  # Matplotlib is slow on pandas' columns
    ax.fill_between(x, low, high, color=color, alpha=_BAND, linewidth=0)
    ax.plot(x, mean, color=color, **line)


def steps(ax: Axes, x: ArrayLike, share: Any, low: Any, high: Any, color: str, **line: Any) -> None:
    """Draws a `band` for a value that holds from each x to the next."""
    ax.fill_between(x, low, high, step="post", color=color, alpha=_BAND, linewidth=0)
    ax.step(x, share, where="post", color=color, **line)


def bars(ax: Axes, x: ArrayLike, mean: Any, low: Any, high: Any, color: str, **line: Any) -> None:
    """Draws points with their intervals. An interval that reaches 0 on a log axis runs off the bottom."""
    ax.vlines(x, low, high, color=color, linewidth=0.9)
    line.setdefault("marker", "o")
    ax.plot(x, mean, color=color, **line)


def _power(value: float) -> str:
    factor, exponent = f"{value:e}".split("e")
    power = "10" + str(int(exponent)).translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))
    return power if float(factor) == 1 else f"{float(factor):g}×{power}"


class _LogLabels(Formatter):
    """Decimals where all of an axis's ticks are short that way, and otherwise powers of ten."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        low, high = sorted(self.axis.get_view_interval())  # type: ignore[union-attr]
        return f"{x:g}" if low > 1e-4 and high < 1e5 else _power(x)


class _LogTicks(LogLocator):
    """Powers of ten, and more ticks between them the shorter the axis is."""

    def tick_values(self, vmin: float, vmax: float) -> Any:
        low, high = sorted((vmin, vmax))
        if low > 0 and high < 4 * low:
            return [tick for tick in MaxNLocator(4).tick_values(low, high) if tick > 0]
        between = (1, 2, 5) if 0 < low > high / 20 else (1, 3) if 0 < low > high / 200 else (1,)
        return LogLocator(subs=between, numticks=7).tick_values(low, high)


def whole_ticks(ax: Axes) -> None:
    """Puts the x axis's ticks at whole numbers."""
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))


def _log_ticks(axis: Any) -> None:
    # Plain text, and no minor ticks: mathtext and those ticks were most of the time that a figure took.
    axis.set_major_locator(_LogTicks())
    axis.set_major_formatter(_LogLabels())
    axis.set_minor_locator(NullLocator())


def log_axis(ax: Axes, which: Literal["x", "y", "xy"]) -> None:
    """Makes these axes logarithmic, with plain tick labels."""
    for name in which:
        ax.set(**{f"{name}scale": "log"})
        _log_ticks(getattr(ax, f"{name}axis"))


def colourbar(ax: Axes, image: ScalarMappable, label: str) -> Colorbar:
    """Adds a colour bar beside the panel, as tall as the panel."""
    bar = ax.figure.colorbar(image, cax=ax.inset_axes((1.04, 0, 0.05, 1)), label=label)
    bar.outline.set_linewidth(0.4)
    if isinstance(image.norm, LogNorm):
        _log_ticks(bar.ax.yaxis)
    return bar
