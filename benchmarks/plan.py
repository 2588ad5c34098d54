"""How much to measure. Each field is also a command-line option."""

from dataclasses import dataclass, field, replace


def _option(default: int, meaning: str) -> int:
    return field(default=default, metadata={"help": meaning})


@dataclass(frozen=True)
class Plan:
    jobs: int = _option(1000, "jobs that are due together; the large cases have ten times as many")
    period: int = _option(10, "seconds between bursts; it must divide 60")
    bursts: int = _option(3, "bursts measured for each contender, after one to warm up; releases doubles it")
    commands: int = _option(300, "shell jobs that are due together")
    tasks: int = _option(10_000, "tasks in a queue, and items in the small fan-out")
    messages: int = _option(30_000, "tasks in a queue that is held against faster peers than Agenda")
    backlog: int = _option(1_000_000, "tasks in the long queue, runs in the long history, and idle schedules")
    pipelines: int = _option(200, "pipelines that are due together, and that are timed one by one")
    watch: int = _option(20, "seconds for which a steady load is watched")
    nodes: int = _option(30, "nodes in the large cluster")
    runs: int = _option(100_000, "runs over which memory is watched, and schedules that are due together")
    idle: int = _option(30, "seconds for which an idle node is watched")
    rounds: int = _option(4, "turns that today's code and the last release each take")
    peers: bool = True


_SHORT = Plan(bursts=2, idle=10, rounds=2, watch=10, nodes=12)
PRESETS = {
    "full": Plan(),
    "quick": replace(_SHORT, period=5, tasks=2000, messages=10_000, backlog=100_000, runs=20_000),
    # Shows that the benchmarks work. Its figures mean nothing.
    "smoke": replace(
        _SHORT,
        jobs=20,
        period=2,
        commands=10,
        tasks=100,
        messages=100,
        backlog=1000,
        pipelines=10,
        runs=400,
        idle=2,
        watch=2,
    ),
}
