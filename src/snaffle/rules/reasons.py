"""The words of each verdict. A denial always says what the agent may do instead."""

from snaffle.fast_imports import Iterable, Sequence
from snaffle.rules.built_in import SELF_APPROVAL
from snaffle.rules.rule import Rule

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snaffle.verdict import Action

LOST_WORK = "lost work"
OTHER_WAY = "Go on without it, or ask the user to do this step."
NOT_READ = "Go on without this file, or ask the user for what you need from it."
SECRET = f"It may hold secrets. {NOT_READ} They can open it with an allow rule that names it."
NARROWER = "Search again with a glob that leaves such files out."
NOT_YOURS = "Only a person can answer a request or restore trust. Tell the user what waits, and go on without it."
NOT_WRITTEN = "Leave this file as it is, and tell the user what should change in it."


class Ruling:
    """A Verdict, without the import of `dataclasses`."""

    def __init__(self, action: "Action", reason: str, source: str = "") -> None:
        self.action, self.reason, self.source = action, reason, source


def denied(rule: Rule, subject: str, instead: str) -> Ruling:
    if rule.source == SELF_APPROVAL:
        return Ruling("deny", NOT_YOURS, SELF_APPROVAL)
    return Ruling("deny", f"{subject} is denied by the rule {rule.text}. {instead}", str(rule))


def asked(rule: Rule, subject: str) -> Ruling:
    return Ruling("ask", f"{subject} needs approval, by the rule {rule.text}.", str(rule))


def undecided(rule: Rule, subject: str) -> Ruling:
    reason = (
        f"{subject} has a word that is only known when it runs, and could then match the {rule.action} rule "
        f"{rule.text}. Write the word out, or get approval."
    )
    return Ruling("ask", reason, str(rule))


def allowed(matches: Iterable[tuple[Rule, str]]) -> Ruling:
    reason = source = ""
    for rule, subject in matches:
        reason += f" {subject} is allowed by the rule {rule.text}."
        source += f", {rule}"
    return Ruling("allow", reason[1:], source[2:])


def by_rule(rule: Rule, subject: str, instead: str) -> Ruling:
    if rule.action == "deny":
        return denied(rule, subject, instead)
    return asked(rule, subject) if rule.action == "ask" else allowed([(rule, subject)])


def unmatched(subject: str) -> Ruling:
    return Ruling("ask", f"No rule matches {subject}.")


def unknown(why: str) -> Ruling:
    reason = f"The deny rules can't be checked, because {why}. Write the command out in full, or get approval."
    return Ruling("ask", reason, "unknown program")


def outside_scope(subject: str, scope: Sequence[str] | None) -> Ruling:
    places = "inside the project"
    if scope is not None:
        places = f"in {', '.join(scope)}" if scope else "nothing in the project"
    reason = f"{subject} is outside the write scope. You may write {places}, and in a temporary folder."
    return Ruling("deny", reason, "scope.write")


def protected(subject: str) -> Ruling:
    return Ruling("deny", f"{subject} would change a file that governs this run. {NOT_WRITTEN}", "protected path")


def repository(subject: str) -> Ruling:
    return Ruling("deny", f"{subject} would destroy the project's history. {OTHER_WAY}", "protected path")


def lost_work(action: str, loss: str) -> Ruling:
    return Ruling(_stopping(action), f"{loss} Find a way that keeps it, or get approval.", LOST_WORK)


def unreadable_state(subject: str, cause: str) -> Ruling:
    reason = f"{subject} can destroy work, and what is at stake can't be told: {cause:.300}. Get approval."
    return Ruling("ask", reason, LOST_WORK)


def skips_hooks(action: str, subject: str) -> Ruling:
    reason = f"{subject} goes round the repository's commit hooks. Fix what they report, or get approval."
    return Ruling(_stopping(action), reason, "commit hooks")


def _stopping(action: str) -> "Action":
    return "deny" if action == "deny" else "ask"


def over_limit(why: str) -> Ruling:
    return Ruling("deny", f"The call was not checked, because {why}. Split it into smaller calls.", "limit")


def malformed(tool: str, field: str) -> Ruling:
    return Ruling("deny", f'The call to {tool} has no usable "{field}". Call it again with one.', "malformed call")


def crashed(error: Exception) -> Ruling:
    cause = f"{type(error).__name__}: {error!s:.200}"
    reason = f"The rule engine failed ({cause}), so the call is denied. Try a simpler call, or tell the user."
    return Ruling("deny", reason, "guard failure")


def instead_of_command(flags: Sequence[str], allowed: Sequence[str]) -> str:
    advice = OTHER_WAY
    if flags:
        advice = f"Run it without {' and '.join(flags)} if that does the job, or ask the user to do this step."
    if allowed:
        advice += f" Other uses are covered by {', '.join(list(dict.fromkeys(allowed))[:4])}."
    return advice
