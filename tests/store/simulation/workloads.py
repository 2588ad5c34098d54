"""Small sets of jobs, so that the nodes meet often at the same lock."""

from dataclasses import dataclass
from functools import cached_property

from cronce.config.job import Job
from cronce.config.models import JobKeys


@dataclass
class Workload:
    keys: dict
    edits: list
    """Each makes another edition of the configuration: by job, the keys that differ from the first's."""
    chores: list
    """The names of the node's methods that bring work in."""
    commands: list
    """The names of the machine's methods for what people do."""

    @cached_property
    def editions(self):
        return [
            {name: _job(name, keys | edit.get(name, {})) for name, keys in self.keys.items()}
            for edit in [{}, *self.edits]
        ]


def _job(name, keys):
    written = {"command": "true", "retry_delay": "1s"} | keys
    return Job.build(name, JobKeys.model_validate(written), written)


_MINUTELY = {"every": "1m", "drift_guard": "0s"}
_EDITED = {"command": "false"}

WORKLOADS = {
    "slots": Workload(
        {"one": _MINUTELY | {"catchup": "all"}, "two": {"every": "1m", "overlap": "replace"}},
        [{"one": _EDITED, "two": {"every": "2m"}}, {"two": _EDITED}],
        [
            "claim_slots",
            "claim_slots",
            "claim_slots_in_batches",
            "claim_slots_from_line",
            "claim_slots_early",
        ],
        ["pause", "resume", "edit", "cancel"],
    ),
    "bursts": Workload(
        {"one": _MINUTELY, "two": _MINUTELY | {"overlap": "replace"}, "three": _MINUTELY | {"retries": 1}},
        [{"one": {"every": "2m"}, "two": _EDITED}],
        ["reserve", "reserve", "reserve_and_start_early", "claim_slots_in_batches", "move_waiting_runs"],
        ["pause", "resume", "edit", "cancel"],
    ),
    "triggers": Workload(
        {
            "parent": _MINUTELY | {"retries": 1, "on_lost": "rerun", "overlap": "wait"},
            "follower": {"after": "parent"},
        },
        [{"parent": _EDITED}],
        ["claim_slots", "claim_for_tasks", "claim_for_tasks", "move_waiting_runs"],
        ["trigger", "trigger", "pause", "resume", "edit", "cancel"],
    ),
    "shared lock": Workload(
        {"one": _MINUTELY | {"lock": "db", "retries": 1}, "two": _MINUTELY | {"lock": "db"}},
        [{"one": _EDITED}],
        ["claim_slots", "move_waiting_runs", "move_waiting_runs", "claim_for_tasks", "take_messages"],
        ["trigger", "enqueue", "pause", "resume", "edit", "cancel"],
    ),
    "queues": Workload(
        {"free": {"retries": 1}, "seated": {"max_parallel": 1}},
        [{"free": _EDITED}],
        ["take_messages", "take_messages", "claim_ahead_and_put_back", "promote"],
        ["enqueue", "enqueue", "enqueue_in_group", "cancel"],
    ),
}
