"""The effects of initialization and order, in the sentences with which the report opens."""

from basinlab.measurements.kit.headlines import as_percent, over_cells
from basinlab.measurements.kit.results import Results
from basinlab.measurements.kit.settings import cell_words
from basinlab.measurements.kit.sources import source_words
from basinlab.measurements.kit.text import estimate, metric_words
from basinlab.store.records import Listing

QUESTION = "Does the initialization or the order of the examples matter more?"
WORDS = {
    "interaction": "The part of the variance that only the initialization and the order together explain.",
    "flip rate": "The chance that a member ends elsewhere if only its order, or its initialization, changes.",
}
CAPTIONS = {
    "variance": (
        "Sources of variance",
        "Every initialization was trained under every order of the examples. A variance near zero can have a "
        "negative estimate, which counts as 0 in the shares.",
    ),
    "starts": ("Initializations", "How much each initialization's result depends on the order."),
    "orders": ("Orders of the examples", "The best of many orders looks better than it is, by chance."),
    "pairs": ("Pairs of members", "How far apart two members end, by what they have in common."),
}
MAIN_COLUMNS = {"cells": ("order_flip_rate",), "variance": ("column", "source", "due_to", "share")}


def effects_headline(results: Results, cells: list[Listing], best: Listing | None) -> list[str]:
    """Gives the range of the flip rates, and the shares of the variance in the best or the first cell."""
    subject = "The chance that another order of the examples makes a member end somewhere else"
    sentences = over_cells(results, cells, subject, "order_flip_rate", as_percent)
    cell = best or cells[0]
    metric = cell.config["effects.columns"][0]
    if cell.summary.get(f"{metric}_total_variance", 0) > 0:
        shares = [
            f"{estimate(cell.summary, f'{metric}_{key}_share')} for the {words}"
            for key, words in source_words(results).items()
        ]
        where = f" in {cell_words(results, cell.cell)}" * (len(results.manifest.cells) > 1)
        sentences.append(
            f"The estimated shares of the variance of the final {metric_words(metric)}{where} are "
            f"{', '.join(shares[:-1])}, and {shares[-1]}."
        )
    return sentences
