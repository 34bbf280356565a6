"""What a command would destroy that git can't bring back, going by the repository's real state."""

from snaffle.errors import SnaffleError
from snaffle.rules import reasons
from snaffle.rules.files import FileRules
from snaffle.rules.lost_work import commit_hooks
from snaffle.rules.lost_work.git_commands import lost_by_git
from snaffle.rules.lost_work.removals import lost_by_removing
from snaffle.rules.lost_work.repository import GitStates
from snaffle.rules.paths import Globber
from snaffle.rules.reasons import Ruling
from snaffle.rules.shell.dangers import removed_files
from snaffle.rules.shell.effects import Effects


def stop_loss(effects: Effects, files: FileRules, globber: Globber) -> Ruling | None:
    """The question or the denial for the first command that would lose work."""
    assert files.built_in
    action, repositories, removed = files.built_in.lost_work, GitStates(files), removed_files(effects)
    for call in effects.settled_calls():
        subject = f"`{call.command.text:.200}`"
        try:
            loss = lost_by_git(call, effects, repositories) if call.arguments.program == "git" else ""
            loss = loss or lost_by_removing(removed.get(call, []), repositories, globber)
        except SnaffleError as error:
            return reasons.unreadable_state(subject, str(error))
        if loss:
            return reasons.lost_work(action, f"{subject} would {loss}.")
    skipping = commit_hooks.going_round(effects, files)
    return reasons.skips_hooks(action, f"`{skipping.text:.200}`") if skipping else None
