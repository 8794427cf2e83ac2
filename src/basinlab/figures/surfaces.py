"""The loss along a line or over a plane, under the paths of training."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, LogNorm, Normalize

from basinlab.analysis.slices import Path, Surface
from basinlab.figures.kit import style
from basinlab.figures.kit.base import figure, having
from basinlab.figures.kit.labels import plain
from basinlab.measurements.kit.results import Results
from basinlab.measurements.maps.results import stored_surface

LEVELS = 18
DECADES = 4  # of a logarithmic scale; what lies lower has the lowest shade

# Greys, so that colour is left for the paths.
_GROUND = ListedColormap(colormaps["Greys"](np.linspace(0, 0.62, 256)))


def _contours(ax: Axes, found: Surface) -> None:
    loss = np.ma.masked_invalid(found.loss)
    if not loss.count() or not (low := loss.min()) < (high := loss.max()):
        ax.text(
            0.5, 0.95, f"the loss is {found.loss.flat[0]:.3g} throughout", ha="center", transform=ax.transAxes
        )
        return
    log = 0 < low < high / 30
    low = max(low, high / 10**DECADES) if log else low
    levels = (np.geomspace if log else np.linspace)(low, high, LEVELS + 1)
    norm = (LogNorm if log else Normalize)(low, high)
    heights = loss.clip(levels[0], levels[-1])
    ax.contourf(*found.coordinates, heights, levels, cmap=_GROUND, norm=norm, extend="both")
    ax.contour(*found.coordinates, heights, levels[1:-1], colors="0.3", linewidths=0.25, linestyles="solid")
    style.colourbar(ax, ScalarMappable(norm, _GROUND), "loss")


def _path(ax: Axes, path: Path, points: np.ndarray) -> None:
    batch = path.order == "batch"
    colour = style.colour(0 if batch else 3)
    label = "full batch, same initialization and updates" if path.twin else plain(path.order)
    ax.plot(*points.T, color=colour, linewidth=1.1 if batch else 0.6, label=label, zorder=2.5 - batch / 4)
    ax.plot(
        *points[0], "o", color="white", markeredgecolor="black", mew=0.7, zorder=3, label="initialization"
    )
    # Batch descent's end is smaller and on top, since paths often end together.
    end = {"markersize": 2.8 if batch else 4.8, "zorder": 3.2 if batch else 3.1, "color": colour}
    ax.plot(*points[-1], "x" if path.cut else "o", **end)  # type: ignore[arg-type]
    ax.plot([], [], "x" if path.cut else "o", color="black", label="diverges" if path.cut else "end")


def _distances(found: Surface) -> str:
    """The farthest that each path lies off the line or plane, as a range where there are many."""
    table, parts = found.distances(), []
    if (table["off_max"] <= 1e-9 * table["span"]).all():
        return f"paths lie in the {'plane' if len(found.names) == 2 else 'line'}"
    for order, rows in table.groupby("order_name", sort=False):
        off = [f"{each:.2g}" for each in rows["off_max"]]
        span = f"{rows['off_max'].min():.2g} to {rows['off_max'].max():.2g}"
        parts.append(f"{plain(order)} {', '.join(off) if len(off) <= 4 else span}")
    return f"farthest off the {'plane' if len(found.names) == 2 else 'line'}:\n" + "\n".join(parts)


def draw_surface(ax: Axes, found: Surface) -> None:
    """Draws a loss surface with its training paths.

    Args:
        ax: The axes to draw on.
        found: What `basinlab.error_surface` or `basinlab.stored_surface` returned.

    Example:
        >>> from matplotlib.figure import Figure
        >>> ax = Figure().subplots()
        >>> draw_surface(ax, basinlab.error_surface(sweep, axes=[0], resolution=5))
        >>> ax.get_ylabel()
        'loss'
    """
    names = [textwrap.fill(name, 34) for name in found.names]
    if len(names) == 2:
        _contours(ax, found)
        ax.set(ylabel=names[1], ylim=found.coordinates[1, [0, -1]], aspect=1)
        ax.spines[:].set_visible(True)
    else:
        ax.plot(found.coordinates[0], found.loss, color="black", linewidth=1, label="loss on the line")
        ax.set_ylabel("loss")
    for path in found.paths:
        _path(ax, path, path.place if len(names) == 2 else np.column_stack([path.place, path.loss]))
    ax.set(xlabel=names[0], xlim=found.coordinates[0, [0, -1]], title=_distances(found))


@figure(suits=having("surface"), needs="surface.enabled=true", default=True, aspect=0.85)
def surface(ax: Axes, results: Results, cell: int) -> pd.DataFrame:
    """The loss on a slice through weight space, with training paths projected onto it. Where a path lies off
    the plane, its loss differs from the one drawn under it. On a line, a path is drawn at its own loss.
    """
    found = stored_surface(results, cell)
    draw_surface(ax, found)
    grid = dict(zip("xy", (each.ravel() for each in np.meshgrid(*found.coordinates)), strict=False))
    tables = [pd.DataFrame({"kind": "surface", **grid, "loss": found.loss.ravel()})]
    for path in found.paths:
        about = {"kind": "batch twin" if path.twin else "path", "member": path.member, "update": path.updates}
        place = dict(zip("xy", path.place.T, strict=False))
        tables.append(pd.DataFrame(about | place | {"loss": path.loss, "off": path.off}))
    return pd.concat(tables, ignore_index=True)
