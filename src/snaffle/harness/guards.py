"""The project's scripts that a hook or a sensor runs. Whoever can edit one can switch that guard off."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path

from snaffle.harness import layout
from snaffle.rules.limits import LimitError
from snaffle.rules.shell.syntax import flatten, parse
from snaffle.rules.shell.words import shown

PROJECT = re.compile(
    r"""\$\{\w+_PROJECT_DIR(:-[^}]*)?\}|\$\w+_PROJECT_DIR\b"""
    r"""|\$\{?PWD\b\}?|\$\((pwd|git rev-parse --show-toplevel)[^)]*\)"""
)
ROOT = "/@project@"
"""Stands for the project while a line is parsed, since its real path may hold spaces."""
INTERPRETER = re.compile(r"(python|pypy)[\d.]*|(ba|z|da|fi)?sh|node|deno|bun|tsx|ts-node|ruby|perl|php|pwsh|source|\.")
LAUNCHER = re.compile(r"if|then|else|do|!|\{|env|exec|time|timeout|nice|nohup|xargs|npx|uv|poetry|pipenv|pdm|pnpm|run")
SCRIPT = re.compile(r".*\.(py|sh|bash|zsh|[cm]?[jt]s|rb|pl|php|ps1)")


def scripts_run_by(command: str, root: Path) -> Iterator[str]:
    """The project's files that a command runs as programs. `ruff check app.py` leaves `app.py` open to edits."""
    folder = "."
    for words in _commands(PROJECT.sub(ROOT, command)):
        for word in _programs(words):
            path = posixpath.join(folder, word.replace(ROOT, str(root)))
            if not re.search(r"[$*{\n]", word):
                path = posixpath.relpath(posixpath.join(root, path), root)
                if layout.in_project(path):
                    yield path
        if words[0] == "cd" and words[1:]:
            folder = posixpath.join(folder, words[1].replace(ROOT, str(root)))


def _commands(line: str) -> Iterator[list[str]]:
    """The words of each command, and of those that it gives to a shell. A redirected input comes last, after `<`."""
    try:
        script, _ = parse(line)
    except LimitError:
        return
    for command in flatten(script):
        words = [shown(word) for word in command.words]
        for program, flag, code in zip(words, words[1:], words[2:], strict=False):
            if program.endswith("sh") and re.fullmatch(r"-\w*c", flag):
                yield from _commands(code)
        if words:
            yield [*words, *(shown(word) for pair in command.redirects if pair[0] == "<" for word in pair)]


def _programs(words: list[str]) -> Iterator[str]:
    interpreted = launched = shell = False
    for previous, word in zip(["", *words], words, strict=False):
        name = posixpath.basename(word)
        if interpreted and previous == "-m":
            yield word.replace(".", "/") + ".py"
            return
        if interpreted and (previous.startswith("<") or re.fullmatch(r"-\w*c" if shell else "-[ce]", previous)):
            if previous == "<":
                yield word
            return  # the program is given in place
        if INTERPRETER.fullmatch(name) and "=" not in word:
            interpreted, shell = True, name.endswith("sh")
        elif LAUNCHER.fullmatch(name):
            launched = True
        elif "=" in word or word.startswith(("-", "<")) or re.fullmatch(r"[\d.]+[smh]?", word):
            continue
        elif (
            "/" in word or (shell and previous.endswith("sh")) or ((interpreted or launched) and SCRIPT.fullmatch(word))
        ):
            yield word
            return
        elif not previous.startswith("-"):  # else the value of a launcher's option
            return
