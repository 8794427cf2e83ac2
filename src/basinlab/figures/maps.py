"""Maps over a grid of initializations or hyperparameters."""

import colorsys
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from matplotlib import colormaps, patheffects
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, LogNorm, Normalize, to_hex, to_rgb
from matplotlib.patches import Rectangle
from pydantic import Field

from basinlab.analysis.maps import CONVERGED, COPY_BASE, FINISHED
from basinlab.analysis.unplaced import DIVERGED, UNSETTLED
from basinlab.build.models import stored_model_kind
from basinlab.errors import InputError
from basinlab.figures.kit import captions, series, style
from basinlab.figures.kit.along import intervals_along
from basinlab.figures.kit.base import figure, having
from basinlab.figures.kit.cells import numeric
from basinlab.figures.kit.copies import shared_labels
from basinlab.figures.kit.labels import key_label, metric_label
from basinlab.figures.kit.minima import minimum_colour, minimum_label
from basinlab.figures.kit.options import Key
from basinlab.figures.kit.sheets import Sheet
from basinlab.measurements.kit.minima import landscapes
from basinlab.measurements.kit.results import Results
from basinlab.measurements.maps import results as stored

By = Literal["auto", "minimum", "copy", "status"]

LISTED = 12  # basins in the legend, from each panel; fewer where many landscapes each bring their own
FADE = 0.55  # the grey that uncertain pixels tend to; paler tints would pass for other minima
OUTLIERS = 0.01  # at each end of a colour bar: a few all but diverged pixels would flatten the rest
OUTLINED = [patheffects.withStroke(linewidth=2, foreground="white")]

# Viridis without its darkest end, which would pass for the black of a diverged pixel.
_RAMP = ListedColormap(colormaps[style.SEQUENTIAL](np.linspace(0.15, 1, 256)))
_SPECIAL = {DIVERGED: (style.DIVERGED, "diverged"), UNSETTLED: (style.UNSETTLED, "unsettled")}
_STATUS = {FINISHED: ("#a89f91", "ran to the last epoch"), CONVERGED: ("#44aa99", "converged")}
_WORDS = {"copy": "symmetric copy", "status": "how training ended", "loss": "final loss"}


def _shade(results: Results, cell: int, minimum: int, copy: int) -> str:
    """Returns a shade of the minimum's hue. Golden-ratio steps keep the first copies far apart."""
    hue, lightness, saturation = colorsys.rgb_to_hls(*to_rgb(minimum_colour(results, cell, minimum)))
    if copy:
        lightness = 0.18 + (lightness - 0.18 + 0.68 * 0.618 * copy) % 0.68
        hue += 0.012 * ((copy + 1) % 3 - 1)
    return to_hex(colorsys.hls_to_rgb(hue % 1, lightness, saturation))


def _labelled(ax: Axes, results: Results, cell: int, found: stored.BasinMap) -> np.ndarray:
    """Returns the pixels' colours for a map of labels, and adds their legend entries."""
    labels, codes = np.unique(found.values, return_inverse=True)
    named = _SPECIAL | (_STATUS if found.by == "status" else {})
    base = COPY_BASE if found.by == "copy" else 1
    colours = [
        named[label][0] if label in named else _shade(results, cell, *divmod(int(label), base))
        for label in labels
    ]
    if found.by != "status":
        largest = pd.Series(found.values[found.values >= 0]).value_counts().index
        listed = max(3, min(LISTED, 2 * LISTED // len(landscapes(results))))
        for minimum, copy in sorted(divmod(int(label), base) for label in largest[:listed]):
            name = minimum_label(results, cell, minimum)
            name = f"{name.partition(' (')[0]} copy {copy}" if base > 1 else name
            style.swatch(ax, _shade(results, cell, minimum, copy), name)
        if len(largest) > listed:
            style.swatch(ax, "none", "(smaller basins not listed)")
    for label in labels:
        if label in named:
            style.swatch(ax, *named[label])
    pixels = np.array([to_rgb(colour) for colour in colours])[codes.reshape(found.values.shape)]
    # An unsettled pixel keeps its own grey.
    doubt = 0 if found.certainty is None else np.where(found.values == UNSETTLED, 0, 1 - found.certainty)
    if np.any(doubt):
        style.swatch(ax, "none", "greyer: fewer of the orders agree")
        pixels += np.expand_dims(doubt, -1) * (FADE - pixels)
    return pixels


def _norm(values: np.ndarray) -> Normalize:
    low, high = np.quantile(values, [OUTLIERS, 1 - OUTLIERS], method="nearest")
    if low == high:
        low, high = values.min(), values.max()
    least = max(low, values.min(where=values > 0, initial=np.inf))
    return LogNorm(least, high) if low >= 0 and least < high / 8 else Normalize(low, high)


def _graded(
    ax: Axes, values: np.ndarray, norm: Normalize | None = None, blank: str = "did not converge"
) -> np.ndarray:
    """Returns the pixels' colours for a map of values, and adds a colour bar. `blank` labels the NaNs."""
    finite, pixels = np.isfinite(values), np.zeros((*values.shape, 3))
    if finite.any():
        scale = ScalarMappable(norm or _norm(values[finite]), _RAMP)
        style.colourbar(ax, scale, "")  # the title names it, which leaves more room for the map
        pixels[finite] = scale.to_rgba(values[finite].clip(scale.norm.vmin, scale.norm.vmax))[:, :3]
    for mask, colour, name in (
        (np.isnan(values), style.UNSETTLED, blank),
        (np.isinf(values), style.DIVERGED, "diverged"),
    ):
        if mask.any():
            pixels[mask] = to_rgb(colour)
            style.swatch(ax, colour, name)
    return pixels


def _edges(centres: np.ndarray, log: bool) -> np.ndarray:
    low, high = np.log(centres[[0, -1]]) if log else centres[[0, -1]]
    half = (high - low) / (len(centres) - 1) / 2
    edges = np.linspace(low - half, high + half, len(centres) + 1)
    return np.exp(edges) if log else edges


def _mark_zooms(ax: Axes, results: Results, cell: int) -> None:
    """Frames each other cell that is this one with a smaller window, if that is large enough to see."""

    def window(cell: int) -> dict[str, object]:
        kept = ("init", "seed", "data", "model", "loss", "optimizer", "order")
        config = results.listing(cell).config.items()
        moved = ("init.extent", "init.offset", "init.resolution")
        return {key: value for key, value in config if key.split(".")[0] in kept and key not in moved}

    extent = results.listing(cell).config["init.extent"] or 0
    for other in results.manifest.cells:
        smaller = "maps" in other.analyses and extent / 50 < (other.config["init.extent"] or 0) < extent
        if smaller and window(other.cell) == window(cell):
            x, y = results.arrays(other.cell, "maps", "coordinates")["coordinates"]
            frame = Rectangle((x[0], y[0]), np.ptp(x), np.ptp(y), fill=False, lw=0.8, path_effects=OUTLINED)
            ax.add_artist(frame)


def _paint(ax: Axes, results: Results, cell: int, found: stored.BasinMap, pixels: np.ndarray) -> pd.DataFrame:
    """Draws the pixels, and returns the coordinates of each."""
    x, y, *_ = [*map(_edges, found.coordinates, found.log), np.arange(2)]
    ax.pcolormesh(x, y, pixels.reshape(len(y) - 1, len(x) - 1, 3), rasterized=True)
    ax.set(xlim=x[[0, -1]], ylim=y[[0, -1]])
    if len(found.axes) == 1:
        ax.set_box_aspect(0.3)
    elif ax.child_axes:  # without a colour bar it is about square, and forcing it makes the layout overlap
        ax.set_box_aspect(1)
    ax.spines[:].set_visible(True)
    for which, name, log in zip("xy", found.axes, found.log, strict=False):
        ax.set(**{f"{which}label": key_label(name)})
        if log:
            style.log_axis(ax, "x" if which == "x" else "y")
    if len(found.axes) == 1:
        ax.set_yticks([])
    else:
        _mark_zooms(ax, results, cell)
    for letter, point in zip("ABC", found.points, strict=False):
        ax.plot(*point, "o", color="black", markeredgecolor="white")
        ax.annotate(letter, point, (3, 3), textcoords="offset points", path_effects=OUTLINED)
    grids = np.meshgrid(*found.coordinates)
    return pd.DataFrame({name: grid.ravel() for name, grid in zip("xy", grids, strict=False)})


def _certainties(found: stored.BasinMap) -> dict[str, np.ndarray]:
    assert found.certainty is not None and found.certainty_high is not None
    return {"certainty": found.certainty, "certainty_high": found.certainty_high}


def _map_shows(results: Results, sheet: Sheet) -> str:
    subjects = {
        "minimum": "the minimum that training leads to",
        "copy": "the symmetric copy of a minimum that training leads to",
        "epochs": "the epochs to converge",
    }
    kinds = sheet.table["by"].unique()
    title = captions.over_axes(results, sheet, " or ".join(subjects.get(by) or _WORDS[by] for by in kinds))
    if list(kinds) != ["minimum"]:
        return title
    known = sheet.table["label"].where(sheet.table["label"] >= 0)
    basins = known.groupby(sheet.table["cell"]).nunique().reset_index()
    return f"{title} {captions.extremes(results, basins, 'label', 'The number of basins in view')}"


@figure(suits=having("maps"), needs="init=plane", default=True, aspect=0.95, shows=_map_shows)
def basin_map(
    ax: Axes,
    results: Results,
    cell: int,
    *,
    colour: Literal["auto", "minimum", "copy", "status", "epochs", "loss"] = "auto",
    order: Annotated[int, Field(ge=0)] | None = None,
) -> pd.DataFrame:
    """Where training ends from each pixel. A panel's title says what its colours mean. With several orders of
    the examples, a pixel shows its most common label, or its median value. A colour bar leaves out the most
    extreme 1% of pixels at each end. Minima and their symmetric copies keep their colours across the panels
    of one landscape.

    Args:
        colour: What the colours show. "auto" is the minimum. Without a census, it is the epochs to converge
            if any pixel converged, or else the final loss.
        order: The index of one order to show. By default, all orders are combined.
    """
    listing, census = results.listing(cell), "minimum" in results.notes(cell, "maps")["labellings"]
    if colour == "auto":
        colour = "minimum" if census else "epochs" if listing.summary["converged"] else "loss"
    stops = any(listing.config[f"train.stop_{rule}"] is not None for rule in ("loss", "grad"))
    if colour == "epochs" and not (stops or stored_model_kind(listing.config).stop_rule):
        raise InputError("a map of epochs to converge needs train.stop_loss or train.stop_grad")
    found = stored.basin_map(results, cell, colour, order)
    words = _WORDS.get(colour, "epochs to converge" if colour == "epochs" else colour)
    columns: dict[str, np.ndarray]
    if found.certainty is None:
        pixels, columns = _graded(ax, found.values), {colour: found.values}
    else:
        columns = {"label": found.values}
        if colour == "copy":
            columns["shared_label"] = shared_labels(results, cell, found.values)
        pixels = _labelled(
            ax, results, cell, replace(found, values=columns.get("shared_label", found.values))
        )
        if results.design(cell).shape[1] > 1:
            columns |= _certainties(found)
    ax.set_title(f"by {words}" + "\n(no census, so not basins)" * (not census))
    table = _paint(ax, results, cell, found, pixels)
    return table.assign(by=colour, **{name: values.ravel() for name, values in columns.items()})


@figure(
    suits=lambda results, cell: "status_certainty" in results.listing(cell).summary,
    needs="init=plane with several population.orders",
    default=True,
    aspect=0.85,
    shows=lambda results, sheet: captions.over_axes(results, sheet, "the share of orders that agree"),
)
def map_certainty(ax: Axes, results: Results, cell: int, *, by: By = "auto") -> pd.DataFrame:
    """The share of the orders of the examples that take a pixel to its most common label. Where some orders
    are unsettled, the share is unknown and the pixel is light grey. The CSV file has its bounds.

    Args:
        by: The label: "minimum", symmetric "copy" or training "status". "auto" is the minimum if there is a
            census, or else the status.
    """
    label = results.notes(cell, "maps")["labellings"][0] if by == "auto" else by
    found = stored.basin_map(results, cell, label)
    bounds = _certainties(found)
    known = np.where(bounds["certainty"] == bounds["certainty_high"], bounds["certainty"], np.nan)
    pixels = _graded(ax, known, Normalize(0, 1), "some orders unsettled")
    ax.set_title(f"share of orders that agree\non {_WORDS.get(label, 'the minimum')}")
    return _paint(ax, results, cell, found, pixels).assign(
        by=label, **{name: each.ravel() for name, each in bounds.items()}
    )


def _numeric_keys(results: Results, cells: list[int]) -> list[str]:
    return [key for key in series.varying(results, cells) if numeric(series.values(results, cells, key))]


@figure(
    suits=having("maps"),
    needs="init=plane",
    default=lambda results, cells: (
        bool(_numeric_keys(results, cells))
        and all("basin_entropy" in results.listing(cell).summary for cell in cells)
    ),
)
def map_numbers(
    ax: Axes,
    results: Results,
    cells: list[int],
    *,
    number: Literal["basin_entropy", "boundary_entropy", "uncertainty_exponent"] = "basin_entropy",
    by: By = "auto",
    x: Key | None = None,
) -> pd.DataFrame:
    """A measure of each basin map against a setting. With several orders of the examples it is their mean,
    with a 95% interval. The interval also spans every value that the unsettled pixels leave possible.

    Args:
        number: The measure to draw.
        by: What defines a basin: the "minimum", its symmetric "copy" or the training "status". "auto" is the
            minimum if there is a census, or else the status.
        x: The config key on the x axis. By default, the first numeric swept key.
    """
    rows = results.cells.iloc[cells]
    census = all("basin_entropy" in results.listing(cell).summary for cell in cells)
    by = ("minimum" if census else "status") if by == "auto" else by
    if by != "status" and not census:
        raise InputError(f"map_numbers by {by} needs a census of every pixel of every map")
    name = f"{by}_{number}".removeprefix("minimum_")
    table = rows[["cell", name, f"{name}_low", f"{name}_high"]].set_axis(
        ["cell", "value", "low", "high"], axis=1
    )
    key = x or [*_numeric_keys(results, cells), *series.varying(results, cells), "init.name"][0]
    table = intervals_along(ax, results, table, key)
    ax.set_ylabel(f"{metric_label(number)}, by {by}")
    if number == "boundary_entropy":
        ax.axhline(np.log(2), label="ln 2: above it, the boundary is fractal", **style.THEORY)
    elif number == "uncertainty_exponent":
        ax.axhline(1, label="a smooth boundary", **style.THEORY)
    ax.set_ylim(bottom=min(0, ax.get_ylim()[0]))
    return table.assign(number=name)
