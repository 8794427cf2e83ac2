"""What the terminal and the report say about a sweep's census, in words."""

from basinlab.build.models import stored_model_kind
from basinlab.measurements.kit.results import Results
from basinlab.measurements.kit.text import cells_text
from basinlab.store.records import Listing

VARYING_DECAY = (
    "a census needs one landscape, and here the weight decay varies by member. To get one, sweep loss.l2 "
    "over cells and take it out of init.axes"
)
SAMPLE = 20  # members, which the note suggests for a cell that has more
ANOTHER_LOSS = (
    "under dropout, augmentation or batch normalisation, training does not minimize the loss whose minima "
    "would be counted"
)


def _why_skipped(cell: Listing, command: str) -> str:
    config = cell.config
    # Sweeps that earlier versions stored have no `ruled_out`.
    if why_not := cell.ruled_out.get("census") or stored_model_kind(config).why_no_census:
        return why_not
    if "loss.l2" in (config.get("init.axes") or ()):
        return VARYING_DECAY
    own = config["data.name"] != "none" and (config.get("model._target_") or config.get("loss._target_"))
    why = "the cost of your own model or loss cannot be estimated" if own else "it was estimated to be slow"
    if cell.summary["members"] > SAMPLE:
        sample = f", and add `--sample {SAMPLE}` to settle only {SAMPLE} members of each cell"
    else:
        sample = ""
    return (
        f"{why}. To take it without training again, run `{command}`{sample}. To take it in every run, set "
        "census.enabled=true"
    )


def _for_cells(results: Results, cells: list[int]) -> str:
    return "" if len(cells) == len(results.manifest.cells) else f" for {cells_text(cells)}"


def has_narrow_intervals(cell: Listing) -> bool:
    """Returns whether the cell has unsettled members that its stored intervals are too old to allow for."""
    return bool(cell.summary.get("verdict_unsettled")) and "unsettled_loss_min" not in cell.summary


def _answer(cell: Listing) -> str:
    """Says whether the members of a cell with a census ended in one place."""
    groups, unsettled = len(cell.minima or ()), cell.summary["verdict_unsettled"]
    if groups > 1:
        return "the members ended in several places"
    if not groups:
        return "no member's end is known" if unsettled else "every member diverged"
    which = (
        " that could be settled"
        if unsettled
        else " that did not diverge" * bool(cell.summary["verdict_diverged"])
    )
    return f"the members{which} ended in one place"


def census_verdict(results: Results, cells: list[Listing]) -> str:
    """Says in one sentence whether the members of these cells ended in one place, up to symmetry."""
    answers: dict[str, list[int]] = {}
    for each in cells:
        answers.setdefault(_answer(each), []).append(each.cell)
    where = "" if len(results.manifest.cells) == 1 else " in {}"
    parts = [answer + where.format(cells_text(found)) for answer, found in answers.items()]
    return f"By the census, {'; and '.join(parts)}."


def census_notes(results: Results, sweep_arguments: str = "") -> list[str]:
    """Says which cells lack a census that the user did not turn off, or have an outdated one.

    Args:
        results: The sweep.
        sweep_arguments: The command-line text that selects this sweep.

    Returns:
        A paragraph for each reason, which names the cells and says how to get the census.
    """
    command = f"basinlab census {sweep_arguments}".strip()
    skipped: dict[str, list[int]] = {}
    for each in results.manifest.cells:
        auto = each.asked.get("census", {}).get("enabled") is None
        if each.run_id and auto and not each.config["census.enabled"]:
            skipped.setdefault(_why_skipped(each, command), []).append(each.cell)
    notes = [
        f"The census of minima was skipped{_for_cells(results, cells)}, because {why}."
        for why, cells in skipped.items()
    ]
    if outdated := [each.cell for each in results.manifest.cells if has_narrow_intervals(each)]:
        notes.append(
            f"The census{_for_cells(results, outdated)} was stored by an earlier version of basinlab, whose "
            f"intervals do not allow for unsettled members. Run `{command}` to take it again."
        )
    return notes
