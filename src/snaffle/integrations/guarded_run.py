"""One run under a `Guard`: the steps that every integration is made of."""

import asyncio
import json
import uuid
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from snaffle.errors import SnaffleError, StoreError
from snaffle.event_loop import in_thread, off_loop, wait, wait_briefly
from snaffle.guard import RunGuard
from snaffle.integrations.asking import CallApprover, Interrupt, Questions
from snaffle.integrations.errors import CallDeniedError, WorkRejectedError
from snaffle.integrations.model_calls import ToolDescription
from snaffle.integrations.record import TOOLS, RunRecord, as_text, for_record, for_trace
from snaffle.integrations.run_memory import RunMemory
from snaffle.integrations.sensors import RunInspector
from snaffle.integrations.spending import Spending
from snaffle.integrations.stored_run import StoredRun
from snaffle.run import Run
from snaffle.trace import Call, Note, Prompt, Reply, ToolResult, Usage
from snaffle.verdict import Verdict
from snaffle.watchdog import HandoffRejectedError, original_request
from snaffle.watchdog.privacy import PRIVACY

if TYPE_CHECKING:
    from snaffle.integrations.guard import Guard

T = TypeVar("T")
Read = Callable[[T], tuple[Any, bool]]
"""Reads a framework's own result, and gives the payload and whether the tool failed."""

CURRENT: ContextVar["GuardedRun | None"] = ContextVar("snaffle_run", default=None)


@dataclass(frozen=True)
class Reviewed(Generic[T]):
    """A tool's result after its watchdog and the sensors."""

    result: T
    """What the tool gave."""
    payload: Any
    replaced: bool
    """The payload is a retry's or a fallback's, so `result` must not go on."""
    remarks: tuple[str, ...]
    """What the sensors found."""

    @property
    def text(self) -> str:
        return "\n\n".join([as_text(self.payload), *self.remarks])


def _as_it_is(result: Any) -> tuple[Any, bool]:
    return result, False


def _at_once(work: Callable[[], T]) -> T:
    return work()


class GuardedRun:
    """A run in the user's own program. Use it in `with` or `async with`, again after a pause too.

    Frameworks swallow and rewrap exceptions, so a stop holds: each later step raises it, and so does the `with`.
    """

    def __init__(self, guard: "Guard", request: Any, id: str, subject: str) -> None:
        self.guard, self.request = guard, request
        self.id = id or uuid.uuid4().hex[:16]
        self.result = Run(self.id, "", guard.harness.id, "failed", reason="It has not ended.")
        """The run's status, trace and usage, once the `with` has ended."""
        self._record = RunRecord(self.id, replace(guard.privacy, run=self.id, subject=subject))
        self._stored = StoredRun(guard, self._record, shared=bool(id))
        self._questions = Questions(guard.wait, lasting=bool(id))
        self._spending = Spending(guard.budget, Usage(), 0)
        self._inspection: RunInspector | None = None
        self._minutes = 0.0
        self._defaults: dict[str, dict[str, Any]] = {}
        self._stop: Exception | None = None
        self._output: Any = ""

    @property
    def subject(self) -> str:
        return self._record.privacy.subject

    @property
    def memory(self) -> RunMemory:
        """The memory about this run's subject, or the project's own if it has none."""
        return RunMemory(self.guard.harness, self._record.privacy)

    def __enter__(self) -> Self:
        wait(self._begin())
        return self._enter()

    async def __aenter__(self) -> Self:
        await self._begin()
        return self._enter()

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        with self._context:
            wait(self._end(error))

    async def __aexit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        with self._context:
            await self._end(error)

    def stop(self, error: Exception) -> None:
        self._stop = self._stop or error

    async def before_model(self, system: str = "", tools: Sequence[ToolDescription] = ()) -> None:
        """Return if the budget has room for a model call, and note what the model is told."""
        with self._holding():
            for tool in tools:
                self.guard.rules.require_arguments(tool.name, tool.argument_names)
                self._defaults[tool.name] = tool.defaults
            self._spending.admit()
            if system:
                self._record.note_change(Prompt(for_trace(system), "system"))
            if tools:
                self._record.note_change(Note(TOOLS, for_trace(json.dumps(list(map(asdict, tools))))))
            await off_loop(self._stored.admit_call, self._spending.require_room)

    async def after_model(
        self, reply: Any, *, calls: Sequence[Call] = (), model: str = "", tokens: tuple[int, int] = (0, 0)
    ) -> None:
        """Record a reply. `tokens` are those in and out. A call that is in flight at a stop is still recorded."""
        try:
            usage = self._spending.settle(model, *tokens)
            self._output = text = for_trace(reply)
            self._record.note(Reply(text, tuple(map(for_record, calls)), usage))
            self._stored.name_model(model)
            in_thread(self._record.try_write)
            self._spending.require_measure(model, any(tokens))
        except Exception as error:
            self.stop(error)

    def call(
        self,
        call: Call,
        execute: Callable[[], T],
        *,
        read: Read[T] = _as_it_is,
        interrupt: Interrupt | None = None,
        once: Callable[[Callable[[], T]], T] = _at_once,
    ) -> Reviewed[T]:
        """`admit`, `execute` and `review`. `once` runs the first two, so that a framework can keep their result."""

        def admitted() -> T:
            wait(self.admit(call, interrupt))
            with self._noting_failure(call):
                return execute()

        retry = partial(asyncio.to_thread, execute)
        return wait(self.review(call, once(admitted), read=read, interrupt=interrupt, retry=retry))

    async def acall(
        self,
        call: Call,
        execute: Callable[[], Awaitable[T]],
        *,
        read: Read[T] = _as_it_is,
        interrupt: Interrupt | None = None,
        once: Callable[[Callable[[], Awaitable[T]]], Awaitable[T]] = _at_once,
    ) -> Reviewed[T]:
        async def admitted() -> T:
            await self.admit(call, interrupt)
            with self._noting_failure(call):
                return await execute()

        return await self.review(call, await once(admitted), read=read, interrupt=interrupt, retry=execute)

    async def admit(self, call: Call, interrupt: Interrupt | None = None) -> None:
        """Return if the call may go ahead, and raise `CallDeniedError` if not."""
        whole = replace(call, input=self._defaults.get(call.tool, {}) | call.input)
        with self._holding():
            verdict = (await self._run_guard(interrupt).before_call(whole)).verdict
        with self._holding():  # The run may have been stopped while a person thought.
            if verdict.action != "allow":
                self._record.result(call, verdict.reason, failed=True)
                raise CallDeniedError(verdict)
            if self._record.is_behind:  # No tool starts while the store fails.
                await off_loop(self._record.write)

    async def review(
        self,
        call: Call,
        result: T,
        *,
        read: Read[T] = _as_it_is,
        interrupt: Interrupt | None = None,
        retry: Callable[[], Awaitable[T]] | None = None,
    ) -> Reviewed[T]:
        """Check a result. A failure that says so goes back to the model: the watchdog is for those that don't."""

        def noted(result: T) -> tuple[Any, bool]:
            payload, failed = read(result)
            self._record.result(call, payload, failed)
            in_thread(self._record.try_write)
            return payload, failed

        async def again() -> Any:
            assert retry
            return noted(await retry())[0]

        payload, failed = noted(result)
        passed = payload
        # The tool has run, so its result goes on even if another call has meanwhile found the store failing.
        with self._holding(despite=StoreError):
            if not failed:
                passed = await self._hand_off(call.tool, call.input, payload, interrupt, retry and again)
            remarks = await self._run_guard(None).after_call(ToolResult(call, failed=failed))
        return Reviewed(result, passed, passed is not payload, tuple(remarks))

    async def answered(self, agent: str, request: Any, output: Any, interrupt: Interrupt | None = None) -> Any:
        """What may go on of an agent's output."""
        with self._holding():
            self._output = passed = await self._hand_off(agent, request, output, interrupt, None)
        return passed

    def _run_guard(self, interrupt: Interrupt | None) -> RunGuard:
        approver = CallApprover(self._questions, self.guard.rules, interrupt)
        return RunGuard(self.guard.rules, approver, self._record.journal, self._inspection)

    async def _hand_off(
        self,
        name: str,
        request: Any,
        payload: Any,
        interrupt: Interrupt | None,
        retry: Callable[[], Awaitable[Any]] | None,
    ) -> Any:
        if not (dog := self.guard.watchdogs.get(name)):
            return payload

        async def ask(stop: HandoffRejectedError) -> bool:
            assert interrupt
            return self._record.verdict(await self._questions.about_handoff(name, stop, interrupt)).action == "allow"

        verdicts: list[Verdict] = []
        passed = await dog.aguard(
            request,
            payload,
            retry=retry,
            ask=ask if interrupt else None,
            seen=lambda verdict: verdicts.append(self._record.verdict(verdict)),
        )
        if passed is not payload and verdicts[-1].action not in ("allow", "degrade"):
            self._record.verdict(Verdict("degrade", "Its fallback went on instead.", verdicts[-1].source))
        return passed

    @contextmanager
    def _holding(self, despite: type[Exception] = CallDeniedError) -> Iterator[None]:
        """Raise the run's stop, if it has one. An error inside the block becomes its stop."""
        if self._stop and not isinstance(self._stop, despite):
            raise self._stop
        try:
            yield
        except CallDeniedError:
            raise
        except SnaffleError as error:
            self.stop(error)
            raise

    @contextmanager
    def _noting_failure(self, call: Call) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._record.result(call, repr(error), failed=True)
            raise

    async def _begin(self) -> None:
        opened = await off_loop(self._stored.open, self.request)
        self.result = replace(self.result, task=opened.title)
        self.request = self.request if self.request is not None else opened.asked or None
        questions = self._questions
        questions.supervision, questions.asked = opened.supervision, opened.asked
        questions.paused, questions.waiting = False, []
        spent = replace(self.result, trace=tuple(self._record.events)).usage
        self._spending = Spending(self.guard.budget, spent, max(self._minutes, opened.minutes))
        if not self._inspection:
            asked = for_trace(self.request or "")
            self._inspection = await self.guard.sensors.watch(self._record.journal, self._spending.meter, asked)

    def _enter(self) -> Self:
        self._context = ExitStack()
        self._context.callback(CURRENT.reset, CURRENT.set(self))
        self._context.callback(PRIVACY.reset, PRIVACY.set(self._record.privacy))
        if self.request is not None:
            self._context.enter_context(original_request(self.request))
        return self

    async def _end(self, error: BaseException | None) -> None:
        cause = error
        if error is None or isinstance(error, Exception):  # A cancellation or an exit outranks the stop.
            cause = self._stop or error
        try:
            if not cause and not self._questions.paused:
                await self._inspect()
        except BaseException as late:
            cause = late
        self._minutes = self._spending.minutes
        self.result = self._record.end(self.result, self._output, cause, self._questions.waiting)
        await wait_briefly(self._stored.close)
        if cause and cause is not error:
            raise cause

    async def _inspect(self) -> None:
        barring = []
        for finding in await self._run_guard(None).at_finish():
            verdict = finding.verdict
            if verdict.action == "ask":
                verdict = self._record.verdict(await self._questions.about_work(verdict))
            if verdict.action in ("deny", "ask"):
                barring.append(finding.verdict)
        if barring:
            raise WorkRejectedError(barring)
