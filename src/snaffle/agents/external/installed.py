"""Finding an agent's program on this machine, and showing it to a sandbox."""

import re
import shlex
import shutil
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from snaffle.agents.external.launch import provider_keys
from snaffle.agents.session import Session
from snaffle.errors import InputError
from snaffle.vendors import Vendor

VERSION = re.compile(r"(\d+)\.(\d+)\.(\d+)")


async def ready(session: Session, vendor: Vendor) -> str:
    """The start of a shell line that runs the program in the session's sandbox. It is never run outside."""
    install = f"npm install -g {vendor.package}"
    if not (found := shutil.which(vendor.name)):
        raise InputError(f"{vendor.title} is not installed: there is no `{vendor.name}` on the PATH. Run: {install}")
    path = Path(found).resolve()
    session.sandbox.reconfine(read=_parts(path, vendor.name), withhold=provider_keys(session))
    # A version manager's shim goes by the name that it is called.
    start = f"exec -a {vendor.name} {shlex.quote(str(path))}"
    # Asking can take seconds, so a file that has passed is not asked again.
    stamp = repr((path, path.stat().st_ctime_ns, vendor.oldest))
    passed = session.journal.store.folder / "agents" / sha256(stamp.encode()).hexdigest()[:16]
    if not passed.exists():
        said = await session.sandbox.run(f"{start} --version")
        if said.status or not (version := VERSION.search(said.stdout)):
            cause = "it timed out" if said.timed_out else session.clip((said.stderr or said.stdout).strip())
            raise InputError(
                f"{vendor.title} ({path}) does not start in the sandbox: {cause or 'it names no version'}. "
                f"Add the folders that it needs to scope.read, or run: {install}"
            )
        if _number(version[0]) < _number(vendor.oldest):
            raise InputError(f"{vendor.title} {version[0]} is too old: snaffle needs {vendor.oldest}. Run: {install}")
        with suppress(OSError):
            passed.parent.mkdir(exist_ok=True)
            passed.touch()
    return start


def _parts(path: Path, name: str) -> list[Path]:
    """The files that a program needs: an npm package's neighbours, or a lone program's helpers, named after it."""
    packages = [folder for folder in path.parents if folder.name == "node_modules"]
    return packages[-1:] or [path, *path.parent.glob(f"{name}-*")]


def _number(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]
