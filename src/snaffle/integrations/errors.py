"""The ways to stop that only the SDK has."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from snaffle.errors import SnaffleError, install_hint
from snaffle.verdict import Verdict


class CallDeniedError(SnaffleError):
    """The tool did not run. The message is fit for a model, and the run may go on."""

    def __init__(self, verdict: Verdict) -> None:
        super().__init__(verdict)
        self.verdict = verdict

    def __str__(self) -> str:
        return self.verdict.reason


class WorkRejectedError(SnaffleError):
    """Sensors still fail at the end of a run. The message is fit for a model."""

    def __init__(self, verdicts: Sequence[Verdict]) -> None:
        super().__init__(verdicts)
        self.verdicts = verdicts

    def __str__(self) -> str:
        return "\n".join(f"{verdict.source}: {verdict.reason}" for verdict in self.verdicts)


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        fix = install_hint(extra)
        raise ImportError(f'This integration needs the extra "{extra}" ({error}). {fix}') from error
