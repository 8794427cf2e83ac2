"""The basin areas, entropies and uncertainty exponents of a cell whose initializations form a grid."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from basinlab.analysis import maps
from basinlab.analysis.intervals import Interval, interval_columns
from basinlab.analysis.unplaced import DIVERGED, UNSETTLED
from basinlab.config.schema import Auto, Count, changed
from basinlab.errors import InputError
from basinlab.measurements.kit.base import CellContext, Measurement, Resources, Settings, summary_of
from basinlab.measurements.kit.headlines import over_cells
from basinlab.measurements.kit.results import Results
from basinlab.measurements.maps.columns import CAPTIONS, COLUMNS, RANKED_AREAS, WORDS
from basinlab.measurements.maps.exploring import explore_map
from basinlab.store.records import Findings, Listing

if TYPE_CHECKING:
    from basinlab.build.planes import Grid

BOX = 5  # as in Daza et al. (2016)
BOXES = (4, 6, 8, 12, 16, 24, 32)  # with these a straight boundary gives α = 1.12, and with 2 to 8, 1.39
MIN_SPACING = 4  # between pixels, in units of the last place of a weight


class MapSettings(Settings):
    """The config node `maps`."""

    box: Annotated[Count | None, Auto]
    boxes: Annotated[tuple[Annotated[Count, Field(ge=2)], ...] | None, Auto]


def _grid(context: CellContext) -> Grid:
    from basinlab.build.planes import grid_of

    return grid_of(context.spec.init, context.spec.seed, context.job.program.objective)


def _check_grid(context: CellContext) -> None:
    """Refuses a grid whose neighbouring pixels would train identically, and so look like one basin."""
    grid, program = _grid(context), context.job.program
    for axis, direction in zip(grid.axes, grid.initializer.directions, strict=True):
        group, _, option = axis.name.partition(".")
        if group == "optimizer" and option not in ("lr", *program.optimizer.varying):
            raise InputError(f"init.axes has {axis.name}, so give the optimizer that option, with any value")
        size = np.maximum(abs(axis.values[1:]), abs(grid.initializer.center[direction != 0]).max(initial=0))
        if abs(axis.values).max() > float(np.finfo(program.dtype).max):
            raise InputError(f"the values along {axis.name} are too large for {program.dtype}")
        if (
            np.diff(axis.values) * (abs(direction).max() or 1)
            < MIN_SPACING * np.finfo(program.dtype).eps * size
        ).any():
            hint = "train.precision=float64, or " * (program.dtype == "float32")
            raise InputError(
                f"the pixels along {axis.name} are too close for {program.dtype} to tell apart; use {hint}"
                "a wider init.extent or init.ranges"
            )


def _check_minima(context: CellContext) -> None:
    """Refuses a plane through minima that were found on a different landscape."""
    from basinlab.build.planes import ThroughMinima, landscape_settings

    if isinstance(initializer := context.job.population.initializer, ThroughMinima):
        here, there, init = landscape_settings(context.spec), initializer.landscape, context.spec.init
        if differ := [key for key in there | here if there.get(key) != here.get(key)]:
            had = ", ".join(f"{key}={there.get(key)}" for key in differ)
            raise InputError(
                f"init.sweep={(init.sweep or '')[:8]}, init.cell={init.cell} had {had}, so its minima are "
                "not minima here; give the same, or give any three points as init.points"
            )


def _check_orders(settings: MapSettings, context: CellContext) -> None:
    if settings.enabled is not False and context.spec.init.resolution and context.job.has_shared_order:
        raise InputError(
            "order.fork_epoch and order.rejoin_epoch give each pixel an order of its own outside their "
            "window, so a map would show the noise of those orders as rough boundaries. Leave them out, or "
            "set maps.enabled=false"
        )


def _resolve(settings: MapSettings, context: CellContext) -> MapSettings:
    resolution = context.spec.init.resolution
    if resolution is None:
        if settings.enabled:
            raise InputError("maps.enabled=true needs init=plane")
        return changed(settings, enabled=False)
    _check_minima(context)
    _check_grid(context)
    for key, sides in (("box", [settings.box or 1]), ("boxes", settings.boxes or [1])):
        if max(sides) > resolution:
            raise InputError(f"maps.{key} takes sides up to init.resolution={resolution}, not {max(sides)}")
    if settings.boxes and len(set(settings.boxes)) < 2:
        raise InputError(f"maps.boxes takes at least two different sides, not {list(settings.boxes)}")
    boxes = tuple(side for side in BOXES if side <= resolution // 4)
    return changed(
        settings,
        enabled=settings.enabled is not False,
        box=settings.box or min(BOX, resolution),
        boxes=settings.boxes or (boxes if len(boxes) > 1 else ()),
    )


def _areas(labels: np.ndarray, by: str, context: CellContext, saddles: np.ndarray) -> pd.DataFrame:
    table = maps.area_table(labels, context.design)
    label = table.pop("label").to_numpy()
    kinds = {DIVERGED: "diverged", UNSETTLED: "unsettled"} | dict.fromkeys(saddles, "saddle")
    minimum, copy = np.full((2, len(label)), -1)
    if by == "status":
        kinds |= {maps.FINISHED: "finished", maps.CONVERGED: "converged"}
    elif by == "minimum":
        minimum = np.maximum(label, -1)
    else:
        minimum, copy = np.where(label < 0, -1, np.divmod(label, maps.COPY_BASE))
    kind = [kinds.get(each, "basin") for each in label]
    labelled = pd.DataFrame({"by": by, "kind": kind, "minimum": minimum, "copy": copy})
    return pd.concat([labelled, table], axis=1)


def _run(settings: MapSettings, context: CellContext, results: Results, resources: Resources) -> Findings:
    assert settings.box is not None
    grid, design, members = _grid(context), context.design, results.cell_members(context.number)
    shape = (*(len(axis.values) for axis in grid.axes), design.shape[1])
    # A census of a sample leaves most pixels without a minimum.
    all_settled = "verdict" in members and members["verdict"].notna().all()
    labellings = maps.LABELLINGS if all_settled else ("status",)
    summary: dict[str, float] = {}
    measures, areas = [], []
    for by in labellings:
        labels = maps.member_labels(members, by).reshape(shape)
        on_saddle = np.zeros(len(members), bool) if by == "status" else members["verdict"] == "saddle"
        saddles = np.unique(labels.ravel()[on_saddle])
        each = maps.measure_maps(labels, settings.box, settings.boxes or (), saddles)
        metrics = maps.summarise_maps(each, design.sampled[1])
        if design.shape[1] > 1:
            metrics |= interval_columns("certainty", maps.mean_certainty(labels))
        each.insert(0, "by", by)
        measures.append(each)
        areas.append(_areas(labels, by, context, saddles))
        if by == "minimum":
            ranked = areas[-1].query("kind == 'basin'")[["area", "area_low", "area_high"]][:RANKED_AREAS]
            for rank, area in enumerate(ranked.to_numpy(), 1):
                metrics |= interval_columns(f"basin_area_rank{rank}", Interval(*area))
            metrics["unsettled_area"] = float((labels == UNSETTLED).mean())
        summary |= {f"{by}_{name}".removeprefix("minimum_"): value for name, value in metrics.items()}
    return Findings(
        summary,
        {
            "basins": pd.concat(areas, ignore_index=True),
            "map_measures": pd.concat(measures, ignore_index=True),
        },
        {
            "coordinates": np.array([axis.values for axis in grid.axes]),
            "center": grid.initializer.center,
            "directions": grid.initializer.directions,
            "points": grid.points,
        },
        {
            "axes": [axis.name for axis in grid.axes],
            "log": [axis.log for axis in grid.axes],
            "labellings": list(labellings),
        },
    )


def _headline(results: Results, cells: list[Listing], best: Listing | None) -> list[str]:
    subject = "The basin entropy, which is 0 for one basin and grows as the basins mix,"
    by_status = "With pixels labelled only by whether training converged or diverged, the basin entropy"
    return over_cells(results, cells, subject, "basin_entropy") or over_cells(
        results, cells, by_status, "status_basin_entropy"
    )


SUMMARY = summary_of(
    "These measure the map. An entropy is 0 for one basin, and grows as the basins mix. The exponent is "
    "about 1 for smooth boundaries, and falls towards 0 for fractal ones. The status entropy tells pixels "
    "apart only by whether training converged or diverged.",
    {
        "basins": "basins",
        "basin_entropy": "basin entropy",
        "boundary_entropy": "boundary entropy",
        "uncertainty_exponent": "uncertainty exponent",
        "status_basin_entropy": "status entropy",
    },
    "maps",
)

MEASUREMENT = Measurement(
    MapSettings,
    _resolve,
    _run,
    computes="the basin maps' metrics",
    uses=("census",),
    seconds=lambda settings, context: 0.1 + 2e-6 * context.job.members,
    columns=COLUMNS,
    captions=CAPTIONS,
    question="How are the basins laid out?",
    headline=_headline,
    summary=SUMMARY,
    words=WORDS,
    explore=explore_map,
    check=_check_orders,
    main_columns={"cells": ("basin_entropy",)},
)
