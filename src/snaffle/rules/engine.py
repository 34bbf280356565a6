"""The decision: a tool call in, a Ruling out."""

# Paths stay strings: pathlib is several times slower.
# ruff: noqa: PTH100, PTH118, PTH120

import os.path

from snaffle.fast_imports import Iterable, Mapping, Sequence, cached_property
from snaffle.fast_imports.regex import regex
from snaffle.rules import reasons
from snaffle.rules.built_in import BuiltIn, Memo
from snaffle.rules.files import FileRules
from snaffle.rules.limits import MAX_PATH, LimitError
from snaffle.rules.path_rules import PathRules
from snaffle.rules.paths import WILD
from snaffle.rules.reasons import Ruling
from snaffle.rules.rule import ALIASES, READERS, WRITERS, Rule, names_tool
from snaffle.secrets import is_secret_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snaffle.rules.shell.decide import Shell

_ORDER = {"deny": 0, "ask": 1, "allow": 2}
_BASH_PARAMETERS = ("run_in_background:", "dangerouslyDisableSandbox:")
_HOME = regex(r"^(?:~|\$HOME|\$\{HOME\})(?=/|$)")


class Engine:
    """Rules bound to a project. Making one does no work: a rule is compiled when a call first needs it."""

    def __init__(
        self,
        rules: Iterable[Rule],
        project: str,
        home: str,
        write: Sequence[str] | None,
        protected: Sequence[str] = (),
        built_in: BuiltIn | None = None,
        memo: Memo | None = None,
    ) -> None:
        self.rules, self.built_in = tuple(rules), built_in
        project, home = os.path.abspath(project), os.path.abspath(home)
        self._files = FileRules(self.rules, project, home, write, protected, built_in, memo)

    def judge(self, tool: str, input: Mapping[str, object], cwd: str | os.PathLike[str] | None = None) -> Ruling:
        """The ruling on one call. It never raises: if the engine breaks, the call is denied."""
        try:
            folder = os.path.join(self._files.project, cwd) if cwd else self._files.project
            if tool == "Bash":
                return self._bash(input, folder)
            if tool in READERS or tool in WRITERS:
                return self._file(tool, input, folder)
            return self._other(ALIASES.get(tool, tool), input)
        except LimitError as error:
            return reasons.over_limit(str(error))
        except Exception as error:
            return reasons.crashed(error)

    def runs(self, command: str, rule_text: str) -> bool:
        """Whether a deny rule such as `Bash(git commit *)` would deny this line. The engine's own rules play no part.

        So a line past a limit counts as a match, and one whose program can't be known does not.
        """
        rule = Rule.parse("deny", rule_text)
        if not names_tool(rule.tool, "Bash"):
            return False
        ruling = Engine([rule], self._files.project, self._files.home, ("/",)).judge("Bash", {"command": command})
        return ruling.action == "deny" and ruling.source != "scope.write"

    def commits(self, command: str) -> bool:
        """Whether this line makes a commit, so that the commit sensors are due."""
        return self.runs(command, "Bash(git commit *)")

    @cached_property
    def _shell(self) -> "Shell":
        from snaffle.rules.shell.decide import Shell  # A file tool does without it.

        rules = [rule for rule in self._for("Bash") if not rule.pattern.startswith(_BASH_PARAMETERS)]
        return Shell(rules, self._files)

    @cached_property
    def _bash_parameters(self) -> list[Rule]:
        return [r for r in self._for("Bash") if r.pattern.startswith(_BASH_PARAMETERS) and r.action != "allow"]

    def _for(self, *tools: str) -> list[Rule]:
        names = {name for name in {rule.tool for rule in self.rules} for tool in tools if names_tool(name, tool)}
        rules = [rule for rule in self.rules if rule.tool in names and not rule.default]
        return sorted(rules, key=lambda rule: _ORDER[rule.action])

    def _bash(self, input: Mapping[str, object], cwd: str) -> Ruling:
        command = input.get("command")
        if not isinstance(command, str):
            return reasons.malformed("Bash", "command")
        ruling = self._shell.decide(command, cwd)
        for rule in self._bash_parameters:
            from snaffle.rules.tools import meets_conditions

            if ruling.action != "deny" and meets_conditions(rule.pattern, input, strictly=False):
                return reasons.by_rule(rule, "This way of running a command", "Run it without that option.")
        return ruling

    def _file(self, tool: str, input: Mapping[str, object], cwd: str) -> Ruling:
        files, writes, searches = self._files, tool in WRITERS, tool in ("Grep", "Glob", "LS")
        given = (input.get("path") or ".") if searches else (input.get("file_path") or input.get("notebook_path"))
        if not isinstance(given, str | os.PathLike) or "\0" in str(given):
            return reasons.malformed(tool, "path" if searches else "file_path")
        if len(str(given)) > MAX_PATH:
            raise LimitError(f"its path is longer than {MAX_PATH:,} characters")
        path = os.path.join(cwd, _HOME.sub(lambda _: files.home, str(given)))
        if tool == "Glob":
            # The pattern can lead elsewhere: `../*`, `/etc/*`.
            pattern = _HOME.sub(lambda _: files.home, str(input.get("pattern", "")))
            path = os.path.join(path, os.path.dirname(WILD.split(pattern)[0]))
        paths = files.spellings(path)
        subject = f"{'Writing' if writes else 'Reading'} {files.name(paths)}"
        family, files = "Edit" if writes else "Read", files.at(paths[-1])

        whole = next((r for r in self._for(tool, family) if not r.pattern and not self._exempt(r, tool, paths)), None)
        if whole and whole.action == "deny":
            return reasons.denied(whole, subject, reasons.OTHER_WAY)
        if ruling := files.stop(_role(tool, paths[-1]), paths, lambda: subject):
            return ruling
        if tool == "Edit" and (rule := files.secret(paths)):  # Its result shows the lines around the change.
            return reasons.denied(rule, subject, reasons.SECRET)
        if tool == "Grep" and (ruling := self._search(input, paths[-1])):
            return ruling
        if rule := whole or files.ruled("allow", family).find(paths[-1:]):
            return reasons.by_rule(rule, subject, "")
        asks = any(rule.default and names_tool(rule.tool, tool) for rule in self.rules)
        if not writes and not asks and files.in_project(paths[-1]):
            return Ruling("allow", "Reading inside the project needs no rule.")
        return reasons.unmatched(subject[0].lower() + subject[1:])

    def _search(self, input: Mapping[str, object], root: str) -> Ruling | None:
        from snaffle.rules.searches import TextSearch, stop_search, type_globs

        globs = regex(r"(?:[^\s,{]|\{[^}]*\}?)+").findall(str(input.get("glob") or "")[:MAX_PATH])
        includes = [glob for glob in globs if glob[0] != "!"]
        if "type" in input:
            includes += type_globs([str(input["type"])])
        patterns = None if input.get("multiline") else [str(input.get("pattern", ""))]
        if input.get("output_mode") in ("files_with_matches", "count"):
            patterns = []  # No line is printed.
        search = TextSearch(
            patterns,
            [root],
            includes,
            [glob[1:] for glob in globs if glob[0] == "!"],
            skips_ignored=True,
            way_round="give a glob for the files that you want, such as *.py, or the glob !{}",
        )
        return stop_search(search, self._files, "The search")

    def _exempt(self, rule: Rule, tool: str, paths: tuple[str, ...]) -> bool:
        family = "Edit" if tool in WRITERS else "Read"
        patterns = {*rule.exempts(tool), *rule.exempts(family)}
        exceptions = [Rule("allow", "", "", family, pattern or "//**") for pattern in patterns]
        return bool(patterns and PathRules(exceptions, self._files.project, self._files.home).find(paths[-1:]))

    def _other(self, tool: str, input: Mapping[str, object]) -> Ruling:
        from snaffle.rules.tools import SUBJECTS, host_of, pattern_matches

        value = input.get(SUBJECTS.get(tool, ""))
        if tool == "WebFetch" and not (isinstance(value, str) and host_of(value)):
            return reasons.malformed(tool, "url")
        subject = f"{tool}({value!s:.200})" if value else tool
        for rule in self._for(tool):
            allows = rule.action == "allow"
            if pattern_matches(rule.pattern, tool, input, allows) and not any(
                pattern_matches(pattern, tool, input, not allows) for pattern in rule.exempts(tool)
            ):
                return reasons.by_rule(rule, subject, reasons.OTHER_WAY)
        return reasons.unmatched(subject)


def _role(tool: str, path: str) -> str:
    """What a file tool does, as `shell.programs` names it. Listing a folder shows no secret."""
    if tool not in WRITERS:
        return "u" if tool in ("Glob", "LS") else "r"
    examples = (path + ending for ending in (".example", ".sample", ".template", ".dist"))
    is_new_env = is_secret_name(path) and not os.path.lexists(path) and any(map(os.path.exists, examples))
    return "n" if is_new_env else "w"
