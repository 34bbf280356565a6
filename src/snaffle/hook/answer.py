"""What the hook does at each kind of event."""

# Paths stay strings: pathlib is slow to import.
# ruff: noqa: PTH110, PTH112, PTH118

import os
import sys

from snaffle.errors import SnaffleError
from snaffle.hook.cache import Cache, find_project, slow_path
from snaffle.hook.spool import Spool
from snaffle.rules import worktrees
from snaffle.rules.built_in import BuiltIn, Memo
from snaffle.rules.protocol import WRITING, Fields, HookEvent, feedback, permission, with_warning
from snaffle.vendors import VENDORS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snaffle.hook.turn import Turn
    from snaffle.rules.engine import Engine
    from snaffle.rules.reasons import Ruling
    from snaffle.sessions import Handlers


def answer(event: HookEvent, project: str | None, state: str) -> Fields | None:
    if event.kind == "other":
        return None
    start = os.environ.get("CLAUDE_PROJECT_DIR") if event.agent == "claude" else None
    project = os.path.normpath(project) if project else find_project(start or event.cwd)
    event.cwd = os.path.join(project, event.cwd) if event.cwd else project
    hook = Hook(event, worktrees.in_every_worktree(project), state)
    reply = {"prompt": hook.prompt, "before": hook.before, "after": hook.after, "stop": hook.stop}[event.kind]()
    hook.cache.keep()
    warnings = [hook.spool.problem, hook.warning]
    if event.kind != "after":
        warnings.insert(0, hook.compiled.warning)
    return with_warning(reply, "\n".join(filter(None, warnings)))


def cause(error: Exception) -> str:
    return str(error) if isinstance(error, SnaffleError) else f"{type(error).__name__}: {error}"


class Hook:
    """One event. Its rules are those of the worktree that the agent is in, and its session spans them all."""

    warning = ""

    def __init__(self, event: HookEvent, trees: list[str], state: str) -> None:
        self.event, self.trees, self.can_ask = event, trees, VENDORS[event.agent].can_ask
        self.cache = Cache(state, self._tree_of(event.cwd) or trees[0])
        self.compiled = self.cache.load()
        self.spool = Spool(state, worktrees.in_main_worktree(trees[0]) if trees[1:] else trees[0], self.compiled, event)
        self.calls: list[Fields] = [{"tool": tool, "input": input, "id": event.id} for tool, input in event.calls]

    def prompt(self) -> None:
        if first := not os.path.isdir(self.spool.folder):
            # Only the files that hold guards are watched, and the run is to name the whole harness.
            self.compiled = self.spool.compiled = self.cache.load(afresh=True)
        self.spool.append([{"kind": "prompt", "text": self.event.text}])
        self.spool.forget_made()
        self.warning = self.compiled.notice
        for tree in self._worked_in():
            with self._turn(tree) as turn:
                turn.begin(self.event.text)
        if first:
            self._handlers().remember_origin()

    def before(self) -> Fields | None:
        memo = Memo(self.spool.made, self.cache.listings)
        engine = self._engine(memo)
        rulings = [engine.judge(tool, input, self.event.cwd) for tool, input in self.event.calls]
        ruling = ruled = max(rulings, key=_severity)
        if ruling.action != "deny":
            self._follow(memo)
            ruling = self._before_commit(engine, memo) or ruling
        if ruling.action != "deny" and self._needs_oversight(ruling):
            if not self.spool.is_begun():  # An approval is bound to the run, which its first line names.
                self.spool.append([{"kind": "note", "name": "start", "text": ""}])
            ruling = self._handlers().oversee(rulings)
        # What no rule names is left to the agent's own prompt.
        objects = ruling.action != "allow" and bool(ruling.source)
        verdict = vars(ruling) | ({} if objects else {"action": "allow"})
        events: list[Fields] = [{"kind": "reply", "text": "", "calls": self.calls}]
        events.append({"kind": "verdict", "verdict": verdict})
        if objects and (ruling.action == "deny" or not self.can_ask):
            events += self._results(error=ruling.reason, failed=True)
        self.spool.append(events, ruled=ruled.action, cause=ruled.source)
        if ruled.action == "deny" and self.compiled.loosen:
            self._handlers().review_trust()
        let_through = ruled.action == "ask" and ruling.action == "allow" and bool(ruling.source)
        if objects or (let_through and self.compiled.loosen):
            return permission(self.event.agent, ruling.action, ruling.reason)
        return None

    def after(self) -> Fields | None:
        event, said = self.event, []
        self.spool.append(self._results(output=event.text, error=event.error, failed=event.failed))
        if "write" in self.compiled.moments and any(tool in WRITING for tool, _ in event.calls):
            for tree in self._worked_in():
                with self._turn(tree) as turn:
                    said.append(turn.after_write())
        return feedback(event, "\n".join(filter(None, said)))

    def stop(self) -> Fields | None:
        self.spool.append([{"kind": "reply", "text": self.event.text}])
        endings = []
        for tree in self._worked_in():
            with self._turn(tree) as turn:
                endings.append(turn.at_finish())
        back, status, _ = max(endings, key=lambda ending: (ending[0], ending[1] != "done"))
        left = "\n".join(filter(None, (text for _, _, text in endings)))
        outcome = {"status": status, "output": self.event.text, "reason": left}  # It stands if no more comes.
        if back:
            told = f"The work is not done yet:\n{left}"
            self.spool.append([{"kind": "prompt", "text": told}], outcome=outcome)
            return feedback(self.event, told)
        self.spool.append([{"kind": "note", "name": "end of turn", "text": status}], outcome=outcome, ends=True)
        self.warning = left and f"snaffle's sensors still object:\n{left}"
        if self.compiled.loosen:
            self._handlers().review_trust()
        self._report()
        return None

    def _engine(self, memo: Memo) -> "Engine":
        from snaffle.rules.engine import Engine
        from snaffle.rules.rule import Rule

        compiled = self.compiled
        rules, built_in = list(map(Rule.of, compiled.rules)), BuiltIn(**compiled.built_in)
        return Engine(rules, compiled.project, compiled.home, compiled.write, compiled.protected, built_in, memo)

    def _follow(self, memo: Memo) -> None:
        """Note what the call will create, and begin the turn in each worktree that it is the first to touch."""
        self.spool.note_made([path for path in memo.written if not os.path.lexists(path)])
        if not self.trees[1:]:
            return
        touched = {self._tree_of(path) for path in (self.event.cwd, *memo.written, *memo.folders)} - {""}
        begun = [tree for tree in self.trees if self.spool.has_turn(tree)]
        for tree in touched.difference(begun, self._filled_when_made()):
            with self._turn((begun or [tree])[0]) as earlier:
                instruction = earlier.instruction
            with self._turn(tree) as turn:
                turn.begin(instruction)

    def _before_commit(self, engine: "Engine", memo: Memo) -> "Ruling | None":
        commands = (str(input["command"]) for tool, input in self.event.calls if tool == "Bash")
        if "commit" not in self.compiled.moments or not any(map(engine.commits, commands)):
            return None
        with self._turn(self._tree_of(memo.committing or self.event.cwd) or self.cache.project) as turn:
            return turn.before_commit()

    def _worked_in(self) -> list[str]:
        """The worktrees whose sensors are due."""
        others = [tree for tree in self.trees if self.spool.has_turn(tree)] + self._filled_when_made()
        return list(dict.fromkeys([self.cache.project, *filter(os.path.isdir, others)]))

    def _filled_when_made(self) -> list[str]:
        """Worktrees that the agent made and wrote to in one call. With no start seen, all their files count as new."""
        made = self.spool.made() if self.trees[1:] else []
        return [tree for tree in self.trees if tree in made and any(path.startswith(f"{tree}/") for path in made)]

    def _tree_of(self, path: str) -> str:
        return worktrees.holding(os.path.realpath(path), self.trees) if self.trees[1:] and "\0" not in path else ""

    def _report(self) -> None:
        """Send the session to the server, in a process of its own, so that a slow server never holds up the agent."""
        if not os.environ.get("SNAFFLE_SERVER"):
            return
        import subprocess

        command = [sys.executable, "-P", "-m", "snaffle", "serve", "report", "--session", self.spool.folder]
        nowhere = subprocess.DEVNULL
        try:
            subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere, start_new_session=True)
        except OSError as error:
            self.warning += f"\nsnaffle can't report this session: {error}"

    def _needs_oversight(self, ruling: "Ruling") -> bool:
        """Whether the queue or trust has a say: for an `ask` that may be queued or answered, or by trust's notes."""
        if ruling.action == "ask" and ruling.source and (not self.can_ask or self.compiled.always):
            return True
        note = f"{self.cache.folder}/{self.event.agent}"
        may_pass = ruling.action == "ask" and self.can_ask
        return self.compiled.loosen and (
            os.path.exists(f"{note}.restricted") or (may_pass and os.path.exists(f"{note}.trusted"))
        )

    def _results(self, **result: object) -> list[Fields]:
        return [{"kind": "tool", "call": call, **result} for call in self.calls]

    def _handlers(self) -> "Handlers":
        handlers: Handlers = slow_path().Handlers(self.compiled, self.event, self.spool.folder, self.cache.folder)
        return handlers

    def _turn(self, tree: str) -> "Turn":
        from snaffle.hook.turn import Turn

        compiled = self.compiled if tree == self.cache.project else Cache(self.cache.state, tree).load()
        return Turn(compiled, self.event, self.spool, elsewhere=tree != self.cache.project)


def _severity(ruling: "Ruling") -> tuple[bool, bool, bool]:
    return ruling.action == "deny", ruling.action == "ask", bool(ruling.source)
