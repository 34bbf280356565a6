"""Confidence intervals for paired scores from 0 to 1, and for paired costs."""

from collections.abc import Sequence
from itertools import count
from math import pow, sqrt
from statistics import NormalDist, fmean, stdev
from typing import Literal

from snaffle.trace import Usage

LEVEL = 0.95
LEAST_SAVING = 0.05
USUAL_DISAGREEMENT = 0.2
"""The share of tasks on which two runs of one harness differ."""


def level_for(use: int) -> float:
    """The confidence level for the nth use of the same tasks.

    Each look at the same tasks is another chance of luck. At these levels all the chances add up to 4.1 %.
    """
    return 1 - (1 - LEVEL) / use**2


def fewest_tasks(level: float = LEVEL) -> int:
    """The fewest tasks that can show a gain. With fewer, even winning all leaves zero inside the interval."""
    return next(n for n in count(1) if _lowest(n, 0, n, level) > 0)


def detectable_gain(tasks: int, level: float = LEVEL) -> float | None:
    """The smallest gain that this many tasks show four times in five, or None if even the largest may not show."""
    power = NormalDist().inv_cdf(0.8)
    for gain in (points / 100 for points in range(1, 101)):
        differing = gain + USUAL_DISAGREEMENT * (1 - gain)
        if tasks * gain - 1 >= (_z(level) * sqrt(differing) + power * sqrt(differing - gain**2)) * sqrt(tasks):
            return gain
    return None


def worst_loss(before: Sequence[float], after: Sequence[float], level: float = LEVEL) -> float:
    """The largest loss that the results do not rule out, by a one-sided test."""
    loss = max(-gain_interval(before, after, 2 * level - 1)[0], 0.0)
    if tally(before, after)[1]:
        return loss
    return min(loss, 1 - pow(1 - level, 1 / len(before)))  # With no task lost, the exact bound is known.


def costs(before: Sequence[Usage], after: Sequence[Usage]) -> tuple[Literal["usd", "tokens"], list[float], list[float]]:
    """Two sides' runs in one unit: dollars where every price is known, and else tokens."""
    if all(usage.cost is not None for usage in (*before, *after)) and any(usage.usd for usage in (*before, *after)):
        return "usd", [usage.usd for usage in before], [usage.usd for usage in after]
    return "tokens", [usage.tokens for usage in before], [usage.tokens for usage in after]


def cost_change(
    before: Sequence[float], after: Sequence[float], level: float = LEVEL
) -> tuple[float, tuple[float, float]]:
    """The change in the total cost, as a share of it, with its interval: a paired t interval for a ratio."""
    if not sum(before):
        return 0.0, (0.0, 0.0)
    n, ratio = len(before), sum(after) / sum(before)
    if n < 3:
        return ratio - 1, (-1.0, ratio)
    error = stdev(new - ratio * old for old, new in zip(before, after, strict=True)) / sqrt(n) / fmean(before)
    half = _t(level, n - 1) * error
    return ratio - 1, (max(ratio - half, 0) - 1, ratio + half - 1)


def tally(before: Sequence[float], after: Sequence[float]) -> tuple[int, int]:
    pairs = list(zip(before, after, strict=True))
    return sum(new > old for old, new in pairs), sum(new < old for old, new in pairs)


def gain_interval(before: Sequence[float], after: Sequence[float], level: float = LEVEL) -> tuple[float, float]:
    """The two-sided interval of the gain: Tango's score interval, with a continuity correction.

    A bootstrap or a t interval is too narrow on few tasks, and shrinks to a point when all of them agree.
    `level` moves the lower end alone: people try again until they see a gain, never until they see a loss.
    """
    if _has_fractions([*before, *after]):
        gains = [new - old for old, new in zip(before, after, strict=True)]
        middle, error = _padded(gains, (-1, 1), 1)
        return max(middle - _z(level) * error, -1.0), min(middle + _z(LEVEL) * error, 1.0)
    wins, losses = tally(before, after)
    return _lowest(wins, losses, len(before), level), 0.0 - _lowest(losses, wins, len(before), LEVEL)


def score_interval(scores: Sequence[float]) -> tuple[float, float]:
    """The confidence interval of a mean score: Wilson's, for passes and failures."""
    if _has_fractions(scores):
        middle, error = _padded(scores, (0, 1), 2)
        mean, half = fmean(scores), _z(LEVEL) * error
        return max(min(middle - half, mean), 0.0), min(max(middle + half, mean), 1.0)
    n, passes, z = len(scores), sum(scores), _z(LEVEL)
    middle, half = passes + z**2 / 2, z * sqrt(passes * (n - passes) / n + z**2 / 4)
    return max((middle - half) / (n + z**2), 0.0), min((middle + half) / (n + z**2), 1.0)


def _has_fractions(scores: Sequence[float]) -> bool:
    return any(score not in (0, 1) for score in scores)


def _padded(values: Sequence[float], ends: tuple[float, float], copies: int) -> tuple[float, float]:
    """The mean and its standard error, with both ends of the range added as observations.

    A few tasks that happen to agree then don't pass for certainty. For passes and failures these would be the
    intervals of Agresti and Coull, and of Bonett and Price.
    """
    padded = [*values, *ends * copies]
    middle = fmean(padded)
    return middle, sqrt(fmean((value - middle) ** 2 for value in padded) / len(padded))


def _z(level: float) -> float:
    return NormalDist().inv_cdf((1 + level) / 2)


def _t(level: float, degrees: int) -> float:
    """Student's quantile, by the first terms of Fisher's expansion. From five degrees on it is within 1 %."""
    z = _z(level)
    terms = (z**3 + z) / 4, (5 * z**5 + 16 * z**3 + 3 * z) / 96, (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384
    return z + sum(term / degrees**power for power, term in enumerate(terms, 1))


def _lowest(wins: int, losses: int, n: int, level: float) -> float:
    """The smallest gain that the results do not rule out."""
    z = _z(level)

    def is_ruled_out(gain: float) -> bool:
        linear = (2 * n - wins + losses) * gain - wins - losses
        loss_rate = (sqrt(max(linear**2 + 8 * n * losses * gain * (1 - gain), 0)) - linear) / (4 * n)
        return wins - losses - n * gain - 1 > z * sqrt(max(n * (2 * loss_rate + gain * (1 - gain)), 0))

    low, high = -1.0, (wins - losses) / n
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if is_ruled_out(middle) else (low, middle)
    return low
