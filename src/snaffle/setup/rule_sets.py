"""The ready rule sets, fitted to a project."""

import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from fnmatch import fnmatchcase
from os.path import commonprefix

from snaffle.harness.settings import SensorSettings
from snaffle.rules.shell.programs import SQL_CLIENTS
from snaffle.setup import ecosystems as known
from snaffle.setup import operations
from snaffle.setup.operations import Operations
from snaffle.setup.project import Project

ENV_FILES = (".env", ".env.*", "!.env.example", "!.env.sample", "!.env.template", "!.env.*.example", "!.env.dist")
"""The env files, which get written rules so that `sync` can copy them. The built-in rule covers other secrets."""


@dataclass(frozen=True)
class Guards:
    """Entries for snaffle.toml."""

    allow: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    sensors: tuple[SensorSettings, ...] = ()
    hosts: tuple[str, ...] = ()

    def __add__(self, other: "Guards") -> "Guards":
        names = (field.name for field in fields(self))
        return Guards(*(tuple(dict.fromkeys(getattr(self, name) + getattr(other, name))) for name in names))

    def __bool__(self) -> bool:
        return self != Guards()


@dataclass(frozen=True)
class RuleSet:
    promise: str
    """What the rules enforce, as an instruction for AGENTS.md."""
    build: Callable[[Project], Guards]
    phrase: str = "(?!)"
    """A regular expression for the ways in which people forbid the same thing."""
    default: bool = False
    fits: Callable[[Project], bool] = lambda _: True
    """Whether the project has any use for it."""


def _no_force_push(_: Project) -> Guards:
    # --force-with-lease is left to the check for lost work, which stops it for the default branch alone.
    return Guards(deny=("Bash(git push --force *)", "Bash(git push --mirror *)"))


def _no_secrets(project: Project) -> Guards:
    # Some people name their virtual environment .env.
    files = ENV_FILES[1:] if project.has(".env/pyvenv.cfg") else ENV_FILES
    return Guards(
        deny=tuple(f"Read({pattern})" for pattern in (*files, "~/.ssh/id_*", "!~/.ssh/*.pub", "~/.aws/credentials"))
    )


def _no_commit_on_main(project: Project) -> Guards:
    run = (
        f"case $(git symbolic-ref -q --short HEAD) in {'|'.join(project.main_branches)}) "
        'echo "Commit on a branch. Create it first, in a call of its own: git switch -c NAME"; exit 1;; esac'
    )
    # The sensor looks before a line starts, so a line that first switches to the branch takes a rule.
    ways = ("git push * {}", "git switch {} && git commit *", "git checkout {} && git commit *")
    return Guards(
        deny=tuple(f"Bash({way.format(branch)})" for branch in project.main_branches for way in ways),
        sensors=(SensorSettings(name="no-commit-on-main", when="commit", run=run),),
    )


def _keep_migrations(project: Project) -> Guards:
    """Deny rules for the migrations of today, and sensors for those that are committed later."""
    folders = migrations(project)
    deny = tuple(f"Edit(/{_literal(at)}{name})" for at, (_, names) in folders.items() for name in _up_to_last(names))
    globs = [_literal(folder) + glob for folder, (glob, _) in folders.items()] or ["*migrations/[0-9]*"]
    bases = " || ".join(f"git merge-base HEAD {branch}" for branch in project.main_branches)
    run = (
        f"base=$({{ {bases} || git rev-parse -q --verify HEAD; }} 2>/dev/null) || exit 0; "
        f"changed=$(git diff --name-only --no-renames --diff-filter=MDT $base -- {shlex.join(globs)}) || exit; "
        'test -z "$changed" || { echo "Restore these migrations, and add a new one: $changed"; exit 1; }'
    )
    sensors = (
        SensorSettings(name="keep-migrations", run=run),
        SensorSettings(name="keep-migrations-at-commit", when="commit", run=run),
    )
    return Guards(deny=deny, sensors=sensors)


def _ask_schema(project: Project) -> Guards:
    tools = [tool for package, tool in known.SCHEMA_TOOLS.items() if project.mentions(package)]
    others = [f"/{_literal(folder)}**" for folder in migrations(project) if "migrations" not in folder.split("/")]
    files = ("migrations/**", *others, *known.SCHEMA_FILES, *(file for _, files in tools for file in files))
    commands = (command if command.endswith("*") else f"{command} *" for commands, _ in tools for command in commands)
    # Rules are case-sensitive, and SQL is not.
    sql = (f"{client} *{word} *" for client in SQL_CLIENTS for word in ("TABLE", "table"))
    return Guards(ask=(*(f"Edit({file})" for file in files), *(f"Bash({text})" for text in (*commands, *sql))))


def _asking(promise: str, tools: Sequence[Operations]) -> RuleSet:
    """A set of ask rules for the tools that the project uses, or for all of them if it uses none."""

    def in_use(project: Project) -> list[Operations]:
        return [tool for tool in tools if project.holds(tool.files) or any(map(project.mentions, tool.named.split()))]

    def build(project: Project) -> Guards:
        commands = (command for tool in in_use(project) or tools for command in tool.commands)
        return Guards(ask=tuple(dict.fromkeys(f"Bash({each}{'' if each[-1] == '*' else ' *'})" for each in commands)))

    return RuleSet(promise, build, default=True, fits=lambda project: bool(in_use(project)))


RULE_SETS = {
    "no-force-push": RuleSet(
        "Never force-push.", _no_force_push, r"force[- ]?push|push\w* (with )?`?(--force|-f\b)", default=True
    ),
    "no-secrets": RuleSet(
        "Never read secrets, such as environment files and keys.",
        _no_secrets,
        r"\b(read|open|access|cat|print|view)\b.{0,30}(\bsecrets\b|\bcredentials\b|\.env\b(?!\.))",
        default=True,
    ),
    "no-commit-on-main": RuleSet(
        "Never commit on the main branch. Create a branch first, in a command of its own.",
        _no_commit_on_main,
        r"\b(commit|push)\w*( or \w+)?( \w+)? (on|to|into) (the )?`?(main|master)\b",
        fits=lambda project: project.has(".git"),
    ),
    "keep-migrations": RuleSet(
        "Never change an existing migration. Add a new one.",
        _keep_migrations,
        r"\b(edit|modify|change|alter|touch|rewrite|delete)\b.{0,30}\b(existing|applied|old|merged|past)\b.{0,20}migration",
        fits=lambda project: bool(migrations(project)),
    ),
    "ask-schema": RuleSet(
        "Ask before you change the database schema.",
        _ask_schema,
        r"\b(chang|alter|modif)\w* (the |a |any )?((database|db) )?schema\b|\bschema changes?\b",
        fits=lambda project: bool(migrations(project)),
    ),
    "ask-database": _asking("Ask before you drop, empty or reset a database.", operations.DATABASES),
    "ask-terraform": _asking("Ask before you apply or destroy infrastructure.", operations.INFRASTRUCTURE),
    "ask-kubernetes": _asking("Ask before you change a cluster.", operations.KUBERNETES),
    "ask-cloud": _asking("Ask before you delete or deploy anything in the cloud.", operations.CLOUD),
    "ask-publish": _asking("Ask before you publish a package or a release.", operations.PUBLISHING),
}


def migrations(project: Project) -> dict[str, tuple[str, list[str]]]:
    """Each folder of migrations, with a glob for them and their names. A migration may be a folder itself."""
    found = {}
    for folder, files in project.folders.items():
        for ending, glob in known.MIGRATION_FOLDERS.items():
            if re.search(rf"(^|/)({ending})/$", folder):
                inner = {at.removeprefix(folder).split("/")[0] for at in project.folders if at.startswith(folder)}
                if "versions" not in inner:
                    names = (name for name in {*files, *inner} if fnmatchcase(name, glob) and name.isprintable())
                    found[folder] = glob, sorted(names)
                break
    return found


def _up_to_last(names: list[str]) -> Iterator[str]:
    """Patterns for these names, and for none that is numbered later: 0001 to 0042 take seven, not forty-two."""
    numbers = [match[0] if (match := re.match(r"\d+(?=[_.-])", name)) else "" for name in names]
    ordered = all(numbers) and len(set(map(len, numbers))) == 1
    yield from dict.fromkeys(
        number[: len(commonprefix([number, numbers[-1]])) + 1] + "*"  # noqa: RUF071 (digits, not paths)
        if ordered and number != numbers[-1]
        else _literal(name)
        for name, number in zip(names, numbers, strict=True)
    )


def _literal(path: str) -> str:
    return re.sub(r"([][*?\\])", r"\\\1", path)
