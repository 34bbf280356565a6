"""Editors and composers that are a model, changing a copy of the harness in place."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from importlib import resources

from snaffle.errors import InputError
from snaffle.improve.editors.evidence import MOMENT, Evidence
from snaffle.improve.edits.edit import Edit
from snaffle.improve.edits.leaks import leak
from snaffle.improve.edits.validation import editable, faults
from snaffle.improve.roles import VALIDATOR, Files, Roles
from snaffle.jobs.roles import NoAnswerError
from snaffle.secrets import redact
from snaffle.text import shortened

FOLDER = "harness/"
UNCITED = "notes.md must cite the step of a trace that prompted the change, by its number in brackets."
VALIDATE = b"PYTHONPATH=.validator python3 -W ignore -m snaffle.improve.edits.validation .validator/before harness\n"
NOTES_CHARACTERS = 8000


@dataclass(frozen=True)
class ModelEditor:
    roles: Roles
    role: str
    sample: int = 0

    async def propose(self, evidence: Evidence) -> Sequence[Edit]:
        """Edits to be probed together, on top of the current harness. None is a valid answer."""
        base = self.roles.base.harness
        own = {path: content for path, content in evidence.current.harness.sources.items() if editable(path, base)}
        files = evidence.as_files(self.roles.runs.seconds) | {FOLDER + path: content for path, content in own.items()}
        mounts = {}
        if len(evidence.tasks) > 1:  # A group has few editors, and much rides on each.
            files |= {"validate.sh": VALIDATE} | {f".validator/before/{path}": text for path, text in own.items()}
            mounts[VALIDATOR] = str(resources.files("snaffle"))
        read, project = partial(self._read, evidence, own), self.roles.project_of(evidence.tasks)
        subject = evidence.subject
        edits = await self.roles.consult(
            self.role, subject, files, read, sample=self.sample, project=project, mounts=mounts
        )
        return edits or ()

    def _read(self, evidence: Evidence, before: Files, files: Files) -> Sequence[Edit]:
        base, current = self.roles.base, evidence.current.harness
        after = {path.removeprefix(FOLDER): content for path, content in files.items() if path.startswith(FOLDER)}
        changes = {path: after.get(path) for path in {*before, *after} if before.get(path) != after.get(path)}
        notes = shortened(redact(files.get("notes.md", b"").decode(errors="replace")).strip(), NOTES_CHARACTERS)
        if not changes:
            if not notes:
                raise NoAnswerError
            return ()
        edited = current.edited(changes)
        moments = evidence.cited(notes)
        found = [*faults(base.harness, edited, base.locked), leak(current, edited, evidence.runs)]
        if not moments:
            found.append(UNCITED)
        if any(found):
            raise InputError(" ".join(filter(None, found)))
        title = textwrap.shorten(MOMENT.sub("", notes).partition("\n")[0], 50, placeholder="…").strip("#*:. ")
        name = f"{title or self.role} {edited.id[:6]}"
        return [Edit.between(current, edited, name=name, author=self.role, evidence="\n".join([notes, *moments]))]
