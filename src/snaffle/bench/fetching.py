"""Downloading the pinned version of a data set."""

import hashlib
import shutil
from pathlib import Path

from snaffle.archives import tarfile
from snaffle.bench.benchmark import Source
from snaffle.bench.folders import AGAIN, read_text
from snaffle.errors import InputError, SandboxError, install_hint
from snaffle.git import git

ELSEWHERE = "Run the command again, or download it yourself and pass --data FOLDER."


def fetch(source: Source, target: Path) -> None:
    """Download a data set into `target`, resuming an earlier try."""
    target.mkdir(parents=True, exist_ok=True)
    if source.address.startswith("hf:"):
        _from_hub(source, target)
        return
    try:
        git(target, "init", "--quiet")
        git(target, "fetch", "--depth=1", "--", source.address, source.revision, env={"GIT_TERMINAL_PROMPT": "0"})
        git(target, "checkout", "--force", "--quiet", "FETCH_HEAD")
    except SandboxError as error:
        raise InputError(f"{source.address} can't be fetched: {error} {ELSEWHERE}") from None


def unpack(archive: Path, sums: Path, target: Path) -> None:
    """Verify an archive's checksum and unpack it. `target` appears only once it is whole."""
    lines = (line.split(maxsplit=1) for line in read_text(sums).splitlines())
    expected = {Path(words[1].strip(" *")).name: words[0].lower() for words in lines if len(words) == 2}
    with archive.open("rb") as file:
        found = hashlib.file_digest(file, "sha256").hexdigest()
    if found != expected.get(archive.name):
        raise InputError(f"{archive} does not have the checksum that {sums.name} gives. {AGAIN}")
    mark = target / f".{found}"
    if mark.exists():
        return
    draft = target.with_name(f".{target.name}")
    for old in (draft, target):
        shutil.rmtree(old, ignore_errors=True)
    try:
        with tarfile.open(archive) as opened:
            opened.extractall(draft, filter="data")
    except (tarfile.TarError, EOFError) as error:
        raise InputError(f"{archive} can't be unpacked ({error}). {AGAIN}") from None
    (draft / mark.name).touch()
    draft.rename(target)


def _from_hub(source: Source, target: Path) -> None:
    try:
        from huggingface_hub import constants, snapshot_download
    except ImportError:
        raise InputError(f"Fetching from Hugging Face needs an extra. {install_hint('bench')}") from None
    constants.HF_HUB_DISABLE_TELEMETRY = True
    name, paths = source.address.removeprefix("hf:"), list(source.paths) or None
    try:
        snapshot_download(name, repo_type="dataset", revision=source.revision, local_dir=target, allow_patterns=paths)
    except Exception as error:  # Its errors have no common class.
        cause = str(error).partition("\n")[0]
        raise InputError(f"{name} can't be fetched: {cause} {ELSEWHERE}") from None
