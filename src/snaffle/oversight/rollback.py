"""Take a project's harness back to an earlier version, without giving up a guard that a person has added since.

Every write goes through the project's `History`.
"""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from snaffle.errors import SnaffleError
from snaffle.harness import Harness, layout
from snaffle.harness.formats.tables import TomlFile
from snaffle.harness.settings import AlertSettings
from snaffle.oversight.metrics import measure
from snaffle.oversight.self_approval import require_other_than
from snaffle.oversight.versions import KEPT, Version, Versions
from snaffle.store import Store
from snaffle.workspace.history import ConflictError, History

RESTORED_SETTINGS = ("agent", "model", "small_model", "tools", "memory")
"""The keys of `snaffle.toml` that go back. The others are guards."""


def roll_back(store: Store, harness: Harness, alert: AlertSettings) -> str:
    """Restore the last version that was within an alert's limit, and say what came of it."""
    earlier = (each for each in Versions(store, harness.root).history(KEPT) if each.id != harness.id)
    good = next((each for each in earlier if measure(store, harness.root, alert, version=each.id).is_within), None)
    try:
        if not good:
            raise SnaffleError(f"no other version has had {alert.runs} runs within the limit")
        if _reloaded(harness) != harness:
            raise SnaffleError("its files have changed since")
        files = _restore(store, harness, good)
        if not files:
            raise SnaffleError(f"it differs from the good version {good.id[:12]} only in what a rollback leaves alone")
    except SnaffleError as error:
        return f"The harness was not rolled back: {str(error).removesuffix('.')}."
    return (
        f"The harness was rolled back from {harness.id[:12]} to {good.id[:12]} ({', '.join(files)}). "
        f"To reverse that: snaffle alerts restore {harness.id[:12]}"
    )


def restore(store: Store, harness: Harness, prefix: str) -> tuple[Version, list[str]]:
    """Restore the version that a person names. Gives that version, and the files that changed."""
    require_other_than("", harness.root)
    version = Versions(store, harness.root).find(prefix)
    return version, _restore(store, harness, version)


def _restore(store: Store, harness: Harness, version: Version) -> list[str]:
    versions, history = Versions(store, harness.root), History(store.folder, harness.root)
    wanted = versions.files(version.id)
    versions.remember(harness, "")  # Today's files may have had no run yet.
    # What `apply` wrote goes out whole, hooks and sensors too, since those were the improver's.
    for revision in reversed(history.list("apply")):
        if revision.time > version.last:
            with suppress(ConflictError):  # Then nothing is written, and what follows does the rest.
                history.undo(revision.id)
    history.write("rollback", _files(_reloaded(harness), wanted), summary=f"the harness of {version.id[:12]}")
    now = _reloaded(harness).files
    return sorted(path for path in {*now, *harness.files} if now.get(path) != harness.files.get(path))


def _reloaded(harness: Harness) -> Harness:
    return Harness.load(harness.root).with_agent(harness.origin.agent)


def _files(today: Harness, wanted: Mapping[str, bytes]) -> dict[Path, bytes | None]:
    """The content that each file goes back to. None deletes it."""
    guards = tuple(f"{path}/" for path in (*today.protected, *layout.HOOK_SCRIPTS))
    paths = (path for path in {*today.files, *wanted} if _is_harness_file(path) and not f"{path}/".startswith(guards))
    contents = {today.origin.real(path): wanted.get(path) for path in sorted(paths)}
    settings = _settings(today.files.get(layout.SETTINGS), wanted.get(layout.SETTINGS))
    contents[today.origin.real(layout.SETTINGS)] = settings
    inside = (path for path in contents if (today.root / path).resolve().is_relative_to(today.root))
    return {Path(path): contents[path] for path in inside if layout.in_project(path)}


def _is_harness_file(path: str) -> bool:
    """Whether a file is the harness's own. One that the instructions only import, such as a README, is not."""
    own = Path(path).name in layout.INSTRUCTION_NAMES or path.partition("/")[0] in layout.AGENT_FOLDERS
    return own and layout.in_project(path)


def _settings(today: bytes | None, wanted: bytes | None) -> bytes | None:
    """Today's `snaffle.toml`, with the restored keys as they were."""
    file = TomlFile(layout.SETTINGS, today or b"")
    then = TomlFile(layout.SETTINGS, wanted or b"").data
    differing = [key for key in RESTORED_SETTINGS if file.data.get(key) != then.get(key)]
    for key in differing:
        if key in then:
            file.set((key,), then[key])
        else:
            file.remove((key,))
    return file.content if differing else today
