"""An edit that would execute outside the sandbox goes through the queue of approvals."""

import shlex
from hashlib import sha256
from pathlib import Path
from typing import Any

from snaffle.errors import InputError
from snaffle.improve.adoption.applying import Adoption, Step
from snaffle.improve.adoption.ledger import Ledger
from snaffle.oversight import Decision, Overseer, Request, Requester
from snaffle.store import Store

REQUESTER = Requester("snaffle apply")


def ask_consent(overseer: Overseer, adoption: Adoption, step: Step) -> Decision:
    """With nobody there it waits, and approving it later writes the edit. A branch is made only once, so not there."""
    scripts = (f"{path}:\n{text}" for path, text in step.scripts.items())
    shown = "\n".join([*(f"* {each}" for each in step.exposures), "", step.diff, *scripts]).rstrip()
    reason = f'Edit {step.number}, "{step.edit.name}", would execute outside the sandbox, as you.'
    content = _content(adoption, step)
    return overseer.submit(Request("harness", content, shown, reason, REQUESTER, "high", deferred=not adoption.branch))


def carry_out(store: Store, project: Path, request: Request) -> str:
    """Write an edit that a person has approved, if it is still the edit that they saw."""
    content = request.content
    adoption = Adoption(Path(content["folder"]), Ledger(store.folder, project), merge=content["merge"])
    number = adoption.proposal.number(str(content["edit"]))
    applied = adoption.apply([number], lambda step: _content(adoption, step) == content)
    if applied.declined:
        again = f"snaffle apply {shlex.quote(str(adoption.folder))}"
        raise InputError(f"Edit {number} is no longer what you approved. Run again: {again}")
    if not applied.record:
        return f"Edit {number} is in your files already."
    done = f"Applied edit {number}, to {', '.join(applied.files)}. To undo: snaffle rollback"
    return "\n".join([done, *adoption.ledger.follow_up()])


def _content(adoption: Adoption, step: Step) -> dict[str, Any]:
    """Not the diff, whose context moves when another edit goes in first."""
    edit = step.edit
    effect = repr((edit.files, edit.appended, edit.settings, step.exposures, step.scripts))
    about = {"folder": str(adoption.folder.resolve()), "edit": step.number, "merge": adoption.merge}
    return about | {"effect": sha256(effect.encode()).hexdigest()}
