"""The settings that make git in a view treat files as the user's git does."""

import os
import re
import shlex
import shutil
from contextlib import suppress
from pathlib import Path

from snaffle.errors import InputError
from snaffle.git import ask, git, names

IDENTITY = {"user.name": "snaffle", "user.email": "snaffle@localhost"}
CARRIED = re.compile(
    r"core\.(autocrlf|eol|safecrlf|filemode|ignorecase|symlinks|precomposeunicode|whitespace|checkroundtripencoding"
    r"|sparsecheckout|sparsecheckoutcone)|filter\..+\.(clean|smudge|process)|user\.(name|email)|i18n\.\w+"
    r"|merge\.renormalize|diff\.ignoresubmodules|submodule\..+\.ignore|status\.showuntrackedfiles"
)
# The view's files are copies, with other inodes and change times. Their times and sizes are the originals'.
OWN = {
    "core.checkstat": "minimal",
    "core.trustctime": "false",
    "gc.auto": "0",
    "core.attributesfile": ".git/info/global",
}


def copy_settings(project: Path, base: Path, excluded: list[str]) -> list[Path]:
    """Write the settings of the repository in `base`, and return the programs of filters that it will need."""
    pairs = (entry.partition("\n") for entry in names(ask(project, "config", "-z", "--list")))
    theirs = {key: value if newline else "true" for key, newline, value in pairs}
    settings = IDENTITY | {key: value for key, value in theirs.items() if CARRIED.fullmatch(key)} | OWN
    programs = []
    for name in {key[len("filter.") :].rpartition(".")[0] for key in settings if key.startswith("filter.")}:
        programs += _filter_programs(project, name, settings)
        # Otherwise git stores the unfiltered file when the filter fails, and that may be what the filter was to hide.
        settings = {f"filter.{name}.clean": "cat", f"filter.{name}.smudge": "cat"} | settings
        settings[f"filter.{name}.required"] = "true"
    (base / ".git/snaffle-config").write_bytes(os.fsencode("".join(map(_setting, settings, settings.values()))))

    paths = (word for name in ("exclude", "attributes", "sparse-checkout") for word in ("--git-path", f"info/{name}"))
    exclude, attributes, sparse = (_read(project / path) for path in ask(project, "rev-parse", *paths).split("\n"))
    home = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git")
    ignores, global_attributes = (
        _read(project / Path(theirs.get(key) or home / name).expanduser())
        for key, name in (("core.excludesfile", "ignore"), ("core.attributesfile", "attributes"))
    )
    # A mounted folder may be a link, which a pattern such as ".venv/" does not match.
    mounted = (os.fsencode("/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", path)) for path in excluded)
    files = {"attributes": attributes, "global": global_attributes, "sparse-checkout": sparse}
    files["exclude"] = b"\n".join([ignores, exclude, *mounted, b""])
    (base / ".git/info").mkdir(exist_ok=True)
    for name, content in files.items():
        (base / ".git/info" / name).write_bytes(content)
    return programs


def copy_index(project: Path, base: Path) -> None:
    """Copy the user's index, which knows the unchanged and skipped files, so that none is hashed or filtered again."""
    index, copy = project / ask(project, "rev-parse", "--git-path", "index"), base / ".git/index"
    copy.unlink(missing_ok=True)
    if not index.is_file():
        return
    shutil.copy2(index, copy)
    whole = ("-c", "core.splitIndex=false", "-c", "index.sparse=false", "-c", "core.untrackedCache=false")
    git(project, *whole, "update-index", "--no-split-index", "--force-write-index", env={"GIT_INDEX_FILE": str(copy)})


def _filter_programs(project: Path, name: str, settings: dict[str, str]) -> list[Path]:
    """The files outside the project that a filter names. A filter that is in use must have its program."""
    found = []
    for step in ("clean", "smudge", "process"):
        words = []
        with suppress(ValueError):
            words = shlex.split(settings.get(f"filter.{name}.{step}", ""))
        if not words or not re.fullmatch(r"[\w./~+ -]+", words[0]):
            continue
        program = Path(words[0]).expanduser()
        if shutil.which(project / program if "/" in words[0] else program):
            found += [Path(word) for word in words if word.startswith("/") and os.access(word, os.X_OK)]
        elif ask(project, "ls-files", "--cached", "--others", "--exclude-standard", f":(attr:filter={name})"):
            raise InputError(
                f'The git filter "{name}" of {project} needs the program {words[0]}, which is missing. '
                f"Install it, or remove the filter: git config --remove-section filter.{name}"
            )
    return [path for path in found if path.is_file()]


def _setting(key: str, value: str) -> str:
    def quoted(text: str) -> str:
        return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'

    section, _, rest = key.partition(".")
    subsection, _, name = rest.rpartition(".")
    if subsection:
        section += f" {quoted(subsection)}"
    return f"[{section}]\n\t{name} = {quoted(value)}\n"


def _read(file: Path) -> bytes:
    return file.read_bytes() if file.is_file() else b""
