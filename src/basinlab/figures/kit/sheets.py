"""Lays panels out on a page of a journal's width."""

import io
import os
import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cbook import is_math_text
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.text import Annotation

from basinlab.analysis.kinds import KINDS
from basinlab.errors import InputError
from basinlab.figures.kit import derived, fonts, series, style
from basinlab.figures.kit.joining import SWEEP
from basinlab.figures.kit.labels import cell_label
from basinlab.figures.kit.options import Arrangement
from basinlab.measurements.kit.results import Results
from basinlab.store.settings import training_keys

CHARACTER, LINE = 0.058, 0.145  # inches that a character and a line of a legend take, measured at 7 points
_UNDATED: dict[str, dict[str, Any]] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}
_NUMBERED = re.compile(rf"(?:minimum|{'|'.join(kind.name for kind in KINDS.values())}) ([A-Z]*)(\d+)")


@dataclass(frozen=True)
class Sheet:
    """A whole figure.

    Attributes:
        figure: The Matplotlib figure.
        table: The plotted values.
        cells: The cells that were drawn.
        note: A sentence for the caption that says what was left out, or an empty string.
        chosen: The options that it was drawn with.
    """

    figure: Figure
    table: pd.DataFrame
    cells: list[int]
    note: str
    chosen: Arrangement

    def rendered(self, suffix: str, dpi: int) -> bytes:
        """Returns the contents of an image file. The same figure always gives the same bytes."""
        with self.chosen.styled():
            if (engine := self.figure.get_layout_engine()) is not None:
                # Laid out once, so that all formats agree and none pays for it again.
                engine.execute(self.figure)
                self.figure.set_layout_engine(None)
            self.figure.savefig(file := io.BytesIO(), format=suffix, dpi=dpi, metadata=_UNDATED.get(suffix))
        return file.getvalue()

    def save(self, path: str | os.PathLike[str], dpi: int = 300) -> None:
        """Writes the figure as `basinlab figures` does, with TrueType fonts in a PDF.

        Args:
            path: The file, whose suffix gives the format, such as ".pdf", ".svg" or ".png".
            dpi: The resolution of a PNG, and of what is rasterized in the others.
        """
        Path(path).write_bytes(self.rendered(Path(path).suffix.removeprefix(".").lower(), dpi))


def with_settings(table: pd.DataFrame, results: Results, cells: Sequence[int]) -> pd.DataFrame:
    """Adds a column for each varied or derived key that has one value in a row's `cell`, or in the panel."""
    keys = [*results.varied, *derived.keys(results)]
    if "cell" in table:
        owners = table["cell"].to_numpy(int)
    else:
        keys = [key for key in keys if len(series.grouped(results, cells, [key])) == 1]
        owners = np.full(len(table), cells[0])
    settings = results.cells[[key for key in keys if key not in table and key in results.cells]].iloc[owners]
    joined = pd.concat([settings.reset_index(drop=True), table.reset_index(drop=True)], axis=1)
    joined.attrs = table.attrs
    return joined


def _wrapped(text: str, inches: float, character: float = 0.07) -> list[str]:
    return textwrap.wrap(text, max(int(inches / character), 8))


def _title_lines(title: str, inches: float) -> list[str]:
    """Breaks a title between its settings, and inside one only if that is too long for a line."""
    lines: list[str] = []
    for part in re.split("(?<=,) ", title):
        joined = lines and len(_wrapped(f"{lines[-1]} {part}", inches)) == 1
        lines += _wrapped(f"{lines.pop()} {part}" if joined else part, inches)
    return lines


def _scale() -> float:
    """The size of the current style's text, relative to basinlab's own."""
    return float(FontProperties(size=rcParams["legend.fontsize"]).get_size_in_points() / 7)


def adjust(ax: Axes, chosen: Arrangement) -> None:
    """Gives a drawn panel the labels and the limits that the user chose."""
    for name in "xy":
        limits = getattr(chosen, f"{name}lim") or ()
        if getattr(ax, f"get_{name}scale")() == "log" and any(v is not None and v <= 0 for v in limits):
            raise InputError(
                f"{name}lim={list(limits)}: this axis is logarithmic, so its limits must be positive"
            )
    given = {name: getattr(chosen, name) for name in ("xlabel", "ylabel", "xlim", "ylim")}
    ax.set(**{name: value for name, value in given.items() if value is not None})
    for text in ax.texts if chosen.font_size else ():
        if isinstance(text, Annotation) and text.anncoords == "offset points":
            text.set_position(tuple(np.multiply(text.xyann, chosen.font_size / text.get_fontsize())))  # type: ignore[operator]
        text.set_fontsize(chosen.font_size)  # type: ignore[arg-type]


def finish_panel(
    ax: Axes, results: Results, cells: list[int], label: str, drawn: Sequence[int], width: float
) -> None:
    """Titles a drawn panel, and breaks its long labels to fit its `width` in inches.

    The title is `label` with the derived settings that the panel does not name elsewhere, among those that
    differ between the cells that are `drawn` in the whole figure. A swept key that varies in step with
    the axis's key is added likewise.
    """
    keys, swept = series.apart_from(results, cells, []), series.varying(results, cells)
    if len(swept) > len(keys) and SWEEP not in keys:
        in_step = derived.unnamed(ax, results, cells, training_keys(swept, results.configs))
        label = derived.beside(label, results, cells, in_step, ordered=False)
    names = derived.unnamed(ax, results, drawn, derived.keys(results))
    title = derived.beside(label, results, series.in_order(results, cells, keys), names, len(keys) == 1)
    if title:
        ax.set_title("\n".join([*_title_lines(title, width), *ax.get_title().splitlines()]))
    for axis, inches in ((ax.xaxis, width), (ax.yaxis, 0.75 * width)):
        name, bracket, settings = axis.get_label_text().partition(" (")
        if bracket and derived.keys(results) and len(_wrapped(axis.get_label_text(), inches)) > 1:
            axis.set_label_text("\n".join([name, *_wrapped(f"({settings}", inches)]))


def _legend_entries(axes: Sequence[Axes]) -> dict[str, Artist]:
    """Returns each label once: minima by number, then other lines, then black ones, and divergence last."""
    entries: dict[str, Artist] = {}
    for ax in axes:
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True):
            entries.setdefault(label, handle)

    def rank(label: str) -> tuple[bool, bool, bool, str, int]:
        handle, minimum = entries[label], _NUMBERED.match(label)
        letter, number = minimum.groups() if minimum else ("", "0")
        black = isinstance(handle, Line2D) and handle.get_markeredgecolor() == "black"
        return label.endswith("diverged"), black, not minimum, letter, int(number)

    return {label: entries[label] for label in sorted(entries, key=rank)}


def chosen_entries(axes: Sequence[Axes], chosen: Arrangement) -> list[tuple[Artist, str]]:
    """Returns the legend's entries with the texts that the option `legend` gives them. "" leaves one out."""
    entries = _legend_entries(axes) if chosen.legend is not False else {}
    renamed = chosen.legend if isinstance(chosen.legend, dict) else {}
    if unknown := [label for label in renamed if label not in entries]:
        raise InputError(
            f"the legend has no entry {unknown[0]!r}; it has {', '.join(map(repr, entries)) or 'none'}"
        )
    return [(handle, text) for label, handle in entries.items() if (text := renamed.get(label, label))]


def _add_legend(figure: Any, axes: Sequence[Axes], width: float, chosen: Arrangement) -> float:
    """Adds one legend under the panels. Returns the inches that it takes at 7 points."""
    entries = chosen_entries([ax for ax in axes if ax.get_legend() is None], chosen)
    if not entries:
        return 0.0
    labels = [
        [text] if is_math_text(text) else _wrapped(text, width - 0.45, CHARACTER) or [text]
        for _, text in entries
    ]
    fitting = max(1, int(width / (0.36 + CHARACTER * max(len(line) for label in labels for line in label))))
    rows = -(-len(entries) // fitting)
    columns = -(-len(entries) // rows)
    texts = ["\n".join(label) for label in labels]
    legend = figure.legend(
        [handle for handle, _ in entries], texts, loc="outside lower center", ncols=columns
    )
    for handle in legend.legend_handles:
        if isinstance(handle, PathCollection):  # points that are tiny on a crowded panel
            handle.set_sizes([20])
    return 0.1 + LINE * (rows + sum(len(label) - 1 for label in labels))


def _columns(results: Results, groups: list[list[int]], keys: Sequence[str]) -> int:
    """Rows follow the first key where the last one's values fit across the page."""
    across = len(series.grouped(results, [group[0] for group in groups], keys[-1:]))
    if len(keys) > 1 and 3 <= across <= 5 and len(groups) % across == 0:
        return across
    return len(groups) if len(groups) <= 4 else 3 if len(groups) in (5, 6, 9) else 4


def _label_shared_axes(axes: Sequence[Axes], columns: int, share: str) -> None:
    """Labels a shared axis at the page's edge alone, unless the panels show different things on it."""
    same_x, same_y = (len({*map(label, axes)}) == 1 for label in (Axes.get_xlabel, Axes.get_ylabel))
    for number, ax in enumerate(axes):
        if "x" in share:
            labelled = number + columns >= len(axes) or not same_x
            ax.xaxis.set_tick_params(labelbottom=labelled)
            ax.xaxis.label.set_visible(labelled)
        if "y" in share:
            labelled = number % columns == 0 or not same_y
            ax.yaxis.set_tick_params(labelleft=labelled)
            ax.yaxis.label.set_visible(labelled)


def lay_out(
    draw: Callable[[Axes, list[int]], pd.DataFrame],
    results: Results,
    groups: list[list[int]],
    keys: Sequence[str],
    fixed: Sequence[str],
    aspect: float,
    chosen: Arrangement,
    new_figure: Callable[..., Figure] = Figure,
) -> Sheet:
    """Draws a panel for each group of cells, titled with its values of `keys` and of the shared `fixed`."""
    groups, note = series.thinned(groups, "panels") if chosen.cells is None else (groups, "")
    cells = list(dict.fromkeys(cell for group in groups for cell in group))
    share = chosen.share or "none"
    columns = min(chosen.columns or _columns(results, groups, keys), len(groups))
    rows = -(-len(groups) // columns)
    width = chosen.width or style.WIDTHS["single" if columns == 1 else "double"]
    with chosen.styled():
        figure, scale = new_figure(layout="constrained"), _scale()
        across = width / scale  # the width that would hold as much text at 7 points
        grid = figure.subplots(rows, columns, squeeze=False, sharex="x" in share, sharey="y" in share)
        axes, tables = list(grid.flat[: len(groups)]), []
        for spare in grid.flat[len(groups) :]:
            spare.remove()
        for ax, group in zip(axes, groups, strict=True):
            tables.append(draw(ax, group))
            label = cell_label(results, group[0], [*fixed, *keys])
            finish_panel(ax, results, group, label, cells, across / columns)
            adjust(ax, chosen)
        if chosen.title is not None and len(groups) == 1:
            axes[0].set_title(chosen.title)
        _label_shared_axes(axes, columns, share)
        title_lines = max(len(ax.get_title().splitlines()) for ax in axes)
        row = (width / columns - (0.3 + 0.3 / columns) * scale) * aspect + (LINE * title_lines + 0.1) * scale
        beside = 0.3 + LINE * max(ax.get_xlabel().count("\n") for ax in axes)
        beside += _add_legend(figure, axes, across, chosen)
        if chosen.title and len(groups) > 1:
            figure.suptitle(chosen.title, fontsize=rcParams["axes.titlesize"])
            beside += LINE + 0.05
        figure.set_size_inches(width, chosen.height or round(max(rows * row, 0.5) + beside * scale, 2))
        unwritable = fonts.fill_gaps(figure)
    table = pd.concat(tables, ignore_index=True)
    notes = dict.fromkeys([note, *(each.attrs.get("note", "") for each in tables), unwritable])
    return Sheet(figure, table, cells, " ".join(filter(None, notes)), chosen)
