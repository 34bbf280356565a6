"""The engine as the rest of snaffle uses it: with paths and Verdicts."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from snaffle.rules.built_in import BuiltIn
from snaffle.rules.engine import Engine
from snaffle.rules.paths import spellings_in_bulk
from snaffle.rules.rule import Rule
from snaffle.verdict import Verdict


class Policy(Engine):
    """Rules bound to a project. `Harness.policy` is the one that guards it, with all that is built in.

    `write` is the write scope, and None means the project. `protected` paths may not be written.
    """

    def __init__(
        self,
        rules: Iterable[Rule],
        project: Path,
        home: Path,
        write: tuple[str, ...] | None = None,
        protected: tuple[str, ...] = (),
        built_in: BuiltIn | None = None,
    ) -> None:
        super().__init__(rules, str(project), str(home), write, protected, built_in)
        self.project, self.home, self.write, self.protected = project, home, write, protected

    def decide(self, tool: str, input: Mapping[str, object], cwd: Path | None = None) -> Verdict:
        """The verdict on one call. It never raises: if the engine breaks, the call is denied."""
        ruling = self.judge(tool, input, cwd)
        return Verdict(ruling.action, ruling.reason, ruling.source)

    def denies_outright(self, tool: str) -> bool:
        """Whether every call of a tool is denied, so that there is no use in offering it."""
        return any(rule.action == "deny" and not rule.pattern and not rule.exempts(tool) for rule in self._for(tool))

    def unreadable(self, path: Path) -> bool:
        """Whether a deny rule covers reading this absolute path."""
        rules = self._files.ruled("deny", "Read")
        return bool(rules.entries and rules.find(spellings_in_bulk(str(path))))

    def unwritable(self, path: Path) -> bool:
        """Whether a deny rule or a protected path covers writing it. The write scope is not consulted."""
        paths = spellings_in_bulk(str(path))
        return self._files.governs(paths) or self._files.denying(paths, writes=True) is not None
