"""Explains each term under the section of the report that first uses it."""

import re

from markupsafe import Markup

from basinlab.measurements.kit.results import Results
from basinlab.measurements.registry import MEASUREMENTS

WORDS = {
    "sweep": "All the training that one command asked for.",
    "cell": "One configuration of the data, the network and the optimizer, with the members that share it.",
    "member": "One training run, with its own initial weights and sequence of examples.",
    "MLP": "A multilayer perceptron: a network of fully connected layers.",
    "CNN": "A convolutional network.",
    "SGD": "Stochastic gradient descent, which updates the weights after a few examples at a time.",
    "epoch": "One pass over the training set.",
    "diverged": "The loss or the weights blew up. Such members are left out of every mean.",
    "converged": "The member met a stopping rule before the last epoch.",
    "validation": "Examples that are held out from training, to choose between cells.",
    "RMS": "Root mean square. An RMS error is in the units of the target.",
    "interval": (
        "A 95% confidence interval, which covers the random choice of initial weights and of the order of "
        "the examples. It holds for this data set and this split of it, unless it is called pooled. [?] "
        "means that there are too few members for one."
    ),
}


def _pattern(term: str) -> str:
    """Matches a term, its plural and longer forms of it."""
    return r"\b" + r"\w*\s".join(re.escape(re.sub("(um|y)$", "", word)) for word in term.split())


class Glossary:
    """The terms of training and of a sweep's measurements that the page has not explained yet."""

    def __init__(self, results: Results) -> None:
        used = {key for each in results.manifest.cells for key in each.analyses}
        self._left = WORDS | {
            t: text for k, m in MEASUREMENTS.items() if k in used for t, text in m.words.items()
        }

    def first_used(self, html: str) -> dict[str, str]:
        """Returns the new terms in this part of the page, and those that their explanations use."""
        text, found = Markup(html).striptags(), dict[str, str]()
        while new := [term for term in self._left if re.search(_pattern(term), text, re.IGNORECASE)]:
            found |= {term: self._left.pop(term) for term in new}
            text = " ".join(found.values())
        return found

    def rest(self) -> dict[str, str]:
        """Returns the measurements' terms that only the interactive charts may use."""
        return {term: text for term, text in self._left.items() if term not in WORDS}
