"""Model selection: chooses the best cell of a sweep on validation data."""

import numpy as np
import pandas as pd

from basinlab.data import Dataset
from basinlab.data.spec import GENERAL_KEYS
from basinlab.errors import InputError

ACCURACY_SCORE, RMSE_SCORE = "validation_accuracy_score", "validation_rmse_score"
TIE_BREAKER = "validation_loss_median"

# Cells that differ in these keys may still have the same validation set: see `same_validation_set`. Every
# other data key changes which examples are held out, or what is predicted.
_INPUT_KEYS = {
    f"data.{key}"
    for key in ("features", "drop", "standardize", "lags", "categorical", "download", "url", *GENERAL_KEYS)
}


def same_validation_set(first: Dataset, second: Dataset) -> bool:
    """Returns whether two data sets agree in their gaps, numbers of examples and validation targets."""
    a, b = first.validation, second.validation
    if a is None or b is None or len(a.targets) != len(b.targets):
        return False
    if any(first.report[key] != second.report[key] for key in ("gaps", "rows_kept")):
        return False
    if a.labels is not None:
        return np.array_equal(a.labels, np.asarray(b.labels))
    return np.allclose(
        first.decode(a.targets), second.decode(b.targets), atol=1e-9 * first.target_scale.max()
    )


def selection_scores(members: pd.DataFrame) -> dict[str, float]:
    """The summaries by which cells are ranked. Unlike the means, they count the members that diverged.

    A diverged member counts as wrong on every example, or as having an infinite error and loss. Accuracy and
    RMSE mean the same under every loss and output unit, so they rank, and the loss only breaks ties.

    Args:
        members: One cell's members, with their `status` and final metrics.

    Returns:
        `validation_accuracy_score` (the mean; higher is better) or `validation_rmse_score` (the median; lower
        is better), and `validation_loss_median`. Nothing without validation data.
    """

    def counted(metric: str, worst: float) -> pd.Series:
        return members[metric].where(members["status"] != "diverged").fillna(worst)

    if "validation_loss" not in members:
        return {}
    if "validation_accuracy" in members:
        score = {ACCURACY_SCORE: float(counted("validation_accuracy", 0).mean())}
    else:
        score = {RMSE_SCORE: float(counted("validation_rmse", np.inf).median())}
    return score | {TIE_BREAKER: float(counted("validation_loss", np.inf).median())}


def best_cell(cells: pd.DataFrame, members: pd.DataFrame) -> int:
    """Returns the cell with the best `selection_scores`.

    A tie goes to the lower validation loss, and then to the earlier cell.

    Args:
        cells: The table `sweep.cells`.
        members: The table `sweep.members`.
    """
    if "validation_loss" not in members:
        raise InputError("best() chooses on validation data, and there is none: set data.validation_fraction")
    data_keys = [key for key in cells if key.startswith("data.") and key not in _INPUT_KEYS]
    if differing := [key for key in data_keys if cells[key].map(repr).nunique() > 1]:
        raise InputError(
            f"best() compares cells on the same validation set, but these differ in {differing[0]}"
        )
    if (members["status"] == "diverged").all():
        raise InputError("best() has nothing to choose from: every member diverged")
    scores = pd.DataFrame({cell: selection_scores(own) for cell, own in members.groupby("cell")}).T
    first = -scores[ACCURACY_SCORE].round(7) if ACCURACY_SCORE in scores else scores[RMSE_SCORE]
    return int(scores.index[np.lexsort((scores.index, scores[TIE_BREAKER], first))[0]])
