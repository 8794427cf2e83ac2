"""How often the 95% intervals hold the truth, on simulated populations where it is known.

python benchmarks/coverage.py [RUNS] [WORD]     prints Markdown tables; WORD picks the families to run
"""

import sys
from collections.abc import Callable
from functools import cache, partial

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import special, stats

from basinlab.analysis.flips import init_flip_rate, order_flip_rate
from basinlab.analysis.intervals import Design, Interval, mean_interval, share_interval, student_quantile
from basinlab.analysis.paired import paired_difference, paired_share_difference, transitions
from basinlab.analysis.pairs import pair_interval, sample_pairs
from basinlab.analysis.pooling import CellPool, Overlap, between_margin
from basinlab.analysis.survival import escape_times
from basinlab.analysis.variance import variance_components
from basinlab.data import DataSpec
from basinlab.data.splits import split

Trial = dict[str, tuple[Interval, float]]  # each quantity's interval, and its true value

CROSSED = Design(20, 20)
ALL_ORDERS = Design(20, 24, random_orders=False)
GRID = Design(20, 20, random_inits=False)
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(120)
WEIGHTS = WEIGHTS / WEIGHTS.sum()

# Each has mean 0 and variance 1.
SHAPES = {
    "normal": lambda rng, size: rng.normal(size=size),
    "t5": lambda rng, size: rng.standard_t(5, size) / np.sqrt(5 / 3),
    "t3": lambda rng, size: rng.standard_t(3, size) / np.sqrt(3),
    "lognormal": lambda rng, size: (rng.lognormal(size=size) - np.exp(0.5)) / np.sqrt(np.e * (np.e - 1)),
    "two levels": lambda rng, size: ((rng.random(size) < 0.1) - 0.1) / 0.3,
}


def fixed(levels: int) -> NDArray:
    """A fixed factor has the same effects every time, with mean 0 and variance 1."""
    return stats.zscore(np.arange(levels))


def effects(rng: Generator, levels: int, sampled: bool, shape: str = "normal") -> NDArray:
    return SHAPES[shape](rng, levels) if sampled else fixed(levels)


def additive(
    rng: Generator, design: Design, a: float, b: float, main: str = "normal", noise: str = "normal"
) -> NDArray:
    i, j = design.shape
    starts, orders = effects(rng, i, design.random_inits, main), effects(rng, j, design.random_orders, main)
    return a * starts[:, None] + b * orders + SHAPES[noise](rng, (i, j))


def nodes(levels: int, sampled: bool) -> tuple[NDArray, NDArray]:
    """Points and weights that average over a factor's effects."""
    return (NODES, WEIGHTS) if sampled else (fixed(levels), np.full(levels, 1 / levels))


def chances(design: Design, a: float, b: float, cut: float) -> tuple[NDArray, NDArray, NDArray]:
    """P(additive > cut) at each node of the initialization and of the order, with the nodes' weights."""
    (x, u), (y, v) = nodes(design.inits, design.random_inits), nodes(design.shape[1], design.random_orders)
    return special.ndtr(a * x[:, None] + b * y - cut), u, v


def means(rng: Generator, n: int, shape: str) -> Trial:
    values = SHAPES[shape](rng, n)
    mean, margin = values.mean(), student_quantile(n - 1) * values.std(ddof=1) / np.sqrt(n)
    plain = Interval(mean, mean - margin, mean + margin)
    return {"mean": (mean_interval(values, Design(n)), 0.0), "Student's, for comparison": (plain, 0.0)}


def crossed(rng: Generator, design: Design, a: float, b: float, shape: str = "normal") -> Trial:
    cut = 1.3 * np.sqrt(a * a + b * b + 1)
    p, u, v = chances(design, a, b, cut)
    latent = additive(rng, design, a, b)
    return {
        "mean": (mean_interval(additive(rng, design, a, b, shape, shape), design), 0.0),
        "share near 0.1": (share_interval(latent > cut, design), u @ p @ v),
        "share of 0.5": (share_interval(latent > 0, design), 0.5),
    }


def components(table: NDArray, design: Design, truth: tuple[float, ...]) -> Trial:
    found = variance_components(table, design, order_ids=np.arange(design.shape[1]))
    names = (
        "initialization",
        "order",
        "interaction",
        "initialization share",
        "order share",
        "interaction share",
    )
    truths = [*truth, *np.divide(truth, sum(truth))]
    return dict(zip(names, zip((*found[:3], *found[4:7]), truths, strict=True), strict=True))


def variance(
    rng: Generator,
    a: float,
    b: float,
    main: str = "normal",
    noise: str = "normal",
    missing: float = 0.0,
    design: Design = CROSSED,
) -> Trial:
    table = additive(rng, design, a, b, main, noise)
    table[rng.random(table.shape) < missing] = np.nan
    i, j = design.shape
    fixed_i, fixed_j = (not design.random_inits) / i, (not design.random_orders) / j
    return components(table, design, (a * a + fixed_j, b * b + fixed_i, 1 - fixed_i - fixed_j))


def product(rng: Generator) -> Trial:
    return components(np.outer(*rng.normal(size=(2, 20))), CROSSED, (0.0, 0.0, 1.0))


def two_minima(rng: Generator, a: float, b: float, cut: float, design: Design = CROSSED) -> Trial:
    p, u, v = chances(design, a, b, cut)
    mean = u @ p @ v
    start, order = (u @ (p @ v - mean) ** 2), ((u @ p - mean) ** 2 @ v) * (b > 0)
    table = additive(rng, design, a, b) > cut
    return components(table, design, (start, order, mean * (1 - mean) - start - order))


def lognormal(rng: Generator, a: float, b: float, design: Design) -> Trial:
    """The effects multiply, as they do in a loss. The logarithm has a variance of 1."""
    size = a * a + b * b + 1
    start, order, total = np.e * np.expm1([a * a / size, b * b / size, 1])
    table = np.exp(additive(rng, design, a, b) / np.sqrt(size))
    return components(table, design, (start, order, total - start - order))


OUTCOMES = {"normal": variance, "binary": partial(two_minima, cut=0.8), "skewed": lognormal}
EFFECTS = ((0, 0), (0.5, 0.3), (1, 0.5), (3, 0.3), (0.5, 1.5))  # of the initialization, and of the order


def small(rng: Generator, outcome: str, design: Design) -> Trial:
    """The three shares under each of EFFECTS. A sample whose members all agree has none, and is left out."""
    return {
        f"{name}: {a}, {b}": (found, truth)
        for a, b in EFFECTS
        for name, (found, truth) in OUTCOMES[outcome](rng, a, b, design=design).items()
        if name.endswith("share") and not np.isnan(found.value)
    }


def bootstrap(rng: Generator, a: float, b: float) -> Trial:
    """The usual alternative: percentiles of the same estimates over resampled rows and columns."""
    rows, columns = rng.integers(20, size=(2, 400, 20))
    tables = additive(rng, CROSSED, a, b)[rows[:, :, None], columns[:, None, :]]
    by_row, by_column = tables.mean(2), tables.mean(1)
    noise = (tables.var((1, 2)) - by_row.var(1) - by_column.var(1)) * (20 / 19) ** 2
    estimates = by_row.var(1, ddof=1) - noise / 20, by_column.var(1, ddof=1) - noise / 20, noise
    found = [Interval(*np.quantile(draws, [0.5, 0.025, 0.975])) for draws in estimates]
    return {"initialization": (found[0], a * a), "order": (found[1], b * b), "interaction": (found[2], 1.0)}


def flips(rng: Generator, design: Design, a: float, b: float, cut: float) -> Trial:
    p, u, v = chances(design, a, b, cut)

    def rate(p: NDArray, across: NDArray, within: NDArray, levels: int, sampled: bool) -> float:
        twice = 2 * (p @ within) * (1 - p @ within)
        own = 0 if sampled else 2 * (p * (1 - p)) @ within / levels  # a fixed level is not paired with itself
        return across @ (twice - own) / (1 if sampled else 1 - 1 / levels)

    labels = (additive(rng, design, a, b) > cut).astype(int)
    by_order = rate(p, u, v, design.shape[1], design.random_orders)
    pairs = sample_pairs(design, "init", 200, int(rng.integers(2**31)))
    values = additive(rng, design, a, b).ravel()
    spread = 2 + 2 * b * b * (1 if design.random_orders else 1 / (1 - 1 / design.shape[1]))
    return {
        "order flip rate": (order_flip_rate(labels, design), by_order),
        "init flip rate": (
            init_flip_rate(labels, design),
            rate(p.T, v, u, design.inits, design.random_inits),
        ),
        "squared distance, 200 pairs": (
            pair_interval((values[pairs.first] - values[pairs.second]) ** 2, pairs, design),
            spread,
        ),
    }


def paired(rng: Generator, first: Design, second: Design, b: float) -> Trial:
    starts = 2 * rng.normal(size=(first.inits, 1))

    def cell(design: Design, shift: float) -> NDArray:
        orders = effects(rng, design.shape[1], design.random_orders) if design.orders else 0.0
        return starts + shift + b * orders + rng.normal(size=design.shape)

    def chance(design: Design, shift: float) -> NDArray:  # given the start
        y, v = nodes(design.shape[1], design.random_orders) if design.orders else (np.zeros(1), np.ones(1))
        return special.ndtr(2 * NODES[:, None] + shift + b * y) @ v

    x, y, p, q = cell(first, 0.0), cell(second, 0.5), chance(first, 0.0), chance(second, 0.5)
    moved = transitions(x > 0, y > 0, first, second).query("a == 0 and b == 1")
    trial = {
        "difference": (paired_difference(x, y, first, second).difference, 0.5),
        "share difference": (paired_share_difference(x > 0, y > 0, first, second)[0], WEIGHTS @ (q - p)),
    }
    if len(moved):
        share = Interval(*moved[["share", "share_low", "share_high"]].iloc[0])
        trial["transition"] = share, WEIGHTS @ ((1 - p) * q)
    return trial


def survival(rng: Generator, design: Design, scale: float, dropout: float) -> Trial:
    spread = np.sqrt(3 if design.orders else 1)
    latent = additive(rng, design, 1, 1) / spread if design.orders else rng.normal(size=design.shape)
    times = np.ceil(-scale * special.log_ndtr(latent))  # geometric
    seen = np.minimum(np.ceil(rng.exponential(dropout, design.shape)), 20)
    seen[0, 0] = 20
    found = escape_times(np.minimum(times, seen), times <= seen, design)
    steps = np.exp(-np.arange(20) / scale)
    row = found.curve.iloc[max(np.searchsorted(found.curve["time"], 10, side="right") - 1, 0)]
    return {
        "survival at 10": (Interval(*row[["survival", "survival_low", "survival_high"]]), steps[10]),
        "median": (found.median, np.ceil(scale * np.log(2))),
        "restricted mean": (found.restricted_mean, steps[: int(found.horizon)].sum()),
    }


def nearest_centroid(x: NDArray, y: NDArray, train: NDArray) -> NDArray:
    """Each learner fits the examples in `train`, and predicts all. `x` is (members, examples, features)."""
    first, second = (x[:, train[y[train] == label]].mean(1, keepdims=True) for label in (0, 1))
    return ((x - (first + second) / 2) * (second - first)).sum(2) > 0


def nearest_neighbour(x: NDArray, y: NDArray, train: NDArray) -> NDArray:
    kept = x[:, train].transpose(0, 2, 1)
    return y[train][((kept**2).sum(1, keepdims=True) - 2 * x @ kept).argmin(2)]


def least_squares(x: NDArray, y: NDArray, train: NDArray) -> NDArray:
    kept = x[:, train].transpose(0, 2, 1)
    return (x @ np.linalg.solve(kept @ x[:, train], kept @ y[train, None]))[..., 0]


def split_scores(
    rng: Generator, splits: int, learner: Callable, size: int, signal: float, fraction: float, members: int
) -> NDArray:
    """Draws a data set, and returns the training and test scores (2, splits, members) on its random splits.

    Several members each see their own random projection of the inputs, which is the same for every split.
    """
    x, regression = rng.normal(size=(size, 10)), learner is least_squares
    y = signal * x[:, 0] + rng.normal(size=size) if regression else rng.integers(2, size=size)
    x[:, 0] += 0 if regression else signal * (y - 0.5)
    seen = x @ rng.normal(size=(members, 10, 6)) if members > 1 else x[None]
    spec = DataSpec(
        name="file", task="auto", standardize=False, validation_fraction=0, test_fraction=fraction, seed=0
    )
    scores = []
    for _ in range(splits):
        sets = split(size, None if regression else y, spec, rng)
        predicted = learner(seen, y, sets["train"])
        each = (predicted - y) ** 2 if regression else predicted == y
        scores.append([each[:, rows].mean(1) ** (0.5 if regression else 1) for rows in sets.values()])
    return np.transpose(scores, (1, 0, 2))


@cache
def expected_scores(*task: object) -> NDArray:
    """The mean training and test scores over new data sets, to within 1.6% of one score's deviation."""
    rng = np.random.default_rng(0)
    return np.mean([split_scores(rng, 1, *task) for _ in range(4000)], (0, 2, 3))


def splits(
    rng: Generator, learner: Callable, signal: float, size: int = 150, fraction: float = 0.2, members: int = 1
) -> Trial:
    task, design, held = (learner, size, signal, fraction, members), Design(members), round(size * fraction)
    scores, truth = split_scores(rng, 20, *task), expected_scores(*task)
    metric = "rmse" if learner is least_squares else "accuracy"
    train, test = ([mean_interval(each, design) for each in part] for part in scores)
    overlaps = {"train": Overlap(size - held, size), "test": Overlap(held, size)}

    def pooled(name: str, cells: list[Interval]) -> Interval:
        numbers = list(range(len(cells)))
        pool = CellPool(numbers, {"data.seed": list(map(str, numbers))}, [design] * len(cells), overlaps)
        return pool.interval(name, cells)

    mean, margin = scores[1].mean(), between_margin(scores[1].mean(1))
    return {
        "test, 5 splits": (pooled(f"test_{metric}", test[:5]), truth[1]),
        "test, 20 splits": (pooled(f"test_{metric}", test), truth[1]),
        "training, 20 splits": (pooled(metric, train), truth[0]),
        "Student's over 20 test sets, for comparison": (
            Interval(mean, mean - margin, mean + margin),
            truth[1],
        ),
    }


FAMILIES: dict[str, dict[str, Callable[..., Trial]]] = {
    "independent": {
        f"{shape}, {n} members": partial(means, n=n, shape=shape)
        for shape in ("normal", "t3", "lognormal", "two levels")
        for n in (8, 32, 1000)
    },
    "crossed": {
        "20 × 20, interaction alone": partial(crossed, design=CROSSED, a=0, b=0),
        "20 × 20, main effects": partial(crossed, design=CROSSED, a=1, b=0.5),
        "20 × 20, lognormal": partial(crossed, design=CROSSED, a=1, b=0.5, shape="lognormal"),
        "20 × 24 enumerated orders": partial(crossed, design=ALL_ORDERS, a=1, b=0.5),
        "20 fixed initializations × 20": partial(crossed, design=GRID, a=1, b=0.5),
        "4 × 2, main effects": partial(crossed, design=Design(4, 2), a=1, b=0.5),
        "8 × 3, main effects": partial(crossed, design=Design(8, 3), a=1, b=0.5),
        "100 × 3, strong order effect": partial(crossed, design=Design(100, 3), a=1, b=1),
        "100 × 2, strong order effect": partial(crossed, design=Design(100, 2), a=1, b=1),
    },
    "variance": {
        "no effect": partial(variance, a=0, b=0),
        "interaction alone, initialization × order": product,
        "initialization effect alone": partial(variance, a=1, b=0),
        "main effects": partial(variance, a=1, b=0.5),
        "weak main effects": partial(variance, a=0.3, b=0.15),
        "20% missing": partial(variance, a=2, b=0.3, missing=0.2),
        "t3 interaction alone": partial(variance, a=0, b=0, noise="t3"),
        "lognormal interaction alone": partial(variance, a=0, b=0, noise="lognormal"),
        "all t5": partial(variance, a=1, b=0.5, main="t5", noise="t5"),
        "all t3": partial(variance, a=1, b=0.5, main="t3", noise="t3"),
        "all lognormal": partial(variance, a=1, b=0.5, main="lognormal", noise="lognormal"),
        "two minima, 19% in one": partial(two_minima, a=2, b=0.3, cut=2),
        "two minima, 5% in one": partial(two_minima, a=1, b=0, cut=2.3),
        "24 enumerated orders": partial(variance, a=1, b=0.5, design=ALL_ORDERS),
        "24 enumerated orders, no effect": partial(variance, a=1, b=0, design=ALL_ORDERS),
        "fixed initializations": partial(variance, a=1, b=0.5, design=GRID),
        "100 × 3": partial(variance, a=1, b=0.5, design=Design(100, 3)),
        "100 × 2": partial(variance, a=1, b=0.5, design=Design(100, 2)),
    },
    "small": {
        f"{i} × {j}, {outcome}": partial(small, outcome=outcome, design=Design(i, j))
        for i, j in ((4, 2), (8, 3), (8, 4), (16, 2))
        for outcome in OUTCOMES
    },
    "bootstrap": {
        "no effect": partial(bootstrap, a=0, b=0),
        "main effects": partial(bootstrap, a=1, b=0.5),
    },
    "pairs": {
        "interaction alone": partial(flips, design=CROSSED, a=0, b=0, cut=0.8),
        "main effects": partial(flips, design=CROSSED, a=1.5, b=0.5, cut=1),
        "initialization decides, evenly": partial(flips, design=CROSSED, a=6, b=0, cut=0),
        "order decides": partial(flips, design=CROSSED, a=0, b=3, cut=2),
        "24 enumerated orders": partial(flips, design=ALL_ORDERS, a=1.5, b=0.5, cut=1),
        "fixed initializations": partial(flips, design=GRID, a=1.5, b=0.5, cut=1),
        "8 × 3": partial(flips, design=Design(8, 3), a=1.5, b=0.5, cut=1),
        "8 × 4": partial(flips, design=Design(8, 4), a=1.5, b=0.5, cut=1),
        "200 × 5": partial(flips, design=Design(200, 5), a=1.5, b=0.5, cut=1),
    },
    "paired": {
        "32 initializations, own orders": partial(paired, first=Design(32), second=Design(32), b=0),
        "20 × 20, both": partial(paired, first=CROSSED, second=CROSSED, b=0.5),
        "own orders against 20 × 20": partial(paired, first=Design(20), second=CROSSED, b=0.5),
        "24 enumerated against 20 × 20": partial(paired, first=ALL_ORDERS, second=CROSSED, b=0.5),
    },
    "survival": {
        "100 members, dropouts": partial(survival, design=Design(100), scale=12, dropout=30),
        "100 members, 10% escape": partial(survival, design=Design(100), scale=200, dropout=1e9),
        "20 × 20, dropouts": partial(survival, design=CROSSED, scale=12, dropout=30),
    },
    "splits": {
        "nearest centroid, 82% accurate": partial(splits, learner=nearest_centroid, signal=2),
        "nearest centroid, 99% accurate": partial(splits, learner=nearest_centroid, signal=5),
        "nearest centroid, 10% held out": partial(splits, learner=nearest_centroid, signal=2, fraction=0.1),
        "nearest centroid, 50% held out": partial(splits, learner=nearest_centroid, signal=2, fraction=0.5),
        "nearest centroid, 8 members": partial(splits, learner=nearest_centroid, signal=2, members=8),
        "nearest neighbour": partial(splits, learner=nearest_neighbour, signal=2),
        "least squares": partial(splits, learner=least_squares, signal=1),
        "least squares, 30 examples": partial(splits, learner=least_squares, signal=1, size=30),
    },
}


def coverage(trial: Callable[..., Trial], runs: int, seed: int = 1) -> dict[str, float]:
    """A NaN bound counts as a miss. A quantity with cases, named "quantity: case", gets the worst."""
    rng = np.random.default_rng(seed)
    hits: dict[str, list[bool]] = {}
    for _ in range(runs):
        for name, (found, truth) in trial(rng).items():
            hits.setdefault(name, []).append(found.low - 1e-12 <= truth <= found.high + 1e-12)
    worst: dict[str, float] = {}
    for name, held in hits.items():
        quantity = name.partition(":")[0]
        worst[quantity] = min(worst.get(quantity, 1.0), float(np.mean(held)))
    return worst


def main(runs: str = "2000", word: str = "") -> None:
    for family, trials in FAMILIES.items():
        if word not in family:
            continue
        for row, (name, trial) in enumerate(trials.items()):
            found = coverage(trial, int(runs))
            if not row:
                print(f"\n| {family} | {' | '.join(found)} |\n|---|{'---|' * len(found)}")
            print(f"| {name} | {' | '.join(f'{100 * share:.1f}' for share in found.values())} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
