"""Codex's transcripts, which it calls rollouts: a file of JSON lines for each conversation and each sub-agent."""

import posixpath
import re
import shlex
from urllib.parse import unquote
from zlib import crc32

from snaffle.trace import Call, ToolResult
from snaffle.transcripts.lines import LineReader, Record, parsed, seconds, text_of
from snaffle.transcripts.transcript import (
    COMMAND,
    COMPACTED,
    INTERRUPTED,
    Asked,
    TimedEvent,
    call_of,
    extend,
    outcome,
    usage_of,
)

BOOKKEEPING = frozenset({
    "compaction", "ghost_snapshot", "image_generation_call", "reasoning", "token_usage_record", "tool_search_call",
    "tool_search_output", "web_search_call", "world_state",
})  # fmt: skip
SHELLS = ("exec_command", "shell", "shell_command", "container.exec")
HEADER = re.compile(
    r"(?:(?:Chunk ID|Wall time|Exit code|Process|Original token count|Total output lines)\b.*\n)+Output:\n?"
)
EXIT_CODE = re.compile(r"(?:Exit code:|exited with code) (-?\d+)")
RUNNING = re.compile(r"running with session ID (\d+)")
REFUSED = re.compile(r".{0,300}\brejected by user")
TOOL_ERROR = re.compile(r"[\w ]{1,40} failed\b|failed to |aborted\b")
SKILL = re.compile(r"<skill>\s*<name>([^<]{1,200})")
INJECTED = re.compile(r"\s*(</?[a-z]+([-_ ][\w -]+)?[ >]|# AGENTS\.md instructions)")


class CodexReader(LineReader):
    def __init__(self) -> None:
        super().__init__("codex")
        self._time = 0.0
        self._family = ""
        """The conversation that this one was forked from, whose entries it repeats with no ids of their own."""
        self._prompts = 0
        self._cwd = self._policy = ""
        self._total: Record = {}
        self._reply: TimedEvent | None = None
        self._calls: dict[str, tuple[Call, str, Asked]] = {}
        self._running: dict[str, TimedEvent] = {}

    def read_line(self, line: Record) -> bool:
        if "timestamp" in line or not self._time:
            self._time = seconds(line["timestamp"])
        if "payload" not in line:  # The first versions wrote the items bare, after a line with the id.
            if "record_type" in line:
                return True
            if "type" in line:
                return self._item(line)
            self.transcript.id = self._family = self.transcript.id or str(line["id"])
            return True
        kind, payload = line["type"], line["payload"]
        if kind == "response_item":
            return self._item(payload)
        if kind == "event_msg":
            self._event(payload)
        elif kind == "session_meta":
            self._start(payload)
        elif kind == "turn_context":
            self._cwd, self._policy = str(payload.get("cwd", self._cwd)), str(payload.get("approval_policy"))
            self.transcript.model = str(payload.get("model", ""))
        elif kind == "compacted":
            self.transcript.note(COMPACTED, "", self._time)
        else:
            return kind in BOOKKEEPING
        return True

    def _start(self, meta: Record) -> None:
        self._family = str(meta.get("forked_from_id") or meta["id"])
        transcript = self.transcript
        if not transcript.id:
            transcript.id, transcript.cwd = str(meta["id"]), str(meta.get("cwd", ""))
            transcript.commit, self._cwd = str((meta.get("git") or {}).get("commit_hash", "")), transcript.cwd
            if isinstance(source := meta.get("source"), dict) and "subagent" in source:
                spawn = source["subagent"].get("thread_spawn", {}) if isinstance(source["subagent"], dict) else {}
                transcript.parent = str(spawn.get("parent_thread_id") or meta.get("session_id") or meta["id"])

    @property
    def _thread(self) -> str:
        return self.transcript.id if self.transcript.parent else ""

    def _open_reply(self) -> TimedEvent:
        self._reply = self._reply or self.transcript.reply(self._time, thread=self._thread)
        return self._reply

    def _item(self, item: Record) -> bool:
        kind = item["type"]
        if kind == "function_call":
            arguments = parsed(item["arguments"]) or {}
            server = item.get("namespace") or ""
            name = f"{server.rstrip('_')}__{item['name'].lstrip('_')}" if server.startswith("mcp__") else item["name"]
            self._call(name, arguments, item["call_id"])
        elif kind == "custom_tool_call":
            self._call(
                item["name"], {"command" if item["name"] == "apply_patch" else "input": item["input"]}, item["call_id"]
            )
        elif kind == "local_shell_call":
            self._call("shell", item["action"], item["call_id"])
        elif kind in ("function_call_output", "custom_tool_call_output"):
            self._output(item["call_id"], text_of(item["output"]))
        elif kind != "message":
            return kind in BOOKKEEPING
        elif item["role"] == "assistant":
            extend(self._open_reply(), text_of(item["content"]))
        elif item["role"] == "user":
            self._said([block.get("text", "") for block in item["content"]])
        return True

    def _said(self, blocks: list[str]) -> None:
        for text in blocks:
            if skill := SKILL.match(text):
                self.transcript.note(COMMAND, f"/{skill[1]}", self._time, thread=self._thread)
            elif not self.transcript.cwd and (folder := re.search(r"<cwd>([^<]+)</cwd>", text)):
                self.transcript.cwd = self._cwd = folder[1]
        text = "\n".join(text for text in blocks if not INJECTED.match(text))
        if text := text.rpartition("## My request for Codex:")[2]:
            self._prompts, self._reply = self._prompts + 1, None
            id = f"{self._family} {self._prompts} {crc32(text.encode(errors='replace'))}"
            self.transcript.prompt(text, self._time, id, self._thread)

    def _call(self, name: str, arguments: Record, id: str) -> None:
        if id in self._calls:
            return
        cwd, may_ask = self._cwd, self._policy == "untrusted"
        if name in SHELLS:
            escalated = arguments.get("sandbox_permissions") == "require_escalated"
            if escalated or arguments.get("with_escalated_permissions"):
                may_ask = self._policy != "never"
            cwd = posixpath.join(cwd, arguments.get("workdir") or "").rstrip("/")
            name, arguments = "Bash", {"command": _line(arguments.get("cmd") or arguments["command"])}
        elif name == "view_image":
            arguments = {"file_path": arguments["path"]}
        call = call_of(name, arguments, id)
        self._calls[id] = call, cwd, "maybe" if may_ask else "no"
        extend(self._open_reply(), calls=(call,))

    def _output(self, id: str, text: str) -> None:
        if id not in self._calls:
            return
        call, cwd, asked = self._calls[id]
        header, code = "", None
        if found := HEADER.match(text):
            header, text = found[0], text[found.end() :]
            code = int(ended[1]) if (ended := EXIT_CODE.search(header)) else None
        elif text.startswith('{"output":') and (wrapped := parsed(text)):
            text, code = text_of(wrapped["output"]), (wrapped.get("metadata") or {}).get("exit_code")
        bare = not header and code is None
        refused = bare and bool(REFUSED.match(text))
        failed = bool(code) or refused or (bare and bool(TOOL_ERROR.match(text)))
        if call.tool == "write_stdin" and code is not None:
            # A slow command's end arrives with a later poll.
            if (started := self._running.pop(str(call.input.get("session_id")), None)) and failed:
                assert isinstance(started.event, ToolResult)
                started.event = outcome(started.event.call, text, True)
            failed = False
        entry = self.transcript.result(call, text, failed, self._time, self._thread, cwd, asked)
        if call.tool == "Bash" and (running := RUNNING.search(header)):
            self._running[running[1]] = entry
        if refused:
            self.transcript.refusal(call, "", self._time, self._thread)

    def _event(self, event: Record) -> None:
        kind = event["type"]
        if kind == "token_count" and event.get("info"):
            self._count(event["info"])
        elif kind == "turn_aborted" and event.get("reason") == "interrupted":
            self.transcript.note(INTERRUPTED, "", self._time, str(event.get("turn_id", "")), self._thread)
        elif kind == "item_completed" and event["item"].get("id") not in self._calls:
            self._inner_call(event["item"])

    def _inner_call(self, item: Record) -> None:
        """Add a call that the `exec` tool's script made, which is recorded nowhere else."""
        if item["type"] == "CommandExecution":
            folder = unquote(item.get("cwd", "").removeprefix("file://"))
            self._call("shell", {"command": item["command"], "workdir": folder}, item["id"])
            code, text = item.get("exit_code") or int(item.get("status") == "failed"), item.get("aggregated_output")
        elif item["type"] == "FileChange":
            patch = "".join(f"*** Update File: {path}\n" for path in item["changes"])
            self._call("apply_patch", {"command": patch}, item["id"])
            code, text = int(item.get("status") == "failed"), item.get("stderr")
        else:
            return
        declined = item.get("status") == "declined"
        self._output(item["id"], "rejected by user" if declined else f"Exit code: {code}\nOutput:\n{text or ''}")

    def _count(self, info: Record) -> None:
        """Give the open reply its usage, and close it. Codex repeats the totals when nothing was spent."""
        total, before = info["total_token_usage"], self._total
        if total == before:
            return
        names = "input_tokens", "cached_input_tokens", "cache_write_input_tokens", "output_tokens"
        last = info.get("last_token_usage") or {name: total.get(name, 0) - before.get(name, 0) for name in names}
        input, read, written, output = (last.get(name) or 0 for name in names)
        usage = usage_of(self.transcript.model, max(input - read - written, 0), read, written, output)
        self._total, entry = total, self._open_reply()
        extend(entry, usage=usage)
        entry.id, self._reply = f"{self._family} {total['input_tokens']} {total['output_tokens']}", None


def _line(command: str | list[str]) -> str:
    """A command as a shell line. Of `["bash", "-lc", LINE]`, that is LINE."""
    if isinstance(command, str):
        return command
    return command[2] if len(command) == 3 and command[1] in ("-c", "-lc") else shlex.join(command)
