"""The policy that every write to an agent's memory passes.

It never judges whether a text is an instruction, since any wording can be one. It goes by who wrote it: what comes
from an agent that may have read untrusted content stays out of every prompt until a person has checked it.
"""

import time
from dataclasses import dataclass, replace

from snaffle.errors import InputError
from snaffle.harness import Harness
from snaffle.memory import form, procedural, requests, similarity
from snaffle.memory.entry import InvalidMemoryError, MemoryEntry, valid_path
from snaffle.memory.forgetting import forget
from snaffle.memory.repository import Repository
from snaffle.memory.requests import PendingWrite
from snaffle.memory.tokenize import terms
from snaffle.oversight import Overseer, Request, Requester, Risk
from snaffle.verdict import Action, Verdict

SOURCE = "memory gate"
NEIGHBOURS = 20
BACKLOG = 100
"""Past this many waiting requests, one that only asks for a check is not worth a person's time."""
LONGEST_INSTRUCTIONS = 200_000
UNTRUSTED = "It comes from an agent that may have read untrusted content"


@dataclass(frozen=True)
class Author:
    source: str
    """The name that is stored with the entry, such as "run 3fa2"."""
    trusted: bool
    requester: Requester | None = None
    """None for a person."""
    run: str = ""


@dataclass(frozen=True)
class NeedsApproval:
    write: PendingWrite
    reason: str
    risk: Risk


def person(name: str) -> Author:
    return Author(name, trusted=True)


class WritePolicy:
    def __init__(self, repository: Repository, harness: Harness) -> None:
        self._repository, self._harness = repository, harness
        self._settings = harness.settings.memory

    def write(self, path: str, content: str, author: Author) -> Verdict:
        """Write a memory. `allow`: it is stored. `ask`: it waits for a person. `deny`: the reason says what to fix."""
        try:
            folder, _, name = valid_path(path).partition("/")
            if folder == form.INSTRUCTIONS:
                return self._instruct(name, content, author)
            if folder == form.CORRECTIONS and author.requester:
                raise InvalidMemoryError(f"{path}: snaffle writes corrections itself. Write a fact in facts/.")
            entry = replace(form.parse(path, content), source=author.source, checked=author.trusted)
            named = [self._named(entry, each) for each in form.replaced_paths(content) if each != entry.path]
        except InvalidMemoryError as error:
            return _verdict("deny", str(error))
        if folder == form.EPISODES:
            entry = replace(entry, expires=time.time() + self._settings.episode_minutes * 60)
        with self._repository.atomically():
            outcome = self._place(entry, named, author)
        if isinstance(outcome, NeedsApproval):
            return self._ask(outcome.write, outcome.reason, outcome.risk, author, f"memory({folder}/)")
        if outcome.action == "allow" and not author.trusted and folder == form.FACTS:
            self.ask_to_check(entry.path, author)
        return outcome

    def forget(self, path: str, author: Author) -> Verdict:
        """Delete a memory for good. An agent needs approval for one that was ever checked."""
        history = self._repository.history(path)
        if not history:
            return _verdict("deny", f"There is no memory {path}.")
        if author.requester and any(each.entry.checked for each in history):
            pending = requests.to_forget(self._repository, history[-1].entry)
            return self._ask(pending, "Forgetting can't be undone.", "high", author, "memory(forget)")
        forget(self._repository, [history[-1].entry.path])
        return _verdict("allow", f"Forgot {path}.")

    def confirm(self, seen: MemoryEntry) -> None:
        """Mark an entry as checked, unless it has changed since the person read it."""
        with self._repository.atomically():
            if (entry := self._repository.get(seen.path)) is None or entry.text != seen.text:
                raise InputError(f"{seen.path} changed while you were reading it. Look at it again.")
            expires = entry.expires if entry.folder == form.EPISODES else None
            self._repository.put(replace(entry, checked=True, expires=expires), "confirmed")

    def ask_to_check(self, path: str, author: Author) -> None:
        """Ask a person to check an entry. The trust that an agent has earned never does that in their place."""
        overseer, entry = Overseer(self._repository.store, self._harness), self._repository.get(path)
        if entry and not entry.checked and len(overseer.queue.waiting()) < BACKLOG:
            reason = f"{UNTRUSTED}. Once you approve it, it is recalled in prompts."
            pending = requests.to_keep(self._repository, entry, [])
            overseer.submit(_request(pending, reason, "medium", author, f"memory({entry.folder}/)"))

    def _named(self, entry: MemoryEntry, path: str) -> MemoryEntry:
        if not (old := self._repository.get(path)) or old.folder != entry.folder:
            raise InvalidMemoryError(f"{entry.path} replaces {path}, but {entry.folder}/ has no such memory.")
        return old

    def _place(self, entry: MemoryEntry, named: list[MemoryEntry], author: Author) -> Verdict | NeedsApproval:
        """Store an entry, merge it with a duplicate or refuse it, unless a person has to decide."""
        repository, old = self._repository, self._repository.get(entry.path)
        if not author.trusted and requests.was_refused(repository, entry):
            return _verdict("deny", f"A person has refused this text for {entry.path}.")
        near = repository.matching(terms(entry.text), NEIGHBOURS)
        near = [each for each in near if each.folder == entry.folder and each.path != entry.path and each not in named]
        twins = [each for each in near if similarity.same(each.text, entry.text)]
        twin = next(iter(twins), None)
        if old:
            twin = old if old.text == entry.text else None
        if twin and not named and (twin.checked or not entry.checked):
            if twin.checked == entry.checked:
                repository.put(replace(twin, expires=entry.expires), f"merged with a duplicate from {entry.source}")
            return _verdict("allow", f"That is known already, as {twin.path}.")
        facts = [each for each in near if entry.folder == form.FACTS and each not in twins]
        rivals = [*named, *(each for each in facts if similarity.contradict(each.text, entry.text))]
        replaced = [*([old] if old else []), *twins, *rivals]
        relied_on = [each for each in replaced if each.checked]
        if not author.trusted and entry.folder == form.EPISODES and relied_on:
            return _verdict("deny", f"{entry.path} is taken. Choose another name.")
        if not author.trusted and (relied_on or entry.folder == form.SKILLS):
            effect = "it would replace what is relied on" if relied_on else "a skill is a standing instruction"
            return NeedsApproval(requests.to_keep(repository, entry, replaced), f"{UNTRUSTED}, and {effect}.", "high")
        disputed = [each for each in relied_on if each.folder == form.FACTS and each.text not in entry.text]
        if disputed and author.requester and self._settings.on_contradiction == "ask":
            reason = f"It contradicts {disputed[0].path}."
            return NeedsApproval(requests.to_keep(repository, entry, replaced), reason, "medium")
        requests.supersede(repository, entry, [each.path for each in replaced])
        kept = [each for each in facts if each not in rivals and similarity.share_a_subject(each.text, entry.text)]
        return _verdict("allow", _report(entry, rivals, [each for each in kept if each.checked], author))

    def _instruct(self, path: str, content: str, author: Author) -> Verdict:
        harness = self._harness
        if not author.requester:
            raise InputError(f"{path} is an ordinary file of your project. Edit it there.")
        if path not in (known := sorted({"AGENTS.md", *procedural.instruction_files(harness)})):
            raise InvalidMemoryError(f"{path} is not an instruction file. Those are: {', '.join(known)}.")
        if len(content) > LONGEST_INSTRUCTIONS:
            raise InvalidMemoryError(f"{path}: it is longer than {LONGEST_INSTRUCTIONS:,} characters. Shorten it.")
        form.refuse_hidden(path, content.removeprefix("\ufeff").replace("\r\n", "\n"))
        if (ruled := harness.decide("Edit", {"file_path": path})).action == "deny":
            return ruled
        pending = requests.to_instruct(harness.root, path, content)
        if not pending.shown:
            return _verdict("allow", f"{path} says that already.")
        return self._ask(pending, f"{UNTRUSTED}, and it changes {path}.", "high", author, procedural.ACTION)

    def _ask(self, pending: PendingWrite, reason: str, risk: Risk, author: Author, action: str) -> Verdict:
        store, request = self._repository.store, _request(pending, reason, risk, author, action)
        decision = Overseer(store, self._harness).submit(request)
        if decision.action == "allow":
            return _verdict("allow", requests.carry_out(store, self._harness.root, request))
        return decision


def _report(entry: MemoryEntry, superseded: list[MemoryEntry], related: list[MemoryEntry], author: Author) -> str:
    remarks = [f"Remembered {entry.path}."]
    if superseded:
        # The name of an unchecked entry is untrusted text too, which a trusted author must not be handed.
        names = [each.path if each.checked or not author.trusted else "an unchecked entry" for each in superseded]
        remarks.append(f"It supersedes {', '.join(names)}.")
    if related:
        path = related[0].path
        remarks.append(f"{path} is about the same thing, and stays. If it is no longer true, rewrite or forget it.")
    if not entry.checked:
        remarks.append("Until a person has checked it, a search finds it but no prompt recalls it.")
    return " ".join(remarks)


def _request(pending: PendingWrite, reason: str, risk: Risk, author: Author, action: str) -> Request:
    assert author.requester
    return Request("memory", pending.content, pending.shown, reason, author.requester, risk, action, author.run, True)


def _verdict(action: Action, reason: str) -> Verdict:
    return Verdict(action, reason, SOURCE)
