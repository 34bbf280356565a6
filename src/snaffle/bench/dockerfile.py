"""Reading a Dockerfile without a container engine: its work folder, its variables, and the files copied there."""

import json
import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from snaffle.bench.folders import Files, read_text
from snaffle.errors import InputError
from snaffle.sandbox.toolchains import SYSTEM

WORKDIR = "/app"


@dataclass(frozen=True)
class DockerfileEffects:
    workdir: str
    files: Files
    variables: dict[str, str]
    incomplete: bool
    """It runs commands, or copies files to other places."""


def follow(context: Path, workdir: str = "") -> DockerfileEffects:
    folder, incomplete = "/", False
    copied: dict[str, Path] = {}
    variables: dict[str, str] = {}
    for order, words in _orders(read_text(context / "Dockerfile")):
        if order == "FROM":
            folder, copied, variables = "/", {}, {}
        elif order == "WORKDIR" and words:
            folder = posixpath.normpath(posixpath.join(folder, words[0]))
        elif order == "ENV" and words:
            pairs = [word.split("=", 1) for word in words if "=" in word] or [[words[0], " ".join(words[1:])]]
            variables |= {name: value for name, value in pairs if name != "PATH" and "$" not in value}
        elif order in ("COPY", "ADD") and len(words) > 1 and not any(word.startswith("--from") for word in words):
            *sources, target = (word for word in words if not word.startswith("--"))
            copied |= _copies(context, sources, posixpath.join(folder, target))
        else:
            incomplete |= order in ("RUN", "COPY", "ADD")
    workdir = (workdir or folder).rstrip("/") or WORKDIR
    if any(f"{workdir}/".startswith(f"{top}/") for top in SYSTEM):
        raise InputError(f"Its work folder, {workdir}, can be made only in a container. Leave out --engine none.")
    inside = {path.removeprefix(f"{workdir}/"): file for path, file in copied.items() if path.startswith(f"{workdir}/")}
    return DockerfileEffects(workdir, Files(inside), variables, incomplete or len(inside) < len(copied))


def _orders(text: str) -> Iterator[tuple[str, list[str]]]:
    text = re.sub(r"\\[ \t]*\n", " ", re.sub(r"(?m)^[ \t]*#.*\n?", "", text))
    for order, rest in re.findall(r"(?m)^[ \t]*(\w+)[ \t]+(.*)", text):
        try:
            yield order.upper(), list(map(str, json.loads(rest))) if rest.startswith("[") else shlex.split(rest)
        except ValueError:
            yield order.upper(), []


def _copies(context: Path, sources: list[str], target: str) -> dict[str, Path]:
    copied: dict[str, Path] = {}
    for source in (posixpath.normpath(f"/{each}").lstrip("/") for each in sources):
        for path in sorted(context.glob(source)) if source else [context]:
            if not path.resolve().is_relative_to(context.resolve()):
                raise InputError(f"{path} is a link that leaves {context}. Put a copy there.")
            if path.is_dir():
                copied |= Files.under(path, f"{target}/").paths
            else:
                copied[f"{target}/{path.name}" if target.endswith(("/", "/.")) else target] = path
    return {"/" + posixpath.normpath(name).lstrip("/"): path for name, path in copied.items()}
