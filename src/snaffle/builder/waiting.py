"""Asking a person about a task that has used up its rounds."""

from snaffle.builder.branch import Branch
from snaffle.builder.plan import PlanItem
from snaffle.builder.progress import TaskState
from snaffle.builder.roles import BuildRoles
from snaffle.git import git
from snaffle.oversight import Decision, Overseer, Queue, Request
from snaffle.text import shortened

SHOWN_CHARACTERS = 200_000


def ask_person(roles: BuildRoles, branch: Branch, item: PlanItem, state: TaskState) -> Decision:
    """Put the task in the approval queue. Asking again returns the answer, once there is one."""
    runner = roles.runners["generator"]
    patch = git(branch.project, "diff-tree", "-p", "--no-commit-id", state.candidate).decode(errors="replace")
    shown = f"{state.feedback}\n\n{shortened(patch, SHOWN_CHARACTERS)}".strip()
    reason = (
        f'The task "{item.id}" is not accepted after {state.rounds} rounds. Its last attempt is on the branch '
        f"{branch.aside(item)}. Approve to take it as it is, or refuse with a reason to give it more rounds. "
        "Then run the build again."
    )
    content = {"build": runner.job, "task": item.key, "round": state.rounds, "commit": state.candidate}
    request = Request("judgement", content, shown, reason, runner.requester(roles.harness), "high", "build")
    return Overseer(runner.store, roles.harness).submit(request)


def withdraw(roles: BuildRoles, state: TaskState) -> None:
    if state.request:
        queue = Queue(roles.runners["generator"].store)
        queue.withdraw([queue.find(state.request)])
