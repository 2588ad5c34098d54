"""How much to measure. Each field is also a command-line option."""

from dataclasses import dataclass, field


def _option(default: int, meaning: str) -> int:
    return field(default=default, metadata={"help": meaning})


@dataclass(frozen=True)
class Plan:
    jobs: int = _option(1000, "jobs that are due together; the large cases have ten times as many")
    period: int = _option(10, "seconds between bursts; it must divide 60")
    bursts: int = _option(3, "bursts measured for each contender, after one to warm up; releases doubles it")
    commands: int = _option(300, "shell jobs that are due together")
    tasks: int = _option(10_000, "tasks in a queue, and items in the small fan-out")
    backlog: int = _option(1_000_000, "tasks in the long queue")
    runs: int = _option(100_000, "runs over which memory is watched")
    idle: int = _option(30, "seconds for which an idle node is watched")
    rounds: int = _option(4, "turns that today's code and the last release each take")
    peers: bool = True


PRESETS = {
    "full": Plan(),
    "quick": Plan(period=5, bursts=2, tasks=2000, backlog=100_000, runs=20_000, idle=10, rounds=2),
    # Shows that the benchmarks work. Its figures mean nothing.
    "smoke": Plan(
        jobs=20, period=2, bursts=2, commands=10, tasks=100, backlog=1000, runs=400, idle=2, rounds=2
    ),
}
