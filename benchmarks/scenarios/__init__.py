"""Each scenario measures Cronce against one or more of its targets."""

from benchmarks.scenarios import distance, footprint, overload, releases, scale, schedules, starvation, tasks

SCENARIOS = {
    "lateness": schedules.lateness,
    "ages": schedules.ages,
    "large": schedules.large,
    "cpu": schedules.cpu,
    "single": schedules.single,
    "writes": schedules.writes,
    "commands": schedules.commands,
    "one-node": schedules.one_node,
    "queue": tasks.queue,
    "drain": tasks.drain,
    "items": tasks.items,
    "fan-out": tasks.fan_out,
    "backlog": tasks.backlog,
    "overload": overload.overload,
    "full-queue": starvation.full_queue,
    "idle-queues": starvation.idle_queues,
    "groups": starvation.groups,
    "followers": starvation.followers,
    "distance": distance.distance,
    "many-jobs": scale.many_jobs,
    "many-nodes": scale.many_nodes,
    "metrics": scale.metrics,
    "history": scale.history,
    "idle": footprint.idle,
    "start-up": footprint.start_up,
    "cli": footprint.cli,
    "memory": footprint.memory,
    "releases": releases.releases,
}
