"""Take a project's harness back to an earlier version, without giving up a guard that a person has added since."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import tomlkit

from snaffle.errors import SnaffleError
from snaffle.harness import Harness, layout
from snaffle.harness.formats.documents import decode
from snaffle.harness.settings import AlertSettings
from snaffle.oversight.metrics import measure
from snaffle.oversight.versions import KEPT, Version, Versions
from snaffle.store import Store
from snaffle.workspace.history import ConflictError, History
from snaffle.workspace.project_tree import ProjectTree
from snaffle.workspace.tree import Change, Entry

WAYS_OF_WORKING = ("agent", "model", "small_model", "tools", "memory")
"""The keys of `snaffle.toml` that go back. The others are guards."""


def roll_back(store: Store, harness: Harness, alert: AlertSettings) -> str:
    """Restore the last harness version that was within this alert's limit, and say what came of it."""
    versions = Versions(store, harness.root)
    earlier = (each for each in versions.history(KEPT) if each.id != harness.id)
    good = next((each for each in earlier if measure(store, harness.root, alert, version=each.id).is_within), None)
    try:
        if not good:
            raise SnaffleError(f"no other version has had {alert.runs} runs within the limit")
        if _today(harness) != harness:
            raise SnaffleError("its files have changed since")
        if not (files := restore(store, harness, good)):
            raise SnaffleError(f"it differs from the good version {good.id[:12]} only in what a rollback leaves alone")
    except SnaffleError as error:
        return f"The harness was not rolled back: {str(error).removesuffix('.')}."
    return (
        f"The harness was rolled back from {harness.id[:12]} to {good.id[:12]} ({', '.join(files)}). "
        f"To reverse that: snaffle alerts restore {harness.id[:12]}"
    )


def restore(store: Store, harness: Harness, version: Version) -> list[str]:
    """Restore a harness version, and return the files that changed. What they held is kept as a version too."""
    project, versions = harness.root, Versions(store, harness.root)
    history, wanted = History(store.folder, project), versions.files(version.id)
    versions.remember(harness, "")
    # What `apply` wrote goes out whole, hooks and sensors too, since those were the improver's.
    for revision in reversed(history.list("apply")):
        if revision.time > version.last:
            with suppress(ConflictError):  # Then nothing is written, and what follows does the rest.
                history.undo(revision.id)
    history.record("rollback", _changes(_today(harness), wanted), summary=f"the harness of {version.id[:12]}")
    now = _today(harness).files
    return sorted(path for path in {*now, *harness.files} if now.get(path) != harness.files.get(path))


def _today(harness: Harness) -> Harness:
    return Harness.load(harness.root).with_agent(harness.origin.agent)


def _changes(today: Harness, wanted: Mapping[str, bytes]) -> Iterator[Change]:
    tree, guards = ProjectTree(today.root), tuple(f"{path}/" for path in (*today.protected, *layout.HOOK_SCRIPTS))
    paths = (
        path for path in {*today.files, *wanted} if _is_the_harness_own(path) and not f"{path}/".startswith(guards)
    )
    contents = {today.origin.real(path): wanted.get(path) for path in sorted(paths)}
    contents[today.origin.real(layout.SETTINGS)] = _settings(
        today.files.get(layout.SETTINGS), wanted.get(layout.SETTINGS)
    )
    for path, content in contents.items():
        if not layout.in_project(path):
            continue
        before = tree.read(path)
        if content != (before.content if before else None):
            yield Change(path, before, None if content is None else Entry.of(content, like=before))


def _is_the_harness_own(path: str) -> bool:
    """Whether a file belongs to the harness. One that the instructions only import, such as a README, does not."""
    own = Path(path).name in layout.INSTRUCTION_NAMES or path.partition("/")[0] in layout.AGENT_FOLDERS
    return own and layout.in_project(path)


def _settings(today: bytes | None, wanted: bytes | None) -> bytes | None:
    document, then = (tomlkit.parse(decode(layout.SETTINGS, content or b"")) for content in (today, wanted))
    differing = [key for key in WAYS_OF_WORKING if document.unwrap().get(key) != then.unwrap().get(key)]
    for key in differing:
        if key in then:
            document[key] = then.unwrap()[key]
        else:
            del document[key]
    return tomlkit.dumps(document).encode() if differing else today
