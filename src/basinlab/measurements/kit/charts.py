"""Charts as plain values, which the report makes interactive and `basinlab member` draws with Matplotlib.

A colour is a number in the palette of `figures.kit.palette`, or GREY or BLACK. All text is plain text.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from basinlab.analysis.unplaced import DIVERGED, UNSETTLED

GREY, BLACK = UNSETTLED, DIVERGED  # so that these two labels are their own colours


@dataclass(frozen=True)
class ChartAxis:
    """An axis. With `ticks`, these names stand at the values `places`, or else at 0, 1, 2, and so on."""

    label: str
    log: bool = False
    ticks: Sequence[str] | None = None
    places: ArrayLike | None = None


@dataclass(frozen=True, eq=False)
class Marks:
    """A line, points or bars. A NaN breaks a line.

    Attributes:
        kind: How they are drawn.
        x: Their positions.
        y: Their values.
        colour: One colour, or one for each mark.
        name: The entry in the legend, if any.
        low: With `high`, a band around a line, or an interval on each bar.
        high: The upper edge.
        text: What the pointer shows for each mark, in place of its values.
        cards: For each mark, the key of the card that a click opens.
        members: For each mark, the member that a click chooses.
        size: The diameter of the points in pixels, or of each. By default it suits their number.
    """

    kind: Literal["line", "points", "bars"]
    x: ArrayLike
    y: ArrayLike
    colour: int | Sequence[int] = 0
    name: str = ""
    low: ArrayLike | None = None
    high: ArrayLike | None = None
    text: Sequence[str] | None = None
    cards: Sequence[int] | None = None
    members: ArrayLike | None = None
    size: float | Sequence[float] | None = None


@dataclass(frozen=True, eq=False)
class Pixels:
    """An image. A NaN is left blank.

    Attributes:
        x: The centres of its columns.
        y: The centres of its rows.
        values: A number for each pixel, of shape (rows, columns).
        name: What the numbers are, for the colour bar.
        log: Whether the colour bar is logarithmic.
        labels: In place of a colour bar, a name and a colour for each value.
        opens_cards: Whether a click opens the card whose key is the pixel's value.
        members_each: If it is not 0, a click chooses a member. Pixel n, counted along the rows, has this many
            members, from n times this number.
        offsets: Which of its members each pixel stands for. By default, the first.
    """

    x: ArrayLike
    y: ArrayLike
    values: np.ndarray
    name: str = ""
    log: bool = False
    labels: Mapping[int, tuple[str, int]] | None = None
    opens_cards: bool = False
    members_each: int = 0
    offsets: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Chart:
    """A chart with its caption. Its images lie under its marks."""

    title: str
    caption: str
    x: ChartAxis
    y: ChartAxis
    marks: Sequence[Marks] = ()
    images: Sequence[Pixels] = ()


@dataclass(frozen=True, eq=False)
class Card:
    """What a click on a chart opens. The report joins the cards that several measurements give for one key.

    Attributes:
        title: Its heading.
        facts: Values as text, by their names.
        charts: Small charts.
        remarks: Sentences, such as why a chart is missing.
        member: The member that its command draws, unless the click chose another.
        overlays: Marks that are added to a chart while the card is open, by that chart's title.
    """

    title: str = ""
    facts: Mapping[str, str] = field(default_factory=dict)
    charts: Sequence[Chart] = ()
    remarks: Sequence[str] = ()
    member: int | None = None
    overlays: Mapping[str, Sequence[Marks]] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Exploration:
    """What a measurement lets a reader explore in one cell. A card's key is the number of a minimum."""

    charts: Sequence[Chart] = ()
    cards: Mapping[int, Card] = field(default_factory=dict)


def needs_log(values: ArrayLike) -> bool:
    """Returns whether the finite values are all positive, and span more than a factor of 20."""
    finite = np.asarray(values, float)[np.isfinite(np.asarray(values, float))]
    return bool(finite.size and 0 < 20 * finite.min() < finite.max())


def along_training(title: str, caption: str, label: str, marks: Sequence[Marks], log: bool = False) -> Chart:
    """Returns a chart against the epoch. For long training that axis is logarithmic, and so begins at 1."""
    long = max(np.max(each.x) for each in marks) > 32
    return Chart(title, caption, ChartAxis("epoch", long), ChartAxis(label, log), marks)


def loss_chart(curves: Mapping[str, np.ndarray], member: int) -> Chart:
    """Returns the chart of one member's losses, from the arrays of its cell's stored learning curves."""
    names = {"loss": "training", "validation_loss": "validation", "test_loss": "test"}
    marks = [
        Marks("line", curves["epoch"], curves[metric][member], colour, name)
        for colour, (metric, name) in enumerate(names.items())
        if metric in curves
    ]
    caption = f"The loss of member {member} during training."
    return along_training(
        "Learning curve", caption, "loss", marks, needs_log(np.array([each.y for each in marks]))
    )
