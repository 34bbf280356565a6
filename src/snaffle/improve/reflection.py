"""What a search's runs show about each edit, and the one lesson that they may earn."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import PurePosixPath

from pydantic import BaseModel, ValidationError

from snaffle.errors import InputError, OverBudgetError
from snaffle.improve.editors.evidence import Evidence
from snaffle.improve.edits.edit import Edit
from snaffle.improve.lessons import Advice, EditFinding, Effect
from snaffle.improve.probe import Match
from snaffle.improve.roles import Files, Roles
from snaffle.jobs.roles import NoAnswerError
from snaffle.versioned import explain_error


class Reflection(BaseModel):
    findings: list[EditFinding]
    advice: Advice | None = None


async def reflect(roles: Roles, evidence: Evidence, matches: Sequence[Match], pruned: Sequence[Edit]) -> Reflection:
    """What each edit did, and the lesson. A group's matches say what helped, so there the model only words it."""
    reflection = _observed(evidence, matches)
    if evidence.current.edits or len(evidence.tasks) == 1:
        files = evidence.as_files(roles.runs.seconds) | {"chosen.txt": f"{evidence.current.name}\n".encode()}
        files["pruned.txt"] = "".join(f"{edit.name}\n" for edit in pruned).encode()
        with suppress(OverBudgetError):
            project = roles.project_of(evidence.tasks)
            reflection = await roles.consult("reflector", evidence.subject, files, _read, project=project) or reflection
    # Being chosen is not evidence: some change must have been seen to help.
    if not (evidence.current.edits and any(each.effect == "helped" for each in reflection.findings)):
        reflection.advice = None
    return reflection


def _read(files: Files) -> Reflection:
    if "reflection.json" not in files:
        raise NoAnswerError
    try:
        return Reflection.model_validate_json(files["reflection.json"])
    except ValidationError as error:
        raise InputError(f"reflection.json: {explain_error(error)}.") from None


def _observed(evidence: Evidence, matches: Sequence[Match]) -> Reflection:
    """The reflection that needs no model: each probed harness, as one change."""
    findings = []
    for match in matches:
        effect: Effect = "helped" if match.is_won else "hurt" if match.gain < 0 else "no observed effect"
        components = ", ".join(dict.fromkeys(edit.component for edit in match.challenger.edits))
        findings.append(EditFinding(components, match.challenger.name, match.result, effect))
    names = {name for trial in evidence.tasks for name in (*trial.inputs, trial.wanted)}
    kinds = sorted({PurePosixPath(name).suffix for name in names} - {""})
    cue = f"The base harness does badly on tasks with {', '.join(kinds) or 'no'} files."
    return Reflection(findings=findings, advice=Advice(cue, f"Add {evidence.current.name}."))
