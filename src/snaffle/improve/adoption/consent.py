"""Consent: an edit that would execute outside the sandbox, or loosen the harness, waits for approval."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import Any

from snaffle.errors import InputError
from snaffle.improve.adoption.applying import Adoption, Step
from snaffle.improve.adoption.ledger import Ledger
from snaffle.oversight import Decision, Overseer, Request, Requester
from snaffle.store import Store

REQUESTER = Requester("snaffle apply")


@dataclass
class Consent:
    """The `accept` of `Adoption.apply` that asks a person wherever they have not agreed beforehand."""

    overseer: Overseer
    adoption: Adoption
    allow_unsandboxed: bool = False
    allow_loosening: bool = False
    pick: Callable[[Step], bool] = lambda step: True
    """Decides on the edits that need no consent."""
    waiting: dict[int, str] = field(default_factory=dict)
    """By edit, the request that nobody has answered yet."""

    def __call__(self, step: Step) -> bool:
        if (step.unsandboxed and not self.allow_unsandboxed) or (step.loosenings and not self.allow_loosening):
            decision = ask_consent(self.overseer, self.adoption, step)
            if decision.action == "ask":
                self.waiting[step.number] = decision.request
            return decision.action == "allow"
        return self.pick(step)


def effect_of(step: Step) -> str:
    """Why an edit needs consent, as the end of a sentence about it."""
    effects = {"execute outside the sandbox, as you": step.unsandboxed, "loosen or cut your harness": step.loosenings}
    return "would " + ", and ".join(effect for effect, found in effects.items() if found)


def ask_consent(overseer: Overseer, adoption: Adoption, step: Step) -> Decision:
    """Ask about an edit. With nobody there it waits, and a later approval writes it, unless it is for a branch."""
    scripts = (f"{path}:\n{text}" for path, text in step.scripts.items())
    shown = "\n".join([*(f"* {each}" for each in step.exposures), "", step.diff, *scripts]).rstrip()
    reason = f'Edit {step.number}, "{step.edit.name}", {effect_of(step)}.'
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
    """What an approval is bound to. Not the diff, whose context moves when another edit goes in first."""
    edit = step.edit
    effect = repr((edit.files, edit.appended, edit.settings, step.exposures, step.scripts))
    effect += repr(edit.replaced) if edit.replaced else ""
    about = {"folder": str(adoption.folder.resolve()), "edit": step.number, "merge": adoption.merge}
    return about | {"effect": sha256(effect.encode()).hexdigest()}
