"""Claude Code's transcripts: a file of JSON lines for each conversation, and one for each sub-agent."""

import re

from snaffle.trace import Call, Reply
from snaffle.transcripts.lines import LineReader, Record, seconds, text_of
from snaffle.transcripts.transcript import COMMAND, COMPACTED, INTERRUPTED, Asked, TimedEvent, call_of, extend, usage_of

BOOKKEEPING = frozenset({
    "agent-color", "agent-name", "agent-setting", "ai-title", "api-request", "api-request-blob", "api-request-route",
    "api-request-shape", "atis-latch", "attachment", "call-started", "cost-state", "custom-title",
    "file-history-snapshot", "last-prompt", "mode", "permission-mode", "pr-link", "progress", "queue-operation",
    "summary", "system", "tag", "tools-used", "worktree-state",
})  # fmt: skip
ASKING_MODES = ("default", "acceptEdits", "plan")
REFUSED = ("The user doesn't want to proceed with this tool use", "The user doesn't want to take this action")
REASON = re.compile(r"(?s)(?:the user said|reason for the rejection):\s*(.*?)(?:\n\nNote: |\Z)")
SLASH_COMMAND = re.compile(r"<command-name>/?([^<]{1,200})</command-name>")
ARGUMENTS = re.compile(r"<command-args>([^<]*)")
# What the program itself sends in the user's name.
INJECTED = re.compile(
    r"\s*(<[a-z]+[-_][\w-]+>|Caveat: The messages below|Stop hook feedback:|This session is being continued)"
)


class ClaudeReader(LineReader):
    def __init__(self) -> None:
        super().__init__("claude")
        self._replies: dict[str, TimedEvent] = {}
        self._calls: dict[str, Call] = {}
        self._seen: set[str] = set()
        self._mode = ""
        self._before_mode: list[TimedEvent] = []

    def read_line(self, line: Record) -> bool:
        kind, transcript = line["type"], self.transcript
        if mode := line.get("permissionMode"):
            self._set_mode(mode)
        if kind in ("user", "assistant"):
            if not transcript.id:
                transcript.id, transcript.cwd = str(line.get("sessionId", "")), str(line.get("cwd", ""))
                if line.get("isSidechain") and line.get("agentId"):
                    transcript.parent, transcript.id = transcript.id, str(line["agentId"])
            thread = str(line.get("agentId", "sub-agent")) if line.get("isSidechain") else ""
            self._message(line, seconds(line["timestamp"]), thread, str(line.get("cwd", "")))
        elif kind == "progress" and line["data"].get("type") == "agent_progress":
            # Some versions copy a sub-agent's messages here, and its own file may be missing.
            thread = str(line["data"].get("agentId", "sub-agent"))
            self._message(line["data"]["message"], seconds(line["timestamp"]), thread, str(line.get("cwd", "")))
        elif kind == "system" and line.get("subtype") == "compact_boundary":
            transcript.note(COMPACTED, "", seconds(line["timestamp"]), str(line.get("uuid", "")))
        elif kind == "attachment" and line["attachment"].get("commandMode") == "prompt":
            # Typed while the agent was at work.
            self._said(text_of(line["attachment"]["prompt"]), seconds(line["timestamp"]), str(line["uuid"]), "")
        else:
            return kind in BOOKKEEPING
        return True

    def _set_mode(self, mode: str) -> None:
        """Set the permission mode. Only some lines name it, so the first one also holds for the calls before it."""
        for entry in self._before_mode:
            entry.asked = "maybe" if mode in ASKING_MODES else "no"
        self._mode, self._before_mode = mode, []

    def _message(self, line: Record, time: float, thread: str, cwd: str) -> None:
        id = str(line.get("uuid", ""))
        if id and id in self._seen:
            return
        self._seen.add(id)
        content = line["message"]["content"]
        if line["type"] == "assistant":
            self._reply(line["message"], time, id, thread)
            return
        results = [each for each in content if each["type"] == "tool_result"] if isinstance(content, list) else []
        for block in results:
            self._result(block, line.get("permissionDecision"), time, thread, cwd)
        if not (results or line.get("isMeta") or line.get("isCompactSummary")):
            blocks = [content] if isinstance(content, str) else [each.get("text", "") for each in content]
            own = [text for text in blocks if not INJECTED.match(text) or "<command-name>" in text]
            self._said("\n".join(own), time, id, thread)

    def _said(self, text: str, time: float, id: str, thread: str) -> None:
        if text.startswith("[Request interrupted by user"):
            self.transcript.note(INTERRUPTED, "", time, id, thread)
        elif text.lstrip().startswith("<command-") and (name := SLASH_COMMAND.search(text)):
            given = ARGUMENTS.search(text)
            self.transcript.note(COMMAND, f"/{name[1]} {given[1] if given else ''}".strip(), time, id, thread)
        else:
            self.transcript.prompt(text, time, id, thread)

    def _reply(self, message: Record, time: float, line_id: str, thread: str) -> None:
        """Add to a reply. Each of its blocks has a line of its own, which repeats the usage so far."""
        model, id, content = str(message.get("model", "")), str(message.get("id") or line_id), message["content"]
        if model == "<synthetic>":
            return
        blocks = [each for each in content if each["type"] == "tool_use"] if isinstance(content, list) else []
        calls = {each["id"]: call_of(each["name"], each["input"], each["id"]) for each in blocks}
        new = tuple(call for key, call in calls.items() if key not in self._calls)
        counts = message.get("usage") or {}
        names = "input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens"
        fresh, read, written, output = (counts.get(name) or 0 for name in names)
        kept_long = (counts.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or 0
        usage = usage_of(model, fresh, read, written, output, kept_long)
        if not id or id not in self._replies:
            self._replies[id] = self.transcript.reply(time, id, thread)
        entry = self._replies[id]
        assert isinstance(entry.event, Reply)
        extend(entry, text_of(content), new, usage if usage.tokens >= entry.event.usage.tokens else None)
        self._calls |= calls
        if not thread or not self.transcript.model:
            self.transcript.model = model

    def _result(self, block: Record, decision: Record | None, time: float, thread: str, cwd: str) -> None:
        id = block["tool_use_id"]
        if id not in self._calls or id in self._seen:
            return
        self._seen.add(id)
        call, output, failed = self._calls[id], text_of(block.get("content")), bool(block.get("is_error"))
        asked: Asked = "maybe" if self._mode in ("", *ASKING_MODES) else "no"
        if decision:
            asked = "yes" if str(decision.get("source")).startswith("user") else "no"
        entry = self.transcript.result(call, output, failed, time, thread, cwd, asked)
        if not (self._mode or decision):
            self._before_mode.append(entry)
        if failed and output.startswith(REFUSED):
            reason = REASON.search(output)
            self.transcript.refusal(call, reason[1] if reason else "", time, thread)
