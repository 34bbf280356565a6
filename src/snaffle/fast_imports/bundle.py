"""snaffle's own modules from one file, since finding and opening each one is most of what a hook call costs."""

# Paths stay strings: pathlib is slow to import.
# ruff: noqa: PTH103, PTH105, PTH116, PTH120, PTH123

import marshal
import os
import sys
from _frozen_importlib import ModuleSpec
from _frozen_importlib_external import SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any


def stamp(path: str) -> tuple[int, ...]:
    """A value that changes when the file does. It uses the change time, which no program can set."""
    try:
        status = os.stat(path)
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_ctime_ns


def read_cache(file: str, version: object) -> "Any":
    """What `write_cache` stored under this version, or None."""
    try:
        with open(file, "rb", buffering=0) as opened:
            found, value = marshal.loads(opened.read())
    except (OSError, EOFError, ValueError, TypeError):
        return None
    return value if found == version else None


def write_cache(file: str, version: "Any", value: "Any") -> None:
    """Store a value atomically. A failure is ignored: without its cache the hook is only slower."""
    draft = f"{file}.{os.getpid()}"
    try:
        os.makedirs(os.path.dirname(file), mode=0o700, exist_ok=True)
        with open(draft, "wb") as opened:
            opened.write(marshal.dumps((version, value)))
        os.replace(draft, file)
    except OSError:
        pass


class Bundle:
    """A finder for `sys.meta_path`. A module whose source has changed is left to the usual ones."""

    def __init__(self, file: str) -> None:
        self._file, self._version = file, (sys.version, __file__)
        self._modules: dict[str, tuple[str, tuple[int, ...], bytes]] = read_cache(file, self._version) or {}
        self._missed: list[str] = []

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        path, was, code = self._modules.get(name) or ("", (), b"")
        if not code or stamp(path) != was:
            if name.startswith("snaffle."):
                self._missed.append(name)
            return None
        spec = ModuleSpec(name, _Loader(name, path, code), origin=path)
        spec.has_location, spec.cached = True, ""
        if path.endswith("/__init__.py"):
            spec.submodule_search_locations = [os.path.dirname(path)]
        return spec

    def keep(self) -> None:
        """Add the modules that this process had to look for."""
        for name in self._missed:
            if (path := getattr(sys.modules.get(name), "__file__", None) or "").endswith(".py"):
                self._modules[name] = path, stamp(path), marshal.dumps(_compiled(path))
        if self._missed:
            write_cache(self._file, self._version, self._modules)


def _compiled(path: str) -> "CodeType":
    """A module's code, without docstrings and with annotations that are never evaluated."""
    flags = __import__("__future__").annotations.compiler_flag
    with open(path, "rb") as source:
        return compile(source.read(), path, "exec", flags, dont_inherit=True, optimize=2)  # type: ignore[no-any-return]


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, code: bytes) -> None:
        self.name, self.path, self._code = name, path, code

    def get_code(self, name: str | None) -> "CodeType":
        return marshal.loads(self._code)  # type: ignore[no-any-return]
