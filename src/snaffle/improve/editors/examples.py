"""The editor that shows a small model worked examples, since telling it a rule changes nothing.

They are runs that went well. Where a grader's rules fail every run, a few are first repaired with its words.
"""

import re
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from hashlib import sha256

from snaffle.agents.code_blocks import first_block
from snaffle.harness import Example, Harness
from snaffle.improve.editors.complaints import complaints, recurring
from snaffle.improve.edits.edit import PATTERNS, Candidate, Edit
from snaffle.improve.trial import Trial, Trials
from snaffle.sensors.deliverable import language_of
from snaffle.task import Task
from snaffle.trace import Prompt, Reply
from snaffle.workspace.tree import Entry

MOST, MOST_REPAIRED = 4, 3
LONGEST = 1200
REPAIR_TASKS, REPAIR_TRIES = 6, 2
IN_CODE = {"tools": {"action": "code"}}
QUOTED = re.compile(r"\"([^\"]{1,120})\"|`([^`]{1,120})`|(?<!\w)'([^']{1,120})'")
REWRITE = """```{language}
{code}
```
Rewrite this code so that it follows this rule, and change nothing else. Save it in {path}.
{rule}"""


@dataclass(frozen=True)
class Worked:
    trial: Trial
    reply: str


async def worked_examples(
    trials: Trials, current: Candidate, tasks: Sequence[Task], runs: Sequence[Trial], rules: Sequence[Edit]
) -> list[Edit]:
    """The edits that add examples. `rules` state the grader's complaints, and join the same edit."""
    in_code = current.harness.settings.tools.action == "code"
    native = current.harness.settings.agent == "native"
    if current.harness.examples or not (native and (in_code or trials.small)):
        return []
    room = len(runs) // 2  # At least half of the tasks stay free to test the examples.
    mined = [Worked(run, _block(run)) for run in runs if in_code and run.solved and _fits(run, _block(run))]
    if len(mined) < 2 and recurring(runs):
        repaired = await _repaired(trials, current, tasks, runs, min(MOST_REPAIRED, room))
        acting = Edit("code blocks", "tools", PATTERNS, "The examples are code blocks.", settings=IN_CODE)
        why = "passed their grades once they were repaired with the grader's words"
        stated = {path: text for rule in rules for path, text in rule.appended.items()}
        return [acting, replace(_edit(repaired, why), appended=stated)] if repaired else []
    chosen = _dissimilar(mined, min(MOST, room))
    if not chosen or all(run.solved and not run.corrections for run in runs):
        return []
    return [_edit(chosen, "went well")]


def _edit(examples: Sequence[Worked], why: str) -> Edit:
    files = {
        f".snaffle/examples/{number}.md": Example.render(_question(each.trial), each.reply).encode()
        for number, each in enumerate(examples, 1)
    }
    tasks = [each.trial.task.id for each in examples]
    runs = ", ".join(f"run {each.trial.run.id} of {each.trial.task.id}" for each in examples)
    return Edit("worked examples", "memory", PATTERNS, f"These {why}: {runs}.", files, sources=frozenset(tasks))


async def _repaired(
    trials: Trials, current: Candidate, tasks: Sequence[Task], runs: Sequence[Trial], count: int
) -> list[Worked]:
    """The shortest runs that passed their check, each mended until it passes its grade."""
    rules, whole = recurring(runs), {task.id: task for task in tasks}
    sources = [run for run in runs if run.sound and run.run.changed == [run.wanted] and language_of(run.wanted)]
    found: list[Worked] = []
    for run in sorted(sources, key=lambda run: len(_code(run)))[:REPAIR_TASKS]:
        if len(found) < count and (mended := await _repair(trials, current, whole[run.task.id], run, rules)).solved:
            reply = f"```{language_of(run.wanted)}\n{_code(mended)}\n```"
            if _fits(run, reply):
                found.append(Worked(run, reply))
    return found


async def _repair(trials: Trials, current: Candidate, task: Task, run: Trial, rules: Sequence[str]) -> Trial:
    """Mend a run one complaint at a time. A change stays if that complaint goes, and no new one comes."""

    def broken(trial: Trial) -> list[str]:
        return [rule for rule in complaints(trial) if rule in rules]

    async def graded(code: str) -> Trial:
        change = replace(run.run.changes[0], after=Entry(f"{code}\n".encode()))
        name = f"{run.run.id}-{sha256(code.encode()).hexdigest()[:8]}"
        return await trials.assess(task, run.candidate, replace(run.run, id=name, changes=(change,)))

    settings = {**IN_CODE, "budget": {"attempts": 1}}
    bare = Edit("", "", "", "", settings=settings).apply(Harness.from_files({}, current.harness.root))

    async def versions(code: str, rule: str, sample: int) -> AsyncIterator[str]:
        for found in QUOTED.finditer(rule):  # A rule that quotes a header or a footer needs no model.
            yield f"{found[found.lastindex or 0]}\n{code}"
            yield f"{code}\n{found[found.lastindex or 0]}"
        asked = REWRITE.format(language=language_of(run.wanted), code=code, path=run.wanted, rule=rule)
        job = replace(run.task, instruction=asked, check=None)
        rewritten = Trial(job, current, await trials.runs.run(job, bare, "repair", sample))
        if rewritten.run.changed == [run.wanted]:
            yield _shortened(code, _code(rewritten))
            yield _code(rewritten)

    best = run
    for sample in range(REPAIR_TRIES):
        # A rewrite tends to lose a line that was put in, so the rules that quote one come last.
        for rule in sorted(broken(best), key=lambda rule: bool(QUOTED.search(rule))):
            async for code in versions(_code(best), rule, sample):
                tried = await graded(code)
                if rule not in broken(tried) and (tried.solved or broken(tried)):
                    best = tried
                    break
    return best


def _shortened(before: str, after: str) -> str:
    """The rewrite with only the ends of each long passage that it put in. The model will copy its length."""
    old, new, kept = before.splitlines(), after.splitlines(), []
    for tag, _, _, start, end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        kept += [*new[start : start + 2], new[end - 1]] if tag == "insert" and end - start > 3 else new[start:end]
    return "\n".join(kept)


def _code(trial: Trial) -> str:
    after = trial.run.changes[0].after
    return after.content.decode(errors="replace").strip("\n") if after else ""


def _question(trial: Trial) -> str:
    """The task as the model had it, with what the hooks added."""
    prompts = (event.text for event in trial.run.trace if isinstance(event, Prompt))
    return next((text for text in prompts if text.startswith(trial.task.instruction)), trial.task.instruction)


def _block(trial: Trial) -> str:
    replies = [event.text for event in trial.run.trace if isinstance(event, Reply)]
    language, code = first_block(replies[-1]) if replies else ("", "")
    return code and f"```{language}\n{code}\n```"


def _fits(trial: Trial, reply: str) -> bool:
    return 0 < len(reply) <= LONGEST - len(_question(trial))


def _dissimilar(examples: Sequence[Worked], count: int) -> list[Worked]:
    """Examples that differ: the surest and shortest, then whichever is least like those already taken."""
    left = sorted(examples, key=lambda each: (each.trial.corrections, len(each.reply)))
    words = {each.reply: set(re.findall(r"\w+", each.reply.lower())) for each in examples}
    chosen: list[Worked] = []

    def likeness(example: Worked) -> tuple[int, float]:
        own = words[example.reply]
        shares = (len(own & words[other.reply]) / len(own | words[other.reply]) for other in chosen)
        return example.trial.corrections, max(shares, default=0)

    while left and len(chosen) < count:
        chosen.append(min(left, key=likeness))
        left.remove(chosen[-1])
    return chosen
