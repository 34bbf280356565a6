"""Applying some or all of a job's edits: all at once or not at all, and only to the files that the job saw."""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from snaffle.errors import InputError
from snaffle.harness import Harness
from snaffle.improve.adoption import branch as branches
from snaffle.improve.adoption.ledger import KIND, Ledger, Record
from snaffle.improve.adoption.loosening import loosenings
from snaffle.improve.adoption.proposal import Proposal
from snaffle.improve.adoption.unsandboxed import exposures, scripts
from snaffle.improve.edits.edit import SETTINGS, Edit
from snaffle.workspace import history
from snaffle.workspace.agent_git import create_branch
from snaffle.workspace.commits import Draft
from snaffle.workspace.diff import file_diff
from snaffle.workspace.merge import plan
from snaffle.workspace.project_tree import BlockedError, ProjectTree
from snaffle.workspace.tree import Change, Entry


class ConflictError(InputError):
    def __init__(self, paths: Sequence[str], diff: str, fix: str) -> None:
        super().__init__(f"Nothing was written, since these changed after the job began: {', '.join(paths)}. {fix}")
        self.paths = paths
        self.diff = diff
        """From what the job saw to what is there now."""


@dataclass(frozen=True)
class Step:
    """One edit, as it would go in after those that were taken before it."""

    number: int
    edit: Edit
    diff: str
    unsandboxed: Sequence[str]
    """What it would have executed outside the sandbox."""
    scripts: dict[str, str]
    """The text of the scripts that it starts, where its own diff does not show them."""
    loosenings: Sequence[str] = ()
    """What it would permit, or take out of the harness."""

    @property
    def exposures(self) -> list[str]:
        """All that a person must agree to before this edit is written."""
        return [*self.unsandboxed, *self.loosenings]


@dataclass
class Applied:
    taken: list[Step] = field(default_factory=list)
    declined: list[Step] = field(default_factory=list)
    present: list[int] = field(default_factory=list)
    """The edits that were in the files already."""
    files: list[str] = field(default_factory=list)
    record: Record | None = None
    """None when nothing was written."""


@dataclass(frozen=True)
class Adoption:
    folder: Path
    """The job's output folder."""
    ledger: Ledger
    branch: str | None = None
    """Commit to this new branch, and leave the files alone."""
    merge: bool = False
    """Go ahead on files that have changed, as long as it is in other lines."""

    @cached_property
    def proposal(self) -> Proposal:
        return Proposal.load(self.folder)

    def apply(self, numbers: Collection[int], accept: Callable[[Step], bool], *, dry_run: bool = False) -> Applied:
        """Write the edits that `accept` takes. It must not take one with exposures unless a person has agreed."""
        project = self.ledger.project
        if Path(self.proposal.project) in project.parents and not (project / ".git").exists():
            raise InputError(f"This job's project is {self.proposal.project}. Run the command there.")
        today = Harness.load(project)
        with self._target(today) as (tree, draft):
            present = self._present(today, tree, numbers)
            applied = Applied(present=sorted(present.intersection(numbers)))
            start = current = self.proposal.harness(today, present)
            # A conflict is better heard of before the questions.
            self._check(start, self.proposal.harness(today, {*present, *numbers}), tree)
            for number in sorted(set(numbers) - present):
                following = self.proposal.harness(today, {*present, *(each.number for each in applied.taken), number})
                if accept(step := self._step(number, current, following, today)):
                    applied.taken.append(step)
                    current = following
                else:
                    applied.declined.append(step)
            changes = self._check(start, current, tree)
            applied.files = [change.path for change in plan(changes, tree)[0]]
            if applied.files and not dry_run:
                applied.record = self._write(applied, changes, draft)
        return applied

    @contextmanager
    def _target(self, today: Harness) -> Iterator[tuple[ProjectTree, Draft | None]]:
        if self.branch is None:
            yield ProjectTree(today.root), None
        else:
            with branches.draft(today.root, self.branch, map(today.origin.real, self.proposal.base)) as draft:
                yield ProjectTree(draft.folder), draft

    def _present(self, today: Harness, tree: ProjectTree, wanted: Collection[int]) -> set[int]:
        """The edits that the files hold. The ledger may be wrong: git can have brought them in, or taken them out."""
        ours = (each for each in self.ledger.standing() if each.job == self.proposal.job and not each.branch)
        recorded = {number for record in ours for number in record.edits}
        for numbers in (recorded, set(), set(wanted), set(self.proposal.numbers)):
            files = self.proposal.harness(today, numbers).files
            if all(_content(tree, today.origin.real(path)) == files.get(path) for path in self.proposal.base):
                return numbers
        return set() if self.branch else self.proposal.present_in(today)

    def _step(self, number: int, before: Harness, after: Harness, today: Harness) -> Step:
        changed = {path: after.files.get(path) for path in self.proposal.base if _differs(path, before, after)}
        found = exposures(before, after)
        if self.merge:  # A hook that was added since the job may run one of these files.
            found += exposures(today, today.edited({path: c for path, c in changed.items() if path != SETTINGS}))
        unseen = set(scripts(after)).intersection(self.proposal.base, after.files) - {*scripts(before), *changed}
        texts = {path: after.files[path].decode(errors="replace") for path in sorted(unseen)}
        edit, loosened = self.proposal.edits[number - 1], loosenings(before, after, measured=self.proposal.measured)
        return Step(number, edit, before.diff(after), list(dict.fromkeys(found)), texts, loosened)

    def _check(self, before: Harness, after: Harness, tree: ProjectTree) -> list[Change]:
        """The changes from one harness to the other. Raises if the files are no longer fit for them."""
        changes = {}
        for path in self.proposal.base:
            if _differs(path, before, after):
                real, old, new = before.origin.real(path), before.files.get(path), after.files.get(path)
                # A new script becomes runnable, and a changed file keeps the mode it has.
                runs = tree.mode(real) & 0o100 if old is not None else (new or b"").startswith(b"#!")
                sides = (None if text is None else Entry(text, "executable" if runs else "file") for text in (old, new))
                changes[real] = Change(real, *sides)
        overlapping = plan(changes.values(), tree)[1]
        stale = [c.path for c in changes.values() if _content(tree, c.path) not in map(_bytes, (c.before, c.after))]
        if conflicts := overlapping if self.merge else sorted({*stale, *overlapping}):
            raise self._conflict([changes[path] for path in conflicts], tree, bool(overlapping))
        return list(changes.values())

    def _conflict(self, changes: Sequence[Change], tree: ProjectTree, overlapping: bool) -> ConflictError:
        diff = "".join(file_diff(change.path, change.before, _entry(tree, change.path)) for change in changes)
        fix = "Your changes are in other lines than the edits, so --merge would keep both."
        if overlapping:
            fix = "Your changes overlap the edits. Take them out, choose other edits with --edit, or run the job again."
        if self.branch:
            fix = f"A branch starts from HEAD, so first commit what the job saw. {fix}"
        return ConflictError([change.path for change in changes], diff, fix)

    def _write(self, applied: Applied, changes: Sequence[Change], draft: Draft | None) -> Record:
        names = {step.number: step.edit.name for step in applied.taken}
        record = Record(self.ledger.new_step(), self.proposal.job, time.time(), names, applied.files, self.branch)
        if draft:
            history.History(draft.folder.parent, draft.folder).record("draft", changes)
            record = replace(record, commit=draft.commit(applied.files, self._message(applied.taken)))
            create_branch(draft.project, str(self.branch), str(record.commit))
        # First, so that no kill can leave edits in the files that can't be rolled back.
        self.ledger.write(record)
        if not draft:
            try:
                self.ledger.history.record(KIND, changes, summary=" + ".join(names.values()), id=record.revision)
            except history.ConflictError as error:
                raise InputError(f"{error} Check the permissions.") from None
        return record

    def _message(self, steps: Sequence[Step]) -> str:
        edits = (
            f"- {step.edit.name} ({step.edit.component}): {' '.join(step.edit.evidence.split())}" for step in steps
        )
        whole = "" if len(steps) == len(self.proposal.edits) else ", for all of its edits together"
        text = "\n".join(
            ["Edit the agent's harness", "", f"The job's result{whole}: {self.proposal.result}.", "", *edits]
        )
        return text.replace("\0", "") + "\n"


def _differs(path: str, one: Harness, other: Harness) -> bool:
    return one.files.get(path) != other.files.get(path)


def _entry(tree: ProjectTree, path: str) -> Entry | None:
    try:
        return tree.read(path)
    except BlockedError:
        return None


def _bytes(entry: Entry | None) -> bytes | None:
    return entry.content if entry else None


def _content(tree: ProjectTree, path: str) -> bytes | None:
    return _bytes(_entry(tree, path))
