"""The commands and removals that a Python, Node, Ruby, Perl or awk one-liner spells out. What it computes is unseen."""

from snaffle.fast_imports import Iterator
from snaffle.fast_imports.regex import regex
from snaffle.rules.shell.words import HOLE, unescape

_STRING = r""""(?>(?:[^"\\\n]|\\.)*)"|'(?>(?:[^'\\\n]|\\.)*)'"""
_RUNS = (
    r"(?:(?<![\w.])(?:system|exec|execSync)|\bos\.(?:system|popen)|\.(?:execSync|spawnSync)|child_process\W{0,3}exec"
    r"|\bsubprocess\.(?:run|call|check_call|check_output|Popen|getoutput))"
)
_REMOVES = r"(?:\b(?:rmtree|rmSync|rmdirSync|unlinkSync|rm_rf|rm_r|remove_tree)|\bos\.(?:remove|unlink))"
# Strings and comments are matched too, so that a call that is only mentioned in one is passed over.
_TOKEN = regex(
    rf"""(?s)(?:({_RUNS})|({_REMOVES}))[( ]\s*+(?:({_STRING})(?=\s*(?:[,);}}]|$))"""
    rf"""|\[((?>(?:\s*+(?:{_STRING})\s*+,?)+))\s*\])"""
    rf"""|`([^`]*+)`|\"\"\".*?(?:\"\"\"|\Z)|'''.*?(?:'''|\Z)|{_STRING}|(?:#|//)[^\n]*+"""
)


def spelt_out(code: str, program: str) -> Iterator[tuple[str, str]]:
    """The literal commands and removals in code, each after its role: `c` for shell code, `x` for a path."""
    for runs, removes, text, listed, backticks in _TOKEN.findall(code):
        if listed and runs:
            words = (_value(word).replace("'", "") for word in regex(_STRING).findall(listed))
            yield "c", " ".join(f"'{word}'" for word in words)
        elif text and HOLE not in text:
            yield "x" if removes else "c", _value(text)
        elif backticks and program in ("ruby", "perl"):
            yield "c", backticks


def _value(literal: str) -> str:
    return unescape(literal[1:-1])
