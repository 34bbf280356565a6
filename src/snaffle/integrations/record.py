"""The trace of an SDK run, which goes to the store from another thread."""

import json
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from snaffle.errors import OverBudgetError, StoreError
from snaffle.run import Run
from snaffle.run.run import Status
from snaffle.secrets import redacted
from snaffle.store import Journal, Store
from snaffle.text import shortened
from snaffle.trace import Call, Event, Judgement, Note, Prompt, Reply, ToolResult
from snaffle.verdict import Verdict
from snaffle.watchdog.data import UnreadableError, plain
from snaffle.watchdog.privacy import Privacy

log = logging.getLogger(__name__)

LONGEST_TEXT = 100_000
RESUMED, CONTENT, TOOLS = "resumed", "content", "tools"


class RunRecord:
    """A run's events, which any thread may add to. Only `write` and `try_write` touch the store."""

    def __init__(self, run: str, privacy: Privacy) -> None:
        self.run, self.privacy = run, privacy
        self.store: Store | None = None
        self.events: list[Event] = []
        self.journal = Journal(None, run, self.note)
        self._unwritten: deque[Callable[[Store], None]] = deque()
        self._noting, self._writing = threading.Lock(), threading.Lock()
        self._warned = False

    def note(self, event: Event) -> None:
        if isinstance(event, Judgement):
            said = event.verdict
            if not said.source:
                return
            event = replace(event, verdict=Verdict(said.action, said.reason, said.source, said.confidence))
        with self._noting:
            self.events.append(event)
            self.later(partial(self._append, event, time.time()))

    def verdict(self, verdict: Verdict) -> Verdict:
        self.note(Judgement(verdict))
        return verdict

    def result(self, call: Call, payload: Any, failed: bool) -> None:
        call, text = for_record(call), for_trace(payload)
        self.note(ToolResult(call, error=text, failed=True) if failed else ToolResult(call, text))

    def note_change(self, event: Prompt | Note) -> None:
        """Note a prompt or a note, unless the last of its kind said the same."""
        alike = (each for each in self.events[::-1] if isinstance(each, type(event)))
        last = next((each for each in alike if replace(each, text=event.text) == event), None)
        if not last or last.text != event.text:
            self.note(event)

    def resume(self, store: Store, events: list[Event]) -> None:
        """From now on write to this store, which holds these events."""
        if not self.store:  # What was noted while there was none comes after them.
            self.store, unstored, self.events = store, self.events, events
            for event in unstored:
                self.note(event)
        else:
            self.events = events

    def end(self, run: Run, output: Any, cause: BaseException | None, waiting: Sequence[Verdict]) -> Run:
        trace = tuple(self.events)
        flags = [each.verdict for each in trace if isinstance(each, Judgement) and each.verdict.action == "degrade"]
        reason = "\n".join(each.reason for each in waiting or flags)
        if cause:
            reason = str(cause) or repr(cause)
        status = _status(cause, bool(waiting), bool(flags))
        run = replace(run, status=status, output=for_trace(output), reason=for_trace(reason), trace=trace)
        self.later(partial(self._save, run))
        return run

    def later(self, job: Callable[[Store], None]) -> None:
        """Have this done to the store, after all that came before it."""
        if self.store:
            self._unwritten.append(job)

    @property
    def is_behind(self) -> bool:
        return bool(self._unwritten)

    def write(self) -> None:
        """Bring the store up to date. After a `StoreError`, the next call goes on where this one stopped."""
        with self._writing:
            while self._unwritten and self.store:
                self._unwritten[0](self.store)
                self._unwritten.popleft()

    def try_write(self) -> None:
        """`write`, with a warning in place of an error, which would make a finished step look as if it had failed."""
        try:
            self.write()
        except (StoreError, OSError) as error:
            if not self._warned:
                log.warning("The stored trace of run %s lacks its latest steps: %s", self.run, error)
            self._warned = True

    def _append(self, event: Event, ended: float, store: Store) -> None:
        store.append(self.run, self._cleaned(event) if self.privacy.hides else event, ended=ended)

    def _save(self, run: Run, store: Store) -> None:
        text = self.privacy.text
        title = (store.get(self.run) or {}).get("task", "")  # It was cleaned before it was cut.
        replace(run, task=title, output=text(run.output), reason=text(run.reason)).save(store)

    def _cleaned(self, event: Event) -> Event:
        text = self.privacy.text

        def cleaned(call: Call) -> Call:
            return replace(call, input=self.privacy.data(call.input) or {})

        match event:
            case Reply():
                return replace(event, text=text(event.text), calls=tuple(map(cleaned, event.calls)), signed="")
            case ToolResult():
                return replace(event, call=cleaned(event.call), output=text(event.output), error=text(event.error))
            case Judgement():
                return Judgement(replace(event.verdict, reason=text(event.verdict.reason)), faults=event.faults)
            case Note() if event.name in (RESUMED, CONTENT):
                return event
        return replace(event, text=text(event.text))


def _status(cause: BaseException | None, waiting: bool, flagged: bool) -> Status:
    if isinstance(cause, OverBudgetError):
        return "over_budget"
    if waiting:
        return "needs_human"
    if cause:
        return "failed"
    return "degraded" if flagged else "done"


def as_text(value: Any) -> str:
    """A value whole, as a model would be shown it."""
    data = value if isinstance(value, str) else as_json(value)
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)


def for_trace(value: Any) -> str:
    """A value as bounded text. Secrets go before it is cut, since half of one is not recognised."""
    return shortened(as_text(redacted(as_json(value), "likely")), LONGEST_TEXT).encode(errors="replace").decode()


def for_record(call: Call) -> Call:
    return replace(call, input=redacted(as_data(call).input, "likely"))


def as_data(call: Call) -> Call:
    """A call with JSON values, of which text stays text."""
    given = {name: value if isinstance(value, str) else as_json(value) for name, value in call.input.items()}
    return replace(call, input=given)


def as_json(value: Any) -> Any:
    try:
        return plain(value)
    except UnreadableError as error:
        return f"<{type(value).__name__} that {error}>"
