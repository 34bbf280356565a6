"""Making a workspace's baseline: the project's files and history, without what the agent may not see."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from snaffle.errors import InputError
from snaffle.git import ask, git
from snaffle.secrets import is_secret_content, is_secret_name, learn_file, setting_names
from snaffle.workspace import agent_git, checkout, copying, git_settings
from snaffle.workspace.agent_git import AgentGit, Versions
from snaffle.workspace.copying import Listing, Secrecy
from snaffle.workspace.tree import Entry, PathTest, Tree, parents, split


def top_of(project: Path, hidden: Sequence[Path]) -> Path:
    """The top of the repository of which the project is a package, or else the project itself."""
    if (project / ".git").exists() or not (found := ask(project, "rev-parse", "--show-toplevel")):
        return project
    top = Path(found).resolve()
    # A repository of dotfiles is no monorepo, and nor is one in which the project just happens to lie.
    if top not in project.parents or Path.home().resolve().is_relative_to(top) or not ask(project, "ls-files", "-z"):
        return project
    return project if any(project.is_relative_to(path) and path.is_relative_to(top) for path in hidden) else top


def hiding(top: Path, hidden: Sequence[Path]) -> PathTest:
    """A test of whether a path from `top` lies in one of the hidden folders."""
    tops = tuple(f"{path.relative_to(top)}/" for path in hidden if top in path.parents)
    return (lambda path: f"{path}/".startswith(tops)) if tops else lambda _: False


@dataclass(frozen=True)
class BaselineSource:
    """What a baseline is made from."""

    top: Path
    hidden: Sequence[Path]
    secrecy: Secrecy

    @cached_property
    def hides(self) -> PathTest:
        return hiding(self.top, self.hidden)

    def as_it_is(self, base: Tree, held: Listing) -> tuple[Listing, set[str]]:
        """Bring `base` up to the project's present state. Gives its listing, and the files that this changed."""
        listing = copying.survey(self.top, self.hides, self.secrecy, held.files)
        return listing, copying.mirror(self.top, listing, base, held)

    def resolve(self, commit: str) -> str:
        """The whole hash of a task's commit. Raises InputError unless the project existed at it."""
        project = self.top / self.secrecy.prefix
        found = checkout.resolve(project, commit)
        if not found:
            raise InputError(
                f"A task starts from the commit {commit}, which {project} does not have. "
                "Run snaffle in the project that the task was made from, or fetch that commit."
            )
        if not ask(project, "rev-parse", "-q", "--verify", f"{found}:./"):
            raise InputError(f"{project} did not exist at the commit {found}. Remove the task that starts from it.")
        return found

    def at_commit(self, base: Tree, commit: str) -> Listing:
        return checkout.copy_commit(self.top, commit, base.root, self.hides, self.secrecy)

    def shareable(self, files: Mapping[str, bytes | None]) -> dict[str, bytes | None]:
        """Those of a project's files that are neither hidden nor secret, by their paths from the top."""
        placed = {self.secrecy.prefix + name: content for name, content in files.items()}
        return {
            path: content
            for path, content in placed.items()
            if not self.hides(path) and (self.secrecy.allows(path) or not is_secret_content(path, content or b""))
        }

    def histories(self, base: Tree, listing: Listing, commit: str) -> tuple[dict[str, AgentGit], list[Path]]:
        """Give each repository in `base` its history and settings. Gives these, and the programs of its filters."""
        histories, programs = {}, []
        for prefix in listing.repositories:
            project, copy = self.top / prefix, base.root / prefix
            why = ([str(path) for path in self.hidden if self.top in path.parents], self.secrecy, listing.secrets)
            history = agent_git.copy_history(project, copy, self._withheld(copy, prefix, listing), why, commit)
            if not history:
                Tree(copy / ".git").remove()
                continue
            mounted = [path.removeprefix(prefix) for path in listing.mounted if path.startswith(prefix)]
            programs += git_settings.copy_settings(project, copy, mounted)
            if commit:
                (copy / ".git/info/sparse-checkout").write_text("/*\n")
            else:
                git_settings.copy_index(project, copy)
            agent_git.match_index(copy, history)
            if commit:
                ask(copy, "update-index", "-q", "--refresh")
            histories[prefix] = history
        return histories, programs

    def secret_settings(self, listing: Listing) -> dict[str, list[str]]:
        """The names that each withheld file sets. Its values are redacted from now on."""
        for path in listing.secrets:
            learn_file(f"{self.top}/{path}")
        return {path: setting_names(f"{self.top}/{path}") for path in listing.secrets}

    def _withheld(self, repository: Path, prefix: str, listing: Listing) -> Callable[[Versions], set[str]]:
        secrets = set(listing.secrets)

        def was_secret(path: str, blobs: set[str]) -> bool:
            if not is_secret_name(path) or self.secrecy.allows(prefix + path):
                return False
            contents = (git(repository, "cat-file", "blob", blob, fine=range(256)) for blob in blobs if blob.strip("0"))
            return any(is_secret_content(path, content) for content in contents)

        return lambda versions: {
            path
            for path, blobs in versions.items()
            if prefix + path in secrets or self.hides(prefix + path) or was_secret(path, blobs)
        }


def lay(base: Tree, listing: Listing, files: Mapping[str, bytes | None]) -> set[str]:
    """Write files over a baseline, and give their paths. None deletes."""
    laid = set()
    for name, content in files.items():
        path = "/".join(split(name))
        laid.add(path)
        listing.drop(path)
        base.write(path, None if content is None else Entry.of(content))
        if content is not None:
            for folder in parents(path):
                listing.files.pop(folder, None)
                listing.folders.add(folder)
            listing.files[path] = 0
            # A mounted folder would cover the file.
            listing.mounted = [top for top in listing.mounted if not f"{path}/".startswith(f"{top}/")]
            listing.secrets = [other for other in listing.secrets if other != path]
    return laid


def list_files(base: Tree, listing: Listing) -> Listing:
    """Complete the listing of a baseline that was not copied file by file."""
    listing.files = base.measure(lambda _: 0, is_git, listing.folders)
    return listing


def is_git(path: str) -> bool:
    return path == ".git" or path.endswith("/.git")
