"""What a run leaves in memory: its episode, and each error with the correction that fixed it."""

import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from hashlib import sha256

from snaffle.harness import Harness
from snaffle.memory import form
from snaffle.memory.entry import MemoryEntry
from snaffle.memory.memory import Memory
from snaffle.memory.procedural import has_read_untrusted
from snaffle.memory.write_policy import Author
from snaffle.oversight import Requester
from snaffle.secrets import redact
from snaffle.store import Store
from snaffle.trace import Call, Event, Judgement, ToolResult

CORRECTION_DAYS = 30
MOST_CORRECTIONS = 3
MOST_STEPS = 5
ALIKE_COMMANDS = 0.6
VARYING = re.compile(r"0x[0-9a-f]+|\d+(\.\d+)?|/tmp/\S+")
COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")


def remember_run(
    store: Store,
    harness: Harness,
    run: str,
    *,
    task: str,
    status: str,
    output: str,
    changed: Sequence[str],
    trace: Sequence[Event],
    requester: Requester | None = None,
) -> None:
    """Keep what a run taught, unless it is part of a job. A second call for the same run adds nothing."""
    if not harness.settings.memory.enabled:
        return
    memory, trusted = Memory(store, harness), not has_read_untrusted(harness, trace)
    author = Author(f"run {run[:8]}", trusted, requester or Requester(harness.settings.agent), run)
    parts = {"Task": task, "Ended as": status, "Changed": ", ".join(changed), "Answer": output}
    text = "\n".join(f"{name}: {_brief(part)}" for name, part in parts.items() if part)
    expires = time.time() + harness.settings.memory.episode_minutes * 60
    episode = MemoryEntry(f"{form.EPISODES}/{run}.md", text, {}, author.source, trusted, expires)
    memory.repository.update(episode.path, lambda old: None if old and old.text == text else episode)
    for error, correction in list(dict(_corrections(trace)).items())[-MOST_CORRECTIONS:]:
        _keep_correction(memory, correction_path(error), correction, author)


def correction_path(error: str) -> str:
    """A correction's path, the same for an error that differs only in its numbers and temporary files."""
    return f"{form.CORRECTIONS}/{sha256(VARYING.sub('#', _brief(error)).encode()).hexdigest()[:10]}.md"


def _keep_correction(memory: Memory, path: str, text: str, author: Author) -> None:
    """Store a correction as unchecked, since it holds what tools printed. If the error comes back, ask a person."""
    with memory.repository.atomically():
        old = memory.repository.get(path)
        if old and (old.checked or old.source == author.source):
            return
        times = old.data.get("times", 1) + 1 if old else 1
        entry = MemoryEntry(path, text, {"times": times}, author.source, False, time.time() + CORRECTION_DAYS * 86_400)
        # A request may wait on the old text, so from then on that stays.
        memory.repository.put(replace(entry, text=old.text) if old and times > 2 else entry)
    if times == 2:
        memory.gate.ask_to_check(path, author)


def _corrections(trace: Sequence[Event]) -> Iterator[tuple[str, str]]:
    """A command, a check or a sensor that failed and later passed, with what was done in between."""
    failing: dict[str, tuple[str, list[Call]]] = {}
    for event in trace:
        if (
            isinstance(event, ToolResult)
            and event.call.tool == "Bash"
            and isinstance(event.call.input.get("command"), str)
        ):
            name, passed, error = f"`{_brief(event.call.input['command'], 200)}`", not event.failed, event.text
        elif isinstance(event, Judgement) and event.verdict.source.startswith(("check", "sensor ")):
            name, passed, error = event.verdict.source, event.verdict.action == "allow", event.verdict.reason
        else:
            name, passed, error = "", False, ""
        if name and not passed:
            failing.setdefault(name, (error, []))
        for failed in [each for each in failing if passed and _alike(each, name)]:
            error, calls = failing.pop(failed)
            steps = list(map(_step, calls[-MOST_STEPS:]))
            if failed != name:
                steps.append(f"running {name} instead")
            if steps:
                yield error, "\n- ".join([f"{failed} failed with: {_brief(error)}\nIt passed after:", *steps])
        if isinstance(event, ToolResult) and event.call.tool in ("Write", "Edit", "Bash") and not event.failed:
            for _, calls in failing.values():
                calls.append(event.call)


def _alike(failed: str, passed: str) -> bool:
    """Whether these are the same sensor, or two tries at the same command."""
    if not failed.startswith("`") or not passed.startswith("`"):
        return failed == passed
    same_program = passed.startswith(failed.split()[0].rstrip("`"))
    reworded = same_program and SequenceMatcher(None, failed, passed).ratio() >= ALIKE_COMMANDS
    return reworded or f" {failed.strip('`')} " in f" {passed.strip('`')} "


def _step(call: Call) -> str:
    given = {name: _brief(str(value), 150) for name, value in call.input.items()}
    if call.tool == "Bash":
        return f"running `{given.get('command')}`"
    change = f": `{given.get('old_string')}` became `{given['new_string']}`" if "new_string" in given else ""
    return f"changing {given.get('file_path')}{change}"


def _brief(text: str, room: int = 400) -> str:
    """One line with no secret and nothing invisible: the start and the end."""
    text = redact(COLOUR.sub("", text), "likely")
    text = text if len(text) <= room else f"{text[: room // 2]} … {text[-room // 2 :]}"
    return "".join(filter(str.isprintable, " ".join(text.split())))
