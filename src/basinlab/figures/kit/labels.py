"""The text of titles, legends and axis labels."""

from collections.abc import Sequence
from typing import Any

from basinlab.figures.kit.joining import SWEEP
from basinlab.figures.kit.memo import per_sweep
from basinlab.measurements.kit.results import Results
from basinlab.measurements.kit.settings import KEY_WORDS, key_words
from basinlab.measurements.kit.text import TRAINING_METRICS, metric_words, value_text

_COUNTS = ("train.epochs", "data.lags", "data.size", "population.inits")  # as in "128 examples"
LONGEST = 60


def plain(text: object) -> str:
    """Escapes text for Matplotlib, so that `$` starts no formula and a leading `_` hides no legend entry."""
    line = "".join(char if char.isprintable() else " " for char in str(text))
    line = line if len(line) <= LONGEST else f"{line[: LONGEST - 1]}…"
    return ("\N{ZERO WIDTH SPACE}" if line.startswith("_") else "") + line.replace("$", r"\$")


def key_label(key: str) -> str:
    """Names a config key on an axis: `optimizer.lr` is "learning rate"."""
    return plain(key_words(key))


def metric_label(metric: str) -> str:
    """Names a metric on an axis: `loss_median` is "median training loss"."""
    stem, _, statistic = metric.rpartition("_")
    if stem in TRAINING_METRICS and statistic in ("mean", "median", "min"):
        return plain(f"{statistic} {metric_words(stem)}")
    return plain(metric_words(metric))


def value_labels(found: Sequence[Any]) -> list[str]:
    """Formats values with the fewest digits, but at least three, that tell them apart."""
    distinct = {repr(value): value for value in found}
    count = len({value_text(value) for value in distinct.values()})
    digits = next(n for n in range(3, 16) if len({value_text(v, n) for v in distinct.values()}) >= count)
    labels = {text: plain(value_text(value, digits)) for text, value in distinct.items()}
    return [labels[repr(value)] for value in found]


@per_sweep
def sweep_labels(results: Results, key: str) -> list[str]:
    """Returns every cell's value of a key as text, so that one value reads the same in all panels."""
    return value_labels([each.config.get(key) for each in results.manifest.cells])


def _short_name(results: Results, key: str) -> str:
    """The key's last part, unless that could be another's, as with `data.seed`."""
    last = key.rpartition(".")[2]
    alike = [other for other in {key, "seed", *results.varied} if other.rpartition(".")[2] == last]
    return KEY_WORDS.get(key) or (last if len(alike) == 1 else key)


def cell_label(results: Results, cell: int, keys: Sequence[str] | None = None) -> str:
    """Names a cell by `keys`, or else by the swept keys, as in "learning rate 0.1, reshuffle"."""
    config, parts = results.listing(cell).config, []
    for key in results.varied if keys is None else keys:
        if key not in config:  # such as Adam's b1, in a cell of SGD
            continue
        value, name = config.get(key), _short_name(results, key)
        if isinstance(value, str) and (key.endswith(".name") or key in ("model.activation", "name", SWEEP)):
            parts.append(plain(value))
        else:
            text = sweep_labels(results, key)[cell]
            parts.append(
                f"{text} {name}" if key in _COUNTS and value not in (1, None) else f"{plain(name)} {text}"
            )
    return ", ".join(parts)
