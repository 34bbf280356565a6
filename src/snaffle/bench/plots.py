"""Score against k, and against cost."""

import io
from collections import defaultdict
from collections.abc import Callable
from itertools import cycle

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from snaffle.bench.results import Line, Results, Variant

PLAIN = {"base": ("base", "#6b7280", "s"), "same_budget": ("retries of the base", "#d97706", "^")}
COLOURS = ("#2563eb", "#059669", "#9333ea", "#dc2626", "#0891b2", "#be185d")
NUDGE = 0.04
"""Keeps the error bars of one k apart."""
Points = list[tuple[Variant, Line]]


def plots(results: Results) -> dict[str, bytes]:
    """The plots as PNG files, by name. They show the sealed tasks, or the learn tasks if none is sealed."""
    totals = [(job, line) for job in results.jobs for line in job.lines if line.domain is None]
    if not totals:
        return {}
    split = max(line.split for _, line in totals)
    series: dict[tuple[str, str], Points] = defaultdict(list)
    for job, line in totals:
        if line.split == split:
            series[line.row, job.series if line.row == "improved" else ""].append((job, line))
    title, priced = f"{results.benchmark}: {split} tasks, with 95 % intervals", all(line.usd for _, line in totals)
    cost = "dollars a task" if priced else "tokens a task"
    return {
        "score-by-k.png": _plot(series, title, "k", lambda job, _: job.settings["k"]),
        "score-by-cost.png": _plot(series, title, cost, lambda _, line: line.usd if priced else line.tokens),
    }


def _plot(
    series: dict[tuple[str, str], Points], title: str, across: str, place: Callable[[Variant, Line], float]
) -> bytes:
    figure, colours = Figure(figsize=(7, 4.5), dpi=130, layout="constrained"), cycle(COLOURS)
    axes = figure.subplots()
    for number, ((row, variant), points) in enumerate(series.items()):
        name, colour, marker = PLAIN.get(row) or (f"improved ({variant})", next(colours), "o")
        points = sorted(points, key=lambda point: place(*point))
        nudge = NUDGE * (number - (len(series) - 1) / 2) if across == "k" else 0
        lines = [line for _, line in points]
        errors = [[max(line.score - line.low, 0) for line in lines], [max(line.high - line.score, 0) for line in lines]]
        places = [place(*point) + nudge for point in points]
        axes.errorbar(
            places, [line.score for line in lines], errors, color=colour, marker=marker, capsize=3, label=name
        )
    if across == "k":
        ks = sorted({place(*point) for points in series.values() for point in points})
        axes.set(xticks=ks, xlim=(ks[0] - 0.5, ks[-1] + 0.5))
    else:
        axes.set_xlim(0, 1.1 * axes.get_xlim()[1])
    axes.set(title=title, xlabel=across, ylabel="score", ylim=(-0.03, 1.03))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.3)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    image = io.BytesIO()
    figure.savefig(image, format="png")
    return image.getvalue()
