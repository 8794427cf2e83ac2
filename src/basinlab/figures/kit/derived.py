"""Labels for derived settings, such as an automatic learning rate, which differ without being swept.

Lines and panels are grouped by the swept keys alone. A derived setting is named in brackets beside the
swept keys that determine it: on an axis, in the legend, or failing those in the panel's title.
"""

import re
from collections.abc import Sequence

from matplotlib.axes import Axes

from basinlab.figures.kit.cells import numeric
from basinlab.figures.kit.joining import SWEEP
from basinlab.figures.kit.labels import cell_label, key_label, sweep_labels
from basinlab.figures.kit.memo import per_sweep
from basinlab.measurements.kit.results import Results
from basinlab.store.settings import training_keys

MOST_LISTED = 6  # values of one setting; more are given as a range


@per_sweep
def keys(results: Results) -> list[str]:
    """Returns the derived settings that can change how a cell trains."""
    return training_keys(results.derived, results.configs)


@per_sweep
def determined_by(results: Results, *swept: str) -> list[str]:
    """The derived settings that have one value wherever the cells agree on the keys `swept`."""
    configs = results.configs

    def count(*names: str) -> int:
        return len({repr([config.get(name) for name in names]) for config in configs})

    # What differs between sweeps is named beside their labels, even if an axis happens to tell them apart.
    taken = determined_by(results, SWEEP) if SWEEP in results.varied and SWEEP not in swept else []
    return [
        key for key in keys(results) if key not in (*swept, *taken) and count(*swept, key) == count(*swept)
    ]


def _values_text(results: Results, cells: Sequence[int], key: str, ordered: bool) -> str:
    values = {cell: results.listing(cell).config.get(key) for cell in cells}
    labels = sweep_labels(results, key)
    texts = ["–" if value is None else labels[cell] for cell, value in values.items()]
    if len(set(texts)) == 1:
        return "" if texts[0] == "–" else texts[0]
    if ordered and len(texts) <= MOST_LISTED:
        return ", ".join(texts)
    given = {cell: value for cell, value in values.items() if value is not None}
    if numeric(given.values()):
        lowest, highest = (pick(given, key=given.__getitem__) for pick in (min, max))
        return " to ".join(dict.fromkeys([labels[lowest], labels[highest]]))
    distinct = list(dict.fromkeys(labels[cell] for cell in given))
    return " or ".join(distinct) if len(distinct) <= MOST_LISTED else "varies"


def beside(
    label: str, results: Results, cells: Sequence[int], names: Sequence[str], ordered: bool = True
) -> str:
    """Returns a label with the cells' derived settings, as in "momentum (learning rate 0.4, 0.04, 0.004)".

    Args:
        label: The text that names the swept keys.
        results: The sweep.
        cells: The cells whose values are given.
        names: The derived keys to give.
        ordered: Whether `cells` are in an order that the reader sees, such as that of an axis. If they are
            not, several values are given as a range.

    Returns:
        The label, unchanged if there is nothing to add.
    """
    texts = {key_label(key): _values_text(results, cells, key, ordered) for key in names}
    added = "; ".join(f"{name} {text}" for name, text in texts.items() if text)
    return f"{label} ({added})" if label and added else label or added


def axis_label(results: Results, cells: Sequence[int], key: str) -> str:
    """Returns the label of a config key's axis. `cells` has one cell for each place on it, in order."""
    return beside(key_label(key), results, cells, determined_by(results, key))


def unnamed(ax: Axes, results: Results, cells: Sequence[int], names: Sequence[str]) -> list[str]:
    """Returns those of the keys `names` that differ among `cells`, and that no axis or legend entry names."""
    shown = [ax.get_xlabel(), ax.get_ylabel(), *ax.get_legend_handles_labels()[1]] if names else []
    parts = {part for text in shown for part in re.split(r", | \(|; ", text) if part}

    def named(key: str) -> bool:
        by_value = any(cell_label(results, cell, [key]) in parts for cell in cells)
        return by_value or any(f"{part} ".startswith(f"{key_label(key)} ") for part in parts)

    return [
        key
        for key in names
        if len({sweep_labels(results, key)[cell] for cell in cells}) > 1 and not named(key)
    ]
