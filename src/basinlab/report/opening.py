"""What a sweep asked and what it found, in a few sentences that are computed from its results."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from basinlab.analysis.selection import ACCURACY_SCORE
from basinlab.data.description import counted
from basinlab.figures.kit.cells import losses_differ, trained_cells
from basinlab.measurements.kit.headlines import as_percent, over_cells, with_interval
from basinlab.measurements.kit.results import Results
from basinlab.measurements.kit.settings import cell_words, key_words, settings_words
from basinlab.measurements.kit.text import cells_text, metric_words, number, value_text
from basinlab.measurements.registry import MEASUREMENTS
from basinlab.report.pooled import TEST, best_row
from basinlab.store.records import Listing

# The first of these that every cell has is the sweep's main metric.
MAIN_METRICS = ("validation_accuracy", "validation_rmse", *TEST, "accuracy", "rmse", "loss")
_MODELS = {"mlp": "an MLP", "cnn": "a CNN", "adaline": "linear units", "soft_threshold": "logistic units"}
_MODELS |= {"perceptron": "a perceptron"}


class Opening(NamedTuple):
    """The opening of a report, as plain text.

    Attributes:
        question: The study's question, or else one that is made from what the sweep varied.
        answers: The sentences on training and those of each measurement, by the question that they answer.
        best: The sentences on the best cell. It is empty for a sweep of one cell.
        best_cells: That cell's number, or those of the cells that are pooled in the best setting.
    """

    question: str
    answers: dict[str, list[str]]
    best: str
    best_cells: list[int]

    @property
    def sentences(self) -> list[str]:
        """All the sentences of `answers`."""
        return [sentence for sentences in self.answers.values() for sentence in sentences]


def _joined(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _question(results: Results) -> str:
    asked = dict.fromkeys(config.get("question") for config in results.configs)
    if None not in asked:
        return " ".join(map(str, asked))
    models, data = ({config[f"{group}.name"] for config in results.configs} for group in ("model", "data"))
    subject = "training"
    if len(models) == 1 and (model := models.pop()) in _MODELS:
        subject += f" {_MODELS[model]}"
    if len(data) == 1 and (name := data.pop()) != "none":
        path = value_text(results.configs[0].get("data.path") or "").rpartition("/")[2]
        subject += f" on {(path or 'the given data') if name == 'file' else name}"
    if not results.varied:
        return f"Where does {subject} end up?"
    keys = _joined([f"the {key_words(key)}" for key in results.varied])
    return f"How does the result of {subject} depend on {keys}?"


def _metric_text(row: Mapping[Any, Any], name: str) -> str:
    return as_percent(row, name) if "accuracy" in name else with_interval(row, name)


def _trained(results: Results) -> list[Listing]:
    return [*map(results.listing, trained_cells(results))]


def _pool_words(results: Results, cell: int) -> str:
    """Names the setting that a cell shares with those of the other splits."""
    keys = [key for key in results.varied if key not in results.pooled_keys]
    return f"the setting {settings_words(results, cell, keys)}" if keys else "the only setting"


def _on_training(results: Results) -> list[str]:
    cells, sentences = _trained(results), []
    members, diverged, converged = (
        sum(int(each.summary[name]) for each in cells) for name in ("members", "diverged", "converged")
    )
    if cells:
        each = f" in {len(cells):,} cells (configurations)" if len(cells) > 1 else ""
        ends = f"{diverged:,} diverged" if diverged else "none diverged"
        ends = f"{converged:,} met a stopping rule, and {ends}" if converged else ends
        runs = f"{counted(members, 'member')} (training run{'s' * (members > 1)})"
        sentences.append(f"Of {runs}{each}, {ends}.")
        words = cell_words
        if results.pooled_keys:  # so that the sentence does not pick the luckiest split
            pools, words = results.pools(*results.pooled_keys), _pool_words
            cells = [replace(results.listing(p.cells[0]), summary=results.pooled_summary(p)) for p in pools]
        main = next(m for m in MAIN_METRICS if all(f"{m}_mean" in each.summary for each in cells))
        for metric in dict.fromkeys([main, "loss"] if len(cells) == 1 else [main]):
            subject = f"The mean final {metric_words(metric)}" + " of the others" * bool(diverged)
            subject += ", pooled over the splits of the data," * bool(results.pooled_keys)
            sentences += over_cells(results, cells, subject, f"{metric}_mean", _metric_text, words)
    if failed := [each.cell for each in results.manifest.cells if each.error]:
        sentences.append(f"The results of {cells_text(failed)} are missing or incomplete, after an error.")
    return sentences


def _by_validation(results: Results, best: Mapping[str, Any]) -> tuple[str, list[int]]:
    metric = "validation_accuracy" if ACCURACY_SCORE in best else "validation_rmse"
    cells = best.get("cells", [int(best["cell"])])
    if results.pooled_keys:
        which = f"{_pool_words(results, cells[0])}, pooled over {cells_text(cells)}"
        others = results.pool(*results.pooled_keys)
    else:
        which, others = cell_words(results, cells[0]), results.cells
    scores = [
        f"{metric_words(name)} is {_metric_text(best, f'{name}_mean')}"
        for name in (metric, *TEST)
        if f"{name}_mean" in best
    ]
    sentences = [f"On the validation set, the best is {which}.", f"Its mean {', and its '.join(scores)}."]
    if best["diverged"]:
        sentences.append(f"That leaves out {counted(int(best['diverged']), 'member')} that diverged.")
    low, high = (f"{metric}_{end}" for end in ("low", "high"))
    others = others[others["cell"] != best["cell"]]
    close = others[(others[low] <= best.get(high, math.nan)) & (others[high] >= best.get(low, math.nan))]
    if len(close):
        sentences.append(
            f"Its validation interval overlaps with that of {counted(len(close), 'other setting')}, so it "
            "may not be the best on new data."
        )
    return " ".join(sentences), cells


def _on_best(results: Results) -> tuple[str, list[int]]:
    if (row := best_row(results)) is not None:
        return _by_validation(results, row.dropna().to_dict())
    if len(cells := _trained(results)) < 2 or set(results.varied) == set(results.pooled_keys):
        return "", []
    if any(key.startswith("data.") for key in (*results.varied, *results.derived)):
        return "No cell is called the best, because the cells were trained on different data.", []
    if not losses_differ(results):
        best = min(cells, key=lambda each: each.summary["loss_median"])
        if not math.isfinite(value := best.summary["loss_median"]):
            return "No cell is called the best, because at least half of each one's members diverged.", []
        claim = f"the lowest median training loss, {number(value)}"
    elif (whole := [c for c in cells if not c.summary["diverged"]]) and "accuracy_mean" in whole[0].summary:
        best = max(whole, key=lambda each: each.summary["accuracy_mean"])
        claim = "the highest mean training accuracy of the cells in which no member diverged, "
        claim += as_percent(best.summary, "accuracy_mean")
        if tied := sum(each.summary["accuracy_mean"] == best.summary["accuracy_mean"] for each in whole) - 1:
            claim += f", as {'do' if tied > 1 else 'does'} {counted(tied, 'other cell')}"
    else:
        return "No cell is called the best, because the cells define their losses differently.", []
    name = cell_words(results, best.cell)
    return (
        f"{name[0].upper()}{name[1:]} has {claim}. No validation set chose it, so it need not be the best "
        "on new data.",
        [best.cell],
    )


def opening(results: Results) -> Opening:
    """Returns a sweep's question, its result and its best cell. It reads the store and nothing else."""
    best, best_cells = _on_best(results)
    answers = {"How well does training do?": _on_training(results)}
    for key, measurement in MEASUREMENTS.items():
        if cells := [each for each in results.manifest.cells if key in each.analyses]:
            chosen = next((each for each in cells if each.cell in best_cells), None)
            if sentences := measurement.headline(results, cells, chosen):
                answers.setdefault(measurement.question, []).extend(sentences)
    return Opening(_question(results), answers, best, best_cells)
