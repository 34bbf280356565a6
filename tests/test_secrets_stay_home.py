"""Every kind of secret through every recorder, report and exporter: none is in what is stored, shown or sent."""

import json
import re
import stat
import subprocess
import sys
import zlib
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from fastapi.testclient import TestClient
from receivers import Receiver, until
from scripted import bash, call

from snaffle.server.app import create_app
from snaffle.server.projects import Projects
from snaffle.server.tokens import Tokens
from snaffle.setup.install import hook_command
from snaffle.store import Store, state_folder

MODEL = ("--model", "openai:scripted")
# By kind: the secret, and how it appears in text.
KINDS = {
    "variable": ("made-up-in-a-variable", "{}"),
    ".env value": ("made-up-in-dotenv", "{}"),
    ".env URL": ("madeUpInUrl7", "{}"),
    ".npmrc": ("made-up-in-npmrc", "{}"),
    "URL password": ("madeUpPassword", "mysql://app:{}@db/shop"),
    "key shape": ("ghp_" + "m4" * 18, "{}"),
    "JWT": ("eyJtYWRlIjoidXAifQ.eyJtYWRlIjoidXAifQ.bWFkZXVw", "{}"),
    "header": ("madeUpBearer0123", "Authorization: Bearer {}"),
    "private key": ("MadeUpKeyBody0123", "-----BEGIN PRIVATE KEY-----\\n{}\\n-----END PRIVATE KEY-----"),
}
TEXT = "MARKER " + " , ".join(form.format(secret) for secret, form in KINDS.values())
SDK = """
import sys
from snaffle import Guard, Watchdog

def echo(text):
    return {"said": text}

guard = Guard(watchdogs=["echo"])
with guard.run(sys.argv[1]):
    guard.tool(echo)(sys.argv[1])
Watchdog("lookup", shadow=True).guard({"asked": sys.argv[1]}, {"said": sys.argv[1]})
"""


@pytest.fixture(autouse=True)
def secrets(home, write, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", KINDS["variable"][0])
    write({".env": f"MAIL_PASSWORD={KINDS['.env value'][0]}\nDB=postgres://app:{KINDS['.env URL'][0]}@db/shop\n"})
    write({"web/.npmrc": f"//registry.example/:_authToken={KINDS['.npmrc'][0]}\n"})


@pytest.fixture
def receiver(monkeypatch):
    receiver = Receiver().open()
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.url)
    yield receiver
    receiver.close()


def leaks(*texts):
    joined = b"\n".join(text if isinstance(text, bytes) else text.encode() for text in texts)
    assert b"MARKER" in joined
    return [kind for kind, (secret, _) in KINDS.items() if secret.encode() in joined]


def stored(folder):
    """The content of every file in a folder, once it is known that only their owner can read them."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    contents = [path.read_bytes() for path in files]
    assert not [path for path, content in zip(files, contents, strict=True) if content and path.stat().st_mode & 0o077]
    for content in list(contents):
        with suppress(zlib.error):
            contents.append(zlib.decompress(content, 31))
    return contents


def test_a_run_its_exports_its_memory_and_the_api(run, snaffle, model, write, receiver, project):
    sensor = "[[sensors]]\nname = 'echo'\non_fail = 'degrade'\nrun = 'cat said; test ! -e said'\n"
    write({"snaffle.toml": f"[telemetry]\ncontent = true\n{sensor}"})
    model.says(bash(f"echo '{TEXT}' | tee /tmp/said; ln -s /tmp/said said"), TEXT)

    result = run(TEXT)
    until(lambda: receiver.spans)

    shown = [snaffle("runs", *words).stdout for words in ([], ["show", result["id"]], ["timeline", result["id"]])]
    assert not leaks(json.dumps(result), *shown, snaffle("memory").stdout)
    assert not leaks(*(post.body for post in receiver.posts))
    assert not leaks(*stored(state_folder()))
    assert stat.S_IMODE(state_folder().stat().st_mode) == 0o700


def test_an_approval_shows_no_secret_and_what_lands_is_unaltered(run, snaffle, model, write, project):
    write({"snaffle.toml": '[permissions]\nask = ["Edit(compose.yml)"]\n'})
    model.says(call("Write", file_path="compose.yml", content=TEXT))

    paused = run()

    assert not leaks(snaffle("approvals", "show", paused["request"]).stdout)
    assert not leaks(*(file.read_bytes() for file in state_folder().glob("snaffle.db*")))
    assert snaffle("approvals", "approve", paused["request"]).status == 0
    assert (project / "compose.yml").read_text() == TEXT
    Projects(store := Store()).add(project, "shop")
    headers = {"Authorization": f"Bearer {Tokens(store).issue('ada', 'admin', 'shop').secret}"}
    client, runs = (
        TestClient(create_app(store, workers=0, rate=1000), "http://127.0.0.1", headers=headers),
        "/api/projects/shop/runs",
    )
    pages = [client.get(f"{runs}/{paused['id']}{tail}") for tail in ("", "/timeline")]
    assert all(page.is_success for page in pages) and not leaks(*(page.content for page in pages))


def test_a_job_and_its_report(snaffle, model, write, tmp_path):
    task = {"instruction": "Write answer.txt.", "files": {}, "grade": "cat answer.txt; false"}
    write(
        {"tasks.jsonl": "".join(json.dumps(task | {"id": name, "split": name}) + "\n" for name in ("learn", "sealed"))}
    )
    model.script = lambda request: (
        TEXT if request.step or not request.tools else bash(f"echo '{TEXT}' | tee answer.txt")
    )

    done = snaffle("improve", "tasks.jsonl", *MODEL, "--output", tmp_path / "out")

    assert (tmp_path / "out/report.html").exists(), done.stderr
    # The deliverables are the work itself, which is never altered.
    files = (path for path in (tmp_path / "out").rglob("*") if path.is_file() and "deliverables" not in path.parts)
    written = [path.read_bytes() for path in files]
    assert not leaks(done.stdout, done.stderr, *written, *stored(state_folder()))


def test_an_alert_s_messages(run, snaffle, model, write, monkeypatch):
    """A message quotes only the alert's name and the project's path. Slack's is escaped, which alters a secret."""
    monkeypatch.setenv("DB_PASSWORD", "made&up<and>escaped")
    hooks = Receiver().open()
    monkeypatch.setenv("CHAT", f"{hooks.url}/made-up-slack-path")
    names = [f"MARKER {form.format(secret)}" for secret, form in KINDS.values()] + ["made&up<and>escaped"]
    rest = f'metric = "tokens"\nabove = 0\nwebhook = "{hooks.url}"\nslack = "$CHAT"\n'
    write({"snaffle.toml": "".join(f"[[alerts]]\nname = '{name}'\n{rest}" for name in names)})
    model.says(bash(f"echo '{TEXT}'; false"), TEXT)

    try:
        run(TEXT)
        until(lambda: len(hooks.posts) == 2 * len(names))
    finally:
        hooks.close()

    sent = [post.body for post in hooks.posts]
    assert not leaks(*sent) and b"escaped" not in b"".join(sent)
    assert b"made-up-slack-path" not in b"".join(stored(state_folder()))


def test_what_is_learnt_from_transcripts(snaffle, model, home, project, write, tmp_path):
    write({"CLAUDE.md": "Never run `git stash`.\n"})
    folder = home / ".claude/projects" / re.sub(r"[^A-Za-z0-9]", "-", str(project))
    folder.mkdir(parents=True)
    for number in range(3):
        turns = [("user", TEXT)]
        for command, failed in ((f"yarn lint '{TEXT}'", True), (f"pnpm lint '{TEXT}'", False), ("git stash", False)):
            id = f"toolu_{number}_{len(turns)}"
            output = f"Exit code 1\nzsh: command not found: yarn\n{TEXT}" if failed else TEXT
            turns.append(("assistant", [{"type": "tool_use", "id": id, "name": "Bash", "input": {"command": command}}]))
            turns.append(("user", [{"type": "tool_result", "tool_use_id": id, "content": output, "is_error": failed}]))
        turns += [("assistant", [{"type": "text", "text": TEXT}]), ("user", f"No, that is wrong. Use {TEXT}")]
        about = {"sessionId": f"session-{number}", "cwd": str(project), "timestamp": datetime.now(UTC).isoformat()}
        lines = [
            about | {"type": role, "uuid": f"{number}-{at}", "message": {"id": f"m{number}-{at}", "content": content}}
            for at, (role, content) in enumerate(turns)
        ]
        (folder / f"session-{number}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))

    done = snaffle("learn", *MODEL, "--output", tmp_path / "out", "--json")

    assert {"failure", "correction"} <= {finding["kind"] for finding in done.json["findings"]}
    assert not leaks(done.stdout, done.stderr, snaffle("learn").stdout)
    assert not leaks(*(path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file()))
    assert not leaks(*(request.task for request in model.requests))
    assert not leaks(*stored(state_folder()))


def test_the_hook(snaffle, project):
    event = {"cwd": str(project), "session_id": "one", "tool_use_id": "a", "tool_name": "Bash"}
    event |= {"tool_input": {"command": f"echo '{TEXT}'"}, "prompt": TEXT, "tool_response": TEXT}
    for name in ("UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop"):
        sent = json.dumps(event | {"hook_event_name": name, "last_assistant_message": TEXT})
        subprocess.run(hook_command(project, "claude"), shell=True, input=sent, text=True, capture_output=True)

    assert not leaks(*(file.read_bytes() for file in state_folder().glob("sessions/*/*") if file.is_file()))
    [session] = snaffle("runs", "--json").json
    assert not leaks(
        snaffle("runs", "show", session["id"]).stdout, *(file.read_bytes() for file in state_folder().glob("*.db*"))
    )


def test_the_sdk_and_a_watchdog(project):
    subprocess.run([sys.executable, "-c", SDK, TEXT], cwd=project, check=True)

    assert not leaks(*stored(state_folder()))
