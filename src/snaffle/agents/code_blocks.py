"""Acting by one code block, which the harness saves or runs through the same tools, rules and sandbox."""

import re
import shlex
from collections.abc import Sequence
from hashlib import sha256

from snaffle.agents.action_modes import CUT_OFF
from snaffle.agents.session import Outcome, Session
from snaffle.agents.tools import Toolbox
from snaffle.harness import Example
from snaffle.models import Request
from snaffle.sensors.deliverable import deliverable, language_of, named_files
from snaffle.trace import Call, Message, Note, Reply, ToolResult

RUNNERS = {"python": "python3 -", "javascript": "node -", "ruby": "ruby -", "perl": "perl -"}
SPELLINGS = {"sh": "bash", "shell": "bash", "py": "python", "python3": "python", "js": "javascript", "sqlite": "sql"}
BLOCK = re.compile(r"^(`{3,})[ \t]*([\w+-]*)[^\n]*\n(.*?)(?:^\1[ \t]*$|\Z)", re.MULTILINE | re.DOTALL)


def first_block(text: str) -> tuple[str, str]:
    """The language and the code of a reply's first block, which may lack its closing fence."""
    found = BLOCK.search(text)
    if not found:
        return "", ""
    return SPELLINGS.get(found[2].lower(), found[2].lower()), found[3].strip("\n")


class CodeBlocks:
    def __init__(self, session: Session, tools: Toolbox) -> None:
        self._session = session
        self._tools = tools
        self._settings = session.harness.settings.tools
        self._file = ""
        self._opening = ""

    @property
    def _language(self) -> str:
        return language_of(self._file) or self._settings.language

    async def prepare(self, task: str) -> str:
        async def find() -> Note:
            return Note("inputs", " ".join([name for name in named_files(task) if await self._fingerprint(name)]))

        inputs = (await self._session.journal.step(Note, find)).text.split()
        self._file = deliverable(task, inputs)
        # Without a file to name, an opening that loads one is left out.
        if not language_of(self._file) and (inputs or "{input}" not in self._settings.opening):
            self._opening = self._settings.opening.replace("{input}", repr("".join(inputs[:1])))
        if language_of(self._file):
            return f"Reply with one {self._language} code block: the whole file that the task asks for."
        if self._language == "sql":
            return "Reply with one sql code block: a query that gives the answer. Its result is saved for you."
        return f"Reply with one {self._language} code block that does the task and prints the result."

    def examples(self, examples: Sequence[Example]) -> Sequence[Example]:
        return [example for example in examples if first_block(example.reply)[0] == self._language]

    def request(self, messages: Sequence[Message], sample: int) -> Request:
        if not self._session.model.profile.continues:
            return Request(messages, sample=sample)
        return Request(messages, opening=f"```{self._language}\n{self._opening}", stop=["```"], sample=sample)

    async def act(self, reply: Reply) -> tuple[list[ToolResult], Outcome]:
        language, code = first_block(reply.text)
        if reply.cut_off or not code:
            return [], Outcome(reply.text, CUT_OFF if reply.cut_off else "Reply with one code block.")
        if language_of(self._file):
            result = await self._tools.call(Call("Write", {"file_path": self._file, "content": f"{code}\n"}))
        else:
            result = await self._run(language or self._language, code)
        return [], Outcome(result.output.strip(), self._session.clip(result.text) if result.failed else "")

    async def _run(self, language: str, code: str) -> ToolResult:
        if language == self._language and not code.startswith(self._opening.strip()):
            code = f"{self._opening.rstrip()}\n{code}"
        runner = (RUNNERS | self._settings.runners).get(language)
        if not runner and language != "bash":
            return self._tools.refuse(Call("", {}), f"A {language} block can't be run. Use {self._language}.")
        command = code
        if runner:
            end = f"END_{sha256(code.encode()).hexdigest()[:8]}"
            command = f"{runner.replace('{file}', shlex.quote(self._file))} <<'{end}'\n{code}\n{end}"
        before = await self._state()
        result = await self._tools.call(Call("Bash", {"command": command}), whole=True)
        if result.failed or not self._file or not result.output.strip() or await self._state() != before:
            return result
        saved = await self._tools.call(Call("Write", {"file_path": self._file, "content": result.output}))
        return saved if saved.failed else result

    async def _state(self) -> Note:
        """The hash of the file that the task asks for, as a step of the journal."""

        async def look() -> Note:
            return Note("deliverable's hash", await self._fingerprint(self._file) or "absent")

        return await self._session.journal.step(Note, look)

    async def _fingerprint(self, name: str) -> str:
        try:
            return sha256(await self._session.sandbox.read(name)).hexdigest()[:12] if name else ""
        except OSError:
            return ""
