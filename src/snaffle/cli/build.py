"""`snaffle build`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from snaffle.cli import jobs, shared
from snaffle.cli.output import emit, show_progress
from snaffle.errors import InputError
from snaffle.text import counted

if TYPE_CHECKING:
    from snaffle.builder.report import Report


@click.command(epilog="Example: snaffle build SPEC.md --model anthropic:claude-sonnet-4-6")
@click.argument("source", metavar="SPEC.md|task_list.json|PLAN.md", type=click.Path(path_type=Path), required=False)
@click.option("--plan-only", is_flag=True, help="Write or check the plan, and stop.")
@click.option("--branch", metavar="NAME", help="The new branch for the commits. Default: snaffle/build.")
@click.option("--write-prompts", is_flag=True, help="Copy the roles' prompts into the harness, to edit or improve.")
@shared.agent_option
@shared.model
@jobs.workers
@jobs.budget()
@jobs.wait
@click.option("--output", type=click.Path(file_okay=False, path_type=Path), help="Where the report and evidence go.")
@shared.unconfined
@shared.as_json
def command(
    source: Path | None,
    write_prompts: bool,
    agent: str | None,
    model: str | None,
    budget: dict[str, float],
    no_sandbox: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Plan the work, do it task by task, and accept each task only once it has been seen to work.

    Each accepted task is one commit on a new branch; your files are not changed. The same command again resumes it.
    """
    from snaffle import builder
    from snaffle.harness import Harness

    if write_prompts:
        click.echo("\n".join(map(str, builder.write_prompts(Path()))) or "The prompts are in .claude/commands already.")
        return
    if not source:
        raise InputError("Name a spec or a plan, as in: snaffle build SPEC.md")
    harness = Harness.load(".").with_agent(agent)
    ceiling = builder.Options.budget.model_copy(update=budget)
    build = builder.Build(source, harness, builder.Options(budget=ceiling, **options))
    if options["plan_only"] and build.file.exists():
        report = build.standing()
    else:
        show_progress()
        report = jobs.wait_for(build.run(builder.start_runners(harness, model, no_sandbox)))
    emit(as_json, report.model_dump(mode="json"), _summary(report))
    if report.status not in ("done", "planned"):
        raise SystemExit(1)


def _summary(report: "Report") -> str:
    lines, width = [], max((len(task.id) for task in report.tasks), default=0)
    for task in report.tasks:
        effort = f"  ({counted(task.rounds, 'round')}, {task.usage})" if task.rounds else ""
        lines.append(f"{task.status:8}{task.id:{width}}  {task.title}{effort}")
        details = []
        if report.status == "planned":
            details += [f"- {each}" for each in task.criteria]
            if task.after:
                details.append(f"after {', '.join(task.after)}")
        if task.request:
            for failure in (each for each in task.evidence if not each.passed):
                details += [*str(failure).splitlines(), *filter(None, [failure.screenshot])]
            details.append(f"To decide: snaffle approvals show {task.request}")
        lines += [f"{'':10}{line}" for line in details]
    endings = {
        "planned": f"Read or edit {report.plan}. To build it, run the command again without --plan-only.",
        "done": f"All is done. To take it: git merge {report.branch}",
        "needs_human": f"What is done is on {report.branch}. Answer, or edit the plan, and run the same command again.",
        "over_budget": f"Stopped early: {report.stopped}. Run the same command with a higher --budget to go on.",
    }
    cost = [f"{report.usage}. The report and the evidence are in {report.folder}."] if report.usage.calls else []
    return "\n".join([*lines, "", *cost, endings[report.status]])
