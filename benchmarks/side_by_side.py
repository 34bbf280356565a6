"""Runs tasks under one harness, as many at a time as the model serves."""

from functools import partial

from snaffle.jobs.workers import Workers, together


async def run_all(runner, tasks, harness):
    """Each task's run. A task that is given twice runs once: GEPA pads an epoch's last batch so."""
    workers, distinct = Workers(runner.model.profile.parallel), {task.id: task for task in tasks}
    runs = await together(workers.do(partial(runner.run, task, harness)) for task in distinct.values())
    by_task = {run.task: run for run in runs}
    return [by_task[task.id] for task in tasks]
