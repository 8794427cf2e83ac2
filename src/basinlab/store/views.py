"""A sweep's view in the MLflow UI: which runs it lists, in which order, and its columns and charts.

MLflow saves a view as JSON in a tag of the experiment. Its fields are not documented, so the tests of the UI
check each of them in a browser.
"""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

VIEW_TAG = "mlflow.sharedViewState."
TEMPORARY_VIEW = "BASINLAB_UI_VIEW"  # the variable that gives the server a view's tag which the store lacks
MODE = {"workflowType": "machine_learning"}  # without it, a new browser shows no runs
MOST_LISTED = 1000  # run ids in a filter. MLflow's parser refuses a few times as many


@dataclass(frozen=True)
class CellsChart:
    """A chart of all the cells.

    Attributes:
        kind: "PARALLEL", "SCATTER" (the first axis is x) or "LINE" (the curve of its one metric).
        axes: Columns, as `param` and `metric` name them.
        log: Whether a curve's values are on a logarithmic axis.
    """

    kind: str
    axes: Sequence[str]
    log: bool = False


@dataclass(frozen=True)
class Overview:
    """What the UI shows of a sweep. The store knows no metric, so its caller chooses all of this.

    Attributes:
        title: A few words that tell the sweep from others.
        paragraphs: Its result, as plain text.
        ranking: The cells that have a run, best first.
        order: The metric that comes closest to that ranking, and whether a lower value is better.
        columns: The table's columns, as `param` and `metric` name them, each with the cells' values.
        charts: The charts.
        axes: For each cell, metrics that its run needs for those charts.
        colours: The colour of each cell in the charts, where colours mean something.
    """

    title: str
    paragraphs: Sequence[str]
    ranking: Sequence[int]
    order: tuple[str, bool]
    columns: Mapping[str, Sequence[Any]]
    charts: Sequence[CellsChart]
    axes: Mapping[int, Mapping[str, float]]
    colours: Mapping[int, str]


def param(name: str) -> str:
    """Names a parameter as a column."""
    return f"params.`{name}`"


def metric(name: str) -> str:
    """Names a metric as a column."""
    return f"metrics.`{name}`"


def _name(column: str) -> str:
    return column.partition(".")[2].strip("`")


def cell_tag(sweep_id: str) -> str:
    """The tag that holds a run's cell number in this sweep. A run is shared, so each sweep has its own."""
    return f"cell in {sweep_id[:8]}"


def rank_tag(sweep_id: str) -> str:
    """The tag that holds a run's place in this sweep's ranking. Leading zeros make it sort as text."""
    return f"rank in {sweep_id[:8]}"


def _chart(chart: CellsChart, runs: int) -> dict[str, Any]:
    fields: dict[str, Any] = {"type": chart.kind, "runsCountToCompare": runs}
    if chart.kind == "PARALLEL":
        return fields | {
            "selectedParams": [_name(axis) for axis in chart.axes if axis.startswith("params")],
            "selectedMetrics": [_name(axis) for axis in chart.axes if axis.startswith("metrics")],
        }
    if chart.kind == "SCATTER":
        return fields | {
            name: {"key": _name(axis), "type": "PARAM" if axis.startswith("params") else "METRIC"}
            for name, axis in zip(("xaxis", "yaxis"), chart.axes, strict=True)
        }
    return fields | {
        "metricKey": _name(chart.axes[0]),
        "scaleType": "log" if chart.log else "linear",
        "xAxisScaleType": "linear",
        "useGlobalXaxisKey": True,
        "lineSmoothness": 0,
    }


def _width(column: str, values: Sequence[Any]) -> int:
    """A column's pixels. MLflow cuts a value off at the right, which must never hide an exponent."""
    whole = [text for value in values if not re.fullmatch(r"-?\d+\.\d+", text := str(value))]
    longest = min(max(map(len, whole), default=0), 25)
    return round(max(80, 30 + 6.6 * len(_name(column)), 28 + 7.7 * longest))


def _layout(overview: Overview, first: Mapping[str, int], curves_by_epoch: bool = False) -> dict[str, Any]:
    """The columns and the charts. `first` has the widths of any columns that precede the overview's."""
    name, created = "attributes.`Run Name`", "runDateAndNestInfo"
    columns = {**first, **{column: _width(column, values) for column, values in overview.columns.items()}}
    return {
        "selectedColumns": [*columns, "attributes.`Dataset`"],
        "columnOrder": [name, created, *columns, "duration", "attributes.`Dataset`"],
        "columnWidths": columns | {name: 190, created: 40},
        "runsHiddenMode": "SHOW_ALL",
        "isAccordionReordered": True,
        "compareRunSections": [
            {"uuid": "sweep", "name": "This sweep", "display": True, "isReordered": True, "columns": 1},
            {"uuid": "others", "name": "Model metrics", "display": False, "isReordered": False},
        ],
        "compareRunCharts": [
            _chart(chart, len(overview.ranking)) | {"uuid": f"chart{number}", "metricSectionId": "sweep"}
            for number, chart in enumerate(overview.charts)
        ],
        "globalLineChartConfig": {
            "xAxisKey": "metric" if curves_by_epoch else "step",
            "selectedXAxisMetricKey": "epoch" if curves_by_epoch else "",
            "lineSmoothness": 0,
        },
    }


def stored_view(sweep_id: str, overview: Overview, curves_by_epoch: bool) -> dict[str, Any]:
    """The view of a sweep whose runs have its tags.

    Args:
        sweep_id: The sweep's id.
        overview: What to show.
        curves_by_epoch: Whether the runs have the metric `epoch`, because their steps are not epochs.
    """
    rank = f"tags.`{rank_tag(sweep_id)}`"
    search = {"searchFilter": f"{rank} != ''", "orderByKey": rank, "orderByAsc": True}
    width = 48 if len(overview.ranking) <= 1000 else 70  # which shows "cell" of the heading
    return search | _layout(overview, {f"tags.`{cell_tag(sweep_id)}`": width}, curves_by_epoch)


def search_by_ids(run_ids: Sequence[str], overview: Overview) -> dict[str, Any]:
    """The filter and the order for a sweep whose runs lack its tags. A huge one lists its whole study."""
    listed = ", ".join(f"'{run_id}'" for run_id in run_ids)
    fits = 0 < len(run_ids) <= MOST_LISTED
    return {
        "searchFilter": f"attributes.run_id IN ({listed})" if fits else "tags.`basinlab.kind` = 'cell'",
        "orderByKey": metric(overview.order[0]),
        "orderByAsc": overview.order[1],
    }


def temporary_view(run_ids: Sequence[str], overview: Overview) -> dict[str, Any]:
    """The view of a sweep that was stored without one."""
    return search_by_ids(run_ids, overview) | _layout(overview, {})


def runs_page(experiments: Sequence[str], **query: Any) -> str:
    """The address of the table of these experiments' runs, relative to the server's."""
    query = {name: text if isinstance(text, str) else json.dumps(text) for name, text in query.items()}
    if len(experiments) > 1:
        return f"#/compare-experiments/s?{urlencode({'experiments': json.dumps(experiments)} | query | MODE)}"
    return f"#/experiments/{experiments[0]}/runs?{urlencode(query | MODE)}"


def run_page(experiment: str, run_id: str, file: str = "") -> str:
    """The address of a run, or of one of its files, relative to the server's."""
    return f"#/experiments/{experiment}/runs/{run_id}{f'/artifacts/{file}' * bool(file)}?{urlencode(MODE)}"
