"""Shows a sweep over `data.seed` as one result for each setting, so that nobody picks a lucky split."""

from collections.abc import Callable
from dataclasses import replace

import pandas as pd

from basinlab.analysis.intervals import Interval
from basinlab.figures.kit.memo import per_sweep
from basinlab.measurements.kit.results import Results


class PooledResults(Results):
    """A sweep in which each cell has the summary of its pool, and the pooled keys are no longer varied.

    Files and tables are still each cell's own. `over_splits` merges what a figure computes from them.

    Attributes:
        by_cell: Each trained cell's pool.
        note: A sentence for the caption.
    """

    def __init__(self, results: Results) -> None:
        keys = results.pooled_keys
        pools = results.pools(*keys)
        self.by_cell = {cell: pool for pool in pools for cell in pool.cells}
        summaries = {pool.cells[0]: results.pooled_summary(pool) for pool in pools}
        first = {key: results.configs[0][key] for key in keys}
        listings = [
            replace(
                each,
                config=each.config | first,
                summary=summaries[self.by_cell[each.cell].cells[0]] if each.run_id else {},
            )
            for each in results.manifest.cells
        ]
        varied = [key for key in results.varied if key not in keys]
        super().__init__(results.store, results.id, replace(results.manifest, varied=varied, cells=listings))
        self.note = (
            f"The cells are pooled over {' and '.join(keys)}, and the intervals include the variation "
            "between splits. To draw the splits apart, name data.seed in the option x, panels or where."
        )

    def firsts(self, cells: list[int]) -> list[int]:
        """Returns the cell that stands for each pool among `cells`."""
        return list(dict.fromkeys(self.by_cell[cell].cells[0] for cell in cells))


@per_sweep
def pooled(results: Results) -> PooledResults:
    """Returns the pooled view of a sweep that has `pooled_keys`."""
    return PooledResults(results)


def merged_cells(results: Results, cell: int) -> list[int]:
    """Returns the cells that `cell` stands for: those of its pool, or else itself."""
    return results.by_cell[cell].cells if isinstance(results, PooledResults) else [cell]


def over_splits(
    results: Results, cell: int, name: str, intervals: Callable[[int], list[Interval]]
) -> pd.DataFrame:
    """Computes estimates for a cell, and merges them over its pool if it stands for one.

    Args:
        results: The sweep, or its pooled view.
        cell: The cell.
        name: The name of the metric, as `Pool.interval` takes it.
        intervals: Gives one cell's estimates, such as one for each epoch. Every cell must give as many.

    Returns:
        A row for each estimate, with the columns `value`, `low` and `high`.
    """
    if isinstance(results, PooledResults):
        pool = results.by_cell[cell]
        rows = [pool.interval(name, each) for each in zip(*map(intervals, pool.cells), strict=True)]
    else:
        rows = intervals(cell)
    return pd.DataFrame(rows, columns=list(Interval._fields), dtype=float)
