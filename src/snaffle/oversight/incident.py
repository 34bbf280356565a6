"""One stretch of time in which an alert was firing."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Incident:
    id: str
    alert: str
    opened: float
    closed: float | None
    text: str
    """The figure that it fired on."""
    ending: str
    """Why it is over."""
    done: list[str] | None
    """What its actions did. None until they have been carried out."""
    pauses: bool
    tightens: bool

    def __str__(self) -> str:
        if not self.closed:
            return " ".join([f'The alert "{self.alert}" is firing: {self.text}.', *(self.done or ())])
        text = f'The alert "{self.alert}" is over: {self.ending}.'
        if self.pauses:
            text += " Runs can start again."
        if self.tightens:
            text += " Trust is as it was before."
        return text
