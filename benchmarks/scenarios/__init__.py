"""Each scenario measures Cronce against one or more of its targets."""

from benchmarks.scenarios import footprint, releases, schedules, tasks

SCENARIOS = {
    "lateness": schedules.lateness,
    "ages": schedules.ages,
    "large": schedules.large,
    "cpu": schedules.cpu,
    "single": schedules.single,
    "writes": schedules.writes,
    "commands": schedules.commands,
    "queue": tasks.queue,
    "fan-out": tasks.fan_out,
    "backlog": tasks.backlog,
    "idle": footprint.idle,
    "start-up": footprint.start_up,
    "cli": footprint.cli,
    "memory": footprint.memory,
    "releases": releases.releases,
}
