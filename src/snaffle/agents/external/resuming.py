"""Taking up a run that an outside agent left unfinished. Its conversation is gone, and its requests never repeat."""

from snaffle.agents.session import Session
from snaffle.trace import Note, Reply

ENDED = "ended"
WAITING = "waiting"
RESTARTED = Note("restarted", "the run was interrupted, so the workspace and the conversation begin again")
RESUMED = Note("resumed", "the files are kept, and a new conversation takes up the call that waited")


def catch_up(session: Session) -> Note | None:
    """Replay the recorded steps, whose cost still counts. If the agent had finished, return the note that says how."""
    journal = session.journal
    for event in journal.store.trace(journal.run):
        journal.note(event)
        if isinstance(event, Reply):
            session.model.meter.spent += event.usage
        if isinstance(event, Note) and event.name == ENDED:
            return event
    return None


def prompt(session: Session) -> str:
    """The prompt for a new conversation. The workspace is reset first, unless a call waited for a person."""
    journal, task = session.journal, session.task.instruction
    stops = [each for each in journal.events if isinstance(each, Note) and each.name in (WAITING, RESUMED.name)]
    if stops and stops[-1].name == WAITING:
        journal.note(RESUMED)
        return (
            f"{task}\n\nYou began this task earlier, and the files are as you left them. You stopped at a call that "
            f"needed a person's approval. Make exactly that call again to get their answer, then go on:\n"
            f"{stops[-1].text}"
        )
    if journal.events:
        session.sandbox.workspace.reset()
        journal.note(RESTARTED)
    return task
