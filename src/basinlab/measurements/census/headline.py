"""A sweep's census, in the sentences with which the report opens."""

import math
from dataclasses import replace

from basinlab.analysis.kinds import KINDS, count_kinds
from basinlab.data.description import counted
from basinlab.measurements.census.notes import has_narrow_intervals
from basinlab.measurements.census.summary import found_text
from basinlab.measurements.kit.headlines import as_percent, over_cells
from basinlab.measurements.kit.minima import landscape_words, landscapes
from basinlab.measurements.kit.results import Results
from basinlab.measurements.kit.text import number
from basinlab.store.records import Listing

MOST_LANDSCAPES = 2  # that get sentences of their own

QUESTION = "Which minima does training lead to?"
WORDS = {
    "landscape": "The loss as a function of the weights. The data, the network and the loss define it.",
    "gradient flow": "Full-batch gradient descent with infinitely small steps.",
    "settle": (
        "To follow the gradient flow from a member's final weights until it stops. This shows which basin "
        "the member was in, even if training had not reached the bottom."
    ),
    "unsettled": "A member for which the end of the gradient flow could not be determined.",
    "census": "The distinct places where the members settle, each with the share of members that reach it.",
    "minimum": (
        "A local minimum of the training loss. Minima are numbered from the lowest loss. Where there are "
        "several landscapes, each has a letter, and minimum A0 has nothing to do with minimum B0."
    ),
    "symmetric copy": "The same network with its hidden units swapped, or their signs flipped.",
    "Hessian": "The matrix of the second derivatives of the loss. Its eigenvalues are the curvatures.",
    "strict minimum": "A minimum at which the loss curves upwards in every direction.",
    "kink": (
        "An end point on a corner of the ReLU, where the loss has no Hessian. It is a local minimum, except "
        "that reviving a dead unit can lower its loss."
    ),
    "flat valley": "A continuum of minima that give the same outputs on the training set.",
    "fit at infinity": "Not a minimum: the weights grow without bound while the training outputs converge.",
    "saddle": "Not a minimum: a point with no gradient, from which the loss falls in some direction.",
}


def _kinds(results: Results, cells: list[int]) -> dict[str, int]:
    """Counts the groups that members of these cells reached. A search for saddles can list other minima."""
    reached = results.minima[results.minima["cell"].isin(cells) & (results.minima["count"] > 0)]
    groups = reached.drop_duplicates("minimum")
    return count_kinds(groups["verdict"])


def _of_landscape(results: Results, cells: list[int], place: str) -> list[str]:
    listings = [results.listing(cell) for cell in cells]
    if not (found := found_text(_kinds(results, cells))):
        return [f"No member{place} could be settled in a minimum."]
    sentences = [f"The members{place} settle in {found}."]
    if math.isnan(best := listings[0].summary["best_loss"]):
        return sentences
    if any(map(has_narrow_intervals, listings)):
        listings = [replace(each, summary={"best_share": each.summary["best_share"]}) for each in listings]
    subject = f"The share of them that end at the lowest loss that any reached, {number(best)},"
    return sentences + over_cells(results, listings, subject, "best_share", as_percent)


def census_headline(results: Results, cells: list[Listing], best: Listing | None) -> list[str]:
    """Says what the census found in each landscape, or the range over many, and what it could not settle."""
    groups = list(landscapes(results).values())
    sentences = ["Each member was followed downhill from where its training ended."]
    if len(groups) > MOST_LANDSCAPES:
        counts = {own[0]: sum(_kinds(results, own)[kind.column] for kind in KINDS.values()) for own in groups}
        few, many = (pick(counts, key=counts.__getitem__) for pick in (min, max))
        sentences.append(
            f"The sweep has {len(groups):,} landscapes. The number of distinct places where members settle "
            + (
                f"is {counts[few]:,} in each."
                if counts[few] == counts[many]
                else f"runs from {counts[few]:,} in {landscape_words(results, few)} to {counts[many]:,} in "
                f"{landscape_words(results, many)}."
            )
        )
        groups = [own for own in groups if best and best.cell in own]
    for own in groups:
        place = f" in {landscape_words(results, own[0])}" if len(landscapes(results)) > 1 else ""
        sentences += _of_landscape(results, own, place)
    tried, members = (sum(int(c.summary[name]) for c in cells) for name in ("census_members", "members"))
    if tried < members:
        sentences[0] = sentences[0].replace("Each member", f"Each of {tried:,} random members of {members:,}")
    if unsettled := sum(int(each.summary["verdict_unsettled"]) for each in cells):
        sentences.append(
            f"{unsettled:,} of {counted(tried, 'member')} could not be settled, and may end elsewhere."
        )
    return sentences
