"""The least-squares fit of value = row effect + column effect to a table with missing entries."""

from typing import NamedTuple

import numpy as np

from basinlab.analysis.intervals import Floats, Mask


class AdditiveFit(NamedTuple):
    """A fitted two-way model with no interaction term.

    Attributes:
        rows: The effect of each row. The effects have mean zero.
        columns: The effect of each column, also with mean zero.
        residuals: The table minus the fit, with zero at missing entries.
        present: Which entries have a value.
        rank: The number of free parameters.
    """

    rows: Floats
    columns: Floats
    residuals: Floats
    present: Mask
    rank: int

    def transposed(self) -> "AdditiveFit":
        """Returns the fit of the transposed table."""
        return AdditiveFit(self.columns, self.rows, self.residuals.T, self.present.T, self.rank)

    @property
    def df(self) -> int:
        """The residual degrees of freedom."""
        return int(np.count_nonzero(self.present)) - self.rank

    @property
    def residual_variance(self) -> float:
        """The mean square of the residuals, or 0 if they have no degrees of freedom."""
        return float((self.residuals**2).sum()) / self.df if self.df else 0.0


def additive_fit(table: Floats) -> AdditiveFit:
    """Fits row and column effects to a table by least squares.

    If all columns are identical, the column effects and the residuals are exactly zero. The same holds for
    rows.

    Args:
        table: The values, with NaN for missing entries. Every row and every column must hold a value.
    """
    if table.shape[1] > table.shape[0]:  # the linear system has one unknown per column
        return additive_fit(table.T).transposed()
    present = ~np.isnan(table)
    sizes = present.sum(1)
    highest = np.nanmax(table, axis=1)
    shifted = np.where(present, table - highest[:, None], 0.0)  # exactly zero where a row is constant
    within = (shifted - (shifted.sum(1) / sizes)[:, None]) * present
    if present.all():
        columns, rank = within.mean(0), table.shape[1] - 1
    else:
        information = np.diag(present.sum(0)) - (present.T / sizes) @ present
        # Adding ones removes the free constant, so that the cut-off is relative to a real eigenvalue.
        columns, _, full, _ = np.linalg.lstsq(information + 1.0, within.sum(0), rcond=1e-10)
        rank = int(full) - 1
    offsets = (shifted.sum(1) - present @ columns) / sizes
    rows, residuals = highest + offsets, (shifted - offsets[:, None] - columns) * present
    if (np.nanmax(table, axis=0) == np.nanmin(table, axis=0)).all():
        rows, residuals = np.zeros_like(rows), np.zeros_like(residuals)
    return AdditiveFit(rows - rows.mean(), columns - columns.mean(), residuals, present, len(table) + rank)
