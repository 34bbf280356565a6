"""The charts' figures. Places are percentages of a chart's box, so that it fits any screen with text of one size."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import ceil, floor, log10

from snaffle.improve.page.wording import points
from snaffle.improve.report import Progress, Sealed

ROWS = {"base": "Your harness", "same_budget": "Plain retries", "improved": "Edited harness"}
MOST_DOTS = 40


@dataclass(frozen=True)
class Score:
    key: str
    label: str
    value: float
    interval: tuple[float, float] | None
    calls: float | None


@dataclass(frozen=True)
class Gain:
    value: float
    interval: tuple[float, float]
    ticks: list[tuple[float, str]]
    reach: tuple[float, float]

    def place(self, gain: float) -> float:
        low, high = self.reach
        return round(100 * (gain - low) / (high - low), 2)


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    step: Progress


@dataclass(frozen=True)
class Curve:
    points: list[Point]
    dots: list[Point]
    ticks: list[tuple[float, str]]
    unit: str


def scores(sealed: Sealed, changed: bool) -> list[Score]:
    """The chart of the sealed scores. An unchanged harness would fill all three rows with one figure."""
    values = {key: getattr(sealed, key) for key in (ROWS if changed else ["base"])}
    known = {key: value for key, value in values.items() if value is not None}
    return [Score(key, ROWS[key], known[key], sealed.intervals.get(key), sealed.calls.get(key)) for key in known]


def gain(sealed: Sealed) -> Gain | None:
    if not sealed.interval or sealed.improved is None or sealed.base is None:
        return None
    low, high = min(sealed.interval[0], 0), max(sealed.interval[1], 0)
    step = _round_step(max(high - low, 0.1))
    first, last = min(floor(low / step), -1), max(ceil(high / step), 1)
    ticks = [(100 * (n - first) / (last - first), points(n * step)) for n in range(first, last + 1)]
    return Gain(sealed.improved - sealed.base, sealed.interval, ticks, (first * step, last * step))


def curve(progress: Sequence[Progress]) -> Curve | None:
    if len(progress) < 2:
        return None
    priced = max(each.usage.usd for each in progress) >= 0.05
    spent = [each.usage.usd if priced else each.usage.calls for each in progress]
    step = max(_round_step(max(spent) or 1), 0 if priced else 1)
    count = max(ceil(max(spent) / step), 1)
    ticks = [
        (100 * n / count, f"${n * step:,.{2 if step < 1 else 0}f}" if priced else f"{n * step:,.0f}")
        for n in range(count + 1)
    ]
    places = zip(spent, progress, strict=True)
    line = [Point(round(100 * x / (count * step), 2), round(100 - 100 * each.sound, 2), each) for x, each in places]
    moves = [line[0], *(new for old, new in pairwise(line) if (old.y, old.step.stage) != (new.y, new.step.stage))]
    dots = moves[:: ceil(len(moves) / MOST_DOTS)]
    if dots[-1] is not line[-1]:
        dots.append(line[-1])
    return Curve(line, dots, ticks, "Spent" if priced else "Model calls")


def _round_step(span: float) -> float:
    """A round step that divides the span into at most five."""
    size = 10.0 ** floor(log10(span / 5))
    return next(size * factor for factor in (1, 2, 5, 10) if size * factor * 5 >= span * 0.999)
