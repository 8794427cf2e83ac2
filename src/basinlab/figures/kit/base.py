"""What a figure is."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate
from typing import Any, Literal

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from pydantic import ValidationError, create_model

from basinlab.errors import InputError
from basinlab.figures.kit import captions, fonts, series, sheets
from basinlab.figures.kit.cells import trained_cells
from basinlab.figures.kit.joining import SWEEP, JoinedResults, Sweeps, joined
from basinlab.figures.kit.labels import cell_label
from basinlab.figures.kit.options import Arrangement
from basinlab.figures.kit.pooling import PooledResults, merged_cells, pooled
from basinlab.measurements.kit.results import Results
from basinlab.store.results import position

DrawPanel = Callable[..., pd.DataFrame]
Suits = Callable[[Results, int], bool]
OfCells = Callable[[Results, list[int]], Any]


def having(analysis: str) -> Suits:
    """Returns a `suits` test for `figure`, which accepts the cells that have a stored analysis.

    Args:
        analysis: The analysis's name, such as "census".

    Example:
        >>> having("census")(sweep, 0), having("maps")(sweep, 0)
        (True, False)
    """
    return lambda results, cell: analysis in results.listing(cell).analyses


def _numbered(results: Results, cells: Sequence[int]) -> list[int]:
    """Checks the user's numbers of cells. With several sweeps, each stands for that cell of every sweep."""
    if not isinstance(results, JoinedResults):
        return [position("cell", cell, len(results.manifest.cells)) for cell in cells]
    sweeps = results.sweeps.values()
    firsts = accumulate((len(sweep.manifest.cells) for sweep in sweeps), initial=0)
    return [
        first + cell for sweep, first in zip(sweeps, firsts, strict=False) for cell in _numbered(sweep, cells)
    ]


@dataclass(frozen=True, repr=False)
class Plot:
    """A figure, such as `basinlab.figures.curves`. The decorator `figure` describes its fields."""

    draw: DrawPanel
    suits: Suits
    needs: str
    default: bool | OfCells
    panels: Callable[..., list[str]] | None
    aspect: float
    share: str | OfCells
    timed: bool
    pools: bool
    shows: Callable[[Results, sheets.Sheet], str]

    def __post_init__(self) -> None:
        object.__setattr__(self, "__doc__", self.draw.__doc__)  # so that help() shows the figure's options
        if taken := self.options.keys() & Arrangement.model_fields.keys():
            raise TypeError(f"the figure {self.name} has an option {min(taken)}, which every figure takes")

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={each.default}" for name, each in self.options.items())
        return f"{self.name}({options})\n    {self.caption} Needs {self.needs}."

    @property
    def name(self) -> str:
        """The figure's name, which is that of its function."""
        return self.draw.__name__

    @property
    def caption(self) -> str:
        """The first paragraph of the function's docstring."""
        return " ".join((inspect.getdoc(self.draw) or "").split("\n\n")[0].split())

    @cached_property
    def per_cell(self) -> bool:
        """Whether each cell gets a panel of its own."""
        return "cell" in inspect.signature(self.draw).parameters

    @cached_property
    def options(self) -> dict[str, inspect.Parameter]:
        """The figure's own options, which are its function's keyword-only parameters."""
        parameters = inspect.signature(self.draw, eval_str=True).parameters
        return {name: each for name, each in parameters.items() if each.kind is each.KEYWORD_ONLY}

    @cached_property
    def _schema(self) -> type[Arrangement]:
        fields: dict[str, Any] = {
            name: (each.annotation, each.default) for name, each in self.options.items()
        }
        return create_model(self.name, __base__=Arrangement, **fields)

    def checked(self, options: Mapping[str, Any], keys: Collection[str] = ()) -> Arrangement:
        """Validates options. Any config key that they name must be among `keys`, unless that is empty."""
        try:
            return self._schema.model_validate(options, context=keys)
        except ValidationError as error:
            fault = error.errors()[0]
        option = fault["loc"][0]
        if fault["type"] in ("extra_forbidden", "invalid_key"):
            known = ", ".join([*self.options, *Arrangement.model_fields])
            raise InputError(f"the figure {self.name} has no option {option}; it takes {known}")
        rule = fault["msg"].removeprefix("Input ").removeprefix("Value error, ")
        raise InputError(f"{option}={options[str(option)]} of the figure {self.name}: {rule}")

    def suited(self, results: Results) -> list[int]:
        """Returns the cells that the figure can draw."""
        return [cell for cell in trained_cells(results) if self.suits(results, cell)]

    def applies(self, results: Results) -> bool:
        """Returns whether the figure is drawn for this sweep when the user chooses no figures."""
        cells = self.suited(results) if self.default else []
        if cells and self.pools and results.pooled_keys:
            results = pooled(results)
            cells = results.firsts(cells)
        return bool(cells and (self.default(results, cells) if callable(self.default) else self.default))

    def _cells(self, results: Results, chosen: Arrangement) -> list[int]:
        cells = self.suited(results)
        if not cells:
            raise InputError(f"the figure {self.name} needs {self.needs}, which no cell of this sweep has")
        if chosen.cells is not None:
            asked = _numbered(results, chosen.cells)
            if lacking := [cell for cell in asked if cell not in cells]:
                raise InputError(f"the figure {self.name} needs {self.needs}, which cell {lacking[0]} lacks")
            cells = list(dict.fromkeys(asked))
        for key, wanted in chosen.where.items():
            found = series.values(results, cells, key)
            among = [wanted, *wanted] if isinstance(wanted, list) else [wanted]
            cells = [cell for cell, value in zip(cells, found, strict=True) if value in among]
        if not cells:
            raise InputError(f"the figure {self.name} can draw no cell with {chosen.where or 'cells=[]'}")
        return cells

    def _shown(self, results: Results, chosen: Arrangement) -> tuple[Results, list[int]]:
        """Returns the sweep and the cells to draw. Splits are pooled, unless an option tells them apart."""
        cells = self._cells(results, chosen)
        named = [*chosen.where, *(chosen.panels or ()), *(getattr(chosen, name) for name in self.options)]
        keys = results.pooled_keys if self.pools and chosen.cells is None else []
        if not keys or any(key in named for key in keys):
            return results, cells
        return pooled(results), pooled(results).firsts(cells)

    def _panel(self, ax: Axes, cells: list[int], results: Results, chosen: Arrangement) -> pd.DataFrame:
        options = {name: getattr(chosen, name) for name in self.options}
        table = self.draw(ax, results, cells[0] if self.per_cell else cells, **options)
        if self.per_cell and "cell" not in table:
            table = table.assign(cell=cells[0])[["cell", *table]]
        return sheets.with_settings(table, results, cells)

    def _groups(
        self, results: Results, cells: list[int], chosen: Arrangement
    ) -> tuple[list[list[int]], Sequence[str]]:
        """Returns the cells of each panel, and the keys that tell the panels apart."""
        keys: Sequence[str] = chosen.panels or ()
        if self.per_cell:
            return [[cell] for cell in cells], keys or series.varying(results, cells)
        if chosen.panels is None and self.panels:
            wanted = inspect.signature(self.panels).parameters.keys() & self.options.keys()
            keys = self.panels(results, cells, **{name: getattr(chosen, name) for name in wanted})
        return series.grouped(results, cells, keys), keys

    def __call__(self, results: Sweeps, ax: Any = None, cell: int | None = None, **options: Any) -> Any:
        """Draws one panel, or one for each sweep if the figure cannot show several sweeps together.

        Args:
            results: A sweep, a list of sweeps, or a dictionary of sweeps by their labels.
            ax: The axes to draw on, or a list with axes for each sweep. By default, a new pyplot figure's.
            cell: The only cell to draw, of each sweep. By default, a figure of one cell draws the first that
                it suits.
            **options: The figure's own options, and those of `Arrangement`.

        Returns:
            The axes, or a list of them if there is a panel for each sweep.

        Example:
            >>> from matplotlib.figure import Figure
            >>> from basinlab import figures
            >>> figures.curves(sweep, Figure().subplots(), metric="accuracy").get_ylabel()
            'mean training accuracy'
        """
        chosen = self.checked(options | ({} if cell is None else {"cells": [cell]}))
        results, cells = self._shown(joined(results), chosen)
        apart = SWEEP in self._groups(results, cells, chosen)[1] or self.per_cell
        keys = [SWEEP] if apart and SWEEP in series.varying(results, cells) else []
        groups = [group[:1] if self.per_cell else group for group in series.grouped(results, cells, keys)]
        if ax is None:
            from matplotlib import pyplot  # so that a notebook shows it

            axes = self._laid_out(results, groups, keys, (), chosen, pyplot.figure).figure.axes[: len(groups)]
            return axes if keys else axes[0]
        axes = [ax] if isinstance(ax, Axes) else list(ax)
        if len(axes) != len(groups):
            raise InputError(
                f"the figure {self.name} needs {len(groups)} axes here, and was given {len(axes)}"
            )
        for name in ("width", "height", "font", "font_size", "style"):
            if getattr(chosen, name):
                raise InputError(f"{name} is for a new figure; your own axes keep their size and style")
        for each, group in zip(axes, groups, strict=True):
            self._panel(each, group, results, chosen)
            label, drawn = cell_label(results, group[0], keys), [cell for group in groups for cell in group]
            sheets.finish_panel(each, results, group, label, drawn, each.bbox.width / each.figure.dpi + 0.5)
            sheets.adjust(each, chosen)
            if chosen.title is not None:
                each.set_title(chosen.title)
            if entries := sheets.chosen_entries([each], chosen):
                each.legend(*zip(*entries, strict=True))
            fonts.fill_gaps(each)
        return ax

    def _laid_out(
        self,
        results: Results,
        groups: list[list[int]],
        keys: Sequence[str],
        fixed: Sequence[str],
        chosen: Arrangement,
        new_figure: Callable[..., Figure] = Figure,
    ) -> sheets.Sheet:
        draw = partial(self._panel, results=results, chosen=chosen)
        cells = [cell for group in groups for cell in group]
        share = self.share(results, cells) if callable(self.share) else self.share
        chosen = chosen.model_copy(update={"share": chosen.share or share})
        return sheets.lay_out(draw, results, groups, keys, fixed, self.aspect, chosen, new_figure)

    def sheet(self, results: Sweeps, **options: Any) -> sheets.Sheet:
        """Draws the whole figure, with all its panels, at a journal's width.

        Args:
            results: A sweep, a list of sweeps, or a dictionary of sweeps by their labels.
            **options: The figure's own options, and those of `Arrangement`.

        Returns:
            The Matplotlib figure, with the plotted values and the cells that were drawn.

        Example:
            >>> from basinlab import figures
            >>> [ax.get_title() for ax in figures.shares.sheet(sweep).figure.axes]
            ['learning rate 0.3', 'learning rate 1']
        """
        chosen, whole = self.checked(options), joined(results)
        results, cells = self._shown(whole, chosen)
        groups, keys = self._groups(results, cells, chosen)
        fixed = [key for key in series.in_common(results, cells) if key not in keys]
        fixed = [] if self.per_cell and chosen.panels is not None else fixed
        sheet, notes = self._laid_out(results, groups, keys, fixed, chosen), []
        count, suited = len(results.manifest.cells), len(self.suited(results))
        if suited < count and chosen.cells is None and not chosen.where:
            notes.append(f"Only {suited:,} of the {count:,} cells have what it needs: {self.needs}.")
        if isinstance(whole, JoinedResults):
            notes.append(whole.note)
            if "cell" in sheet.table:
                sheet.table["cell"] = [whole.origins[cell][1] for cell in sheet.table["cell"]]
        if isinstance(results, PooledResults):
            notes.append(results.note)
        merged = [each for cell in sheet.cells for each in merged_cells(results, cell)]
        return replace(sheet, cells=merged, note=" ".join(filter(None, [*notes, sheet.note])))

    def table(self, results: Sweeps, **options: Any) -> pd.DataFrame:
        """Computes the values that `sheet` plots.

        Args:
            results: As for `sheet`.
            **options: As for `sheet`.

        Returns:
            The table that the figure's CSV file holds.

        Example:
            >>> from basinlab import figures
            >>> figures.outcome.table(sweep)["optimizer.lr"].tolist()
            [0.3, 1.0]
        """
        return self.sheet(results, **options).table


def figure(
    *,
    suits: Suits = lambda results, cell: True,
    needs: str = "a trained cell",
    default: bool | OfCells = False,
    panels: Callable[..., list[str]] | None = None,
    aspect: float = 0.75,
    share: Literal["x", "y", "xy", "none"] | OfCells = "none",
    timed: bool = False,
    pools: bool = False,
    shows: Callable[[Results, sheets.Sheet], str] = captions.from_axes,
) -> Callable[[DrawPanel], Plot]:
    """Declares a figure. The docstring of `basinlab.figures` describes the function to decorate.

    Args:
        suits: A function of the sweep and a cell, which says whether the figure can draw that cell.
        needs: What `suits` asks of a cell, in words that complete "the figure needs …".
        default: Whether the figure is drawn when the user chooses none. It may be a function of the sweep and
            the cells that suit.
        panels: A function of the sweep and the cells, which returns the config keys that split them into
            panels unless the user names others. It also gets any option that it has a parameter for.
        aspect: A panel's height divided by its width.
        share: The axes whose limits all panels share. It may be a function of the sweep and the cells.
        timed: Whether the figure shows measured seconds, and so differs from run to run.
        pools: Whether the cells of a sweep over `data.seed` are merged. The function then gets one cell for
            each setting, whose summary is that of `sweep.pool`; `pooling.over_splits` merges anything else.
        shows: A function of the sweep and the drawn sheet, which says what this very figure shows. The
            report's caption begins with it. By default it is made from the axes' labels and plotted values.

    Returns:
        A decorator that turns the function into a `Plot`.

    Example:
        >>> @figure()
        ... def final_losses(ax, results, cell, *, bins: int = 10):
        ...     "A histogram of the members' final losses."
        ...     losses = results.cell_members(cell)[["loss"]]
        ...     ax.hist(losses, bins)
        ...     return losses
        >>> len(final_losses.table(sweep, bins=4))
        16
    """
    return lambda draw: Plot(draw, suits, needs, default, panels, aspect, share, timed, pools, shows)
