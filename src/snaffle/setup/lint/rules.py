"""Rules that can't match, that never get to apply, or that allow anything."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from snaffle.harness import Harness
from snaffle.harness.formats.documents import nearest
from snaffle.rules import Rule
from snaffle.rules.shell.syntax import words_of
from snaffle.rules.wildcard import matches_words, modern
from snaffle.setup.lint.agents import TOOLS
from snaffle.setup.lint.finding import LintFinding
from snaffle.setup.samples import ANY, RuleProbe, samples, stricter_than
from snaffle.vendors import VENDORS

# Each runs code of the caller's choice.
ESCAPES = (
    *("bash -c CODE", "sh -c CODE", "zsh -c CODE", "eval CODE", "exec CODE", "env CODE", "sudo CODE"),
    *("xargs CODE", "find . -exec CODE ;", "python -c CODE", "python3 -c CODE", "python -m CODE", "python3 -m CODE"),
    *("node -e CODE", "deno eval CODE", "bun -e CODE", "perl -e CODE", "ruby -e CODE", "php -r CODE", "awk CODE"),
    *("npx CODE", "npm exec CODE", "pnpm exec CODE", "pnpm dlx CODE", "yarn dlx CODE", "bunx CODE", "uvx CODE"),
    *("uv run CODE", "uv run python -c CODE", "poetry run CODE", "poetry run python -c CODE", "pipx run CODE"),
    *("docker run -v /:/host CODE", "git -c alias.x=!CODE x"),
)
REGEX = re.compile(r"^\^|\\[sdwb][+*]|\([\w-]+(\|[\w-]+)+\)|\w\.\*[ -]*--?\w| \.\* |^git \w+\.\*$")
TAKE_A_PATTERN = ("Bash", "Read", "Edit", "WebFetch", "WebSearch", "Skill", "Agent", "PowerShell", "Monitor")


def check_rules(rules: Sequence[Rule], harness: Harness) -> Iterator[LintFinding]:
    @cache
    def stricter(action: str, agent: str) -> RuleProbe:
        """The stricter rules that hold under an agent: its own, and snaffle's."""
        peers = [rule for rule in rules if agent == "" or _agent(rule) in (agent, "")]
        return RuleProbe(stricter_than(action, peers), harness.root)

    seen: list[Rule] = []
    for rule in rules:
        file = rule.source.partition(":")[0]
        earlier = [other for other in seen if other.action == rule.action and other.source.partition(":")[0] == file]
        seen.append(rule)
        name = f"{rule.action} {rule.text}"
        if cause := _tool_fault(rule, harness) or _pattern_fault(rule, earlier, harness.root):
            yield LintFinding.at(rule.source, "dead-rule", f"{name} can't match as meant: {cause}")
        elif (winner := stricter(rule.action, _agent(rule)).covering(rule)) and _wins_there(winner, rule):
            message = f"{name} never applies: {winner.action} {winner} wins. Remove one, or narrow the stricter."
            yield LintFinding.at(rule.source, "shadowed-rule", message)
        elif any(other.text == rule.text for other in earlier):
            yield LintFinding.at(rule.source, "shadowed-rule", f"{name} is given twice. Remove one.")
        elif (
            rule.action == "allow"
            and not (_agent(rule) == "opencode" and not rule.pattern)
            and (reach := _reach(rule, harness.root))
        ):
            yield LintFinding.at(rule.source, "allows-anything", f"{name} {reach}. Name only what the agent needs.")


def _agent(rule: Rule) -> str:
    """The agent whose file holds a rule. Empty for snaffle's own."""
    path = rule.source.removeprefix("~/").replace(".config/opencode/", ".opencode/")
    return next((name for name, vendor in VENDORS.items() if vendor.reads(path)), "")


def _wins_there(winner: Rule, rule: Rule) -> bool:
    """Whether a rule also wins in its own agent, which matches a command as spelt and not by meaning."""
    if rule.tool != "Bash" or not (_agent(rule) and _agent(winner)):
        return True
    return winner.tool == "Bash" and matches_words(modern(winner.pattern) or "*", modern(rule.pattern))


def _tool_fault(rule: Rule, harness: Harness) -> str:
    tool, pattern = rule.tool, rule.pattern
    if tool.startswith("mcp__"):
        if hint := _misspelt(tool.split("__")[1], [server.name for server in harness.mcp_servers]):
            return f"there is no such MCP server. {hint}"
    elif tool not in TOOLS and "*" not in tool:
        servers = [server.name for server in harness.mcp_servers if tool.removeprefix("mcp_").startswith(server.name)]
        hint = f'Start it with "mcp__{servers[0]}".' if servers else _misspelt(tool, TOOLS)
        # The agents gain tools often, so a bare name that is like no other may well be right.
        if hint or pattern:
            return f"there is no tool {tool}. {hint or 'Use Bash, Read, Edit, WebFetch or another tool.'}"
    if pattern and tool not in TAKE_A_PATTERN and ":" not in pattern:
        return f"this tool takes no pattern. Write {tool} alone."
    names = {"Skill": [each.name for each in harness.skills], "Agent": [each.name for each in harness.subagents]}
    hint = _misspelt(pattern.split(" ")[0].split(":")[0], names.get(tool, []))
    return hint and f"nothing has that name. {hint}"


def _misspelt(name: str, known: Sequence[str]) -> str:
    meant = name not in known and "*" not in name and nearest(name, known, cutoff=0.75)
    return f'Did you mean "{meant}"?' if meant else ""


def _pattern_fault(rule: Rule, earlier: Sequence[Rule], root: Path) -> str:
    pattern = rule.pattern
    if rule.tool == "Bash":
        if REGEX.search(re.sub(r"""'[^']*'|"[^"]*\"""", "", pattern)):
            return "a pattern is not a regular expression. Only * is special."
        joined = rule.action == "allow" and "*" in pattern and len(words_of(pattern)) > 1
        if joined and not RuleProbe([rule], root).allows(samples(rule, root)[0]):
            return "each command of a line is matched alone. Give each a rule."
    if rule.tool not in ("Read", "Edit"):
        return ""
    top = pattern.split("/")[1] if re.match(r"/\w", pattern) else ""
    faults = {
        "it takes a path out of earlier rules, and there are none. Move it after them.": pattern.startswith("!")
        and not any(other.tool == rule.tool for other in earlier),
        "a path pattern has no {a,b}. Give each a rule.": re.search(r"\{[^}]*,", pattern),
        "a path pattern is not a regular expression. Write it as in .gitignore.": re.search(r"^\^|\\\.|\$$", pattern),
        "variables are not expanded. Start with / for the project.": re.match(r"\$(?!\{?HOME\b)\{?[A-Z]", pattern),
        "folders are separated by /, not by a backslash.": re.search(r"\w\\\w", pattern),
        f"one / starts at the project's root. For an absolute path, write /{pattern}.": pattern.startswith(f"{root}/")
        or (top in ("etc", "home", "Users", "root", "usr", "var", "opt", "tmp") and not (root / top).exists()),
    }
    return next((fault for fault, found in faults.items() if found), "")


def _reach(rule: Rule, root: Path) -> str:
    """What an allow rule opens up, if that is everything."""
    if rule.tool in ("Read", "Edit"):
        key = rule.tool, {"file_path": str(Path.home() / f".{ANY}" / ANY)}
        return "covers your whole home folder" if rule.pattern and RuleProbe([rule], root).allows(key) else ""
    if rule.tool not in ("Bash", "*"):
        return ""
    if RuleProbe([rule], root).allows(("Bash", {"command": f"{ANY} {ANY}"})):
        return "allows every command"
    # snaffle wants the inner command of `bash -c` allowed too, but the agents themselves do not.
    judge = RuleProbe([rule, Rule.parse("allow", f"Bash({ANY} *)")], root)
    program = re.split(r"[ :*]", rule.pattern)[0]
    for escape in ESCAPES:
        line = escape.replace("CODE", ANY).replace(";", r"\;")
        if escape.startswith(program) and judge.allows(("Bash", {"command": line})):
            return f"can run any code, as in `{escape}`"
    return ""
