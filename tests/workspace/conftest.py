import subprocess

import pytest

from snaffle.sandbox import Confinement, Sandbox, choose_backend
from snaffle.workspace import agent_commits
from snaffle.workspace.copy import Workspace


@pytest.fixture
def sh(project, home):
    """Run a shell line as the user, in a project that is a git repository."""
    settings = home / ".gitconfig"
    settings.write_text('[user]\nname = Ada\nemail = ada@example.com\n[protocol "file"]\nallow = always\n')

    def run(line, cwd=project):
        done = subprocess.run(["bash", "-ec", line], cwd=cwd, capture_output=True, text=True, errors="surrogateescape")
        assert not done.returncode, done.stdout + done.stderr
        return done.stdout

    run("git init -q -b main")
    return run


@pytest.fixture
def copy(project, tmp_path):
    state = tmp_path / "state"
    return lambda **options: Workspace.create(
        state / "work/one", **{"project": project, "copy_project": True, "state": state, **options}
    )


@pytest.fixture
def inside(bubblewrap):
    return lambda workspace, **limits: Sandbox(choose_backend("bubblewrap"), workspace, Confinement(**limits))


@pytest.fixture
def agent(copy, inside):
    """Run a line in a copy of the project. Gives its output, the changes by path, and the delivery."""

    async def run(line, **options):
        workspace = copy(**options)
        async with inside(workspace) as box:
            result = await box.run(f"set -e; {line}")
            assert not result.status, result
            await agent_commits.unstash(box)
            delivery = await agent_commits.deliver(box, "run")
        changes = {change.path: change for change in workspace.changes()}
        workspace.remove()
        return result.stdout, changes, delivery

    return run
