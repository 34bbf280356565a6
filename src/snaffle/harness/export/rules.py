"""Rules. Each one that an agent gets in a weaker or a stricter form, or not at all, is named in a note."""

import json
import re
import shlex
from itertools import filterfalse

from snaffle.harness.export.draft import Draft
from snaffle.harness.export.permissions import is_exception, write_permissions
from snaffle.harness.export.target import CLAUDE_SETTINGS, CODEX_CONFIG
from snaffle.harness.read.codex import DECISIONS
from snaffle.rules import Rule
from snaffle.rules.rule import names_tool
from snaffle.rules.wildcard import modern
from snaffle.vendors import CLAUDE, CODEX, OPENCODE, Vendor

CODEX_RULES = ".codex/rules/synced.rules"
TRUST = "it reads .codex/ only once you have trusted the project."


def write_rules(draft: Draft, target: Vendor) -> None:
    def key(rule: Rule) -> tuple[object, ...]:
        return rule.action, rule.tool, modern(rule.pattern), rule.exceptions

    sources = draft.sources
    # Claude Code ignores some rules that snaffle reads as they were meant. Those are given again, well spelt.
    seen = {key(rule) for rule in sources.rules if target.reads(rule.source) and not rule.warning}
    lacking = []
    for rule in sources.rules:
        if key(rule) in seen or (target.reads(rule.source) and (rule.action == "allow" or _text(rule) == rule.text)):
            continue
        seen.add(key(rule))
        if rule.action == "allow" and not rule.pattern and OPENCODE.reads(rule.source):
            draft.note(target, "OpenCode's blanket allow is not copied, so it may ask first", rule.text)
        else:
            lacking.append(rule)
    {CLAUDE: _for_claude, CODEX: _for_codex, OPENCODE: write_permissions}[target](draft, lacking)
    if any(rule.action != "allow" for rule in lacking):
        draft.note(target, "it matches a rule as spelt, so a moved flag or `bash -c` gets by. See `snaffle install`.")
    guards = {"scope.write": sources.settings.scope.write is not None, "sensors": sources.settings.sensors}
    if held := [name for name, value in guards.items() if value]:
        draft.note(target, "these hold only after `snaffle install`, or in `snaffle run`", *held)


def _for_claude(draft: Draft, rules: list[Rule]) -> None:
    for rule in rules:
        if is_exception(rule) and rule.action != "allow" and _would_reach_others(draft, rule):
            draft.note(CLAUDE, "these exceptions are left out, as they would loosen another file's rules", _named(rule))
            continue
        if rule.exceptions and not rule.pattern and rule.action != "deny":
            draft.note(CLAUDE, "a rule can't have exceptions, so for these it keeps its own prompts", _named(rule))
            continue
        if rule.exceptions:
            draft.note(CLAUDE, "a rule can't have exceptions, so these are stricter", _named(rule))
        if rule.tool.startswith("mcp__") and rule.pattern:
            message = "a rule can't test an argument, so these cover every call, or none if they allow"
            draft.note(CLAUDE, message, _named(rule))
            if rule.action != "allow":
                draft.append(CLAUDE_SETTINGS, ("permissions", rule.action), rule.tool)
        elif rule.tool == "WebFetch" and rule.pattern and not rule.pattern.startswith("domain:"):
            draft.note(CLAUDE, "these rules are left out, as it matches only WebFetch(domain:HOST)", _named(rule))
        else:
            draft.append(CLAUDE_SETTINGS, ("permissions", rule.action), _text(rule))


def _would_reach_others(draft: Draft, exception: Rule) -> bool:
    """Whether a `!` pattern would loosen another file's rules, since all the copies share one list."""
    peers = [rule for rule in draft.sources.rules if (rule.action, rule.tool) == (exception.action, exception.tool)]
    beside = {rule.pattern for rule in peers if rule.source.partition(":")[0] == exception.source.partition(":")[0]}
    return any(rule.pattern not in beside for rule in peers)


def _for_codex(draft: Draft, rules: list[Rule]) -> None:
    lines = []
    for rule in filterfalse(is_exception, rules):
        if rule.action == "allow":
            draft.note(CODEX, "no allow rule is copied, since one would also lift its sandbox for that command.")
            continue
        if (rule.action, _text(rule)) == ("deny", "WebSearch"):
            if (was := draft.settings(CODEX_CONFIG).get(["web_search"])) != "disabled":
                draft.set(CODEX_CONFIG, ("web_search",), "disabled", was=was)
            continue
        if rule.action == "deny" and rule.tool.startswith("mcp__"):
            continue  # `write_servers` switches the tools off.
        if not names_tool(rule.tool, "Bash") or not (prefix := _prefix(rule.pattern)):
            draft.note(CODEX, "these rules are NOT enforced, as it matches only a command's first words", _named(rule))
            continue
        words, rest = prefix
        if rest == "*":
            draft.note(CODEX, "these rules are weaker, as it matches only whole words", _named(rule))
        elif not rest or rule.exceptions:
            draft.note(CODEX, "these rules are stricter, as they cover any further arguments", _named(rule))
        decision = next(name for name, action in DECISIONS.items() if action == rule.action)
        fields = {"pattern": words, "decision": decision, "justification": f"The project's rule: {_named(rule)}"}
        arguments = ", ".join(f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in fields.items())
        lines.append(f"prefix_rule({arguments})\n")
    if lines:
        draft.write(CODEX_RULES, "# Written by snaffle sync. Edit the rules at their source.\n" + "".join(lines))
        draft.note(CODEX, TRUST)


def _prefix(pattern: str) -> tuple[list[str], str] | None:
    """The words that a command starts with, and the wildcard after them."""
    match = re.fullmatch(r"([^*]+?)( \*|\*|)\**", modern(pattern))
    if not match or not pattern.isprintable() or re.search(r"[|;&<>`]|\$\(", pattern):
        return None
    try:
        words = shlex.split(match[1])
    except ValueError:
        return None
    return (words, match[2]) if words and all(word.strip() for word in words) else None


def _text(rule: Rule) -> str:
    return f"{rule.tool}({rule.pattern})" if rule.pattern else rule.tool


def _named(rule: Rule) -> str:
    return f"{rule.action} {rule.text}"
