"""Chooses what the MLflow UI shows of a sweep: the order of its cells, its columns and its charts."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from basinlab.analysis.selection import ACCURACY_SCORE, RMSE_SCORE, TIE_BREAKER
from basinlab.figures.kit.cells import LEARNING_RATE, losses_differ, numeric, trained_cells
from basinlab.measurements.kit.remarks import recorded_metrics
from basinlab.measurements.kit.results import Results
from basinlab.measurements.registry import MEASUREMENTS
from basinlab.report.opening import MAIN_METRICS, opening
from basinlab.store.settings import training_keys
from basinlab.store.views import CellsChart, Overview, metric, param

HIDDEN = "model.hidden"
KEYS_IN_VIEW = 3  # settings that fit before the main metric in a window of 1280 pixels
MOST_CATEGORIES = 30  # on an axis of MLflow's parallel coordinates, which leaves out the runs of any others
# Okabe and Ito's colours, which most colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#999999")
_LOG = "log10 "  # names a metric that holds a setting's logarithm, since MLflow's axes are linear

SettingValues = Mapping[str, Sequence[Any]]  # each setting's value in each of the cells that have a run
Summaries = Mapping[int, Mapping[str, float]]  # of the cells that have a run


def _order(results: Results, summaries: Summaries) -> tuple[str, bool]:
    """The metric that ranks the cells, and whether a lower value is better."""
    names = set.intersection(*map(set, summaries.values())) if summaries else set()
    choices = [(ACCURACY_SCORE, False), (RMSE_SCORE, True)]
    choices += [("accuracy_mean", False), ("rmse_mean", True)] * losses_differ(results)
    return next((choice for choice in choices if choice[0] in names), ("loss_median", True))


def _ranking(results: Results, summaries: Summaries, best: Sequence[int]) -> list[int]:
    """The cells, best first. Cells that are pooled stay together, so no lucky split comes first."""
    name, ascending = _order(results, summaries)
    rows = dict(summaries)
    for pool in results.pools(*results.pooled_keys) if results.pooled_keys else ():
        rows |= dict.fromkeys(pool.cells, results.pooled_summary(pool) | {"first": pool.cells[0]})

    def place(cell: int) -> tuple[Any, ...]:
        score, tie = (rows[cell].get(key, math.nan) for key in (name, TIE_BREAKER))
        scores = np.nan_to_num([score if ascending else -round(score, 7), tie], nan=np.inf, posinf=np.inf)
        # A mean leaves out the members that diverged, and so flatters a cell that has any.
        flattered = name.endswith("_mean") and rows[cell]["diverged"] > 0
        return cell not in best, flattered, *scores, rows[cell].get("first", cell), cell

    return sorted(summaries, key=place)


def _metrics(results: Results, summaries: Summaries, first: str) -> list[str]:
    """The main metrics. Test metrics are left out where validation data chooses, to keep them a test."""
    names = {name for summary in summaries.values() for name in summary}
    hidden = ("validation_", "test_") if first.startswith("validation_") else ()
    training = [f"{name}_mean" for name in MAIN_METRICS if not name.startswith((*hidden, "loss"))]
    measured = [name for each in MEASUREMENTS.values() for name in each.main_columns.get("cells", ())]
    recorded = [f"{name}_mean" for name in recorded_metrics(results)]
    diverged = ["diverged"] * any(summary["diverged"] for summary in summaries.values())
    wanted = [first, *diverged, *measured, *recorded, *training, "loss_median"]
    return [name for name in dict.fromkeys(wanted) if name in names]


def _is_logarithmic(key: str, values: Sequence[Any]) -> bool:
    """Whether the values are spread more evenly in the logarithm. A learning rate always counts as such."""
    if not numeric(values) or min(values) <= 0:
        return False
    distinct = np.unique(values)
    linear, log = (np.diff(each).max() / np.ptp(each) for each in (distinct, np.log(distinct)))
    return key == LEARNING_RATE or (log < 0.9 * linear and not key.endswith("seed"))


def _charts(
    summaries: Summaries, metrics: Sequence[str], axes: Mapping[str, str], x: str | None
) -> list[CellsChart]:
    """The charts, given each setting's column, and the setting that suits a horizontal axis."""
    main, charts = metrics[0], []
    # MLflow leaves out a run that lacks any of a chart's values, so one chart has only those that all have.
    complete = [m for m in metrics if all(math.isfinite(s.get(m, math.nan)) for s in summaries.values())]
    if axes:  # the last axis colours the lines
        charts.append(CellsChart("PARALLEL", [*axes.values(), *map(metric, reversed(complete[:2]))]))
        if main not in complete:
            charts.append(CellsChart("PARALLEL", [*axes.values(), metric(main)]))
    if x:
        charts.append(CellsChart("SCATTER", [axes[x], metric(main)]))
    curves = (name.replace("_score", "_mean").replace("_median", "_mean") for name in metrics)
    for name in dict.fromkeys(name for name in curves if name.endswith("_mean")):
        log = name == "loss_mean" and not any(summary[name] <= 0 for summary in summaries.values())
        charts.append(CellsChart("LINE", [metric(name)], log))
    return charts


def _title(results: Results) -> str:
    data = dict.fromkeys(
        str(c.get("data.path") or c["data.name"]).rpartition("/")[2] for c in results.configs
    )
    varied = " × ".join(key.removesuffix(".name") for key in results.varied)
    return ", ".join(filter(None, [next(iter(data)) if len(data) == 1 else "", varied or "one cell"]))


def _axes(values: SettingValues, varied: Sequence[str], logarithms: bool) -> dict[str, str]:
    """The column that stands for each setting in the charts. Only a setting that every cell has gets one."""
    axes = {}
    for key, each in values.items():
        count = len(set(map(repr, each)))
        if count < 2 or None in each or key not in (*varied, LEARNING_RATE):
            continue
        if logarithms and _is_logarithmic(key, each):
            axes[key] = metric(_LOG + key)
        elif count <= MOST_CATEGORIES or numeric(each):
            axes[key] = param(key)
        elif key == HIDDEN:
            axes |= {"depth": metric("depth"), "width": metric("width")}
    return axes


def _colours(values: SettingValues, keys: Sequence[str]) -> list[str]:
    """A colour for each cell, by its architecture or else by the first of these keys that has few values."""
    for key in sorted(keys, key=lambda key: (key != HIDDEN, key.endswith("seed"))):
        levels = list(dict.fromkeys(map(repr, values[key])))
        if len(levels) <= len(COLOURS):
            return [COLOURS[levels.index(repr(value))] for value in values[key]]
    return []


def overview(results: Results, labelled: bool = True) -> Overview:
    """Returns what the UI shows of a sweep. It reads the store and nothing else.

    Args:
        results: The sweep.
        labelled: Whether its runs can be given more metrics, which logarithmic axes need.
    """
    summaries = {cell: results.summary(cell) for cell in trained_cells(results)}
    configs, told = [results.listing(cell).config for cell in summaries], opening(results)
    order = _order(results, summaries)
    metrics = _metrics(results, summaries, order[0])

    # An analysis's settings are left out: cells that differ only in those share a run, and so its parameters.
    varied, derived = (training_keys(keys, results.configs) for keys in (results.varied, results.derived))
    values = {key: [config.get(key) for config in configs] for key in (*varied, *derived)}
    axes = _axes(values, varied, labelled)
    drawn = [key for key in axes if key in values]
    numbers = [key for key in drawn if numeric(values[key])]
    x = min(
        numbers, default=None, key=lambda key: (key not in varied, key.endswith("seed"), key != LEARNING_RATE)
    )
    logarithmic = [key for key in drawn if axes[key] != param(key)]

    settings = [(param(key), each) for key, each in values.items()]
    scores = [(metric(name), [summary.get(name) for summary in summaries.values()]) for name in metrics]
    before, after = settings[: len(varied)], settings[len(varied) :]
    return Overview(
        title=_title(results),
        paragraphs=[*filter(None, [told.best, *map(" ".join, told.answers.values())])],
        ranking=_ranking(results, summaries, told.best_cells),
        order=order,
        columns=dict([*before[:KEYS_IN_VIEW], *scores[:1], *before[KEYS_IN_VIEW:], *scores[1:], *after]),
        charts=_charts(summaries, metrics, axes, x) if summaries else [],
        axes={
            cell: {_LOG + key: math.log10(config[key]) for key in logarithmic}
            for cell, config in zip(summaries, configs, strict=True)
        },
        colours=dict(zip(summaries, _colours(values, [key for key in drawn if key != x]), strict=False)),
    )
