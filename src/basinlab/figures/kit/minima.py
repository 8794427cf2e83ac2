"""A minimum's colour and its entry in a legend."""

from basinlab.figures.kit import palette
from basinlab.figures.kit.memo import per_sweep
from basinlab.measurements.kit.minima import first_colour, minimum_name
from basinlab.measurements.kit.results import Results

_first_colour = per_sweep(first_colour)


def minimum_colour(results: Results, cell: int, minimum: int, diverged: bool = False) -> str:
    """Returns a colour that is the same in every panel of a landscape. −1 is unsettled, or diverged."""
    if diverged or minimum < 0:
        return palette.DIVERGED if diverged else palette.UNSETTLED
    return palette.colour(_first_colour(results, cell) + minimum)


def minimum_label(results: Results, cell: int, minimum: int) -> str:
    """Returns a label such as "minimum 2 (loss 0.0657)", for a minimum of this cell's landscape."""
    if minimum < 0:
        return "unsettled"
    alike = [
        each.cell for each in results.manifest.cells if each.landscape == results.listing(cell).landscape
    ]
    row = results.minima[(results.minima["minimum"] == minimum) & results.minima["cell"].isin(alike)].iloc[0]
    return f"{minimum_name(results, cell, minimum, row['verdict'])} (loss {row['loss']:.3g})"
