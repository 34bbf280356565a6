"""GEPA as a peer: it evolves one file of the same harness, and reflects with the same model."""

import asyncio

import gepa
from side_by_side import run_all

from snaffle.models import Request
from snaffle.run.grading import Grade
from snaffle.trace import Prompt, Reply, ToolResult, describe


class Adapter:
    propose_new_texts = None

    def __init__(self, runner, base, graded, path):
        self.runner, self.base, self.graded, self.path = runner, base, graded, path
        self.loop = asyncio.get_running_loop()
        self.runs, self.reflections = {}, 0

    @property
    def calls(self):
        """A run that GEPA asks for twice is counted once, as it is for snaffle."""
        return self.reflections + sum(run.usage.calls for run in self.runs.values())

    def harness(self, candidate):
        return self.base.edited({self.path: text.encode()}) if (text := candidate["instructions"]) else self.base

    def evaluate(self, batch, candidate, capture_traces=False):
        runs = self._wait(run_all(self.runner, batch, self.harness(candidate)))
        self.runs |= {run.id: run for run in runs}
        grades = [self._grade(task, run) for task, run in zip(batch, runs, strict=True)]
        scores = [grade.score for grade in grades]
        return gepa.EvaluationBatch([run.output for run in runs], scores, list(zip(batch, runs, grades, strict=True)))

    def make_reflective_dataset(self, candidate, batch, components):
        def record(task, run, grade):
            deeds = "\n".join(describe(event) for event in run.trace if isinstance(event, Reply | ToolResult))
            said = "\n".join(filter(None, (grade.output[-400:], run.reason[:300]))) or "The result is wrong."
            feedback = "It passed." if grade.passed else f"It failed. {said}"
            return {"Inputs": task.instruction, "Generated Outputs": deeds[:600], "Feedback": feedback}

        return {"instructions": [record(*each) for each in batch.trajectories]}

    def reflect(self, prompt):
        self.reflections += 1
        return self._wait(self.runner.model.ask(Request([Prompt(prompt)], sample=self.reflections - 1))).text

    def _grade(self, task, run):
        return self._wait(self.runner.score(task, self.base, run)) if self.graded else Grade(float(run.succeeded))

    def _wait(self, work):
        return asyncio.run_coroutine_threadsafe(work, self.loop).result()


class Quiet:
    def log(self, message):
        pass


async def optimise(runner, base, tasks, calls, graded=True, path="AGENTS.md"):
    """GEPA's best harness, and the calls that it used. Its last round may finish, so they can pass `calls`."""
    adapter = Adapter(runner, base, graded, path)
    result = await asyncio.to_thread(
        gepa.optimize,
        {"instructions": base.files.get(path, b"").decode()},
        tasks,
        adapter=adapter,
        reflection_lm=adapter.reflect,
        stop_callbacks=lambda state: adapter.calls >= calls or state.i >= calls,
        logger=Quiet(),
    )
    return adapter.harness(result.best_candidate), adapter.calls
