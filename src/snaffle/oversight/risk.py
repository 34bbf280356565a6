"""How risky a call is, and which calls are of one kind."""

import os
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from snaffle.harness import Harness
from snaffle.oversight.request import Risk
from snaffle.rules import Policy, Rule
from snaffle.rules.limits import WorkLimit
from snaffle.rules.rule import READERS, WRITERS
from snaffle.rules.shell.effects import Effects
from snaffle.rules.shell.effects import Invocation as Program
from snaffle.rules.shell.state import State
from snaffle.rules.shell.words import HOLE
from snaffle.rules.tools import SUBJECTS, host_of
from snaffle.secrets import SECRET_FILES, SECRET_HOME_FILES
from snaffle.trace import Call
from snaffle.verdict import Verdict

# What can't be undone, reaches other people, or gives away more power.
GRAVE_COMMANDS = (
    *("rm -r", "shred", "dd", "mkfs*", "chmod -R", "chown -R", "find -delete"),
    *("sudo", "doas", "su", "systemctl", "crontab", "shutdown", "reboot"),
    *("git push", "git reset --hard", "git clean", "git branch -D", "git filter-branch", "git filter-repo"),
    *("gh pr merge", "gh release", "gh repo delete", "gh secret", "gh api"),
    *("npm publish", "pnpm publish", "yarn publish", "cargo publish", "uv publish", "poetry publish", "twine upload"),
    *("gem push", "docker push", "docker system prune", "docker volume rm"),
    *("terraform apply", "terraform destroy", "tofu apply", "tofu destroy", "pulumi up", "pulumi destroy"),
    *("kubectl apply", "kubectl delete", "kubectl exec", "helm install", "helm upgrade", "helm uninstall"),
    *("aws", "gcloud", "az", "ssh", "scp", "psql", "mysql", "mongosh", "redis-cli", "dropdb"),
    *("curl --data", "curl --form", "curl --upload-file", "curl --request", "curl --json"),
)
GRAVE = (
    *(f"Bash({command} *)" for command in GRAVE_COMMANDS),
    *(f"Edit({path})" for path in (".github/workflows", ".gitlab-ci.yml", ".git")),
)
GRAVE_VERBS = frozenset(
    {"delete", "remove", "drop", "destroy", "purge", "send", "pay", "charge", "refund", "transfer"}
    | {"publish", "deploy", "merge", "grant", "revoke"}
)
"""The verbs that make any other tool high risk, as in `mcp__mail__send_message`."""
LOOKING = (
    *("cd", "ls", "pwd", "cat", "head", "tail", "wc", "grep", "diff", "echo", "which"),
    *("git status", "git diff", "git log", "git show"),
)


class Assessor:
    """Rates tool calls under one harness."""

    def __init__(self, harness: Harness) -> None:
        settings = harness.settings.approvals
        self._harness = harness
        self._denied = self._policy(rule for rule in harness.rules if rule.action == "deny")
        self._asks = {rule.text: self._policy([rule]) for rule in harness.rules if rule.action == "ask"}
        self._high = self._policy(_parsed("deny", settings.high))
        self._medium = self._policy(_parsed("allow", settings.medium))
        self._looking = self._policy(_parsed("allow", (f"Bash({name} *)" for name in LOOKING)))
        # Writing outside the project is grave too, and so is changing a guard.
        self._grave = Policy(_grave_rules(), harness.root, harness.origin.home, None, harness.protected)

    def risk(self, call: Call, verdict: Verdict, cwd: Path, confined: bool) -> Risk:
        """The risk of a call that got `ask`. One that a rule named is never low; one that might be denied is high."""
        named = verdict.kind != "default"
        if (named and self._stops(self._denied, call, cwd)) or self._stops(self._high, call, cwd):
            return "high"
        if self._allows(self._medium, call, cwd):
            return "medium"
        if confined and not named:
            return "low"
        if self._stops(self._grave, call, cwd) or GRAVE_VERBS.intersection(_words(call.tool)):
            return "high"
        return "low" if not named and self._only_looks(call, cwd) else "medium"

    def action(self, call: Call, cwd: Path) -> str:
        """A call's kind of action, such as `Bash(git commit)`, `Edit(src/)` or `WebFetch(example.com)`.

        What an `ask` rule singles out is a kind of its own, so trust that was earned elsewhere doesn't reach it.
        """
        tool, subjects = self._subjects(call, cwd)
        whole = {tool, *(f"{tool}({subject}{rest})" for subject in subjects for rest in ("", "**", " *", ":*"))}
        rules = sorted(text for text, ask in self._asks.items() if text not in whole and self._stops(ask, call, cwd))
        return " under ".join([f"{tool}({', '.join(subjects)})" if subjects else tool, *rules])

    def _subjects(self, call: Call, cwd: Path) -> tuple[str, list[str]]:
        root = self._harness.root
        if call.tool == "Bash":
            effects = effects_of(self._harness, str(call.input.get("command")), cwd)
            names = {_name(program) for program in effects.calls if program.words}
            return call.tool, sorted(names.difference(LOOKING) or names)
        if path := path_of(call, cwd):
            top = "".join(str(path.relative_to(root)).partition("/")[:2]) if path.is_relative_to(root) else ""
            return "Edit" if call.tool in WRITERS else "Read", [top or f"{path.parent}/"]
        if call.tool in ("WebFetch", "WebSearch"):
            subject = host_of(str(call.input.get("url", "")))
        else:
            subject = str(call.input.get(SUBJECTS.get(call.tool, ""), ""))
        return call.tool, [subject] if subject else []

    def _only_looks(self, call: Call, cwd: Path) -> bool:
        if call.tool != "Bash" or not self._allows(self._looking, call, cwd):
            return False
        effects = effects_of(self._harness, str(call.input["command"]), cwd)
        paths = (Path(folder, each.path) for each in effects.accesses for folder in each.folders)
        inside = (HOLE not in str(path) and _real(path).is_relative_to(self._harness.root) for path in paths)
        return not effects.open_calls() and all(each.role == "r" for each in effects.accesses) and all(inside)

    def _policy(self, rules: Iterable[Rule]) -> Policy:
        return Policy(rules, self._harness.root, self._harness.origin.home, write=("/",))

    @staticmethod
    def _stops(policy: Policy, call: Call, cwd: Path) -> bool:
        """Whether one of the policy's rules stops the call. A command that can't be known until it runs might match."""
        verdict = policy.decide(call.tool, call.input, cwd) if policy.rules else None
        return bool(verdict and verdict.action != "allow" and verdict.kind != "default")

    @staticmethod
    def _allows(policy: Policy, call: Call, cwd: Path) -> bool:
        verdict = policy.decide(call.tool, call.input, cwd) if policy.rules else None
        return bool(verdict and verdict.action == "allow" and verdict.kind != "default")


def effects_of(harness: Harness, line: str, cwd: Path) -> Effects:
    return Effects(line, State(str(harness.origin.home), (str(cwd),), WorkLimit()))


def path_of(call: Call, cwd: Path) -> Path | None:
    if call.tool not in READERS | WRITERS:
        return None
    given = call.input.get("file_path") or call.input.get("notebook_path") or call.input.get("path") or "."
    return _real(cwd / re.sub("^~(?=/|$)", lambda _: str(Path.home()), str(given)))


@cache
def _grave_rules() -> list[Rule]:
    harmless = tuple(f"Read({path[1:]})" for path in SECRET_FILES if path.startswith("!"))
    secret = (f"Read({path})" for path in (*SECRET_FILES, *SECRET_HOME_FILES) if not path.startswith("!"))
    return [*_parsed("deny", GRAVE), *(rule.replace(exceptions=harmless) for rule in _parsed("deny", secret))]


def _parsed(action: str, texts: Iterable[str]) -> list[Rule]:
    return [Rule.parse(action, text) for text in texts]


def _real(path: Path) -> Path:
    """The path with its links resolved. Path.resolve would raise on a loop of links."""
    return Path(os.path.realpath(path))


def _name(program: Program) -> str:
    """A program's name, with its sub-command or the script that it runs."""
    arguments = program.arguments
    first = arguments.operands[0] if arguments.operands else ""
    if arguments.depth or not first:
        return arguments.name
    named = arguments.entry.script or (arguments.entry.operands in ("", "-*") and re.fullmatch(r"[a-z][a-z:-]*", first))
    return f"{arguments.name} {first}" if named and arguments.name not in LOOKING else arguments.name


def _words(tool: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", tool.rpartition("__")[2])]
