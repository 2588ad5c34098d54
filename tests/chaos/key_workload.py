"""An application that keeps changing the schedules of its keys, and logs each call."""

import random
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from itertools import count

import cronce
from tests.chaos.clients import ClientThread
from tests.chaos.evidence import Call, Timing
from tests.support.ledger import Ledger

JOBS = ("keyed-long", "keyed-retried")
_KEYS_OF_A_JOB = 8
# These keep their timing, so that some slots are owed progress even while patience is stretched.
_STEADY = {"steady-a": Timing(step=4), "steady-b": Timing(step=12, offset=4)}
# Each divides a minute, so that a cron expression has the same step throughout.
_STEPS = (4, 12, 20)
# Slots that arrive together share their requests, which keeps the load small.
_GRID = 4
_PAUSE = 2


def jobs(ledger: Ledger) -> dict[str, dict]:
    again = {"retries": 1, "retry_delay": "200ms", "on_lost": "rerun"}
    return {
        # Longer than the lease, so that only the deadline keeps a key's runs from overlapping.
        "keyed-long": ledger.async_call(seconds=7, beat=0.25),
        "keyed-retried": {
            **again,
            "catchup": "all",
            "catchup_window": "10s",
            **ledger.async_call(seconds=0.2, beat=0.1, fail_attempts=1, fail_every=7, retry_after=0.2),
        },
    }


class Application(ClientThread):
    """It makes one call at a time, and repeats that until it returns. Its schedules outlast it."""

    def __init__(self, uri: str, seed: int) -> None:
        self.calls: list[Call] = []
        self._dice = random.Random(seed)
        self._keys = [f"key-{n}" for n in range(_KEYS_OF_A_JOB)]
        self._latest: dict[tuple[str, str], Call] = {}
        self._versions = count(1)
        # So impatient that some calls raise while their write is under way.
        super().__init__(cronce.Client(uri, timeout=1))

    def _act(self) -> None:
        dice = self._dice
        for job in JOBS:
            steady = [Call(job, key, timing, 0) for key, timing in _STEADY.items()]
            self._schedule_many([*steady, *(self._moved(job, key) for key in self._keys)])
        while not self._stopping.wait(dice.uniform(0, 2 * _PAUSE)):
            job, key = dice.choice(JOBS), dice.choice(self._keys)
            self._change(job, key)
            # At once, so that it races with the nodes for a slot that was set in the past.
            if dice.random() < 0.25 and not self._stopping.is_set():
                self._change(job, key)

    def _change(self, job: str, key: str) -> None:
        latest, throw = self._latest[job, key], self._dice.random()
        if latest.timing is None or throw < 0.35:
            self._schedule(self._moved(job, key))
        elif throw < 0.55:
            self._send([Call(job, key, None, None)], partial(self._client.unschedule, job, key))
        elif throw < 0.7:
            self._schedule(latest._replace(version=next(self._versions)))
        elif throw < 0.85:
            self._schedule(latest)
        elif throw < 0.95:
            self._schedule_many([self._moved(job, each) for each in self._dice.sample(self._keys, 3)])
        else:
            self._schedule_many([each for each in self._latest.values() if each.job == job and each.timing])

    def _moved(self, job: str, key: str) -> Call:
        dice, version = self._dice, next(self._versions)
        step, throw = dice.choice(_STEPS), dice.random()
        if throw < 0.35:
            timing = Timing(step=step)
        elif throw < 0.65:
            timing = Timing(step=step, offset=dice.randrange(0, step, _GRID))
        else:
            # Its milliseconds tell it from the key's other slots.
            second = int(time.time() + dice.uniform(-4, 8))
            timing = Timing(at=round(second + (version % 999 + 1) / 1000, 3))
        return Call(job, key, timing, version)

    def _schedule(self, call: Call) -> None:
        self._send([call], partial(self._client.schedule, call.job, **_entry(call)))

    def _schedule_many(self, calls: list[Call]) -> None:
        self._send(calls, partial(self._client.schedule_many, calls[0].job, list(map(_entry, calls))))

    def _send(self, calls: list[Call], request: Callable[[], int]) -> None:
        """It is in the log before it can take effect."""
        first, sent = len(self.calls), time.time()
        calls = [Call(each.job, each.key, each.timing, each.version, sent) for each in calls]
        self._latest.update(((each.job, each.key), each) for each in calls)
        self.calls += calls
        for errors in count():
            try:
                outcome = {"changed": bool(request()), "returned": time.time(), "errors": errors}
            except cronce.DatabaseError:
                if self._stopping.wait(0.2):
                    return
            else:
                self.calls[first:] = [each._replace(**outcome) for each in calls]
                return


def _entry(call: Call) -> dict:
    step, offset, at = call.timing
    entry = {"key": call.key, "payload": {"key": call.key, "version": call.version, "at": at}}
    if at is not None:
        return entry | {"at": datetime.fromtimestamp(at, UTC)}
    return entry | ({"every": step} if offset is None else {"cron": f"{offset}-59/{step} * * * * *"})
