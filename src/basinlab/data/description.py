"""Puts a data set's report into words."""

from typing import Any

from basinlab.data.table import listing


def counted(count: int, noun: str) -> str:
    """Returns a count with its noun in the singular or plural, such as "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def describe(report: dict[str, Any]) -> str:
    """Returns a line about the examples, one about the task and inputs, and one about other decisions."""
    if report["task"] == "none":
        return "No data: the loss is a function of the weights alone."
    rows = f"{counted(report['rows_kept'], 'row')} kept, {report['rows_dropped']:,} dropped"
    causes = [f"{counted(count, 'gap')} in {name}" for name, count in report["gaps"].items()]
    if report["rows_before_lags"]:
        causes.append(f"the first {report['rows_before_lags']} only supply lags")
    if causes:
        rows += f" ({listing(causes, 6)})"
    if len(report["splits"]) > 1:
        rows += "; " + ", ".join(f"{name} {size:,}" for name, size in report["splits"].items())
    if repeats := report.get("also_in_training"):  # an older stored report lacks the count
        shares = [
            f"{count:,} of {counted(report['splits'][n], f'{n} example')}" for n, count in repeats.items()
        ]
        rows += f". Duplicates of training examples: {', '.join(shares)}"

    task = f"Regression of {listing(report['target'], 6)}"
    if classes := report["classes"]:
        task = f"Classification of {listing(report['target'], 6)} into {len(classes)} classes"
        task += f" ({listing(classes, 10)})"
    inputs = counted(len(report["inputs"]), "standardised input" if report["standardized"] else "input")
    lines = [rows, f"{task} from {inputs}: {listing(report['inputs'], 12)}"]
    if shape := report.get("shape"):
        scaling = ", standardised by channel" if report["standardized"] else ""
        lines[1] = f"{task} from {counted(len(report['inputs']), 'input')} of shape {shape}{scaling}"

    by_reason: dict[str, list[str]] = {}
    for name, reason in report["left_out"].items():
        by_reason.setdefault(reason, []).append(name)
    remarks = [f"left out {listing(names, 6)} ({reason})" for reason, names in by_reason.items()]
    if remark := "; ".join([*remarks, *report["notes"]]):
        lines.append(remark[0].upper() + remark[1:])
    return "\n".join(f"{line}." for line in lines)
