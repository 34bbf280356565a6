"""What each destructive git command would take. A function's answer completes "The command would…", or is empty."""

# Paths stay strings: pathlib is slow to import.
# ruff: noqa: PTH110, PTH118

import os

from snaffle.errors import SnaffleError
from snaffle.fast_imports import Callable, Sequence
from snaffle.rules.lost_work.repository import GitState, GitStates, UnsavedFile, describe, is_disposable, listed
from snaffle.rules.shell.effects import Effects
from snaffle.rules.shell.invocation import Invocation
from snaffle.rules.shell.words import HOLE
from snaffle.vendors import VENDORS

_ELSEWHERE = ("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE")
_WIRING = tuple(vendor.hook_file for vendor in VENDORS.values())
_DATABASES = (".db", ".sqlite", ".sqlite3")


class GitCall:
    """One git command, with the repository that it works on."""

    def __init__(self, call: Invocation, effects: Effects, repositories: GitStates) -> None:
        self.call, self.has, self.flags = call, call.arguments.has, call.arguments.flags
        self.operands = _operands(call)
        self.repositories, self._effects = repositories, effects

    def repository(self) -> GitState:
        """The repository that the command works on. Raises `NoRepositoryError` where there is nothing to lose."""
        if self.call.remote:
            raise SnaffleError("it runs on another machine or in a container")
        if self.has("--git-dir --work-tree") or not self._effects.variables.isdisjoint(_ELSEWHERE):
            raise SnaffleError("it names the repository by an option or a variable")
        if not (repository := self.repositories.at(self.call.folders[0])):
            raise NoRepositoryError
        return repository

    def earlier(self, *names: str) -> list[Invocation]:
        """The git commands of these names that the line runs first, in the same folder. They change the state."""
        calls = self._effects.calls[: self._effects.calls.index(self.call)]
        return [each for each in calls if each.arguments.name[4:] in names and each.folders == self.call.folders]

    def stashes(self) -> list[Invocation]:
        """The earlier commands that put the whole tree's work aside."""
        bare = [each for each in self.earlier("stash", "stash push") if not _operands(each)]
        return [each for each in bare + self.earlier("stash save") if not each.arguments.has("--patch --staged")]

    def is_stashed(self, untracked: bool) -> bool:
        sure = [each.arguments for each in self.stashes() if each.command.then == "&&"]
        return any(not untracked or arguments.has("--include-untracked --all") for arguments in sure)

    def current_ref(self) -> str:
        """The branch that the command will find checked out."""
        for each in reversed(self.earlier("checkout", "switch")):
            flags = each.arguments.flags
            created = [name for flag in ("-b", "-B", "--create", "--force-create") for name in flags.get(flag, ())]
            if (names := created or _operands(each)) and "--" not in flags and names[0] != "-":
                return f"refs/heads/{names[0]}"
        return self.repository().current_ref()

    def changes(self, paths: Sequence[str] = (), staged: bool = True) -> list[UnsavedFile]:
        """The uncommitted changes to tracked files. A path that can't be known stands for all."""
        if self.is_stashed(untracked=False):
            return []
        known = not self.has("--pathspec-from-file") and HOLE not in "".join(paths)
        work = self.repository().work(paths if known and paths else [":/"])
        added = bool(self.earlier("add"))
        return [each for each in work if each.modified or (staged and (each.staged or added))]

    def just_stashed(self) -> str:
        """The loss from dropping a stash that the same line makes."""
        if not (stashes := self.stashes()) or self.earlier("stash apply", "stash pop"):
            return ""
        untracked = stashes[-1].arguments.has("--include-untracked --all")
        return describe([each for each in self.repository().work([":/"]) if untracked or not each.untracked])

    def moves(self, ref: str, target: str) -> str:
        """The loss from pointing a ref at another commit."""
        if not (count := self.repository().stranded(ref, kept=[target])):
            return ""
        return f"drop {_commits(count)} from {_short(ref)} that no other branch or remote has"

    def deletes(self, refs: Sequence[str]) -> str:
        repository = self.repository()
        for ref in refs:
            if (count := repository.stranded(ref, going=refs)) and not repository.is_merged(ref):
                return f"delete {_short(ref)}, with {_commits(count)} that no other branch or remote has"
        return ""


class NoRepositoryError(Exception):
    """The command works on no repository, or on one in a temporary folder."""


def lost_by_git(call: Invocation, effects: Effects, repositories: GitStates) -> str:
    name, arguments = call.arguments.name.removeprefix("git "), call.arguments
    if name not in _COMMANDS or arguments.has("--help -h") or arguments.is_dry_run:
        return ""
    try:
        return _COMMANDS[name](GitCall(call, effects, repositories))
    except NoRepositoryError:
        return ""


def _reset(git: GitCall) -> str:
    if git.has("--merge"):
        return describe([each for each in git.changes() if each.staged])
    if not git.has("--hard --keep"):
        return ""
    loss = describe(git.changes()) if git.has("--hard") else ""
    return loss or (git.moves(git.current_ref(), git.operands[0]) if git.operands else "")


def _checkout(git: GitCall) -> str:
    """`git checkout`, and `git switch`, which takes no paths."""
    paths, source = git.flags.get("--"), git.operands
    if paths is not None:
        paths = [value for flag, value, _ in git.call.arguments.values if flag == "--"]
        source = source[: len(source) - len(paths)]
    elif git.call.arguments.name == "git checkout" and not git.has("-b -B --orphan"):
        first_is_path = bool(source) and _is_path(source[0], git.call.folders[0])
        paths, source = (source, []) if first_is_path else (source[1:], source[:1])
    if paths or git.has("--pathspec-from-file --patch"):
        return describe(git.changes(paths or (), staged=bool(source)))
    loss = describe(git.changes()) if git.has("--force") else ""
    for branch in (*git.flags.get("-B", ()), *git.flags.get("--force-create", ())):
        loss = loss or git.moves(f"refs/heads/{branch}", source[0] if source else "HEAD")
    return loss


def _restore(git: GitCall) -> str:
    if git.has("--staged") and not git.has("--worktree"):
        return ""
    return describe(git.changes(git.operands, staged=git.has("--staged")))


def _overwrite_all(git: GitCall) -> str:
    """`read-tree --reset -u` and `checkout-index --force`."""
    if git.has("--reset"):
        return describe(git.changes()) if git.has("-u") else ""
    return describe(git.changes(git.operands, staged=False)) if git.has("--force") else ""


def _reset_submodules(git: GitCall) -> str:
    work = git.changes(git.operands) if git.has("--force") else []
    return describe([each for each in work if os.path.exists(f"{git.repository().top}/{each.path}/.git")])


def _abort(git: GitCall) -> str:
    edited = git.repository().edited_since_conflict() if git.has("--abort --skip") else []
    return f"destroy the conflict resolutions in {listed(edited)}" if edited else ""


def _clean(git: GitCall) -> str:
    if git.is_stashed(untracked=True) and not git.has("-x -X"):
        return ""
    repository, unknown = git.repository(), HOLE in "".join(git.call.words)
    options: list[str] = ["-d", "-x"] if unknown else [flag for flag in ("-d", "-x", "-X") if flag in git.flags]
    if not unknown:
        options += [*(f"--exclude={pattern}" for pattern in git.flags.get("--exclude", ())), "--", *git.operands]
    flags = [word for word in git.call.words if word.startswith("-")]
    if sum(flag.startswith("--f") if flag.startswith("--") else flag.count("f") for flag in flags) > 1:
        options.insert(0, "-ff")  # Forced twice, it removes nested repositories too.
    said = repository.ask("clean", "--dry-run", *options).split("\n")
    names = [line.removeprefix("Would remove ") for line in said if line.startswith("Would remove ")]
    if not names:
        return ""
    # A name that git had to quote can't be given back to it.
    pathspecs = ["."] if names[500:] or any(name[0] == '"' for name in names) else [f":(literal){n}" for n in names]
    work = [each for each in repository.work(pathspecs, ignored=git.has("-x -X")) if each.untracked]
    work += [
        UnsavedFile(name, untracked=True) for name in names if name.endswith(_DATABASES) and not is_disposable(name)
    ]
    return describe(list(dict.fromkeys(work))) or _unwires(repository.folder, names)


def _unwires(folder: str, removed: Sequence[str]) -> str:
    files = (name for name in _WIRING if name.startswith(tuple(removed)) and os.path.exists(f"{folder}/{name}"))
    return next((f"take away {name}, and with it the agent's settings and hooks" for name in files), "")


def _stash(git: GitCall) -> str:
    if not git.has("--all"):
        return ""
    repository = git.repository()
    ignored = repository.names("ls-files", "--others", "--ignored", "--exclude-standard", "--directory")
    return _unwires(repository.folder, ignored)


def _stash_drop(git: GitCall) -> str:
    repository, name = git.repository(), (git.operands or ["0"])[0]
    stash = repository.commit(f"stash@{{{name}}}" if name.isdigit() else name)
    if git.stashes() or not stash or git.earlier("stash apply"):
        return git.just_stashed()
    changed = set(repository.differing(f"{stash}^1", stash))
    if changed.isdisjoint(repository.differing(stash)) and not repository.commit(f"{stash}^3"):
        return ""  # It was applied.
    return f'destroy the stash "{repository.ask("log", "-1", "--format=%s", stash):.100}"'


def _stash_clear(git: GitCall) -> str:
    stashes = git.repository().ask("stash", "list", "--format=%s").splitlines()
    return f"destroy the stashed work: {listed(stashes)}" if stashes else git.just_stashed()


def _branch(git: GitCall) -> str:
    if not git.has("--force") or git.has("--remotes") or not git.operands:
        return ""
    refs = [f"refs/heads/{name}" for name in git.operands]
    if git.has("--delete"):
        return git.deletes(refs)
    if git.has("--move --copy"):
        return git.moves(refs[-1], refs[0] if refs[1:] else "HEAD")
    return git.moves(refs[0], (git.operands[1:] or ["HEAD"])[0])


def _tag(git: GitCall) -> str:
    return git.deletes([f"refs/tags/{name}" for name in git.operands]) if git.has("--delete") else ""


def _update_ref(git: GitCall) -> str:
    if not git.operands:
        return ""
    ref = git.current_ref() if git.operands[0] == "HEAD" else git.operands[0]
    return git.deletes([ref]) if git.has("-d") else git.moves(ref, (git.operands[1:] or [ref])[0])


def _expire_reflog(git: GitCall) -> str:
    count = int(git.repository().ask("rev-list", "--count", "--reflog", "--not", "--branches", "--tags", "--remotes"))
    return f"forget {_commits(count)} that only the reflog or the stash holds" if count else ""


def _rewrite_history(git: GitCall) -> str:
    return "rewrite the whole history" if not git.has("--analyze") and git.repository().commit("HEAD") else ""


def _remove_worktree(git: GitCall) -> str:
    if not git.has("--force") or not git.operands:
        return ""
    name, folder = git.operands[-1], git.call.folders[0]
    path = name if HOLE in name else os.path.normpath(os.path.join(folder, name))
    # Git also takes the end of a worktree's path.
    trees = [path, *(tree for tree in git.repositories.files.trees if tree.endswith(f"/{name}"))]
    for tree in (tree for tree in trees if HOLE in tree or os.path.exists(f"{tree}/.git")):
        if (repository := git.repositories.at(tree)) and (loss := describe(repository.work())):
            return loss
    return ""


def _push(git: GitCall) -> str:
    if git.has("--mirror --prune"):
        git.repository()
        return "delete every branch of the remote that is not here"
    if not git.has("--force --force-with-lease --delete"):
        return ""
    repository, remote = git.repository(), (git.operands or ["origin"])[0]
    if git.has("--all"):
        return "overwrite every branch of the remote"
    current = _short(git.current_ref())
    for branch in (current if name in ("HEAD", "@") else name for name in git.operands[1:] or [current]):
        if HOLE in branch and ("--show-current" in branch or "--abbrev-ref HEAD" in branch):
            branch = current
        ref = f"refs/remotes/{remote}/{branch}"
        if branch in repository.default_branches():
            return f"{'delete' if git.has('--delete') else 'rewrite'} the default branch, {branch}, on the remote"
        if not repository.commit(ref) and git.has("--delete"):
            raise SnaffleError(f"this repository does not know what {branch} holds on {remote}")
        if git.has("--delete") and (count := repository.stranded(ref, [f"refs/heads/{branch}"])):
            if not repository.is_merged(ref):
                return f"delete {branch} on {remote}, with {_commits(count)} that no other branch has"
        elif git.has("--force") and (count := repository.stranded(ref)):
            return f"drop {_commits(count)} from {branch} on {remote} that no other branch has"
    return "" if git.operands[1:] else _push_to_upstream(repository, git.current_ref())


def _push_to_upstream(repository: GitState, ref: str) -> str:
    """The loss when a branch is set to push to the default branch, under another name."""
    target = repository.ask("for-each-ref", "--format=%(push:lstrip=3)", ref)
    return f"rewrite the default branch, {target}, on the remote" if target in repository.default_branches() else ""


def _operands(call: Invocation) -> list[str]:
    return call.arguments.operands[call.arguments.depth :]


def _is_path(word: str, folder: str) -> bool:
    return HOLE not in word and (word[:1] == ":" or "*" in word or os.path.lexists(os.path.join(folder, word)))


def _short(ref: str) -> str:
    return ref.split("/", 2)[-1] if ref.startswith("refs/") else ref


def _commits(count: int) -> str:
    return "1 commit" if count == 1 else f"{count:,} commits"


_COMMANDS: dict[str, Callable[[GitCall], str]] = {
    "reset": _reset,
    "checkout": _checkout,
    "switch": _checkout,
    "restore": _restore,
    "clean": _clean,
    "stash": _stash,
    "stash push": _stash,
    "stash drop": _stash_drop,
    "stash clear": _stash_clear,
    "branch": _branch,
    "tag": _tag,
    "update-ref": _update_ref,
    "worktree remove": _remove_worktree,
    "push": _push,
    **dict.fromkeys(("merge", "rebase", "cherry-pick", "revert", "am"), _abort),
    **dict.fromkeys(("read-tree", "checkout-index"), _overwrite_all),
    **dict.fromkeys(("submodule deinit", "submodule update"), _reset_submodules),
    **dict.fromkeys(("reflog expire", "reflog delete"), _expire_reflog),
    **dict.fromkeys(("filter-branch", "filter-repo"), _rewrite_history),
}
