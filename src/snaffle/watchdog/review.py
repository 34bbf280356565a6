"""Reviewing recorded traffic: what was stopped, the profile that it teaches, and what that profile would stop."""

import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from snaffle.errors import InputError
from snaffle.store import Store
from snaffle.text import plain
from snaffle.watchdog import learning
from snaffle.watchdog.profile import Profile, profile_path
from snaffle.watchdog.traffic import Handoff, Traffic

EXAMPLES = 5
NOTHING = 'No handoff is recorded for this project. Put @handoff("NAME", shadow=True) on a function, and run it.'


@dataclass(frozen=True)
class StoppedHandoff:
    id: str
    time: float
    layer: str
    reason: str


@dataclass(frozen=True)
class Summary:
    boundary: str
    handoffs: int
    stopped: int
    would_stop: int
    """Found implausible in shadow mode, and let through."""
    marked_wrong: int
    profile_stops: int
    """What today's profile and the untrained checks stop when the same traffic is replayed."""
    rules: int
    median_ms: float
    p95_ms: float
    model_calls: int
    tokens: int
    usd: float
    checks: dict[str, int]
    stops: list[StoppedHandoff]
    """The latest stops, as recorded or in the replay, less those marked as wrong."""


@dataclass(frozen=True)
class Learned:
    boundary: str
    handoffs: int
    rules: int
    path: Path | None
    """None when there was too little traffic, so that nothing was written."""
    description: str


def boundaries(store: Store, project: Path, names: Sequence[str] = (), *, everywhere: bool = False) -> list[str]:
    """The boundaries that have traffic: all, or the `names`. `everywhere` takes in what any project recorded."""
    known = _traffic(store, project, everywhere).boundaries()
    for name in names:
        if name not in known:
            advice = f"There is traffic for: {', '.join(known)}." if known else NOTHING
            raise InputError(plain(f'There is no traffic for "{name}". {advice}'))
    return list(names or known)


def stops(store: Store, project: Path, boundary: str = "", before: str = "", limit: int = 50) -> list[Handoff]:
    """The handoffs that were found implausible, the newest first. `before` is the last id of the page before."""
    return Traffic(store, project).stops(boundary, before, limit)


def find(store: Store, project: Path, id: str, *, everywhere: bool = False) -> Handoff:
    return _traffic(store, project, everywhere).find(id)


def summary(
    store: Store,
    project: Path,
    boundary: str,
    days: float | None = None,
    *,
    latest: int | None = None,
    examples: int = EXAMPLES,
    everywhere: bool = False,
) -> Summary:
    """What a boundary stopped or would have stopped, of all its handoffs or the `latest` so many."""
    entries = islice(_traffic(store, project, everywhere).entries(boundary, days), latest)
    return _summarise(boundary, entries, Profile.load(profile_path(project, boundary)), examples)


def learn(
    store: Store, project: Path, boundary: str, days: float | None = None, *, everywhere: bool = False
) -> Learned:
    """Learn from the latest handoffs and save the result, unless they are too few. Marks and mutes still hold."""
    traffic, path = _traffic(store, project, everywhere), profile_path(project, boundary)
    sound = (e for e in traffic.entries(boundary, days) if e.kept and e.verdict.layer not in ("schema", "invariant"))
    samples = [entry.fields() for entry in islice(sound, 5 * learning.MOST_HANDOFFS)]
    profile = learning.learn(samples[::-1], Profile.load(path).muted)
    if enough := profile.handoffs >= learning.FEWEST_HANDOFFS:
        for entry in traffic.entries(boundary):
            if entry.wrong and not (verdict := _replayed(entry, profile).verdict).is_plausible:
                profile = profile.allowing(verdict, entry.fields())
        profile.save(path, project)
    return Learned(boundary, profile.handoffs, len(profile.rules), path if enough else None, learning.describe(profile))


def mark_wrong(store: Store, project: Path, id: str, *, everywhere: bool = False) -> Path:
    """Change a boundary's profile so that it lets such a handoff pass."""
    traffic = _traffic(store, project, everywhere)
    entry = traffic.find(id)
    profile = Profile.load(path := profile_path(project, entry.boundary))
    verdict = _replayed(entry, profile).verdict if entry.verdict.is_plausible else entry.verdict
    profile = profile.allowing(verdict, entry.fields())
    if not (left := _replayed(entry, profile).verdict).is_plausible:
        profile = profile.allowing(left, entry.fields())
    profile.save(path, project)
    traffic.mark_wrong(entry)
    return path


def forget(store: Store, project: Path, boundary: str, keep_days: float, *, everywhere: bool = False) -> int:
    """Delete a boundary's older handoffs, and count them."""
    boundaries(store, project, [boundary], everywhere=everywhere)
    return _traffic(store, project, everywhere).forget(boundary, keep_days)


def _traffic(store: Store, project: Path, everywhere: bool) -> Traffic:
    return Traffic(store, None if everywhere else project)


def _summarise(boundary: str, entries: Iterable[Handoff], profile: Profile, examples: int) -> Summary:
    counts: Counter[str] = Counter()
    checks: Counter[str] = Counter()
    stops: list[StoppedHandoff] = []
    times, usd = [], 0.0
    for entry in entries:
        verdict, replayed = entry.verdict, _replayed(entry, profile).verdict
        times.append(verdict.seconds * 1000)
        usd += verdict.usd
        counts.update(
            stopped=int(verdict.action != "allow"),
            would_stop=int(verdict.action == "allow" and not verdict.is_plausible),
            marked_wrong=int(entry.wrong),
            profile_stops=int(replayed.layer in ("signs", "profile")),
            model_calls=int(verdict.layer == "model"),
            tokens=verdict.tokens,
        )
        said = replayed if verdict.is_plausible else verdict
        if not said.is_plausible and not entry.wrong:
            checks[next((finding.check for finding in said.findings if finding.stops), said.layer)] += 1
            if len(stops) < examples:
                stops.append(StoppedHandoff(verdict.id, entry.time, said.layer, said.reason))
    ordered = sorted(times) or [0.0]
    names = ("stopped", "would_stop", "marked_wrong", "profile_stops", "model_calls", "tokens")
    return Summary(
        boundary=boundary,
        handoffs=len(times),
        rules=sum(rule.stops for rule in profile.rules),
        median_ms=round(statistics.median(ordered), 3),
        p95_ms=round(ordered[int(0.95 * len(ordered))], 3),
        usd=usd,
        checks=dict(checks.most_common()),
        stops=stops,
        **{name: counts[name] for name in names},
    )


def _replayed(entry: Handoff, profile: Profile) -> Handoff:
    findings = profile.findings(entry.fields().with_maps(profile.maps)) if entry.kept else ()
    stop = next((finding for finding in findings if finding.stops), None)
    verdict = replace(entry.verdict, findings=findings, is_plausible=not stop, layer=stop.layer if stop else "")
    return replace(entry, verdict=replace(verdict, reason=stop.reason) if stop else verdict)
