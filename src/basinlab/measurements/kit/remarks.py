"""Sentences that go with a table of cells, in the terminal and in the report."""

from collections.abc import Sequence

from basinlab.analysis.selection import ACCURACY_SCORE, RMSE_SCORE
from basinlab.measurements.kit.results import Results
from basinlab.store.settings import training_keys

SCORES = {
    ACCURACY_SCORE: (
        f"{ACCURACY_SCORE} is the mean over all members, with a diverged one as 0. Higher is better."
    ),
    RMSE_SCORE: (
        f"{RMSE_SCORE} is the median over all members, with a diverged one as infinite. Lower is better."
    ),
}


def recorded_metrics(results: Results) -> dict[str, list[int]]:
    """Returns each metric that `train.metrics` added, with the cells that have it."""
    cells: dict[str, list[int]] = {}
    for each in results.manifest.cells:
        names = [e if isinstance(e, str) else e["name"] for e in each.config.get("train.metrics") or ()]
        for name in [*names, "preconditioned_sharpness"]:
            if f"{name}_mean" in each.summary:
                cells.setdefault(name, []).append(each.cell)
    return cells


def derived_remark(results: Results, cells: Sequence[int] | None = None) -> str:
    """Returns a remark on the settings that differ between the cells but were not swept, or "" if none do."""
    others = [key for key in list(results.settings(cells))[1:] if key not in results.varied]
    if not (keys := training_keys(others, results.configs)):
        return ""
    return (
        f"These cells also differ in {', '.join(keys)}, which you did not sweep. To hold an automatic value "
        "fixed, set it yourself."
    )


def training_remark(results: Results, cells: Sequence[int] | None = None) -> str:
    """Returns a remark that the cells have only training metrics, or "" if they have others or no data."""
    listings = results.manifest.cells if cells is None else map(results.listing, cells)
    names = {name for each in listings for name in each.summary}
    if names & {"validation_loss_mean", "test_loss_mean"} or not names & {"accuracy_mean", "rmse_mean"}:
        return ""
    return (
        "These are training metrics, since no data is held out. To hold some out, set "
        "data.validation_fraction=0.2 or data.test_fraction=0.2."
    )
