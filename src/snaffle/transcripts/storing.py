"""A transcript as a run in the store."""

from pathlib import Path

from snaffle.run.run import STORED, Run
from snaffle.sessions.corrections import correction_in
from snaffle.store import Step, Store
from snaffle.text import storable
from snaffle.trace import Note, Prompt, Reply
from snaffle.transcripts.transcript import COMMAND, Transcript

ROLE = "imported"
TITLE_CHARACTERS = 80


def store_transcript(store: Store, transcript: Transcript, run: str, job: str, project: Path) -> None:
    """Store a transcript as a run, replacing any earlier state of it. A sub-agent's run has its parent's `job`."""
    entries = transcript.entries
    own = [entry.event for entry in entries if transcript.parent or not entry.thread]
    asked = [each.text for each in own if isinstance(each, Prompt)]
    asked += [each.text for each in own if isinstance(each, Note) and each.name == COMMAND]
    title = " ".join(asked[0][:1000].split())[:TITLE_CHARACTERS] if asked else f"a session of {transcript.agent}"
    model, started = storable(transcript.model), entries[0].time
    store.start(
        run, job=job, project=project, role=ROLE, task=title, model=model, agent=transcript.agent, started=started
    )
    store.replace_steps(run, [Step(number, entry.event, None, entry.time) for number, entry in enumerate(entries)])
    output = next((each.text for each in reversed(own) if isinstance(each, Reply) and each.text), "")
    reason = "" if transcript.parent else correction_in(own)
    result = Run(run, title, "", "degraded" if reason else "done", output, reason)
    store.finish(run, result.status, STORED.dump_json(result, exclude={"trace"}).decode(), entries[-1].time)
