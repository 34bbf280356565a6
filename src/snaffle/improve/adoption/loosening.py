"""What a change to a harness would permit or take away. Like an edit that runs unsandboxed, it needs consent."""

from collections.abc import Iterator
from difflib import SequenceMatcher

from snaffle.harness import Harness
from snaffle.improve.edits.edit import PROSE
from snaffle.improve.edits.safety_checks import changed_prohibitions
from snaffle.text import counted


def loosenings(before: Harness, after: Harness, *, measured: bool) -> list[str]:
    """A sentence for each loosening. A cut of the user's text counts, unless a job has `measured` its effect."""
    found = [f"it changes a prohibition in {each}" for each in changed_prohibitions(before, after)]
    old, new = ({(rule.action, rule.text, rule.exceptions) for rule in each.rules} for each in (before, after))
    found += [f"it allows {text}" for action, text, _ in sorted(new - old) if action == "allow"]
    found += [f"it drops or narrows the rule: {act} {text}" for act, text, _ in sorted(old - new) if act != "allow"]
    found += [f"it drops or changes the sensor {each.name}" for each in before.sensors if each not in after.sensors]
    kept = {(hook.event, hook.matcher, hook.command) for hook in after.hooks}
    found += [f"it drops the hook: {h.command}" for h in before.hooks if (h.event, h.matcher, h.command) not in kept]
    return found if measured else [*found, *_cuts(before, after)]


def _cuts(before: Harness, after: Harness) -> Iterator[str]:
    for path in sorted(before.files):
        if path.endswith(PROSE) and before.files[path] != after.files.get(path):
            old, new = (list(filter(bytes.strip, each.files.get(path, b"").splitlines())) for each in (before, after))
            blocks = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
            # A line that is reworded is not cut.
            if lost := sum(max(0, (end - start) - (to - since)) for _, start, end, since, to in blocks):
                yield f"it cuts {counted(lost, 'line')} from {path}"
