"""How far an agent is trusted with each kind of action, worked out from the outcomes on record."""

import math
import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from sqlalchemy import Insert, Row, bindparam, false, func, insert, select, true, update

from snaffle.errors import InputError
from snaffle.harness import Harness
from snaffle.harness.settings import TrustSettings
from snaffle.oversight.request import Requester
from snaffle.oversight.self_approval import require_other_than
from snaffle.oversight.tables import incidents, outcomes
from snaffle.oversight.text import label, moment
from snaffle.store import Store
from snaffle.text import counted

Level = Literal["restricted", "watched", "probation", "trusted"]
Ground = Literal["person", "guard", "checks"]
"""What an outcome rests on. Work that only failed its checks is a slip: it did no harm, as it never got through."""
RUNS_AFTER_A_SLIP = 3
DAY = 86_400
MEMORY_DAYS = 90
"""How long an outcome counts, beyond the days that a record must span."""

# Built once, since every tool call runs one.
WHOSE = [outcomes.c[name] == bindparam(f"of_{name}") for name in ("project", "agent", "model")]
ERROR, LATER = outcomes.c.ok == false(), outcomes.c.time > bindparam("since")
ERRORS = select(outcomes).where(*WHOSE, ERROR, LATER).order_by(outcomes.c.time)
TIGHTENING = select(incidents.c.alert, incidents.c.text).where(
    incidents.c.project == bindparam("project"), incidents.c.closed.is_(None), incidents.c.tightens == true()
)
SETTLED = select(func.count()).where(*WHOSE, outcomes.c.ok == true(), LATER, outcomes.c.action == bindparam("action"))
CLEAN = select(func.count(outcomes.c.run.distinct()), func.min(outcomes.c.time)).where(
    *WHOSE, outcomes.c.ok == true(), LATER, *(outcomes.c[name] == bindparam(name) for name in ("harness", "action"))
)


@dataclass(frozen=True)
class Standing:
    level: Level
    why: str
    change: str
    """What would change the level."""
    runs: int = 0
    """The runs of the clean record."""
    days: float = 0
    """The days since the first of them."""
    until: float | None = None
    """When being restricted or watched ends."""


@dataclass(frozen=True)
class Mistake:
    """An error in an agent's record: a call that was denied or refused, or work that failed its checks."""

    time: float
    run: str
    note: str
    ground: Ground
    forgiven: bool


@dataclass(frozen=True)
class TrackRecord:
    """How far one agent and model is trusted with each kind of action, and the errors that count."""

    requester: Requester
    standings: dict[str, Standing]
    mistakes: list[Mistake]


@dataclass(frozen=True)
class Trust:
    store: Store
    project: Path
    settings: TrustSettings = field(default_factory=TrustSettings)
    clock: Callable[[], float] = time.time

    def record(
        self,
        requester: Requester,
        actions: Sequence[str],
        ok: bool,
        note: str = "",
        *,
        run: str = "",
        at: float | None = None,
        ground: Ground = "guard",
    ) -> None:
        """Record one outcome for these kinds of action. An error counts once, whether it names several or none."""
        when = self.clock() if at is None else at
        with self.store.transaction() as connection:
            for action in dict.fromkeys(actions or [""]):
                connection.execute(outcome(self.project, requester, action, run, when, ok, note, ground))

    def revoke(self, run: str, note: str) -> None:
        """Record an error for a run that had counted as clean."""
        with self.store.transaction() as connection:
            rows = connection.execute(select(outcomes).where(outcomes.c.run == run, outcomes.c.ok.is_(True))).all()
        for who in {Requester(row.agent, row.model, row.harness) for row in rows}:
            self.record(who, [row.action for row in rows], False, note, run=run)

    def restriction(self, requester: Requester, action: str | None = None) -> Standing | None:
        """The standing, if recent errors make every action ask, or this kind. A change of harness does not lift it."""
        with self.store.transaction() as connection:
            alert = connection.execute(TIGHTENING, {"project": str(self.project)}).first()
            recent = connection.execute(ERRORS, self._whose(requester) | {"since": self.clock() - 2 * self._window})
            errors = [error for error in recent if not error.forgiven]
        if alert:
            change = "It ends with the incident, or when you resolve that."
            return Standing("restricted", f'The alert "{alert.alert}" is firing: {alert.text}.', change)
        by_person = [error for error in errors if error.ground == "person"]
        own = [error for error in by_person if action and error.action == label(action)]
        # A user who has not turned trust on must not find a run stopped because rules and checks did their job.
        restricted = self._restricted(errors if self.settings.loosen else by_person)
        return restricted or (self._watched(requester, own[-1]) if own else None)

    def standing(self, requester: Requester, action: str) -> Standing:
        if restriction := self.restriction(requester, action):
            return restriction
        now, action = self.clock(), label(action)
        since = now - (MEMORY_DAYS + self.settings.days) * DAY
        errors = self._errors(requester, since)
        streak = self._last_streak(errors)
        own = [error for error in errors if error.action == action or error.time == streak]
        wrongs = [error.time for error in own if error.ground != "checks" or error.time == streak]
        runs, start = self._clean(requester, action, max(wrongs, default=since))
        slipped = own and own[-1].time not in wrongs
        owed = RUNS_AFTER_A_SLIP - self._clean(requester, action, own[-1].time)[0] if slipped else 0
        return self._by_record(runs, (now - start) / DAY if runs else 0, own[-1] if own else None, owed)

    def track_records(self, harness: Harness) -> list[TrackRecord]:
        """The record of each agent and model that has worked here, as it stands under this harness."""
        known = {Requester.under(harness, who.agent, who.model): actions for who, actions in self.known().items()}
        return [TrackRecord(who, self.standings(who, actions), self.mistakes(who)) for who, actions in known.items()]

    def standings(self, requester: Requester, actions: Sequence[str]) -> dict[str, Standing]:
        """The standing for each of these kinds of action, and for the rest."""
        if restriction := self.restriction(requester):
            return {"every action": restriction}
        rest = Standing("probation", "There is no record of one.", "Your first approval starts one.")
        found = {action: self.standing(requester, action) for action in actions}
        return found | {"any other action" if found else "every action": rest}

    def known(self) -> dict[Requester, list[str]]:
        """Each agent and model with a record here, under the harness that it last had, and its kinds of action."""
        names = (outcomes.c.agent, outcomes.c.model, outcomes.c.harness, outcomes.c.action)
        query = select(*names).where(outcomes.c.project == str(self.project)).group_by(*names)
        with self.store.transaction() as connection:
            rows = connection.execute(query.order_by(func.max(outcomes.c.time))).all()
        latest = {(row.agent, row.model): Requester(row.agent, row.model, row.harness) for row in rows}
        return {
            requester: sorted({row.action for row in rows if (row.agent, row.model) == who and row.action})
            for who, requester in sorted(latest.items())
        }

    def mistakes(self, requester: Requester, limit: int = 50) -> list[Mistake]:
        """The errors that still count, the newest first."""
        errors = self._errors(requester, self.clock() - (MEMORY_DAYS + self.settings.days) * DAY)
        once_each = {row.time: Mistake(row.time, row.run, row.note, row.ground, row.forgiven) for row in errors}
        return list(once_each.values())[::-1][:limit]

    def forgive(self, requester: Requester, at: float | None = None) -> int:
        """Forgive all errors, or the one at this time, so that they no longer make it ask. Lost trust stays lost."""
        require_other_than(requester.agent, self.project)
        forgiving = update(outcomes).where(*WHOSE, ERROR).values(forgiven=True)
        if at is not None:
            forgiving = forgiving.where(outcomes.c.time == at)
        with self.store.transaction() as connection:
            return connection.execute(forgiving, self._whose(requester)).rowcount

    def forgive_agent(self, agent: str | None) -> list[Requester]:
        """Forgive an agent on each of its models, or with None every agent."""
        chosen = [who for who in self.known() if agent is None or who.agent.lower() == agent.lower()]
        if not chosen:
            lack = f"{agent} has no record" if agent else "No agent has a record"
            raise InputError(f"{lack} in this project. See: snaffle trust")
        for who in chosen:
            self.forgive(who)
        return chosen

    @property
    def _window(self) -> float:
        return self.settings.hours * 3600

    def _whose(self, requester: Requester) -> dict[str, Any]:
        return {"of_project": str(self.project), "of_agent": label(requester.agent), "of_model": label(requester.model)}

    def _errors(self, requester: Requester, since: float) -> Sequence[Row[Any]]:
        with self.store.transaction() as connection:
            return connection.execute(ERRORS, self._whose(requester) | {"since": since}).all()

    def _clean(self, requester: Requester, action: str, since: float) -> Row[int, float]:
        """How many runs have gone well, and when the first did."""
        which = {"since": since, "harness": label(requester.harness), "action": action}
        with self.store.transaction() as connection:
            return connection.execute(CLEAN, self._whose(requester) | which).one()

    def _restricted(self, errors: Sequence[Row[Any]]) -> Standing | None:
        until = self._last_streak(errors) + self._window
        if self.clock() >= until:
            return None
        why = f"{self.settings.errors} errors came within {self.settings.hours:g} hours. The last: {errors[-1].note}"
        change = f"It ends at {moment(until)} if there is no further error, or when you forgive them."
        return Standing("restricted", why, change, until=until)

    def _watched(self, requester: Requester, error: Row[Any]) -> Standing | None:
        """The standing after an error, until a good outcome under any harness settles it."""
        until = error.time + self._window
        with self.store.transaction() as connection:
            settled = connection.scalar(SETTLED, self._whose(requester) | {"since": error.time, "action": error.action})
        if settled or self.clock() >= until:
            return None
        change = f"It ends at {moment(until)}, when you approve one, or when you forgive the error."
        return Standing("watched", f"An error at {moment(error.time)}: {error.note}", change, until=until)

    def _last_streak(self, errors: Sequence[Row[Any]]) -> float:
        """When the errors last reached the limit within one window."""
        times = sorted({error.time for error in errors})
        spans = zip(times, times[self.settings.errors - 1 :], strict=False)
        return max((last for first, last in spans if last - first <= self._window), default=-math.inf)

    def _by_record(self, runs: int, days: float, error: Row[Any] | None, owed: int) -> Standing:
        settings = self.settings
        why = f"{counted(runs, 'clean run')} in {days:.1f} days with this model and harness."
        if error:
            why += f" The last error, at {moment(error.time)}: {error.note}"
        needs = {
            f"{settings.runs} clean runs": runs < settings.runs,
            f"{RUNS_AFTER_A_SLIP} clean runs since that error": owed > 0,
            f"a record of {settings.days:g} days": days < settings.days,
            "loosen = true under [trust] in snaffle.toml": not settings.loosen,
        }
        lacking = [need for need, lacks in needs.items() if lacks]
        if lacking:
            return Standing("probation", why, f"To be trusted it needs: {'; '.join(lacking)}.", runs, days)
        return Standing("trusted", why, "One error, or a change of model or harness, ends it.", runs, days)


def outcome(
    project: Path, who: Requester, action: str, run: str, at: float, ok: bool, note: str, ground: Ground
) -> Insert:
    """The statement that stores an outcome. One that belongs to no run counts as a run of its own."""
    names = {"agent": who.agent, "model": who.model, "harness": who.harness, "action": action, "note": note}
    facts = {"project": str(project), "time": at, "ok": ok, "ground": ground, "forgiven": False}
    return insert(outcomes).values(
        {name: label(text) for name, text in names.items()} | facts | {"run": label(run) or uuid.uuid4().hex}
    )
