"""Rules as OpenCode's permissions. There the last match wins, so each must be placed among the user's own."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from snaffle.harness import layout
from snaffle.harness.export.draft import Draft
from snaffle.harness.export.target import OPENCODE_CONFIGS
from snaffle.harness.formats.documents import front_matter
from snaffle.harness.read.permissions import TOOL_KEYS
from snaffle.rules import Policy, Rule
from snaffle.rules.rule import STRICTNESS, names_tool
from snaffle.rules.wildcard import matches, matches_words, modern
from snaffle.vendors import OPENCODE

WITH_PATTERNS = ("bash", "read", "edit", "grep", "glob", "list", "task", "skill")
"""The permissions that take a table of patterns. The others take one action."""


class PermissionEntry(NamedTuple):
    """One entry under OpenCode's `permission`, and the file that holds it."""

    key: str
    pattern: str
    action: str
    path: str

    def is_stricter(self, other: "PermissionEntry") -> bool:
        return STRICTNESS.index(self.action) > STRICTNESS.index(other.action)

    def covers(self, other: "PermissionEntry") -> bool:
        return matches(self.key, other.key) and matches_words(self.pattern, other.pattern)

    def meets(self, other: "PermissionEntry") -> bool:
        return _overlap(self.key, other.key) and _overlap(self.pattern, other.pattern)


def write_permissions(draft: Draft, rules: list[Rule]) -> None:
    own = [line for path in reversed(OPENCODE_CONFIGS) for line in _lines(draft, path)]
    personal = [line for path in layout.OPENCODE_CONFIGS if path.startswith("~") for line in _lines(draft, path)]
    servers = [server.name for server in draft.sources.mcp_servers]
    wanted: dict[tuple[str, str], tuple[PermissionEntry, str]] = {}
    exceptions = [rule for rule in rules if is_exception(rule)]
    narrowed = {rule.tool for rule in exceptions if rule.action == "allow"}
    for rule in sorted(rules, key=lambda rule: STRICTNESS.index(rule.action)):
        if rule in exceptions or (rule.action == "allow" and rule.tool in narrowed):
            continue
        subject, spellings = f"{rule.action} {rule.text}", list(_spellings(rule, servers))
        if not spellings and rule.action != "allow":
            draft.note(OPENCODE, "these rules are NOT enforced, as it has no such permission", subject)
        if any(pattern.startswith("../") for _, pattern in spellings):
            draft.note(OPENCODE, "these rules hold only in a git repository, for files outside it", subject)
        for key, pattern in spellings:
            wanted.pop((key, pattern), None)  # the stricter one takes the later place
            wanted[key, pattern] = PermissionEntry(key, pattern, rule.action, draft.opencode_config), subject
    taken_back = _taken_back(draft, [rule for rule in exceptions if rule.action != "allow"])
    for line, subject in (*taken_back, *_switched_on(draft, rules, servers)):
        wanted.pop(line[:2], None)
        wanted[line[:2]] = line, subject
    places = []
    for line, subject in wanted.values():
        if (before := _place(draft, line, subject, own)) is not None:
            places.append((line, before))
            if any(other.is_stricter(line) and other.meets(line) for other in personal):
                draft.note(OPENCODE, "these rules override stricter ones in your own ~/.config/opencode", subject)
    for line, before in places:
        at = ("permission", line.key, line.pattern) if line.key in WITH_PATTERNS else ("permission", line.key)
        was = next((other.action for other in own if other._replace(action=line.action) == line), None)
        draft.set(line.path, at, line.action, before or None, was)
    _note_limits(draft, [line for line, _ in places], bool(own))


def is_exception(rule: Rule) -> bool:
    return rule.tool in ("Read", "Edit") and rule.pattern.startswith("!")


def _taken_back(draft: Draft, exceptions: list[Rule]) -> Iterator[tuple[PermissionEntry, str]]:
    """An allow for each file that a `!` pattern names at the top of the project, unless another rule stops it."""
    policy = Policy(draft.sources.rules, draft.harness.root, draft.harness.origin.home)
    for rule in exceptions:
        subject, path = f"{rule.action} {rule.text}", re.sub(r"^!(\.?/)?", "", rule.pattern)
        draft.note(OPENCODE, "these exceptions are stricter, as they cover one file at the top at most", subject)
        for tool in ("Read", "Edit") if layout.in_project(path) and not re.search(r"[*?\[{]", path) else ():
            verdict = policy.decide(tool, {"file_path": path})
            if verdict.action == "allow" or (verdict.action == "ask" and not verdict.source):
                yield PermissionEntry(tool.lower(), path, "allow", draft.opencode_config), subject


def _switched_on(draft: Draft, rules: list[Rule], servers: list[str]) -> Iterator[tuple[PermissionEntry, str]]:
    """The entries for the tools that are exempt from the deny rule of their MCP server."""
    policy = Policy(draft.sources.rules, draft.harness.root, draft.harness.origin.home)
    for rule in (rule for rule in rules if rule.tool.startswith("mcp__")):
        for tool in (Rule.parse("allow", text) for text in rule.exceptions if "*" not in text):
            verdict = policy.decide(tool.tool, {})
            if not any(other.pattern and names_tool(other.tool, tool.tool) for other in policy.rules):
                for key, pattern in _spellings(tool, servers):
                    action = verdict.action if verdict.source else "allow"
                    yield PermissionEntry(key, pattern, action, draft.opencode_config), f"{action} {tool.text}"


def _note_limits(draft: Draft, lines: list[PermissionEntry], has_own: bool) -> None:
    for path in (path for path in layout.OPENCODE_CONFIGS if path != draft.opencode_config):
        for key in sorted({line.key for line in lines} & set(WITH_PATTERNS)):
            if (action := draft.settings(path).get(["permission", key])) in ("ask", "deny"):
                fix = f'Write it as "{key}": {{"*": "{action}"}}.'
                draft.note(OPENCODE, f'the new rules REPLACE "{key}": "{action}" in {path}. {fix}')
    if any(line.action != "allow" for line in lines):
        for name in _overriding_agents(draft):
            draft.note(OPENCODE, "these agents allow tools themselves, which beats the project's rules", name)
    if any(line.action == "ask" for line in lines):
        draft.note(OPENCODE, "with --auto, a call that an ask rule names goes ahead.")
    if any(line.action == "allow" for line in lines) and not has_own:
        draft.note(OPENCODE, "it also allows, without asking, the calls that no rule names.")


def _place(draft: Draft, line: PermissionEntry, subject: str, own: list[PermissionEntry]) -> str | None:
    """The user's pattern that this one must precede, "" for the end, or None if it is not to be written."""
    start = max((at for at, other in enumerate(own) if other.covers(line)), default=None)
    live = [other for other in own[start:] if other.meets(line)]
    if start is not None and all(other.action == line.action for other in live):
        return None
    table = [other for other in own if (other.path, other.key) == (line.path, line.key)]
    later = own[own.index(table[-1]) + 1 :] if table else []
    first = next((other for other in live if other.is_stricter(line) and other not in later), None)
    if first and (first.covers(line) or first not in table):
        if line.action == "allow":
            draft.note(OPENCODE, "these rules are left out, as a stricter one of its own comes first", subject)
        elif start is None or any(line.is_stricter(other) for other in live):
            draft.note(OPENCODE, "these rules are NOT enforced, as they would loosen a deny of its own", subject)
        return None
    same = next((other for other in table if other.pattern == line.pattern), None)
    anchor = same or first
    after = own[own.index(anchor) + 1 :] if anchor else later
    if any(line.is_stricter(other) and other.meets(line) for other in after):
        draft.note(OPENCODE, "these rules are weaker, as a looser one of its own comes later. Move that up", subject)
    return first.pattern if first else ""


def _lines(draft: Draft, path: str) -> Iterator[PermissionEntry]:
    settings = draft.settings(path)
    for key, on in (settings.get(["tools"]) or {}).items():
        yield PermissionEntry("edit" if key in ("write", "patch") else key, "*", "allow" if on else "deny", "")
    table = settings.get(["permission"]) or {}
    for key, value in ({"*": table} if isinstance(table, str) else table).items():
        for pattern, action in (value if isinstance(value, dict) else {"*": value}).items():
            yield PermissionEntry(key, pattern, action, path)


def _overriding_agents(draft: Draft) -> Iterator[str]:
    sources = draft.sources
    tables = (draft.settings(path).get(["agent"]) or {} for path in OPENCODE_CONFIGS)
    agents = [(name, fields) for table in tables for name, fields in table.items() if isinstance(fields, dict)]
    files = ((path, name) for path, name in sources.under(layout.SUBAGENTS, ".md") if OPENCODE.reads(path))
    agents += ((name.removesuffix(".md"), dict(front_matter(sources.text(path))[0])) for path, name in files)
    for name, fields in agents:
        if re.search(r"(?i)\b(allow|true)\b", str([fields.get("permission"), fields.get("tools")])):
            yield name


def _spellings(rule: Rule, servers: list[str]) -> Iterator[tuple[str, str]]:
    """The keys and patterns that say the same. An allow is never widened."""
    key, pattern = TOOL_KEYS.get("Edit" if rule.tool == "Write" else rule.tool), rule.pattern
    allows = rule.action == "allow"
    if re.search(r"\{(env|file):", pattern) or (allows and "?" in pattern):
        return  # OpenCode would fill these in
    if rule.tool.startswith("mcp__") and not (pattern and allows):  # It can't test an argument, so all calls count.
        server, _, tool = rule.tool.removeprefix("mcp__").partition("__")
        names = [name for name in servers if matches(server, name)] if "*" in server else [server]
        yield from ((re.sub(r"[^\w*-]", "_", f"{name}_{tool or '*'}"), "*") for name in names)
    elif key == "*" and not pattern:  # as one key it would come after, and undo, the stricter rules for single tools
        yield from ((each, "*") for each in TOOL_KEYS.values() if each != "*")
        yield from ((f"{server}_*", "*") for server in servers)
    elif key in ("read", "edit"):
        # A file that may not be read may not be changed either.
        for each in (key, "edit") if pattern and rule.action == "deny" else (key,):
            yield from ((each, path) for path in (_paths(pattern, allows) if pattern else ["*"]))
    elif key and not pattern:
        yield key, "*"
    elif key in ("bash", "task", "skill") and not re.match(r"(run_in_background|dangerously\w+|model):", pattern):
        yield key, modern(pattern)


def _paths(pattern: str, allows: bool) -> list[str]:
    """A path rule as OpenCode's patterns.

    OpenCode matches the path from the repository's top, or from / outside one, with a `*` that crosses folders.
    """
    outside = re.match(r"//|(~|\$HOME|\$\{HOME\})(/|$)|(\.\./)+", pattern)
    path = re.sub(r"^\.?/", "", pattern[outside.end() :] if outside else pattern)
    if path in ("", "."):
        path = "**"
    elif path.endswith("/"):
        path += "**"
    if allows:
        return [] if outside or re.search(r"[*\[\\]", path.removesuffix("**")) else [path.replace("**", "*")]
    path = re.sub(r"\[[^\]]*\]", "*", path.removeprefix("**/").replace("\\", ""))
    forms = [path.replace("/**/", "/"), path]
    if not re.search(r"\*|.\.", path.rpartition("/")[2]) and path != ".env":
        forms.append(f"{path}/*")  # it may be a folder
    starts = ["../", "../*/"] if outside else ["", "*/"]
    # Outside a repository a path has no "../". Only a hidden name in the home folder is rare enough to do without.
    if pattern.startswith("~/."):
        starts = ["*/"]
    return [re.sub(r"\*(/?\*)+", "*", start + form) for form in forms for start in starts]


def _overlap(one: str, other: str) -> bool:
    """Whether some text matches both patterns."""
    if "*" not in one or "*" not in other:
        return matches_words(one, other) or matches_words(other, one)
    (a, *_, y), (b, *_, z) = one.split("*"), other.split("*")
    return (a.startswith(b) or b.startswith(a)) and (y.endswith(z) or z.endswith(y))
