"""The steps that a pipeline's sheet no longer has, because a step above them was run again."""

from typing import NamedTuple

from cronce.model.pipeline_sheet import Sheet, Standing
from cronce.model.run import Run, RunState, run_id
from cronce.model.task import Task
from cronce.store.database import Store

_MOST_ATTEMPTS, _MOST_STEPS = 20, 20


class Superseded(NamedTuple):
    task: Task
    retried: Run | None
    """Its latest attempt, if that was asked for after the task had ended."""

    @property
    def state(self) -> RunState | None:
        """Running until it is over."""
        if self.retried:
            return self.retried.state
        return self.task.outcome if self.task.has_ended else RunState.RUNNING

    @property
    def attempt(self) -> int:
        return (self.retried or self.task).attempt


async def superseded(store: Store, shown: Sheet | None) -> list[Superseded]:
    if shown is None:
        return []
    cells = [cell for cell in shown.cells.values() if cell.state is not Standing.UNKNOWN]
    runs = {cell.job: cell.run for cell in cells if cell.run}
    joins = {cell.job: cell for cell in cells if len(cell.stage.parents) > 1}
    # A join is stored under one parent's run, which may still stand when another parent is run again.
    standing = {runs[job].id for join in joins.values() for job in join.stage.parents if job in runs}
    drawn = {cell.run.work if cell.run else cell.task for cell in cells}

    def is_superseded(task: Task) -> bool:
        if task.id in drawn or (task.has_ended and not task.attempt):
            return False
        if task.inputs.parent_run_id not in standing:
            return True
        # Otherwise it may have been added since the sheet was read.
        return task.job in joins and (task.has_ended or joins[task.job].step is not None)

    # Until the next attempt begins, the one that it replaces is still the latest.
    waiting = {cell.job for cell in cells if cell.state is Standing.WAITING}
    replaced = {run.work: run.attempt if job in waiting else run.attempt - 1 for job, run in runs.items()}
    above = [*standing, *(name for work, last in replaced.items() for name in _attempts(work, last))]
    found: list[Superseded] = []
    while above and len(found) <= _MOST_STEPS:
        tasks = list(filter(is_superseded, await store.tasks.following(above)))[: _MOST_STEPS + 1]
        level = await _with_retries(store, tasks)
        above = [name for step in level for name in _attempts(step.task.id, step.attempt)]
        found += level
    return found


async def _with_retries(store: Store, tasks: list[Task]) -> list[Superseded]:
    ended = {task.id: task.attempt for task in tasks if task.has_ended}
    latest = await store.runs.latest_of(list(ended)) if ended else {}
    later = {work: run for work, run in latest.items() if run.attempt > ended[work]}
    return [Superseded(task, later.get(task.id)) for task in tasks]


def _attempts(work: str, last: int) -> list[str]:
    return [run_id(work, number + 1) for number in range(max(0, last - _MOST_ATTEMPTS), last)]
