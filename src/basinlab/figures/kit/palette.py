"""The colours of figures and of the report. They need no Matplotlib, which is slow to import."""

from basinlab.measurements.kit.charts import BLACK, GREY

# Okabe and Ito's colours, then three of Paul Tol's. The tests simulate colour blindness on them.
PALETTE = (
    *("#0072b2", "#e69f00", "#009e73", "#d55e00", "#56b4e9", "#cc79a7", "#f0e442"),
    *("#332288", "#882255", "#117733"),
)
DIVERGED, UNSETTLED = "#000000", "#d9d9d9"
COLOURS = 3 * len(PALETTE)  # after this many, they repeat


def colour(number: int) -> str:
    """Returns a numbered colour: the palette's, then their lighter tints, then their darker ones."""
    lap, place = divmod(number % COLOURS, len(PALETTE))
    factor, white = ((1, 0), (0.55, 0.45), (0.6, 0))[lap]
    return "#" + bytes(round(factor * part + 255 * white) for part in bytes.fromhex(PALETTE[place][1:])).hex()


def chart_colour(number: int) -> str:
    """Returns the colour that a number stands for in `measurements.kit.charts`."""
    return {GREY: UNSETTLED, BLACK: DIVERGED}.get(number) or colour(number)
