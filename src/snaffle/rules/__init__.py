"""A tool call in, a Verdict out. The hook loads this on every call: see `fast_imports` before an import."""

from snaffle.fast_imports import lazy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snaffle.rules.calls import call_from_words
    from snaffle.rules.policy import Policy
    from snaffle.rules.rule import Rule, arguments_named

__all__ = ["Policy", "Rule", "arguments_named", "call_from_words"]

__getattr__ = lazy(__name__, Policy="policy", Rule="rule", arguments_named="rule", call_from_words="calls")
