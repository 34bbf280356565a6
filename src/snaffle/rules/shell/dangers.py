"""Which commands could lose work. Ordinary calls fail this quick test, and never load `lost_work` or start git."""

from snaffle.rules.shell.effects import Effects
from snaffle.rules.shell.invocation import Access, Invocation

REMOVERS = {
    **dict.fromkeys(("rm", "unlink", "rimraf", "shred", "truncate", "find", "python", "node"), ""),
    "git rm": "--force",
    "rsync": "--delete",
}
"""The programs that destroy what they write or remove, each with the flags that make it so, if it needs one."""
DESTRUCTIVE = {
    **dict.fromkeys(("git checkout", "git restore", "git clean", "git stash drop", "git stash clear"), ""),
    **dict.fromkeys(("git update-ref", "git reflog expire", "git reflog delete", "git read-tree", "git config"), ""),
    **dict.fromkeys(("git filter-branch", "git filter-repo"), ""),
    **{f"{name} uninstall": "" for name in ("pre-commit", "prek", "lefthook", "husky")},
    **{f"git {name}": "--force" for name in ("branch", "checkout-index", "worktree remove")},
    **{f"git submodule {name}": "--force" for name in ("deinit", "update")},
    **{
        f"git {name}": "--abort --skip --no-verify -c --config-env"
        for name in ("commit", "merge", "pull", "rebase", "cherry-pick", "revert", "am")
    },
    **dict.fromkeys(("git stash", "git stash push"), "--all"),
    "git reset": "--hard --merge --keep",
    "git switch": "--force --force-create",
    "git tag": "--delete",
    "git push": "--force --force-with-lease --delete --mirror --prune --no-verify -c --config-env",
}
"""The commands that `lost_work` has to look at, each with the flags that make it destructive, if it needs one."""
HOOK_SWITCHES = (
    *("HUSKY", "HUSKY_SKIP_HOOKS", "SKIP", "PREK_SKIP", "LEFTHOOK", "LEFTHOOK_EXCLUDE", "SKIP_SIMPLE_GIT_HOOKS"),
    *("OVERCOMMIT_DISABLE", "GIT_CONFIG_COUNT", "GIT_CONFIG_PARAMETERS"),
)
"""Variables that turn commit hooks off."""


def removed_files(effects: Effects) -> dict[Invocation, list[Access]]:
    """The files whose content each call destroys. Moving a file, or writing a new version of it, is no removal."""
    found: dict[Invocation, list[Access]] = {}
    for access in effects.accesses:
        if (call := access.call) and access.role in "wx" and _is_among(call, REMOVERS) and "-empty" not in call.words:
            found.setdefault(call, []).append(access)
    return found


def may_lose_work(effects: Effects) -> bool:
    if any(_is_among(call, DESTRUCTIVE) for call in effects.calls) or not effects.variables.isdisjoint(HOOK_SWITCHES):
        return True
    written = (access.path for access in effects.accesses if access.role in "wx")
    return any("hooks" in path or ".husky" in path for path in written) or bool(removed_files(effects))


def _is_among(call: Invocation, table: dict[str, str]) -> bool:
    flags = table.get(call.arguments.name)
    return flags is not None and (not flags or call.arguments.has(flags))
