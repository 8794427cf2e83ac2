"""Numbers for the symmetric copies of a minimum that agree across the cells of a landscape."""

from dataclasses import replace

import numpy as np
import pandas as pd

from basinlab.analysis.maps import COPY_BASE
from basinlab.figures.kit.memo import per_sweep
from basinlab.measurements.census.results import stored_ends
from basinlab.measurements.kit.results import Results


def shared_labels(results: Results, cell: int, labels: np.ndarray) -> np.ndarray:
    """Renumbers a cell's labels by copy, so that one point of weight space has one label in all cells.

    A cell stores numbers for the copies that it reached alone. The first cell that reached a minimum keeps
    its numbers, and later cells' new copies count on from them.
    """
    shared = _numbers(results, results.listing(cell).landscape).get(cell, {})
    own, places = np.unique(labels, return_inverse=True)
    return np.array([shared.get(label, label) for label in own.tolist()])[places].reshape(labels.shape)


@per_sweep
def _numbers(results: Results, landscape: int | None) -> dict[int, dict[int, int]]:
    """For each cell, the shared label of each of its own."""
    cells = [each.cell for each in results.manifest.cells if each.landscape == landscape and each.minima]
    if len(cells) < 2:
        return {}
    numbers: dict[int, dict[int, int]] = {cell: {} for cell in cells}
    for minimum, copies in _copies(results, cells).groupby("minimum"):
        base, known, count = int(minimum) * COPY_BASE, dict[int, int](), 0
        for cell, rows in copies.groupby("cell"):
            taken = set()
            for copy, point in zip(rows["copy"], rows["point"], strict=True):
                # Ends on a valley or at infinity are no exact copies, so two of one cell may meet at a point.
                number = known.setdefault(point, count)
                number = count if number in taken else number
                taken.add(number)
                count += number == count
                numbers[cell][base + copy] = base + number
    return numbers


def _copies(results: Results, cells: list[int]) -> pd.DataFrame:
    """Returns a row for each cell, minimum and copy. Rows with one `minimum` and `point` are one copy."""
    from basinlab.analysis.census import symmetric_copies  # imports JAX

    tables, weights = [], []
    for cell in cells:
        members = results.cell_table(cell, "members", "census")
        firsts = members[members["minimum"] >= 0].drop_duplicates(["minimum", "copy"]).sort_values("copy")
        tables.append(firsts[["minimum", "copy"]].assign(cell=cell))
        weights.append(results.weights(cell, "settled")[firsts["member"]])
    table, settled = pd.concat(tables), np.vstack(weights)
    _, references, minima = np.unique(table["minimum"], return_index=True, return_inverse=True)
    ends = stored_ends(results, cells[0])
    return table.assign(point=symmetric_copies(replace(ends, weights=settled[references]), settled, minima))
