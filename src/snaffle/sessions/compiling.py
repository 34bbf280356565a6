"""From the user's files to what the hook caches, and back to a harness."""

from dataclasses import replace
from pathlib import Path

from snaffle.errors import InputError
from snaffle.fast_imports.bundle import stamp
from snaffle.harness import Harness, Settings, kept, layout
from snaffle.harness.borrowed import folders_above
from snaffle.oversight import Requester
from snaffle.rules import Rule
from snaffle.rules.built_in import BUILT_IN, SELF_APPROVAL
from snaffle.rules.compiled import Compiled
from snaffle.rules.worktrees import in_main_worktree
from snaffle.secrets import secret_files

MAX_SECRET_FILES = 20


def compile_harness(project: str, state: str, last: Compiled | None) -> Compiled:
    """What the hook caches of a project. If the files can't be read, the last valid rules stay in force."""
    root = Path(project)
    stamps = {
        path: stamp(path) for path in _watched(root, Path(state))
    }  # First, so that an edit during the reading is noticed.
    try:
        harness = Harness.load(root, Path(state))
    except InputError as error:
        if not last:
            raise
        return last.replace(stamps=stamps, warning=f"snaffle keeps the last valid rules, since it can't read {error}")
    (last_rules := kept.KeptRules(Path(state), root)).update()
    stamps[str(last_rules.file)], policy = stamp(str(last_rules.file)), harness.policy
    return Compiled(
        project=project,
        home=str(harness.origin.home),
        stamps=stamps,
        harness=harness.id,
        requester=Requester.under(harness, "").harness,
        rules=[vars(rule) for rule in policy.rules],
        built_in=vars(policy.built_in),
        write=policy.write,
        protected=policy.protected,
        settings=harness.settings.model_dump_json(exclude_unset=True),
        moments=tuple({sensor.when for sensor in harness.sensors}),
        always=bool(harness.settings.approvals.always),
        loosen=harness.settings.trust.loosen,
        secret_files=tuple(file for file in secret_files(project) if Path(file).parent != root)[:MAX_SECRET_FILES],
        notice="\n".join(f"snaffle: {warning}" for warning in harness.warnings if warning.endswith(kept.FIX)),
    )


def harness_of(compiled: Compiled) -> Harness:
    """A harness with only the compiled rules and settings."""
    settings = Settings.model_validate_json(compiled.settings)
    rules = tuple(Rule(**each) for each in compiled.rules if each["source"] not in (BUILT_IN, SELF_APPROVAL))
    return replace(Harness.from_files({}, Path(compiled.project)), settings=settings, rules=rules)


def _watched(root: Path, state: Path) -> list[str]:
    """The files that hold rules or sensors, whether or not they exist, and snaffle itself."""
    places = [root / Path(name).expanduser() for name in (*layout.CONFIGS, *layout.CODEX_RULES)]
    places += [root / up / name for up in folders_above(root, Path.home()) for name in layout.RULE_FILES]
    if (main := Path(in_main_worktree(str(root)))) != root:
        places += [kept.KeptRules(state, main).file, *(main / name for name in (*layout.RULE_FILES, ".codex/rules"))]
    below = [path for place in places if place.is_dir() for path in place.rglob("*")]
    return [*map(str, (*places, *below)), __file__]
