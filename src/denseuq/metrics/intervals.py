"""These scores judge the intervals of whole cases: those of a guarantee, and any model's at an equal coverage.

Each class has its own statistics, which are single numbers for each case, and a score is the mean over the classes.
"""

from collections.abc import Collection, Iterator, Mapping

import numpy as np

COVERAGE = 0.9  # at which models are compared
HARDEST = 0.2  # the share of the cases, which are those of the lowest expected Dice
FEWEST_CASES = 10
# An interval reaches as far as a blend of the case's own spread and the mean spread. These are the mean's shares in it.
# A Dice has no middle choice, which would gain on average by giving up the hardest cases.
LEAST_SHARE = 0.05
CONSTANT_SHARES = {"size": (LEAST_SHARE, 0.5, 1.0), "function": (LEAST_SHARE, 0.5, 1.0), "dice": (LEAST_SHARE, 1.0)}
COMPARED = {"": LEAST_SHARE, "_control_constant": 1.0}  # by the endings of their scores
# With a power of 1, the bounds on Dice are too high for the hardest cases.
DICE_POWER = 1.25
OF_ANY_MODEL, OF_A_GUARANTEE = "interval", "bound"

Columns = Mapping[str, np.ndarray]


def class_sums(kind: str, number: int, values: Mapping[str, float]) -> dict[str, np.float32]:
    """Return a class's statistics under their names. Among them, `counts` is 1 if the case counts for this class."""
    return {f"{kind}.{number}.{name}": np.float32(value) for name, value in values.items()}


def _each_class(
    columns: Columns, kind: str, weights: np.ndarray, needed: Collection[str] = ()
) -> Iterator[tuple[Columns, np.ndarray]]:
    """Yield each class's statistics and weights, for the cases that count for it, with the hardest first.

    If any class lacks a statistic that is `needed`, none is yielded.
    """
    by_class: dict[str, dict[str, np.ndarray]] = {}
    for key in (key for key in columns if key.startswith(f"{kind}.")):
        number, _, name = key.removeprefix(f"{kind}.").partition(".")
        by_class.setdefault(number, {})[name] = columns[key]
    if any(name not in own for own in by_class.values() for name in needed):
        return
    for own in by_class.values():
        rows = np.flatnonzero(own["counts"])
        rows = rows[np.argsort(own["expected_dice"][rows], kind="stable")]
        if len(rows):
            yield {name: column[rows].astype(float) for name, column in own.items()}, weights[:, rows]


def _mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (weights * values).sum(1) / weights.sum(1)


def _of_the_hardest(weights: np.ndarray) -> np.ndarray:
    """Return the weights of the first fifth of the cases alone."""
    return (HARDEST * weights.sum(1, keepdims=True) - weights.cumsum(1) + weights).clip(0, weights)


def _mean_over_classes(each: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    names = dict.fromkeys(name for scores in each for name in scores)
    tables = {name: np.array([scores[name] for scores in each if name in scores]) for name in names}
    return {name: np.nansum(table, 0) / np.isfinite(table).sum(0) for name, table in tables.items()}


def width_name(quantity: str) -> str:
    """Return the name of the score that says how tight a quantity's intervals are."""
    return "dice_low" if quantity == "dice" else f"{quantity}_width"


def guaranteed_interval_scores(columns: Columns, weights: np.ndarray) -> dict[str, np.ndarray]:
    """Return each guarantee's coverage, and its width beside a constant one's, for each row of `weights`.

    Scores:
        size_coverage, size_coverage_hardest, dice_coverage, dice_coverage_hardest: The share of the cases whose
            interval holds, among all and among the hardest. The guarantee of a function has the names of a size, with
            `function` in place of `size`.
        size_width, dice_low: The mean width of the interval, and the mean bound. The control `constant` is one interval
            with the same promise.
    """
    each = []
    for quantity in CONSTANT_SHARES:
        for own, counted in _each_class(columns, f"{OF_A_GUARANTEE}.{quantity}", weights):
            scores = {f"{quantity}_coverage": _mean(own["covered"], counted)}
            if np.ptp(own["expected_dice"]):
                scores[f"{quantity}_coverage_hardest"] = _mean(own["covered"], _of_the_hardest(counted))
            scores[width_name(quantity)] = _mean(own["width"], counted)
            scores[f"{width_name(quantity)}_control_constant"] = _mean(own["constant_width"], counted)
            each.append(scores)
    return _mean_over_classes(each)


def equal_coverage_scores(columns: Columns, weights: np.ndarray) -> dict[str, np.ndarray]:
    """Return how tight the intervals are that cover 90% of these very cases, and what they cover of the hardest.

    Scores:
        size_width_90, dice_low_90: The mean width of a size's interval, and the mean bound on Dice, if {COVERAGE:%} of
            these very cases are covered. They compare models, and need {FEWEST_CASES} cases. The control `constant` is
            one interval for all cases.
        size_hardest_90, dice_hardest_90: The share that is then covered of the {HARDEST:%} of the cases with the lowest
            expected Dice.
    """
    each = []
    needed = "counts", "size", "size_error", "surplus", "shortfall", "dice", "expected_dice"
    for own, counted in _each_class(columns, OF_ANY_MODEL, weights, needed):
        is_predicted = own["size"] > 0
        if np.count_nonzero(is_predicted) >= FEWEST_CASES and (own["surplus"] + own["shortfall"]).any():
            predicted = {name: column[is_predicted] for name, column in own.items()}
            each.append(_of_sizes(own, counted) | _of_dice(predicted, counted[:, is_predicted]))
    return _mean_over_classes(each)


def _of_sizes(own: Columns, weights: np.ndarray) -> dict[str, np.ndarray]:
    of_its_side = np.where(own["size_error"] > 0, own["shortfall"], own["surplus"])
    mean_spread = (own["surplus"] + own["shortfall"]).mean() / 2
    scores = {}
    for ending, share in COMPARED.items():
        multiples, hardest = _at_equal_coverage(own["size_error"], blended(of_its_side, mean_spread, share), weights)
        down, up = (multiples * blended(own[side], mean_spread, share) for side in ("surplus", "shortfall"))
        scores[f"size_width_90{ending}"] = _mean(np.minimum(down, own["size"]) + up, weights)
        scores[f"size_hardest_90{ending}"] = hardest
    return scores


def _of_dice(own: Columns, weights: np.ndarray) -> dict[str, np.ndarray]:
    spread = (1 - own["expected_dice"]) ** DICE_POWER
    scores = {}
    for ending, share in COMPARED.items():
        reach = blended(spread, spread.mean(), share)
        multiples, hardest = _at_equal_coverage(1 - own["dice"], reach, weights)
        scores[f"dice_low_90{ending}"] = _mean((1 - multiples * reach).clip(0), weights)
        scores[f"dice_hardest_90{ending}"] = hardest
    return scores


def blended(spread: np.ndarray, mean_spread: float, share: float) -> np.ndarray:
    """Return each case's reach, whose mean is 1, where this share of it is the same for all cases."""
    return share + (1 - share) * spread / mean_spread if mean_spread else np.ones(len(spread))


def _at_equal_coverage(errors: np.ndarray, reach: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a column with the least multiple of the reach that covers 90%, and what that covers of the hardest."""
    needed = np.abs(errors) / reach
    order = np.argsort(needed)
    covered = weights[:, order].cumsum(1)
    multiples = needed[order][(covered >= COVERAGE * covered[:, -1:] - 1e-9).argmax(1), None]
    return multiples, _mean(needed <= multiples, _of_the_hardest(weights))
