"""Whether a path or a command that the instructions name is still there."""

import posixpath
import re
from collections.abc import Iterator
from functools import cached_property
from urllib.parse import unquote

from snaffle.harness.formats import markdown
from snaffle.harness.formats.documents import nearest
from snaffle.rules.shell.syntax import words_of
from snaffle.setup.ecosystems import COMMON_PROGRAMS, ECOSYSTEMS, SHELL_WORDS
from snaffle.setup.own_commands import scripts
from snaffle.setup.project import Project

LINK = re.compile(r"\]\(<?([^)\s>#?]+)[^)]*\)")
PATH = re.compile(r"(?:\.{1,2}/)*\.?[\w-]+(?:/[\w.@-]+)+/?|(?:\./)?\.?[\w-]+/|\./[\w.-]+")
FILE = re.compile(r"\w[\w.-]*\.(?:md|toml|ya?ml|json|sh|py|cfg|ini|[cm]?[jt]sx?|go|rs|rb|java|kt|swift|sql|css|vue)")
USUAL_FOLDERS = ("src", "lib", "docs", "doc", "scripts", "tests", "test", ".claude", ".github", ".")
STAND_IN = re.compile(r"(?i)(?<![a-z])(?:path/to|foo|bar|example|my|your|some|xxx|name|yyyy|slug|new)(?![a-z])|\.\.\.")
WELL_KNOWN = (
    *("AGENTS.md", "CLAUDE.md", "CLAUDE.local.md", "GEMINI.md", "SKILL.md", "README.md", "index.md", "package.json"),
    *("config.json", "config.yaml", "config.toml", "settings.json", "setup.py", "index.ts", "__init__.py"),
)
"""Names that stand for a kind of file as often as for one file."""
SCRIPT = re.compile(r"(?:npm|pnpm|yarn|bun) run(?:-script)? (\w[\w:-]*)(?: |$)|npm (test)(?: |$)")
TARGET = re.compile(r"(make|just) (\w[\w-]*)(?: |$)")
RECIPES = {"make": "Makefile makefile GNUmakefile *.mk", "just": "justfile Justfile .justfile *.just"}
TOOLS = {tool.command.removeprefix("{exec}").split()[0] for ecosystem in ECOSYSTEMS for tool in ecosystem.tools}


def links(text: str) -> Iterator[str]:
    """The relative targets of a line's links."""
    for target in LINK.findall(markdown.SPAN.sub("", text)):
        if not re.search(r"^[/~]|[:${<]", target) and re.search(r"[./]", target):
            yield unquote(target)


class References:
    """Looks up paths and commands. When in doubt they exist, since false alarms get a linter switched off."""

    def __init__(self, project: Project) -> None:
        self._project = project

    def exists(self, path: str, folder: str) -> bool:
        """Whether a path exists from the root, in `folder` or as the end of another. An ignored one always does."""
        for name in (posixpath.normpath(path), posixpath.normpath(posixpath.join(folder, path))):
            if self._project.has(name) or self._project.ignores(name) or self._project.ignores(f"{name}/"):
                return True
        return f"/{posixpath.normpath(path)}/" in self._listing

    def dead_path(self, word: str, folder: str, pointed_to: bool = False) -> str:
        """What to do about a word that surely is a path of this project, and leads nowhere. Empty for any other.

        A word that only looks like a path may be about a user's files, a URL or a tool's output. So it needs a sign
        that it is ours: git has removed it, its folder is here, a file has nearly that name, or it is `pointed_to`.
        """
        word = re.sub(r"(::\w.*|:\d+(-\d+)?|#\S*)$", "", word)
        if STAND_IN.search(word) or not (FILE.fullmatch(word) or PATH.fullmatch(word)) or self.exists(word, folder):
            return ""
        path, name = posixpath.normpath(word), posixpath.basename(word)
        if "/" not in word and (name in WELL_KNOWN or name.endswith(".js") or re.search(r"\d{4}", name)):
            return ""  # A kind of file, a product such as Node.js, or an example of what a tool writes.
        places = {path, posixpath.normpath(posixpath.join(folder, path))}
        if "/" in word:
            removed = any(f"{gone}/".startswith(f"{place}/") for gone in self._project.deleted for place in places)
        else:
            removed = any(posixpath.basename(gone) == path for gone in self._project.deleted)
        is_file, top = bool(FILE.fullmatch(name)), word.partition("/")[0]
        meant = self._meant(path) if is_file else ""
        if "/" in word:
            familiar = top in USUAL_FOLDERS or any(self._project.has(at + top) for at in ("", f"./{folder}/"))
        else:
            familiar = bool(meant)
        if not (removed or (is_file and name not in WELL_KNOWN and (familiar or pointed_to))):
            return ""
        return f"Did you mean {meant}?" if meant else "Correct it, or remove it."

    def _meant(self, path: str) -> str:
        """The one file that has this name in another folder, or nearly this name."""

        def plain(name: str) -> str:
            stem, extension = posixpath.splitext(name.lower())
            return re.sub(r"[-_.]|s$", "", stem) + extension.replace("yml", "yaml").rstrip("x")

        name = plain(posixpath.basename(path))
        found = [at + each for at, names in self._project.folders.items() for each in names if plain(each) == name]
        return found[0] if len(found) == 1 else ""

    def command_faults(self, line: str, folder: str, surely: bool) -> Iterator[tuple[str, str]]:
        """A line's faults, each after its check. `surely` says that it is a command, whatever its first word."""
        for words in words_of(line):
            program, text = words[0], " ".join(words)
            if program == "cd" and words[1:]:
                if not self.exists(words[1], folder):
                    return  # What follows is about another project.
                folder = posixpath.join(folder, words[1])
            if match := SCRIPT.match(text):
                name = match[1] or match[2]
                # These two also run a package's program by its name.
                is_program = program in ("yarn", "bun") and self._runs(name)
                if name not in self._scripts and not STAND_IN.search(name) and not is_program:
                    yield "dead-command", f'no package.json has the script "{name}".{_hint(name, self._scripts)}'
            elif match := TARGET.match(text):
                targets = self._targets(match[1])
                if targets is not None and match[2] not in targets and (surely or targets):
                    yield "dead-command", f'{match[1]} has no target "{match[2]}".{_hint(match[2], targets)}'
            # Other operands may be files that the command makes.
            given = re.match(r"(?:\w+ run )?(?:python[\d.]*|node|bash|sh|pytest|source) (\S+)", text)
            if not given and "/" not in program:
                continue
            path = given[1] if given else program
            if fix := self.dead_path(path, folder, pointed_to=surely and bool(given)):
                yield "dead-path", f"{path} does not exist. {fix}"

    def _runs(self, program: str) -> bool:
        local = (f"{place}/{program}" for place in (".venv/bin", "venv/bin", "node_modules/.bin"))
        known = program in COMMON_PROGRAMS or program in SHELL_WORDS or program in TOOLS
        return known or any(map(self._project.has, local)) or self._project.mentions(program)

    def _targets(self, runner: str) -> set[str] | None:
        """The targets of `make` or `just`. None where they can't all be known."""
        project = self._project
        text = "\n".join(project.text(path) for at in project.folders for path in project.find(RECIPES[runner], at))
        heads = re.findall(r"(?m)^(?:alias )?@?([^\s#][^:\n]*):", text)
        if re.search(r"(?m)^(-?include|mod|import) |^%:|^\$[({][^=\n]*:(?!=)", text) or project.has("CMakeLists.txt"):
            return None
        return {name for head in heads for name in head.split()}

    @cached_property
    def _scripts(self) -> set[str]:
        manifests = (path for folder in self._project.folders for path in self._project.find("package.json", folder))
        return {name for path in manifests for name in scripts(self._project, path)}

    @cached_property
    def _listing(self) -> str:
        return "\n".join(f"/{at}{name}/" for at, names in self._project.folders.items() for name in ("", *names))


def _hint(name: str, known: set[str]) -> str:
    meant = nearest(name, sorted(known), cutoff=0.6)
    return f' Did you mean "{meant}"?' if meant else " Correct the command, or remove it."
