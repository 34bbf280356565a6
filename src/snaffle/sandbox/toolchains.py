"""The programs that a sandbox can run: which folders hold them, and the environment that finds them."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from snaffle.workspace.copy import Workspace

PYTHON = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
"""The interpreter behind snaffle's own virtual environment."""

SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/nix/store", "/gnu/store"),
    *("/sys/devices/system/cpu", "/home/linuxbrew/.linuxbrew", "/System", "/Library/Developer", "/Library/Frameworks"),
)

# By variable: the default folder under the home folder, and the parts of it that hold programs and no credentials.
TOOLCHAINS = {
    "PYENV_ROOT": (".pyenv", ("bin", "libexec", "plugins", "pyenv.d", "shims", "version", "versions")),
    "UV_PYTHON_INSTALL_DIR": (".local/share/uv/python", (".",)),
    "UV_TOOL_DIR": (".local/share/uv/tools", (".",)),
    "PIPX_HOME": (".local/share/pipx", ("venvs", "shared")),
    "NVM_DIR": (".nvm", ("versions", "alias", "nvm.sh")),
    "VOLTA_HOME": (".volta", ("bin", "tools")),
    "BUN_INSTALL": (".bun", ("bin",)),
    "COREPACK_HOME": (".cache/node/corepack", (".",)),
    "PNPM_HOME": (".local/share/pnpm", ("pnpm", "bin", ".tools", "global", "nodejs")),
    "FNM_DIR": (".local/share/fnm", ("node-versions", "aliases")),
    "POETRY_HOME": (".local/share/pypoetry", ("bin", "venv")),
    "POETRY_VIRTUALENVS_PATH": (".cache/pypoetry/virtualenvs", (".",)),
    "WORKON_HOME": (".local/share/virtualenvs", (".",)),
    "CARGO_HOME": (".cargo", ("bin", "registry", "git/checkouts")),
    "RUSTUP_HOME": (".rustup", ("toolchains", "update-hashes", "settings.toml")),
    "GOPATH": ("go", ("bin", "pkg/mod")),
    "SDKMAN_DIR": (".sdkman", ("candidates",)),
    "RBENV_ROOT": (".rbenv", ("bin", "libexec", "shims", "version", "versions")),
    "ASDF_DATA_DIR": (".asdf", ("bin", "lib", "installs", "plugins", "shims")),
    "MISE_DATA_DIR": (".local/share/mise", ("installs", "shims")),
}
PREFIX = ("bin", "lib", "lib64", "libexec", "include", "pyvenv.cfg")
PASSED = ("LANG", "LC_ALL", "TZ", "JAVA_HOME", "GOROOT")
LINKED = ("uv", "uvx", "poetry", "pdm", "hatch", "node", "npm", "npx", "pnpm", "yarn", "corepack", "bun", "deno")
"""Programs that are often links to somewhere else."""

# The dependencies are mounted as they are installed, so no tool is to check them against a registry first.
PNPM_AS_INSTALLED = {
    "pnpm_config_verify_deps_before_run": "false",
    "pnpm_config_pm_on_fail": "ignore",
    "npm_config_verify_deps_before_run": "false",
    "npm_config_manage_package_manager_versions": "false",
}
OFFLINE = {
    "UV_OFFLINE": "1",
    "npm_config_offline": "true",
    "pnpm_config_offline": "true",
    "npm_config_update_notifier": "false",
    "COREPACK_ENABLE_NETWORK": "0",
    "CARGO_NET_OFFLINE": "true",
    "GOPROXY": "off",
}
"""Without a network, tools use what they have, and fail at once where they would retry for minutes."""


def folders(workspace: Workspace) -> list[Path]:
    """What to show, read-only, so that the programs on the PATH work."""
    found = [*map(Path, SYSTEM), *_prefix(Path(sys.base_prefix)), *_prefix(PYTHON.parent.parent)]
    for variable, (_, parts) in TOOLCHAINS.items():
        if (root := _root(variable)).is_dir():
            found += [root / part for part in parts]
    found += [Path(os.environ[name]) for name in ("JAVA_HOME", "GOROOT") if os.environ.get(name)]
    for folder in _path(workspace):
        if (venv := folder.parent / "pyvenv.cfg").is_file():
            found += [*_prefix(folder.parent), *_interpreter(venv)]
        elif (folder.parent / "conda-meta").is_dir():
            found += _prefix(folder.parent)
        elif folder.name in ("bin", "sbin"):
            found.append(folder)
        elif folder.parts[-2:] == ("node_modules", ".bin"):
            found.append(folder.parent)
    search = os.pathsep.join(map(str, _path(workspace)))
    found += [
        part for name in LINKED if (program := shutil.which(name, path=search)) for part in _installation(program)
    ]
    # A careless PATH or variable must not open the home folder.
    too_wide = {Path.home(), *Path.home().parents}
    return [path for path in found if path.is_absolute() and path not in too_wide]


def is_shown_anyway(folder: Path) -> bool:
    """Whether this is a virtual environment on the user's PATH that holds nothing but what was installed in it."""
    if not (folder / "pyvenv.cfg").is_file() or str(folder / "bin") not in os.get_exec_path():
        return False
    installed = (*PREFIX, "share", "CACHEDIR.TAG", ".gitignore")
    return all(each.name in installed or (each.is_file() and not each.stat().st_size) for each in folder.iterdir())


def environment(workspace: Workspace, offline: bool = True) -> dict[str, str]:
    env = {"LANG": "C.UTF-8", "TERM": "dumb", "PAGER": "cat", "GIT_EDITOR": "true", "GIT_TERMINAL_PROMPT": "0"}
    env |= {name: os.environ[name] for name in PASSED if name in os.environ}
    env |= {variable: str(root) for variable in TOOLCHAINS if (root := _root(variable)).is_dir()}
    if offline:
        env |= OFFLINE
    if venvs := _venvs(workspace):
        env |= {"UV_NO_SYNC": "1", "UV_PROJECT_ENVIRONMENT": str(venvs[0])}
    if any(f"{prefix}pnpm-lock.yaml" in workspace.view.files for prefix in ("", workspace.prefix)):
        env |= PNPM_AS_INSTALLED
    return env | {"PATH": os.pathsep.join(map(str, _path(workspace)))}


def _root(variable: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / TOOLCHAINS[variable][0])


def _prefix(folder: Path) -> list[Path]:
    """The parts of an installation prefix that hold programs. One such as `~/.local` also holds the user's data."""
    return [folder / part for part in PREFIX]


def _installation(program: str) -> list[Path]:
    """What a program needs, where it is a link into a Node package or a virtual environment."""
    real = Path(program).resolve()
    if "node_modules" in real.parts:
        return [Path(*real.parts[: real.parts.index("node_modules") + 1])]
    if (venv := real.parent.parent / "pyvenv.cfg").is_file():
        return [*_prefix(venv.parent), *_interpreter(venv)]
    return [real]


def _interpreter(venv: Path) -> list[Path]:
    for line in venv.read_text(errors="replace").splitlines():
        key, _, value = line.partition("=")
        if key.strip() == "home":
            return [*_prefix(Path(value.strip()).parent), *_prefix((venv.parent / "bin/python").resolve().parents[1])]
    return []


def _venvs(workspace: Workspace) -> list[Path]:
    """The project's virtual environments, and then those of its monorepo."""
    names = (prefix + name for prefix in (workspace.prefix, "") for name in (".venv", "venv"))
    return [workspace.top / name for name in names if name in workspace.manifest.mounted]


def _path(workspace: Workspace) -> list[Path]:
    own = [venv / "bin" for venv in _venvs(workspace)]
    inherited = [Path(part) for part in os.environ.get("PATH", "").split(os.pathsep) if part.startswith("/")]
    direct = (folder for part in inherited for folder in _past_shims(part, workspace.path))
    return list(dict.fromkeys([*own, *direct, PYTHON.parent, *map(Path, ("/usr/local/bin", "/usr/bin", "/bin"))]))


def _past_shims(folder: Path, project: Path) -> Iterator[Path]:
    """A folder of the PATH, or for pyenv's shims the folders that they would choose. A shim costs ten Python starts."""
    root = folder.parent
    if folder.name != "shims" or not (root.name == ".pyenv" or root == _root("PYENV_ROOT")):
        yield folder
        return
    versions = os.environ.get("PYENV_VERSION", "").replace(":", " ").split()
    for file in (*(parent / ".python-version" for parent in (project, *project.parents)), root / "version"):
        with suppress(OSError, UnicodeError):
            versions = versions or file.read_text().split()
    for version in versions:
        if "/" not in version:
            matches = [root / "versions" / version, *sorted(root.glob(f"versions/{version}.*"), reverse=True)]
            yield from [match / "bin" for match in matches if match.is_dir()][:1]
