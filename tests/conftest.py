import json
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from command import run_command
from scripted import ScriptedModel

from snaffle.errors import InputError
from snaffle.sandbox import choose_backend
from snaffle.sensors.browser import find_browser

PROGRAMS = Path(__file__).parent / "programs/node_modules/.bin"


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        assert self.stdout, self.stderr
        return json.loads(self.stdout)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test sees the developer's own settings, state or keys."""
    folder = tmp_path / "home"
    folder.mkdir()
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("SNAFFLE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("SNAFFLE_CONSENT", "all")
    monkeypatch.delenv("SNAFFLE_DATABASE_URL", raising=False)
    monkeypatch.delenv("SNAFFLE_USER", raising=False)
    for name in list(os.environ):
        if name.startswith(
            ("OPENAI_", "ANTHROPIC_", "GOOGLE_", "GEMINI_", "OLLAMA_", "XDG_", "CLAUDE", "CODEX_", "OPENCODE", "OTEL_")
        ):
            monkeypatch.delenv(name)
    return folder


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    return folder


@pytest.fixture
def write(project):
    """Write files into the project: write({"AGENTS.md": "…"})."""

    def write_files(files):
        for name, content in files.items():
            path = project / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)

    return write_files


@pytest.fixture
def snaffle(project, request):
    """Run the real command in the project. In a test that uses `offline` or `programs`, it runs offline too."""

    def run(*arguments, **options):
        offline = "offline" in request.fixturenames and request.getfixturevalue("offline")
        place = (offline.env, offline.servers) if offline else ()
        done = Outcome(*run_command([str(each) for each in arguments], project, *place, **options))
        assert 'Traceback (most recent call last):\n  File "/' not in done.stderr, done.stderr
        return done

    return run


@pytest.fixture
def model(monkeypatch):
    """The scripted server, which `--model openai:scripted` reaches."""
    server = ScriptedModel()
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-key-for-tests")
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def run(snaffle, model):
    """The JSON result of `snaffle run` against the scripted server."""
    return lambda *arguments: snaffle("run", *(arguments or ["Go."]), "--model", "openai:scripted", "--json").json


@pytest.fixture
def bubblewrap():
    try:
        choose_backend("bubblewrap")
    except InputError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))
    return shutil.which("bwrap")


@dataclass
class Offline:
    """Runs a program with `env` alone, in a network namespace where loopback holds `servers` and nothing else."""

    folder: Path
    env: dict
    servers: list

    def __call__(self, *command, env=None, cwd=None, stdin=""):
        command, env = [str(each) for each in command], self.env | (env or {})
        return Outcome(*run_command(command, cwd or self.folder, env, self.servers, program=True, stdin=stdin))


@pytest.fixture
def offline(project, home, model, bubblewrap):
    """offline("python", "script.py"). Its keys are made up, and lead to the scripted server."""
    env = {
        name: os.environ[name]
        for name in ("HOME", "SNAFFLE_HOME", "SNAFFLE_CONSENT", "OPENAI_BASE_URL", "OPENAI_API_KEY")
    }
    env |= {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": env["OPENAI_API_KEY"], "LANG": "C.UTF-8"}
    return Offline(project, env | {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin"}, [model])


@pytest.fixture
def programs(offline):
    """`offline`, with the pinned Claude Code, Codex and OpenCode first on its PATH."""
    node = shutil.which("node")
    if not node or not all((PROGRAMS / name).exists() for name in ("claude", "codex", "opencode")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "Install the agents: npm install --prefix tests/programs"
        )
    offline.env["PATH"] = f"{PROGRAMS}:{offline.env['PATH']}:{Path(node).parent}"
    return offline


@pytest.fixture
def chromium(bubblewrap):
    if not find_browser():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Install Chromium")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Many tests wait for a time limit, a browser or an agent, so one more worker keeps the cores busy."""
    return (os.cpu_count() or 1) + 1


SLOW_FIXTURES = {"snaffle", "model", "bubblewrap", "database"}
SLOW_FOLDERS = ("cluster", "hook", "integrations", "sandbox", "server", "workspace")
SLOW_PATHS = ("tests/test_", *(f"tests/{name}/" for name in SLOW_FOLDERS))


def pytest_collection_modifyitems(items):
    """The quick tier is what starts no command, server or sandbox, and what is marked by hand."""
    for item in items:
        if SLOW_FIXTURES.isdisjoint(item.fixturenames) and not item.nodeid.startswith(SLOW_PATHS):
            item.add_marker("quick")
