"""What the generator is told. Its prompt does not grow with the plan: the rest is in files."""

import json
from textwrap import shorten

from snaffle.builder.branch import Branch
from snaffle.builder.plan import NAME, BuildPlan, PlanItem
from snaffle.builder.progress import BuildProgress, TaskState
from snaffle.builder.roles import NOTES
from snaffle.task import Task
from snaffle.text import shortened

RECENT = 3
LONGEST_NOTE = 300
LONGEST_FEEDBACK = 6000


def assignment(item: PlanItem, state: TaskState, plan: BuildPlan, progress: BuildProgress, branch: Branch) -> Task:
    items = {each.key: each for each in plan.items}
    done = [(items[key], progress.efforts.get(key, TaskState())) for key in branch.done(state.base) if key in items]
    notes = [f"- {each.id}: {work.summary or each.title}" for each, work in done]
    conflicts = "\n".join(state.conflicts)
    sections = {
        "Your task": item.task.instruction,
        "It is accepted when": "\n".join(f"- {each}" for each in item.criteria if each != item.task.instruction),
        "Your earlier attempt is in the workspace. It was not accepted": shortened(state.feedback, LONGEST_FEEDBACK),
        "Your attempt conflicts with tasks accepted meanwhile. Keep both, and remove the markers in": conflicts,
        "Lately done": "\n".join(shorten(note, LONGEST_NOTE) for note in notes[-RECENT:]),
        "The git log": branch.log(state.base, RECENT),
    }
    files = plan_files(plan) | {f"{NOTES}/progress.md": "\n".join(["# Done so far", "", *notes, ""]).encode()}
    prompt = "\n\n".join(f"{title}:\n{text}" for title, text in sections.items() if text)
    return Task(prompt, item.id, check=item.task.check, project_commit=state.start, uncommitted=files)


def plan_files(plan: BuildPlan) -> dict[str, bytes]:
    tasks = json.dumps({"tasks": [item.fields() for item in plan.items]}, indent=1, ensure_ascii=False)
    return {f"{NOTES}/{NAME}": tasks.encode(), f"{NOTES}/spec.md": plan.spec.encode(errors="replace")}
