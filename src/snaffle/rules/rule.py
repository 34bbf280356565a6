"""One permission rule, in Claude Code's syntax: `Tool` or `Tool(pattern)`."""

from snaffle.errors import InputError
from snaffle.fast_imports import Iterable, Record
from snaffle.fast_imports.regex import regex
from snaffle.rules.wildcard import matches

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal

READERS = frozenset({"Read", "Grep", "Glob", "LS", "NotebookRead"})
WRITERS = frozenset({"Edit", "Write", "MultiEdit", "NotebookEdit"})
ALIASES = {"Task": "Agent"}
STRICTNESS = ("allow", "ask", "deny")
"""The actions of a rule, the loosest first."""
_WITH_SUBJECT = frozenset(
    name.lower() for name in (*READERS, *WRITERS, "Bash", "WebFetch", "WebSearch", "Skill", "Agent", "Task")
)
MAX_RULE = 10_000
PASTED = str.maketrans("\xa0\u2007\u2009\u202f\u3000", "     ", "\u200b\ufeff")
"""Spaces that come with text from a web page. With one in it, a command's rule would never match."""
_ACTIONS: "dict[str, Literal['allow', 'ask', 'deny']]" = {"allow": "allow", "ask": "ask", "deny": "deny"}


class Rule(Record):
    """A parsed rule. It holds only plain values, so that the hook can cache `vars(rule)` with `marshal`."""

    action: "Literal['allow', 'ask', 'deny']"
    text: str
    source: str
    tool: str
    pattern: str = ""
    """What stood in the brackets. Empty means every use of the tool."""
    exceptions: tuple[str, ...] = ()
    """Patterns, such as `Bash(kubectl get *)`, that exempt a call from this rule."""
    warning: str = ""
    default: bool = False
    """It only says what happens to a call that no other rule names, as OpenCode's catch-all `ask` does."""
    base: str = ""
    """The folder that its paths start from, as seen from the project. A monorepo's own rules have `../../`."""

    @classmethod
    def parse(cls, action: str, text: str, source: str = "", exceptions: Iterable[str] = ()) -> "Rule":
        exceptions = tuple(exceptions)
        try:
            if action not in _ACTIONS:
                raise ValueError(f'has the action "{action}". Use allow, ask or deny')
            tool, pattern = _split(text)
            _check_conditions(tool, pattern)
        except ValueError as error:
            raise InputError(f"{source or 'rule'}: the rule {text!r:.200} {error}.") from None
        for exception in exceptions:
            cls.parse(action, exception, source)
        tool, pattern, warning = _normalise(ALIASES.get(tool, tool), pattern)
        text = text.strip()
        return cls(_ACTIONS[action], text, source, tool, pattern, exceptions, warning and f"{text} {warning}.")

    def exempts(self, tool: str) -> list[str]:
        """The patterns of the exceptions that are about this tool. An empty one covers every use."""
        rules = [Rule.parse(self.action, text) for text in self.exceptions]
        return [rule.pattern for rule in rules if names_tool(rule.tool, tool)]

    def __str__(self) -> str:
        return f"{self.text} ({self.source})" if self.source else self.text


def names_tool(name: str, tool: str) -> bool:
    """Whether a rule's tool name covers this tool. The name may be a glob, or an MCP server with all its tools."""
    if name.startswith("mcp__") and name.count("__") == 1:
        name += "__*"
    return matches(name, tool)


def arguments_named(rule: Rule) -> list[str]:
    """The arguments of the tool that a rule tests. There are none in a command, a path or a name."""
    if not _takes_conditions(rule.tool, rule.pattern) or not regex(r"[\w.-]+ *[:<>=!]").match(rule.pattern):
        return []
    from snaffle.rules.conditions import conditions  # slow to import

    try:
        return list(dict.fromkeys(condition.name.partition(".")[0] for condition in conditions(rule.pattern)))
    except ValueError:  # A pattern of the tool's own only looked like a condition.
        return []


def _takes_conditions(tool: str, pattern: str) -> bool:
    return pattern not in ("", "*") and "*" not in tool.partition("__")[0] and tool.lower() not in _WITH_SUBJECT


def _check_conditions(tool: str, pattern: str) -> None:
    """Raise ValueError for a malformed condition. An agent's own tool may have other patterns: `PowerShell(ls *)`."""
    is_agents_own = (tool[0].isupper() or tool.startswith("mcp__")) and not regex(r"[\w.-]+ *:? *[<>=!]").match(pattern)
    if _takes_conditions(tool, pattern) and not is_agents_own:
        from snaffle.rules.conditions import conditions  # slow to import

        conditions(pattern)


def _split(text: str) -> tuple[str, str]:
    if not isinstance(text, str):
        raise ValueError('is not text. Write it as a string, such as "Bash(npm test *)"')
    if len(text) > MAX_RULE:
        raise ValueError(f"is longer than {MAX_RULE:,} characters. Shorten it with a *")
    if not text.isprintable() and regex(r"[\0\ud800-\udfff]").search(text):
        raise ValueError("holds a NUL or a broken character. Remove it")
    tool, bracket, rest = text.strip().partition("(")
    if not tool:
        raise ValueError("names no tool. Start it with one, as in Bash(npm test *)")
    if bracket and not rest.endswith(")"):
        raise ValueError('does not end with ")". Close the bracket, and give each rule an entry of its own')
    if not regex(r"[\w*][\w.:*-]*").fullmatch(tool):
        raise ValueError("does not start with a tool's name. Write Tool or Tool(pattern), as in Bash(npm test *)")
    pattern = rest[:-1].strip()
    if tool.lower() == "bash":
        pattern = pattern.translate(PASTED).strip()
    if bracket and not pattern:
        raise ValueError(f"has empty brackets. Put a pattern in them, or write {tool} to cover every use")
    if tool == "Bash" and pattern == ":*":
        raise ValueError('has nothing before ":*". Name a command, as in Bash(npm test:*)')
    if tool == "WebFetch" and pattern.startswith("domain:") and not regex(r"domain: *[^/\s]+").fullmatch(pattern):
        raise ValueError("needs a host alone after domain:. Write it as in WebFetch(domain:example.com)")
    if regex(r"\),? +(?:Bash|Read|Edit|Write|WebFetch)\(").search(pattern):
        raise ValueError("holds more than one rule. Give each an entry of its own")
    return tool, pattern


def _normalise(tool: str, pattern: str) -> tuple[str, str, str]:
    """Read a rule the way that its author meant it, with a warning where an agent itself would ignore it."""
    known = {name.lower(): name for name in (*READERS, *WRITERS, "Bash", "WebFetch", "WebSearch", "Skill", "Agent")}
    warning = ""
    if known.get(tool.lower(), tool) != tool:
        tool = known[tool.lower()]
        warning = f"is read as a {tool} rule; tool names are case-sensitive in the agents, so write {tool}"
    if pattern in ("", "*"):
        return tool, "", warning
    for family, name in ((READERS, "Read"), (WRITERS, "Edit")):
        if tool in family and tool != name:
            return name, pattern, f"is read as {name}({pattern}); Claude Code ignores it, so write that instead"
    if tool == "WebFetch" and not pattern.startswith("domain:"):
        warning = "is matched against the host and the whole address; Claude Code needs WebFetch(domain:HOST)"
    if tool == "Bash" and ":* " in pattern:
        warning = 'has ":*" before its end, where the colon is literal; write " *" for a word boundary'
    return tool, pattern, warning
