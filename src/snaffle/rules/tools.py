"""Matches the rules for web, MCP and other tools, whose calls hold neither a command nor a path."""

from snaffle.fast_imports import Mapping
from snaffle.fast_imports.regex import regex
from snaffle.rules.wildcard import matches, matches_words, modern

SUBJECTS = {"Skill": "skill", "Agent": "subagent_type", "WebSearch": "query", "WebFetch": "url"}
"""The field that a tool's patterns are about."""


def host_of(url: str) -> str:
    """The host that a browser would reach; empty when there is none."""
    from urllib.parse import unquote, urlsplit  # slow to import, and only this tool needs it

    url = regex(r"(?i)^(https?):/*").sub(r"\1://", url.strip().replace("\\", "/"))
    try:
        host = _ascii(unquote(urlsplit(url if "://" in url else f"//{url}").hostname or ""))
    except ValueError:
        return ""
    return _dotted(host) if host[:1].isdigit() else host


def _dotted(host: str) -> str:
    """An IPv4 address in its usual form: `127.1` and `0x7f000001` are 127.0.0.1."""
    from socket import inet_aton, inet_ntoa

    try:
        return inet_ntoa(inet_aton(host))
    except (OSError, ValueError):
        return host


def _ascii(host: str) -> str:
    return (host if host.isascii() else host.encode("idna").decode()).lower().rstrip(".")


def _is_domain(pattern: str, host: str) -> bool:
    """Whether a host matches a domain pattern.

    A leading `*.` is any number of labels. Another `*` stays in its label, so `example.*` isn't example.evil.com.
    """
    wanted, labels = _ascii(regex(r"(?<!:):\d+$").sub("", pattern).strip("[]")).split("."), host.split(".")
    if wanted[0] == "*" and len(labels) > len(wanted):
        labels = labels[-len(wanted) :]
    return len(wanted) == len(labels) and all(map(matches, wanted, labels))


def meets_conditions(pattern: str, input: Mapping[str, object], strictly: bool) -> bool:
    """Whether a call's arguments meet the conditions of `Tool(name:value)` or `Tool(name>number)`."""
    from snaffle.rules.conditions import conditions  # slow to import

    try:
        return all(condition.holds(input, strictly) for condition in conditions(pattern))
    except ValueError:  # It is a pattern for the tool's subject.
        return False


def pattern_matches(pattern: str, tool: str, input: Mapping[str, object], strictly: bool) -> bool:
    """Whether a call matches a pattern. `strictly` is for what loosens: an allow rule, or an exception."""
    if not pattern:
        return True
    names_argument = tool not in SUBJECTS or regex(r"[\w-]*").findall(pattern)[0] in input
    if names_argument and meets_conditions(pattern, input, strictly):
        return True
    if tool not in SUBJECTS:
        return False
    subject = str(input.get(SUBJECTS[tool]) or ("general-purpose" if tool == "Agent" else ""))
    if tool == "WebFetch":
        return _is_domain(pattern.removeprefix("domain:").strip(), host_of(subject)) or matches(pattern, subject)
    if tool == "Skill":
        subject = subject.removeprefix("/")
        if input.get("args") and matches_words(modern(pattern), f"{subject} {input['args']}"):
            return True
    return matches(pattern, subject) or matches_words(modern(pattern), subject)
