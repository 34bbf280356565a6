"""The git repository of a view: the user's recent history, without hooks, remotes, stashes or withheld files."""

import json
import os
from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass, field, replace
from hashlib import sha256
from io import BytesIO
from pathlib import Path

from snaffle.errors import SandboxError
from snaffle.git import ask, git, names
from snaffle.workspace.tree import Tree

DEPTH = 100
START = "refs/snaffle/start"
RECORD = ".git/snaffle.json"

Versions = dict[str, set[str]]
"""Each path in a history, with the ids of its contents."""


@dataclass(frozen=True)
class AgentGit:
    """Where a view's repository started, and how its commits map to the user's."""

    branch: str
    """Empty for a detached HEAD."""
    origin: str
    """The project's HEAD at the snapshot. Empty before its first commit."""
    start: str
    """The view's HEAD at the snapshot: `origin`, or its stand-in without the withheld files."""
    stand_ins: dict[str, str] = field(default_factory=dict)
    """The original of each commit that was rewritten."""

    @property
    def originals(self) -> dict[str, str]:
        return self.stand_ins | ({self.start: self.origin} if self.start else {})


def copy_history(
    project: Path, base: Path, withheld: Callable[[Versions], set[str]], why: object, commit: str = ""
) -> AgentGit | None:
    """Give `base` a repository of its own, or bring the one that it has up to date.

    `withheld` picks the paths to leave out, and `why` is all that its choice depends on. With `commit`, the
    repository holds that commit's past alone.
    """
    if not (algorithm := ask(project, "rev-parse", "--show-object-format")):
        return None
    branch = "main" if commit else ask(project, "symbolic-ref", "-q", "--short", "HEAD")
    origin = commit or ask(project, "rev-parse", "-q", "--verify", "HEAD")
    tips = ask(project, "for-each-ref", "refs/heads", "refs/tags")
    keys = [sha256(ascii(part).encode()).hexdigest() for part in ((algorithm, why), (branch, origin, tips))]
    saved = json.loads((base / RECORD).read_bytes()) if (base / RECORD).exists() else {}
    if saved.get("keys") == keys:
        return AgentGit(**saved["history"])
    can_update = origin and saved and saved["keys"][0] == keys[0] and not saved["history"]["stand_ins"]
    if not can_update:
        Tree(base / ".git").remove()
        start_repository(base, branch, algorithm)
    history = AgentGit(branch, origin, origin)
    if origin:
        _fetch(project, base, commit)
        _move_head(base, branch, origin)
        history = without(history, base, withheld)
    (base / RECORD).write_text(json.dumps({"keys": keys, "history": asdict(history)}))
    return history


def without(history: AgentGit, base: Path, withheld: Callable[[Versions], set[str]]) -> AgentGit:
    """Rewrite the commits that hold withheld paths. The messages, the branches and all other files stay."""
    if not history.start or not (paths := withheld(_versions(base))):
        return history
    for name in (RECORD, ".git/index"):
        (base / name).unlink(missing_ok=True)
    git(base, "update-ref", START, history.start)
    options = ("--no-data", "--show-original-ids", "--reencode=no", "--signed-tags=strip")
    stream, originals = _filtered(git(base, "fast-export", *options, "--branches", "--tags", START), paths)
    marks = base / ".git/marks"
    git(base, "fast-import", "--quiet", "--force", f"--export-marks={marks}", stdin=stream)
    pairs = (line.split() for line in marks.read_text().splitlines())
    stand_ins = {new: history.originals.get(originals[mark], originals[mark]) for mark, new in pairs}
    start = ask(base, "rev-parse", START)
    _move_head(base, history.branch, start)
    for name in ("marks", "logs", "shallow", "ORIG_HEAD"):
        Tree(base / ".git" / name).remove()
    git(base, "repack", "-q", "-a", "-d")
    git(base, "prune")
    return replace(history, start=start, stand_ins=stand_ins)


def match_index(base: Path, history: AgentGit) -> None:
    """Make the index that of HEAD. An entry that is so already keeps its flags, and its file's time and size."""
    source = ("--reset", history.start) if history.start else ("--empty",)
    git(base, "-c", "core.splitIndex=false", "read-tree", *source)


def create_branch(project: Path, branch: str, commit: str) -> None:
    """Make a new branch. One that has this commit already is no error, so that a killed run can resume."""
    existing = ask(project, "rev-parse", "-q", "--verify", f"refs/heads/{branch}")
    if existing not in ("", commit):
        raise SandboxError(f"The branch {branch} already exists in {project}. Give the commits another branch.")
    git(project, "update-ref", f"refs/heads/{branch}", commit, existing)


def start_repository(folder: Path, branch: str, algorithm: str) -> None:
    git(folder, "init", "-q", "--template=", f"--object-format={algorithm}", f"--initial-branch={branch or 'main'}")
    with (folder / ".git/config").open("a") as config:
        config.write("[include]\n\tpath = snaffle-config\n")


def _fetch(project: Path, base: Path, commit: str) -> None:
    fetch = ("fetch", "-q", "--keep", "--force", "--no-recurse-submodules", "--update-head-ok")
    wanted = ("--no-tags", str(project), commit) if commit else (str(project), "HEAD")
    branches = () if commit else ("--prune", "+refs/heads/*:refs/heads/*")
    try:
        git(base, *fetch, f"--depth={DEPTH}", *wanted, *branches)
    except SandboxError:  # A partial clone lacks the files of its older commits.
        git(base, *fetch, "--depth=1", *wanted)
    (base / ".git/FETCH_HEAD").unlink(missing_ok=True)


def _move_head(base: Path, branch: str, commit: str) -> None:
    if branch:
        git(base, "symbolic-ref", "HEAD", f"refs/heads/{branch}")
        git(base, "update-ref", "HEAD", commit)
    else:
        git(base, "update-ref", "--no-deref", "HEAD", commit)


def _versions(base: Path) -> Versions:
    options = ("-m", "--root", "--raw", "--no-abbrev", "--no-renames", "--no-show-signature", "--format=", "-z")
    fields, versions = names(git(base, "log", "--all", *options)), Versions()
    for line, path in zip(fields[::2], fields[1::2], strict=True):
        versions.setdefault(path, set()).add(line.split()[3])
    return versions


def _filtered(exported: bytes, paths: Collection[str]) -> tuple[bytes, dict[str, str]]:
    """A fast-export stream without these paths, and the original commit of each of its marks."""
    source, kept, originals, mark = BytesIO(exported), [], dict[str, str](), ""
    for line in source:
        word, _, rest = line.removesuffix(b"\n").partition(b" ")
        if word == b"M" and _unquoted(rest.split(b" ", 2)[2]) in paths:
            continue
        kept.append(line)
        if word == b"data":
            kept.append(source.read(int(rest)))
        elif word == b"mark":
            mark = rest.decode()
        elif word == b"original-oid":
            originals.setdefault(mark, rest.decode())  # A tag has an id, and no mark.
    return b"".join(kept), originals


def _unquoted(name: bytes) -> str:
    """A path that git may have written as a C string."""
    if name.startswith(b'"'):
        name = name[1:-1].decode("unicode_escape").encode("latin-1")
    return os.fsdecode(name)
