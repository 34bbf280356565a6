"""Whether this machine has the programs that a command needs. Nothing is run."""

import os
import re
import shutil
from collections.abc import Iterator

from snaffle.rules.shell.syntax import words_of
from snaffle.setup.ecosystems import SHELL_WORDS
from snaffle.setup.project import Project

LOCAL = (".venv/bin", "venv/bin", "node_modules/.bin")
LAUNCHED = r"(?:(?:uv|poetry|pdm|pipenv) run|npx|bunx|pnpm exec)(?: --no-install| --frozen| --locked)* ([a-z][\w.-]*)"
IN_PACKAGES = (
    r"\b(?:p?npm|yarn|bun)\b.*(?: -r\b|--recursive|--filter|workspaces?\b)|\bcd \S+ && (?:p?npm|yarn|npx|bun)\b"
)
"""A command that runs other packages' scripts, whose programs are not looked for one by one."""
CARGO_ADDS = ("clippy", "fmt", "nextest", "llvm-cov", "tarpaulin", "deny", "audit")


def lacking(command: str, project: Project, folder: str = "") -> list[str]:
    """The programs that are neither on the PATH nor installed in the project, or in the monorepo around it."""
    start = project.root / folder
    places = [
        str(at / place) for at in (start, *start.parents[: folder.count("/") + len(project.above)]) for place in LOCAL
    ]
    path = os.pathsep.join([*places, os.environ.get("PATH", os.defpath)])
    functions = re.findall(r"(?m)^(?:function +)?([\w-]+) *\(\)", command)
    needed = (name for line in command.split("\n") for name in _programs(line) if name not in functions)
    missing = [name for name in dict.fromkeys(needed) if not shutil.which(name, path=path)]
    folders = (*project.above, *(at for at in project.folders if at.count("/") <= 2))
    if re.search(IN_PACKAGES, command) and not any(project.has(f"{at}node_modules") for at in folders):
        missing.append("node_modules")
    return missing


def _programs(line: str) -> Iterator[str]:
    for words in words_of(line):
        if words[0] == "cd":
            return  # What follows may be installed there.
        if words[0] not in SHELL_WORDS and re.fullmatch(r"[a-z][\w.+-]*", words[0]):
            yield words[0]
        if launched := re.match(LAUNCHED, " ".join(words)):
            yield launched[1]
        if words[0] == "cargo" and words[1:] and words[1] in CARGO_ADDS:
            yield f"cargo-{words[1]}"
