"""Shows a sweep over `data.seed` as one result for each setting, so that nobody picks a lucky split."""

from collections.abc import Callable
from dataclasses import replace

import pandas as pd

from basinlab.analysis.intervals import Interval
from basinlab.analysis.pooling import CellPool
from basinlab.data import Dataset
from basinlab.figures.kit.joining import JoinedResults
from basinlab.figures.kit.memo import per_sweep
from basinlab.measurements.kit.results import Results
from basinlab.store.files import RunFiles


class PooledResults(Results):
    """A sweep in which each cell has the summary of its pool, and the pooled keys are no longer varied.

    Files and tables are still each cell's own. `over_splits` merges what a figure computes from them.

    Attributes:
        by_cell: The pool of each cell that is in one.
        note: A sentence for the caption.
    """

    def __init__(self, results: Results) -> None:
        keys, self._whole = results.pooled_keys, results
        pools = results.pools(*keys)
        self.by_cell = {cell: pool for pool in pools for cell in pool.cells}
        summaries = {pool.cells[0]: results.pooled_summary(pool) for pool in pools}
        listings = []
        for each in results.manifest.cells:
            if pool := self.by_cell.get(each.cell):
                config = each.config | dict.fromkeys(pool.levels)
                listings.append(replace(each, config=config, summary=summaries[pool.cells[0]]))
            else:  # it failed, or is of a sweep with one split that is drawn beside a pooled one
                listings.append(
                    each if each.run_id else replace(each, config=each.config | dict.fromkeys(keys))
                )
        left = [key for key in keys if len({each.config[key] for each in listings} - {None}) > 1]
        varied = [key for key in results.varied if key not in keys or key in left]
        super().__init__(results.store, results.id, replace(results.manifest, varied=varied, cells=listings))
        whose = ""
        if isinstance(results, JoinedResults):
            whose = f" of {' and '.join(label for label, each in results.sweeps.items() if each.pooled_keys)}"
        self.note = (
            f"The cells{whose} are pooled over {' and '.join(keys)}, and the intervals include the variation "
            "between splits. To draw the splits apart, name data.seed in the option x, panels or where."
        )

    def files(self, cell: int, analysis: str | None = None) -> RunFiles:
        """Returns a cell's own files."""
        return self._whole.files(cell, analysis)

    def data(self, cell: int = 0) -> Dataset:
        """Reads a cell's own data."""
        return self._whole.data(cell)

    @property
    def derived(self) -> list[str]:
        """The unswept keys that differ, as in the sweep before it was pooled."""
        return self._whole.derived

    def firsts(self, cells: list[int]) -> list[int]:
        """Returns the cell that stands for each pool among `cells`."""
        return list(dict.fromkeys(merged_cells(self, cell)[0] for cell in cells))


@per_sweep
def pooled(results: Results) -> PooledResults:
    """Returns the pooled view of a sweep that has `pooled_keys`."""
    return PooledResults(results)


def _pool(results: Results, cell: int) -> CellPool | None:
    return results.by_cell.get(cell) if isinstance(results, PooledResults) else None


def merged_cells(results: Results, cell: int) -> list[int]:
    """Returns the cells that `cell` stands for: those of its pool, or else itself."""
    pool = _pool(results, cell)
    return pool.cells if pool else [cell]


def over_splits(
    results: Results, cell: int, name: str, intervals: Callable[[int], list[Interval]]
) -> pd.DataFrame:
    """Computes estimates for a cell, and merges them over its pool if it stands for one.

    Args:
        results: The sweep, or its pooled view.
        cell: The cell.
        name: The name of the metric, as `CellPool.interval` takes it.
        intervals: Gives one cell's estimates, such as one for each epoch. Every cell must give as many.

    Returns:
        A row for each estimate, with the columns `value`, `low` and `high`.
    """
    if pool := _pool(results, cell):
        rows = [pool.interval(name, each) for each in zip(*map(intervals, pool.cells), strict=True)]
    else:
        rows = intervals(cell)
    return pd.DataFrame(rows, columns=list(Interval._fields), dtype=float)
