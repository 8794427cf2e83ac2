"""Choosing a cell on validation data."""

import numpy as np
import pandas as pd

from basinlab.data import Dataset
from basinlab.errors import InputError

# The other keys change which rows are held out, or what is predicted. These may: see `same_validation_rows`.
_INPUT_KEYS = {"data.features", "data.drop", "data.standardize", "data.lags", "data.categorical"}


def same_validation_rows(first: Dataset, second: Dataset) -> bool:
    a, b = first.validation, second.validation
    if a is None or b is None or any(first.report[key] != second.report[key] for key in ("gaps", "splits")):
        return False
    if a.labels is not None:
        return np.array_equal(a.labels, np.asarray(b.labels))
    return np.allclose(
        first.decode(a.targets), second.decode(b.targets), atol=1e-9 * first.target_scale.max()
    )


def best_cell(cells: pd.DataFrame, members: pd.DataFrame) -> int:
    """The cell of highest mean validation accuracy, or of lowest median validation RMSE.

    Unlike losses, these mean the same under every loss and output unit. A diverged member counts as wrong on
    every row, or as an infinite error. Ties go to the lower median validation loss, then the earlier cell.
    """
    if "validation_loss" not in members:
        raise InputError("best() chooses on validation data, and there is none: set data.validation_fraction")
    data_keys = [key for key in cells if key.startswith("data.") and key not in _INPUT_KEYS]
    if differing := [key for key in data_keys if cells[key].map(repr).nunique() > 1]:
        raise InputError(
            f"best() compares cells on the same held-out rows, but these differ in {differing[0]}"
        )

    def by_cell(column: str, worst: float) -> "pd.api.typing.SeriesGroupBy":
        return members[column].where(members["status"] != "diverged").fillna(worst).groupby(members["cell"])

    if (members["status"] == "diverged").all():
        raise InputError("best() has nothing to choose from: every member diverged")
    if "validation_accuracy" in members:
        first = -by_cell("validation_accuracy", 0).mean().round(7)
    else:
        first = by_cell("validation_rmse", np.inf).median()
    order = np.lexsort((first.index, by_cell("validation_loss", np.inf).median(), first))
    return int(first.index[order[0]])
