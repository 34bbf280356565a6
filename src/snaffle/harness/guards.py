"""The project's scripts that a hook or a sensor runs. Whoever can edit one can switch that guard off."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path

from snaffle.harness import layout, lexing

PROJECT = re.compile(
    r"""\$\{\w+_PROJECT_DIR(:-[^}]*)?\}|\$\w+_PROJECT_DIR\b"""
    r"""|\$\{?PWD\b\}?|\$\((pwd|git rev-parse --show-toplevel)[^)]*\)"""
)
INTERPRETER = re.compile(r"(python|pypy)[\d.]*|(ba|z|da|fi)?sh|node|deno|bun|tsx|ts-node|ruby|perl|php|pwsh|source|\.")
LAUNCHER = re.compile(r"if|then|else|do|!|\{|env|exec|time|timeout|nice|nohup|xargs|npx|uv|poetry|pipenv|pdm|pnpm|run")
SCRIPT = re.compile(r".*\.(py|sh|bash|zsh|[cm]?[jt]s|rb|pl|php|ps1)")


def scripts_run_by(command: str, root: Path) -> Iterator[str]:
    """Only what stands where a program does: `ruff check app.py` must leave `app.py` open to the agent."""
    folder = "."
    for words in _commands(PROJECT.sub(lambda _: "\0", command)):
        for word in _programs(words):
            path = posixpath.join(folder, word.replace("\0", str(root)))
            if not re.search(r"[$*{\n]", word):
                path = posixpath.relpath(posixpath.join(root, path), root)
                if layout.in_project(path):
                    yield path
        if words[0] == "cd" and words[1:]:
            folder = posixpath.join(folder, words[1].replace("\0", str(root)))


def _commands(line: str) -> Iterator[list[str]]:
    try:
        tokens = lexing.tokens(line)
    except ValueError:
        tokens = line.split()
    words: list[str] = []
    for token in (*tokens, ";"):
        if token.strip(lexing.OPERATORS):
            if words[1:] and re.fullmatch(r"-\w*c", words[-1]) and words[-2].endswith("sh"):
                yield from _commands(token)
            words.append(token)
        elif words:
            yield words
            words = []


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
