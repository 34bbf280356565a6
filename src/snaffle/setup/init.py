"""A starting harness: what there is to offer, and the files that the accepted offers make."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path

from snaffle.errors import InputError
from snaffle.harness import Harness, layout
from snaffle.harness.kept import KeptRules
from snaffle.harness.layout import SETTINGS
from snaffle.rules import Rule
from snaffle.setup.prohibitions import prohibitions
from snaffle.setup.project import Project
from snaffle.setup.render import agents_md, snaffle_toml
from snaffle.setup.rule_sets import RULE_SETS, Guards
from snaffle.setup.samples import RuleProbe, stricter_than
from snaffle.setup.survey import survey
from snaffle.store import state_folder
from snaffle.workspace.history import History

KIND = "init"
OFFERS = (*RULE_SETS, "prohibitions", "audit", "plan")
TEMPLATES = ("PLAN.md", "IMPLEMENT.md")


@dataclass(frozen=True)
class Offer:
    """An optional part of the starting harness, which the user takes or leaves."""

    name: str
    """One of OFFERS. Each prohibition is an offer of its own, under the same name."""
    text: str
    guards: Guards
    default: bool = False
    fits: bool = True
    """Whether to bring it up unasked."""


@dataclass(frozen=True)
class InitResult:
    written: dict[str, str]
    kept: tuple[str, ...]
    """Files that were there already."""
    missing: str
    """What an existing snaffle.toml lacks, as TOML."""
    notes: tuple[str, ...]


class Init:
    def __init__(self, path: Path) -> None:
        self.harness = Harness.load(path)
        self.project = Project(self.harness.root)
        told = [part.path for part in self.harness.instructions if layout.in_project(part.path) and not part.globs]
        self.uses = survey(self.project, [self.harness.files[path] for path in told])

    def offers(self) -> Iterator[Offer]:
        project = self.project
        for name, ready in RULE_SETS.items():
            guards, fits = ready.build(project), ready.fits(project)
            yield Offer(name, ready.promise, guards, ready.default and fits, fits and bool(self._new(guards)))
        for found in prohibitions(self.harness, project):
            if new := self._new(found.guards):
                entries = [f"{action} {rule}" for action in ("deny", "ask") for rule in getattr(new, action)]
                entries += [f"the sensor {sensor.name}" for sensor in new.sensors]
                listed = ", ".join(entries[:3]) + (f" and {len(entries) - 3} more" if entries[3:] else "")
                yield Offer("prohibitions", f'Enforce "{found.sentence:.200}" ({found.where}): {listed}.', found.guards)
        for use in (use for use in self.uses if use.role == "audit" and not use.lacks):
            text = f"Run `{use.command}` when dependencies change. It lets the sandbox reach {', '.join(use.hosts)}."
            guards = Guards(sensors=(use.sensor,), hosts=use.hosts)
            yield Offer("audit", text, guards, fits=bool(self._new(guards)))
        text = f"Write {' and '.join(TEMPLATES)}, templates for long work."
        yield Offer("plan", text, Guards(), fits=not all(map(project.has, TEMPLATES)))

    def choose(
        self,
        wanted: Collection[str] = (),
        refused: Collection[str] = (),
        others: Callable[[Offer], bool] = lambda offer: offer.default,
    ) -> tuple[list[Offer], list[Offer]]:
        """The offers that are taken, and those that are left open. `others` answers for each that fits, unnamed."""
        if both := set(wanted) & set(refused):
            raise InputError(f"{min(both)} is given to both --with and --without. Choose one.")
        offers = [offer for offer in self.offers() if offer.name not in refused]
        taken = [each for each in offers if each.name in wanted or (others(each) if each.fits else each.default)]
        return taken, [offer for offer in offers if offer.fits and offer not in taken]

    def apply(self, accepted: Collection[Offer], *, add: bool = False, dry_run: bool = False) -> InitResult:
        """Write the new files. With `add`, an existing snaffle.toml gains what it lacks. No other file is changed."""
        names = {offer.name for offer in accepted}
        guards = self._new(sum((offer.guards for offer in accepted), self._basics()))
        promises = [ready.promise for name, ready in RULE_SETS.items() if name in names]
        beside = [name for name in ("CLAUDE.md", ".claude/CLAUDE.md") if self.project.has(name)]
        wanted = {
            "AGENTS.md": agents_md(self.uses, promises, beside, plan="plan" in names),
            SETTINGS: snaffle_toml(guards),
            **{name: _template(name) for name in TEMPLATES if "plan" in names},
        }
        root = self.project.root
        kept = [name for name in wanted if (root / name).is_symlink() or (root / name).exists()]
        written = {name: text for name, text in wanted.items() if name not in kept}
        lacks = bool(guards) and SETTINGS in kept
        adds = lacks and add and SETTINGS in self.harness.files
        if adds:
            written[SETTINGS] = snaffle_toml(guards, self.harness.files[SETTINGS])
            kept.remove(SETTINGS)
        # What is about to be written must load.
        self.harness.edited({SETTINGS: written[SETTINGS].encode()} if SETTINGS in written else {})
        if not dry_run:
            contents = {Path(name): text.encode() for name, text in written.items()}
            History(state_folder(), root).write(KIND, contents, summary=", ".join(written))
        missing = snaffle_toml(guards, b"") if lacks and not adds else ""
        return InitResult(written, tuple(kept), missing, tuple(self._notes(written, beside)))

    def _basics(self) -> Guards:
        uses = [use for use in self.uses if use.role != "audit"]
        checks = (part for use in uses for part in use.command.split(" && "))
        return Guards(
            allow=_bash(["git status", "git diff", "git log", *(check.removesuffix(" .") for check in checks)]),
            ask=_bash(["git commit --no-verify"]),
            sensors=tuple(use.sensor for use in uses if not use.lacks),
        )

    def _new(self, guards: Guards) -> Guards:
        """The entries that the project lacks, without the rules that a stricter one would keep from applying."""
        have = [rule for rule in self.harness.rules if not rule.source.startswith("~")]
        kept: dict[str, tuple[str, ...]] = {}
        for action in ("deny", "ask", "allow"):
            same = {rule.text for rule in have if rule.action == action and rule.source.startswith(SETTINGS)}
            stricter = RuleProbe(stricter_than(action, have), self.project.root)
            rules = [Rule.parse(action, text, SETTINGS) for text in getattr(guards, action) if text not in same]
            rules = [rule for rule in rules if not stricter.covering(rule)]
            # An exception with no new rule before it could only loosen an old one.
            rules = [
                rule
                for at, rule in enumerate(rules)
                if rule.pattern[:1] != "!" or any(_excepts(rule, earlier) for earlier in rules[:at])
            ]
            kept[action] = tuple(rule.text for rule in rules)
            have += rules
        taken = {key for sensor in self.harness.sensors for key in (sensor.name, (sensor.when, sensor.run))}
        sensors = tuple(s for s in guards.sensors if taken.isdisjoint((s.name, (s.when, s.run))))
        hosts = tuple(host for host in guards.hosts if host not in self.harness.settings.scope.network)
        return replace(guards, allow=kept["allow"], ask=kept["ask"], deny=kept["deny"], sensors=sensors, hosts=hosts)

    def _notes(self, written: Collection[str], beside: list[str]) -> Iterator[str]:
        if not self.uses and not self.harness.sensors:
            if self.project.above:
                yield f"For the repository's checks, run init in {self.project.above[-1]}. Its rules hold here too."
            yield f"No Python, Node, Go or Rust tool was found. Add your checks to {SETTINGS} as [[sensors]]."
        for use in (use for use in self.uses if use.lacks and use.role != "audit"):
            cause = f"`{use.command}` gets no sensor, since this machine lacks {', '.join(use.lacks)}."
            yield f"{cause} Install the project's dependencies, then run: snaffle init --add"
        if "AGENTS.md" in written and beside:
            line = "@" + "../" * beside[0].count("/") + "AGENTS.md"
            yield f"Claude Code reads {beside[0]} and not AGENTS.md. To give it both, add the line {line} there."


def undo(project: Path) -> list[str]:
    """Take back the last `init`, keeping later edits, and name the files. Raises ConflictError if the two meet."""
    history = History(state_folder(), project)
    changed = [change.path for last in history.list(KIND)[-1:] for change in history.undo(last.id)]
    KeptRules(state_folder(), history.project).forget()
    return changed


def _excepts(exception: Rule, rule: Rule) -> bool:
    return rule.tool == exception.tool and Path(exception.pattern[1:]).match(rule.pattern or "*")


def _bash(commands: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(f"Bash({command} *)" for command in commands))


def _template(name: str) -> str:
    return (files("snaffle.setup") / "templates" / name).read_text("utf-8")
