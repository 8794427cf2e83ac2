"""Says in words whether a cell's members ended in one place, for the terminal and the report."""

from collections.abc import Mapping
from typing import Any

from basinlab.data.description import counted
from basinlab.measurements.connectivity.results import held_out_words
from basinlab.measurements.kit.base import Printer
from basinlab.measurements.kit.headlines import as_percent
from basinlab.measurements.kit.results import Results
from basinlab.measurements.kit.text import cells_text, estimate, metric_words, number
from basinlab.store.records import Listing

QUESTION = "Did the members end in one place, judged by the straight lines between them?"
MOST_CLUSTERS = 8

_MATCHED = {
    True: "after matching hidden units by every known symmetry",
    "weights": "after matching hidden units by their weights",
    "activations": "after matching hidden units by their activations",
}
_ANSWERS = {
    "one": "ended in one place",
    "several": "ended in several places",
    "apart": "all ended apart",
    "unclear": "form no clear clusters",
    "unknown": "cannot be compared",
}


def matching_words(align: bool | str, repair: bool) -> str:
    """Describes how two members were aligned, as in "after matching hidden units by their weights"."""
    return _MATCHED.get(align, "with hidden units unmatched") + ", with REPAIR" * repair


def _method(cell: Listing, notes: Mapping[str, Any]) -> str:
    if notes["units"] == "none":
        return "linear connectivity"
    words = matching_words(cell.config["connectivity.align"], cell.config["connectivity.repair"])
    return f"linear connectivity, {words}"


def _verdict(cell: Listing) -> str:
    summary = cell.summary
    if summary["members_compared"] < 2:
        return "unknown"
    if not summary["lines_connected"]:
        return "apart"
    if not summary["clusters_clear"]:
        return "unclear"
    return "one" if summary["clusters_found"] == 1 else "several"


def _left_out(cell: Listing) -> str:
    """Says which members the verdict is not about."""
    summary, sentences = cell.summary, []
    sampled, guessing = int(summary["connectivity_members"]), int(summary["members_at_chance"])
    diverged = sampled - guessing - int(summary["members_compared"])
    if sampled < summary["members"]:
        sentences.append(
            f"This is a random sample of {sampled:,} of the {int(summary['members']):,} members."
        )
    parts = [f"{diverged:,} diverged"] * bool(diverged) + [
        f"{guessing:,} {'is' if guessing == 1 else 'are'} still at chance"
    ] * bool(guessing)
    if parts:
        sentences.append(f"Of the {sampled:,}, {' and '.join(parts)}. Such members form no cluster.")
    return " ".join(sentences)


def _one_cell(cell: Listing, notes: Mapping[str, Any]) -> list[str]:
    summary, verdict = cell.summary, _verdict(cell)
    compared, unplaced = int(summary["members_compared"]), int(summary["members_unplaced"])
    if verdict == "one":
        reason = f"all {compared:,} are in one cluster"
    elif verdict == "several":
        count = f"{'more than ' * bool(unplaced)}{counted(notes['clusters'], 'cluster')}"
        reason = f"they form {count}, and the largest holds {as_percent(summary, 'largest_cluster_share')}"
    elif verdict == "apart":
        reason = f"each of the {counted(int(summary['lines_measured']), 'line')} measured crosses a barrier"
    elif verdict == "unclear":
        reason = (
            f"{as_percent(summary, 'connected_share')} of random pairs are connected, but two members that "
            "are connected to a third are often not connected to each other"
        )
    else:
        reason = "it takes two that did not diverge and do better than chance"
    sampled = summary["connectivity_members"]
    who = "the sampled members" if sampled < summary["members"] else "the members"
    who += " that learnt" * (verdict != "unknown" and compared < sampled)
    return [
        f"By {_method(cell, notes)}, {who} {_ANSWERS[verdict]}: {reason}.",
        *filter(None, [_left_out(cell)]),
    ]


def connectivity_headline(results: Results, cells: list[Listing], best: Listing | None) -> list[str]:
    """Says whether the members ended in one place, and by which method."""
    if len(results.manifest.cells) == 1:
        return _one_cell(cells[0], results.notes(cells[0].cell, "connectivity"))
    methods: dict[str, dict[str, list[int]]] = {}
    for cell in cells:
        method = _method(cell, results.notes(cell.cell, "connectivity"))
        methods.setdefault(method, {}).setdefault(_verdict(cell), []).append(cell.cell)
    sentences = [
        f"By {method}, the members "
        + "; and ".join(f"{_ANSWERS[verdict]} in {cells_text(found)}" for verdict, found in verdicts.items())
        + "."
        for method, verdicts in methods.items()
    ]
    if any(each.summary["members_compared"] < each.summary["members"] for each in cells):
        sentences.append(
            "This covers only the members that were sampled, did not diverge and do better than chance."
        )
    return sentences


def _barrier_words(cell: Listing, notes: Mapping[str, Any]) -> str:
    return f"{held_out_words(cell)} {'error' if notes['measure'] == 'error_barrier' else 'loss'}"


def _row(cell: Listing, notes: Mapping[str, Any]) -> list[str]:
    summary, verdict = cell.summary, _verdict(cell)
    count = f"{'>' * bool(summary['members_unplaced'])}{notes['clusters']}"
    return [
        {"unclear": "not clear", "unknown": "–", "apart": "all apart"}.get(verdict, count),
        estimate(summary, "connected_share"),
        estimate(summary, f"connectivity_{notes['measure']}"),
        number(summary["connectivity_tolerance"]),
        number(summary["intransitivity"], 2),
        f"{summary['members_compared']}/{summary['connectivity_members']}",
    ]


def _show_clusters(terminal: Printer, results: Results, cell: Listing) -> None:
    table = results.cell_table(cell.cell, "clusters")
    metric = [name.removesuffix("_min") for name in table if name.endswith("_min")][-1]
    rows = [
        [
            str(row["cluster"]),
            str(row["count"]),
            estimate(row, "share"),
            " to ".join(dict.fromkeys(number(row[f"{metric}_{end}"]) for end in ("min", "max"))),
            number(row["disagreement"]),
        ]
        for row in table.head(MOST_CLUSTERS).to_dict("records")
    ]
    terminal.line()
    terminal.table(["cluster", "members", "share", metric_words(metric), "disagreement"], rows)
    if len(table) > len(rows):
        terminal.line(f'sweep.table("clusters") also lists {len(table) - len(rows):,} smaller ones.')


def _cautions(cells: list[Listing], notes: list[dict[str, Any]]) -> list[str]:
    cautions = []
    for cell, note in zip(cells, notes, strict=True):
        summary, verdict = cell.summary, _verdict(cell)
        if (
            note["units"] != "none"
            and not cell.config["connectivity.align"]
            and verdict not in ("one", "unknown")
        ):
            advice = " To match them, give the model permutation_axes." * (note["units"] == "unknown")
            cautions.append(
                f"Unmatched members may be apart merely because their units are in another order.{advice}"
            )
        if summary["connectivity_tolerance"] > (note["guessing_error"] or 1) and verdict != "unknown":
            cautions.append(
                "The tolerance is above the error of always guessing the commonest class, so a line that "
                "falls to chance can still count as connected. Set a lower connectivity.tolerance."
            )
        if (
            summary["connectivity_members"] < summary["members"]
            and cell.asked["connectivity"]["sample"] is None
        ):
            cautions.append("To cluster every member, run the command again with connectivity.enabled=true.")
        elif summary["members_unplaced"] and verdict == "several":
            cautions.append("Some members are unplaced. To measure more lines, raise connectivity.pairs.")
    return list(dict.fromkeys(cautions))


def show_connectivity(terminal: Printer, results: Results, cells: list[Listing], in_full: bool) -> None:
    """Prints the verdict and a row for each cell, and the clusters too for a single cell."""
    notes = [results.notes(cell.cell, "connectivity") for cell in cells]
    terminal.line("\n" + " ".join(connectivity_headline(results, cells, None)))
    headers = ["clusters", "connected", "barrier", "tolerance", "intransitivity", "compared"]
    terminal.cell_table(results, cells, headers, list(map(_row, cells, notes)), "connectivity")
    terminal.line(
        f"barrier: how far the {' or '.join(dict.fromkeys(map(_barrier_words, cells, notes)))} rises on the "
        "straight line between a random pair of members. connected: the share of such pairs under the "
        "tolerance."
    )
    terminal.line(
        "intransitivity: the share of pairs that contradict the clusters. compared: how many of the sampled "
        "members did not diverge and do better than chance. The clusters are counted among those alone."
    )
    for caution in _cautions(cells, notes):
        terminal.line(caution)
    if len(cells) == 1 and _verdict(cells[0]) in ("one", "several"):
        _show_clusters(terminal, results, cells[0])
