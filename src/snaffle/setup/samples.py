"""Calls that stand for a rule, so that the rule engine itself can say what covers it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from snaffle.rules import Policy, Rule
from snaffle.rules.rule import STRICTNESS
from snaffle.rules.tools import SUBJECTS

Call = tuple[str, Mapping[str, object]]
ANY = "zq9"
"""A word that only a wildcard matches."""


class RuleProbe:
    """Puts calls to some rules alone, with no write scope and nothing built in."""

    def __init__(self, rules: Iterable[Rule], root: Path) -> None:
        self._rules, self._root = {str(rule): rule for rule in rules}, root
        self._policy = Policy(self._rules.values(), root, Path.home(), write=("/",))

    def allows(self, call: Call) -> bool:
        verdict = self._policy.decide(*call)
        return verdict.action == "allow" and bool(verdict.source)

    def covering(self, rule: Rule) -> Rule | None:
        """One of these rules, if they decide every call that stands for that one."""
        deciders = [self._rules.get(self._policy.decide(*call).source) for call in samples(rule, self._root)]
        return deciders[0] if deciders and all(deciders) else None


def stricter_than(action: str, rules: Sequence[Rule]) -> list[Rule]:
    return [rule for rule in rules if STRICTNESS.index(rule.action) > STRICTNESS.index(action)]


def samples(rule: Rule, root: Path) -> list[Call]:
    tool, pattern = rule.tool.replace("*", ANY), rule.pattern
    if tool == "Bash":
        pattern = re.sub(r":\*$", " *", pattern or "*")
        return [(tool, {"command": pattern.replace("*", filling)}) for filling in (ANY, f"{ANY} {ANY}")]
    if tool in ("Read", "Edit"):
        return [] if pattern.startswith("!") else [(tool, {"file_path": path}) for path in _paths(rule, root)]
    if tool == "WebFetch":
        address = (pattern.removeprefix("domain:").strip() or "*").replace("*", ANY)
        return [(tool, {"url": address if "://" in address else f"https://{address}/{ANY}"})]
    if tool.startswith("mcp__") and tool.count("__") == 1:
        tool += f"__{ANY}"
    name, colon, value = pattern.replace("*", ANY).partition(":")
    if tool in SUBJECTS:
        return [(tool, {SUBJECTS[tool]: name + colon + value or ANY} | ({name: value} if colon else {}))]
    return [(tool, {name: value} if colon else {})]


def _paths(rule: Rule, root: Path) -> list[str]:
    pattern = rule.pattern or "**"
    stem = pattern.removesuffix("/**") if rule.action != "allow" else pattern
    floats = "/" not in stem.rstrip("/") and stem not in ("~", "$HOME", ".")
    if pattern.endswith("/"):
        pattern += "*"
    pattern = re.sub(r"(?<!\\)\[(\w)[^]]*\]", r"\1", pattern).replace("?", "z")
    pattern = re.sub(r"^(~|\$HOME|\$\{HOME\})(?=/|$)", lambda _: f"/{Path.home()}", pattern).replace("\\", "")
    path = pattern[1:] if pattern.startswith("//") else f"{root}/{pattern.lstrip('/')}"
    paths = [path.replace("**", depth).replace("*", ANY) for depth in (ANY, f"{ANY}/{ANY}")]
    return [*paths, f"{root}/{ANY}/{pattern.replace('**', '*').replace('*', ANY)}"] if floats else paths
