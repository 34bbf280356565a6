"""The first layer: what the user has said must hold."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from snaffle.errors import InputError
from snaffle.versioned import explain_error
from snaffle.watchdog.data import plain
from snaffle.watchdog.verdict import HandoffFinding

Invariant = Callable[[Any, Any], object]


class Contract:
    def __init__(self, schema: Any, invariants: Sequence[Invariant]) -> None:
        if not isinstance(invariants, Sequence) or not all(map(callable, invariants)):
            raise InputError("invariants must be a list of functions that take (request, payload).")
        if any(map(inspect.iscoroutinefunction, invariants)):
            raise InputError("An invariant can't be async. Make it a plain function of (request, payload).")
        try:
            self._schema = None if schema is None else TypeAdapter(schema)
        except PydanticUserError as error:
            raise InputError(f"The schema {schema!r} is not a type that Pydantic can check.") from error
        self._invariants = invariants

    def breaches(self, request: Any, payload: Any) -> Iterator[HandoffFinding]:
        if problem := self._schema_problem(payload):
            yield HandoffFinding("schema", f"the payload does not fit its schema: {problem}", layer="schema")
            return
        for number, invariant in enumerate(self._invariants, 1):
            name = getattr(invariant, "__name__", "<lambda>").replace("<lambda>", str(number))
            try:
                problem = "" if invariant(request, payload) else "does not hold"
            except Exception as error:
                problem = f"raised {error!r}"
            if problem:
                yield HandoffFinding(f"invariant {name}", f"the invariant {name} {problem}", layer="invariant")

    def _schema_problem(self, payload: Any) -> str:
        """Why the payload does not fit the schema, or "". JSON text may fit as it is, or by what it holds."""
        problem = ""
        if self._schema:
            for form in (payload, plain(payload)) if isinstance(payload, str) else (payload,):
                try:
                    self._schema.validate_python(form)
                    return ""
                except ValidationError as failure:
                    problem = explain_error(failure)
        return problem
