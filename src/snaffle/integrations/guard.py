"""`Guard`: a project's rules, sensors, watchdogs, budget and traces, around code that snaffle did not start."""

import inspect
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial, wraps
from typing import Any, TypeVar, cast

from pydantic import ValidationError

from snaffle.errors import InputError
from snaffle.event_loop import off_loop, wait
from snaffle.harness import Harness
from snaffle.harness.settings import Budget
from snaffle.integrations import model_calls
from snaffle.integrations.erasure import Erased, erase
from snaffle.integrations.guarded_run import CURRENT, GuardedRun, Reviewed
from snaffle.integrations.identity import ROLE, Name, valid_name
from snaffle.integrations.sensors import SharedSensors
from snaffle.integrations.tool_rules import Predicate, ToolRules
from snaffle.oversight import Requester
from snaffle.store.shared import shared_store
from snaffle.telemetry.upload import destination
from snaffle.trace import Call
from snaffle.versioned import explain_error
from snaffle.watchdog import Watchdog
from snaffle.watchdog.decorator import arguments_by_name
from snaffle.watchdog.privacy import Privacy

log = logging.getLogger(__name__)
F = TypeVar("F", bound=Callable[..., Any])
LONGEST_NOTE = 10_000


class Guard:
    """The guard of your own program. Make one and share it: it holds no state of a run. See docs/sdk.md."""

    def __init__(
        self,
        project: str | os.PathLike[str] | Harness = ".",
        *,
        allow: Sequence[str | Predicate] = (),
        ask: Sequence[str | Predicate] = (),
        deny: Sequence[str | Predicate] = (),
        tools: Mapping[str, str | Sequence[str]] = {},
        watchdogs: Sequence[Watchdog | str] = (),
        budget: Mapping[str, float] = {},
        wait: float = 300,
        content: bool = True,
        redact: Callable[[str], str] | None = None,
    ) -> None:
        self.harness = project if isinstance(project, Harness) else Harness.load(project)
        if redact is not None and (not callable(redact) or inspect.iscoroutinefunction(redact)):
            raise InputError("redact must be a plain function that takes a text, and returns what may be stored of it.")
        self.rules = ToolRules(
            self.harness, {"allow": _listed(allow), "ask": _listed(ask), "deny": _listed(deny)}, tools
        )
        self.sensors = SharedSensors(self.harness)
        dogs = (
            Watchdog(each, project=self.harness.root) if isinstance(each, str) else each for each in _listed(watchdogs)
        )
        self.watchdogs = {dog.name: dog for dog in dogs}
        self.budget = _budget(self.harness.settings.budget, budget)
        self.wait = wait
        destination()  # A half-made setting is better heard of now.
        self.privacy = Privacy(content, redact)
        self.requester = Requester.under(self.harness, ROLE)
        self._warned = False

    def run(self, request: Any = None, *, id: Name | None = None, subject: Name | None = None) -> GuardedRun:
        """A run, for `with` or `async with`. Each watchdog checks against `request` too.

        With an `id`, any process can go on with it. A `subject` says whose data it handles, such as a customer's.
        """
        run_id = "" if id is None else valid_name("run's id", id)
        return GuardedRun(self, request, run_id, "" if subject is None else valid_name("subject", subject))

    def feedback(self, run_id: Name, score: float, note: str = "") -> None:
        """Say how good a run was, from 0 to 1, for `snaffle learn` and `snaffle tasks from-runs`."""
        if not isinstance(score, int | float) or not 0 <= score <= 1:
            raise InputError(f"A score goes from 0 (bad) to 1 (good), and this is {score!r:.40}. Scale it.")
        if not isinstance(note, str) or len(note) > LONGEST_NOTE:
            raise InputError(f"A note is text of up to {LONGEST_NOTE:,} characters.")
        store, name = shared_store(), valid_name("run's id", run_id)
        if not (row := store.get(name)):
            raise InputError(f'There is no run "{name}". Give the whole of `run.id`.')
        store.label(name, float(score), "" if row["expired"] else self.privacy.redact(note))

    async def afeedback(self, run_id: Name, score: float, note: str = "") -> None:
        await off_loop(self.feedback, run_id, score, note)

    def erase(self, subject: Name) -> Erased:
        """Erase all that is stored about a subject, as `snaffle erase` does."""
        return erase(shared_store(), valid_name("subject", subject))

    def current(self) -> GuardedRun:
        if (run := CURRENT.get()) and run.guard is self:
            return run
        raise InputError(
            "A budget and a trace belong to a run, and none is open here. Start the agent inside "
            "`with guard.run(request):`, and start a thread through `contextvars.copy_context().run`."
        )

    def joined(self, request: Any = None) -> "GuardedRun | nullcontext[GuardedRun]":
        """The run that is open, or else a new one."""
        run = CURRENT.get()
        return nullcontext(run) if run and run.guard is self else self.run(request)

    def tool(self, function: F) -> F:
        """Guard a tool: rules before it, and its watchdog and the sensors after. It may raise `CallDeniedError`."""
        parameters = inspect.signature(function).parameters
        takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
        self.rules.require_arguments(function.__name__, None if takes_any else parameters)

        def around(given: dict[str, Any], execute: Callable[[], Any]) -> Any:
            with self.joined() as run:
                return _returned(run.call(Call(function.__name__, given), execute))

        async def around_async(given: dict[str, Any], execute: Callable[[], Any]) -> Any:
            async with self.joined() as run:
                return _returned(await run.acall(Call(function.__name__, given), execute))

        return _wrapped(function, around, around_async)

    def agent(self, function: F) -> F:
        """Make a function a run, or a step of the open one. Its watchdog checks what it returns."""

        def around(given: dict[str, Any], execute: Callable[[], Any]) -> Any:
            with self.joined(given) as run:
                return wait(run.answered(function.__name__, given, execute()))

        async def around_async(given: dict[str, Any], execute: Callable[[], Any]) -> Any:
            async with self.joined(given) as run:
                return await run.answered(function.__name__, given, await execute())

        return _wrapped(function, around, around_async)

    def model(self, function: F) -> F:
        """Count each call of a model's client against the open run's budget, by the `usage` of its reply."""
        bound = getattr(getattr(function, "__self__", None), "kwargs", {})  # As by LangChain's `bind_tools`.

        async def admit(given: dict[str, Any]) -> None:
            tools = model_calls.tools_in(given.get("tools") or bound.get("tools"))
            await self.current().before_model(model_calls.system_prompt(given), tools)

        def around(given: dict[str, Any], execute: Callable[[], Any]) -> Any:
            wait(admit(given))
            return wait(_counted(self.current(), execute()))

        async def around_async(given: dict[str, Any], execute: Callable[[], Any]) -> Any:
            await admit(given)
            return await _counted(self.current(), await execute())

        return _wrapped(function, around, around_async)

    def warn_once(self, problem: str) -> None:
        if not self._warned:
            log.warning("%s", problem)
        self._warned = True


def _wrapped(function: F, around: Callable[..., Any], around_async: Callable[..., Any]) -> F:
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise InputError(f"A guard can't check the generator {function.__name__}. Return a list instead.")
    signature = inspect.signature(function)

    @wraps(function)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        return around(arguments_by_name(signature, args, kwargs), partial(function, *args, **kwargs))

    @wraps(function)
    async def guarded_async(*args: Any, **kwargs: Any) -> Any:
        return await around_async(arguments_by_name(signature, args, kwargs), partial(function, *args, **kwargs))

    # The providers' async methods hide behind a decorator that is not async.
    is_async = any(map(inspect.iscoroutinefunction, (function, inspect.unwrap(function))))
    return cast(F, guarded_async if is_async else guarded)


def _returned(reviewed: Reviewed[Any]) -> Any:
    """What a guarded function returns. It keeps its type, so the sensors' remarks go only into text."""
    value = reviewed.payload if reviewed.replaced else reviewed.result
    return reviewed.text if isinstance(value, str) else value


async def _counted(run: GuardedRun, reply: Any) -> Any:
    said, calls = model_calls.said_in(reply), model_calls.calls_in(reply)
    await run.after_model(said, calls=calls, model=model_calls.model_of(reply), tokens=model_calls.tokens_in(reply))
    return reply


def _listed(given: Any) -> Sequence[Any]:
    return [given] if isinstance(given, str | Watchdog) or callable(given) else list(given)


def _budget(base: Budget, changes: Mapping[str, float]) -> Budget:
    try:
        return Budget.model_validate(base.model_dump() | dict(changes))
    except ValidationError as error:
        raise InputError(f"budget: {explain_error(error)}. Give calls, tokens, usd or minutes, as numbers.") from None
