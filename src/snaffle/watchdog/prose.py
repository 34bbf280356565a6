"""A doubt about prose that seems to be on another topic than its request, for the model layer to settle."""

from pathlib import Path

from snaffle.models.embeddings import Embedder
from snaffle.watchdog.fields import Fields
from snaffle.watchdog.verdict import HandoffFinding

CHECK = "topic payload"
LEAST_SIMILARITY = 0.3
FEWEST_ASKED, FEWEST_ANSWERED = 3, 8
"""In words. Shorter texts are names or codes."""
PASSAGE_CHARACTERS, MOST_PASSAGES = 1000, 8


class TopicCheck:
    def __init__(self, model: str, project: Path) -> None:
        self._embedder = Embedder(model, project)

    def doubt(self, fields: Fields) -> HandoffFinding | None:
        """A doubt if the payload has prose, and no passage of it is near the request or the original request."""
        asked = [*_passages(fields, "request", FEWEST_ASKED), *_passages(fields, "original", FEWEST_ASKED)]
        if not asked or not (answered := _passages(fields, "payload", FEWEST_ANSWERED)):
            return None
        vectors = self._embedder.embed([*asked, *answered])
        best = max(float(one @ other) for one in vectors[: len(asked)] for other in vectors[len(asked) :])
        reason = f"its text seems to be on another topic than the request (similarity {best:.2f})"
        return HandoffFinding(CHECK, reason, stops=False) if best < LEAST_SIMILARITY else None


def _passages(fields: Fields, side: str, fewest_words: int) -> list[str]:
    texts = (text for path in fields.values if path.startswith(side) for text in fields.texts(path))
    room = PASSAGE_CHARACTERS * MOST_PASSAGES
    prose = [text[:room] for text in texts if len(text[:PASSAGE_CHARACTERS].split()) >= fewest_words][:MOST_PASSAGES]
    starts = range(0, room, PASSAGE_CHARACTERS)
    return [text[at : at + PASSAGE_CHARACTERS] for at in starts for text in prose if at < len(text)][:MOST_PASSAGES]
